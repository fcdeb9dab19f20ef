"""95% intervals over seeds. A few seeds can't tell their own spread, so the search's other runs help."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from brackets.scores import mean
from brackets.summaries import Row, summary
from hyperasha.records import Estimate

FEWEST_DEGREES = 2  # of freedom; with one, an interval is 25 standard errors wide
OWN_DEGREES = 9  # with as many of its own, a configuration borrows none
RUNS_TO_SEE_COLLAPSE = 14  # if a fifth of the seeds collapse, this many show one with a chance of 95%
RESAMPLES = 1000
FEWEST_TO_RESAMPLE = 12  # runs; a bootstrap of fewer is too narrow by itself


@dataclass(frozen=True)
class Spread:
    """What other runs say about one configuration's seeds. All numbers are losses, one for each seed.

    Attributes
    ----------
    own, others
        All runs of this configuration, and those of each rival.
    unseen_drop
        If no run has collapsed although there are signs that some do: how far one would fall.
    may_be_constant
        Whether runs that are all equal show that seeds don't matter.
    bounds
        No run of the search has been outside these.
    """

    own: Sequence[float]
    others: Sequence[Sequence[float]] = ()
    unseen_drop: float = 0
    may_be_constant: bool = True
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def margin(self, seeds: int) -> tuple[float, int]:
        """Half the width of the interval for a mean of this many seeds; or infinity, and how many more are needed."""
        groups = [self.own] if len(self.own) > OWN_DEGREES else [self.own, *filter(None, self.others)]
        degrees = sum(len(group) - 1 for group in groups)
        if (missing := max(FEWEST_DEGREES - degrees, 2 - seeds)) > 0:
            return math.inf, missing
        deviations = [_deviation(group) for group in groups]
        if not any(deviations) and not self.may_be_constant and not self.unseen_drop:
            return math.inf, max(1, RUNS_TO_SEE_COLLAPSE - degrees - 1)
        # Rivals may be steadier than this configuration, so its own spread is the least that counts.
        pooled = math.hypot(*deviations, self.unseen_drop) / math.sqrt(degrees)
        noise = max(pooled, deviations[0] / math.sqrt(max(FEWEST_DEGREES, len(self.own) - 1)))
        return _student(degrees) * noise / math.sqrt(seeds), 0


def _deviation(losses: Sequence[float]) -> float:
    """The root of the summed squares about the mean."""
    return statistics.pstdev(losses) * math.sqrt(len(losses))


def _student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def interval(values: Sequence[float]) -> Estimate | None:
    """The mean with its plain Student's t interval, or None of no values."""
    if not values:
        return None
    centre, count = mean(list(values)), len(values)
    margin = _student(count - 1) * statistics.stdev(values) / math.sqrt(count) if count > 1 else math.inf
    return Estimate(centre, centre - margin, centre + margin, count, more_seeds=int(count == 1))


def estimate(rows: Sequence[Row], kind: str, sign: int, spread: Spread, less: Sequence[Row] = ()) -> Estimate | None:
    """A summary of these seeds' losses as a score, perhaps `less` that of other runs on the same seeds."""
    if not rows:
        return None

    def measure(pick: Callable[[Sequence[Row]], Sequence[Row]]) -> float:
        return summary(pick(rows), kind) - (summary(pick(less), kind) if less else 0)

    centre, (margin, more_seeds) = measure(lambda all_rows: all_rows), spread.margin(len(rows))
    low, high = centre - margin, centre + margin
    if kind != "mean" and len(rows) > FEWEST_DEGREES and not more_seeds:
        below, above = _bootstrap(measure, len(rows), len(rows[0]))
        is_enough = len(rows) * len(rows[0]) >= FEWEST_TO_RESAMPLE and below < above
        low, high = (below, above) if is_enough else (min(low, below), max(high, above))
    if not more_seeds:
        low, high = min(centre, max(low, spread.bounds[0])), max(centre, min(high, spread.bounds[1]))
    low, high = sorted((sign * low + 0, sign * high + 0))
    return Estimate(sign * centre + 0, low, high, len(rows), kind, more_seeds)


def _bootstrap(
    measure: Callable[[Callable[[Sequence[Row]], Sequence[Row]]], float], seeds: int, tasks: int
) -> tuple[float, float]:
    """The stratified bootstrap of Agarwal et al. (2021), which draws each task's seeds apart.

    With few seeds its percentiles are too close, so they are moved out as Student's t would.
    """
    rng, found = random.Random(0), []
    for _ in range(RESAMPLES):
        picks = [rng.choices(range(seeds), k=tasks) for _ in range(seeds)]
        found.append(measure(lambda rows: [[rows[seed][task] for task, seed in enumerate(row)] for row in picks]))  # noqa: B023
    low, *_, high = statistics.quantiles(found, n=40)
    centre, widening = measure(lambda rows: rows), math.sqrt(seeds / (seeds - 1)) * _student(seeds - 1) / 1.96
    return centre - widening * max(0, centre - low), centre + widening * max(0, high - centre)
