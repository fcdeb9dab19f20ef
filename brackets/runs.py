"""What the core knows about one trial, and the words for what happens to it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    """Where a trial stands."""

    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"
    COMPLETED = "completed"
    FAILED = "failed"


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
    PAUSED = "paused"
    STOPPED = "stopped"
    UNAFFORDABLE = "unaffordable"  # passed, but the budget can't take it to the end
    COMPLETED = "completed"


PASSING = frozenset({Verdict.PROMOTED, Verdict.UNOPPOSED, Verdict.WILDCARD})


class Judgment(NamedTuple):
    """One verdict at one rung. A later judgment of the same trial and rung replaces it."""

    trial: int
    rung: float
    resource: float  # where the score was really taken: at the rung, or past it
    score: float
    verdict: Verdict


class Run:
    """The live state of one trial."""

    def __init__(self, id: int, bracket: int) -> None:
        self.id = id
        self.bracket = bracket
        self.status = Status.RUNNING
        self.resources: list[float] = []
        self.values: list[float] = []  # a sequence report counts here with its mean
        self.samples: dict[int, Sequence[float]] = {}  # sequence reports, by their place in `values`
        self.resource: float = 0
        self.start: float = 0  # where it last saved itself, to go on from
        self.round = 0  # of a synchronous search
        self.judgments: dict[float, Judgment] = {}
        self.due: float = 0  # reports below this resource need no decision
