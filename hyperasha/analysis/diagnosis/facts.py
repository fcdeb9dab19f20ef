"""What several checks and pictures derive from a result, worked out once."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from brackets import Judgment, Last, Status
from brackets.ladder import REACH, Ladder
from brackets.scores import BUILT_IN, Curve, Score
from hyperasha.analysis.diagnosis.axes import Axis, axes_of
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.records import TrialRecord

LEADERS = 5


@dataclass
class Table:
    """The latest judgments at one rung below `max_resource`, of all the brackets that share it."""

    level: float
    eta: float
    next_level: float
    brackets: list[int] = field(default_factory=list)  # those that can stop a trial here
    judgments: list[Judgment] = field(default_factory=list)


class Stretch(NamedTuple):
    """A time for which a run held a worker."""

    start: float
    end: float
    worker: int
    run: TrialRecord


class Facts:
    """A result, seen from the angles that the checks need."""

    def __init__(self, result: Snapshot) -> None:
        self.result = result
        self.trials = result.trials
        self.sign = result.sign
        self.schedule = result.settings["schedule"]
        self.runs = result.runs
        current = [*result.trials, *(run for f in result.finalists for run in (*f.runs, *f.tests))]
        self.running = sum(run.status is Status.RUNNING for run in current)
        #: The trials that have a score, best first.
        self.ranked = result.shortlist(len(result.trials))
        self.completed = [trial for trial in self.ranked if trial.status is Status.COMPLETED]
        self.leaders = self.completed[:LEADERS]
        settings = dict(result.settings["score"])
        kind = BUILT_IN.get(settings.pop("name"))
        #: None if the search was scored by the user's function, which a diagnosis never calls.
        self.score: Score | None = kind(**settings) if kind else None

    def ladder(self, trial: TrialRecord) -> Ladder:
        """The ladder of a trial's bracket."""
        return self.result.ladders[trial.bracket or 0]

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
    def tables(self) -> list[Table]:
        """The rungs that decide, lowest first."""
        judgments: dict[tuple[int, float], list[Judgment]] = defaultdict(list)
        for trial in self.trials:
            group = self.ladder(trial).group
            for judgment in trial.rungs:
                judgments[group, judgment.rung].append(judgment)
        tables: dict[tuple[int, float], Table] = {}
        for bracket, ladder in enumerate(self.result.ladders):
            for level, next_level in zip(ladder.rungs, ladder.rungs[1:], strict=False):
                key = ladder.group, level
                tables.setdefault(key, Table(level, ladder.eta, next_level, [], judgments[key])).brackets.append(
                    bracket
                )
        return sorted(tables.values(), key=lambda table: table.level)

    def loss_at(self, trial: TrialRecord, level: float) -> float | None:
        """The score that a rung at `level` took or would have taken, turned so that lower is better."""
        if self.score:
            for judgment in trial.rungs:
                if judgment.rung == level:
                    return self.sign * judgment.score
        score = self.score_from_curve(trial, level)
        return None if score is None else self.sign * score

    def score_from_curve(self, trial: TrialRecord, level: float) -> float | None:
        """A trial's score at its first report from `level` on, if it has one."""
        count = bisect_left(trial.resources, level * REACH) + 1
        if count > len(trial.resources):
            return None
        resources = trial.resources[:count]
        samples = {i: trial.samples[at] for i, at in enumerate(resources) if at in trial.samples}
        return (self.score or Last()).of(Curve(resources, list(trial.values[:count]), samples), self.sign)
