"""The kinds of parameter. Each maps the unit interval onto its values, which is all that a sampler needs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from brackets.checks import number, positive, whole

When = Mapping[str, Any] | None

LARGEST = 1e300  # samplers work in floats
_STEP_TOLERANCE = 1e-6  # a grid that misses `high` by this share of a step, through rounding, ends on it
_SPACE_MODULES = (
    *("hyperasha.space.space", "optuna.distributions", "ray.tune.search.sample", "hyperopt.pyll", "skopt.space"),
    *("ConfigSpace", "nevergrad.parametrization", "flaml.tune.sample", "syne_tune.config_space", "ax.core.parameter"),
    *("keras_tuner.src.engine.hyperparameters", "sklearn_genetic.space"),
)


class Parameter(ABC):
    """One dimension of a search space."""

    when: When = None

    @property
    @abstractmethod
    def count(self) -> int | None:
        """How many values it has, or None if it is continuous."""

    @abstractmethod
    def at(self, unit: float) -> Any:
        """The value at a point of [0, 1]."""

    @abstractmethod
    def locate(self, value: Any) -> float:
        """The point of [0, 1] that gives this value. Raises ValueError for a value that it doesn't have."""

    @abstractmethod
    def nth(self, index: int) -> Any:
        """One of its `count` values."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Its settings, for the journal."""


@dataclass(frozen=True)
class _Range(Parameter):
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    when: When = None

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low must be at most high, got low={self.low} and high={self.high}")
        if self.high - self.low == math.inf:
            raise ValueError(f"high - low must be a finite number, got low={self.low} and high={self.high}")
        if self.step and (self.high - self.low) / self.step > LARGEST:
            raise ValueError(f"step must give at most {LARGEST} values from low to high, got {self.step}")
        if self.log not in (True, False):
            raise TypeError(f"log must be True or False, got {self.log!r}")
        if self.log and self.low <= 0:
            raise ValueError(f"low must be above 0 with log=True, got low={self.low}")

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The ends of the axis. Each value of a grid owns the half step on both of its sides."""
        low, high = self.low, self.high
        if self.step:
            low -= min(self.step, low if self.log else math.inf) / 2
            high = self.nth(self._last) + self.step / 2
        return (math.log(low), math.log(high)) if self.log else (low, high)

    @property
    def _last(self) -> int:
        return (self.count or 1) - 1

    def at(self, unit: float) -> Any:
        low, high = self._ends
        value = low + unit * (high - low)
        if self.log:
            value = math.exp(value)
        if self.step:
            return self.nth(min(max(round((value - self.low) / self.step), 0), self._last))
        return min(max(value, self.low), self.high)

    def locate(self, value: Any) -> float:
        exact = value if isinstance(value, int) else float(value) if isinstance(value, Real) else math.nan
        if isinstance(value, bool) or not self.low <= exact <= self.high:
            raise ValueError(f"must be a number from {self.low} to {self.high}, got {value!r}")
        return self.unit_of(value)

    def unit_of(self, value: float) -> float:
        """As `locate`, but for any number: one outside the range lies outside the unit interval."""
        low, high = self._ends
        return ((math.log(value) if self.log else float(value)) - low) / (high - low) if high > low else 0.5

    def describe(self) -> dict[str, Any]:
        kind = type(self).__name__.lower()
        return {"kind": kind, "low": self.low, "high": self.high, "log": bool(self.log), "step": self.step}


@dataclass(frozen=True)
class Float(_Range):
    """A real number from `low` to `high`.

    `log=True` spreads values evenly over orders of magnitude. `step` keeps them to `low + i * step`.
    `when={"optimizer": "sgd"}` makes the parameter present only for that value, or list of values.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", float(number("low", self.low)))
        object.__setattr__(self, "high", float(number("high", self.high)))
        if self.step is not None:
            object.__setattr__(self, "step", float(positive("step", self.step)))
        super().__post_init__()

    @cached_property
    def count(self) -> int | None:
        if self.step is None:
            return 1 if self.low == self.high else None
        steps = (_as_fraction(self.high) - _as_fraction(self.low)) / _as_fraction(self.step)
        return math.floor(steps + Fraction(_STEP_TOLERANCE)) + 1

    @cached_property
    def _grid(self) -> tuple[int, int, int]:
        """`low` and `step` over one denominator. Sums of floats would give 0.30000000000000004 for 0.3."""
        low, step = _as_fraction(self.low), _as_fraction(self.step or 0)
        return low.numerator * step.denominator, step.numerator * low.denominator, low.denominator * step.denominator

    def nth(self, index: int) -> float:
        low, step, denominator = self._grid
        value = (low + index * step) / denominator if index else self.low
        return self.high if index and self.high - value <= _STEP_TOLERANCE * (self.step or 0) else value


@dataclass(frozen=True)
class Int(_Range):
    """A whole number from `low` to `high`, both included. `log`, `step` and `when` are as for `Float`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", whole("low", self.low, None))
        object.__setattr__(self, "high", whole("high", self.high, None))
        object.__setattr__(self, "step", whole("step", 1 if self.step is None else self.step, 1))
        if max(abs(self.low), abs(self.high)) > LARGEST:
            raise ValueError(f"low and high must be within ±{LARGEST}, got low={self.low} and high={self.high}")
        super().__post_init__()

    @cached_property
    def count(self) -> int:
        return int((self.high - self.low) // (self.step or 1)) + 1

    def nth(self, index: int) -> int:
        return int(self.low + index * (self.step or 1))

    def locate(self, value: Any) -> float:
        unit = super().locate(value)
        if value != int(value):
            raise ValueError(f"must be a whole number, got {value!r}")
        return unit


@dataclass(frozen=True)
class Choice(Parameter):
    """One of `options`, which may be any objects and have no order. `when` is as for `Float`."""

    options: Sequence[Any]
    _: KW_ONLY
    when: When = None

    def __post_init__(self) -> None:
        given: Any = self.options
        if isinstance(given, str | bytes | Set) or not isinstance(given, Iterable):
            raise TypeError(f"options must be a list, got {given!r}")
        listed = given.tolist() if hasattr(given, "tolist") else given
        # The journal gives numpy scalars back as Python's, and a resumed trial must get what it had.
        object.__setattr__(self, "options", tuple(o.item() if isinstance(o, np.generic) else o for o in listed))
        if not self.options:
            raise ValueError(f"options must hold at least one value, got {given!r}")
        if holds_parameter(self.options):
            raise TypeError(f"options must be values, not parameters (use when= for those), got {given!r}")

    @property
    def count(self) -> int:
        return len(self.options)

    @cached_property
    def _places(self) -> dict[object, int]:
        """Each option's first place, under its contents and, for speed, under its id."""
        places: dict[object, int] = {}
        for i, option in enumerate(self.options):
            places[id(option)] = places.setdefault(_contents(option), i)
        return places

    def __getstate__(self) -> dict[str, Any]:
        return {"options": self.options, "when": self.when}  # a copy's options have other ids

    def at(self, unit: float) -> Any:
        return self.options[min(int(unit * self.count), self.count - 1)]

    def nth(self, index: int) -> Any:
        return self.options[index]

    def locate(self, value: Any) -> float:
        index = self._places.get(id(value))
        if index is None:
            index = self._places.get(_contents(value))
        if index is None:
            equal = [i for i, option in enumerate(self.options) if same(option, value)]
            if not equal:
                raise ValueError(f"must be one of {list(self.options)!r:.200}, got {value!r}")
            index = min(equal, key=lambda i: type(self.options[i]) is not type(value))  # 1 is not True
        return (index + 0.5) / self.count

    def describe(self) -> dict[str, Any]:
        return {"kind": "choice", "options": list(self.options)}


@dataclass(frozen=True)
class Distribution(Parameter):
    """A frozen `scipy.stats` distribution."""

    frozen: Any
    when: When = field(default=None, repr=False)  # only the scikit-learn search sets it

    @cached_property
    def discrete(self) -> bool:
        return hasattr(self.frozen, "pmf")

    @cached_property
    def count(self) -> int | None:
        low, high = self.frozen.support()
        if hasattr(self.frozen.dist, "xk"):  # rv_discrete(values=...) lists its values
            return len(self.frozen.dist.xk)
        return int(high - low) + 1 if self.discrete and math.isfinite(high - low) else None

    def at(self, unit: float) -> float:
        return self._plain(self.frozen.ppf(min(max(unit, 1e-9), 1 - 1e-9)))

    def nth(self, index: int) -> float:
        low, listed = self.frozen.support()[0], getattr(self.frozen.dist, "xk", None)
        return self._plain(low + index if listed is None else listed[index] + (low - listed[0]))

    def _plain(self, value: Any) -> float:
        return int(value) if self.discrete and value % 1 == 0 else float(value)

    def locate(self, value: Any) -> float:
        low, high = self.frozen.support()
        if not isinstance(value, Real) or not low <= value <= high:
            raise ValueError(f"must be a number from {low} to {high}, got {value!r}")
        return float(self.frozen.cdf(value) - (self.frozen.pmf(value) / 2 if self.discrete else 0))

    def describe(self) -> dict[str, Any]:
        frozen = self.frozen
        return {"kind": "distribution", "name": frozen.dist.name, "args": list(frozen.args), "kwargs": frozen.kwds}


def _contents(value: Any) -> object:
    """A hashable stand-in that equal plain data of equal types shares."""
    kind = type(value)
    if kind in (list, tuple, dict):
        return kind, *map(_contents, value.items() if kind is dict else value)
    return (kind, value) if kind in (str, int, float) else id(value)


def same(a: Any, b: Any) -> bool:
    """Equality that is safe for arrays, whose `==` is no truth value."""
    if a is b:
        return True
    if type(a) is type(b) and type(a) in (list, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if type(a) is type(b) is dict:
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, float) and isinstance(b, float) and math.isnan(a):
        return math.isnan(b)
    return not (getattr(a, "ndim", 0) or getattr(b, "ndim", 0)) and bool(a == b)


def is_foreign(value: object) -> bool:
    """Whether a value is a parameter of another tuner, or a whole space."""
    return any(kind.__module__.startswith(_SPACE_MODULES) for kind in type(value).__mro__)


def holds_parameter(value: Any) -> bool:
    """Whether a value is a parameter or has one inside, as `{"lr": Float(0, 1)}` and `SVC(C=Float(0, 1))` do."""
    if isinstance(value, Mapping | list | tuple):
        return any(map(holds_parameter, value.values() if isinstance(value, Mapping) else value))
    arguments = value.keywords if isinstance(value, partial) else getattr(value, "__dict__", {})
    inside = arguments.values() if isinstance(arguments, dict) and not isinstance(value, ModuleType) else ()
    return is_foreign(value) or any(isinstance(item, Parameter) for item in (value, *inside))


def _as_fraction(value: float) -> Fraction:
    """The fraction that a float was most likely written as: 1/10 for 0.1, and 1/11 for 0.09090909090909091."""
    simple = Fraction(value).limit_denominator(10_000)
    return simple if math.isclose(simple, value, rel_tol=1e-15) else Fraction(repr(value))
