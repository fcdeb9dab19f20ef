"""Argument checks. Each error names the argument, what is allowed and what was given."""

import difflib
import math
import re
from collections.abc import Iterable
from numbers import Integral, Real

_UNITS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_SECONDS = {word: size for size, words in _UNITS.items() for word in words.split()}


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


def seconds(name: str, value: object) -> float:
    """Return a duration as seconds: a number, a `timedelta`, or text such as "90m", "1h30m", "2 days" or "8:00:00"."""
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    elif isinstance(value, str):
        text = re.sub(r"^(?:(\d+)-)?(\d+):(\d\d):(\d\d)$", r"0\1d\2h\3m\4s", value.strip().lower())  # as Slurm has it
        parts = re.findall(r"(\d*\.?\d+)\s*([a-z]*)[\s,]*", text)
        units = [_SECONDS.get(unit if unit or len(parts) > 1 else "s") for _, unit in parts]
        if not parts or None in units or re.sub(r"\d*\.?\d+\s*[a-z]*[\s,]*", "", text):
            raise ValueError(f'{name} must be seconds, or a duration such as "90m", "8h" or "1d 12h", got {value!r}')
        value = sum(float(amount) * (unit or 0) for (amount, _), unit in zip(parts, units, strict=True))
    return positive(name, value)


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
