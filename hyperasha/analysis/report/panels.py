"""A panel is one pair of axes, as plotly's plain data. The page draws each alone, and a figure joins them."""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hyperasha.analysis.diagnosis.stats import evenly
from hyperasha.analysis.text import printable

Data = dict[str, Any]

INK, MUTED, PALE, RULE = "#1c2430", "#667085", "#b9c2cf", "#e8ecf1"
BLUE, WINNER, FAILED = "#2563eb", "#e8590c", "#c2255c"
_BRACKET_COLOURS = ("#2563eb", "#0ca678", "#9c6ade", "#eab308", "#5c6b80", "#3bc9db", "#94d82d", "#f0a6ca")

LAYOUT: Data = {
    "font": {"family": "Inter, system-ui, 'Segoe UI', Roboto, sans-serif", "size": 12, "color": MUTED},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "bordercolor": PALE, "font": {"color": INK}, "align": "left"},
}
AXIS: Data = {"gridcolor": RULE, "linecolor": PALE, "zeroline": False, "automargin": True, "exponentformat": "SI"}


@dataclass
class Panel:
    """Traces on one pair of axes. `title` is plain text; text inside the others has been through `escaped`."""

    title: str
    traces: list[Data]
    xaxis: Data
    yaxis: Data
    shapes: list[Data] = field(default_factory=list)
    height: int = 280

    def __post_init__(self) -> None:
        self.xaxis, self.yaxis = AXIS | self.xaxis, AXIS | self.yaxis


def escaped(text: str) -> str:
    """Text that plotly shows as it is, though it reads tags, entities and $TeX$ in strings."""
    return html.escape(printable(text), quote=False).replace("$", "&#36;")


def colour_of(bracket: int) -> str:
    """A bracket's colour, the same in every picture."""
    return _BRACKET_COLOURS[bracket % len(_BRACKET_COLOURS)]


def titled(title: str, **settings: Any) -> Data:
    """An axis with a title."""
    return {"title": {"text": title, "standoff": 6, "font": {"size": 12}}, **settings}


def dots(name: str, points: Iterable[tuple[Any, Any, str]], colour: str, **marker: Any) -> Data:
    """A trace of markers, from triples of x, y and escaped hover text."""
    return _trace(name, list(points), mode="markers", marker={"color": colour, "size": 6, **marker})


def lines(name: str, paths: Iterable[Sequence[tuple[Any, Any, str]]], colour: str, **line: Any) -> Data:
    """Many lines as one trace, with gaps between them, which draws far faster than a trace each."""
    points = [point for path in paths for point in (*path, (None, None, ""))]
    return _trace(name, points[:-1], mode="lines", line={"color": colour, "width": 2, **line})


def _trace(name: str, points: list[tuple[Any, Any, str]], **style: Any) -> Data:
    x, y, text = (list(column) for column in zip(*points, strict=True)) if points else ([], [], [])
    hover = {"hovertext": text, "hoverinfo": "text"} if any(text) else {"hoverinfo": "skip"}
    return {"type": "scatter", "name": name, "x": x, "y": y, **hover, **style}


def resource_ticks(rungs: Sequence[float]) -> Data:
    """The settings of an axis that has its ticks at the rungs."""
    ticks = evenly(rungs, 8)
    return {"tickvals": ticks, "ticktext": list(map(_tick_text, ticks))}


def _tick_text(tick: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= tick < 1000 * size:
            return f"{tick / size:.3g}{suffix}"
    return f"{tick:.3g}" if tick >= 0.001 else f"{tick:.0e}".replace("e-0", "e-")


def log_axis(title: str, low: float, high: float) -> Data:
    """A logarithmic axis with round ticks. Plotly's own show a bare 2 and 5 between the powers of ten."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    decades = math.log10(high) - math.log10(low)
    digits = (1,) if decades > 2.5 else (1, 3) if decades > 1.5 else (1, 2, 5) if decades > 0.8 else range(1, 10)
    powers = range(first, last + 1, 1 + (last - first) // 7)
    ticks = [float(f"{digit}e{power}") for power in powers for digit in digits]
    margin = 0.05 * decades or 0.1
    span = [math.log10(low) - margin, math.log10(high) + margin]
    return titled(title, type="log", range=span, tickvals=ticks, ticktext=list(map(_tick_text, ticks)))


def score_axis(title: str, values: Sequence[float], sign: int, keep: Sequence[float] = ()) -> Data:
    """An axis that opens on the good scores and on those to `keep`, however far some trials diverged."""
    if not values:
        return titled(title)
    losses = sorted(sign * value for value in values)
    best, median, poor = losses[0], losses[len(losses) // 2], losses[len(losses) * 9 // 10]
    # Show nine scores in ten with some room, unless even those lie far beyond the median.
    worst_shown = min(losses[-1], poor + (poor - best) / 2, median + 8 * (median - best))
    low, high = min(sign * best, sign * worst_shown, *keep), max(sign * best, sign * worst_shown, *keep)
    if not 0 < high - low < 1e300:
        return titled(title)
    # A loss that spans more than a factor of 20 needs a log scale to tell the good trials apart.
    if sign == 1 and 0 < 20 * low < high:
        return log_axis(title, low, high)
    return titled(title, range=[low - (high - low) / 20, high + (high - low) / 20])
