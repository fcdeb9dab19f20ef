"""A Gaussian process over configuration and resource (Rasmussen and Williams, 2006, chapters 2 and 5).

The kernel is a Matérn 3/2 over the features, with one length scale a parameter, times an exponential
in log resource. How fast that decays is learnt, so early scores count for as much as they predict.
"""

import math

import numpy as np

from hyperasha.models.linear import Array, product, whitening

# Log-normal priors, as (median, standard deviation of the log).
LENGTH_PRIOR = (0.5, 1.4)  # the median grows with the root of the dimension (Hvarfner et al., 2024)
SIGNAL_PRIOR = (1.0, 0.7)
NOISE_PRIOR = (0.15, 1.2)
MEMORY_PRIOR = (6.0, 1.0)  # the distance in log resource over which a score loses its meaning
LEAST_NOISE = 0.02
FIT_STEPS = 6


class GaussianProcess:
    """`owners` names the parameter to which each feature column belongs."""

    def __init__(self, owners: Array) -> None:
        self._owners = owners
        count = int(owners.max()) + 1
        length = (LENGTH_PRIOR[0] * math.sqrt(count), LENGTH_PRIOR[1])
        medians, self._prior_spread = np.array([*[length] * count, SIGNAL_PRIOR, NOISE_PRIOR, MEMORY_PRIOR]).T
        self._prior = np.log(medians)
        self._theta = self._prior.copy()

    @property
    def lengths(self) -> Array:
        """For each parameter, the distance in the unit cube over which the score changes."""
        return np.asarray(np.exp(self._theta[:-3]) / math.sqrt(3))

    def fit(self, features: Array, depths: Array, targets: Array) -> None:
        """Move the hyperparameters a few steps up their posterior. Signs alone (Rprop) need no line search."""
        gaps = np.abs(depths[:, None] - depths)
        steps, previous = np.full(len(self._theta), 0.3), np.zeros(len(self._theta))
        for _ in range(FIT_STEPS):
            signs = np.sign(self._gradient(features, gaps, targets))
            steps *= np.where(signs * previous < 0, 0.5, 1.1)
            self._theta += steps * signs
            previous = signs

    def posterior(self, features: Array, depths: Array, targets: Array) -> "Posterior":
        """The belief at depth 0. Rows beyond `targets` are trials that have yet to report."""
        signal, noise, memory = np.exp(self._theta[-3:]).tolist()
        return Posterior(features, depths / memory, targets, self.lengths[self._owners], signal, noise + LEAST_NOISE)

    def _gradient(self, features: Array, gaps: Array, targets: Array) -> Array:
        signal, noise, memory = np.exp(self._theta[-3:])
        points = features / self.lengths[self._owners]
        distances = _distances(points, points)
        slopes = signal * np.exp(-distances - gaps / memory)
        kernel = slopes * (1 + distances)
        root = whitening(kernel + (noise + LEAST_NOISE) * np.eye(len(kernel)))
        inverse = product(root.T, root)
        weights = product(inverse, targets)
        pull = np.outer(weights, weights) - inverse
        slopes *= pull
        kernel *= pull
        by_column = (points * (slopes.sum(axis=1)[:, None] * points - product(slopes, points))).sum(axis=0)
        others = [kernel.sum() / 2, noise * np.trace(pull) / 2, (kernel * gaps).sum() / memory / 2]
        likelihood = np.concatenate([np.bincount(self._owners, by_column), others])
        return np.asarray(likelihood - (self._theta - self._prior) / self._prior_spread**2)


class Posterior:
    """Predictions, in single precision: they only rank candidates."""

    def __init__(
        self, features: Array, depths: Array, targets: Array, lengths: Array, signal: float, noise: float
    ) -> None:
        self._lengths, self._signal, self._noise = lengths, signal, noise
        self._points = self._scaled(features)
        kernel = signal * _matern(features / lengths, features / lengths) * np.exp(-np.abs(depths[:, None] - depths))
        root = whitening(kernel + noise * np.eye(len(kernel)))
        # The factor is triangular, so the rows without a target narrow the spread and leave the mean alone.
        known = len(targets)
        self._targets = np.zeros(len(kernel), dtype=np.float32)
        self._targets[:known] = product(root[:known, :known], targets)
        self._whitening = (root * (signal * np.exp(-np.abs(depths)))).T.astype(np.float32, order="C")

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        """Means, variances, and the loadings that `narrow` needs."""
        loadings = product(_matern(self._scaled(features), self._points), self._whitening)
        return product(loadings, self._targets), self._signal - np.einsum("ij,ij->i", loadings, loadings), loadings

    def narrow(self, features: Array, variances: Array, loadings: Array, chosen: int) -> tuple[Array, Array]:
        """The variances and loadings once one of the rows is sure to be tried."""
        points = self._scaled(features)
        covariance = self._signal * _matern(points, points[[chosen]])[:, 0] - product(loadings, loadings[chosen])
        column = covariance / math.sqrt(max(variances[chosen], 0) + self._noise)
        return variances - column**2, np.column_stack([loadings, column])

    def _scaled(self, features: Array) -> Array:
        return np.asarray(features / self._lengths, dtype=np.float32)


def _distances(a: Array, b: Array) -> Array:
    squares = product(a, -2 * b.T) + (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def _matern(a: Array, b: Array) -> Array:
    distances = _distances(a, b)
    return np.asarray((1 + distances) * np.exp(-distances))
