"""The names of `data_designer.engine.resources.seed_reader`."""

from .base import (
    PandasSeedReaderBatch,
    SeedReader,
    SeedReaderBatch,
    SeedReaderBatchReader,
    SeedReaderConfigError,
    SeedReaderError,
    SeedReaderFileSystemContext,
)
from .built_in import (
    AgentRolloutSeedReader,
    DataFrameSeedReader,
    DirectorySeedReader,
    FileContentsSeedReader,
    HuggingFaceSeedReader,
    LocalFileSeedReader,
)
from .file_system import FileSystemProvider, FileSystemSeedReader, LocalFileSystemProvider

__all__ = [
    "AgentRolloutSeedReader",
    "DataFrameSeedReader",
    "DirectorySeedReader",
    "FileContentsSeedReader",
    "FileSystemProvider",
    "FileSystemSeedReader",
    "HuggingFaceSeedReader",
    "LocalFileSeedReader",
    "LocalFileSystemProvider",
    "PandasSeedReaderBatch",
    "SeedReader",
    "SeedReaderBatch",
    "SeedReaderBatchReader",
    "SeedReaderConfigError",
    "SeedReaderError",
    "SeedReaderFileSystemContext",
]
