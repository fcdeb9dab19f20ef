"""Sampling and rank correlation, for the checks and the pictures."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
T = TypeVar("T")


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[i * (len(items) - 1) // (most - 1)] for i in range(most)]


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    """Spearman's rho, or 0 if either side is constant. Its first call takes most of a second, to import scipy.stats."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return 0.0
    from scipy.stats import spearmanr

    return float(spearmanr(first, second).statistic)


def correlation_if_below(limit: float, deviations: float, pairs: Sequence[tuple[float, float]]) -> float | None:
    """The pairs' rank correlation if it lies that many standard errors below `limit`, else None."""
    if len(pairs) <= 3:
        return None
    highest = math.tanh(math.atanh(limit) - deviations / math.sqrt(len(pairs) - 3))  # by Fisher's transformation
    first, second = zip(*pairs, strict=True)
    # Most searches are far from the limit. Whether both values lie on the same side of their medians gives a rough
    # correlation, which shows that without importing scipy.
    same_side = np.mean(np.sign(first - np.median(first)) * np.sign(second - np.median(second)))
    if same_side > highest + 0.25:
        return None
    rho = rank_correlation(first, second)
    return rho if rho < highest else None
