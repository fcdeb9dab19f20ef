"""Reads one entry of a space. What looks like a parameter is searched or refused, and never taken for a constant."""

import enum
import io
from collections.abc import ItemsView, Iterator, KeysView, Mapping, MappingView, MutableSequence, Set
from typing import Any

import numpy as np

from hyperasha.space.parameters import Choice, Distribution, Float, Int, Parameter, holds_parameter, is_foreign

_PARAMETERS = "Float(low, high), Float(low, high, log=True), Int(low, high) or a list of options"
# A dict with one of these sets of keys is a parameter of W&B, Ray Tune, NNI or Ax.
_OPTIONS_KEYS = ("values", "grid_search", "choices", "options")
_BOUNDS_KEYS = (("min", "max"), ("low", "high"), ("lower", "upper"))
_OTHER_KEYS = ({"_type", "_value"}, {"type", "bounds"}, {"distribution", "mu"}, {"distribution", "sigma"})
_SKOPT_PRIORS = ("uniform", "log-uniform")


def as_parameter(name: str, given: Any) -> Parameter:
    """An entry of a space as a `Parameter`. A constant is a choice of one."""
    if isinstance(given, Parameter):
        return given
    if isinstance(given, range) and given and given.step > 0:
        return Int(given[0], given[-1], step=given.step)
    if _lists_options(given):
        try:
            return Choice(list(given) if isinstance(given, KeysView | ItemsView) else given)
        except (TypeError, ValueError) as error:
            raise type(error)(f"space[{name!r}]: {error}") from None
    if hasattr(given, "ppf") and hasattr(given, "dist"):
        if not np.isfinite(median := given.ppf(0.5)).all() or np.ndim(median):
            raise ValueError(f"space[{name!r}] must draw one number, but this {given.dist.name} has median {median}")
        return Distribution(given)
    if type(given).__module__ == "optuna.distributions":
        return _from_optuna(given)
    if mend := _mend(given):
        raise TypeError(f"space[{name!r}] would not be searched, got {given!r:.120}. {mend}")
    if holds_parameter(given):
        raise TypeError(
            f"space[{name!r}] must have no parameter nested in it, got {given!r:.120}. "
            "Give the parameter a name of its own in the space."
        )
    return Choice([given])


def _lists_options(given: Any) -> bool:
    is_list = isinstance(given, MutableSequence | range | Set | MappingView) and not isinstance(given, bytearray)
    return is_list or (isinstance(shape := getattr(given, "shape", None), tuple) and len(shape) == 1)


def _from_optuna(given: Any) -> Parameter:
    if hasattr(given, "choices"):
        return Choice(given.choices)
    kind = Int if isinstance(given.low, int) else Float
    return kind(given.low, given.high, log=given.log, step=given.step)


def _mend(given: Any) -> str | None:
    """What to write instead, if a value that is no parameter seems to be meant as one."""
    if is_foreign(given):
        return f"Write {_PARAMETERS}."
    if any(hasattr(given, method) for method in ("ppf", "icdf", "rvs")):
        return f"Write a frozen scipy.stats distribution such as norm(0, 1), {_PARAMETERS}."
    if isinstance(given, Iterator | enum.EnumType) and not isinstance(given, io.IOBase):
        return "Write list(...) around it to search its values, or [...] to pass it as it is."
    if type(given) is tuple and len(given) == 3 and isinstance(given[2], str) and given[2] in _SKOPT_PRIORS:
        return f"Write {_range(*given)}."
    if isinstance(given, Mapping) and (mend := _mend_dict(given)):
        return f"{mend} To pass the dict as it is, write [{{...}}]."
    return None


def _mend_dict(given: Mapping[Any, Any]) -> str | None:
    for key in _OPTIONS_KEYS:
        if isinstance(given.get(key), list | tuple):
            return f"Write the list itself: {list(given[key])!r:.120}."
    if list(given) == ["value"]:
        return f"Write the constant itself: {given['value']!r:.120}."
    for low, high in _BOUNDS_KEYS:
        if low in given and high in given:
            scale = "log_uniform_values" if given.get("log") else str(given.get("distribution", ""))
            # Under W&B's other log scales, the bounds are exponents or inverses.
            is_plain = "log" not in scale or scale.removeprefix("q_") == "log_uniform_values"
            step = given.get("q", given.get("step"))
            return f"Write {_range(given[low], given[high], scale, step) if is_plain else _PARAMETERS}."
    if any(keys <= given.keys() for keys in _OTHER_KEYS):
        return f"Write {_PARAMETERS}."
    for key, value in given.items():
        if isinstance(value, Mapping) and (mend := _mend_dict(value)):
            return f"Under {key!r}: {mend}"
        if not isinstance(value, Mapping) and ((_lists_options(value) and len(value)) or _mend(value)):
            return f"Nested dicts are not searched, so give {key!r} a name of its own in the space."
    return None


def _range(low: object, high: object, scale: str, step: object = None) -> str:
    is_whole = isinstance(low, int) and isinstance(high, int) and (not scale or scale.startswith("int"))
    options = (", log=True" if "log" in scale else "") + (f", step={step}" if step else "")
    return f"{'Int' if is_whole else 'Float'}({low}, {high}{options})"
