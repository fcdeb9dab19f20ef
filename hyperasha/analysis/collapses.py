"""Seeds that collapse: runs that lose most of what training gains, where others of their configuration don't."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

from brackets.ladder import REACH
from hyperasha.state.runs import Run

# A run has collapsed if it falls short of the healthy ones by this share of what training gains, and by this many
# times their own scatter.
LOST_SHARE, SCATTERS = 0.5, 5
MOST_PAIRED = 30
HEALTHY_SCATTERS = 3
NEIGHBOURS = 12
POOR_SHARE = 0.75
MOST_TRIALS = 500  # the latest


def collapse_limit(losses: Sequence[float], untrained: float, scatter: float) -> float:
    """The loss beyond which one of these runs of one configuration has collapsed."""
    usual = sorted(losses)[(len(losses) - 1) // 3]
    gain = untrained - usual
    return usual + max(LOST_SHARE * gain, SCATTERS * scatter) if gain > 0 else math.inf


def healthy_scatter(groups: Iterable[Sequence[float]]) -> float:
    """The standard deviation of runs that have not collapsed, from the closest pairs within each configuration."""
    gaps = sorted(abs(a - b) for losses in groups for a, b in combinations(losses[:MOST_PAIRED], 2))
    return gaps[len(gaps) // 4] / 0.45 if len(gaps) > 1 else 0  # for normal noise, that quartile is 0.45 of it


def has_fallen_neighbour(runs: Sequence[Run], trials: Sequence[Run], sign: int) -> bool:
    """Whether a trial of the search fell far below these runs of one configuration, though those around it did not.

    A race has too few runs to be sure of meeting a collapse. But the search has tried many similar configurations.
    """
    if len(runs) < 3:
        return False
    gaps = {trial: _gap(trial, runs, sign) for trial in trials[-MOST_TRIALS:] if trial.values}
    ordered = {name: sorted(_numbers(trial.config.get(name) for trial in gaps)) for name in runs[0].config}

    def distance(trial: Run) -> float:
        pairs = ((trial.config.get(name), own, ordered[name]) for name, own in runs[0].config.items())
        return sum(_apart(*pair) ** 2 for pair in pairs)

    near = sorted((trial for trial, gap in gaps.items() if gap < HEALTHY_SCATTERS), key=distance)[:NEIGHBOURS]
    # It must also be as bad as the poorer trials were at their first report, so that no slope explains it.
    firsts = sorted(sign * trial.values[0] for trial in gaps)
    poor = firsts[int(POOR_SHARE * (len(firsts) - 1))]
    fallen = (trial for trial, gap in gaps.items() if gap > 2 * SCATTERS and sign * trial.values[-1] >= poor)
    return any(_lies_among(trial, near) for trial in fallen)


def _beside(trial: Run, runs: Sequence[Run]) -> list[float]:
    """The values of these runs at the resource that a trial has reached."""
    at = trial.resources[-1] * REACH
    return [run.values[min(bisect_left(run.resources, at), len(run.values) - 1)] for run in runs]


def _gap(trial: Run, runs: Sequence[Run], sign: int) -> float:
    """How far a trial's latest value is behind these runs at the same resource, in their standard deviations."""
    values = _beside(trial, runs)
    centre = sum(values) / len(values)
    scatter = math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)
    return float(sign * (trial.values[-1] - centre) / scatter) if scatter else math.nan


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _numbers(values: Iterable[Any]) -> list[float]:
    return list(filter(_is_number, values))


def _apart(a: Any, b: Any, ordered: list[float]) -> float:
    """From 0 to 1: by rank for numbers, whose scale may be any."""
    if _is_number(a) and _is_number(b) and ordered:
        return abs(bisect_left(ordered, a) - bisect_left(ordered, b)) / len(ordered)
    return repr(a) != repr(b)


def _lies_among(trial: Run, others: Sequence[Run]) -> bool:
    """Whether each of a trial's values is one that the others have, or lies between theirs."""
    for name, value in trial.config.items():
        theirs = [other.config.get(name) for other in others]
        numbers = _numbers(theirs)
        if not (
            min(numbers) <= value <= max(numbers) if numbers and _is_number(value) else repr(value) in map(repr, theirs)
        ):
            return False
    return True
