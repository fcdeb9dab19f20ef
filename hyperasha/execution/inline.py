"""Trials in the calling process, for a debugger."""

from pathlib import Path

from brackets import Decision
from hyperasha.execution.call import execute
from hyperasha.execution.pool import Handler, Message, Pool, Session, Task
from hyperasha.trial import Objective


class InlinePool(Pool):
    """Run trials one after another in this process, where a debugger can reach them.

    The objective need not be picklable, and what it prints goes to the terminal. Nothing shields
    the search from a crash or a hang: `trial_timeout` is refused, and `timeout` takes effect at
    the next report.
    """

    in_process = True

    def __repr__(self) -> str:
        return "InlinePool()"

    def open(self, objective: Objective, directory: Path, handler: Handler) -> Session:
        return _InlineSession(objective, directory, handler)


class _Unwind(BaseException):
    """Carries the driver's own exception, its cause, out through the objective."""


class _InlineSession(Session):
    def __init__(self, objective: Objective, directory: Path, handler: Handler) -> None:
        self._objective, self._directory, self._handler = objective, directory, handler
        self._task: Task | None = None

    @property
    def capacity(self) -> int:
        return 1

    def start(self, task: Task) -> None:
        self._task = task

    def wait(self, timeout: float) -> None:
        from bdb import BdbQuit

        task, self._task = self._task, None
        if task is None:
            return

        def send(message: Message) -> Decision:
            try:
                return self._handler(task.trial, message)
            except Exception as error:
                raise _Unwind from error

        try:
            last = execute(self._objective, task, self._directory, send, (KeyboardInterrupt, BdbQuit, _Unwind))
        except _Unwind as unwind:
            raise unwind.__cause__ or unwind from None
        self._handler(task.trial, last)

    def kill(self, trial: int) -> None:
        self._task = None

    def close(self) -> None:
        self._task = None
