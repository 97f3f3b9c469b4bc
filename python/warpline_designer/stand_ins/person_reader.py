"""Readers of the tables that the `person` sampler draws from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import duckdb
    import pandas as pd


class PersonReader(ABC):
    """Says where DuckDB finds the people of a locale."""

    @abstractmethod
    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection: ...

    @abstractmethod
    def get_dataset_uri(self, locale: str) -> str: ...

    @cached_property
    def _conn(self) -> duckdb.DuckDBPyConnection:
        return self.create_duckdb_connection()

    def execute(self, query: str, parameters: list[Any]) -> pd.DataFrame:
        with self._conn.cursor() as cursor:
            return cursor.execute(query, parameters).df()


class LocalPersonReader(PersonReader):
    """Reads a folder of managed assets."""

    def __init__(self, root_path: Path) -> None:
        self._root_path = root_path

    def create_duckdb_connection(self) -> duckdb.DuckDBPyConnection:
        import duckdb

        return duckdb.connect()

    def get_dataset_uri(self, locale: str) -> str:
        return f"{self._root_path}/datasets/{locale}.parquet"
