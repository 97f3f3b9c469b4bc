"""The threads on which the user's functions run. None keeps the interpreter from exiting."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue


class Pool:
    """Up to `most` threads, which start as work comes. The standard pool is joined at exit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._threads = 0
        self._submitted = 0
        self._finished = 0
        self._lock = threading.Lock()
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def submit(self, work: Callable[[], None]) -> None:
        """Only one thread may call it."""
        self._submitted += 1
        self._queue.put(work)
        if self._threads < min(self._most, self._submitted - self._finished):
            try:
                threading.Thread(target=self._serve, name="warpline-column", daemon=True).start()
                self._threads += 1
            except RuntimeError:
                # The system allows no more, so the work waits for those that there are.
                if self._threads == 0:
                    raise
                self._most = self._threads

    def close(self) -> None:
        for _ in range(self._threads):
            self._queue.put(None)

    def _serve(self) -> None:
        while work := self._queue.get():
            work()
            with self._lock:
                self._finished += 1


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """The one loop of all `async` functions, so that a lock or a client can outlive a run."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="warpline-loop", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=event_loop.cache_clear)
