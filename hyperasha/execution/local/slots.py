"""A fixed number of slots, each with one worker process, which is replaced when it dies or is unfit to go on."""

import os
import selectors
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hyperasha.execution.local.dispatch import Dispatcher
from hyperasha.execution.local.hardware import Share
from hyperasha.execution.local.worker import Worker
from hyperasha.execution.pool import ANSWERED, LAST, Ended, Fatal, Handler, Message, Session, Started, Task
from hyperasha.storage import logs

_LIVENESS_INTERVAL = 1.0  # seconds
_EXIT_GRACE = 5.0  # seconds for a worker's exit handlers, which flush the user's loggers


@dataclass(eq=False)
class _Slot:
    env: Mapping[str, str]  # stays with the slot, so that a new worker gets the old one's GPU
    device: str | None
    worker: Worker | None = None
    task: Task | None = None
    used: bool = False  # the worker has been sent a task
    exit_deadline: float | None = None  # set while the worker is exiting; `task` then waits for the next one

    def is_between_tasks(self) -> bool:
        return self.used and (self.task is None or self.exit_deadline is not None)


class Slots(Session):
    """One slot for each of `shares`, running the objective that `payload.dump` wrote to `payload_fd`.

    A Dask relay turns `judge_gpu_errors` off, since only the driver sees the other devices.
    """

    def __init__(
        self, payload_fd: int, directory: Path, shares: Sequence[Share], handler: Handler, judge_gpu_errors: bool = True
    ) -> None:
        self._payload_fd, self._directory, self._handler = os.dup(payload_fd), directory, handler
        self._judge_gpu_errors = judge_gpu_errors
        self._slots = [_Slot(*share) for share in shares]
        self._dispatcher = Dispatcher(self._launch)
        self._selector = selectors.DefaultSelector()
        self._check_due = 0.0
        try:
            for slot in self._slots:
                self._worker(slot)
                self._dispatcher.add(slot)
        except BaseException:
            self.close()
            raise

    @property
    def capacity(self) -> int:
        return self._dispatcher.capacity

    def start(self, task: Task) -> None:
        self._dispatcher.start(task)

    def wait(self, timeout: float) -> None:
        for key, _ in self._selector.select(min(timeout, _LIVENESS_INTERVAL)):
            self._deliver(key.data, key.data.worker.receive())
        if (now := time.monotonic()) >= self._check_due:
            self._check_due = now + _LIVENESS_INTERVAL
            for slot in self._slots:
                if slot.exit_deadline is not None and now > slot.exit_deadline:
                    self._replace_exiting_worker(slot)
                elif slot.worker and (message := slot.worker.check()):
                    self._deliver(slot, message)

    def kill(self, trial: int) -> None:
        if slot := self._dispatcher.busy.get(trial):
            self._kill_worker(slot)
            slot.task = None
        self._dispatcher.release(trial)

    def close(self) -> None:
        deadline = time.monotonic() + (0 if isinstance(sys.exception(), KeyboardInterrupt) else _EXIT_GRACE)
        workers = [slot.worker for slot in self._slots if slot.worker]
        idle = [slot.worker for slot in self._slots if slot.worker and slot.is_between_tasks()]
        self._selector.close()
        try:
            Worker.kill_all([worker for worker in workers if worker not in idle])
            workers = idle
            for worker in idle:
                worker.disconnect()
            for worker in idle:
                worker.join(deadline - time.monotonic())
        finally:
            Worker.kill_all(workers)
            os.close(self._payload_fd)
        for slot in self._slots:
            self._clear(slot)

    def _worker(self, slot: _Slot) -> Worker:
        if slot.worker is None:
            slot.worker = Worker(self._payload_fd, self._directory, slot.env)
            self._selector.register(slot.worker, selectors.EVENT_READ, slot)
        return slot.worker

    def _launch(self, slot: _Slot, task: Task) -> None:
        slot.task = task
        if slot.exit_deadline is None:  # otherwise the old process may still hold the GPU's memory
            self._worker(slot).send(task)
            if slot.used:  # it begins at once, and does not wake us to say so
                self._handler(task.trial, Started())
            slot.used = True

    def _deliver(self, slot: _Slot, message: Message) -> None:
        if slot.exit_deadline is not None:
            self._replace_exiting_worker(slot)
        elif slot.task is None:  # an idle worker's death costs no trial
            self._kill_worker(slot)
        elif isinstance(message, LAST):
            self._finish(slot, slot.task.trial, message)
        else:
            decision = self._handler(slot.task.trial, message)
            if isinstance(message, ANSWERED):
                self._worker(slot).send(decision)

    def _finish(self, slot: _Slot, trial: int, last: Message) -> None:
        if not isinstance(last, Ended):
            self._kill_worker(slot)
        elif last.retire:
            slot.exit_deadline = time.monotonic() + _EXIT_GRACE
        slot.task = None
        if self._judge_gpu_errors:
            last = self._dispatcher.judge(trial, last)
        self._dispatcher.release(trial)
        self._handler(trial, last if self.capacity else Fatal(self._dispatcher.no_usable_worker()))

    def _replace_exiting_worker(self, slot: _Slot) -> None:
        self._kill_worker(slot)
        if slot.task is not None:
            self._launch(slot, slot.task)

    def _kill_worker(self, slot: _Slot) -> None:
        if slot.worker is not None:
            self._selector.unregister(slot.worker)
            Worker.kill_all([slot.worker])
        self._clear(slot)

    def _clear(self, slot: _Slot) -> None:
        slot.worker, slot.used, slot.exit_deadline = None, False, None
        if slot.task is not None:
            logs.drop_if_empty(self._directory, slot.task.trial)
