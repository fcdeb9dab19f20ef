"""Messages between the driver and a worker, over a pair of sockets.

Every report waits for its answer, so the cost of a message is time in which a worker does not train. Sending
built-in types in place of our classes saves about a tenth of a search's CPU time, and bare sockets in place of
`multiprocessing.Connection` nearly as much again.
"""

import pickle
import socket
from typing import Any, get_args

from brackets import Decision
from hyperasha.execution.pool import Message, Task

_KINDS = (Task, *get_args(Message))
_DECISIONS = {str(decision): decision for decision in Decision}


class Wire:
    """One end. Its methods raise `OSError` once the other end is closed."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.setblocking(True)  # whatever socket.setdefaulttimeout says

    def send(self, message: Message | Task | Decision) -> None:
        """Send a message, after its length."""
        data = pickle.dumps(str(message) if isinstance(message, str) else (_KINDS.index(type(message)), *message))
        self.socket.sendall(len(data).to_bytes(8) + data)

    def receive(self) -> Any:
        """Wait for the next message."""
        plain = pickle.loads(self._read(int.from_bytes(self._read(8))))
        return _DECISIONS[plain] if isinstance(plain, str) else _KINDS[plain[0]]._make(plain[1:])

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:  # only a signal cuts a read short
            if not (more := self.socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError("the other end has closed")
            data += more
        return data
