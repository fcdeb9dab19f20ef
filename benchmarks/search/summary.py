"""Average regrets over repeats, then tasks, then families."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.search.cache import Key
from benchmarks.search.families import CORE

MEAN = "mean"


@dataclass(frozen=True)
class Regret:
    """A mean regret, its standard error, and the fewest repeats of any of its tasks (0: some never ran)."""

    mean: float
    error: float
    repeats: int

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.error:.3f}{'' if self.repeats else '†'}"


class Summary:
    """Mean regrets, from each tuner's single results and each family's task names."""

    def __init__(self, results: Mapping[str, Mapping[Key, float]], tasks: Mapping[str, Sequence[str]]) -> None:
        self.tuners = list(results)
        self.tasks = tasks
        self.samples: dict[tuple[str, str, int, int], list[float]] = defaultdict(list)
        for tuner, regrets in results.items():
            for key, regret in regrets.items():
                self.samples[tuner, key.task, key.workers, key.budget].append(regret)

    def regret(self, tuner: str, family: str, workers: int, budget: int) -> Regret | None:
        """Return the regret on a family, or the `MEAN` of the core families; None if it was not measured."""
        if family == MEAN:
            parts = [part for name in CORE if (part := self.regret(tuner, name, workers, budget))]
            return _average(parts) if len(parts) == len(CORE) else None
        samples = [self.samples[tuner, task, workers, budget] for task in self.tasks.get(family, ())]
        repeats = min(map(len, samples), default=0)
        samples = [sample for sample in samples if sample]
        if not samples:
            return None
        if min(map(len, samples)) > 1:
            average = _average([_of_sample(sample) for sample in samples])
        else:
            # One repeat shows no spread. That between tasks includes it, and so errs on the large side.
            average = _of_sample([float(np.mean(sample)) for sample in samples])
        return Regret(average.mean, average.error, repeats)

    def table(self, families: Sequence[str], workers: int, budget: int) -> str:
        """Return a Markdown table with a row for each tuner that has results."""
        rows = [["Tuner", *families, "Repeats"], ["---"] * (len(families) + 2)]
        for tuner in self.tuners:
            cells = [self.regret(tuner, family, workers, budget) for family in families]
            if counts := sorted({max(cell.repeats, 1) for cell in cells if cell}):
                repeats = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
                rows.append([tuner, *(str(cell or "") for cell in cells), repeats])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return table + "\n\n† Some tasks are missing." * ("†" in table)


def _of_sample(sample: Sequence[float]) -> Regret:
    error = np.std(sample, ddof=1) / math.sqrt(len(sample)) if len(sample) > 1 else math.nan
    return Regret(float(np.mean(sample)), float(error), len(sample))


def _average(parts: Sequence[Regret]) -> Regret:
    return Regret(
        sum(part.mean for part in parts) / len(parts),
        math.hypot(*(part.error for part in parts)) / len(parts),
        min(part.repeats for part in parts),
    )
