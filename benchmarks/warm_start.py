"""What one earlier search is worth: python -m benchmarks.warm_start CURVES [--repeats N]

Each task gets an earlier search of 40 trainings on another task of its family. Spaces that differ are matched by the
parameters' names. An inverted search has its scores turned round, and an unrelated one its parameters shuffled.
"""

from __future__ import annotations

import argparse
import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import hyperasha as ha
from benchmarks.search.families import load_family
from benchmarks.search.runs import run_hyperasha
from benchmarks.search.task import Task

EARLIER_BUDGET = 40
EARLIER_SEARCHES = 3  # of each task


@cache
def earlier_search(task: Task, repeat: int, inverted: bool = False) -> ha.Result:
    mode = {"min": "max", "max": "min"}[task.mode] if inverted else task.mode
    space, runs = {p.name: ha.Float(0, 1) for p in task.space}, task.start(repeat)
    tuner = ha.Tuner(space, mode=mode, max_resource=task.steps, budget=EARLIER_BUDGET * task.steps, seed=repeat)
    result = ha.simulate(tuner, lambda job: runs.train(job.config), steps=task.steps).result
    result.trials = [replace(trial, config=dict(runs.trained_as(trial.config))) for trial in result.trials]
    return result


def settings(kind: str, task: Task, sibling: Task, repeat: int) -> dict[str, Any]:
    if kind == "cold":
        return {}
    earlier = earlier_search(sibling, repeat % EARLIER_SEARCHES, kind == "inverted")
    names, trials = {parameter.name for parameter in task.space}, {trial.id: trial for trial in earlier.trials}
    if kind == "ten-best":
        best = (trials[trial.id].config for trial in earlier.shortlist(10))
        return {"configs": [{name: value for name, value in config.items() if name in names} for config in best]}
    if kind == "unrelated":
        rng, earlier = np.random.default_rng(repeat), copy.copy(earlier)
        renamed = dict(zip(earlier.best.config, rng.permutation(list(earlier.best.config)).tolist(), strict=True))
        flipped = {name for name in renamed if rng.random() < 0.5}
        earlier.trials = [
            replace(trial, config={renamed[n]: 1 - x if n in flipped else x for n, x in trial.config.items()})
            for trial in trials.values()
        ]
    return {"warm_start": [earlier]}


def regrets(tasks: tuple[Task, ...], kind: str, budget: int, repeats: int) -> list[float]:
    """Each repeat takes the next sibling, among those with as many parameters."""
    found = []
    for task in tasks:
        others = [other for other in tasks if other is not task]
        siblings = [other for other in others if len(other.space) == len(task.space)] or others
        for repeat in range(repeats):
            given = settings(kind, task, siblings[repeat % len(siblings)], repeat)
            found.append(run_hyperasha(task, 100 + repeat, budget, **given))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("--families", nargs="+", default=["smooth", "early", "noisy"])
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args()
    print("| Start | Budget | " + " | ".join(args.families) + " |\n" + "|---" * (len(args.families) + 2) + "|")
    rows = [(kind, budget) for budget in (5, 20) for kind in ("cold", "ten-best", "warm")]
    for kind, budget in [*rows, ("unrelated", 20), ("inverted", 20)]:
        found = [regrets(load_family(args.curves, family), kind, budget, args.repeats) for family in args.families]
        cells = " | ".join(f"{np.mean(own):.3f} ± {np.std(own, ddof=1) / len(own) ** 0.5:.3f}" for own in found)
        print(f"| {kind} | {budget} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
