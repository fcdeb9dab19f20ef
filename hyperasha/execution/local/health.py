"""Decide after each trial whether a worker process should make way for a fresh one."""

import gc
import os
import time

from hyperasha.execution.local import gpu_errors
from hyperasha.execution.pool import Fault
from hyperasha.system import processes

_LEAK = 300 * 2**20  # bytes
_LONG_TRIAL = 5.0  # seconds, beside which a garbage collection costs nothing
_MEMORY_CHECK_INTERVAL = 0.02  # seconds: too short to leak much in, and long beside the check


class Health:
    """The limits of this process, which its first trials set. `mark` is as in `processes.offspring`."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._memory_limit = self._children_limit = 0
        self._memory_check_due = 0.0

    def needs_replacing(self, fault: Fault | None, began: float) -> bool:
        """Judge the process after a trial that started at the monotonic time `began`."""
        if fault is not None and (gpu_errors.may_poison(fault) or processes.offspring(os.getpid(), self._mark)):
            return True
        return self._leaks_children() or self._leaks_memory(began)

    def _leaks_children(self) -> bool:
        # Some children are meant to stay (a nested pool, a fork server); ever more are a leak.
        children = processes.count_descendants()
        self._children_limit = self._children_limit or 2 * children
        return children > self._children_limit

    def _leaks_memory(self, began: float) -> bool:
        now = time.monotonic()
        if now < self._memory_check_due:
            return False
        self._memory_check_due = now + _MEMORY_CHECK_INTERVAL
        if now - began > _LONG_TRIAL:
            gc.collect()  # a model caught in a reference cycle holds GPU memory that we can't see
        memory = processes.private_memory()
        self._memory_limit = self._memory_limit or memory + max(_LEAK, memory // 2)
        if memory <= self._memory_limit:
            return False
        gc.collect()
        return processes.private_memory() > self._memory_limit
