"""A fixed number of worker processes, each replaced when it dies or wears out."""

import os
import selectors
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hyperasha.execution.local.worker import Worker
from hyperasha.execution.pool import ANSWERED, LAST, Ended, Handler, Message, Session, Task
from hyperasha.storage import logs

_LIVENESS_INTERVAL = 1.0
_EXIT_GRACE = 2.0


@dataclass(eq=False)
class _Slot:
    env: Mapping[str, str]  # stays with the slot, so that a new worker gets the old one's GPU
    worker: Worker | None = None
    trial: int | None = None


class Slots(Session):
    """One slot for each of `envs`, running the objective that `payload.dump` wrote to `payload_fd`."""

    def __init__(self, payload_fd: int, directory: Path, envs: Sequence[Mapping[str, str]], handler: Handler) -> None:
        self._payload_fd, self._directory, self._handler = os.dup(payload_fd), directory, handler
        self._slots = [_Slot(env) for env in envs]
        self._selector = selectors.DefaultSelector()
        self._check_due = 0.0
        try:
            for slot in self._slots:
                self._worker(slot)
        except BaseException:
            self.close()
            raise

    @property
    def capacity(self) -> int:
        return len(self._slots)

    def start(self, task: Task) -> None:
        slot = min((slot for slot in self._slots if slot.trial is None), key=lambda slot: not slot.worker)
        slot.trial = task.trial
        self._worker(slot).send(task)

    def wait(self, timeout: float) -> None:
        ready = self._selector.select(min(timeout, _LIVENESS_INTERVAL))
        for key, _ in ready:
            self._deliver(key.data, key.data.worker.receive())
        if time.monotonic() >= self._check_due:
            self._check_due = time.monotonic() + _LIVENESS_INTERVAL
            for slot in self._slots:
                if slot.worker and (crashed := slot.worker.died()):
                    self._deliver(slot, slot.worker.receive() if slot.worker.has_message() else crashed)

    def kill(self, trial: int) -> None:
        self._vacate(next(slot for slot in self._slots if slot.trial == trial))

    def close(self) -> None:
        # Idle workers get a moment to run their exit handlers, which flush the user's loggers.
        interrupted = isinstance(sys.exception(), KeyboardInterrupt) or any(
            slot.trial is not None for slot in self._slots
        )
        deadline = time.monotonic() + (0 if interrupted else _EXIT_GRACE)
        workers = [slot.worker for slot in self._slots if slot.worker]
        self._selector.close()
        try:
            for worker in workers:
                worker.hang_up()
            for worker in workers:
                worker.join(deadline - time.monotonic())
        finally:
            Worker.kill_all(workers)
            os.close(self._payload_fd)
        for slot in self._slots:
            self._free(slot)

    def _worker(self, slot: _Slot) -> Worker:
        if slot.worker is None:
            slot.worker = Worker(self._payload_fd, self._directory, slot.env)
            self._selector.register(slot.worker, selectors.EVENT_READ, slot)
        return slot.worker

    def _deliver(self, slot: _Slot, message: Message) -> None:
        trial = slot.trial
        if isinstance(message, Ended) and not message.retire:
            slot.trial = None
        elif isinstance(message, LAST):
            self._vacate(slot)
        if trial is not None:  # an idle worker's death costs no trial
            decision = self._handler(trial, message)
            if isinstance(message, ANSWERED):
                self._worker(slot).send(decision)

    def _vacate(self, slot: _Slot) -> None:
        if slot.worker is not None:
            self._selector.unregister(slot.worker)
            Worker.kill_all([slot.worker])
        self._free(slot)

    def _free(self, slot: _Slot) -> None:
        if slot.trial is not None:
            logs.drop_if_empty(self._directory, slot.trial)
        slot.worker = slot.trial = None
