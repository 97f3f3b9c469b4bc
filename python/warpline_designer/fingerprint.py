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
        hasher = _Hasher(values)
        self.fingerprint = hasher.fingerprint()
        self.texts = frozenset(hasher.texts)
        """The strings that are written in its code."""

    def note_run(self) -> None:
        """A counter or a cache that the function filled is no edit, in a notebook's next run."""
        _CHANGED_BY_RUNNING[_Hasher(self._values).hexdigest()] = self.fingerprint


def code_fingerprint(*values: object) -> str:
    return _Hasher(values).fingerprint()


class _Hasher:
    def __init__(self, values: tuple[object, ...]) -> None:
        self.texts: set[str] = set()
        self._names: set[str] = set()
        self._plugin_packages: set[str] = set()
        # A module counts by the names that any of the code uses, which a first walk finds.
        while True:
            known = len(self._names), len(self.texts)
            self._hash = hashlib.sha256()
            self._depth = 0
            self._has_namespace = False
            # By identity, with the order in which they came. Holding them keeps it theirs.
            self._met: dict[int, tuple[int, object]] = {}
            self._add(values, is_given=True)
            if not self._has_namespace or known == (len(self._names), len(self.texts)):
                break

    def hexdigest(self) -> str:
        return self._hash.hexdigest()

    def fingerprint(self) -> str:
        return _CHANGED_BY_RUNNING.get(self.hexdigest(), self.hexdigest())

    def _write(self, text: object) -> None:
        self._hash.update(f"{text}\0".encode(errors="backslashreplace"))

    def _add(self, value: Any, is_given: bool) -> None:
        """`is_given` is false for what was reached through some code."""
        if value is None or isinstance(value, _SHOWN_WHOLE + _TIMES):
            return self._write(repr(value))
        if id(value) in self._met:
            return self._write(self._met[id(value)][0])
        # The compiler decides whether equal tuples are one object.
        if not isinstance(value, tuple | frozenset):
            self._met[id(value)] = len(self._met), value
        self._write(type(value).__qualname__)
        if self._depth > _DEEPEST:
            return None
        self._depth += 1
        # A proxy or a lazy object may refuse to be looked at. It then counts by its type.
        with contextlib.suppress(Exception):
            if isinstance(value, type):
                parts, is_given = self._parts_of_class(value, is_given), False
            elif isinstance(value, types.FunctionType):
                parts, is_given = self._parts_of_function(value), False
            else:
                parts = self._parts(value)
            for part in parts:
                self._add(part, is_given)
        self._depth -= 1
        return self._write("end")

    def _parts_of_class(self, defined: type, is_given: bool) -> Iterator[object]:
        yield defined.__qualname__
        # A plugin is installed like a library, but its code is what makes the column.
        if is_given:
            self._plugin_packages.add(defined.__module__.partition(".")[0])
        if self._is_users(defined.__module__):
            yield from (defined.__bases__, _members(defined))

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[object]:
        # A library's decorator may hold a function of the user's among its attributes.
        yield from (function.__qualname__, vars(function))
        scope = function.__globals__
        if not self._is_users(scope.get("__name__", "")):
            return
        codes = list(_with_inner(function.__code__))
        names = {name for code in codes for name in code.co_names}
        texts = {it for code in codes for it in code.co_consts if isinstance(it, str)}
        self._names |= names
        self.texts |= texts
        used = sorted((names | texts if "globals" in names else names) & scope.keys())
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield from (_closed_over(function), {name: scope[name] for name in used})
        yield from (module for code in codes for module in _imported_by(code, scope))

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, dict | types.MappingProxyType):
            yield from (part for item in list(value.items()) for part in item)
            yield getattr(value, "default_factory", None)
        elif isinstance(value, list | tuple | deque):
            yield from list(value)
        elif isinstance(value, AbstractSet):
            yield from sorted(_Hasher((item,)).hexdigest() for item in list(value))
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.ModuleType) and not self._is_users(value.__name__):
            yield value.__name__
        elif isinstance(value, types.ModuleType | Namespace):
            self._has_namespace = True
            used = (self._names | self.texts) & vars(value).keys()
            yield {name: vars(value)[name] for name in sorted(used) if not name.startswith("__")}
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


@functools.cache
def is_installed(file: str) -> bool:
    """Whether a file is a library's."""
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


def _imported_by(code: types.CodeType, scope: dict[str, Any]) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports only when it runs. They are imported now."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            # It may be optional, and the function's own `try` may expect that.
            with contextlib.suppress(Exception):
                spec = level.argval or importlib.util.find_spec(step.argval.partition(".")[0])
                if isinstance(spec, int) or (spec and not is_installed(spec.origin or "")):
                    yield __import__(step.argval, scope, None, members.argval, level.argval)


def _closed_over(function: types.FunctionType) -> list[object]:
    empty = types.CellType()
    return [cell.cell_contents for cell in function.__closure__ or () if cell != empty]


def _members(defined: type) -> dict[str, object]:
    members = {name: it for name, it in vars(defined).items() if name not in _BOOKKEEPING}
    if issubclass(defined, BaseModel | Enum):
        # It is part of a JSON Schema, and so of prompts.
        members["__doc__"] = defined.__doc__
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
        (types.BuiltinFunctionType, ["__qualname__", "__self__"]),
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
