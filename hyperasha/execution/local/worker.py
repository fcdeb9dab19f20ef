"""One worker process, seen from outside."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import connection, resource_tracker
from pathlib import Path

from brackets import Decision
from hyperasha.execution.local import joblib_internals, serve
from hyperasha.execution.local.children import InheritedFile
from hyperasha.execution.local.wire import Wire
from hyperasha.execution.pool import Crashed, Message, Task
from hyperasha.storage import logs
from hyperasha.system import processes, signals
from hyperasha.system.guard import Guard

_starting = threading.Lock()  # the threads of a Dask worker share one daemon flag and one environment


class Worker:
    """A process with one connection to us, in a process group of its own, that can't outlive us.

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
        (our_input, their_output), (their_input, our_output) = os.pipe(), os.pipe()
        self._wire = Wire(our_input, our_output)
        self._signals, their_signals = signals.open_channel()
        their_ends = their_input, their_output, their_signals
        arguments = *map(InheritedFile, [*their_ends, payload_fd]), directory, self._mark
        self._process = joblib_internals.loky_process(serve.serve, arguments, {**env, self._mark: "1"})
        resource_tracker.ensure_running()  # starting it unblocks SIGINT, so do that first
        try:
            with _free_of_dask_settings(), signals.blocked({signal.SIGINT}):
                self._process.start()
                assert self._process.pid is not None
                self._guard = Guard(self._process.pid, self._mark)
        except BaseException:
            Worker.kill_all([self])
            raise
        finally:
            for end in their_ends:
                os.close(end)

    def fileno(self) -> int:
        """Return the descriptor that turns readable when `receive` has something."""
        return self._wire.incoming.fileno()

    def send(self, message: Task | Decision) -> None:
        """Send a task or an answer. If the process is dead, `receive` will say so."""
        with contextlib.suppress(OSError):
            self._wire.send(message)

    def receive(self) -> Message:
        """Return the next message; `Crashed` if the process has died, or was told from outside to stop."""
        try:
            message: Message = self._wire.receive()
        except OSError:
            self.join(0.1)  # its pipe closes a moment before the exit code is known
            return self._death()
        # After a stop signal the training may have been cut short, so not even a report can be trusted.
        return self._interruption() or message

    def check(self) -> Message | None:
        """Look at the process itself: a child forked by C code can hold a dead worker's pipe open."""
        if self._process.exitcode is None:
            return None
        return self.receive() if connection.wait([self.fileno()], 0) else self._death()

    def _death(self) -> Crashed:
        code = self._process.exitcode
        how = "closed its connection" if code is None else processes.describe_exit(code)
        blameless = code is not None and signals.stopped_from_outside(code)
        return self._interruption() or Crashed(f"the worker process {how}", blameless)

    def _interruption(self) -> Crashed | None:
        name = signals.forwarded_stop_signal(self._signals)
        return None if name is None else Crashed(f"the worker process received {name}", blameless=True)

    def disconnect(self) -> None:
        """Close our end, upon which an idle worker runs its exit handlers and exits."""
        self._wire.close()

    def join(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the process to exit."""
        # Process.join waits on a pipe that the worker's children hold too.
        deadline = time.monotonic() + timeout
        while self._process.exitcode is None and time.monotonic() < deadline:
            time.sleep(0.001)

    @staticmethod
    def kill_all(workers: Sequence["Worker"]) -> None:
        """Kill these processes and all that they started."""
        processes.kill_families({pid: worker._mark for worker in workers if (pid := worker._process.pid)})
        # Wait for their memory and GPUs, but not for good: a process stuck in a device driver can't die.
        deadline = time.monotonic() + 0.5
        for worker in workers:
            guard, worker._guard = worker._guard, None
            if guard is not None:
                guard.dismiss()
            worker.disconnect()
            worker._signals.close()
            worker.join(deadline - time.monotonic())


@contextlib.contextmanager
def _free_of_dask_settings() -> Iterator[None]:
    """Lift two of Dask's settings while a process is started.

    Its workers are daemons, which may have no children lest they leave orphans; ours have a guard. And its nanny
    has malloc hand memory back at once, which slows NumPy down. A `LocalCluster` sets that in the driver too.
    """
    us, trim = multiprocessing.current_process(), "MALLOC_TRIM_THRESHOLD_"
    with _starting:
        was_daemon, us.daemon = us.daemon, False
        is_dasks = "distributed" in sys.modules or os.environ.get(trim) == "65536"
        threshold = os.environ.pop(trim, None) if is_dasks else None
        try:
            yield
        finally:
            us.daemon = was_daemon
            if threshold is not None:
                os.environ[trim] = threshold
