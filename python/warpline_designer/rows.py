"""The engine's rows, as a Python function gets and returns them in Data Designer."""

import contextlib
import datetime as dt
import functools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .values import restore

_EXACT_INTEGERS = 2**53
_TRUTHS = {"yes": True, "no": False, "true": True, "false": False, "t": True, "f": False}


@dataclass(frozen=True)
class SeedColumns:
    """Data Designer reads a seed through DuckDB and pandas, and scripts count on their types."""

    others: Collection[str] = ()
    """The job's own columns. Each side column starts with one of these and `__`."""
    csv: str | None = None

    @functools.cached_property
    def booleans(self) -> list[str]:
        """Those that DuckDB takes for booleans. The engine keeps `yes` and `no` as typed."""
        if self.csv is not None:
            import duckdb

            # The engine reads many files that DuckDB cannot.
            with contextlib.suppress(duckdb.Error), duckdb.connect() as connection:
                described = connection.execute("DESCRIBE FROM read_csv(?)", [self.csv]).fetchall()
                return [name for name, kind, *_ in described if kind == "BOOLEAN"]
        return []

    def __contains__(self, name: str) -> bool:
        return name not in self.others and name.rpartition("__")[0] not in self.others

    def convert(self, name: str, values: list[Any], arrow_type: Any) -> list[Any]:
        if name in self.booleans:
            return [_TRUTHS.get(str(value).lower(), value) for value in values]
        if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type):
            return [math.nan if value is None else value for value in values]
        return [_as_in_pandas(value) for value in values]


def read_rows(
    head: Mapping[str, Any], arrow: memoryview, seed: SeedColumns
) -> list[dict[str, Any]]:
    """The rows of a frame."""
    table = pa.ipc.open_stream(pa.py_buffer(arrow)).read_next_batch()
    columns = table.to_pydict()
    for name in head["as_json"]:
        columns[name] = json.loads(f"[{','.join(text or 'null' for text in columns[name])}]")
    for row, name, form in head["forms"]:
        columns[name][row] = restore(columns[name][row], form)
    for field in table.schema:
        if field.name in seed:
            columns[field.name] = seed.convert(field.name, columns[field.name], field.type)
    if not columns:
        return [{} for _ in head["rows"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def frame_of(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """As pandas makes it, except that no integer loses digits because its column has a gap."""
    frame = pd.DataFrame(rows, index=pd.RangeIndex(len(rows)))
    for name in frame.select_dtypes("float"):
        if frame[name].abs().max() >= _EXACT_INTEGERS:
            values = [row.get(str(name)) for row in rows]
            if any(type(value) is int for value in values):
                frame[name] = pd.Series(values, dtype=object)
    return frame


def check_frame(result: Any, rows: int | None, maker: str = "the function") -> None:
    """Raises unless it is a DataFrame with so many rows, if they are given."""
    if not isinstance(result, pd.DataFrame):
        raise TypeError(f"{maker} must return a DataFrame, not {type(result).__name__}")
    if rows not in (None, len(result)):
        raise ValueError(
            f"{maker} returned {len(result)} rows for {rows}; to filter or multiply rows, "
            "use a step or a workflow"
        )
    if result.columns.has_duplicates:
        name = result.columns[result.columns.duplicated()][0]
        raise ValueError(f"{maker} returned two columns named `{name}`")


def in_given_order(result: pd.DataFrame, rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Undoes a sort or a merge, which would otherwise put each value on another's row."""
    places = pd.RangeIndex(len(rows))
    if not result.index.equals(places) and set(result.index) == set(places):
        return result.sort_index()
    kept = [name for name in rows[0] if name in result]
    given, returned = frame_of(rows)[kept], result[kept].set_axis(places)
    with contextlib.suppress(ValueError, TypeError):
        if given.equals(returned):
            return result
    before, after = (
        [repr(row) for row in frame.itertuples(index=False, name=None)]
        for frame in (given, returned)
    )
    if sorted(before) != sorted(after):
        # The function has edited these columns, so they say nothing of the order.
        return result
    by_content = dict(
        zip(*(sorted(places, key=it.__getitem__) for it in (before, after)), strict=True)
    )
    return result.iloc[[by_content[place] for place in places]]


def _as_in_pandas(value: Any) -> Any:
    if isinstance(value, dt.datetime):
        return pd.Timestamp(value)
    if not isinstance(value, list):
        return value
    if value and all(type(item) in (int, float, bool) for item in value):
        return np.array(value)
    array = np.empty(len(value), dtype=object)
    for index, item in enumerate(value):
        array[index] = _as_in_pandas(item)
    return array
