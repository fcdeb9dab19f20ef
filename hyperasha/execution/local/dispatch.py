"""Choose a worker for each task, and tell a bad GPU from a bad configuration.

"CUDA error" can come from the configuration, from an earlier trial in the same process, or from the device.
The message seldom says which, so the trial runs again in another process, on another device if there is one.
If the error follows the trial, the trial has failed. If errors stay with a device, its workers are set aside.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

from hyperasha.execution.local import gpu_errors
from hyperasha.execution.pool import Crashed, Ended, Fault, Message, Task

_ERRORS_TO_SET_ASIDE = 2  # in a row on one device, in trials that then ran well on another


class _OnDevice(Protocol):
    @property
    def device(self) -> Hashable: ...


W = TypeVar("W", bound=_OnDevice)


class Dispatcher(Generic[W]):
    """Knows which workers are idle, busy or set aside. It calls `launch` to run a task on one."""

    def __init__(self, launch: Callable[[W, Task], None]) -> None:
        self.busy: dict[int, W] = {}  # by trial
        self.set_aside: list[W] = []
        self._launch = launch
        self._idle: list[W] = []
        self._waiting: dict[int, Task] = {}  # for a device that they have not failed on
        self._failed_on: dict[int, set[Hashable]] = {}  # by trial
        self._working: set[Hashable] = set()  # devices whose latest trial ran well
        self._unusable: set[Hashable] = set()
        self._errors: Counter[Hashable] = Counter()
        self._last_error = ""

    @property
    def capacity(self) -> int:
        """How many tasks can run at once."""
        return len(self._idle) + len(self.busy)

    def add(self, worker: W) -> None:
        """Take on an idle worker."""
        self._idle.append(worker)
        self._launch_waiting()

    def remove(self, worker: W) -> None:
        """Forget a worker that is gone, and the task that it ran."""
        self.busy = {trial: other for trial, other in self.busy.items() if other is not worker}
        self._idle = [other for other in self._idle if other is not worker]
        self.set_aside = [other for other in self.set_aside if other is not worker]
        self._launch_waiting()

    def start(self, task: Task) -> None:
        """Run a task now, or as soon as a suitable worker is free."""
        self._waiting[task.trial] = task
        self._launch_waiting()

    def release(self, trial: int) -> None:
        """Free the worker of a task that is over, or drop a task that still waits for one."""
        if self._waiting.pop(trial, None) is None:
            self._idle.insert(0, self.busy.pop(trial))
        if self._unusable:
            self.set_aside += [worker for worker in self._idle if worker.device in self._unusable]
            self._idle = [worker for worker in self._idle if worker.device not in self._unusable]
        self._launch_waiting()

    def judge(self, trial: int, last: Message) -> Message:
        """Take a running task's last message, and return what the driver is to hear instead."""
        if not isinstance(last, Ended):
            return last
        worker = self.busy[trial]
        is_new = worker.device not in self._failed_on.get(trial, ())
        if last.fault is None:
            self._note_success(worker, self._failed_on.pop(trial, set()))
        elif gpu_errors.is_device_error(last.fault) and not self._is_to_blame(trial, worker, last.fault):
            return Crashed(last.fault.message, blameless=True, on_new_device=is_new)
        else:
            self._failed_on.pop(trial, None)
        return last

    def no_usable_worker(self) -> RuntimeError:
        """Return the error that ends a search whose workers are all set aside."""
        return RuntimeError(
            "no worker has a usable GPU, so the search has stopped; no trial was failed for it. Check the devices "
            'and gpus=, and mind that a worker with a device of its own calls it "cuda:0". The last error:\n\n'
            + self._last_error
        )

    def _note_success(self, worker: W, failed_on: set[Hashable]) -> None:
        self._working.add(worker.device)
        self._unusable.discard(worker.device)
        self._errors.pop(worker.device, None)
        for device in failed_on - self._working:
            self._errors[device] += 1
            if self._errors[device] >= _ERRORS_TO_SET_ASIDE:
                self._unusable.add(device)

    def _is_to_blame(self, trial: int, worker: W, fault: Fault) -> bool:
        is_repeat, was_working = trial in self._failed_on, worker.device in self._working
        self._failed_on.setdefault(trial, set()).add(worker.device)
        self._working.discard(worker.device)
        self._last_error = fault.traceback or fault.message
        if gpu_errors.is_missing_device(fault):
            if is_repeat and not was_working:  # so it was not just one process that had lost its device
                self._unusable.add(worker.device)
            return False
        return is_repeat and (was_working or not self._untried_devices(trial))

    def _untried_devices(self, trial: int) -> set[Hashable]:
        return {worker.device for worker in (*self._idle, *self.busy.values())} - self._failed_on[trial]

    def _launch_waiting(self) -> None:
        for trial, task in list(self._waiting.items()):
            wanted = self._untried_devices(trial) if trial in self._failed_on else None
            for worker in self._idle:
                if not wanted or worker.device in wanted:
                    self._idle.remove(worker)
                    del self._waiting[trial]
                    self.busy[trial] = worker
                    self._launch(worker, task)
                    break
