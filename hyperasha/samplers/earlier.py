"""What earlier searches say about a space, and how far this search's own trials bear that out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from brackets.lessons import USUAL_AGREEMENT
from hyperasha.models.gaussian_process import GaussianProcess
from hyperasha.models.linear import Array, product
from hyperasha.samplers.features import Features
from hyperasha.samplers.training_set import merits, standardised

TRAINING_SET_SIZE = 200
LEADERS = 30
FITS = 3
# Before any trial has a score: the merit that one unit of an earlier search's merit promises, and the weight of that
# belief, in trials.
USUAL_BELIEF, PRIOR_TRIALS = 0.8, 1.5
TESTED = 12  # in the same unit: so much evidence has put a belief to the test


@dataclass(frozen=True)
class EarlierSearch:
    """Its trials, in the terms of the present space.

    Attributes
    ----------
    units
        For each trial, the place of each parameter that both searches have. It may lie outside the unit interval.
    losses
        For each trial, its loss by share of a full training; None if it failed.
    trust, lessons
        By share of a full training: how far a rung there was trusted; and its agreement, with the weight of a trend.
    """

    units: list[dict[str, float]]
    losses: list[dict[float, float] | None]
    trust: Mapping[float, float]
    lessons: Mapping[float, tuple[float, float]]


class _Model:
    """The merit that one earlier search expects of each point. A parameter that it lacks makes no difference."""

    def __init__(self, earlier: EarlierSearch, features: Features) -> None:
        merit, depths = merits(earlier.losses, earlier.trust)
        order = np.argsort(depths / 3 - merit, kind="stable")
        best, rest = order[: TRAINING_SET_SIZE // 2], order[TRAINING_SET_SIZE // 2 :]
        kept = np.r_[best, rest[:: len(rest) // len(best) + 1]]
        points = np.array([[earlier.units[i].get(name, 0.5) for name in features.names] for i in kept])
        self._features = features
        self._is_known = np.array([any(name in units for units in earlier.units) for name in features.names])
        process, known = (
            GaussianProcess(features.owners),
            (features.of(points), depths[kept], standardised(merit[kept])),
        )
        for _ in range(FITS):
            process.fit(*known)
        self._posterior = process.posterior(*known)
        self._leaders = points[:LEADERS].clip(0, 1)

    def merit(self, points: Array) -> Array:
        return self._posterior.predict(self._features.of(np.where(self._is_known, points, 0.5)))[0]

    def leaders(self, rng: np.random.Generator) -> Array:
        return np.where(self._is_known, self._leaders, rng.random(self._leaders.shape))


class Guide:
    """A weighted sum of the earlier searches' models. The weights are a regression of this search's merits on them."""

    def __init__(self, searches: Sequence[EarlierSearch], features: Features) -> None:
        self._models = [_Model(search, features) for search in searches]
        self._usual = self._weights = np.full(len(searches), USUAL_BELIEF / len(searches))
        self.is_tested = False

    @property
    def belief(self) -> float:
        """From 0, where the earlier searches have proved useless, to about 1."""
        return float(self._weights.sum())

    def learn(self, points: Array, merit: Array) -> None:
        """Weigh the earlier searches by these trials of the present one."""
        expected = np.column_stack([model.merit(points) for model in self._models]).astype(float)
        expected -= expected.mean(axis=0)
        matrix = product(expected.T, expected) + PRIOR_TRIALS * np.eye(len(self._models))
        self.is_tested = bool(matrix.diagonal().min() >= TESTED)
        self._weights = np.linalg.solve(matrix, product(expected.T, merit) + PRIOR_TRIALS * self._usual).clip(0)

    def merit(self, points: Array) -> Array:
        return product(np.column_stack([model.merit(points) for model in self._models]), self._weights)

    def leaders(self, rng: np.random.Generator) -> Array:
        """The earlier searches' best points, best first. Those of a search that is believed less come later."""
        leaders = [model.leaders(rng) for model in self._models]
        turns = [
            np.arange(1, len(own) + 1) / (weight + 1e-9) for own, weight in zip(leaders, self._weights, strict=True)
        ]
        return np.vstack(leaders)[np.argsort(np.concatenate(turns), kind="stable")]


def rung_prior(searches: Sequence[EarlierSearch], share: float) -> tuple[float, float] | None:
    """The agreement and the trend's weight that earlier searches found near this share of a full training.

    Only doubt carries over. A rung that told good configurations from poor ones may not tell the good ones apart, and
    those are what a warm start tries.
    """
    nearest = [
        search.lessons[min(near, key=lambda own: abs(np.log(own / share)))]
        for search in searches
        if (near := [own for own in search.lessons if 0.5 < own / share < 2])
    ]
    if not nearest:
        return None
    agreement, weight = np.mean(nearest, axis=0).tolist()
    return min(agreement, USUAL_AGREEMENT), weight
