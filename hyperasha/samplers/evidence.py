"""Scores from different rungs, put on one scale for a model."""

import math
from statistics import NormalDist

import numpy as np

from hyperasha.samplers.gaussian_process import Array

AGREEMENT = 0.8  # the correlation assumed between scores whose resources differ threefold
FAILED_MERIT = -1.0  # a failure is worse than most trials, but may be bad luck


def merits(losses: list[dict[float, float] | None]) -> tuple[Array, Array]:
    """Each trial's merit at its highest rung, and that rung's depth: its log distance below the highest of all.

    `losses` holds each trial's loss by rung, or None if it failed. A merit is a normal score of the rank,
    so heavy tails and diverged runs don't matter. Only the better trials reach a higher rung, so its
    normal scores are placed where the earlier merits of those trials lead one to expect them.
    """
    tables: dict[float, dict[int, float]] = {}
    for trial, own in enumerate(losses):
        for level, loss in (own or {}).items():
            tables.setdefault(level, {})[trial] = loss
    merit, depth = np.full(len(losses), FAILED_MERIT), np.zeros(len(losses))
    mean, variance = np.zeros(len(losses)), np.ones(len(losses))
    levels = sorted(level for level, table in tables.items() if len(set(table.values())) > 1)
    for previous, level in zip([*levels[:1], *levels], levels, strict=False):
        agreement = AGREEMENT ** math.log(level / previous, 3)
        mean *= agreement
        variance = 1 - agreement**2 * (1 - variance)
        trials = np.fromiter(tables[level], dtype=int)
        spread = math.sqrt(mean[trials].var() + variance[trials].mean() * (1 - 1 / len(trials)))
        mean[trials] = mean[trials].mean() - spread * _normal_scores(np.array(list(tables[level].values())))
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
