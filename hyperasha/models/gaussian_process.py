"""A Gaussian process over configuration and resource (Rasmussen and Williams, 2006, chapters 2 and 5).

The kernel is a Matérn 3/2 over the features, with one length scale per parameter, times an exponential
in log resource. How fast that decays is learnt, so early scores count for as much as they predict.
A score's depth is how far below the highest rung it was taken, in log resource.

Far from all known points, a Matérn kernel expects an average score, and so the corners of the space always look worth
a try. One further term lets the scores show whether it gets better or worse towards the edges.
"""

import math
from collections.abc import Callable

import numpy as np

from hyperasha.models.linear import Array, inverse_cholesky, product

# Log-normal priors, as (median, standard deviation of the log).
LENGTH_PRIOR = (0.25, 1.4)  # the median grows with the root of the dimension (Hvarfner et al., 2024)
SIGNAL_PRIOR = (1.0, 0.7)
NOISE_PRIOR = (0.1, 1.2)
RESOURCE_LENGTH_PRIOR = (6.0, 1.0)  # the distance in log resource over which a score loses its meaning
EDGE_VARIANCE = 0.06  # of that term, over the whole space
LEAST_NOISE = 0.02
FIT_STEPS = 6


class GaussianProcess:
    """The kernel's settings, fitted to the scores. `owners` gives the parameter that each feature column belongs to."""

    def __init__(self, owners: Array) -> None:
        self._owners = owners
        self._is_number = np.bincount(owners)[owners] == 1  # a choice has several columns, and no edges
        count = int(owners.max()) + 1
        length = (LENGTH_PRIOR[0] * math.sqrt(count), LENGTH_PRIOR[1])
        medians, self._prior_spread = np.array([*[length] * count, SIGNAL_PRIOR, NOISE_PRIOR, RESOURCE_LENGTH_PRIOR]).T
        self._prior = np.log(medians)
        # The logs of the length scales, the signal's and the noise's variance, and the length scale in resource.
        self._theta = self._prior.copy()

    @property
    def lengths(self) -> Array:
        """For each parameter, the distance in the unit cube over which the score changes."""
        return np.asarray(np.exp(self._theta[:-3]) / math.sqrt(3))

    def edginess(self, features: Array) -> Array:
        """How near the edges each row lies, scaled so that the product of two is their covariance."""
        squares = features[:, self._is_number] ** 2 - 1 / 12  # of uniform points: mean 0, and variance 1/180
        return np.asarray(squares.sum(axis=1) * math.sqrt(180 * EDGE_VARIANCE / max(1, squares.shape[1])))

    def fit(self, features: Array, depths: Array, targets: Array) -> None:
        """Move the kernel's settings a few steps up their posterior.

        A line search would cost many factorisations, so the steps follow only the gradient's signs (Rprop).
        """
        gaps = np.abs(depths[:, None] - depths)
        steps, previous = np.full(len(self._theta), 0.3), np.zeros(len(self._theta))
        for _ in range(FIT_STEPS):
            signs = np.sign(self._gradient(features, gaps, targets))
            steps *= np.where(signs * previous < 0, 0.5, 1.1)
            self._theta += steps * signs
            previous = signs

    def posterior(self, features: Array, depths: Array, targets: Array) -> "Posterior":
        """What the scores predict for the highest rung. Rows beyond `targets` are trials that have yet to report."""
        signal, noise, resource_length = np.exp(self._theta[-3:]).tolist()
        lengths = self.lengths[self._owners]
        return Posterior(
            features, depths / resource_length, targets, lengths, signal, noise + LEAST_NOISE, self.edginess
        )

    def _gradient(self, features: Array, gaps: Array, targets: Array) -> Array:
        """The gradient of the log posterior in the log settings (equation 5.9, plus the priors)."""
        signal, noise, resource_length = np.exp(self._theta[-3:])
        points = features / self.lengths[self._owners]
        distances = _distances(points, points)
        memory, edginess = np.exp(-gaps / resource_length), self.edginess(features)
        slopes = signal * np.exp(-distances) * memory
        kernel = slopes * (1 + distances)
        whole = kernel + np.outer(edginess, edginess) * memory
        inverse_factor = inverse_cholesky(whole + (noise + LEAST_NOISE) * np.eye(len(kernel)))
        inverse = product(inverse_factor.T, inverse_factor)
        weights = product(inverse, targets)
        kernel_gradient = np.outer(weights, weights) - inverse
        slopes *= kernel_gradient
        kernel *= kernel_gradient
        by_column = (points * (slopes.sum(axis=1)[:, None] * points - product(slopes, points))).sum(axis=0)
        by_resource = (whole * kernel_gradient * gaps).sum() / resource_length
        others = [kernel.sum() / 2, noise * np.trace(kernel_gradient) / 2, by_resource / 2]
        likelihood = np.concatenate([np.bincount(self._owners, by_column), others])
        return np.asarray(likelihood - (self._theta - self._prior) / self._prior_spread**2)


class Posterior:
    """Predictions, in single precision: they only rank candidates."""

    def __init__(
        self,
        features: Array,
        depths: Array,
        targets: Array,
        lengths: Array,
        signal: float,
        noise: float,
        edginess: Callable[[Array], Array],
    ) -> None:
        self._lengths, self._signal, self._noise = lengths, signal, noise
        self._points = self._scaled(features)
        self._edginess, edges = edginess, edginess(features)
        kernel = signal * _matern(features / lengths, features / lengths) + np.outer(edges, edges)
        kernel *= np.exp(-np.abs(depths[:, None] - depths))
        inverse_factor = inverse_cholesky(kernel + noise * np.eye(len(kernel)))
        # The factor is triangular, so the rows without a target narrow the spread and leave the mean alone.
        known = len(targets)
        self._targets = np.zeros(len(kernel), dtype=np.float32)
        self._targets[:known] = product(inverse_factor[:known, :known], targets)
        to_loadings = (inverse_factor * np.exp(-np.abs(depths))).T
        self._to_loadings = (signal * to_loadings).astype(np.float32, order="C")
        self._edge_loadings = product(to_loadings.T, edges).astype(np.float32)

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
        """Means, variances and loadings: each row's covariances with the known points, once those are decorrelated."""
        loadings = product(_matern(self._scaled(features), self._points), self._to_loadings)
        edges = self._edginess(features).astype(np.float32)
        loadings += np.outer(edges, self._edge_loadings)
        return (
            product(loadings, self._targets),
            self._signal + edges**2 - np.einsum("ij,ij->i", loadings, loadings),
            loadings,
        )

    def narrow(self, features: Array, variances: Array, loadings: Array, chosen: int) -> tuple[Array, Array]:
        """The variances and loadings after the row `chosen` is tried. They don't depend on its score."""
        points, edges = self._scaled(features), self._edginess(features).astype(np.float32)
        covariance = self._signal * _matern(points, points[[chosen]])[:, 0] + edges * edges[chosen]
        covariance -= product(loadings, loadings[chosen])
        column = covariance / math.sqrt(max(variances[chosen], 0) + self._noise)
        most = np.sqrt(np.maximum(variances, 0))  # rounding must not take a variance below 0, or errors multiply
        column = column.clip(-most, most)
        return variances - column**2, np.column_stack([loadings, column])

    def _scaled(self, features: Array) -> Array:
        return np.asarray(features / self._lengths, dtype=np.float32)


def _distances(a: Array, b: Array) -> Array:
    squares = product(a, -2 * b.T) + (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def _matern(a: Array, b: Array) -> Array:
    distances = _distances(a, b)
    return np.asarray((1 + distances) * np.exp(-distances))
