"""Judging a configuration on several tasks and seeds.

It earns them in *stages*: one short run, then more tasks, then longer runs, then more seeds. A stage is a rung whose
level is its share of what a winner costs, times `max_resource`.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from brackets.checks import hint, number, one_of, whole
from brackets.ladder import Ladder, Resource, reached
from brackets.schedule import ETA, LONGEST_GRACE
from brackets.summaries import AGGREGATES

#: The scores of a task that count as 0 and as 1.
Scale = tuple[float, float]

USUAL_SHARE, OUTLIER = 0.8, 3  # a score this many times as far from the best as that share of all has diverged
FARTHEST = 1e12  # on a scale


@dataclass(frozen=True)
class Across:
    """Judge each configuration on several tasks and seeds. A run finds its own in `trial.task` and `trial.seed`.

    Parameters
    ----------
    tasks
        Names or numbers of environments, data sets or folds. Every configuration begins on the first.
    seeds
        How many seeds a fully trained configuration has on each task.
    normalize
        Each task's ``(worst, best)`` scores. By default they are learned from the search.
    aggregate : {"mean", "median", "iqm", "worst"}
        How the tasks' normalised scores become one.
    """

    tasks: Sequence[Any] | None = None
    seeds: int = 1
    normalize: Mapping[Any, tuple[float, float]] | None = field(default=None, hash=False)
    aggregate: str = "mean"

    def __post_init__(self) -> None:
        object.__setattr__(self, "seeds", whole("seeds", self.seeds, 1))
        one_of("aggregate", self.aggregate, AGGREGATES)
        if self.tasks is not None:
            object.__setattr__(self, "tasks", _checked_tasks(self.tasks))
        if self.normalize is not None:
            object.__setattr__(self, "normalize", _checked_ends(self.normalize, self.names))

    @property
    def names(self) -> Sequence[Any]:
        """The tasks, or a single None."""
        return self.tasks or (None,)

    @property
    def runs(self) -> int:
        """How many runs a fully trained configuration has. They take the tasks in turn."""
        return len(self.names) * self.seeds

    def fixed_scales(self, mode: str) -> list[Scale | None] | None:
        """Each task's scale, unless those are to be learned."""
        if self.normalize is None:
            return [(0, 1)] if len(self.names) == 1 else None
        for task, (worst, best) in self.normalize.items():
            if (best > worst) != (mode == "max"):
                raise ValueError(
                    f"normalize[{task!r}] must be (worst, best), so under mode={mode!r} the "
                    f"{'lower' if mode == 'max' else 'higher'} score comes first, got {(worst, best)}"
                )
        return [(min(ends), max(ends)) for ends in self.normalize.values()]


def _checked_tasks(given: Any) -> tuple[Any, ...]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"tasks must be a list of names or numbers, got {given!r:.80}")
    tasks = tuple(task.item() if hasattr(task, "item") and not getattr(task, "ndim", 0) else task for task in given)
    if not all(isinstance(task, Hashable) for task in tasks):
        raise TypeError(f"tasks must be names or numbers that the objective looks up, got {tasks!r:.80}")
    if not tasks or len(set(tasks)) < len(tasks):
        raise ValueError(f"tasks must hold at least one task, and none twice, got {tasks!r:.80}")
    return tasks


def _checked_ends(given: Any, tasks: Sequence[Any]) -> dict[Any, tuple[float, float]]:
    if not isinstance(given, Mapping):
        raise TypeError(f"normalize must map each task to its (worst, best) scores, got {given!r:.80}")
    ends = {}
    for task in tasks:
        if task not in given:
            raise ValueError(f"normalize lacks the task {task!r}{hint(task, map(str, given))}")
        pair = given[task]
        if isinstance(pair, str) or not isinstance(pair, Iterable) or len(set(pair)) != 2 or len(list(pair)) != 2:
            raise ValueError(f"normalize[{task!r}] must be two different scores, (worst, best), got {pair!r:.80}")
        worst, best = (number(f"normalize[{task!r}]", end) for end in pair)
        ends[task] = worst, best
    return ends


class Stage(NamedTuple):
    """At the rung `level`, a configuration's first `runs` have each been trained to `resource`."""

    level: Resource
    runs: int
    resource: Resource


def staged(
    ladders: Sequence[Ladder], across: Across, can_wait: bool, is_tight: bool, may_add_bracket: bool
) -> tuple[list[Ladder], list[Stage]]:
    """The ladders of whole configurations, and their stages, from the ladders of single runs.

    The other tasks join at about a third of a training. Unless runs `can_wait` there in a checkpoint, those that go on
    begin again; or, where the budget `is_tight`, the others join only at the end. The most patient bracket is a hedge
    against a first task that misleads: it judges nobody on that alone.
    """
    tasks, end = len(across.names), ladders[0].rungs[-1]
    every = sorted({resource for ladder in ladders for resource in ladder.rungs})
    # Two ladders may round one rung differently.
    resources = [low for low, high in pairwise([*every, math.inf]) if not reached(low, high)]
    ladders = [
        replace(one, rungs=tuple(resources[bisect_left(resources, rung)] for rung in one.rungs)) for one in ladders
    ]
    later = [resource for resource in resources if resource >= max(ladder.rungs[0] for ladder in ladders)]
    turn = min(later, key=lambda resource: abs(math.log(resource / end / LONGEST_GRACE)))
    if tasks == 1 or (is_tight and not can_wait):
        turn = end
    steps = [
        *((1, resource) for resource in resources if resource <= turn),
        *((count, turn) for count in _counts_up_to(tasks)),
        *((tasks, resource) for resource in resources if resource > turn and (can_wait or resource == end)),
        *((tasks * count, end) for count in _counts_up_to(across.seeds)),
    ]
    costs = [runs * resource + (tasks * turn if resource > turn and not can_wait else 0) for runs, resource in steps]
    levels = [*(_level(cost / costs[-1] * end, end) for cost in costs[:-1]), end]
    stages = [Stage(level, *step) for level, step in zip(levels, steps, strict=True)]
    if may_add_bracket and tasks > 1 and len(ladders) == 1:
        ladders = [*ladders, *ladders]
    patient = max(range(len(ladders)), key=lambda i: (ladders[i].rungs[0], i))

    def rungs(bracket: int, ladder: Ladder) -> Iterable[float]:
        fewest = 2 if bracket == patient and len(ladders) > 1 and tasks > 1 else 1
        return (s.level for s in stages if s.runs >= fewest and (s.resource in ladder.rungs or s.resource == turn))

    return [Ladder(tuple(rungs(i, ladder)), ladder.eta, ladder.group) for i, ladder in enumerate(ladders)], stages


def _counts_up_to(total: int) -> list[int]:
    """Counts above 1 that grow about threefold."""
    steps = max(1, round(math.log(total, ETA)))
    return [round(total ** (step / steps)) for step in range(1, steps + 1) if total > 1]


def _level(exact: float, like: float) -> float:
    level = float(f"{exact:.12g}")
    return int(level) if isinstance(like, int) and level.is_integer() else level


def learned_scale(scores: Sequence[float], sign: int) -> Scale | None:
    """From the best score to the worst, but for those that have diverged."""
    if not scores:
        return None
    losses = sorted(sign * score for score in scores)
    usual = losses[int(USUAL_SHARE * (len(losses) - 1))] - losses[0]
    worst = min(losses[-1], losses[0] + OUTLIER * usual) if usual else losses[-1]
    return min(sign * losses[0], sign * worst), max(sign * losses[0], sign * worst)


def normalised(score: float, scale: Scale | None) -> float:
    """A score's place on its task's scale. Where that has no width yet, only the side counts."""
    low, high = scale or (score, score)
    if low == high:
        return 0.5 + (score > high) / 2 - (score < low) / 2
    return min(max((score / 2 - low / 2) / (high / 2 - low / 2), -FARTHEST), FARTHEST)  # halved against overflow
