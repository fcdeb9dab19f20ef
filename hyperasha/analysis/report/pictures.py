"""The pictures of a search, by name."""

from collections.abc import Callable
from typing import NamedTuple

from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.report import schedule, scores
from hyperasha.analysis.report.panels import Panel


class Picture(NamedTuple):
    """`draw` gives no panels where there is nothing to show, and `absent` then says why."""

    title: str
    caption: str
    absent: str
    draw: Callable[[Facts], list[Panel]]
    wide: bool = False


PICTURES = {
    "progress": Picture(
        "Best score against resource",
        "A line that is still stepping at the end asks for a larger budget.",
        "No trial has completed.",
        scores.progress,
    ),
    "finalists": Picture(
        "Finalists on new seeds",
        "Only the test seeds played no part in choosing the winner.",
        "Nothing has been retrained.",
        scores.finalists,
    ),
    "curves": Picture(
        "Learning curves",
        "Dotted lines are the rungs. The axis opens on the good trials: double-click to see all.",
        "No trial has reported.",
        scores.curves,
        wide=True,
    ),
    "parameters": Picture(
        "Score against each parameter",
        "Trials that did not complete show their latest score.",
        "No parameter varies among trials with a score.",
        scores.parameters,
        wide=True,
    ),
    "survival": Picture(
        "Survival by rung",
        "About 1/eta of the trials should pass each rung.",
        "No trial has reached a rung.",
        schedule.survival,
    ),
    "shares": Picture(
        "The brackets' shares",
        "How the resource was divided as the search went on.",
        "No trial has reported.",
        schedule.shares,
    ),
    "timeline": Picture(
        "Worker timeline",
        "Each bar is a stretch of training. Gaps are idle time.",
        "No time has passed.",
        schedule.timeline,
        wide=True,
    ),
}
