"""The bounds of `require` on further metrics, and whether a run can still meet them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from brackets.checks import number
from brackets.scores import mean
from hyperasha.state.runs import Run

Ends = tuple[float | None, float | None]

MARGIN = 1.5  # times the most that any run has improved
FEWEST_STEADY = 8  # reports that repeated a run's value, before a metric counts as fixed by the configuration


def checked_bounds(given: object) -> dict[str, Ends]:
    """The `require` argument."""
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"require must map metrics to (low, high), as in {{'latency_ms': (None, 5)}}, got {given!r:.80}"
        )
    bounds = {}
    for name, ends in (given or {}).items():
        label = f"require[{name!r}]"
        if type(name) is not str or isinstance(ends, str) or not isinstance(ends, Sequence) or len(ends) != 2:
            raise TypeError(f"{label} must be (low, high), with None for an open end, got {ends!r:.80}")
        low, high = (
            None if end in (None, no) else number(label, end)
            for end, no in zip(ends, (-math.inf, math.inf), strict=True)
        )
        if (low is None and high is None) or (low is not None and high is not None and low > high):
            raise ValueError(f"{label} must have a low or a high end, and the low one first, got {ends!r}")
        bounds[name] = low, high
    return bounds


def latest(run: Run, name: str) -> float | None:
    """A metric's latest value as a number. For a whole it is that of its first part."""
    own = run.parts[0] if run.parts else run
    return next((_as_number(found[name]) for found in reversed(own.metrics.values()) if name in found), None)


def _as_number(value: Any) -> float | None:
    return mean(value) if isinstance(value, list) and value else value if isinstance(value, int | float) else None


class Bounds:
    """Follows how much each bounded metric changes during a training."""

    def __init__(self, ends: Mapping[str, Ends]) -> None:
        self.ends = ends
        self._gains = dict.fromkeys(ends, 0.0)  # the most that any run has moved towards the bounds
        self._steady = dict.fromkeys(ends, 0)
        self._values: dict[str, set[float]] = {name: set() for name in ends}  # the first two that differ
        self._is_seen_in_full = dict.fromkeys(ends, False)
        self._furthest: dict[tuple[int, str], float] = {}  # by run and metric: its largest excess so far

    def excess(self, name: str, value: float) -> float:
        """How far a value lies outside its bounds. It is negative inside them."""
        low, high = self.ends[name]
        return (
            math.inf
            if math.isnan(value)
            else max(-math.inf if low is None else low - value, -math.inf if high is None else value - high)
        )

    def note(self, run: Run, metrics: Mapping[str, Any], is_last: bool) -> None:
        """Take in a report."""
        for name in self.ends:
            if (value := _as_number(metrics.get(name))) is not None and math.isfinite(value):
                excess, before = self.excess(name, value), self._furthest.get((run.id, name))
                self._furthest[run.id, name] = excess if before is None else max(excess, before)
                if before is not None:
                    self._gains[name] = max(self._gains[name], before - excess)
                    self._steady[name] += before == excess
                    self._is_seen_in_full[name] |= is_last
                if len(self._values[name]) < 2:
                    self._values[name].add(value)

    def is_hopeless(self, metrics: Mapping[str, Any]) -> bool:
        """Whether a report is further outside a bound than any run has come back from.

        A metric may be flat at first and improve later. So this is known only once some run has been trained in full,
        or where runs differ from each other and none has ever improved.
        """
        for name, gain in self._gains.items():
            is_fixed = not gain and self._steady[name] >= FEWEST_STEADY and len(self._values[name]) > 1
            value = _as_number(metrics.get(name))
            if (
                value is not None
                and (is_fixed or self._is_seen_in_full[name])
                and math.inf > self.excess(name, value) > MARGIN * gain
            ):
                return True
        return False

    def missing(self, run: Run, newest: Mapping[str, Any]) -> list[str]:
        """The bounded metrics for which a run has reported no number."""
        return [name for name in self.ends if self._value(run, name, newest) is None]

    def are_met(self, run: Run, newest: Mapping[str, Any] = {}) -> bool:
        """Whether a run's latest values, counting a report that it doesn't hold yet, are all known and inside."""
        if run.parts:
            return all(self.are_met(part) for part in run.parts if part.values)
        values = ((name, self._value(run, name, newest)) for name in self.ends)
        return all(value is not None and self.excess(name, value) <= 0 for name, value in values)

    def _value(self, run: Run, name: str, newest: Mapping[str, Any]) -> float | None:
        return _as_number(newest[name]) if name in newest else latest(run, name)
