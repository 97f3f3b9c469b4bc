"""The socket to the engine. `host/columns/python/src/link.rs` describes its frames."""

import contextlib
import json
import os
import socket
import struct
import threading
import weakref
from collections.abc import Iterator
from enum import IntEnum
from queue import SimpleQueue

PROTOCOL = 1

_HEAD = struct.Struct("<BQQ")


class Kind(IntEnum):
    MESSAGE = 0
    ROWS = 1
    ANSWER = 2
    CANCEL = 3
    CALL = 4
    RESULTS = 5
    RAISED = 6


class Link:
    """Any thread may send. Frames that wait together go out in one write."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="warpline-out", daemon=True)
        self._writer.start()
        _OPEN.add(connection)

    def send(self, kind: Kind, number: int, body: bytes) -> None:
        self._outbox.put(_HEAD.pack(kind, number, len(body)) + body)

    def tell(self, message: object) -> None:
        """Sends a message about the whole run."""
        self.send(Kind.MESSAGE, 0, json.dumps(message, allow_nan=False).encode())

    def frames(self) -> Iterator[tuple[int, int, bytes]]:
        """Each frame's kind, number and body, until the engine has gone."""
        with contextlib.suppress(OSError), self._connection.makefile("rb", 1 << 16) as stream:
            while len(head := stream.read(_HEAD.size)) == _HEAD.size:
                kind, number, length = _HEAD.unpack(head)
                if len(body := stream.read(length)) < length:
                    return
                yield kind, number, body

    def close(self) -> None:
        """Sends what is left, and then ends the link for both sides."""
        self._outbox.put(None)
        self._writer.join()

    def _write_all(self) -> None:
        # An error means that the engine has gone, which the reader hears too.
        with self._connection, contextlib.suppress(OSError):
            while True:
                frames = [self._outbox.get()]
                frames += [self._outbox.get() for _ in range(self._outbox.qsize())]
                self._connection.sendall(b"".join(filter(None, frames)))
                if None in frames:
                    return self._connection.shutdown(socket.SHUT_RDWR)


_OPEN: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _let_go_in_child() -> None:
    """A forked worker that kept the socket would hide this process's death from the engine."""
    for connection in list(_OPEN):
        if (descriptor := connection.detach()) >= 0:
            os.close(descriptor)


os.register_at_fork(after_in_child=_let_go_in_child)
