"""What a configuration's training takes in seconds, for a search whose limit is time."""

import math

import numpy as np

from hyperasha.models.linear import Array, product
from hyperasha.samplers.base import TimeLeft

THRIFT = 0.5  # at the start: the merit, in standard deviations, that a configuration must promise per e-fold of cost
TOO_SLOW = 100.0  # the penalty for one that could not be trained in full before the time is up
RIDGE = 0.1
SHORTEST = 0.01  # seconds; below this, differences are the clock's noise


class Costs:
    """A linear model of the log seconds. Widths, depths and batch sizes multiply a step's cost, which it suits."""

    def __init__(self, features: Array, seconds: list[float]) -> None:
        logs = np.log(np.maximum(seconds, SHORTEST))
        self._centre, self._mean = features.mean(axis=0), logs.mean()
        rows = features - self._centre
        self._slopes = np.linalg.solve(product(rows.T, rows) + RIDGE * np.eye(rows.shape[1]), product(rows.T, logs))

    def too_slow(self, features: Array, time: TimeLeft) -> Array:
        """For each row, whether a full training would outlast the time left."""
        return np.asarray(self._mean + self._extra(features) > math.log(max(time.left, SHORTEST)))

    def penalties(self, features: Array, time: TimeLeft) -> Array:
        """What to take from each row's merit. Of those that are too slow, the cheapest comes first.

        Cheap trials teach the most per second, but only the winner's score counts in the end. So the thrift fades
        with the time.
        """
        extra = self._extra(features)
        return np.where(
            self.too_slow(features, time), TOO_SLOW * (1 + extra - extra.min()), THRIFT * time.share_left * extra
        )

    def _extra(self, features: Array) -> Array:
        return product(features - self._centre, self._slopes)
