"""What the driver and a relay say to each other, beside a task's own messages.

A relay says `Hello`, fetches the objective and says `Ready`. Then it takes one `Order` after another.
It waits for an answer to `Hello`, `Fetch`, `Piece`, a full `Printed`, `Report` and `Saved`, so no more
than a piece of any file is ever on its way. A letter from a relay is (its address, its trial, the body).
"""

import tarfile
from pathlib import Path
from typing import IO, NamedTuple

from hyperasha.execution.pool import Task

PIECE = 2**20  # bytes


class Hello(NamedTuple):
    """From one execution of the Dask task `key`."""

    key: str


class Ready(NamedTuple):
    """The relay can take a task."""


class Fetch(NamedTuple):
    """Asks for a piece of the objective, or during a task of its checkpoint. A short piece is the last."""

    offset: int


class Piece(NamedTuple):
    """A part of the packed checkpoint that the next `Saved` is about."""

    data: bytes


class Printed(NamedTuple):
    """More of the trial's log."""

    data: bytes


class Left(NamedTuple):
    """The relay's last letter."""


class Run(NamedTuple):
    """Run a task, from the checkpoint at the resource `checkpoint` if there is one."""

    task: Task
    checkpoint: float | None


class Kill(NamedTuple):
    """End the task that runs, if one still does."""


class Leave(NamedTuple):
    """The search is over."""


Order = Run | Kill | Leave


def pack(folder: Path, file: IO[bytes]) -> None:
    """Write a checkpoint into an empty file, and rewind it."""
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(folder, ".")
    file.seek(0)


def unpack(file: IO[bytes], folder: Path) -> None:
    """Undo `pack`."""
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # new in Python 3.11.4
        archive.extractall(folder)
