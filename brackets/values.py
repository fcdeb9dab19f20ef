"""Reported values and resources as plain Python numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

from brackets.checks import number


def plain(value: Any) -> float | list[float] | None:
    """Convert a Python, numpy or torch scalar, or a sequence of them."""
    if value is None or type(value) is float:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, str | bytes | Mapping):
        if hasattr(value, "__float__"):
            return float(value)
        if isinstance(value, Iterable):
            samples: list[float] = []
            for item in map(plain, value):
                samples += item if isinstance(item, list) else [math.nan if item is None else item]
            return samples
    raise TypeError(f"a reported value must be a number or a sequence of numbers, got {value!r:.80}")


def is_finite(value: float | list[float] | None) -> TypeGuard[float | list[float]]:
    """Whether a plain value is a finite number, or a list of them that is not empty."""
    if isinstance(value, list):
        return bool(value) and all(map(math.isfinite, value))
    return value is not None and math.isfinite(value)


def is_missing(value: float | list[float] | None) -> bool:
    """Whether a plain value holds no measurement: None, NaN, or a list with nothing else."""
    return value is None or all(map(math.isnan, value if isinstance(value, list) else [value]))


def plain_resource(resource: Any) -> float:
    """Convert a reported resource. An integer stays an int."""
    if type(resource) not in (int, float):
        resource = number("resource", resource.tolist() if hasattr(resource, "tolist") else resource)
    if not 0 <= resource < math.inf:
        raise ValueError(f"resource must be a finite number of at least 0, got {resource!r}")
    return resource  # type: ignore[no-any-return]
