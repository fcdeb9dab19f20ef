"""The state of one run, and of a retraining. Only `SearchState.apply` changes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import eq
from typing import Any

from msgspec import Struct

from brackets import Judgment, Status, Verdict
from brackets.race import Race
from brackets.scores import Curve, mean
from brackets.trials import COMPLETED, RUNNING
from hyperasha.records import Failure, Limits, Phase
from hyperasha.space import Config
from hyperasha.storage.events import Shortlisted

Reports = Any  # a list of floats while the run is on a worker, and a tuple otherwise


class Run(Struct, eq=False, gc=False):
    """One training of a trial's configuration, on one task and seed. A trial's first run has the trial's id.

    A run takes one *job* each time that it goes to a worker.

    Each full pass of Python's cycle collector visits every list and object that is kept, which would make a report
    cost more as the search grows. So a run is hidden from it, and holds its reports in tuples while it has no worker.
    """

    id: int
    trial: int
    config: Config
    seed: int
    phase: Phase
    used_before: float
    task: Any = None
    whole: int | None = None  # if it is a part: see `parts`
    parts: "list[Run] | None" = None  # if it is a whole
    bracket: int = 0
    round: int = 0
    used_after: float = 0
    status: Status = RUNNING
    failure: Failure | None = None
    retried: bool = False  # it has failed before, through no fault of its own
    times: tuple[float, ...] = ()  # when it took a worker, left it, took one again, ...
    attempt: int = -1  # the number of its latest job
    clock: float = 0.0  # the time of its latest report, or of the start of its job
    reports_before_job: int = 0
    resource: float = 0
    repeated: float = 0  # the resource that it has paid for twice, for lack of a checkpoint
    start: float = 0  # where it saved itself at its latest pause
    resources: Reports = ()
    values: Reports = ()  # a sequence report counts here with its mean
    durations: Reports = ()  # each report's seconds
    samples: dict[int, Sequence[float]] = {}  # sequence reports, by their place in `values`
    metrics: dict[float, dict[str, Any]] = {}
    judgments: dict[float, Judgment] = {}
    score: float | None = None  # both as of its latest decision
    key: float | None = None

    @property
    def is_trial(self) -> bool:
        """Whether it stands for its configuration in the search."""
        return self.id == self.trial

    def hold_reports_in(self, kind: type[list[float] | tuple[float, ...]]) -> None:
        self.resources, self.values, self.durations = kind(self.resources), kind(self.values), kind(self.durations)

    def clear_reports(self) -> None:
        self.resources = self.values = self.durations = ()
        self.samples, self.metrics, self.judgments = {}, {}, {}
        self.resource = self.start = self.reports_before_job = 0
        self.score = self.key = None

    def curve(self) -> Curve:
        """Its reports."""
        return Curve(self.resources, list(self.values), self.samples)

    def curve_with(self, resource: float, value: float | list[float]) -> Curve:
        """Its reports and one more, which replaces the latest if it has the same resource."""
        resources, values, samples = [*self.resources], [*self.values], {**self.samples}
        if values and resource == self.resource:
            values.pop()
            samples.pop(len(values), None)
        else:
            resources.append(resource)
        if isinstance(value, list):
            samples[len(values)], value = value, mean(value)
        values.append(value)
        return Curve(resources, values, samples)

    def repeats(self, other: "Run") -> bool:
        """Whether its reports so far, and its score if it has ended, are exactly those of a completed run."""
        same_end = self.status is RUNNING or (self.resource, self.score) == (other.resource, other.score)
        return other.status is COMPLETED and same_end and all(map(eq, self.values, other.values))

    @property
    def is_control(self) -> bool:
        """Whether it was sent to the end to test other trials' failures."""
        return any(judgment.verdict is Verdict.CONTROL for judgment in self.judgments.values())

    @property
    def seconds(self) -> float:
        """The time of its jobs that have ended."""
        return sum(end - start for start, end in zip(self.times[::2], self.times[1::2], strict=False))

    @property
    def used(self) -> float:
        """What the parts of a whole have used."""
        return sum(part.resource + part.repeated for part in self.parts or ())

    def seconds_for(self, resource: float) -> float | None:
        """How long a job would take to train it for this much resource, judging by its latest job.

        A job's first report includes the time to set up, so the pace is known only from its second report on.
        """
        first = self.reports_before_job
        if len(self.resources) < first + 2:
            return None
        pace: float = sum(self.durations[first + 1 :]) / (self.resources[-1] - self.resources[first])
        first_step: float = self.resources[first] - (self.resources[first - 1] if first else 0)
        return max(0, float(self.durations[first]) - pace * first_step) + pace * resource


@dataclass
class Retraining:
    """The finalists' runs on one set of seeds. Further requests add to it, until the search is extended."""

    first_seed: int
    search_limits: Limits  # those that the search had reached
    confirms: bool = False  # it checks the last leader of a search whose race was called off
    seeds_matter: bool = False  # some run has differed from its trial's curve
    repeated: set[float] = field(default_factory=set)  # the values that came again, and that no other trial has
    runs: dict[int, list[Run]] = field(default_factory=dict)  # by finalist, in the order of their seeds
    tests: dict[int, list[Run]] = field(default_factory=dict)  # the same, for each finalist that has led the race
    baseline_runs: dict[str, list[Run]] = field(default_factory=dict)  # by name, on the winner's test seeds
    # The latest request:
    entrants: list[int] = field(default_factory=list)  # the finalists that it races
    race: Race = Race(1, 0, fixed=False)  # noqa: RUF009 (it is frozen)
    test_seeds: int = 0
    listed_seeds: tuple[int, ...] = ()
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)  # encoded
    limits: Limits = Limits()  # noqa: RUF009 (it is frozen)
    objective: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    pooled: bool = True
    ranking: list[int] | None = None  # None while the race is on

    def take_request(self, request: Shortlisted, limits: Limits) -> None:
        for trial in request.trials:
            self.runs.setdefault(trial, [])
            self.tests.setdefault(trial, [])
        self.set_tests(request.listed_seeds, request.baselines)
        self.entrants, self.race, self.test_seeds = request.trials, request.race, request.test_seeds
        self.limits, self.objective, self.ranking = limits, request.objective, None
        self.pooled &= request.pooled

    def set_tests(self, seeds: tuple[int, ...], baselines: dict[str, dict[str, Any]]) -> None:
        """Take a request's test seeds and baselines. Runs on other seeds, or of a changed baseline, count no more."""
        kept = {name: runs for name, runs in self.baseline_runs.items() if self.baselines[name] == baselines.get(name)}
        self.baseline_runs = {name: kept.get(name, []) for name in baselines}
        self.listed_seeds, self.baselines = seeds, baselines
        for runs in (*self.tests.values(), *self.baseline_runs.values()) if seeds else ():
            runs[:] = [run for run in runs if run.seed in seeds]

    def note_end(self, run: Run, trial: Run, trials: Sequence[Run]) -> None:
        """Take note of whether a run that has ended repeated its trial's curve."""
        self.seeds_matter |= bool(run.failure) or not run.repeats(trial)
        if not self.seeds_matter:
            # A floor, a cap or a flag of success may come again by chance.
            self.repeated |= set(run.values).difference(*(other.values for other in trials if other is not trial))

    @property
    def was_called_off(self) -> bool:
        """Whether its race is unfinished, and has shown that another seed changes nothing."""
        return self.ranking is None and not self.seeds_matter and len(self.repeated) > 1

    def tests_owed(self, trial: int) -> int:
        """The test runs that have yet to start if this finalist wins, those of the baselines included."""
        lists = (self.tests.get(trial, ()), *self.baseline_runs.values())
        return sum(max(0, self.test_seeds - len(runs)) for runs in lists)

    @property
    def is_finished(self) -> bool:
        """Whether the race is over, and the winner and the baselines have had all their test seeds."""
        lists = [self.tests[self.ranking[0]], *self.baseline_runs.values()] if self.ranking else []
        return bool(lists) and all(sum(run.status is not RUNNING for run in runs) >= self.test_seeds for runs in lists)

    def all_runs(self) -> list[Run]:
        """The finalists' retraining and test runs."""
        return [run for runs in (*self.runs.values(), *self.tests.values()) for run in runs]

    def all_lists(self) -> list[list[Run]]:
        """The lists that hold its runs, those of the baselines too."""
        return [*self.runs.values(), *self.tests.values(), *self.baseline_runs.values()]
