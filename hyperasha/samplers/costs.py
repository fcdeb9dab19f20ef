"""What a configuration's training takes in seconds, for a search whose limit is time."""

import math

import numpy as np

from hyperasha.models.linear import Array, product
from hyperasha.samplers.base import SearchView

THRIFT = 0.5  # at the start: the merit, in standard deviations, that a configuration must promise per e-fold of cost
TOO_SLOW = 100.0  # the penalty for one that could not be trained in full before the time is up
RIDGE = 0.1


class Costs:
    """A linear model of the log seconds. Widths, depths and batch sizes multiply a step's cost, which it suits."""

    def __init__(self, features: Array, seconds: list[float]) -> None:
        logs = np.log(np.maximum(seconds, 1e-9))
        self._centre, self._mean = features.mean(axis=0), logs.mean()
        rows = features - self._centre
        self._slopes = np.linalg.solve(product(rows.T, rows) + RIDGE * np.eye(rows.shape[1]), product(rows.T, logs))

    def penalties(self, features: Array, search: SearchView) -> Array:
        """What to take from each row's merit.

        Cheap trials teach the most per second, but only the winner's score counts in the end. So the thrift fades
        with the time.
        """
        assert search.time
        extra = product(features - self._centre, self._slopes)
        too_slow = self._mean + extra > math.log(max(search.time.left, 1e-9))
        return np.asarray((THRIFT * search.time.share_left + TOO_SLOW * too_slow) * extra + TOO_SLOW * too_slow)
