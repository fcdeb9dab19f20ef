"""Where in the space the bounds of `require` are met."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from hyperasha.models.gaussian_process import GaussianProcess
from hyperasha.models.linear import Array, product
from hyperasha.samplers.base import SearchView
from hyperasha.samplers.features import Features

TRAINING_SET_SIZE = 96  # the latest trials
FEWEST_TRIALS = 6
RIDGE = 1e-3
REFIT_GROWTH = 1.3


class _Metric:
    """A plane, and a Gaussian process on what is left. Sizes multiply a cost, so a positive metric is taken in logs."""

    def __init__(
        self, process: GaussianProcess, rows: Array, values: Array, ends: Sequence[float | None], refit: bool
    ) -> None:
        in_logs = values.min() > 0 and all(end is None or end > 0 for end in ends)
        values = np.log(values) if in_logs else values
        self._low, self._high = (
            open if end is None else math.log(end) if in_logs else end
            for end, open in zip(ends, (-math.inf, math.inf), strict=True)
        )
        self._centre, self._mean = rows.mean(axis=0), values.mean()
        centred = rows - self._centre
        self._slopes = np.linalg.solve(
            product(centred.T, centred) + RIDGE * np.eye(rows.shape[1]), product(centred.T, values)
        )
        left = values - self._plane(rows)
        # With few trials a plane fits anything, and says little about the rest.
        self._spread = math.hypot(left.std(), values.std() * min(1, (rows.shape[1] / len(rows)) ** 2)) or 1e-9
        known = rows, np.zeros(len(rows)), left / self._spread
        if refit:
            process.fit(*known)
        self._posterior = process.posterior(*known)

    def _plane(self, rows: Array) -> Array:
        return np.asarray(self._mean + product(rows - self._centre, self._slopes))

    def room(self, rows: Array) -> Array:
        """How far inside its bounds each row is expected, in standard deviations."""
        means, variances, _ = self._posterior.predict(rows)
        expected = self._plane(rows) + self._spread * means
        inside = np.minimum(expected - self._low, self._high - expected)
        return np.asarray(inside / self._spread / np.sqrt(np.maximum(variances, 1e-3)))


class Feasibility:
    """A model of each bounded metric."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._processes: dict[str, GaussianProcess] = {}
        self._metrics: list[_Metric] = []
        self._refit_at = self._learned_at = 0.0

    def learn(self, search: SearchView) -> None:
        """Take in the latest trials, once there are enough new ones."""
        if (count := len(search.configs)) < self._learned_at:
            return
        refit, self._metrics = count >= self._refit_at, []
        for name, ends in search.bounds.items():
            latest = ((config, search.metric(trial, name)) for trial, config in reversed(search.configs.items()))
            known = [
                (c, value)
                for c, value in islice(latest, 4 * TRAINING_SET_SIZE)
                if value is not None and math.isfinite(value)
            ]
            if len(known := known[:TRAINING_SET_SIZE]) >= FEWEST_TRIALS:
                rows = self._features.of(np.array([self._features.point(config) for config, _ in known]))
                process = self._processes.setdefault(name, GaussianProcess(self._features.owners))
                self._metrics.append(
                    _Metric(process, rows, np.array([value for _, value in known], float), ends, refit)
                )
        self._learned_at = count + min(count / 15, 16)
        self._refit_at = REFIT_GROWTH * count if refit and self._metrics else self._refit_at

    def room(self, points: Array) -> Array:
        """For each point, the least room that any bound leaves it. Below 0, it is more likely outside than inside."""
        rows = self._features.of(points)
        return np.asarray(
            np.min([np.full(len(points), np.inf), *(metric.room(rows) for metric in self._metrics)], axis=0)
        )
