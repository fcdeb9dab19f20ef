"""The seed race: which finalist runs on which retraining seed, and who wins."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from brackets.checks import whole
from brackets.scores import mean

# One finalist's losses on the shared seeds, in seed order. None stands for a failed run.
Losses = Sequence[float | None]

RACE_SHARE = 0.2
FEWEST_TRAININGS = 12  # with fewer, the search makes better use of the runs than a race would
RUNS_PER_FINALIST = 3
DEFAULT_TOP = 3
UNBUDGETED_RUNS = 16
MOST_FINALISTS = 16
CLEAR_GAP = 3.0  # standard errors behind the leader at which a finalist leaves the race


@dataclass(frozen=True)
class Retrain:
    """Train the shortlist again on fresh seeds, then test the winner on more.

    Parameters
    ----------
    top
        How many configurations are retrained. Default: as many as the budget supports.
    seeds
        How many seeds each gets. Default: a race, which spends seeds where the winner is in doubt.
    test_seeds
        How many further seeds the winner alone gets, for `Result.estimate`.
    """

    top: int | None = None
    seeds: int | None = None
    test_seeds: int = 3

    def __post_init__(self) -> None:
        for name in ("top", "seeds"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), 1))
        object.__setattr__(self, "test_seeds", whole("test_seeds", self.test_seeds, 0))

    @property
    def sizes_itself(self) -> bool:
        """Whether the size of the race is left to the search."""
        return self.top is None and self.seeds is None

    def race(self, trainings: float) -> "Race":
        """The race that fits a budget of this many full trainings."""
        if self.seeds is not None:
            top = self.top or DEFAULT_TOP
            return Race(top, top * self.seeds, fixed=True)
        spare = trainings - self.test_seeds
        if self.top is None and spare < FEWEST_TRAININGS:
            return Race(1, 0, fixed=False)
        # A small budget gives up to a third, so that two finalists get two seeds each.
        runs = UNBUDGETED_RUNS if math.isinf(spare) else int(max(spare * RACE_SHARE, min(spare / 3, 4)) + 1e-9)
        # Even a small race has more than two finalists, as soon as the best two of them can get a second seed.
        top = self.top or min(max(2, min(math.ceil(runs / 2), 4), round(runs / RUNS_PER_FINALIST)), MOST_FINALISTS)
        return Race(top, max(top, min(runs, 8 * top)), fixed=False)


@dataclass(frozen=True)
class Race:
    """`top` finalists share at most `runs` full trainings.

    Unless `fixed`, this is sequential halving over seeds (Karnin et al., 2013), in which finalists that
    are clearly behind leave early. It is a function of the results alone, so timing changes nothing.
    """

    top: int
    runs: int
    fixed: bool

    def wanted(self, losses: Sequence[Losses]) -> list[int]:
        """How many seeds each finalist should have had by the end of the current heat."""
        if self.fixed:
            return [self.runs // self.top] * len(losses)
        counts = [0] * len(losses)
        alive = list(range(len(losses)))
        while len(alive) > 1 and (left := self.runs - sum(counts)) >= len(alive):
            heats = math.ceil(math.log2(len(alive)))
            seeds = counts[alive[0]] + min(max(1, left // heats // len(alive)), max(2, counts[alive[0]]))
            for finalist in alive:
                counts[finalist] = seeds
            if any(len(losses[finalist]) < seeds for finalist in alive):
                break
            alive = _survivors({finalist: losses[finalist][:seeds] for finalist in alive})
        return counts


def ranking(losses: Sequence[Losses]) -> list[int]:
    """Finalists from best to worst: by failures, then by mean. Those that failed on every seed come last.

    Finalists may have had different numbers of seeds, and means over different seeds don't compare. So one
    with fewer seeds stands behind every other that is as good on the seeds that both have had.
    """
    order: list[int] = []
    for count in sorted(set(map(len, losses)), reverse=True):
        merits = [_merit(own[:count]) for own in losses]
        newcomers = sorted((i for i, own in enumerate(losses) if len(own) == count), key=merits.__getitem__)
        merged: list[int] = []  # from the worst
        for placed in reversed(order):
            while newcomers and merits[newcomers[-1]] >= merits[placed]:
                merged.append(newcomers.pop())
            merged.append(placed)
        order = newcomers + merged[::-1]
    return sorted(order, key=lambda i: bool(losses[i]) and all(loss is None for loss in losses[i]))


def _merit(losses: Losses) -> tuple[int, float]:
    finite = [loss for loss in losses if loss is not None]
    return len(losses) - len(finite), mean(finite) if finite else math.inf


def _survivors(losses: dict[int, Losses]) -> list[int]:
    """The better half, at least two, less those that are clearly behind the leader."""
    order = sorted(losses, key=lambda finalist: _merit(losses[finalist]))
    leader, rivals = losses[order[0]], order[1 : max(2, math.ceil(len(order) / 2))]
    return [order[0], *(rival for rival in rivals if not _clearly_behind(losses[rival], leader))]


def paired_gaps(losses: Losses, leader: Losses) -> list[float]:
    """How far a finalist is behind the leader on each seed that both finished."""
    return [a - b for a, b in zip(losses, leader, strict=False) if a is not None and b is not None]


def _clearly_behind(losses: Losses, leader: Losses) -> bool:
    gaps = paired_gaps(losses, leader)
    return len(gaps) >= 4 and mean(gaps) >= CLEAR_GAP * statistics.stdev(gaps) / math.sqrt(len(gaps))
