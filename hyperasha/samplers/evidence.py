"""Scores from different rungs, put on one scale for a model."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from hyperasha.models.linear import Array
from hyperasha.records import Observation

AGREEMENT = 0.85  # the correlation assumed between scores whose resources differ threefold
FAILED_MERIT = -1.0  # a failure is worse than most trials, but may be bad luck


class Evidence:
    """What a model has been told: for each trial its loss by rung, or None if it failed."""

    def __init__(self) -> None:
        self.losses: dict[int, dict[float, float] | None] = {}
        self.seen = 0  # the number of trials read, including those forgotten since
        self.lowest_rung = math.inf
        self._observations_read = 0

    def read(self, observations: Sequence[Observation], mode: str) -> None:
        """Take in the observations that are new."""
        for trial, resource, score in observations[self._observations_read :]:
            self.seen += trial not in self.losses
            own = self.losses.setdefault(trial, {})
            if score is None:
                self.losses[trial] = None
            elif own is not None:
                own[resource] = score if mode == "min" else -score
                self.lowest_rung = min(self.lowest_rung, resource)
        self._observations_read = len(observations)

    def select_training_set(self, count: int) -> tuple[list[int], Array, Array, Array]:
        """Up to `count` trials for the model to learn from, with their merits, depths and highest rungs.

        A model of all trials would slow down as the search grows. So it gets the best and the newest, two new ones for
        each good one. Ranking would slow down too, so only four times `count` trials are remembered.
        """
        trials, losses = list(self.losses), list(self.losses.values())
        merit, depths = merits(losses)
        ranks = np.argsort(np.argsort(depths / 3 - merit, kind="stable"))
        order = np.argsort(np.minimum(2 * ranks, np.arange(len(trials))[::-1]), kind="stable").tolist()
        for forgotten in order[4 * count :]:
            del self.losses[trials[forgotten]]
        kept = sorted(order[:count])
        reached = np.array([max(losses[i] or [math.inf]) for i in kept])
        return [trials[i] for i in kept], merit[kept], depths[kept], reached


def merits(losses: list[dict[float, float] | None]) -> tuple[Array, Array]:
    """Each trial's merit at its highest rung, and that rung's depth: its log distance below the highest of all.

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
    for previous, level in zip([*levels[:1], *levels], levels, strict=False):
        agreement = AGREEMENT ** math.log(level / previous, 3)
        mean *= agreement
        variance = 1 - agreement**2 * (1 - variance)
        trials = np.fromiter(losses_by_rung[level], dtype=int)
        spread = math.sqrt(mean[trials].var() + variance[trials].mean() * (1 - 1 / len(trials)))
        mean[trials] = mean[trials].mean() - spread * _normal_scores(np.array(list(losses_by_rung[level].values())))
        merit[trials], variance[trials], depth[trials] = mean[trials], 0, math.log(levels[-1] / level)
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
