"""What each rung means in cross-validation: an amount of the resource, and some of the folds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from brackets.ladder import rung_levels
from hyperasha.integrations.sklearn.resources import Rows


class Stage(NamedTuple):
    """The work of one rung."""

    amount: int
    folds: list[int]


def stages(
    first: float, max_amount: int, factor: float, splits: Sequence[tuple[Rows, Rows]], all_folds: bool
) -> dict[float, Stage]:
    """The stages by rung, from `first` to the full resource on every fold.

    Unless `all_folds`, a rung has 1/`factor` of the next one's folds, and at least one. The ladder then
    ends one rung above `max_amount`, where only the folds grow, since full fits on every fold are most of the cost.
    """
    adds_rung = not all_folds and first < max_amount and math.ceil(len(splits) / factor) < len(splits)
    levels = rung_levels(first, factor, max_amount * factor if adds_rung else max_amount)
    # Folds that train on the most come first: the early folds of a time series say little.
    order = sorted(range(len(splits)), key=lambda fold: -len(splits[fold][0]))
    return {
        level: Stage(
            min(round(level), max_amount),
            sorted(order if all_folds else order[: math.ceil(round(len(order) * level / levels[-1], 6))]),
        )
        for level in levels
    }
