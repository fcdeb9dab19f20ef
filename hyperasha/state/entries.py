"""The live state of each run, and of a retraining."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brackets import Status
from brackets.race import Race
from brackets.runs import Run
from hyperasha.records import Failure, Phase, TrialRecord
from hyperasha.space import Config
from hyperasha.storage.codec import detached


class Entry(Run):
    """A run, with what only the running part knows about it."""

    def __init__(self, id: int, config: Config, seed: int, bracket: int, phase: Phase, used: float) -> None:
        super().__init__(id, bracket)
        self.config = config
        self.seed = seed
        self.phase = phase
        self.score: float | None = None  # as of its latest decision
        self.failure: Failure | None = None
        self.metrics: dict[float, dict[str, Any]] = {}
        self.times: list[float] = []  # when it took a worker, left it, took one again, ...
        self.used_before = self.used_after = used
        self.retried = False
        self.tallied = Status.RUNNING  # the status under which the history counts it
        self.observed: float = 0  # the highest rung that the sampler has been shown

    @property
    def attempt(self) -> int:
        """The number of its latest job."""
        return (len(self.times) - 1) // 2

    @property
    def seconds(self) -> float:
        """The time of its jobs that have ended."""
        return sum(end - start for start, end in zip(self.times[::2], self.times[1::2], strict=False))

    def paused_by(self, attempt: int) -> bool:
        return self.status is Status.PAUSED and self.attempt == attempt

    def frozen(self, score: float | None, now: float, directory: Path | None) -> TrialRecord:
        """A copy that later reports don't change."""
        return TrialRecord(
            self.id,
            detached(self.config),
            self.seed,
            self.bracket if self.phase is Phase.SEARCH else None,
            self.status,
            self.resource,
            score,
            self.failure,
            self.phase,
            tuple(self.resources),
            tuple(self.values),
            {self.resources[i]: values for i, values in self.samples.items()} if self.samples else {},
            dict(self.metrics),
            tuple(self.judgments.values()),
            tuple(zip(self.times[::2], [*self.times[1::2], now], strict=False)),
            self.used_before,
            self.used_after,
            directory,
        )


@dataclass
class Finals:
    """One retraining of a shortlist. `runs` and `tests` are in the order of their seeds."""

    race: Race
    test_seeds: int
    first_seed: int
    limits: dict[str, Any]  # those that the search had reached
    runs: dict[int, list[Entry]]  # by finalist
    tests: list[Entry] = field(default_factory=list)
    ranking: list[int] | None = None
    heat: dict[int, int] = field(default_factory=dict)  # how many runs each finalist should have by its end

    @property
    def entries(self) -> list[Entry]:
        return [*(run for runs in self.runs.values() for run in runs), *self.tests]
