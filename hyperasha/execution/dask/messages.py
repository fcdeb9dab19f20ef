"""What the driver and a relay send each other, beside a task's own messages.

A relay sends `Hello`, fetches the objective and sends `Ready`. Then it follows one `Instruction` after another.
It waits for an answer to `Hello`, `Fetch`, `CheckpointChunk`, a full `LogChunk`, `Report` and `Saved`, so at most
one chunk of a file is ever on its way. A relay wraps each message as (its address, its trial, the message).
"""

from collections.abc import Hashable
from typing import NamedTuple

from hyperasha.execution.pool import Task

CHUNK_SIZE = 2**20  # bytes


class Hello(NamedTuple):
    """From one execution of the Dask task `key`. Relays with equal `gpu_group` see the same GPUs."""

    key: str
    gpu_group: Hashable


class Welcome(NamedTuple):
    """The answer to `Hello`: the relay is number `rank` of the `group_size` relays that see its GPUs."""

    rank: int
    group_size: int


class Ready(NamedTuple):
    """The relay can take a task, and runs it on `device`."""

    device: str | None


class Fetch(NamedTuple):
    """Asks for a chunk of the objective, or during a task of its checkpoint. A short chunk is the last."""

    offset: int


class CheckpointChunk(NamedTuple):
    """A part of the archive of the checkpoint that the next `Saved` is about."""

    data: bytes


class LogChunk(NamedTuple):
    """More of what the trial has printed."""

    data: bytes


class Exited(NamedTuple):
    """The relay's last message."""


class RunTask(NamedTuple):
    """Run a task, from the checkpoint at the resource `checkpoint` if there is one."""

    task: Task
    checkpoint: float | None


class KillTask(NamedTuple):
    """End the task that runs, if one still does."""


class Exit(NamedTuple):
    """The search is over."""


Instruction = RunTask | KillTask | Exit
