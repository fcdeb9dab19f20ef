"""The interface between the driver and a pool, and the messages that cross it.

A task produces `Started`, then any number of `Used`, `Report` and `Saved`, then one last message: `Ended`,
`Crashed` or `Fatal`. After `Report` and `Saved` the objective waits for the handler's answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from brackets import Decision
from hyperasha.trial import Objective, Report, Value


class Task(NamedTuple):
    """One call of the objective. It resumes from its newest checkpoint at or below `start`."""

    trial: int
    config: bytes  # cloudpickled, so that only the objective's process needs the user's modules
    seed: int
    start: float
    rungs: tuple[float, ...]
    may_restart: bool = False  # the search never pauses, so the objective need not know how to resume
    name: Any = None  # of its task under `across`


class Started(NamedTuple):
    """The objective is being called: `trial_timeout` counts from here."""


class Used(NamedTuple):
    """The absolute paths of the files and folders that the objective has opened since the last such message."""

    read: list[str]
    written: list[str]


class Saved(NamedTuple):
    """A whole checkpoint lies in the worker's folder, and stays there at least until the answer."""

    resource: float


class Fault(NamedTuple):
    """An exception from the objective."""

    kind: str
    message: str
    traceback: str


class Failed(Exception):
    """``Failed(kind, message, text)`` fails a trial with that `Fault`, and no Python traceback."""


class Interrupted(Exception):
    """``Interrupted(message)`` says that a signal from outside ended the training, so the trial is to run again."""


class Ended(NamedTuple):
    """The objective is over. `retire` says that its process is unfit for another trial."""

    value: Value = None
    fault: Fault | None = None
    retire: bool = False


class Crashed(NamedTuple):
    """The objective's process died, or its machine was lost. If `blameless`, that does not use up its retry.

    `on_new_device` says that a GPU failed it for the first time. That can happen only so often, so it is not counted.
    """

    message: str
    blameless: bool = False
    on_new_device: bool = False


class Fatal(NamedTuple):
    """No trial can run: the driver raises `error`, a built-in exception or a `UsageError`."""

    error: Exception


Message = Started | Used | Report | Saved | Ended | Crashed | Fatal
ANSWERED = (Report, Saved)
LAST = (Ended, Crashed, Fatal)

Handler = Callable[[int, Message], Decision]
"""Takes a trial id and its message. The answer matters only for the kinds in `ANSWERED`."""


class Session(ABC):
    """A pool's workers during one search. Only the driver's thread calls it."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many tasks can run at once. It may change, and may be 0 for a while."""

    @abstractmethod
    def start(self, task: Task) -> None:
        """Start a task, without waiting for it. No two running tasks have the same trial id.

        The handler may hear `Started` before this returns.
        """

    @abstractmethod
    def wait(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for a message, then pass the handler all that are ready."""

    @abstractmethod
    def kill(self, trial: int) -> None:
        """End a running task and its child processes. The handler hears no more of it."""

    @abstractmethod
    def close(self) -> None:
        """Kill what still runs and free everything."""


class Pool(ABC):
    """Settings for a set of workers. A pool holds no process, and can serve any number of searches."""

    in_process = False
    """Whether objectives run in the driver's own thread, where nothing can kill them."""

    @abstractmethod
    def open(self, objective: Objective, directory: Path, handler: Handler) -> Session:
        """Start workers that keep checkpoints and logs in `directory`, an absolute path."""
