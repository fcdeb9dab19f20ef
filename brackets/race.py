"""The seed race: which finalist runs on which retraining seed, and who wins."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from brackets.checks import one_of, whole
from brackets.scores import mean
from brackets.summaries import STATISTICS, Row, summary

# One finalist's losses on the shared seeds, in seed order. None stands for a failed run.
Losses = Sequence[Row | None]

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
        How many further seeds the winner alone gets, for `Result.estimate`; or a list of those seeds.
    baselines
        Configurations by name, to train on the same test seeds, for `Result.comparisons`.
    statistic : {"mean", "median", "iqm"}
        What the race, the shortlist and the estimate make of the seeds' scores.
    """

    top: int | None = None
    seeds: int | None = None
    test_seeds: int | Sequence[int] = 3
    baselines: Mapping[str, Mapping[str, Any]] | None = field(default=None, hash=False)
    statistic: str = "mean"

    def __post_init__(self) -> None:
        for name in ("top", "seeds"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), 1))
        object.__setattr__(self, "test_seeds", _checked_seeds(self.test_seeds))
        object.__setattr__(self, "baselines", _checked_baselines(self.baselines))
        one_of("statistic", self.statistic, STATISTICS)
        if self.baselines and not self.test_count:
            raise ValueError("baselines are trained on the test seeds, so test_seeds must not be 0")

    @property
    def listed_seeds(self) -> tuple[int, ...]:
        """The test seeds, if they were given one by one."""
        return () if isinstance(self.test_seeds, int) else tuple(self.test_seeds)

    @property
    def test_count(self) -> int:
        """How many test seeds there are."""
        return self.test_seeds if isinstance(self.test_seeds, int) else len(self.test_seeds)

    @property
    def test_runs(self) -> int:
        """The trainings on the test seeds, of the winner and the baselines."""
        return self.test_count * (1 + len(self.baselines or ()))

    @property
    def sizes_itself(self) -> bool:
        """Whether the size of the race is left to the search."""
        return self.top is None and self.seeds is None

    def race(self, trainings: float) -> "Race":
        """The race that fits a budget of this many full trainings."""
        if self.seeds is not None:
            top = self.top or DEFAULT_TOP
            return Race(top, top * self.seeds, fixed=True)
        spare = trainings - self.test_runs
        if self.top is None and spare < FEWEST_TRAININGS:
            return Race(1, 0, fixed=False)
        # A small budget gives up to a third, so that two finalists get two seeds each.
        runs = UNBUDGETED_RUNS if math.isinf(spare) else int(max(spare * RACE_SHARE, min(spare / 3, 4)) + 1e-9)
        # Even a small race has more than two finalists, as soon as the best two of them can get a second seed.
        top = self.top or min(max(2, min(math.ceil(runs / 2), 4), round(runs / RUNS_PER_FINALIST)), MOST_FINALISTS)
        return Race(top, max(top, min(runs, 8 * top)), fixed=False)


def _checked_seeds(given: object) -> int | tuple[int, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return whole("test_seeds", given, 0)
    seeds = tuple(whole("each of test_seeds", seed, 0) for seed in given)
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"test_seeds must hold no seed twice, got {list(seeds)}")
    return seeds


def _checked_baselines(given: object) -> dict[str, dict[str, Any]] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(type(k) is str and isinstance(v, Mapping) for k, v in given.items()):
        raise TypeError(f"baselines must map names to configurations, as in {{'default': {{...}}}}, got {given!r:.80}")
    return {name: dict(config) for name, config in given.items()} or None


@dataclass(frozen=True)
class Race:
    """`top` finalists share at most `runs` full trainings.

    Unless `fixed`, this is sequential halving over seeds (Karnin et al., 2013), in which finalists that
    are clearly behind leave early. It is a function of the results alone, so timing changes nothing.
    """

    top: int
    runs: int
    fixed: bool
    statistic: str = "mean"  # a kind of `summary`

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
            alive = _survivors({finalist: losses[finalist][:seeds] for finalist in alive}, self.statistic)
        return counts


def ranking(losses: Sequence[Losses], statistic: str = "mean") -> list[int]:
    """Finalists from best to worst: by failures, then by statistic. Those that failed on every seed come last.

    Finalists may have had different numbers of seeds, and means over different seeds don't compare. So one
    with fewer seeds stands behind every other that is as good on the seeds that both have had.
    """
    order: list[int] = []
    for count in sorted(set(map(len, losses)), reverse=True):
        merits = [_merit(own[:count], statistic) for own in losses]
        newcomers = sorted((i for i, own in enumerate(losses) if len(own) == count), key=merits.__getitem__)
        merged: list[int] = []  # from the worst
        for placed in reversed(order):
            while newcomers and merits[newcomers[-1]] >= merits[placed]:
                merged.append(newcomers.pop())
            merged.append(placed)
        order = newcomers + merged[::-1]
    return sorted(order, key=lambda i: bool(losses[i]) and all(loss is None for loss in losses[i]))


def _merit(losses: Losses, statistic: str) -> tuple[int, float]:
    finite = [loss for loss in losses if loss is not None]
    return len(losses) - len(finite), summary(finite, statistic) if finite else math.inf


def _survivors(losses: dict[int, Losses], statistic: str) -> list[int]:
    """The better half, at least two, less those that are clearly behind the leader."""
    order = sorted(losses, key=lambda finalist: _merit(losses[finalist], statistic))
    leader, rivals = losses[order[0]], order[1 : max(2, math.ceil(len(order) / 2))]
    return [order[0], *(rival for rival in rivals if not _clearly_behind(losses[rival], leader, statistic))]


def paired_gaps(losses: Losses, leader: Losses, statistic: str) -> list[float]:
    """How far a finalist is behind the leader on each seed that both finished."""
    return [summary([a], statistic) - summary([b], statistic) for a, b in zip(losses, leader, strict=False) if a and b]


def _clearly_behind(losses: Losses, leader: Losses, statistic: str) -> bool:
    gaps = paired_gaps(losses, leader, statistic)
    return len(gaps) >= 4 and mean(gaps) >= CLEAR_GAP * statistics.stdev(gaps) / math.sqrt(len(gaps))
