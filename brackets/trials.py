"""What the core reads of a trial, and the words for what it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from brackets.ladder import Resource


class Status(StrEnum):
    """Where a trial stands."""

    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"
    COMPLETED = "completed"
    FAILED = "failed"
    INFEASIBLE = "infeasible"  # outside a bound of `require`


#: Every change of status that can happen.
TRANSITIONS: dict[Status, frozenset[Status]] = {
    Status.RUNNING: frozenset(Status),
    # It is promoted, promoted straight into the next rung, dropped from the line, or its save fails.
    Status.PAUSED: frozenset({Status.RUNNING, Status.PAUSED, Status.STOPPED, Status.FAILED, Status.INFEASIBLE}),
    # Every leader has failed, so it gets a second chance. Its last report may take it to a further rung at once.
    Status.STOPPED: frozenset({Status.RUNNING, Status.PAUSED, Status.STOPPED}),
    # The failure was not the configuration's fault, and the cause is gone.
    Status.FAILED: frozenset({Status.RUNNING}),
    Status.COMPLETED: frozenset(),
    Status.INFEASIBLE: frozenset(),
}


# Looking up a member of an enum costs as much as a function call, so the code that each report runs uses these.
RUNNING, PAUSED, STOPPED, COMPLETED, FAILED, INFEASIBLE = Status


class Decision(StrEnum):
    """The answer to a report."""

    CONTINUE = "continue"
    PAUSE = "pause"
    STOP = "stop"
    COMPLETE = "complete"


class Verdict(StrEnum):
    """What a rung made of a trial."""

    EXEMPT = "exempt"  # recorded below its grace period, where it can't be stopped
    PROMOTED = "promoted"
    UNOPPOSED = "unopposed"  # passed for lack of rivals, and will be judged again
    WILDCARD = "wildcard"  # sent on outside the rule, so that leaders finish before the search ends
    CONTROL = "control"  # sent to the end, to see whether the failures of leaders are their own
    PAUSED = "paused"
    STOPPED = "stopped"
    UNAFFORDABLE = "unaffordable"  # passed, but the budget or the time left can't take it to the end
    COMPLETED = "completed"


PASSING = frozenset({Verdict.PROMOTED, Verdict.UNOPPOSED, Verdict.WILDCARD, Verdict.CONTROL})
HALTING = frozenset({Verdict.PAUSED, Verdict.STOPPED, Verdict.UNAFFORDABLE})


class Judgment(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One verdict at one rung. A later judgment of the same trial and rung replaces it."""

    trial: int
    rung: Resource
    resource: Resource  # where the score was really taken: at the rung, or past it
    score: float
    verdict: Verdict
    key: float  # what the rung ranked it by; lower is better
    basis: tuple[float, float] | None = None  # if the key is a forecast: the loss and the trend that it was made from


class Trial(Protocol):
    """The caller's record of a trial. The core only reads it."""

    @property
    def id(self) -> int: ...
    @property
    def bracket(self) -> int: ...
    @property
    def round(self) -> int:
        """Which round of a synchronous search it belongs to."""

    @property
    def status(self) -> Status: ...
    @property
    def resource(self) -> float: ...
    @property
    def start(self) -> float:
        """The resource at which it last saved itself, or 0 if it can't resume."""

    @property
    def score(self) -> float | None:
        """Its score when it was last judged, and with `key` what it was ranked by."""

    @property
    def key(self) -> float | None: ...
    @property
    def judgments(self) -> Mapping[float, Judgment]:
        """Its latest judgment at each rung, lowest rung first."""


@dataclass(slots=True)
class Scored:
    """A report as the core sees it. `resumable` says whether the trial can save itself here."""

    resource: float
    score: float
    key: float
    resumable: bool = False
    trend: float = 0  # how far the key is expected to change up to the end


@dataclass(slots=True)
class Ruling:
    """A trial's new status, and the judgments that give it."""

    trial: int
    status: Status
    judgments: Sequence[Judgment]


class Resume(NamedTuple):
    """Run a trial again from `start`: where it paused, or 0 if it has to train afresh."""

    trial: int
    start: float
    judgments: Sequence[Judgment]


class NewTrial(NamedTuple):
    """Start a new configuration."""

    bracket: int
    round: int = 0


#: What to do for a free worker. After a list of rulings, which starts nothing, ask again.
Step = Resume | NewTrial | list[Ruling]


def last_judgment(trial: Trial) -> Judgment:
    """The judgment at the highest rung that a trial has reached."""
    return trial.judgments[max(trial.judgments)]


def rejudged(trial: Trial, verdict: Verdict) -> Judgment:
    """A new verdict on the score that a trial had at its highest rung."""
    return replace(last_judgment(trial), verdict=verdict)


def latest_report(trial: Trial) -> Scored:
    """The report at which a trial was halted. It may have crossed rungs above the one that halted it."""
    last = last_judgment(trial)
    trend = last.basis[1] if last.basis and last.resource == trial.resource else 0
    return Scored(trial.resource, trial.score or 0.0, trial.key or 0.0, trial.status is PAUSED, trend)
