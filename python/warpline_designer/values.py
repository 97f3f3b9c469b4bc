"""A Python function's values as JSON, and back.

Results go to the engine as JSON, since Arrow would have to guess a type from whichever rows
happened to travel together. Beside a value that JSON cannot say goes its *form*. By that, the
engine stores a date as a date, and a later function gets the object that was returned.
"""

import base64
import contextlib
import dataclasses
import datetime as dt
import functools
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, cast
from uuid import UUID

import numpy as np
import pandas as pd
from pydantic import BaseModel

Form = dict[str, Any] | None

_DEEPEST = 100
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)

# What is stored as text: its class, and how to write and read it. A subclass comes before its base.
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {
    "Timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda it: pd.Timedelta(it).isoformat(), pd.Timedelta),
    "bytes": (bytes, lambda it: base64.b64encode(it).decode(), base64.b64decode),
    "Decimal": (Decimal, str, Decimal),
    "UUID": (UUID, str, UUID),
    "Path": (PurePath, str, Path),
}
# The classes of this process's results, by name, since one that a function defines has no module.
_CLASSES: dict[str, type] = {}


class UnstorableError(Exception):
    """A value that no column can hold. Its text completes "the value ..."."""


def write_result(names: Iterable[str], values: Iterable[object]) -> bytes:
    """One row's line. A value that cannot be stored makes it a fault, which drops only that row."""
    cells = []
    for name, value in zip(names, values, strict=True):
        try:
            cells.append(_ENCODER.encode(_plain(value, 0)).encode())
        except UnicodeEncodeError:
            return write_fault(f"the value of `{name}` holds half a surrogate pair")
        except UnstorableError as error:
            return write_fault(f"the value of `{name}` {error}")
    return b'{"values":[%b]}' % b",".join(cells)


def write_fault(message: str) -> bytes:
    """The line of a row that has failed."""
    return json.dumps({"fault": message}).encode()


def to_json(value: object) -> Any:
    return _plain(value, 0)[0]


def restore(value: Any, form: Form) -> Any:
    """The object that had this JSON and form, or else as near to it as can be made."""
    if form is None:
        return value
    parts, kind = form.get("parts"), form.get("is")
    if isinstance(parts, list):
        value = list(map(restore, value, parts))
    elif parts:
        value = {key: restore(member, parts.get(key)) for key, member in value.items()}
    if "keys" in form:
        value = dict(zip((restore(*key) for key in form["keys"]), value.values(), strict=True))
    # A class may have changed or gone, and a validator may refuse its own model's dump.
    with contextlib.suppress(Exception):
        if kind in _TEXTS:
            return _TEXTS[kind][2](value)
        if kind == "array":
            return np.array(value, dtype=form["dtype"])
        if kind in ("tuple", "set", "Series"):
            return {"tuple": tuple, "set": set, "Series": pd.Series}[kind](value)
        if kind == "class":
            return _instance(form["class"], value)
    return value


def _plain(value: Any, depth: int) -> tuple[Any, Form]:
    """The value in JSON's types, and its form."""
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
        forms = [form for _, form in items]
        return [item for item, _ in items], {"parts": forms} if any(forms) else None
    if kind is dict:
        return _plain_dict(value, depth + 1)
    if value is pd.NA or value is pd.NaT:
        return None, None
    for name, (text_class, write, _) in _TEXTS.items():
        if isinstance(value, text_class):
            return write(value), {"is": name, **_stored_as(value)}
    simpler, outer = _simpler(value)
    plain, inner = _plain(simpler, depth + 1)
    return plain, {**(inner or {}), **outer} or None


def _plain_dict(value: dict[Any, Any], depth: int) -> tuple[Any, Form]:
    keys = [_plain(key, depth) for key in value]
    names = [key if isinstance(key, str) else json.dumps(key) for key, _ in keys]
    members = dict(zip(names, (_plain(it, depth) for it in value.values()), strict=True))
    if len(members) < len(value):
        raise UnstorableError("has two keys that are the same as texts, such as 1 and '1'")
    form: dict[str, Any] = {}
    if parts := {name: of for name, (_, of) in members.items() if of}:
        form["parts"] = parts
    if any(of or not isinstance(key, str) for key, of in keys):
        form["keys"] = keys
    return {name: member for name, (member, _) in members.items()}, form or None


def _stored_as(value: object) -> dict[str, str]:
    if isinstance(value, dt.datetime):
        # A timestamp has no zone, and dropping one would change the moment.
        return {} if value.tzinfo else {"stored_as": "timestamp"}
    return {"stored_as": "date"} if isinstance(value, dt.date) else {}


def _simpler(value: Any) -> tuple[object, dict[str, str]]:
    """The value in a type that is nearer to JSON, and what its form must say of it."""
    if isinstance(value, Enum):
        return value.value, _class_form(value)
    if isinstance(value, BaseModel):
        return value.model_dump(), _class_form(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return {field.name: getattr(value, field.name) for field in fields}, _class_form(value)
    if isinstance(value, np.ndarray | np.generic):
        # NumPy would give a finer time as a bare number.
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind)
        listed = (value.astype(unit) if unit else value).tolist()
        is_array = isinstance(value, np.ndarray)
        return listed, {"is": "array", "dtype": unit or value.dtype.str} if is_array else {}
    if isinstance(value, pd.Series):
        is_labelled = value.index.inferred_type == "string"
        return value.to_dict() if is_labelled else value.tolist(), {"is": "Series"}
    if isinstance(value, AbstractSet):
        return sorted(value, key=repr), {"is": "set"}
    if isinstance(value, tuple):
        return list(value), {"is": "tuple"}
    if isinstance(value, str):
        return str.__str__(value), {}
    for base, convert in [(Mapping, dict), (list | range, list), (int, int), (float, float)]:
        if isinstance(value, base):
            return convert(value), {}
    if hasattr(value, "tolist"):
        return value.tolist(), {}
    raise UnstorableError(
        f"holds a {type(value).__name__}, which cannot be stored; "
        "return a text, a number, a list or a dict"
    )


def _class_form(value: object) -> dict[str, str]:
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    _CLASSES[name] = type(value)
    return {"is": "class", "class": name}


def _instance(name: str, value: Any) -> object:
    """The name may come from a journal, so nothing is imported, and only data classes are made."""
    module, _, path = name.partition(":")
    found: Any = _CLASSES.get(name) or functools.reduce(
        getattr, path.split("."), sys.modules[module]
    )
    if issubclass(found, Enum):
        return found(value)
    if issubclass(found, BaseModel):
        return found.model_validate(value, by_name=True)
    if not dataclasses.is_dataclass(found):
        return value
    made: object = object.__new__(cast(type, found))
    for field, member in value.items():
        object.__setattr__(made, field, member)
    return made
