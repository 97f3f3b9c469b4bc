"""The module that `warpline plugin build` gives to componentize-py: the contract's exports.

Its top level runs at build time. No module can be imported after that.
"""

import datetime
import importlib
import inspect
import json
import linecache
import logging
import os
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import scheduling_metadata as wit
from wit_world.imports import diagnostics, rows

import warpline
from warpline._host import WitRow, unsigned
from warpline._plugin import column_description, generate_json, plugin_description
from warpline._schema import to_json

_P = ParamSpec("_P")
_T = TypeVar("_T")

# The standard library imports these on first use, for tracebacks, `strptime` and text with a BOM.
for _name in ("ast", "difflib", "tokenize", "unicodedata", "_strptime", "encodings.utf_8_sig"):
    importlib.import_module(_name)

_MODULE = importlib.import_module("plugin")
_PROJECT = os.path.dirname(inspect.getfile(_MODULE)) + "/"


def _find_plugin() -> type[warpline.Plugin]:
    classes = {value for value in vars(_MODULE).values() if isinstance(value, type)}
    found = [c for c in classes if issubclass(c, warpline.Plugin) and "column_type" in vars(c)]
    if len(found) != 1:
        raise TypeError(
            "plugin.py must have one subclass of `warpline.Plugin` that sets `column_type`, "
            f"and it has {len(found)}"
        )
    return found[0]


def _prepare_tracebacks() -> None:
    """Keeps what `traceback` would read from files, which are gone at run time."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path and path.startswith(_PROJECT):
            # An entry without a time of change is never checked against its file.
            linecache.cache[path] = (0, None, linecache.getlines(path), path)


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels = list(diagnostics.Level)
        level = levels[min(max(record.levelno // 10 - 1, 0), len(levels) - 1)]
        diagnostics.log(level, self.format(record))


_PLUGIN = _find_plugin()
_DESCRIPTION = to_json(plugin_description(_PLUGIN))
_prepare_tracebacks()
logging.basicConfig(level=logging.DEBUG, format="%(message)s", handlers=[_HostLog()], force=True)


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
                message += "; a plugin can import only at the top level of a module"
            diagnostics.report_panic(message, _backtrace(error))
            raise

    return guarded


def _backtrace(error: BaseException) -> str:
    """Starts at the author's first frame, where there is one."""
    start = error.__traceback__
    while start and not start.tb_frame.f_code.co_filename.startswith(_PROJECT):
        start = start.tb_next
    lines = traceback.format_exception(type(error), error, start or error.__traceback__)
    return "".join(lines).replace(f'File "{_PROJECT}', 'File "').rstrip()


def _configured(column: rows.Column) -> warpline.Plugin:
    return _PLUGIN(**json.loads(column.config()))


class Generator(exports.Generator):
    def describe(self) -> str:
        return _DESCRIPTION

    @_reporting_crashes
    def describe_column(self, column: rows.Column) -> str:
        try:
            return to_json(column_description(_configured(column).describe()))
        except warpline.ConfigError as error:
            refusal = str(error)
        raise Err(refusal)

    @_reporting_crashes
    def generate(self, column: rows.Column, batch: rows.Batch) -> None:
        plugin = _configured(column)
        while (row := batch.next()) is not None:
            date = datetime.date.fromisoformat(row.date())
            seen = warpline.Row(
                json.loads(row.input()), row.number(), row.seed(), date, WitRow(row)
            )
            try:
                row.finish(generate_json(plugin, seen))
            except warpline.Failure as failure:
                row.fail(rows.Failure(failure.code, str(failure), bool(failure.retryable)))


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
