"""The families of tasks, by name."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from benchmarks.search import cache as results
from benchmarks.search import synthetic, trained
from benchmarks.search.tables import TableTask
from benchmarks.search.task import Task

# Only these count toward the mean.
CORE = ("smooth", "early", "late", "noisy")
EXTRA = ("smooth-epoch-1", "early-nan")
SYNTHETIC = tuple(synthetic.FAMILIES)
TRAINED = tuple(trained.FAMILIES)
GROUPS = {"core": CORE, "extra": EXTRA, "trained": TRAINED, "synthetic": SYNTHETIC}

# Peers are given NaN as the table's worst value, so they sit this family out.
WITH_NAN = "early-nan"


@cache
def load_family(curves: str | Path, family: str) -> tuple[Task, ...]:
    """Return a family's tasks; `curves` holds the folders `smooth`, `early`, `late` and `noisy`."""
    if family in SYNTHETIC:
        return tuple(synthetic.FAMILIES[family](family, number) for number in range(3))
    folder = Path(curves, family.partition("-")[0])
    if family in TRAINED:
        trained.make_tables(family, folder := results.FOLDER / family)
    if family.startswith("smooth"):
        from benchmarks.search.surrogate import DATASETS, SurrogateTask

        first_epoch = 2 if family == "smooth" else 1
        return tuple(SurrogateTask(family, folder, name, first_epoch=first_epoch) for name in DATASETS)
    paths = sorted(folder.glob("*.npz"))
    if not paths:
        raise FileNotFoundError(f"The family {family!r} needs .npz tables in {folder}, and there are none.")
    return tuple(TableTask(family, path, keep_nan=family == WITH_NAN) for path in paths)
