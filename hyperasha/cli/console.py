"""Results go to stdout and everything else to stderr, and no user's text steers the terminal."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from hyperasha.analysis.export import dumps
from hyperasha.analysis.text import printable
from hyperasha.records import TrialRecord
from hyperasha.result import Result


class NoWinner(Exception):
    """No trial has a score."""


def winner(result: Result) -> TrialRecord:
    """The best trial, for subcommands that are of no use without one."""
    if result.best is None:
        within = " within the bounds of require" if "require" in result.settings else ""
        raise NoWinner(f"no trial in {str(result.directory)!r} has a score{within}")
    return result.best


def harmless(text: str) -> str:
    """Text whose only control character is the newline."""
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def show(text: str) -> None:
    print(harmless(text), flush=True)


def show_json(data: Any) -> None:
    print(dumps(data, indent=2))


def note(text: str) -> None:
    print(harmless(f"hyperasha: {text}"), file=sys.stderr, flush=True)


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send to stderr whatever the user's modules print as they are imported, here or in a worker."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
