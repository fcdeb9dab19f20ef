"""Scores from different rungs, put on one scale for a model."""

import math
from collections.abc import Mapping
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from hyperasha.models.linear import Array
from hyperasha.records import Observation
from hyperasha.samplers.base import SearchView

AGREEMENT = 0.85  # the correlation assumed between scores whose resources differ threefold
STRETCH = 0.8  # in logs, per unit of trust
FAILED_MERIT = -1.0  # a failure is worse than most trials, but may be bad luck


class TrainingSet:
    """What a model has been told: for each trial its forecast loss by rung, or None if it failed."""

    def __init__(self) -> None:
        self.losses: dict[int, dict[float, float] | None] = {}
        self.seen = 0  # the number of trials read, including those forgotten since
        self.lowest_rung = math.inf
        self._observations_read = 0
        self._scores: dict[int, list[Observation]] = {}
        self._trust: Mapping[float, float] = {}

    def read(self, search: SearchView) -> None:
        """Take in the observations that are new, and the forecasts that have changed."""
        unread = search.observations[self._observations_read :]
        self._observations_read = len(search.observations)
        for seen in unread:
            self.seen += seen.trial not in self.losses
            own = self._scores.setdefault(seen.trial, [])
            if seen.score is None:
                self.losses[seen.trial] = None
            elif self.losses.setdefault(seen.trial, {}) is not None:
                own.append(seen)
                self.lowest_rung = min(self.lowest_rung, seen.resource)
        changed = {seen.trial for seen in unread} if search.trust is self._trust else self.losses
        self._trust, sign = search.trust, 1 if search.mode == "min" else -1
        for trial in changed:
            if self.losses[trial] is not None:
                self.losses[trial] = {seen.resource: sign * search.forecast(seen) for seen in self._scores[trial]}

    def select(self, count: int) -> tuple[list[int], Array, Array, Array]:
        """Up to `count` trials for the model to learn from, with their merits, depths and highest rungs.

        A model of all trials would slow down as the search grows. So it gets the best and the newest, two new ones for
        each good one. Ranking would slow down too, so only four times `count` trials are remembered.
        """
        trials, losses = list(self.losses), list(self.losses.values())
        merit, depths = merits(losses, self._trust)
        ranks = np.argsort(np.argsort(depths / 3 - merit, kind="stable"))
        order = np.argsort(np.minimum(2 * ranks, np.arange(len(trials))[::-1]), kind="stable").tolist()
        for forgotten in order[4 * count :]:
            del self.losses[trials[forgotten]], self._scores[trials[forgotten]]
        kept = sorted(order[:count])
        reached = np.array([max(losses[i] or [math.inf]) for i in kept])
        return [trials[i] for i in kept], merit[kept], depths[kept], reached


def merits(losses: list[dict[float, float] | None], trust: Mapping[float, float]) -> tuple[Array, Array]:
    """Each trial's merit at its highest rung, and that rung's depth: its distance below the highest of all.

    The distance is in log resource, and is stretched above a rung that is not trusted.

    Losses have any scale, and one diverged run would dominate a model of them. So a merit is the trial's rank at its
    rung, turned into a standard normal quantile; higher is better. Only the better trials reach a higher rung, where
    an average rank is therefore a good result. So each rung's quantiles are shifted and scaled to the mean and spread
    that the same trials' earlier merits predict.
    """
    losses_by_rung: dict[float, dict[int, float]] = {}
    for trial, own in enumerate(losses):
        for level, loss in (own or {}).items():
            losses_by_rung.setdefault(level, {})[trial] = loss
    merit, depth = np.full(len(losses), FAILED_MERIT), np.zeros(len(losses))
    mean, variance = np.zeros(len(losses)), np.ones(len(losses))
    levels = sorted(level for level, table in losses_by_rung.items() if len(set(table.values())) > 1)
    # `mean` and `variance` are what is expected of each trial's merit at the rung in hand.
    gaps = [math.log(high / low) * math.exp(-STRETCH * trust.get(low, 0)) for low, high in pairwise(levels)]
    for place, (gap, level) in enumerate(zip([0, *gaps], levels, strict=False)):
        agreement = AGREEMENT ** (gap / math.log(3))
        mean *= agreement
        variance = 1 - agreement**2 * (1 - variance)
        trials = np.fromiter(losses_by_rung[level], dtype=int)
        spread = math.sqrt(mean[trials].var() + variance[trials].mean() * (1 - 1 / len(trials)))
        mean[trials] = mean[trials].mean() - spread * _normal_scores(np.array(list(losses_by_rung[level].values())))
        merit[trials], variance[trials], depth[trials] = mean[trials], 0, sum(gaps[place:])
    # Where all tied, a trial has shown only that it does not fail.
    unranked = [i for i, own in enumerate(losses) if own and own.keys().isdisjoint(levels)]
    merit[unranked] = 0
    depth[unranked] = [abs(math.log(levels[-1] / max(losses[i] or ()))) if levels else 0 for i in unranked]
    return merit, depth


def _normal_scores(values: Array) -> Array:
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
    scores = np.array(list(map(NormalDist().inv_cdf, (ranks / len(values)).tolist())))
    return np.asarray(scores / scores.std())


def standardised(values: Array) -> Array:
    """With a mean of 0, and unless all are equal a standard deviation of 1."""
    return np.asarray((values - values.mean()) / (values.std() or 1))
