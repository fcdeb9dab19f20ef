"""The signals that ask a process to stop: from a terminal, a job scheduler or a shutdown."""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator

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
