"""Runs the tasks that the engine sends, and passes their model calls back to it."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import logging
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .fingerprint import is_installed
from .link import Kind, Link
from .rows import read_rows
from .threads import Pool, event_loop

if TYPE_CHECKING:
    from .columns import Column

logger = logging.getLogger("warpline")

_MOST_TRACEBACKS = 3
_OWN_FOLDER = str(Path(__file__).parent)

CURRENT_TASK: ContextVar[Task | None] = ContextVar("warpline_task", default=None)


class Task:
    """Some rows of one column: one cell, or a row group."""

    __slots__ = (
        "calls",
        "column",
        "handle",
        "is_cancelled",
        "is_over",
        "keys",
        "number",
        "rows",
        "runner",
    )

    def __init__(
        self,
        runner: TaskRunner,
        column: Column,
        number: int,
        keys: list[str],
        rows: list[dict[str, Any]],
    ) -> None:
        self.runner = runner
        self.column = column
        self.number = number
        self.keys = keys
        self.rows = rows
        self.calls: set[int] = set()
        self.handle: Future[None] | None = None
        self.is_over = False
        self.is_cancelled = False

    def call(self, request: Mapping[str, Any]) -> Future[dict[str, Any]]:
        """Asks a model, through the engine's journal and request admission."""
        return self.runner.call(self, request)

    def run(self) -> None:
        if self.is_over or self.runner.is_stopping:
            return self.runner.cancel(self, Kind.CANCEL)
        CURRENT_TASK.set(self)
        try:
            self.runner.end(self, Kind.RESULTS, self.column.store(self, self.column.apply(self)))
        except BaseException as error:  # noqa: BLE001 (it fails the rows)
            self.runner.fail(self, error)

    async def run_async(self) -> None:
        CURRENT_TASK.set(self)
        try:
            result = await self.column.apply(self)
            self.runner.end(self, Kind.RESULTS, self.column.store(self, result))
        except BaseException as error:  # noqa: BLE001 (it fails the rows)
            self.runner.fail(self, error)


class TaskRunner:
    """Reads the link on a thread of its own. `hear` gets each message, and None at the end."""

    def __init__(
        self,
        link: Link,
        columns: Mapping[str, Column],
        hear: Callable[[dict[str, Any] | None], None],
    ) -> None:
        self.first_error: BaseException | None = None
        self.is_stopping = False
        self._link = link
        self._columns = columns
        self._hear = hear
        self._pools = {name: Pool(column.most_threads) for name, column in columns.items()}
        self._tasks: dict[int, Task] = {}
        self._calls: dict[int, Future[dict[str, Any]]] = {}
        self._call_numbers = itertools.count()
        self._failures: Counter[str] = Counter()
        self._lock = threading.Lock()
        for column in columns.values():
            column.runner = self
        threading.Thread(target=self._read_all, name="warpline-in", daemon=True).start()

    def oldest_task_of(self, column: Column) -> Task | None:
        return next((task for task in list(self._tasks.values()) if task.column is column), None)

    def call(self, task: Task, request: Mapping[str, Any]) -> Future[dict[str, Any]]:
        answer: Future[dict[str, Any]] = Future()
        answer.set_running_or_notify_cancel()
        number = next(self._call_numbers)
        body = json.dumps([number, request], allow_nan=False, ensure_ascii=False).encode()
        with self._lock:
            if task.is_over:
                raise asyncio.CancelledError
            self._calls[number] = answer
            task.calls.add(number)
            self._link.send(Kind.CALL, task.number, body)
        return answer

    def end(self, task: Task, kind: Kind | None = None, body: bytes = b"") -> None:
        """Sends its last frame, if it has one. A call that it still waits for is given up."""
        with self._lock:
            if task.is_over:
                return
            task.is_over = True
            del self._tasks[task.number]
            if kind is not None:
                self._link.send(kind, task.number, body)
        for number in task.calls:
            if answer := self._calls.pop(number, None):
                # It is no `Exception`, so a function's own fallback does not take it for one.
                answer.set_exception(asyncio.CancelledError())

    def fail(self, task: Task, error: BaseException) -> None:
        if not task.is_over:
            message = self.report(task.column, task.keys, error)
            body = json.dumps({"message": message, "call": _failed_call(error)})
            self.end(task, Kind.RAISED, body.encode())

    def report(self, column: Column, keys: list[str], error: BaseException) -> str:
        """Gives the message of these rows' loss, and logs the first tracebacks of each column."""
        raised = traceback.TracebackException.from_exception(error, lookup_lines=False)
        message = f"{type(error).__name__}: {raised}{column.hint(error)}"
        frames = [it for it in raised.stack if not it.filename.startswith(_OWN_FOLDER)]
        # The deepest line of the user's own, or else of a plugin.
        for place in ([it for it in frames if not is_installed(it.filename)] or frames[:1])[-1:]:
            message += f" ({Path(place.filename).name}, line {place.lineno})"
        message = message.encode(errors="replace").decode()
        self._show(column.label, keys, error, message)
        return message

    def _show(self, column: str, keys: list[str], error: BaseException, message: str) -> None:
        with self._lock:
            self.first_error = self.first_error or error
            self._failures[column] += 1
            count = self._failures[column]
        if count > _MOST_TRACEBACKS:
            return
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FOLDER):
            frames = frames.tb_next
        first, last = keys[0], keys[-1]
        rows = f"row {first}" if first == last else f"rows {first} to {last}"
        lines = [f"`{column}` failed on {rows}: {message}\n"]
        lines += traceback.format_exception(type(error), error, frames) if frames else []
        if count == _MOST_TRACEBACKS:
            lines.append("Its later failures are only listed in dropped_rows.jsonl.")
        # An exception may quote a model's text, which must not drive the terminal.
        text = "".join(c if c.isprintable() or c == "\n" else " " for c in "".join(lines))
        logger.warning("%s", text.rstrip())

    def _read_all(self) -> None:
        try:
            for kind, number, body in self._link.frames():
                self._receive(kind, number, body)
        except Exception as error:  # noqa: BLE001 (it ends the run)
            self.first_error = error
            self._hear({"event": "error", "message": f"cannot read the engine's rows: {error}"})
        finally:
            for task in list(self._tasks.values()):
                self.cancel(task)
            for pool in self._pools.values():
                pool.close()
            self._hear(None)

    def _receive(self, kind: int, number: int, body: bytes) -> None:
        if kind == Kind.ANSWER:
            if answer := self._calls.pop(number, None):
                answer.set_result({**json.loads(body), "call": number})
        elif kind == Kind.ROWS:
            self._begin(json.loads(body[:number]), memoryview(body)[number:])
        elif kind == Kind.CANCEL:
            if task := self._tasks.get(number):
                self.cancel(task)
        elif (message := json.loads(body))["event"] == "column":
            self._columns[message["column"]].brief(message)
        elif message["event"] == "stopping":
            self.is_stopping = True
        else:
            self._hear(message)

    def _begin(self, head: dict[str, Any], arrow: memoryview) -> None:
        column, pool = self._columns[head["column"]], self._pools[head["column"]]
        keys, rows, start = head["rows"], read_rows(head, arrow, column.seed_columns), 0
        for number, count in head["tasks"]:
            end = start + count
            task = self._tasks[number] = Task(
                self, column, number, keys[start:end], rows[start:end]
            )
            start = end
            if column.is_async:
                task.handle = asyncio.run_coroutine_threadsafe(task.run_async(), event_loop())
            else:
                pool.submit(task.run)

    def cancel(self, task: Task, last_frame: Kind | None = None) -> None:
        task.is_cancelled = True
        self.end(task, last_frame)
        if task.handle is not None:
            with contextlib.suppress(RuntimeError):
                task.handle.cancel()


def _failed_call(error: BaseException | None) -> int | None:
    """The number of the call whose failure this exception is, or was raised from."""
    for _ in range(20):
        if (call := getattr(error, "warpline_call", None)) is not None:
            return int(call)
        error = error and error.__cause__
    return None
