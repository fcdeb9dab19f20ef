"""The signals that ask a process to stop: from a terminal, a job scheduler or a shutdown."""

import contextlib
import io
import os
import re
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path

STOP_SIGNALS = frozenset(number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGINT"))


def stopped_from_outside(exit_code: int) -> bool:
    """Tell whether a stop signal ended a process. Shells and many handlers exit with 128 plus its number."""
    return -exit_code in STOP_SIGNALS or exit_code - 128 in STOP_SIGNALS


@contextlib.contextmanager
def blocked(numbers: Iterable[int]) -> Iterator[None]:
    """Hold signals back. A process that is started meanwhile keeps them blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def leave_terminal() -> None:
    """Lead a new process group, out of reach of Ctrl-C. Start the process with SIGINT `blocked` until then."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # discards one that is pending
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, signal.default_int_handler)


def open_channel() -> tuple[io.FileIO, int]:
    """Return the ends of a pipe that never blocks: one for `forwarded_stop_signal`, and one for `forward_to`."""
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    os.set_blocking(writing, False)
    return io.FileIO(reading), writing


def forward_to(channel: int) -> None:
    """Write to `channel` the number of each signal that any Python handler in this process takes.

    Lightning and others catch SIGTERM or SIGINT and then raise, exit or return. Only this tells such an ending
    from the training's own. An asyncio loop can undo it, so call it again before each piece of work.
    """
    signal.set_wakeup_fd(channel, warn_on_full_buffer=False)


def stop_forwarding_in_forks() -> None:
    """Keep `forward_to` out of forked children: a pool ends its own processes with SIGTERM."""
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def forwarded_stop_signal(channel: io.FileIO) -> str | None:
    """Read the other end of `forward_to`'s channel, and name a stop signal if one has come."""
    numbers = channel.read(2**16)
    return next((number.name for number in STOP_SIGNALS if number in numbers), None) if numbers else None


def has_handler(pid: int, number: int) -> bool:
    """Tell whether a process has a handler for a signal. Only Linux shows that, so elsewhere the answer is no."""
    try:
        mask = re.search(rb"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes())
    except OSError:
        return False
    return bool(mask and int(mask[1], 16) >> (number - 1) & 1)
