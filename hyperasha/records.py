"""The frozen things that a search hands out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from brackets import Judgment, Retrain, Status, Stop
from brackets.checks import positive, whole


class Phase(StrEnum):
    """What a training run is for."""

    SEARCH = "search"
    RETRAIN = "retrain"
    TEST = "test"


class FailureKind(StrEnum):
    """Why a trial failed."""

    ERROR = "error"
    INVALID_CONFIG = "invalid_config"
    OUT_OF_MEMORY = "out_of_memory"
    NON_FINITE = "non_finite"
    TIMEOUT = "timeout"
    CRASH = "crash"
    NO_REPORT = "no_report"


@dataclass(frozen=True)
class Failure:
    """What went wrong in a trial."""

    kind: FailureKind
    message: str = ""
    traceback: str = ""


@dataclass(frozen=True)
class Limits:
    """What ends a search. Unlike its other settings, these may change when it is resumed."""

    budget: int | float | None = None
    n_trials: int | None = None
    timeout: int | float | None = None
    retrain: Retrain | None = None
    stop: Stop | None = None

    def __post_init__(self) -> None:
        for name in ("budget", "timeout"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive(name, getattr(self, name)))
        if not isinstance(self.stop, Stop | None):
            raise TypeError(f"stop must be a Stop(target=..., patience=...) or None, got {self.stop!r}")
        if self.n_trials is not None:
            object.__setattr__(self, "n_trials", whole("n_trials", self.n_trials, 1))
        if not isinstance(self.retrain, Retrain | None):
            raise TypeError(f"retrain must be a Retrain(...) or None, got {self.retrain!r}")

    def raised(self, earlier: "Limits") -> set[str]:
        """The names of the limits that are higher than they were."""
        names = ("budget", "n_trials", "timeout")
        raised = {name for name in names if (getattr(self, name) or math.inf) > (getattr(earlier, name) or math.inf)}
        return raised | {"stop"} if earlier.stop not in (None, self.stop) else raised


@dataclass(frozen=True, slots=True)
class Job:
    """One stretch of training for a worker: a new trial, or a trial that goes on from `start`.

    Each retraining and test run has a `trial` id of its own, and no `bracket`. Under `across`, each run of a
    configuration has its own id too, and a `task`. `rungs` is the trial's whole ladder.
    `attempt` counts the trial's earlier jobs, which tells a late report apart.

    `start` is where the trial saved at its last pause, or 0. `reached` is its latest report, which is
    further on if it was interrupted or could not save: any checkpoint up to there will do.
    With no grace period set, `bracket` and `rungs` are provisional until the search's first report.
    """

    trial: int
    config: dict[str, Any] = field(hash=False)
    seed: int
    bracket: int | None
    start: float
    phase: Phase = Phase.SEARCH
    rungs: tuple[float, ...] = ()
    attempt: int = 0
    reached: float = 0
    task: Any = None


@dataclass(frozen=True)
class Event:
    """What a callback is told.

    Attributes
    ----------
    kind
        "started", "report", "resumed" or "interrupted"; or the run's new status, such as "paused" or "completed".
    search, trial
        The run folder, or else a random name of the search; and the run's id.
    value, metrics
        Of a report. A sequence counts with its mean.
    score
        As of the run's latest decision.
    """

    kind: str
    search: str
    trial: int
    phase: Phase
    config: dict[str, Any]
    seed: int
    task: Any
    resource: float
    value: float | None
    metrics: dict[str, Any]
    score: float | None
    failure: Failure | None


class Metrics(dict[Any, Any]):
    """A run's further metrics by resource. A metric's name in place of a resource gives its latest value."""

    __slots__ = ()

    def __missing__(self, name: object) -> Any:
        for metrics in reversed(self.values()):
            if name in metrics:
                return metrics[name]
        raise KeyError(name)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self or any(key in metrics for metrics in self.values()) else default


class Observation(NamedTuple):
    """What a sampler learns: a trial's score at a rung, or with `score=None` that it failed."""

    trial: int
    resource: float
    score: float | None


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """One training run, as it stood when the result was taken.

    Attributes
    ----------
    score
        The score at its latest report, or the number that its objective returned.
        None if it failed or has not reported.
    forecast
        The final score that its highest rung expects of it, and ranks it by. None under an explicit `score`.
    resources, values
        Its reports; `curve` pairs them. A sequence report counts with its mean.
    durations
        Each report's seconds: the time on a worker since the report before, or since its job began.
    samples, metrics
        Sequence reports in full, and further metrics, by resource. ``metrics["name"]`` is that metric's latest value.
    rungs
        Its latest judgment at each rung that it reached.
    spans
        When it held a worker, in seconds since the search began.
    parts, task
        Under `across`, a configuration's record has a part for each of its runs, and each part has a task. Its own
        scores are then normalised, and its resource is its share of what a winner costs, times `max_resource`.
    used_before, used_after
        The search's total resource when this trial began, and when it last left a worker.
    """

    id: int
    config: dict[str, Any] = field(hash=False)
    seed: int
    bracket: int | None
    status: Status
    resource: float
    score: float | None
    failure: Failure | None = None
    phase: Phase = field(default=Phase.SEARCH, repr=False)
    resources: tuple[float, ...] = field(default=(), repr=False)
    values: tuple[float, ...] = field(default=(), repr=False)
    samples: Mapping[float, Sequence[float]] = field(default_factory=dict, repr=False, hash=False)
    metrics: Metrics = field(default_factory=Metrics, repr=False, hash=False)
    rungs: tuple[Judgment, ...] = field(default=(), repr=False)
    spans: tuple[tuple[float, float], ...] = field(default=(), repr=False, compare=False)
    used_before: float = field(default=0, repr=False, compare=False)
    used_after: float = field(default=0, repr=False, compare=False)
    durations: Sequence[float] = field(default=(), repr=False, compare=False)
    forecast: float | None = field(default=None, repr=False)
    task: Any = field(default=None, repr=False)
    parts: tuple["TrialRecord", ...] = field(default=(), repr=False)
    # The runs that may hold its model, in order of preference, and a function that lists a run's checkpoints.
    _model_runs: tuple[int, ...] = field(default=(), repr=False, compare=False)
    _checkpoints: Callable[[int], list[tuple[float, Path]]] | None = field(default=None, repr=False, compare=False)

    @property
    def curve(self) -> list[tuple[float, float]]:
        """Pairs of resource and value."""
        return list(zip(self.resources, self.values, strict=True))

    @property
    def seconds(self) -> float:
        """How long it held a worker."""
        return sum(end - start for start, end in self.spans) + sum(part.seconds for part in self.parts)

    @property
    def checkpoint(self) -> Path | None:
        """The folder of its latest checkpoint, if one is kept.

        For a winner with test seeds it is the best of those models, which the estimate describes. Any other finalist
        that did not complete in the search has a fully trained model from its retraining.
        """
        for run in self._model_runs or (self.id,):
            if self._checkpoints and (found := self._checkpoints(run)):
                return found[-1][1]
        return None


@dataclass(frozen=True)
class Estimate:
    """A score over `seeds` seeds, with its 95% interval.

    Attributes
    ----------
    mean, statistic
        The score, and whether it is the seeds' "mean" or their "median", "iqm" or "worst" task.
    more_seeds
        Where the seeds can't support an interval, its ends are infinite, and this many more are needed.
    collapsed
        The share of the runs that lost most of what training gains. Only `Result.estimate` has it.
    """

    mean: float
    low: float
    high: float
    seeds: int
    statistic: str = field(default="mean", repr=False)
    more_seeds: int = field(default=0, repr=False)
    collapsed: float = field(default=0, repr=False)


@dataclass(frozen=True)
class Comparison(Estimate):
    """The winner's score less a baseline's, on the same test seeds. `baseline` and `runs` are the baseline's."""

    baseline: float | None = None
    runs: tuple[TrialRecord, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Finalist:
    """A shortlisted configuration with its retraining runs. Only the winner has `tests`.

    `interval` is over its retraining seeds. It is optimistic for the winner, which was picked on them.
    """

    trial: TrialRecord
    runs: tuple[TrialRecord, ...]
    tests: tuple[TrialRecord, ...]
    interval: Estimate | None

    @property
    def id(self) -> int:
        return self.trial.id

    @property
    def config(self) -> dict[str, Any]:
        return self.trial.config

    @property
    def scores(self) -> list[float]:
        """The scores of the retraining runs that completed."""
        return completed_scores(self.runs)

    @property
    def mean(self) -> float | None:
        return self.interval.mean if self.interval else None

    @property
    def failed(self) -> int:
        """How many of its retraining runs failed, or ended outside the bounds of `require`."""
        return sum(run.status in (Status.FAILED, Status.INFEASIBLE) for run in self.runs)


@dataclass(frozen=True)
class RungRow:
    """One rung of one bracket. `cutoff` is the worst score, or by default forecast, that would pass now."""

    bracket: int
    resource: float
    records: int
    cutoff: float | None
    promoted: int
    paused: int
    stopped: int


class BracketProgress(NamedTuple):
    grace_period: float
    trials: int
    running: int
    used: float


@dataclass(frozen=True)
class Progress:
    """A summary of a running search that is cheap enough for a live display."""

    used: float
    budget: float | None
    trials: int
    n_trials: int | None
    phase: Phase
    statuses: dict[Status, int]
    leader: TrialRecord | None
    brackets: list[BracketProgress]


def completed_scores(runs: Sequence[TrialRecord]) -> list[float]:
    """The scores of the runs that completed."""
    return [run.score for run in runs if run.status is Status.COMPLETED and run.score is not None]
