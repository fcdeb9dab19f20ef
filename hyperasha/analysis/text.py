"""Numbers, configurations and tables as text, for everything that is printed or shown."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperasha.records import Estimate
from hyperasha.storage.codec import name_of


class Table(NamedTuple):
    """A table to print or show. Its last `text_columns` hold text, and the others numbers."""

    title: str
    header: list[str]
    rows: list[tuple[object, ...]]
    text_columns: int


def number(value: float | None) -> str:
    """A score or resource, short enough for a table."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it can't steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Iterable[object]) -> str:
    """Words joined as in a sentence."""
    *first, last = map(str, words)
    return f"{', '.join(first)} and {last}" if first else last


def builtin(value: Any) -> Any:
    """A numpy scalar as the Python value that a loaded search would hold."""
    return value.item() if isinstance(value, np.generic) else value


def value_text(value: Any) -> str:
    """Any value of a configuration as short, printable text."""
    return printable((value if isinstance(value, str) else name_of(builtin(value)))[:200])


def config_text(config: Mapping[str, Any]) -> str:
    """A configuration on one line, with rounded numbers."""
    values = {name: f"{v:.4g}" if isinstance(v, float) else f"{v!r:.60}" for name, v in config.items()}
    return printable(", ".join(f"{name}={value}" for name, value in values.items()))


def interval_text(estimate: Estimate | None) -> str:
    """An interval's ends."""
    if estimate is None or math.isinf(estimate.low):
        return "-"
    return f"{number(estimate.low)} to {number(estimate.high)}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int = 0) -> list[str]:
    """Aligned lines. The last `text_columns` are flush left, the others flush right."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ">" * (len(header) - text_columns) + "<" * text_columns
    return [
        "".join(f"  {cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True)).rstrip()
        for row in cells
    ]
