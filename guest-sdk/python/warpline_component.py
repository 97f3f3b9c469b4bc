"""The module that `warpline plugin build` gives to componentize-py: the interpreter's exports.

Its top level runs when the interpreter is built, and `load` when a plugin is.
"""

import datetime
import gc
import importlib
import json
import linecache
import logging
import os
import random
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import ParamSpec, TypeVar

import wit_world
from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import scheduling_metadata as wit
from wit_world.imports import diagnostics, grants, rows

import warpline
from warpline._host import WitRow, unsigned
from warpline._loader import PROJECT, LoadError, backtrace, load
from warpline._plugin import column_description, generate_json, plugin_description
from warpline._random import find_generators
from warpline._schema import to_json

_P = ParamSpec("_P")
_T = TypeVar("_T")

# The standard library imports these on first use, which would be in every row.
for _name in ("_strptime", "encodings.utf_8_sig"):
    importlib.import_module(_name)

_plugin_class: type[warpline.Plugin]
_description: str
_set_up: warpline.Plugin | None = None
"""The plugin as its set-up left it. The host copies it into each instance, with all of memory."""


def _find_plugin(module: ModuleType) -> type[warpline.Plugin]:
    classes = {value for value in vars(module).values() if isinstance(value, type)}
    found = [c for c in classes if issubclass(c, warpline.Plugin) and "column_type" in vars(c)]
    if len(found) != 1:
        raise LoadError(
            "plugin.py must have one subclass of `warpline.Plugin` that sets `column_type`, "
            f"and it has {len(found)}"
        )
    return found[0]


def _prepare_tracebacks() -> None:
    """Keeps what `traceback` would read from files, which are gone at run time."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path and path.startswith(PROJECT):
            # An entry without a time of change is never checked against its file.
            linecache.cache[path] = (0, None, linecache.getlines(path), path)


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels = list(diagnostics.Level)
        level = levels[min(max(record.levelno // 10 - 1, 0), len(levels) - 1)]
        diagnostics.log(level, self.format(record))


class WitWorld(wit_world.WitWorld):
    def load(self, source: str) -> list[str]:
        global _plugin_class, _description
        try:
            module, files = load(int(source))
            _plugin_class = _find_plugin(module)
            _description = to_json(plugin_description(_plugin_class))
            _prepare_tracebacks()
            handlers = [_HostLog()]
            logging.basicConfig(
                level=logging.DEBUG, format="%(message)s", handlers=handlers, force=True
            )
            _prepare_for_copies()
            return files
        except (LoadError, TypeError, NameError, warpline.ConfigError) as error:
            refusal = str(error)
        raise Err(refusal)


def _reporting_crashes(export: Callable[_P, _T]) -> Callable[_P, _T]:
    @wraps(export)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return export(*args, **kwargs)
        except Err:
            raise
        except BaseException as error:
            message = f"{type(error).__name__}: {error}"
            if isinstance(error, ModuleNotFoundError):
                message += "; import it at the top level of plugin.py, so that it is built in"
            diagnostics.report_panic(message, backtrace(error))
            raise

    return guarded


def _configured(column: rows.Column) -> warpline.Plugin:
    # Both are still as they were when the plugin was built.
    os.environ.update(grants.environment())
    random.seed()
    return _plugin_class(**json.loads(column.config()))


class Generator(exports.Generator):
    def describe(self) -> str:
        return _description

    @_reporting_crashes
    def describe_column(self, column: rows.Column) -> str:
        try:
            return to_json(column_description(_configured(column).describe()))
        except warpline.ConfigError as error:
            refusal = str(error)
        raise Err(refusal)

    @_reporting_crashes
    def generate(self, column: rows.Column, batch: rows.Batch) -> None:
        plugin = _set_up or _configured(column)
        while (row := batch.next()) is not None:
            date = datetime.date.fromisoformat(row.date())
            seen = warpline.Row(
                json.loads(row.input()), row.number(), row.seed(), date, WitRow(row)
            )
            try:
                row.finish(generate_json(plugin, seen))
            except warpline.Failure as failure:
                row.fail(rows.Failure(failure.code, str(failure), bool(failure.retryable)))


class SetUp(exports.SetUp):
    @_reporting_crashes
    def run(self, column: rows.Column) -> bool:
        global _set_up
        if _plugin_class.set_up is warpline.Plugin.set_up:
            return False
        try:
            _set_up = _configured(column)
            _set_up.set_up()
            _prepare_for_copies()
            return True
        except (warpline.ConfigError, warpline.Failure) as error:
            refusal = str(error)
        raise Err(refusal)


def _prepare_for_copies() -> None:
    """The host closes all files before it copies memory, and a number would then name another."""
    gc.collect()
    for descriptor in range(3, 1024):
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise warpline.ConfigError("a file is still open; read it in a `with` block")
    find_generators()
    # A collection writes to every object that it visits, which makes the host copy that memory.
    gc.freeze()


class SchedulingMetadata(exports.SchedulingMetadata):
    @_reporting_crashes
    def get(self, column: rows.Column) -> wit.Metadata | None:
        try:
            return _to_wit(_configured(column).scheduling_metadata())
        except warpline.MetadataError as error:
            fallback = _to_wit(error.fallback)
            unknown = wit.MetadataError(error.code, str(error), error.diagnostics, fallback)
        raise Err(unknown)


def _to_wit(metadata: warpline.Metadata | None) -> wit.Metadata | None:
    match metadata:
        case None:
            return None
        case warpline.Local(name, weight):
            return wit.Metadata_Local(wit.LocalResource(str(name), unsigned("weight", weight)))
        case warpline.Models(aliases):
            return wit.Metadata_Model([str(alias) for alias in aliases])
        case warpline.CustomModel(namespace, name, version, weight):
            identity = str(namespace), str(name), str(version)
            return wit.Metadata_CustomModel(wit.CustomModel(*identity, unsigned("weight", weight)))
    raise TypeError(f"expected Local, Models, CustomModel or None, found {metadata!r}")
