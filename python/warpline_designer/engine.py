"""The engine as a child process, for one request."""

from __future__ import annotations

import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from .binary import find_binary
from .errors import DataDesignerGenerationError
from .link import Link
from .tasks import TaskRunner

if TYPE_CHECKING:
    from .job import Job

logger = logging.getLogger("warpline")

Event = dict[str, Any]


class RefusalError(Exception):
    """The engine's own account of why it could not do what was asked."""


class Engine:
    """`ask` blocks. Any other thread may `interrupt` it."""

    def __init__(self) -> None:
        self.dataset_name: str | None = None
        """It is set once a run has its folder."""
        self.first_error: BaseException | None = None
        """The first exception of a Python column."""
        self._events: SimpleQueue[Event | None] = SimpleQueue()

    def interrupt(self) -> None:
        self._events.put({"event": "interrupt"})

    def ask(self, job: Job, request: object, watch: Callable[[Event], None] | None = None) -> Any:
        """The request's result. `watch` sees each event on this thread, and may raise to stop."""
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, it hears of a Ctrl-C only from this process, and only once.
            process = subprocess.Popen(
                [find_binary(), "serve-python"],
                stdin=theirs.fileno(),
                env={**os.environ, **job.environment},
                start_new_session=True,
            )
        link = Link(ours)
        runner = TaskRunner(link, job.columns, self._events.put)
        try:
            link.tell(job.offer)
            link.tell(request)
            with _exiting_on_signals():
                last = self._follow_to_the_end(job, link, watch)
        except BaseException:
            process.kill()
            raise
        finally:
            link.close()
            status = process.wait()
            self.first_error = runner.first_error
            for column in job.columns.values():
                column.code.note_run()
        if last is None:
            how = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit code {status}"
            raise DataDesignerGenerationError(f"warpline's engine ended with {how}.{self.remedy()}")
        if last["event"] == "error":
            raise RefusalError(in_python_words(last["message"]))
        return last["result"]

    def remedy(self) -> str:
        """How to go on with a run that has started, as a sentence to append."""
        if self.dataset_name is None:
            return ""
        return (
            " Its rows and answers are kept. To go on, call `create` with "
            f"dataset_name={self.dataset_name!r} and resume=ResumeMode.ALWAYS, "
            "or with IF_POSSIBLE after an edit."
        )

    def _follow_to_the_end(
        self, job: Job, link: Link, watch: Callable[[Event], None] | None
    ) -> Event | None:
        """An exception stops the run cleanly, and is raised after that. A second one kills it."""
        try:
            return self._follow(job, watch)
        except BaseException:
            if self.dataset_name is None:
                raise
            link.tell("stop")
            logger.warning("Stopping, once the work under way is done. Interrupt again to leave.")
            try:
                self._follow(job, None)
            finally:
                logger.warning("The run has stopped.%s", self.remedy())
            raise

    def _follow(self, job: Job, watch: Callable[[Event], None] | None) -> Event | None:
        while (event := self._events.get()) and event["event"] not in ("done", "error"):
            match event["event"]:
                case "interrupt":
                    raise DataDesignerGenerationError("the run was cancelled")
                case "log":
                    logger.log(_LEVELS[event["level"]], "%s", in_python_words(event["message"]))
                case "started":
                    job.write_to(Path(event["folder"]))
                    self.dataset_name = None if job.is_preview else event["dataset_name"]
            if watch is not None:
                watch(event)
        return event


_LEVELS: Mapping[str, int] = {"info": logging.INFO, "warning": logging.WARNING}
_FLAG = re.compile(
    r"`(-[dnr]|--(?:seed|date|exact|hold|prices|max-(?:requests|tokens|cost)))(?: (\w+))?`"
)
_KEYWORDS = {"-d": "dataset_name", "-n": "num_records", "-r": "resume"}


def in_python_words(message: str) -> str:
    """The engine's advice, with `create`'s keywords in the place of the command's flags."""

    def keyword(flag: re.Match[str]) -> str:
        name, value = _KEYWORDS.get(flag[1], flag[1][2:].replace("-", "_")), flag[2]
        if value is None:
            return f"`{name}`"
        if name == "resume":
            return f"`resume=ResumeMode.{value.upper()}`"
        return f"`{name}={value if value.isdigit() else repr(value)}`"

    return _FLAG.sub(keyword, message)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Makes a signal that would kill the script an exception, so that the run stops cleanly."""

    def leave(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        sys.exit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    kinds = [signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1] if is_main else []
    unhandled = [kind for kind in kinds if signal.getsignal(kind) == signal.SIG_DFL]
    try:
        for kind in unhandled:
            signal.signal(kind, leave)
        yield
    finally:
        for kind in unhandled:
            signal.signal(kind, signal.SIG_DFL)
