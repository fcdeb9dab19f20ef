"""The inside of a worker process: load the objective once, then run tasks until the pipe closes."""

import faulthandler
import gc
import multiprocessing
import os
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from brackets import Decision
from hyperasha.execution.call import execute
from hyperasha.execution.local import payload, wire
from hyperasha.execution.pool import ANSWERED, Ended, Fatal, Fault, Message
from hyperasha.storage import logs
from hyperasha.system import files, processes, signals

_LEAK = 300 * 2**20
_LONG_TRIAL = 5.0


def serve(pipe: Connection, payload_fd: int, directory: Path, mark: str) -> None:
    """Run tasks from `pipe`."""
    signals.leave_terminal()
    files.keep_from_children(pipe.fileno())  # a child that held it would hide our death
    # Data loaders and vectorised environments fail under the start method that loky leaves.
    multiprocessing.set_start_method(None, force=True)
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    pid = os.getpid()

    def send(message: Message) -> Decision:
        if os.getpid() != pid:
            raise RuntimeError("trial.report must be called in the objective's own process, not in a child")
        try:
            pipe.send_bytes(wire.encode(message))
            if not isinstance(message, ANSWERED):
                return Decision.CONTINUE
            decision: Decision = wire.decode(pipe.recv_bytes())
        except (OSError, EOFError):  # the driver is gone, and the guard is on its way
            os._exit(1)
        return decision

    try:
        objective = payload.load(payload_fd)
    except BaseException:
        problem = f"a worker process could not load the objective:\n\n{traceback.format_exc()}"
        send(Fatal(RuntimeError(problem)))
        return
    health = _Health(mark)
    while True:
        try:
            task = wire.decode(pipe.recv_bytes())
        except (OSError, EOFError):
            return
        began = time.monotonic()
        try:
            with logs.capture(directory, task.trial):
                last = execute(objective, task, directory, send)
        except OSError as error:
            last = Fatal(error)
        if os.getpid() != pid:  # the objective forked, and the child came back this way too
            os._exit(0)
        if isinstance(last, Ended):
            last = last._replace(retire=health.is_spoilt(last.fault, time.monotonic() - began))
        send(last)


class _Health:
    """Decides after each trial whether this process should make way for a fresh one."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._memory_limit = 0
        self._children_limit = 0

    def is_spoilt(self, fault: Fault | None, seconds: float) -> bool:
        if fault is not None:
            # After a CUDA error every later call in the process fails too.
            if fault.kind == "out_of_memory" or "cuda" in fault.message.lower() or self._children():
                return True
        elif processes.count_descendants():
            # Some children are meant to stay (a nested pool, a fork server); ever more are a leak.
            children = self._children()
            self._children_limit = self._children_limit or 2 * children
            if children > self._children_limit:
                return True
        if seconds > _LONG_TRIAL:
            gc.collect()  # a model caught in a reference cycle holds GPU memory that we can't see
        memory = processes.private_memory()
        self._memory_limit = self._memory_limit or memory + max(_LEAK, memory // 2)
        if memory <= self._memory_limit:
            return False
        gc.collect()
        return processes.private_memory() > self._memory_limit

    def _children(self) -> int:
        return len(processes.offspring(os.getpid(), self._mark))
