"""A range that ends before the best value does.

A winner at an edge proves little. With ten parameters one is at some edge by chance, and a model-based sampler
drifts to the edges of parameters that have no effect. So the scores must also be seen to improve right up to that
edge: a parabola is fitted along the parameter, with the other parameters held equal, and its slope there is tested.
A parabola over the whole range can miss a best value just inside the edge, so a second is fitted to that end alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hyperasha.analysis.diagnosis.axes import Axis
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.stats import Array, evenly

NEAR = 0.2  # of a range
CLEAR_TREND = 5  # standard errors, over the whole range, at the rung that shows it best
CLEAR_SLOPE = 3  # standard errors, at the edge, over all rungs together
TURN = -1  # the same, among the trials within twice NEAR of the edge: below this the scores have turned before it
FEWEST_SCORES, MOST_SCORES = 12, 500
MOST_CONTROLS = 24  # columns of a regression


def findings(facts: Facts, first_good_rung: float) -> Iterator[Finding]:
    if not facts.completed or not (regressions := _regressions(facts, first_good_rung)):
        return
    leaders = [facts.row_of[trial.id] for trial in facts.ranked[:3]]
    for axis in facts.axes:
        if not axis.ends or axis.grid == 2:
            continue
        upper = axis.places[leaders[0]] > 0.5
        distances = 1 - axis.places if upper else axis.places
        if not (distances[leaders[0]] <= NEAR and np.nanmedian(distances[leaders]) <= NEAR):
            continue
        trends, slopes = zip(*(regression.test(axis, distances) for regression in regressions), strict=True)
        if not (max(trends) > CLEAR_TREND and _combined(slopes) > CLEAR_SLOPE):
            continue
        nearby = np.where(distances <= 2 * NEAR, distances, np.nan)
        if _combined([regression.test(axis, nearby)[1] for regression in regressions]) < TURN:
            continue
        side, beyond, bound = ("upper", "above", axis.ends[1]) if upper else ("lower", "below", axis.ends[0])
        value, trend = axis.values[leaders[0]], max(trends)
        yield Finding(
            "winner_at_edge",
            Severity.WARNING,
            f"The winner's {axis.name}={axis.text(value)} is near the {side} edge of its range, "
            f"{axis.text(axis.ends[0])} to {axis.text(axis.ends[1])}, and scores improve right up to that edge.",
            {"edges": [{"parameter": axis.name, "value": value, "side": side, "bound": bound}], "t_statistic": trend},
            "space",
            f"Extend {axis.name} {beyond} {axis.text(bound)}, if it can go there. "
            "With a higher limit, the search then goes on in its folder.",
        )


def _combined(slopes: Sequence[float]) -> float:
    """The rungs' slopes as one, by Stouffer's method. A late rung can so outvote a value that only trains faster."""
    return sum(slopes) / math.sqrt(len(slopes))


class _Regression:
    """The scores at one rung, explained by the parameters."""

    def __init__(self, axes: list[Axis], scores: list[tuple[int, float]]) -> None:
        self.rows, losses = map(np.array, zip(*scores, strict=True))
        # A few diverged trials would decide a least-squares fit, so the worst tenth count as equal.
        losses = np.minimum(losses, np.quantile(losses, 0.9, method="lower"))
        self.losses = losses / (np.abs(losses).max() or 1)
        columns = {axis.name: _columns(axis, self.rows) for axis in axes}
        #: Each parameter's columns, first those that alone explain the most.
        self.columns = dict(sorted(columns.items(), key=lambda item: np.var(_residuals(self.losses, item[1]))))

    def test(self, axis: Axis, distances: Array) -> tuple[float, float]:
        """How clearly scores worsen away from an edge, in standard errors: over the range, and at the edge."""
        present = ~np.isnan(distances[self.rows])
        others = [column for name, own in self.columns.items() if name != axis.name for column in own]
        # Later trials score better and crowd together in every parameter, so the order of starting is held equal too.
        controls = [column[present] for column in (self.rows, *others[: min(MOST_CONTROLS, present.sum() // 3)])]
        distance, losses = distances[self.rows][present], self.losses[present]
        return _z_score(distance, losses, controls), _z_score(distance, losses, [*controls, distance**2])


def _regressions(facts: Facts, first_good_rung: float) -> list[_Regression]:
    scores = defaultdict(list)
    for row, trial in enumerate(facts.trials):
        for judgment in trial.rungs:
            if judgment.rung >= first_good_rung:
                scores[judgment.rung].append((row, facts.sign * judgment.score))
    return [_Regression(facts.axes, evenly(own, MOST_SCORES)) for own in scores.values() if len(own) >= FEWEST_SCORES]


def _columns(axis: Axis, rows: NDArray[np.int_]) -> list[Array]:
    """A parameter as columns of a regression: a parabola for a number, and an indicator for each label."""
    if axis.labels:
        return [1.0 * (axis.values[rows] == label) for label in range(min(len(axis.labels), MOST_CONTROLS))]
    absent, places = np.isnan(axis.places[rows]), np.nan_to_num(axis.places[rows])
    return [places, places**2, 1.0 * absent] if absent.any() else [places, places**2]


def _residuals(values: Array, columns: list[Array]) -> Array:
    design = np.column_stack([np.ones(len(values)), *columns])
    return np.asarray(values - design @ np.linalg.lstsq(design, values, rcond=None)[0])


def _z_score(x: Array, y: Array, controls: list[Array]) -> float:
    """How clearly y rises with x when the controls are held equal, in standard errors."""
    freedom = len(y) - len(controls) - 2
    if freedom < 5:
        return 0.0
    x, y = _residuals(np.column_stack([x, y]), controls).T
    if x @ x < 1e-9 or y @ y < 1e-18:
        return 0.0
    correlation = x @ y / math.sqrt((x @ x) * (y @ y))
    # Student's t overstates the evidence of few trials. This is close to the normal deviate of the same probability.
    return math.copysign(math.sqrt(-(freedom - 0.5) * math.log(max(1 - correlation**2, 1e-9))), correlation)
