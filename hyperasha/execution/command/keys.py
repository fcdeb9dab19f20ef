"""Checks on the keys that describe a command."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

Table = dict[str, Any]
T = TypeVar("T")

_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Say where an error in the settings lies."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from error


def typed(name: str, value: object, kind: type[T]) -> T:
    """Return `value` if it is a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {_NAMES[kind]}, got {value!r:.80}")
    return value
