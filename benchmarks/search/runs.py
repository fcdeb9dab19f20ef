"""Run searches, and keep their regrets in the cache."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import hyperasha as ha
from benchmarks.search import cache as results
from benchmarks.search.families import WITH_NAN, load_family
from benchmarks.search.peers import PEERS, run_peer
from benchmarks.search.task import Task
from benchmarks.search.variants import RETRAINED, VARIANTS

ROOT = Path(__file__).parents[2]
COST_RATIO = 20
DECIDING_SOURCE = (
    "brackets/**/*.py",
    *(f"hyperasha/{layer}/**/*.py" for layer in ("samplers", "models", "state", "tuning")),
    "hyperasha/simulation.py",
)


def run_hyperasha(
    task: Task,
    repeat: int,
    budget: int,
    workers: int = 4,
    *,
    resumable: bool = True,
    timed: bool = False,
    **tuner_kwargs: Any,
) -> float:
    """Return the regret of one uncached search on `budget` full trainings; 1 if it has no winner.

    A `timed` search has the time that this budget would take at the mean cost of a step. Steps differ 20-fold in
    cost along one parameter, which is another in each repeat.
    """
    if task.family in RETRAINED:
        tuner_kwargs.setdefault("retrain", ha.Retrain(test_seeds=0))
    if "bracket" in tuner_kwargs:
        ladder = ha.Schedule().ladders(task.steps, first_report=1)[: tuner_kwargs.pop("bracket") + 1][-1]
        tuner_kwargs["schedule"] = ha.Schedule(brackets=[ladder.rungs[0]])
    space = {}
    for parameter in task.space:
        when = dict([parameter.when]) if parameter.when else None
        choices = list(parameter.choices)
        space[parameter.name] = ha.Choice(choices, when=when) if choices else ha.Float(0, 1, when=when)
    tuner = ha.Tuner(
        space,
        mode=task.mode,
        max_resource=task.steps,
        budget=None if timed else budget * task.steps,
        timeout=budget * task.steps / workers if timed else None,
        clock=(clock := ha.VirtualClock()),
        seed=task.seed(repeat),
        **tuner_kwargs,
    )
    runs = task.start(repeat)
    numbers = [parameter.name for parameter in task.space if not (parameter.choices or parameter.when)]

    def step_time(job: ha.Job) -> float:
        size = runs.trained_as(job.config)[numbers[repeat % len(numbers)]]
        return float(COST_RATIO**size * math.log(COST_RATIO) / (COST_RATIO - 1))

    best = ha.simulate(
        tuner,
        lambda job: runs.train(job.config),
        steps=task.steps,
        workers=workers,
        step_time=step_time if timed else None,
        resumable=resumable,
        clock=clock,
    ).result.best
    return 1.0 if best is None else task.regret(runs.true_score(best.config))


@cache
def cache_name(tuner: str) -> str:
    """Return the name of a tuner's results; a variant's changes with its settings and the deciding source."""
    if tuner in PEERS:
        return tuner
    digest = hashlib.sha256(repr((VARIANTS[tuner], RETRAINED)).encode())
    for pattern in DECIDING_SOURCE:
        for path in sorted(ROOT.glob(pattern)):
            digest.update(path.read_bytes())
    return f"{tuner}-{digest.hexdigest()[:12]}"


def measure(
    curves: Path,
    tuners: Sequence[str],
    families: Sequence[str],
    budgets: Sequence[int],
    *,
    workers: int,
    repeats: int,
    processes: int = 1,
) -> None:
    """Run the searches that the cache lacks, repeat by repeat, so that an interrupted run is still of use."""
    known = {tuner: results.read(cache_name(tuner)) for tuner in tuners}

    def searches(repeat: int, tuner: str, family: str) -> Iterator[Any]:
        for index, task in enumerate(load_family(curves, family)):
            keys = [results.Key(repr(task), workers, budget, repeat) for budget in budgets]
            if missing := [key.budget for key in keys if key not in known[tuner]]:
                yield delayed(_search)(tuner, curves, family, index, repeat, missing, workers)

    calls = (
        call
        for repeat in range(repeats)
        for tuner in tuners
        for family in families
        if not (tuner in PEERS and family == WITH_NAN)
        for call in searches(repeat, tuner, family)
    )
    with threadpool_limits(1):
        for tuner, regrets in Parallel(processes, return_as="generator_unordered")(calls):
            results.append(cache_name(tuner), regrets)


def _search(
    tuner: str, curves: Path, family: str, index: int, repeat: int, budgets: list[int], workers: int
) -> tuple[str, dict[results.Key, float]]:
    # A process loads each table once, which is cheaper than sending it with every search.
    task = load_family(curves, family)[index]
    if tuner in PEERS:
        regrets = run_peer(tuner, task, repeat, budgets, workers)
    else:
        regrets = {b: run_hyperasha(task, repeat, b, workers, **VARIANTS[tuner]) for b in budgets}
    return tuner, {results.Key(repr(task), workers, b, repeat): regret for b, regret in regrets.items()}
