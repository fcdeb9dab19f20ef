"""A running command: its output, and the end of all the processes that it started."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hyperasha.execution.command.reports import Reader
from hyperasha.system import processes
from hyperasha.system.guard import Guard

_GRACE = 5.0  # seconds between SIGTERM and SIGKILL
_LINGER = 1.0  # seconds for which a `tee` that outlives the command may still pass its output on
_POLL = 0.1


class Process:
    """A command in a process group of its own, which can't outlive this process.

    What it prints goes to `reader`, and on to our stdout, which in a worker is the trial's log.
    """

    def __init__(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str], reader: Reader) -> None:
        self._reader = reader
        self._mark = f"HYPERASHA_COMMAND_{os.urandom(8).hex()}"
        self._exited_at: float | None = None
        self._selector = selectors.SelectSelector()
        ours, theirs = zip(_terminal(), os.pipe(), strict=True)
        for stream, fd in enumerate(ours):
            self._selector.register(fd, selectors.EVENT_READ, stream)
        try:
            self._child = subprocess.Popen(
                arguments,
                cwd=folder,
                env={**os.environ, "PAGER": "cat", "GIT_PAGER": "cat", **env, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=theirs[0],
                stderr=theirs[1],
                start_new_session=True,
            )
        except BaseException:
            self._close_streams()
            raise
        finally:
            for fd in theirs:
                os.close(fd)
        self._guard: Guard | None = Guard(self._child.pid, self._mark)

    @property
    def code(self) -> int | None:
        """The exit code, once the command has exited and its output is read."""
        return None if self._selector.get_map() else self._child.poll()

    def read(self, timeout: float = _POLL) -> bool:
        """Wait a moment for output, and return whether there was any."""
        if not self._selector.get_map():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout)
            return False
        ready = self._selector.select(timeout)
        for key, _ in ready:
            try:
                data = os.read(key.fd, 2**16)
            except OSError:  # how a terminal says that it has ended
                data = b""
            if data:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
                self._reader.feed(key.data, data)
            else:
                self._close(key)
        if self._child.poll() is not None:
            self._exited_at = self._exited_at or time.monotonic()
            if time.monotonic() > self._exited_at + _LINGER:  # something that it left behind holds the streams
                processes.kill_family(self._child.pid, self._mark)
                if not ready:
                    self._close_streams()
        return bool(ready)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep the command from touching its files, with all that it has printed read."""
        self._signal(signal.SIGSTOP)
        try:
            deadline = time.monotonic() + _LINGER
            while self.read(0.005) and time.monotonic() < deadline:
                pass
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
            if self.code is None:
                self._signal(signal.SIGTERM)
            while self.code is None and time.monotonic() < deadline:
                self.read()
        finally:
            processes.kill_family(self._child.pid, self._mark)
            self._child.wait()
            guard.dismiss()
            self._close_streams()

    def _signal(self, number: int) -> None:
        # Launchers such as torchrun put their workers in groups of their own.
        for pid in {self._child.pid, *processes.offspring(self._child.pid, self._mark)} if self.code is None else ():
            with contextlib.suppress(OSError):
                os.kill(pid, number)

    def _close(self, key: selectors.SelectorKey) -> None:
        self._selector.unregister(key.fd)
        os.close(key.fd)
        self._reader.feed(key.data, b"")

    def _close_streams(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._close(key)


def _terminal() -> tuple[int, int]:
    """The two ends of a wide terminal. Writing to a pipe, most languages hold their lines back until they exit."""
    import termios
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, (50, 250))
    return ours, theirs
