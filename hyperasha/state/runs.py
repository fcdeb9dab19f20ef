"""The state of one run, and of a retraining. Only `SearchState.apply` changes them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from brackets import Judgment, Verdict
from brackets.race import Losses, Race
from brackets.scores import Curve, mean
from brackets.trials import RUNNING
from hyperasha.records import Failure, Limits, Phase
from hyperasha.space import Config


class Run:
    """One training of a trial's configuration, on one task and seed. A trial's first run has the trial's id.

    A run takes one *job* each time that it goes to a worker.
    """

    __slots__ = (
        *("id", "trial", "config", "seed", "task", "phase", "bracket", "round", "status", "failure", "retried"),
        *("used_before", "used_after", "times", "attempt", "clock", "reports_before_job", "resource", "start"),
        *("resources", "values", "durations", "samples", "metrics", "judgments", "score", "key"),
    )

    def __init__(
        self, id: int, trial: int, config: Config, seed: int, task: str | None, phase: Phase, used: float
    ) -> None:
        self.id, self.trial, self.config, self.seed, self.task, self.phase = id, trial, config, seed, task, phase
        self.bracket = self.round = 0
        self.status = RUNNING
        self.failure: Failure | None = None
        self.used_before = self.used_after = used
        self.times: tuple[float, ...] = ()  # when it took a worker, left it, took one again, ...
        self.attempt = -1  # the number of its latest job
        self.clock = 0.0  # the time of its latest report, or of the start of its job
        self.retried = False  # it has failed before, through no fault of its own
        self.clear_reports()

    def clear_reports(self) -> None:
        self.resources: list[float] = []
        self.values = array("d")  # a sequence report counts here with its mean
        self.durations = array("f")  # each report's seconds
        self.samples: dict[int, Sequence[float]] = {}  # sequence reports, by their place in `values`
        self.metrics: dict[float, dict[str, Any]] = {}
        self.reports_before_job = 0
        self.resource: float = 0
        self.start: float = 0  # where it saved itself at its latest pause
        self.judgments: dict[float, Judgment] = {}
        self.score: float | None = None  # both as of its latest decision
        self.key: float | None = None

    def curve(self) -> Curve:
        """Its reports."""
        return Curve(self.resources, self.values.tolist(), self.samples)

    def curve_with(self, resource: float, value: float | list[float]) -> Curve:
        """Its reports and one more, which replaces the latest if it has the same resource."""
        resources, values, samples = self.resources.copy(), self.values.tolist(), dict(self.samples)
        if values and resource == self.resource:
            values.pop()
            samples.pop(len(values), None)
        else:
            resources.append(resource)
        if isinstance(value, list):
            samples[len(values)], value = value, mean(value)
        values.append(value)
        return Curve(resources, values, samples)

    @property
    def is_control(self) -> bool:
        """Whether it was sent to the end to test other trials' failures."""
        return any(judgment.verdict is Verdict.CONTROL for judgment in self.judgments.values())

    @property
    def seconds(self) -> float:
        """The time of its jobs that have ended."""
        return sum(end - start for start, end in zip(self.times[::2], self.times[1::2], strict=False))

    def seconds_for(self, resource: float) -> float | None:
        """How long a job would take to train it for this much resource, judging by its latest job.

        A job's first report includes the time to set up, so the pace is known only from its second report on.
        """
        first = self.reports_before_job
        if len(self.resources) < first + 2:
            return None
        pace = sum(self.durations[first + 1 :]) / (self.resources[-1] - self.resources[first])
        first_step = self.resources[first] - (self.resources[first - 1] if first else 0)
        return max(0, self.durations[first] - pace * first_step) + pace * resource


@dataclass
class Retraining:
    """The finalists' runs on one set of seeds. Further requests add to it, until the search is extended."""

    first_seed: int
    search_limits: Limits  # those that the search had reached
    runs: dict[int, list[Run]] = field(default_factory=dict)  # by finalist, in the order of their seeds
    tests: dict[int, list[Run]] = field(default_factory=dict)  # the same, for each finalist that has led the race
    # The latest request:
    entrants: list[int] = field(default_factory=list)  # the finalists that it races
    race: Race = Race(1, 0, fixed=False)  # noqa: RUF009 (it is frozen)
    test_seeds: int = 0
    limits: Limits = Limits()  # noqa: RUF009 (it is frozen)
    objective: dict[str, str] = field(default_factory=dict)
    ranking: list[int] | None = None  # None while the race is on

    def losses(self, trial: int) -> Losses:
        """A finalist's keys on the shared seeds, up to its first run that has not ended."""
        runs = self.runs[trial]
        ended = next((i for i, run in enumerate(runs) if run.status is RUNNING), len(runs))
        return [run.key for run in runs[:ended]]

    @property
    def is_finished(self) -> bool:
        """Whether the race is over, and the winner has had all its test seeds."""
        tests = self.tests[self.ranking[0]] if self.ranking else None
        return tests is not None and sum(run.status is not RUNNING for run in tests) >= self.test_seeds

    def all_runs(self) -> list[Run]:
        """Its retraining and test runs."""
        return [run for runs in (*self.runs.values(), *self.tests.values()) for run in runs]
