"""Processor plugins. Their batch hooks are columns to the engine, and the last runs after it."""

from __future__ import annotations

import fnmatch
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_designer.config.errors import InvalidConfigError
from data_designer.plugins.plugin import PluginType

from .column_configs import plugin_class
from .columns import Column
from .fingerprint import Code
from .parquet_rows import BATCHES, UNPROCESSED_BATCHES
from .resources import ResourceProvider, Surroundings
from .rows import check_frame, frame_of
from .storage import ArtifactStorage
from .tasks import Task
from .values import write_result

if TYPE_CHECKING:
    import pandas as pd

_BEFORE = "process_before_batch"
_AFTER = "process_after_batch"
_LAST = "process_after_generation"
_FIRST_ROW = f"<{_BEFORE}>"
_WHOLE_ROW = "<row>"


class Processors:
    """A job's processors, of which those from plugins run here."""

    def __init__(self, configs: Sequence[Any], surroundings: Surroundings) -> None:
        self._configs = configs
        self._surroundings = surroundings
        self._plugins: dict[str, Any] = {}
        for config in configs:
            if processor := plugin_class(PluginType.PROCESSOR, config.processor_type):
                resources = ResourceProvider(surroundings, _refuse_call)
                self._plugins[config.name] = processor(config, resources)

    def built_in(self) -> list[Any]:
        return [config for config in self._configs if config.name not in self._plugins]

    @property
    def has_last_step(self) -> bool:
        return bool(self._having(_LAST))

    def columns(self, dropped: Sequence[str]) -> tuple[Column | None, Column | None]:
        """The column that follows the seed and the samplers, and the one that follows all."""
        first, later = self._having(_BEFORE), self._having(_AFTER)
        before = _BeforeBatch(first, self._surroundings) if first else None
        if not first and not later:
            return None, None
        steps = [
            config.column_names if config.processor_type == "drop_columns" else plugin
            for config in self._configs
            if (plugin := self._plugins.get(config.name)) in later
            or config.processor_type == "drop_columns"
        ]
        after = _AfterBatch(steps, dropped, before, self._surroundings)
        after.replaces_columns = self._transforms_come_later(later)
        return before, after

    def finish(self, storage: ArtifactStorage) -> int:
        """Runs the last hook, and counts the rows that it left. The engine's files step aside."""
        rows = storage.load_dataset()
        for plugin in self._having(_LAST):
            rows = _call(plugin, _LAST, rows)
        folder, size = storage.base_dataset_path, storage.read_metadata()["buffer_size"]
        partial = folder / f"tmp-processed-{BATCHES}"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        _write_batches(rows, size, partial)
        storage.final_dataset_path.rename(folder / UNPROCESSED_BATCHES)
        partial.rename(storage.final_dataset_path)
        return len(rows)

    def _having(self, hook: str) -> list[Any]:
        return [plugin for plugin in self._plugins.values() if plugin.implements(hook)]

    def _transforms_come_later(self, plugins: Sequence[Any]) -> bool:
        """Whether the job's `schema_transform`s see the rows that these plugins have made."""
        passed, sides = 0, set()
        for config in self._configs:
            passed += self._plugins.get(config.name) in plugins
            if config.processor_type == "schema_transform":
                sides.add(passed)
        if len(sides) > 1 or not sides <= {0, len(plugins)}:
            raise InvalidConfigError(
                "warpline cannot run a `schema_transform` between processor plugins, or some on "
                "each side; add them all before those plugins, or all after"
            )
        return 0 not in sides


class _BeforeBatch(Column):
    def __init__(self, plugins: Sequence[Any], surroundings: Surroundings) -> None:
        super().__init__(_FIRST_ROW, _code_of(plugins), surroundings)
        self.label = _BEFORE
        self._plugins = plugins

    def keys(self) -> dict[str, Any]:
        return {"function": _BEFORE, "role": {"processor": {"replaces_columns": True}}}

    def apply(self, task: Task) -> Any:
        rows = frame_of(task.rows)
        for plugin in self._plugins:
            rows = _call(plugin, _BEFORE, rows)
        return rows

    def store(self, task: Task, result: Any) -> bytes:
        rows = _records(result, task)
        return _lines(self.outputs, rows, rows)


class _AfterBatch(Column):
    """Makes the dataset's whole row. A step is a plugin, or the patterns of a `drop_columns`."""

    replaces_columns = False

    def __init__(
        self,
        steps: Sequence[Any],
        dropped: Sequence[str],
        before: Column | None,
        surroundings: Surroundings,
    ) -> None:
        super().__init__(_WHOLE_ROW, _code_of([*steps, list(dropped)]), surroundings)
        self.label = _AFTER
        self._steps = steps
        self._dropped = dropped
        self._before = before
        self._is_preview = surroundings.is_preview

    def keys(self) -> dict[str, Any]:
        return {
            "function": _AFTER,
            "propagate_skip": False,
            "role": {"processor": {"replaces_columns": self.replaces_columns}},
            "required_columns": [_FIRST_ROW] if self._before else [],
        }

    def apply(self, task: Task) -> Any:
        """Gives the rows, and the columns that were dropped on the way."""
        replaced = self._before.outputs if self._before else []
        rows = frame_of(
            [
                {**row.get(_FIRST_ROW, {}), **{k: v for k, v in row.items() if k not in replaced}}
                for row in task.rows
            ]
        )
        number = None if self._is_preview else int(task.keys[0]) // self.rows_in_group
        aside = frame_of([{}] * len(rows))
        for step in [*self._steps, None]:
            if step is None or isinstance(step, list):
                for name in list(rows.columns):
                    if name in self._dropped if step is None else _matches(str(name), step):
                        aside[name] = rows[name].tolist()
                        rows = rows.drop(columns=name)
            else:
                rows = _call(step, _AFTER, rows, current_batch_number=number)
        return rows, aside

    def store(self, task: Task, result: Any) -> bytes:
        rows, aside = (_records(frame, task) for frame in result)
        return _lines(self.outputs, rows, [a | b for a, b in zip(aside, rows, strict=True)])


def _call(plugin: Any, hook: str, rows: pd.DataFrame, **keys: object) -> pd.DataFrame:
    count = None if hook == _LAST else len(rows)
    result: pd.DataFrame = getattr(plugin, hook)(rows, **keys)
    check_frame(result, count, f"`{hook}` of the processor `{plugin.config.name}`")
    return result


def _code_of(steps: Sequence[Any]) -> Code:
    return Code([step if isinstance(step, list) else (type(step), step.config) for step in steps])


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, it) if "*" in it else name == it for it in patterns)


def _records(frame: pd.DataFrame, task: Task) -> list[dict[Any, Any]]:
    """An integer that the hooks left alone stays one, though a gap made pandas use floats."""
    rows = frame.to_dict("records") or [{} for _ in task.rows]
    for row, given in zip(rows, task.rows, strict=True):
        for name, value in {**given.get(_FIRST_ROW, {}), **given}.items():
            if type(value) is int and type(row.get(name)) is float and row[name] == value:
                row[name] = value
    return rows


def _lines(
    outputs: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    known: Sequence[Mapping[str, Any]],
) -> bytes:
    """For each row: all of it, and then the value of each column that it replaces."""
    return b"\n".join(
        write_result(outputs, [row, *map(values.get, outputs[1:])])
        for row, values in zip(rows, known, strict=True)
    )


def _write_batches(rows: pd.DataFrame, size: int, folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    starts = range(0, max(len(table), 1), size)
    width = max(5, len(str(len(starts) - 1)))
    for number, start in enumerate(starts):
        pq.write_table(table.slice(start, size), folder / f"batch_{number:0{width}}.parquet")


def _refuse_call(request: Mapping[str, Any]) -> Future[dict[str, Any]]:
    raise RuntimeError("a processor cannot call a model in warpline; make that work a column")
