"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing package says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'{error}. This needs the {extra} extra: run pip install ".[{extra}]" in a clone of hyperasha'
        raise ModuleNotFoundError(message, name=error.name) from error
