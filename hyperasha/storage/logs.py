"""What trials print: ``<run folder>/logs/<trial id>.log``."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from hyperasha.storage import paths

_TAIL = 4096


def path(directory: Path, trial: int) -> Path:
    """Return the file that holds what a trial printed, if it printed anything."""
    return Path(_name(directory, trial))


def _name(directory: Path, trial: int) -> str:
    return f"{directory}/{paths.LOGS}/{trial}.log"  # needed twice for every task, and a string is cheaper than a Path


@contextlib.contextmanager
def capture(directory: Path, trial: int) -> Iterator[None]:
    """Send a worker's output to a trial's log, by descriptor, to catch C code and children too."""
    log = os.open(_name(directory, trial), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    try:
        yield
    finally:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        drop_if_empty(directory, trial)


def append(directory: Path, trial: int, data: bytes) -> None:
    """Add what a trial printed on another machine."""
    with path(directory, trial).open("ab") as file:
        file.write(data)


def drop_if_empty(directory: Path, trial: int) -> None:
    """Delete a trial's log if it printed nothing."""
    log = _name(directory, trial)
    with contextlib.suppress(OSError):
        if not os.stat(log).st_size:
            os.unlink(log)


def tail(directory: Path, trial: int) -> str:
    """Return the end of a trial's log. After a segfault, that is the Python stack."""
    try:
        with path(directory, trial).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    return text.rpartition("\nExtension modules:")[0] or text
