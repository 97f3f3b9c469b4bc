"""Hashes of the user's code, by which editing a function is an edit of its job.

A function's hash covers its bytecode and all that it names: constants, helpers and classes of the
user's own, to any depth. A library counts by its name, and an object that is no data by its type.
Comments, line numbers and the rest of the file do not count.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import dis
import functools
import hashlib
import importlib.util
import re
import sys
import sysconfig
import types
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from string import Template
from typing import Any, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel

_DEEPEST = 150
_SHOWN_WHOLE = (str, bytes, int, float, complex, range, Decimal, Fraction, PurePath, UUID, Enum)
_TIMES = (dt.date, dt.time, dt.timedelta, dt.tzinfo)
_FRAMEWORKS = {"data_designer", "warpline", "warpline_designer"}
_BOOKKEEPING = {"__doc__", "__firstlineno__", "__module__", "__static_attributes__", "_abc_impl"}

# From the hash of some code after a run to its hash before, where the run itself changed its data.
_CHANGED_BY_RUNNING: dict[str, str] = {}


class Code:
    """A function or a class of the user's, with its parameters."""

    def __init__(self, *values: object) -> None:
        self._values = values
        self.name = str(getattr(values[0], "__name__", type(values[0]).__name__))
        self.fingerprint = code_fingerprint(*values)

    def note_run(self) -> None:
        """A counter or a cache that the function filled is no edit, in a notebook's next run."""
        _CHANGED_BY_RUNNING[_Hasher(self._values).hexdigest()] = self.fingerprint


def code_fingerprint(*values: object) -> str:
    found = _Hasher(values).hexdigest()
    return _CHANGED_BY_RUNNING.get(found, found)


class _Hasher:
    def __init__(self, values: tuple[object, ...]) -> None:
        self._hash = hashlib.sha256()
        self._depth = 0
        # By identity, with the order in which they came. Holding them keeps that identity theirs.
        self._met: dict[int, tuple[int, object]] = {}
        self._opened: set[tuple[object, ...]] = set()
        self._plugin_packages: set[str] = set()
        self._add(values, None)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()

    def _write(self, text: object) -> None:
        self._hash.update(f"{text}\0".encode(errors="backslashreplace"))

    def _add(self, value: Any, names: AbstractSet[str] | None) -> None:
        """`names` are those that the code which holds `value` uses. It is None outside any code."""
        if value is None or isinstance(value, _SHOWN_WHOLE + _TIMES):
            return self._write(repr(value))
        if id(value) in self._met:
            return self._write(self._met[id(value)][0])
        # The compiler decides whether equal tuples are one, and `names` what a module shows.
        if not isinstance(value, tuple | frozenset | types.ModuleType | Namespace):
            self._met[id(value)] = len(self._met), value
        self._write(type(value).__qualname__)
        if self._depth > _DEEPEST:
            return None
        self._depth += 1
        # A proxy or a lazy object may refuse to be looked at. It then counts by its type.
        with contextlib.suppress(Exception):
            if isinstance(value, types.FunctionType | type):
                self._add_definition(value, names)
            else:
                for part in self._parts(value, names or set()):
                    self._add(part, names)
        self._depth -= 1
        return self._write("end")

    def _add_definition(self, value: Any, names: AbstractSet[str] | None) -> None:
        self._write(value.__qualname__)
        if isinstance(value, type):
            # A plugin is installed like a library, but its code is what makes the column.
            if names is None:
                self._plugin_packages.add(value.__module__.partition(".")[0])
            if self._is_users(value.__module__):
                self._add([value.__bases__, _members(value)], set())
        elif self._is_users(value.__globals__.get("__name__", "")):
            used = sorted(_names_in(value.__code__))
            found = {name: value.__globals__[name] for name in used if name in value.__globals__}
            parts = [value.__code__, value.__defaults__, value.__kwdefaults__, _closed_over(value)]
            self._add([parts, found], set(used))
        else:
            # A library's decorator may hold a function of the user's.
            self._add(getattr(value, "__wrapped__", None), names)

    def _parts(self, value: Any, names: AbstractSet[str]) -> Iterator[object]:
        if isinstance(value, dict | types.MappingProxyType):
            yield from (part for item in list(value.items()) for part in item)
        elif isinstance(value, list | tuple | deque):
            yield from list(value)
        elif isinstance(value, AbstractSet):
            yield from sorted(_Hasher((item,)).hexdigest() for item in list(value))
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
            yield from map(self._imported_source, _imports_in(value))
        elif isinstance(value, types.ModuleType | Namespace):
            if isinstance(value, Namespace) or self._is_users(value.__name__):
                shown = sorted(names & vars(value).keys())
                # Modules may import each other, so each is opened once for these names.
                if (id(value), *shown) not in self._opened:
                    self._opened.add((id(value), *shown))
                    yield {name: vars(value)[name] for name in shown}
            else:
                yield value.__name__
        elif isinstance(value, BaseModel):
            yield from (type(value), dict(value))
        elif type(value).__module__.partition(".")[0] in ("numpy", "pandas"):
            yield _content_of(value)
        elif get_origin(value) is not None:
            yield from (get_origin(value), get_args(value))
        elif self._is_users(type(value).__module__) or isinstance(value, types.SimpleNamespace):
            slots = [name for name in getattr(value, "__slots__", ()) if hasattr(value, name)]
            yield from (type(value), getattr(value, "__dict__", None))
            yield from (getattr(value, name) for name in slots)
        else:
            yield from _held_by(value)

    def _is_users(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package in _FRAMEWORKS or package in sys.stdlib_module_names - {"__main__"}:
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None)
        return package in self._plugin_packages or file is None or not is_installed(file)

    def _imported_source(self, module: str) -> bytes | None:
        """The text of a module of the user's that a function imports only when it runs."""
        package, *inner = module.split(".")
        loaded = sys.modules.get(package)
        spec = loaded.__spec__ if loaded else package and importlib.util.find_spec(package)
        origin = spec and spec.has_location and spec.origin
        if not origin or package in _FRAMEWORKS or is_installed(origin):
            return None
        file = Path(origin).parent.joinpath(*inner).with_suffix(".py") if inner else Path(origin)
        return file.read_bytes() if file.is_file() else None


@functools.cache
def is_installed(file: str) -> bool:
    """Whether a file is a library's."""
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(it) for it in code.co_consts if isinstance(it, types.CodeType))
    return set(code.co_names).union(*inner)


def _imports_in(code: types.CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]


def _closed_over(function: types.FunctionType) -> list[object]:
    empty = types.CellType()
    return [cell.cell_contents for cell in function.__closure__ or () if cell != empty]


def _members(defined: type) -> dict[str, object]:
    members = {name: it for name, it in vars(defined).items() if name not in _BOOKKEEPING}
    if issubclass(defined, BaseModel):
        fields = {
            name: (it.annotation, repr(it.metadata), it.default, it.description)
            for name, it in defined.model_fields.items()
        }
        return {**{n: it for n, it in members.items() if not n.startswith("__pydantic")}, **fields}
    return members


def _content_of(value: Any) -> object:
    """The data of an array, a Series or a DataFrame."""
    if hasattr(value, "to_json"):
        return value.to_csv()
    if hasattr(value, "tobytes") and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return value.tolist() if hasattr(value, "tolist") else None


def _held_by(value: Any) -> list[object]:
    """What a library's object holds of the user's code or text."""
    for kind, attributes in [
        (types.MethodType, ["__func__", "__self__"]),
        (types.BuiltinFunctionType, ["__qualname__"]),
        (functools.partial, ["func", "args", "keywords"]),
        (functools.cached_property, ["func"]),
        (property, ["fget"]),
        (re.Pattern, ["pattern", "flags"]),
        (Template, ["template"]),
    ]:
        if isinstance(value, kind):
            return [getattr(value, name) for name in attributes]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if type(value).__module__.startswith("jinja2.") and hasattr(value, "root_render_func"):
        return [value.root_render_func.__code__]
    return [getattr(value, "__dict__", {}).get("__wrapped__")]
