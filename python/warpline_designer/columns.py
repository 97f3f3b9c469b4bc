"""The columns that Python makes: custom functions, plugins' generators and local validators."""

from __future__ import annotations

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from pydantic import TypeAdapter

from .fingerprint import Code
from .link import Kind
from .resources import Surroundings
from .rows import check_frame, frame_of, in_given_order
from .tasks import CURRENT_TASK, Task, TaskRunner
from .values import to_json, write_fault, write_result

logger = logging.getLogger("warpline")

_MOST_WAITING_THREADS = 4096


class Column(ABC):
    """One entry of the job whose cells this process makes."""

    is_async = False

    def __init__(self, name: str, code: Code, surroundings: Surroundings) -> None:
        self.name = name
        self.label = name
        self.code = code
        self.runner: TaskRunner | None = None
        self.outputs = [name]
        self.earlier_outputs: frozenset[str] = frozenset()
        self.rows_in_group = 1
        self.seed_columns = surroundings.seed_columns
        run_config = surroundings.run_config
        self.most_threads: int = (
            run_config.non_inference_max_parallel_workers
            if "non_inference_max_parallel_workers" in run_config.model_fields_set
            else min(32, (os.cpu_count() or 1) + 4)
        )

    @abstractmethod
    def keys(self) -> dict[str, Any]:
        """What its entry has besides, or in place of, the usual values."""

    @abstractmethod
    def apply(self, task: Task) -> Any:
        """Calls the user's code. Where the column `is_async`, the result is to be awaited."""

    @abstractmethod
    def store(self, task: Task, result: Any) -> bytes:
        """A line for each of the task's rows."""

    def entry(self) -> dict[str, Any]:
        """The column as the engine's job has it."""
        return {
            "name": self.name,
            "column_type": "python",
            "function": self.code.name,
            "code": self.code.fingerprint,
            "required_columns": [],
            "side_effect_columns": [],
            "model_aliases": [],
            **self.keys(),
        }

    def brief(self, briefing: Mapping[str, Any]) -> None:
        """Takes in what only the engine's plan knows."""
        self.outputs = briefing["outputs"]
        self.earlier_outputs = frozenset(briefing["earlier_outputs"])
        self.rows_in_group = briefing["rows_in_group"]

    def hint(self, error: BaseException) -> str:
        """What to add to the text of an exception."""
        return ""

    def call_model(
        self, lent_to: Task | None, request: Mapping[str, Any]
    ) -> Future[dict[str, Any]]:
        """A facade may be kept for later rows, and used from threads that know of no task."""
        task = CURRENT_TASK.get() or lent_to
        if task is None or (task.is_over and not task.is_cancelled):
            task = self.runner.oldest_task_of(self) if self.runner else None
        if task is None:
            raise RuntimeError(
                f"the models of `{self.name}` can be called only while it makes rows; "
                "use those that the function was last given"
            )
        return task.call(request)


class Row(dict[str, Any]):
    """A row that does not pass off a column which it was not given as a missing value."""

    __slots__ = ("withheld",)
    withheld: frozenset[str]

    def get(self, key: str, default: Any = None, /) -> Any:
        if key not in self and key in self.withheld:
            raise KeyError(key)
        return super().get(key, default)


class FunctionColumn(Column):
    """A custom column or a plugin's, by cell or by row group."""

    function: Callable[[Any, Task], Any]

    def __init__(self, config: Any, code: Code, surroundings: Surroundings, strategy: str) -> None:
        super().__init__(config.name, code, surroundings)
        self._config = config
        self._is_by_cell = strategy == "cell_by_cell"
        self._undeclared: set[str] = set()
        self._mentioned = code.texts
        if config.get_model_aliases():
            self.most_threads = _MOST_WAITING_THREADS

    def keys(self) -> dict[str, Any]:
        return {
            **_common_keys(self._config),
            "role": "cell" if self._is_by_cell else "row_group",
            "required_columns": list(self._config.required_columns),
            "side_effect_columns": list(self._config.side_effect_columns),
            "model_aliases": list(self._config.get_model_aliases()),
        }

    def apply(self, task: Task) -> Any:
        if self._mentioned:
            self._warn_of_withheld(task.rows[0])
        if not self._is_by_cell:
            return self.function(frame_of(task.rows), task)
        row = Row(task.rows[0])
        row.withheld = self.earlier_outputs
        return self.function(row, task)

    def store(self, task: Task, result: Any) -> bytes:
        if not self._is_by_cell:
            check_frame(result, len(task.rows))
            result = in_given_order(result, task.rows)
        elif not isinstance(result, Mapping):
            raise TypeError(f"the function must return its row, not {type(result).__name__}")
        for name in self.outputs:
            if name not in result:
                raise ValueError(f"the function's result lacks `{name}`; set it in every row")
        for name in result:
            if name not in task.rows[0] and name not in self.outputs:
                self._warn_of_undeclared(name)
        if self._is_by_cell:
            return write_result(self.outputs, [result[name] for name in self.outputs])
        rows = zip(*(result[name].tolist() for name in self.outputs), strict=True)
        return b"\n".join(write_result(self.outputs, row) for row in rows)

    def hint(self, error: BaseException) -> str:
        key = error.args[0] if isinstance(error, KeyError) and error.args else None
        if isinstance(key, str) and key in self.earlier_outputs:
            return f"; to read `{key}`, list it in `required_columns`"
        return ""

    def _warn_of_withheld(self, row: Mapping[str, Any]) -> None:
        """Nothing fails where a function only asks whether it has a column."""
        mentioned, self._mentioned = self._mentioned, frozenset()
        for name in sorted(mentioned & self.earlier_outputs - row.keys()):
            logger.warning(
                "the code of `%s` mentions %r, a column that it does not get; "
                "to read it, list it in `required_columns`",
                self.name,
                name,
            )

    def _warn_of_undeclared(self, name: str) -> None:
        if name not in self._undeclared:
            self._undeclared.add(name)
            logger.warning(
                "`%s` sets %r, which is left out; list it in `side_effect_columns` to keep it",
                self.name,
                name,
            )


class Validator(Column):
    """A `local_callable` validator. It cuts its own batches, so timing does not decide them."""

    def __init__(self, config: Any, code: Code, surroundings: Surroundings) -> None:
        super().__init__(config.name, code, surroundings)
        self._config = config
        self._params = config.validator_params

    def keys(self) -> dict[str, Any]:
        targets = list(self._config.target_columns)
        return {**_common_keys(self._config), "role": "validator", "required_columns": targets}

    def apply(self, task: Task) -> Any:
        lines, size = [], self._config.batch_size
        for start in range(0, len(task.rows), size):
            if task.is_over or task.runner.is_stopping:
                task.runner.cancel(task, Kind.CANCEL)
                break
            rows, keys = task.rows[start : start + size], task.keys[start : start + size]
            try:
                lines += [write_result(self.outputs, [verdict]) for verdict in self._judge(rows)]
            except Exception as error:  # noqa: BLE001 (it fails this batch alone)
                lines += [write_fault(task.runner.report(self, keys, error))] * len(rows)
        return lines

    def store(self, task: Task, result: Any) -> bytes:
        return b"\n".join(result)

    def _judge(self, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        result = self._params.validation_function(frame_of(rows)[self._config.target_columns])
        check_frame(result, len(rows))
        result = in_given_order(result, rows)
        if "is_valid" not in result:
            raise ValueError("the function's result lacks the column `is_valid`")
        verdicts = [{"is_valid": None, **to_json(row)} for row in result.to_dict("records")]
        for verdict in verdicts:
            if not isinstance(verdict["is_valid"], bool | None):
                verdict["is_valid"] = TypeAdapter(bool).validate_python(verdict["is_valid"])
        if self._params.output_schema:
            import jsonschema

            jsonschema.validate({"data": verdicts}, self._params.output_schema)
        return verdicts


def _common_keys(config: Any) -> dict[str, Any]:
    keys: dict[str, Any] = config.model_dump(
        mode="json", include={"drop", "skip", "propagate_skip"}
    )
    return keys
