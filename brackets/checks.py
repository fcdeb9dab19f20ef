"""Argument checks. Each error names the argument, what is allowed and what was given."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real


def whole(name: str, value: object, minimum: int | None) -> int:
    """Return `value` as an int of at least `minimum`."""
    allowed = "a whole number" + ("" if minimum is None else f" of at least {minimum}")
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be {allowed}, got {value!r}")
    if minimum is not None and int(value) < minimum:
        raise ValueError(f"{name} must be {allowed}, got {value!r}")
    return int(value)


def number(name: str, value: object, above: float = -math.inf) -> float:
    """Return `value` as a finite Python number greater than `above`. An integer stays an int."""
    allowed = "a finite number" + ("" if above == -math.inf else f" above {above}")
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be {allowed}, got {value!r}")
    if not above < float(value) < math.inf:
        raise ValueError(f"{name} must be {allowed}, got {value!r}")
    return int(value) if isinstance(value, Integral) else float(value)


def positive(name: str, value: object) -> float:
    """Return `value` as a finite Python number above 0."""
    return number(name, value, above=0)


def one_of(name: str, value: object, options: Iterable[str]) -> str:
    """Return `value` if it is one of the strings in `options`."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, got {value!r}{hint(value, options)}")
    return str(value)


def hint(word: object, options: Iterable[str]) -> str:
    """The tail of an error message that offers the nearest valid word, if one is near."""
    nearest = difflib.get_close_matches(str(word).lower(), list(options), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
