"""What the tuner asks of a phase. `search` and `retraining` implement it."""

from collections.abc import Sequence
from typing import Protocol

from brackets.trials import Scored
from hyperasha.state.runs import Run
from hyperasha.storage.events import Event, Outcome


class TuningPhase(Protocol):
    """One stage of a search. It reads the state and returns decisions; the tuner records them."""

    def next_event(self, now: float) -> Event | None:
        """What should happen next for a free worker: a job starts, or something is decided first."""

    def rungs(self, run: Run) -> tuple[float, ...]:
        """The resources at which a run can be halted, ending with `max_resource`."""

    def first_rung(self, run: Run) -> float:
        """The resource by which a run must have reported a value."""

    def is_due(self, run: Run, resource: float) -> bool:
        """Whether a report at this resource needs judging."""

    def judge(self, run: Run, report: Scored, now: float) -> Outcome:
        """Decide on a report that the run doesn't hold yet."""

    def complete(self, run: Run, result: Scored) -> Outcome:
        """Complete a run whose objective has returned."""

    def follow(self, runs: Sequence[Run]) -> None:
        """Take note of runs that an event has started, resumed or decided."""
