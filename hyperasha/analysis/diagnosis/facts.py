"""What several checks and pictures derive from a result, worked out once."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from brackets import Judgment, Status
from brackets.ladder import REACH, Ladder, reached
from brackets.scores import BUILT_IN, Curve, Score
from hyperasha.analysis.diagnosis.axes import Axis, axes_of
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.records import TrialRecord

MOST_LEADERS, FEWEST_LEADERS = 5, 3
PATIENT = 1 / 6  # of max_resource; the default schedule's longest grace period is near a third, and above this
FEWEST_PATIENT = 3


@dataclass
class RungTable:
    """The latest judgments at one rung below `max_resource`, of all the brackets that share it."""

    level: float
    eta: float
    next_level: float
    judgments: list[Judgment]
    losses: list[float]  # what it ranks them by; lower is better
    brackets: list[int] = field(default_factory=list)  # those that can stop a trial here


class Stretch(NamedTuple):
    """A time for which a run held a worker."""

    start: float
    end: float
    worker: int
    run: TrialRecord


class Facts:
    """A snapshot, with the lists and tables that more than one check needs."""

    def __init__(self, result: Snapshot) -> None:
        self.result = result
        self.trials = result.trials
        self.sign = result.sign
        self.schedule = result.settings["schedule"]
        self.runs = result.runs
        #: The runs that trained in the search: the trials, or under `across` their parts.
        self.trainings = [run for trial in result.trials for run in (trial.parts if result.across else [trial])]
        #: Each trial's place in `trials`, and so in an axis's values, by its id.
        self.row_of = {trial.id: row for row, trial in enumerate(self.trials)}
        current = [*result.trials, *(run for f in result.finalists for run in (*f.runs, *f.tests))]
        self.running = sum(run.status is Status.RUNNING for run in current)
        #: The trials that have a score, best first.
        self.ranked = result.shortlist(len(result.trials))
        self.completed = [trial for trial in self.ranked if trial.status is Status.COMPLETED]
        self.leaders = self.completed[:MOST_LEADERS]
        #: The trials that a rung kept from training on.
        self.halted = [trial for trial in self.trials if trial.status in (Status.STOPPED, Status.PAUSED)]
        settings = dict(result.settings["score"])
        kind = BUILT_IN.get(settings.pop("name"))
        #: None if the search was scored by the user's function, which a diagnosis never calls.
        self.score: Score | None = kind(**settings) if kind else None

    def ladder(self, trial: TrialRecord) -> Ladder:
        """The ladder of a trial's bracket."""
        return self.result.ladders[trial.bracket or 0]

    @property
    def best_first(self) -> list[TrialRecord]:
        """Every trial: the ranked ones, then the others."""
        ranked = {trial.id for trial in self.ranked}
        return [*self.ranked, *(trial for trial in self.trials if trial.id not in ranked)]

    def is_patient(self, grace_period: float) -> bool:
        """Whether a grace period is long enough to show a late bloomer."""
        return reached(grace_period, PATIENT * self.result.max_resource)

    @cached_property
    def patient(self) -> list[TrialRecord]:
        """The trials that trained through a long grace period, however they began."""
        return [trial for trial in self.ranked if trial.rungs and self.is_patient(self.ladder(trial).rungs[0])]

    @property
    def saw_only_survivors(self) -> bool:
        """Whether too few trials trained for long without first having to pass an early rung."""
        return len(self.patient) < FEWEST_PATIENT

    @property
    def binding_limit(self) -> str:
        """The name of the limit to raise for more trials."""
        settings = self.result.settings
        if settings["n_trials"] and len(self.trials) >= settings["n_trials"]:
            return "n_trials"
        timed_out = settings["timeout"] and (not settings["budget"] or self.result.used < 0.9 * settings["budget"])
        return "timeout" if timed_out else "budget"

    @cached_property
    def axes(self) -> list[Axis]:
        """The parameters that vary."""
        return axes_of(self.result.settings["space"], self.trials)

    @cached_property
    def stretches(self) -> list[Stretch]:
        """The runs' spans in order of starting. Workers are not recorded, so each takes the first one that is free."""
        spans = sorted(((span, run) for run in self.runs for span in run.spans), key=lambda pair: pair[0])
        busy: list[tuple[float, int]] = []
        free: list[int] = []
        placed = []
        for (start, end), run in spans:
            while busy and busy[0][0] <= start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            worker = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (end, worker))
            placed.append(Stretch(start, end, worker, run))
        return placed

    @cached_property
    def tables(self) -> list[RungTable]:
        """The rungs that decide, lowest first."""
        judgments: dict[tuple[int, float], list[Judgment]] = defaultdict(list)
        for trial in self.trials:
            group = self.ladder(trial).group
            for judgment in trial.rungs:
                judgments[group, judgment.rung].append(judgment)
        tables: dict[tuple[int, float], RungTable] = {}
        for bracket, ladder in enumerate(self.result.ladders):
            for level, next_level in pairwise(ladder.rungs):
                key = ladder.group, level
                if key not in tables:
                    lesson = self.result.lesson_at(ladder, level)
                    losses = list(map(lesson.key_of, judgments[key]))
                    tables[key] = RungTable(level, lesson.eta or ladder.eta, next_level, judgments[key], losses)
                tables[key].brackets.append(bracket)
        return sorted(tables.values(), key=lambda table: table.level)

    def loss_at(self, trial: TrialRecord, level: float) -> float | None:
        """The score that a rung at `level` took or would have taken, if known, turned so that lower is better."""
        for judgment in trial.rungs:
            if judgment.rung == level:
                return self.sign * judgment.score
        # No rung judged it there, so score its curve up to its first report from `level` on.
        count = bisect_left(trial.resources, level * REACH) + 1
        if not self.score or count > len(trial.resources):
            return None
        resources = trial.resources[:count]
        samples = {i: trial.samples[at] for i, at in enumerate(resources) if at in trial.samples}
        return self.sign * self.score.of(Curve(resources, list(trial.values[:count]), samples), self.sign)
