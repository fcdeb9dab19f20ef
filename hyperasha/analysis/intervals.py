"""Confidence intervals over seeds."""

import math
import statistics

from brackets.scores import mean
from hyperasha.records import Estimate


def interval(scores: list[float]) -> Estimate | None:
    """The mean with its 95% Student's t interval, or None of no scores."""
    if not scores:
        return None
    centre, margin = mean(scores), math.inf
    if len(scores) > 1:
        from scipy.special import stdtrit

        margin = float(stdtrit(len(scores) - 1, 0.975)) * statistics.stdev(scores) / math.sqrt(len(scores))
    return Estimate(centre, centre - margin, centre + margin, len(scores))
