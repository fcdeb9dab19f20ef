"""A winner at the edge of its range, beyond which better values may lie."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hyperasha.analysis.diagnosis.axes import Axis
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.stats import Array, evenly, rank_correlation, ranks
from hyperasha.analysis.text import listed

EDGE = 0.05  # of a range
NEAR = 0.15
CLEAR_PULL = 3.5  # standard errors
SAMPLE = 500
MOST_CONTROLS = 12


def findings(facts: Facts) -> Iterator[Finding]:
    if not facts.completed:
        return
    row_of = {trial.id: row for row, trial in enumerate(facts.trials)}
    rows = np.array([row_of[trial.id] for trial in facts.ranked])
    by_chance = []
    # Parameters that are present in the same trials share this work, or its cost would be quadratic in them.
    distances = cache(lambda sample: _distances(facts.axes, np.array(sample)))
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
        sample = tuple(evenly(rows[~np.isnan(values)].tolist(), SAMPLE))
        pull = _pull(distances(sample), axis.name, sample) if np.median(distance[:3]) <= NEAR else 0
        if not pull > CLEAR_PULL:
            by_chance.append(evidence)
            continue
        yield Finding(
            "winner_at_edge",
            Severity.WARNING,
            f"The winner's {axis.name}={axis.text(values[0])} is at the {side} edge of its range, "
            f"{axis.text(axis.ends[0])} to {axis.text(axis.ends[1])}, and trials rank better towards that edge.",
            {"edges": [evidence], "t_statistic": pull},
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
    scaled = np.concatenate([np.array(ends, dtype=float), values])
    if axis.log:
        scaled = np.log(scaled)
    return np.asarray((scaled[2:] - scaled[0]) / (scaled[1] - scaled[0]))


def _distances(axes: list[Axis], rows: NDArray[np.int_]) -> dict[str, Array]:
    """The ranks of these trials' distances from the first along each parameter, the weightiest parameter first."""
    found = {}
    for axis in axes:
        values = np.log(axis.values[rows]) if axis.log else axis.values[rows]
        apart = values != values[0] if axis.labels else np.abs(values - values[0])
        found[axis.name] = ranks(np.nan_to_num(apart, nan=np.inf))
    return dict(sorted(found.items(), key=lambda item: -rank_correlation(item[1], np.arange(len(rows)))))


def _pull(distances: dict[str, Array], name: str, rows: tuple[int, ...]) -> float:
    """How clearly trials rank better near the winner's value of one parameter, as a t statistic.

    A sampler that has converged puts its best trials near the winner in every parameter, also in those that
    don't matter. So the regression controls for the time of starting, and for the weightiest other parameters.
    """
    order = np.arange(len(rows), dtype=float)
    others = [distance for other, distance in distances.items() if other != name]
    controls = np.column_stack([np.ones(len(rows)), rows, *others[: min(MOST_CONTROLS, len(rows) // 6)]])
    both = np.column_stack([distances[name], order])
    x, y = (both - controls @ np.linalg.lstsq(controls, both, rcond=None)[0]).T
    freedom = len(rows) - controls.shape[1] - 1
    if freedom < 3 or x @ x < 1e-6 or y @ y < 1e-6:
        return 0.0
    partial = min(x @ y / np.sqrt((x @ x) * (y @ y)), 0.999)
    return float(partial * np.sqrt(freedom / (1 - partial**2)))
