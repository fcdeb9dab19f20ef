"""One worker process, seen from outside. This is the only file that starts loky processes."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import reduction, resource_tracker
from pathlib import Path
from typing import Any

from joblib.externals.loky.backend import get_context

from brackets import Decision
from hyperasha.execution.local import serve, wire
from hyperasha.execution.pool import Crashed, Message, Task
from hyperasha.storage import logs
from hyperasha.system import files, processes, signals
from hyperasha.system.guard import Guard

_starting = threading.Lock()  # the threads of a Dask worker share one daemon flag


class Worker:
    """A process with one pipe to us, in a process group of its own, that can't outlive us.

    It is loky's process without loky's executor: an executor would add two threads, queues and
    semaphores to each worker, for one task that never returns.

    Parameters
    ----------
    payload_fd : int
        An open file written by `payload.dump`.
    directory : Path
        Where checkpoints and logs go.
    env : mapping
        Variables to set before the process loads any library.
    """

    def __init__(self, payload_fd: int, directory: Path, env: Mapping[str, str]) -> None:
        logs.path(directory, 0).parent.mkdir(exist_ok=True)
        self._guard: Guard | None = None
        self._mark = f"HYPERASHA_WORKER_{os.urandom(8).hex()}"
        self._pipe, theirs = multiprocessing.Pipe()
        files.keep_from_children(self._pipe.fileno())
        self._process = get_context("loky").Process(
            target=serve.serve,
            args=(theirs, _Inherited(payload_fd), directory, self._mark),
            env={**env, self._mark: "1"},
            daemon=False,
        )
        resource_tracker.ensure_running()  # starting it lets Ctrl-C through, so do that first
        try:
            with theirs, _children_allowed(), signals.blocked({signal.SIGINT}):
                self._process.start()
                self._guard = Guard(self._process.pid, self._mark)
        except BaseException:
            Worker.kill_all([self])
            raise

    def fileno(self) -> int:
        """Return the descriptor that turns readable when `receive` has something."""
        return self._pipe.fileno()

    def send(self, message: Task | Decision) -> None:
        """Send a task or an answer. If the process is dead, `receive` will say so."""
        with contextlib.suppress(OSError):
            self._pipe.send_bytes(wire.encode(message))

    def receive(self) -> Message:
        """Return the next message; `Crashed` if the process has died."""
        try:
            message: Message = wire.decode(self._pipe.recv_bytes())
        except (OSError, EOFError):
            self.join(0.1)  # the pipe closes a moment before the exit code is known
            return self.died() or Crashed("the worker process closed its pipe")
        return message

    def has_message(self) -> bool:
        """Tell whether `receive` would return at once."""
        return self._pipe.poll()

    def died(self) -> Crashed | None:
        """Check on the process itself: a child forked by C code can hold a dead worker's pipe open."""
        code = self._process.exitcode
        return None if code is None else Crashed(f"the worker process {processes.describe_exit(code)}")

    def hang_up(self) -> None:
        """Close the pipe, upon which an idle worker exits in good order."""
        self._pipe.close()

    def join(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the process to exit."""
        # Process.join waits on a pipe that the worker's children hold too.
        deadline = time.monotonic() + timeout
        while self._process.exitcode is None and time.monotonic() < deadline:
            time.sleep(0.001)

    @staticmethod
    def kill_all(workers: Sequence["Worker"]) -> None:
        """Kill these processes and all that they started."""
        started = [worker for worker in workers if worker._process.pid is not None]
        processes.kill_families({worker._process.pid: worker._mark for worker in started})
        # Wait for their memory and GPUs, but not for good: a process stuck in a device driver can't die.
        deadline = time.monotonic() + 0.5
        for worker in workers:
            guard, worker._guard = worker._guard, None
            if guard is not None:
                guard.dismiss()
            worker.hang_up()
            worker.join(deadline - time.monotonic())


@contextlib.contextmanager
def _children_allowed() -> Iterator[None]:
    """Daemons, Dask's workers among them, may have no children lest they leave orphans. Ours have a guard."""
    us = multiprocessing.current_process()
    with _starting:
        was_daemon, us.daemon = us.daemon, False
        try:
            yield
        finally:
            us.daemon = was_daemon


class _Inherited:
    """Pickles into a descriptor that the new process inherits."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def __reduce__(self) -> Any:
        return _detach, (reduction.DupFd(self._fd),)


def _detach(handle: Any) -> Any:
    return handle.detach()
