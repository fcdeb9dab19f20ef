"""Messages between the driver and a worker, over a pipe in each direction.

Every report waits for its answer, so the cost of a message is time in which a worker does not train. Hence built-in
types travel in place of our classes, and bare pipes serve in place of `multiprocessing.Connection`. One socket for
both directions would wake a worker twice: for the answer, and before that when the driver reads the report.
"""

import io
import pickle
from typing import Any, get_args

from brackets import Decision
from hyperasha.execution.pool import Message, Task
from hyperasha.system import files

_KINDS = (Task, *get_args(Message))
_DECISIONS = {str(decision): decision for decision in Decision}
_HEADER = 8  # bytes that hold a message's length
_SHORTEST = 256  # bytes. Most messages are shorter and get padded, so one read takes all of one and none of the next.


class Wire:
    """One end, which takes over two descriptors. Its methods raise `OSError` once the other end is closed."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing = io.FileIO(incoming), io.FileIO(outgoing, "w")
        # A child process that held one would hide from the other end that this one is gone.
        files.keep_from_children(incoming)
        files.keep_from_children(outgoing)

    def send(self, message: Message | Task | Decision) -> None:
        """Send a message, after its length."""
        body = pickle.dumps(str(message) if isinstance(message, str) else (_KINDS.index(type(message)), *message))
        data = ((_HEADER + len(body)).to_bytes(_HEADER) + body).ljust(_SHORTEST)
        while data:  # only a signal cuts a write short
            data = data[self._outgoing.write(data) :]

    def receive(self) -> Any:
        """Wait for the next message."""
        data = self._read(_SHORTEST)
        if (length := int.from_bytes(data[:_HEADER])) > _SHORTEST:
            data += self._read(length - _SHORTEST)
        plain = pickle.loads(data[_HEADER:])
        return _DECISIONS[plain] if isinstance(plain, str) else _KINDS[plain[0]]._make(plain[1:])

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            if not (piece := self.incoming.read(size)):
                raise ConnectionResetError("the other end has closed")
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        """Close both pipes. A second call does nothing."""
        self.incoming.close()
        self._outgoing.close()
