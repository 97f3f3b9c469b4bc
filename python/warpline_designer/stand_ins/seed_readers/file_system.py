"""The base class of seed readers that make their records from the files of a folder."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from data_designer.config.seed_source import FileSystemSeedSource

from .base import (
    PandasSeedReaderBatch,
    SeedReader,
    SeedReaderBatch,
    SeedReaderBatchReader,
    SeedReaderConfigError,
    SeedReaderError,
    SeedReaderFileSystemContext,
)

if TYPE_CHECKING:
    import duckdb
    import pandas as pd
    from data_designer.config.seed import IndexRange

FileSystemSourceT = TypeVar("FileSystemSourceT", bound=FileSystemSeedSource)
Record = dict[str, Any]


class FileSystemProvider(Protocol):
    """Opens a source's path as a file system."""

    def create_context(self, *, runtime_path: str) -> SeedReaderFileSystemContext: ...

    def ensure_root_exists(self, *, runtime_path: str) -> None: ...


class LocalFileSystemProvider:
    def create_context(self, *, runtime_path: str) -> SeedReaderFileSystemContext:
        import fsspec

        root = Path(runtime_path).expanduser().resolve()
        files = fsspec.filesystem("dir", path=str(root), target_protocol="file")
        return SeedReaderFileSystemContext(files, root)

    def ensure_root_exists(self, *, runtime_path: str) -> None:
        if not Path(runtime_path).expanduser().is_dir():
            raise SeedReaderConfigError(f"{runtime_path} is not a folder; check the seed's `path`")


class FileSystemSeedReader(SeedReader[FileSystemSourceT]):
    """Lists cheap rows in a manifest, and turns only the selected ones into records.

    `output_columns` names the records' columns if they are not the manifest's.
    """

    output_columns: ClassVar[list[str] | None] = None
    # A default on the class, since a subclass's constructor need not call this one.
    _fs_provider: FileSystemProvider = LocalFileSystemProvider()

    def __init__(self, fs_provider: FileSystemProvider | None = None) -> None:
        if fs_provider is not None:
            self._fs_provider = fs_provider

    @abstractmethod
    def build_manifest(
        self, *, context: SeedReaderFileSystemContext
    ) -> pd.DataFrame | list[Record]: ...

    def hydrate_row(
        self, *, manifest_row: Record, context: SeedReaderFileSystemContext
    ) -> Record | Iterable[Record]:
        """The record of a manifest's row, or any number of them."""
        return manifest_row

    def create_filesystem_context(self, root_path: Path | str) -> SeedReaderFileSystemContext:
        self._fs_provider.ensure_root_exists(runtime_path=str(root_path))
        return self._fs_provider.create_context(runtime_path=str(root_path))

    def get_dataset_uri(self) -> str:
        return "records"

    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection:
        return self.create_dataframe_duckdb_connection(
            table_name=self.get_dataset_uri(), dataframe=self._hydrate(self._seed_manifest)
        )

    def get_column_names(self) -> list[str]:
        return self.output_columns or list(self._seed_manifest.columns)

    def get_seed_dataset_size(self) -> int:
        return len(self._seed_manifest)

    def create_batch_reader(
        self, *, batch_size: int, index_range: IndexRange | None, shuffle: bool
    ) -> SeedReaderBatchReader:
        query = self.build_dataset_read_query(
            dataset_uri="manifest", index_range=index_range, shuffle=shuffle
        )

        def frames() -> Iterator[pd.DataFrame]:
            # Through DuckDB, since that decides the types of the values that `hydrate_row` gets.
            with self.create_dataframe_duckdb_connection(
                table_name="manifest", dataframe=self._seed_manifest
            ) as connection:
                for rows in connection.query(query).to_arrow_reader(batch_size):
                    if len(records := self._hydrate(rows.to_pandas())):
                        yield records

        return _Batches(frames())

    def _reset_attachment_state(self) -> None:
        super()._reset_attachment_state()
        for cached in ("_seed_context", "_seed_manifest"):
            vars(self).pop(cached, None)

    @cached_property
    def _seed_context(self) -> SeedReaderFileSystemContext:
        return self.create_filesystem_context(self.source.runtime_path)

    @cached_property
    def _seed_manifest(self) -> pd.DataFrame:
        import pandas as pd

        manifest = pd.DataFrame(self.build_manifest(context=self._seed_context))
        if manifest.empty:
            raise SeedReaderError(
                f"`{type(self).__name__}.build_manifest` found no rows in "
                f"{self.source.runtime_path}; check the seed's `path`"
            )
        return manifest

    def _hydrate(self, manifest: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        columns = self.get_column_names()
        records = []
        rows: list[Any] = manifest.to_dict(orient="records")
        for row in rows:
            made = self.hydrate_row(manifest_row=row, context=self._seed_context)
            is_many = isinstance(made, Iterable) and not isinstance(made, dict)
            for record in made if is_many else [made]:
                if not isinstance(record, dict):
                    raise SeedReaderError(
                        f"`{type(self).__name__}.hydrate_row` gave a {type(record).__name__} for "
                        f"{row}; return a dict, or an iterable of dicts"
                    )
                if record.keys() != set(columns):
                    raise SeedReaderError(
                        f"`{type(self).__name__}.hydrate_row` gave the columns {list(record)} for "
                        f"{row}, and not {columns}; list every record's columns in `output_columns`"
                    )
                records.append(record)
        return pd.DataFrame(records, columns=columns)


@dataclass
class _Batches:
    frames: Iterator[pd.DataFrame]

    def read_next_batch(self) -> SeedReaderBatch:
        return PandasSeedReaderBatch(next(self.frames))
