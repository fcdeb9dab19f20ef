"""What one earlier search is worth: python -m benchmarks.warm_start CURVES [--repeats N]

Each task gets an earlier search of 40 trainings on another task of its family. Spaces that differ are matched by the
parameters' names. An inverted search has its scores turned round, and an unrelated one its parameters shuffled.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import hyperasha as ha
from benchmarks.search.families import load_family
from benchmarks.search.peers import SyneTune, run_peer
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


def bounding_box(earlier: ha.Result, task: Task, seed: int) -> SyneTune:
    """Syne Tune's `BoundingBox` around the earlier search's ten best, with its ASHA inside."""
    import pandas as pd
    from syne_tune.optimizer.baselines import ASHA
    from syne_tune.optimizer.schedulers.transfer_learning.bounding_box import BoundingBox
    from syne_tune.optimizer.schedulers.transfer_learning.transfer_learning_task_evaluation import (
        TransferLearningTaskEvaluations,
    )

    peer, trials = SyneTune("ASHA", task, seed), {trial.id: trial for trial in earlier.trials}
    space = peer.scheduler.config_space
    best = pd.DataFrame([trials[trial.id].config for trial in earlier.shortlist(10)])
    best = best.assign(**{name: np.linspace(0, 1, 10) for name in space if name not in best})[list(space)]
    known = TransferLearningTaskEvaluations(space, best, ["loss"], np.arange(10.0).reshape(10, 1, 1, 1))

    def inner(box: dict[str, Any], metric: str, do_minimize: bool, random_seed: int) -> Any:
        return ASHA(box, metric=metric, time_attr="step", max_t=task.steps, reduction_factor=3, random_seed=random_seed)

    with contextlib.redirect_stdout(None):
        peer.scheduler = BoundingBox(inner, space, "loss", {"earlier": known}, True, 10, seed)
    return peer


def regrets(tasks: tuple[Task, ...], kind: str, budget: int, repeats: int) -> list[float]:
    """Each repeat takes the next sibling, among those with as many parameters."""
    found = []
    for task in tasks:
        others = [other for other in tasks if other is not task]
        siblings = [other for other in others if len(other.space) == len(task.space)] or others
        for repeat in range(repeats):
            sibling = siblings[repeat % len(siblings)]
            if kind == "bounding-box":
                peer = partial(bounding_box, earlier_search(sibling, repeat % EARLIER_SEARCHES, False))
                found.append(run_peer(peer, task, 100 + repeat, [budget], workers=4)[budget])
            else:
                found.append(run_hyperasha(task, 100 + repeat, budget, **settings(kind, task, sibling, repeat)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("--families", nargs="+", default=["smooth", "early", "noisy"])
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    print("| Start | Budget | " + " | ".join(args.families) + " |\n" + "|---" * (len(args.families) + 2) + "|")
    rows = [(kind, budget) for budget in (5, 20) for kind in ("cold", "ten-best", "bounding-box", "warm")]
    for kind, budget in [*rows, ("unrelated", 20), ("inverted", 20)]:
        found = [regrets(load_family(args.curves, family), kind, budget, args.repeats) for family in args.families]
        cells = " | ".join(f"{np.mean(own):.3f} ± {np.std(own, ddof=1) / len(own) ** 0.5:.3f}" for own in found)
        print(f"| {kind} | {budget} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
