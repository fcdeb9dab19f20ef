"""One number from the losses of several seeds and tasks."""

import statistics
from collections.abc import Sequence

from brackets.scores import mean

#: One seed's loss on each task.
Row = Sequence[float]

STATISTICS = ("mean", "median", "iqm")
AGGREGATES = (*STATISTICS, "worst")


def summary(rows: Sequence[Row], kind: str) -> float:
    """As in Agarwal et al. (2021): the IQM is over all runs, and the median over the tasks' means.

    With one task, the median is over its seeds.
    """
    losses = sorted(loss for row in rows for loss in row)
    if kind in ("mean", "iqm"):
        cut = len(losses) // 4 if kind == "iqm" else 0
        return mean(losses[cut : len(losses) - cut])
    tasks = [mean(list(column)) for column in zip(*rows, strict=True)]
    return max(tasks) if kind == "worst" else statistics.median(tasks if len(tasks) > 1 else losses)
