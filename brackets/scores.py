"""Scores: one number from a trial's reports so far."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from brackets.checks import number, whole
from brackets.ladder import reached

STEADY = 0.03
NOISY = 0.12
FEWEST_LEVEL = 10  # reports; fewer can't show that a noisy curve is level
# How far a slope is carried on in log resource: a factor, times (max_resource / resource) to a power.
IMPROVING, WORSENING, TREND_POWER = 0.38, 0.19, 0.6


@dataclass(slots=True)
class Curve:
    """A run's reports so far. A sequence report counts in `values` with its mean, and `samples` has it by its place."""

    resources: Sequence[float]
    values: list[float]
    samples: Mapping[int, Sequence[float]]


class Score(ABC):
    """Base of the built-in scores."""

    @abstractmethod
    def of(self, curve: Curve, sign: int) -> float:
        """Score a curve that has a report above resource 0. `sign` is 1 when minimising, else -1."""

    def with_trend(self, curve: Curve, sign: int, max_resource: float) -> tuple[float, float]:
        """The score, and by how much the loss is expected to change up to `max_resource`."""
        return self.of(curve, sign), 0


def _window(curve: Curve, size: int) -> slice:
    """The last `size` reports. One at resource 0 shows an untrained model, and is left out."""
    return slice(max(len(curve.values) - size, int(curve.resources[0] == 0)), len(curve.values))


@dataclass(frozen=True)
class Last(Score):
    """The latest value."""

    def of(self, curve: Curve, sign: int) -> float:
        return curve.values[-1]


@dataclass(frozen=True)
class Best(Score):
    """The best value so far. It suits a training that keeps its best model, and flatters a noisy one."""

    def of(self, curve: Curve, sign: int) -> float:
        return (min if sign > 0 else max)(curve.values[_window(curve, len(curve.values))])


@dataclass(frozen=True)
class AUC(Score):
    """The mean over the resource so far, which rewards learning fast. A value counts for the stretch that led to it."""

    def of(self, curve: Curve, sign: int) -> float:
        stretches, end = pairwise([0, *curve.resources]), curve.resources[-1]
        return sum((b - a) / end * value for (a, b), value in zip(stretches, curve.values, strict=True))


@dataclass(frozen=True)
class SmoothedMedian(Score):
    """The median of the last `window` values."""

    window: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "window", whole("window", self.window, 1))

    def of(self, curve: Curve, sign: int) -> float:
        return statistics.median(curve.values[_window(curve, self.window)])


@dataclass(frozen=True)
class MeanStd(Score):
    """The mean of the last `window` reports, made worse by `c` sample standard deviations.

    Sequence reports contribute each of their samples. With `detrend`, the spread is taken about a
    straight line through the window, so that a fast learner is not punished for its slope.
    """

    c: float = 1.0
    window: int = 3
    detrend: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "window", whole("window", self.window, 1))
        object.__setattr__(self, "c", number("c", self.c))
        if self.c < 0:
            raise ValueError(f"c must be at least 0 (the mode sets the penalty's sign), got {self.c!r}")

    def of(self, curve: Curve, sign: int) -> float:
        xs: list[float] = []
        ys: list[float] = []
        for i in range(len(curve.values))[_window(curve, self.window)]:
            samples = curve.samples.get(i) or (curve.values[i],)
            xs += [curve.resources[i]] * len(samples)
            ys += samples
        centre = mean(ys)
        residuals, freedom = [y - centre for y in ys], len(ys) - 1
        if self.detrend and xs[0] != xs[-1]:
            slope, intercept = statistics.linear_regression(xs, residuals)
            residuals = [r - slope * x - intercept for x, r in zip(xs, residuals, strict=True)]
            freedom -= 1
        spread = math.hypot(*residuals) / math.sqrt(freedom) if freedom else 0.0
        return centre + sign * self.c * spread


@dataclass(frozen=True)
class TailMean(Score):
    """A steady curve's last value, and the mean of a noisy curve's second half.

    Noise is the size of the recent steps that go against the trend, as a share of the curve's whole range.
    Up to 3% nothing is smoothed, so a curve that only rises or falls has no lag. From 12% the mean takes over.
    """

    def of(self, curve: Curve, sign: int) -> float:
        return _smoothed(curve)[0]


def _smoothed(curve: Curve) -> tuple[float, float]:
    """`TailMean`'s score, and the weight that the mean has in it."""
    if len(curve.values) < 3:  # no step can go against the trend yet
        return curve.values[-1], 0
    values = curve.values if curve.resources[0] else curve.values[1:]
    recent, last = values[-max(4, len(values) // 2 + 1) :], values[-1]
    rising = last >= recent[0]
    setbacks = math.hypot(*[b - a for a, b in pairwise(recent) if (b < a) == rising])
    if not 0 < setbacks < math.inf:
        return last, 0
    noise = setbacks / math.sqrt(len(recent)) / (max(values) - min(values))
    weight = min(max((noise - STEADY) / (NOISY - STEADY), 0), 1)
    return (1 - weight) * last + weight * mean(values[len(values) // 2 :]), weight


@dataclass(frozen=True)
class Forecast(TailMean):
    """The default. Its score is `TailMean`'s, and rungs rank by that plus the curve's trend.

    The trend is the slope over log resource between the last two fifths of the reports, carried on towards the end.
    It counts for less as the curve gets noisier. `brackets.learning` weighs it by what became of other trials.
    """

    def with_trend(self, curve: Curve, sign: int, max_resource: float) -> tuple[float, float]:
        resources, values = curve.resources, curve.values
        if len(values) == 1:  # the commonest case, at the first rung
            return values[0], 0
        score, noisiness = _smoothed(curve)
        count, left = len(values) - (not resources[0]), max_resource / resources[-1]
        if count < 2 or reached(resources[-1], max_resource):
            return score, 0
        size = (count + 2) // 5 or 1
        change = sign * (sum(values[-size:]) - sum(values[-2 * size : -size])) / size
        slope = change / math.log(sum(resources[-size:]) / sum(resources[-2 * size : -size]))
        reach = (IMPROVING if slope < 0 else WORSENING) * (1 - 1 / left) * left**TREND_POWER
        trend = slope * reach * (1 - noisiness)
        return score, trend if abs(trend) + abs(score) < 1e300 else 0


@dataclass(frozen=True)
class Final(Score):
    """Where a whole curve ends. Under the default score it measures the retraining, as `TailMean` would lag.

    Of a noisy curve it is the mean of the last tenth, or of the last half or quarter if that is level.
    """

    def of(self, curve: Curve, sign: int) -> float:
        values, noisiness = curve.values[_window(curve, len(curve.values))], _smoothed(curve)[1]
        level = (
            size for size in (len(values) // 2, len(values) // 4) if size >= FEWEST_LEVEL and _is_level(values[-size:])
        )
        last, tail = values[-1], mean(values[-next(level, len(values) // 10 or 1) :])
        return last if tail == last else (1 - noisiness) * last + noisiness * tail  # ties at a cap must stay exact


def _is_level(values: list[float]) -> bool:
    """Whether the two halves differ by less than two standard errors."""
    half = len(values) // 2
    noise = math.hypot(*[b - a for a, b in pairwise(values)]) / math.sqrt(2 * len(values))
    return abs(mean(values[half:]) - mean(values[:half])) < 2 * noise * math.sqrt(2 / half)


@dataclass(frozen=True)
class Custom(Score):
    """A user's function of the list of values so far."""

    function: Callable[[list[float]], float]

    def of(self, curve: Curve, sign: int) -> float:
        return float(self.function(curve.values[_window(curve, len(curve.values))]))


BUILT_IN: dict[str, type[Score]] = {
    kind.__name__: kind for kind in (Last, Best, AUC, SmoothedMedian, MeanStd, TailMean, Forecast)
}


def as_score(score: object) -> Score:
    """The `score` argument as a `Score`."""
    if score is None:
        return Forecast()
    if isinstance(score, Score):
        return score
    if not callable(score) or isinstance(score, type):
        raise TypeError(
            "score must be Last(), Best(), AUC(), SmoothedMedian(), MeanStd(), TailMean() or a function of the "
            f"list of values, got {score!r}"
        )
    return Custom(score)


def mean(values: list[float]) -> float:
    """The mean, also of values so large that their sum overflows."""
    total = sum(values)
    return total / len(values) if math.isfinite(total) else sum(v / len(values) for v in values)
