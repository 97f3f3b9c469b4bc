"""The readers of Data Designer's own sources, for scripts that subclass them.

Unless a script does, the engine reads every source but a DataFrame itself.
"""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, ClassVar

from data_designer.config.seed_source import (
    AgentRolloutSeedSource,
    DirectorySeedSource,
    FileContentsSeedSource,
    HuggingFaceSeedSource,
    LocalFileSeedSource,
)
from data_designer.config.seed_source_dataframe import DataFrameSeedSource

from .base import SeedReader, SeedReaderError, SeedReaderFileSystemContext
from .file_system import FileSystemSeedReader, FileSystemSourceT, Record

if TYPE_CHECKING:
    import duckdb

_FILE_COLUMNS = ["source_kind", "source_path", "relative_path", "file_name"]


class LocalFileSeedReader(SeedReader[LocalFileSeedSource]):
    def get_dataset_uri(self) -> str:
        return self.source.runtime_path

    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection:
        import duckdb

        return duckdb.connect()


class HuggingFaceSeedReader(SeedReader[HuggingFaceSeedSource]):
    def get_dataset_uri(self) -> str:
        return f"hf://{self.source.path}"

    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection:
        import duckdb
        from huggingface_hub import HfFileSystem

        token = self.source.token and self.secret_resolver.resolve(self.source.token)
        connection = duckdb.connect()
        connection.register_filesystem(
            HfFileSystem(endpoint=self.source.endpoint, token=token, skip_instance_cache=True)
        )
        return connection


class DataFrameSeedReader(SeedReader[DataFrameSeedSource]):
    def get_dataset_uri(self) -> str:
        return "df"

    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection:
        return self.create_dataframe_duckdb_connection(table_name="df", dataframe=self.source.df)


class DirectorySeedReader(FileSystemSeedReader[DirectorySeedSource]):
    def build_manifest(self, *, context: SeedReaderFileSystemContext) -> list[Record]:
        return _list_files(self, context, "directory_file")


class FileContentsSeedReader(FileSystemSeedReader[FileContentsSeedSource]):
    output_columns: ClassVar[list[str] | None] = [*_FILE_COLUMNS, "content"]

    def build_manifest(self, *, context: SeedReaderFileSystemContext) -> list[Record]:
        return _list_files(self, context, "file_contents")

    def hydrate_row(self, *, manifest_row: Record, context: SeedReaderFileSystemContext) -> Record:
        path, encoding = manifest_row["relative_path"], self.source.encoding
        try:
            return {**manifest_row, "content": context.fs.read_text(path, encoding=encoding)}
        except (OSError, UnicodeError) as error:
            raise SeedReaderError(
                f"cannot read {context.root_path / path} as {encoding}: {error}; "
                "set the seed's `encoding`, or leave the file out with `file_pattern`"
            ) from error


class AgentRolloutSeedReader(FileSystemSeedReader[AgentRolloutSeedSource]):
    """Only stands for the engine's own reader in `seed_readers`: its parsers are in Rust."""

    def build_manifest(self, *, context: SeedReaderFileSystemContext) -> list[Record]:
        raise SeedReaderError(
            f"`{type(self).__name__}` needs the Python parsers of `AgentRolloutSeedReader`, which "
            "warpline does not supply; install `data-designer`, or leave it out of `seed_readers`"
        )


def _list_files(
    reader: FileSystemSeedReader[FileSystemSourceT], context: SeedReaderFileSystemContext, kind: str
) -> list[Record]:
    paths = reader.get_matching_relative_paths(
        context=context, file_pattern=reader.source.file_pattern, recursive=reader.source.recursive
    )
    rows = ((kind, str(context.root_path / path), path, PurePosixPath(path).name) for path in paths)
    return [dict(zip(_FILE_COLUMNS, row, strict=True)) for row in rows]
