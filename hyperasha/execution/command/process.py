"""A running command: its output, and the end of all the processes that it started."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hyperasha.system import processes, signals
from hyperasha.system.guard import Guard

_GRACE = 5.0  # seconds between SIGTERM and SIGKILL
_LINGER = 1.0  # seconds for which a `tee` that outlives the command may still pass its output on
_TERMINAL_SIZE = 50, 250  # wide, since bars cut off what doesn't fit


class Process:
    """A command in a process group of its own, which can't outlive this process.

    Its stdout and stderr are one terminal. Nothing else keeps the two in order, and writing to a pipe, most
    languages hold their lines back until they exit. What is read goes on to our stdout, which is the trial's log.
    """

    def __init__(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._mark = f"HYPERASHA_COMMAND_{os.urandom(8).hex()}"
        self._exited_at: float | None = None
        ours, theirs = _open_terminal()
        self._output = open(ours, "rb", buffering=0)  # noqa: SIM115 (`end` closes it)
        try:
            self._child = subprocess.Popen(
                arguments,
                cwd=folder,
                env={**os.environ, "PAGER": "cat", "GIT_PAGER": "cat", **env, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
            )
        except BaseException:
            self._output.close()
            raise
        finally:
            os.close(theirs)
        self._guard: Guard | None = Guard(self._child.pid, self._mark)

    @property
    def code(self) -> int | None:
        """The exit code, once the command has exited and its output is read."""
        return self._child.poll() if self._output.closed else None

    def read(self, timeout: float) -> bytes:
        """Wait up to `timeout` seconds for output, and return it."""
        if self._output.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout)
            return b""
        data = b""
        if select.select([self._output], [], [], timeout)[0]:
            with contextlib.suppress(OSError):  # how a terminal says that it has ended
                data = self._output.read(2**16)
            if not data:
                self._output.close()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        if self._child.poll() is not None:
            self._exited_at = self._exited_at or time.monotonic()
            if time.monotonic() > self._exited_at + _LINGER:  # something that it left behind holds the terminal
                processes.kill_family(self._child.pid, self._mark)
                if not data:
                    self._output.close()
        return data

    def traps_sigterm(self) -> bool:
        """Whether the command, or anything that it started, has a handler for SIGTERM right now."""
        return any(signals.has_handler(pid, signal.SIGTERM) for pid in self._family())

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Keep the command from touching its files."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def end(self) -> None:
        """Ask the command to end, then kill whatever is left of its family. A second call does nothing."""
        guard, self._guard = self._guard, None
        if guard is None:
            return
        try:
            deadline = time.monotonic() + _GRACE
            self._signal(signal.SIGTERM)
            while self.code is None and time.monotonic() < deadline:
                self.read(0.1)
        finally:
            processes.kill_family(self._child.pid, self._mark)
            self._child.wait()
            guard.dismiss()
            self._output.close()

    def _family(self) -> set[int]:
        # Launchers such as torchrun put their workers in groups of their own.
        return {self._child.pid, *processes.offspring(self._child.pid, self._mark)} if self.code is None else set()

    def _signal(self, number: int) -> None:
        for pid in self._family():
            with contextlib.suppress(OSError):
                os.kill(pid, number)


def _open_terminal() -> tuple[int, int]:
    import termios
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    return ours, theirs
