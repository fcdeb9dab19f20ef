"""Where the trials lie along each parameter, worked out from the recorded space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from hyperasha.analysis.diagnosis.stats import Array
from hyperasha.analysis.text import builtin, value_text
from hyperasha.records import TrialRecord

# Stands for a parameter that a trial lacks. None and NaN may be real values, so it is told from them with `is`.
_ABSENT = float("nan")


@dataclass(frozen=True)
class Axis:
    """One parameter that varies.

    Attributes
    ----------
    values
        One per trial, NaN where the parameter is absent. With `labels`, they are places in that list.
    ends
        The lowest and highest value that the space allows, where it says.
    grid
        How many values a number can take, or None if it is continuous.
    """

    name: str
    values: Array
    labels: tuple[str, ...] = ()
    log: bool = False
    ends: tuple[float, float] | None = None
    grid: int | None = None

    @cached_property
    def places(self) -> Array:
        """The values of a number as places from 0 to 1 in its range."""
        low, high = self.ends or (np.nanmin(self.values), np.nanmax(self.values))
        if self.log:
            return np.asarray(np.log(self.values / low) / np.log(high / low))
        return (self.values - low) / (high - low)

    def text(self, value: float) -> str:
        """One of `values`, for reading."""
        if self.labels:
            return self.labels[int(value)]
        return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e9 else f"{value:.4g}"


def is_number(value: Any) -> bool:
    """Whether a value has a place on a numeric axis."""
    return type(value := builtin(value)) in (int, float) and abs(value) < 1e300


def axes_of(space: dict[str, dict[str, Any]], trials: Sequence[TrialRecord]) -> list[Axis]:
    """The axes of a space. A search of given configurations has none recorded, so their values stand in."""
    names = list(space or dict.fromkeys(name for trial in trials for name in trial.config))
    columns = zip(*[list(map(trial.config.get, names, repeat(_ABSENT))) for trial in trials], strict=True)
    axes = (_axis(name, space.get(name, {}), column) for name, column in zip(names, columns, strict=False))
    return [axis for axis in axes if np.fmin.reduce(axis.values) < np.fmax.reduce(axis.values)]


def _axis(name: str, described: dict[str, Any], column: tuple[Any, ...]) -> Axis:
    kind = described.get("kind")
    options = described.get("options") or ([] if kind else [value for value in column if value is not _ABSENT])
    if not all(map(is_number, options)):
        return _axis_of_labels(name, options, column)
    values = np.array(column, dtype=float)
    if kind in ("float", "int"):
        low, high, step = described["low"], described["high"], described["step"]
        grid = int((high - low) / step + 1e-9) + 1 if step else None
        return Axis(name, values, (), described["log"], (low, low + (grid - 1) * step if grid else high), grid)
    seen = np.unique(np.array(options, dtype=float) if options else values[~np.isnan(values)])
    # A list such as [16, 32, 64, 128] spans a wide range and crowds at its low end, so it gets a log scale.
    log = bool(len(seen) > 2 and seen[0] > 0 and seen[-1] >= 8 * seen[0] and np.median(seen) < 0.4 * seen[-1])
    if kind == "choice":
        return Axis(name, values, (), log, (float(seen[0]), float(seen[-1])), len(seen))
    return Axis(name, values, (), log)


def _axis_of_labels(name: str, options: list[Any], column: tuple[Any, ...]) -> Axis:
    # Trials mostly share their options' objects, so each is turned into text once.
    objects = {id(value): value for value in (*options, *column) if value is not _ABSENT}
    places: dict[str, int] = {}
    place_of = {key: places.setdefault(value_text(value), len(places)) for key, value in objects.items()}
    return Axis(name, np.array([place_of.get(id(value)) for value in column], dtype=float), tuple(places))
