"""Choosing among candidate points by a model's upper confidence bound."""

import math
from collections.abc import Callable

import numpy as np

from hyperasha.models.gaussian_process import Posterior
from hyperasha.models.linear import Array
from hyperasha.samplers.base import SearchView
from hyperasha.samplers.features import Features
from hyperasha.space import Config

OPTIMISM = 4.5  # the mean number of standard deviations in the confidence bound; each proposal draws its own
OPTIMISM_PER_TRUST = 0.55  # in logs. Where the first rung can be trusted, a poor proposal costs little.
CANDIDATES = 120  # of each kind: anywhere, near the best trials, and near the best candidates


def _optimism(search: SearchView) -> float:
    return OPTIMISM * math.exp(OPTIMISM_PER_TRUST * search.trust[min(search.trust)]) if search.trust else OPTIMISM


def candidates_near(
    leaders: Array,
    posterior: Posterior,
    features: Features,
    lengths: Array,
    search: SearchView,
    penalties: Callable[[Array], Array],
) -> Array:
    """Points among which to choose: random ones, those near the leaders, and those near the best of both."""
    rng = search.rng
    first = np.vstack([rng.random((CANDIDATES, leaders.shape[1])), neighbours(leaders, lengths, rng)])
    means, variances, _ = posterior.predict(features.of(first))
    best = first[np.argsort(-_bounds(means - penalties(first), variances, _optimism(search)), kind="stable")[:10]]
    return np.vstack([first, neighbours(best, lengths, rng)])


def neighbours(centres: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """Half take a small step in every parameter, and half draw a few parameters afresh. Both reach the edges."""
    shape = (CANDIDATES, centres.shape[1])
    starts = centres[rng.integers(len(centres), size=CANDIDATES)]
    stepped = starts + rng.normal(size=shape) * np.minimum(lengths, 1) * rng.uniform(0.1, 0.6, (CANDIDATES, 1))
    redrawn = np.where(rng.random(shape) < max(1.5 / shape[1], 0.15), rng.uniform(-0.15, 1.15, shape), starts)
    return np.asarray(np.clip(np.where(rng.random((CANDIDATES, 1)) < 0.5, stepped, redrawn), 0, 1))


def choose(
    count: int,
    candidates: Array,
    posterior: Posterior,
    features: Features,
    search: SearchView,
    bonus: Array,
    daring: float = 1,
) -> list[Config]:
    """The candidates with the best bounds. Each choice narrows the bounds around it, which spreads the batch."""
    rows = features.of(candidates)
    means, variances, loadings = posterior.predict(rows)
    means = means + bonus
    chosen: list[Config] = []
    for optimism in search.rng.exponential(daring * _optimism(search), count).tolist():
        for index in np.argsort(-_bounds(means, variances, optimism), kind="stable").tolist():
            if means[index] == -np.inf:
                return chosen
            means[index] = -np.inf
            if search.is_new(config := features.config(candidates[index])):
                chosen.append(config)
                variances, loadings = posterior.narrow(rows, variances, loadings, index)
                break
    return chosen


def _bounds(means: Array, variances: Array, optimism: float) -> Array:
    return np.asarray(means + optimism * np.sqrt(np.maximum(variances, 0)))
