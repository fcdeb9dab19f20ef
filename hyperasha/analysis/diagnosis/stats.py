"""The little statistics that the checks need. scipy.stats would take longer to import than they take to run."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
T = TypeVar("T")


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[i * (len(items) - 1) // (most - 1)] for i in range(most)]


def ranks(values: ArrayLike) -> Array:
    """Ranks from 1. Equal values share their mean rank."""
    _, places, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's rho, or 0 if either side is constant."""
    a, b = ranks(first), ranks(second)
    a, b = a - a.mean(), b - b.mean()
    scale = math.sqrt(np.sum(a * a) * np.sum(b * b))
    return float(np.sum(a * b) / scale) if scale else 0.0


def correlation_bound(rho: float, count: int, deviations: float) -> float:
    """A confidence bound on a rank correlation, by Fisher's transformation. Negative `deviations` give a lower one."""
    if count <= 3:
        return math.copysign(1, deviations)
    return math.tanh(math.atanh(min(max(rho, -0.99), 0.99)) + deviations / math.sqrt(count - 3))
