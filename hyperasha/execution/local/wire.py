"""Messages as bytes. Reports and decisions go as built-in types, which pickle several times faster."""

import pickle
from typing import Any

from brackets import Decision
from hyperasha.execution.pool import Message, Task
from hyperasha.trial import Report

_BYTES: dict[Decision, bytes] = {decision: decision.encode() for decision in Decision}
_DECISIONS = {data: decision for decision, data in _BYTES.items()}


def encode(message: Message | Task | Decision) -> bytes:
    """Turn anything that crosses a worker's pipe into bytes."""
    if type(message) is Decision:
        return _BYTES[message]
    return pickle.dumps(message[:] if type(message) is Report else message)


def decode(data: bytes) -> Any:
    """Undo `encode`."""
    message = _DECISIONS.get(data) or pickle.loads(data)
    return Report(*message) if type(message) is tuple else message
