"""Values on their way between Python functions and the engine.

Rows come as Arrow, since their types are known. Results go back as JSON, since Arrow would have
to guess a type from whichever rows happened to travel together. Beside a value that holds a date
or a timestamp go its *times*: a type, in the engine's form, that says where.
"""

import dataclasses
import datetime as dt
import json
import math
import sys
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_DEEPEST = 100
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


class UnstorableError(Exception):
    """A value that no column can hold. Its text completes "the value ..."."""


def read_rows(head: Mapping[str, Any], arrow: memoryview) -> list[dict[str, Any]]:
    """The rows of a frame, as plain Python values."""
    import pyarrow as pa

    table = pa.ipc.open_stream(pa.py_buffer(arrow)).read_next_batch()
    columns = table.to_pydict()
    for name in head["as_json"]:
        columns[name] = json.loads(f"[{','.join(text or 'null' for text in columns[name])}]")
    for row, name, times in head["times"]:
        columns[name][row] = _with_times(columns[name][row], times)
    if not columns:
        return [{} for _ in head["rows"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_result(names: Iterable[str], values: Iterable[object]) -> bytes:
    """One row's line. A value that cannot be stored makes it a fault, which drops only that row."""
    cells = []
    for name, value in zip(names, values, strict=True):
        try:
            cells.append(_ENCODER.encode(_plain(value, 0)).encode())
        except UnicodeEncodeError:
            return write_fault(
                f"the value of `{name}` holds half a surrogate pair, which is no text"
            )
        except UnstorableError as error:
            return write_fault(f"the value of `{name}` {error}")
    return b'{"values":[%b]}' % b",".join(cells)


def to_json(value: object) -> Any:
    """The value as JSON holds it, with times as texts."""
    return _plain(value, 0)[0]


def write_fault(message: str) -> bytes:
    """The line of a row that has failed."""
    return json.dumps({"fault": message}).encode()


def _plain(value: Any, depth: int) -> tuple[Any, Any]:
    """The value in JSON's types, and its times or None."""
    kind = type(value)
    if value is None or kind is str or kind is bool:
        return value, None
    if kind is int:
        if not -(2**63) <= value < 2**63:
            raise UnstorableError("is an integer of more than 64 bits; return it as a text")
        return value, None
    if kind is float:
        if math.isinf(value):
            raise UnstorableError("is infinite; return None or a finite number")
        return (None if math.isnan(value) else value), None
    if depth > _DEEPEST:
        raise UnstorableError(f"is nested more than {_DEEPEST} levels deep, or holds itself")
    if kind is list:
        items = [_plain(item, depth + 1) for item in value]
        times = None
        for _, of_item in items:
            times = _join(times, of_item)
        return [item for item, _ in items], times and {"list": times}
    if kind is dict:
        members = {_key(key): _plain(member, depth + 1) for key, member in value.items()}
        if len(members) < len(value):
            raise UnstorableError("has two keys that are the same as texts, such as 1 and '1'")
        timed = [{"name": key, "data_type": of} for key, (_, of) in members.items() if of]
        return {key: member for key, (member, _) in members.items()}, (
            {"object": timed} if timed else None
        )
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None, None
    if isinstance(value, dt.datetime):
        # A timestamp has no zone, and dropping one would change the moment.
        return value.isoformat(), None if value.tzinfo else "timestamp"
    if isinstance(value, dt.date):
        return value.isoformat(), "date"
    return _plain(_simpler(value), depth + 1)


def _simpler(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | range):
        return list(value)
    if isinstance(value, AbstractSet):
        return sorted(value, key=repr)
    if isinstance(value, Decimal | UUID | PurePath | dt.time):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # NumPy's scalars and arrays. It would give a finer time, or a duration, as a bare number.
    dtype = getattr(getattr(value, "dtype", None), "kind", None)
    if hasattr(value, "tolist") and dtype != "m":
        return (value.astype("datetime64[us]") if dtype == "M" else value).tolist()
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    fix = "Base64 text" if isinstance(value, bytes) else "a text, a number, a list or a dict"
    raise UnstorableError(f"holds a {type(value).__name__}, which cannot be stored; return {fix}")


def _key(key: object) -> str:
    plain = _plain(key, _DEEPEST)[0]
    return plain if isinstance(plain, str) else json.dumps(plain)


def _join(times: Any, more: Any) -> Any:
    """The times of a list's items together."""
    if not (isinstance(times, dict) and isinstance(more, dict) and times.keys() == more.keys()):
        return times or more
    if "list" in times:
        return {"list": _join(times["list"], more["list"])}
    fields = {field["name"]: field["data_type"] for field in times["object"]}
    for field in more["object"]:
        fields[field["name"]] = _join(fields.get(field["name"]), field["data_type"])
    return {"object": [{"name": name, "data_type": of} for name, of in fields.items()]}


def _with_times(value: Any, times: Any) -> Any:
    match value, times:
        case str(), "date" | "timestamp":
            try:
                return (dt.date if times == "date" else dt.datetime).fromisoformat(value)
            except ValueError:
                return value
        case list(), {"list": of_items}:
            return [_with_times(item, of_items) for item in value]
        case dict(), {"object": fields}:
            of = {field["name"]: field["data_type"] for field in fields}
            return {key: _with_times(member, of.get(key)) for key, member in value.items()}
    return value
