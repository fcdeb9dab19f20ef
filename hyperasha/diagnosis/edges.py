"""A winner at the edge of its range, beyond which better values may lie."""

from collections.abc import Iterator

import numpy as np

from hyperasha.diagnosis.axes import Axis
from hyperasha.diagnosis.facts import Facts
from hyperasha.diagnosis.findings import Finding, Severity, listed
from hyperasha.diagnosis.stats import Array, correlation_bound, rank_correlation

EDGE = 0.05  # of a range
NEAR = 0.15


def findings(facts: Facts) -> Iterator[Finding]:
    if not facts.completed:
        return
    row_of = {trial.id: row for row, trial in enumerate(facts.trials)}
    rows = np.array([row_of[trial.id] for trial in facts.ranked])
    by_chance = []
    for axis in facts.axes:
        values = axis.values[rows]  # best first
        if not axis.ends or (axis.grid or 3) < 3 or np.isnan(values[0]):
            continue
        place = _places(axis, axis.ends, values[~np.isnan(values)])
        side, bound = ("upper", axis.ends[1]) if place[0] > 0.5 else ("lower", axis.ends[0])
        distance = 1 - place if side == "upper" else place
        if distance[0] > EDGE:
            continue
        evidence = {"parameter": axis.name, "value": values[0], "side": side, "bound": bound}
        # With ten parameters, one winner in two is at some edge by chance. A warning needs the others to agree.
        rho = rank_correlation(np.arange(len(distance)), distance)
        if np.median(distance[:3]) > NEAR or correlation_bound(rho, len(distance), -3) <= 0:
            by_chance.append(evidence)
            continue
        yield Finding(
            "winner_at_edge",
            Severity.WARNING,
            f"The winner's {axis.name}={axis.text(values[0])} is at the {side} edge of its range, "
            f"{axis.text(axis.ends[0])} to {axis.text(axis.ends[1])}, and trials rank better towards that edge.",
            {"edges": [evidence], "correlation": rho},
            "space",
            f"Extend {axis.name} {'above' if side == 'upper' else 'below'} {axis.text(bound)}, if it can go there.",
        )
    if by_chance:
        edges = listed(f"the {edge['side']} edge of {edge['parameter']}" for edge in by_chance[:10])
        message = f"The winner is at {edges}, though the other trials show no clear pull that way."
        yield Finding(
            "winner_at_edge", Severity.INFO, message, {"edges": by_chance}, "space", "A wider range may help."
        )


def _places(axis: Axis, ends: tuple[float, float], values: Array) -> Array:
    """Values as places from 0 to 1 in their range."""
    scaled = np.array([*ends, *values], dtype=float)
    if axis.log:
        scaled = np.log(scaled)
    return np.asarray((scaled[2:] - scaled[0]) / (scaled[1] - scaled[0]))
