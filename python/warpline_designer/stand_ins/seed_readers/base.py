"""The base class of seed readers, which read a table through DuckDB."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath, PurePosixPath
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, get_args

from data_designer.config.seed_source import SeedSource
from data_designer.errors import DataDesignerError

if TYPE_CHECKING:
    import duckdb
    import pandas as pd
    from data_designer.config.seed import IndexRange

    from ..secret_resolver import SecretResolver

SourceT = TypeVar("SourceT", bound=SeedSource)


class SeedReaderError(DataDesignerError):
    """A seed cannot be read."""


class SeedReaderConfigError(SeedReaderError):
    """A seed's source names something that is not there."""


@dataclass(frozen=True)
class SeedReaderFileSystemContext:
    """An fsspec file system whose paths are relative to `root_path`."""

    fs: Any
    root_path: PurePath


class SeedReaderBatch(Protocol):
    def to_pandas(self) -> pd.DataFrame: ...


class SeedReaderBatchReader(Protocol):
    def read_next_batch(self) -> SeedReaderBatch:
        """Raises `StopIteration` after the last batch."""


@dataclass
class PandasSeedReaderBatch:
    dataframe: pd.DataFrame

    def to_pandas(self) -> pd.DataFrame:
        return self.dataframe


class SeedReader(ABC, Generic[SourceT]):
    """Reads the sources of the class that is its type argument."""

    source: SourceT
    secret_resolver: SecretResolver
    _connection: duckdb.DuckDBPyConnection | None = None

    @abstractmethod
    def get_dataset_uri(self) -> str:
        """What follows `FROM` in a query of the records."""

    @abstractmethod
    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection: ...

    def attach(self, source: SourceT, secret_resolver: SecretResolver) -> None:
        self._reset_attachment_state()
        self.source = source
        self.secret_resolver = secret_resolver
        self.on_attach()

    def on_attach(self) -> None:
        """A subclass's set-up for a new source."""

    def get_seed_type(self) -> str:
        for base in getattr(self, "__orig_bases__", ()):
            for source in get_args(base):
                field = getattr(source, "model_fields", {}).get("seed_type")
                if field is not None and isinstance(field.default, str):
                    return field.default
        name = type(self).__name__
        raise SeedReaderError(
            f"`{name}` does not name a source class whose `seed_type` has a default; give it to "
            f"the base class, as in `class {name}(SeedReader[MySource])`"
        )

    def get_column_names(self) -> list[str]:
        return self._query(f"FROM '{self.get_dataset_uri()}'").columns

    def get_seed_dataset_size(self) -> int:
        return len(self._query(f"FROM '{self.get_dataset_uri()}'"))

    def create_batch_reader(
        self, *, batch_size: int, index_range: IndexRange | None, shuffle: bool
    ) -> SeedReaderBatchReader:
        query = self.build_dataset_read_query(
            dataset_uri=self.get_dataset_uri(), index_range=index_range, shuffle=shuffle
        )
        batches: SeedReaderBatchReader = self._query(query).to_arrow_reader(batch_size)
        return batches

    @staticmethod
    def build_dataset_read_query(
        *, dataset_uri: str, index_range: IndexRange | None, shuffle: bool
    ) -> str:
        query = f"SELECT * FROM '{dataset_uri}'"
        if index_range is not None:
            query += f" LIMIT {index_range.size} OFFSET {index_range.start}"
        return f"SELECT * FROM ({query}) ORDER BY random()" if shuffle else query

    def create_dataframe_duckdb_connection(
        self, *, table_name: str, dataframe: pd.DataFrame
    ) -> duckdb.DuckDBPyConnection:
        import duckdb

        return duckdb.connect().register(table_name, dataframe)

    def get_matching_relative_paths(
        self, *, context: SeedReaderFileSystemContext, file_pattern: str, recursive: bool
    ) -> list[str]:
        """The files whose names match, in order. It is an error if there are none."""
        found = context.fs.find("", withdirs=False, maxdepth=None if recursive else 1)
        paths = sorted(
            path.lstrip("/")
            for path in found
            if fnmatchcase(PurePosixPath(path).name, file_pattern)
        )
        if not paths:
            raise SeedReaderError(
                f"no file in {context.root_path} matches {file_pattern!r}; "
                "check the seed's `path`, `file_pattern` and `recursive`"
            )
        return paths

    def _reset_attachment_state(self) -> None:
        self._connection = None

    def _query(self, query: str) -> duckdb.DuckDBPyRelation:
        if self._connection is None:
            self._connection = self.create_duckdb_connection()
        return self._connection.query(query)
