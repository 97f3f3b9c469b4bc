"""Reads rows from Parquet, whether warpline, a Python processor or the user wrote it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import json_text
from .errors import ArtifactStorageError

if TYPE_CHECKING:
    import pandas as pd

BATCHES = "parquet-files"
UNPROCESSED_BATCHES = "unprocessed-parquet-files"
DROPPED_COLUMNS = "dropped-columns-parquet-files"
PROCESSORS = "processors-files"
METADATA = "metadata.json"

_DESTINATIONS = {
    BATCHES: "dataset",
    UNPROCESSED_BATCHES: "dataset",
    DROPPED_COLUMNS: "dropped_columns",
}


def read_json(path: Path) -> dict[str, Any]:
    """The object in one of a dataset's JSON files."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ArtifactStorageError(
            f"cannot read {path}: {error}; check the path, or resume the dataset's run"
        ) from error
    if not isinstance(content, dict):
        raise ArtifactStorageError(f"{path} holds no JSON object; resume the dataset's run")
    return content


class ParquetRows:
    """The rows of one Parquet file, or of those in a folder, in the order of their names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        found = [path] if path.is_file() else sorted(path.glob("*.parquet"))
        self.files = [file for file in found if file == path or not file.name.startswith(".")]
        if not self.files:
            raise ArtifactStorageError(
                f"there is no Parquet file at {path}; check the path, or resume the dataset's run"
            )

    def count(self) -> int:
        total = 0
        for file in self.files:
            with _opened(file) as parquet:
                total += parquet.metadata.num_rows
        return total

    @cached_property
    def _schemas(self) -> list[Any]:
        schemas = []
        for file in self.files:
            with _opened(file) as parquet:
                schemas.append(parquet.schema_arrow)
        return schemas

    @cached_property
    def names(self) -> list[str]:
        """The columns, without any in which pandas stored its index."""
        names: dict[str, None] = {}
        for schema in self._schemas:
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            names |= {name: None for name in schema.names if name not in index}
        return list(names)

    @property
    def has_engine_footers(self) -> bool:
        """Whether every file has the engine's mark, which pandas does not write back."""
        return all(b"warpline" in (schema.metadata or {}) for schema in self._schemas)

    @cached_property
    def metadata(self) -> dict[str, Any] | None:
        """The metadata.json that describes these files, with only their `columns`.

        It is None unless the engine wrote them: a file that was written again has its own types.
        """
        folder = self.files[0].absolute().parent
        dataset = folder.parent
        destination: object = _DESTINATIONS.get(folder.name)
        if dataset.name == PROCESSORS:
            dataset, destination = dataset.parent, {"processor": folder.name}
        if (
            not (dataset / METADATA).is_file()
            or (folder.name == BATCHES and (dataset / UNPROCESSED_BATCHES).exists())
            or not self.has_engine_footers
        ):
            return None
        metadata = read_json(dataset / METADATA)
        columns = [it for it in metadata["columns"] if it["destination"] == destination]
        if [column["field"]["name"] for column in columns] != self.names:
            return None
        return metadata | {"columns": columns}

    @cached_property
    def json_columns(self) -> dict[str, json_text.DataType]:
        """The types of the columns that are stored as JSON text, wholly or in part."""
        return {
            column["field"]["name"]: column["field"]["data_type"]
            for column in (self.metadata["columns"] if self.metadata else [])
            if not column.get("is_untyped") and json_text.holds_json(column["field"]["data_type"])
        }

    def read(self, names: list[str] | None = None) -> Any:
        """An Arrow table of these columns, or of all."""
        import pyarrow as pa

        return pa.concat_tables(self.read_by_file(names))

    def read_by_file(self, names: list[str] | None = None) -> Iterator[Any]:
        """An Arrow table for each file, all of one schema.

        Only the columns of JSON text are held whole, since their types depend on every row.
        """
        import pyarrow as pa

        names = self.names if names is None else names
        fields = self.stored_fields(names)
        decoded = {name: self._decode(name) for name in names if name in self.json_columns}
        start = 0
        for file in self.files:
            with _opened(file) as parquet:
                rows = parquet.metadata.num_rows
                table = parquet.read([name for name in names if name not in decoded])
                columns = {
                    field.name: decoded[field.name].slice(start, rows)
                    if field.name in decoded
                    else table[field.name].cast(field.type)
                    if field.name in table.column_names
                    else pa.nulls(rows, field.type)
                    for field in fields
                }
            yield pa.table(columns)
            start += rows

    def load(self) -> pd.DataFrame:
        """A frame with Arrow's types, as Data Designer loads a dataset."""
        import pandas as pd

        frame: pd.DataFrame = self.read().to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def stored_fields(self, names: list[str]) -> list[Any]:
        """The Arrow fields that hold these columns of every file, with JSON text as text."""
        import pyarrow as pa

        schemas = [
            pa.schema([one.field(name) for name in names if one.get_field_index(name) >= 0])
            for one in self._schemas
        ]
        try:
            shared = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise ArtifactStorageError(
                f"the files in {self.path} disagree on a column's type: {error}; "
                "write each column with one type"
            ) from error
        return [shared.field(name) for name in names]

    def _decode(self, name: str) -> Any:
        import pyarrow as pa

        chunks: list[Any] = []
        for file in self.files:
            with _opened(file) as parquet:
                column = parquet.read([name])[name]
                chunks += column.chunks or [pa.array([], column.type)]
        return pa.chunked_array(json_text.decode(chunks, self.json_columns[name]))


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file) as parquet:
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise ArtifactStorageError(
            f"cannot read {file}: {error}; write it again, or resume the dataset's run"
        ) from error
