"""The protocol of a bracket manager, which `asha` and `sync` implement.

A manager changes nothing when it decides. The caller applies each ruling to its own record of the trial, and then
has the manager `follow`. A resumed search has a new manager follow all of its trials at once.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from brackets.allocation import Allocator
from brackets.asha import AshaManager
from brackets.endgame import Budget
from brackets.ladder import Ladder
from brackets.lessons import Lesson
from brackets.schedule import Schedule
from brackets.standings import Standings
from brackets.sync import SyncManager
from brackets.trials import Judgment, Ruling, Scored, Step, Trial


class Manager(Protocol):
    """Judges reports at rungs, and says what a free worker should do."""

    standings: Standings
    allocator: Allocator

    def next_step(self, budget: Budget) -> Step | None:
        """What to do for a free worker, or None if nothing can start now."""

    def control(self, trial: Trial, budget: Budget) -> Step | None:
        """Send a paused or stopped trial to the end whatever its scores, if that can be done."""

    def is_due(self, trial: int, resource: float) -> bool:
        """Whether a running trial's report at this resource needs judging."""

    def judge(self, trial: Trial, report: Scored, budget: Budget) -> Ruling:
        """Judge a report that the trial's record doesn't hold yet."""

    def follow(self, trials: Sequence[Trial], judgments: Sequence[Judgment]) -> None:
        """Take note of trials that are new or have changed, and of the judgments given since the last call."""

    def learn(self, known: int) -> tuple[int, list[Lesson]] | None:
        """If the volume of scores has grown enough from the `known` one: the volume now, and the lessons from it."""

    def go_by(self, lessons: Iterable[Lesson]) -> None:
        """Take note of the latest lessons."""

    def backlog(self) -> float:
        """The resource that is promised to trials beyond their present jobs."""

    def furthest_from_promotion(self, keep: int) -> list[int]:
        """The paused trials to give up if only `keep` may stay."""


def make_manager(schedule: Schedule, ladders: Sequence[Ladder], first_report: float, resumable: bool) -> Manager:
    """The manager for a schedule. `first_report` is 0 until some trial has reported; `resumable` is of that report."""
    if schedule.promotion == "sync":
        return SyncManager(schedule, ladders, first_report, resumable)
    return AshaManager(schedule, ladders, first_report)
