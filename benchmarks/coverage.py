"""How often the 95% interval holds the winner's true score: python -m benchmarks.coverage [SEARCHES]

Each search has the default retraining and a budget of 40 trainings, unless its row says otherwise.
"""

import math
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import hyperasha as ha
from hyperasha.analysis.intervals import interval

STEPS = 9
COLLAPSING = 0.2
Outcome = Callable[[float, random.Random], float]  # a seed's final return, from its configuration's skill of 0 to 1


def student(rng: random.Random, degrees: int) -> float:
    return rng.gauss(0, 1) / math.sqrt(rng.gammavariate(degrees / 2, 2) / degrees)


def collapsing(healthy: Outcome) -> Outcome:
    return lambda skill, rng: rng.uniform(10, 40) if rng.random() < COLLAPSING else healthy(skill, rng)


OUTCOMES: dict[str, Outcome] = {
    "normal": lambda skill, rng: 100 + 200 * skill + rng.gauss(0, 50),
    "heavy-tailed": lambda skill, rng: 100 + 200 * skill + 30 * student(rng, 2),
    "noisier where better": lambda skill, rng: 100 + 200 * skill + rng.gauss(0, 5 + 60 * skill**4),
    "collapsing, capped at 500": collapsing(lambda skill, rng: min(500, 650 * skill + rng.gauss(0, 40))),
    "collapsing, else exactly 500": collapsing(lambda skill, rng: min(500, 650 * skill)),
    "collapsing, no cap": collapsing(lambda skill, rng: 450 * skill + rng.gauss(0, 20)),
}


class Measured(NamedTuple):
    error: float
    covers: bool | None  # None without an interval
    width: float
    plain_width: float  # of Student's interval on the test seeds alone


def skill_of(config: dict[str, Any]) -> float:
    return float(1 - abs(config["x"] - 0.7) - abs(config["y"] - 0.4) / 2)


def measure(outcome: Outcome, searches: int, retrain: ha.Retrain, sampler: str = "model") -> Iterator[Measured]:
    def curve(job: ha.Job) -> list[float]:
        end = outcome(skill_of(job.config), random.Random(job.seed))
        return [10 + (end - 10) * min(1, step / 7) for step in range(1, STEPS + 1)]

    space = {"x": ha.Float(0, 1), "y": ha.Float(0, 1)}
    for seed in range(searches):
        budget = (37 + retrain.test_count) * STEPS
        tuner = ha.Tuner(
            space, mode="max", max_resource=STEPS, budget=budget, retrain=retrain, sampler=sampler, seed=seed
        )
        result = ha.simulate(tuner, curve, steps=STEPS).result
        assert result.best and result.estimate
        rng, found = random.Random(-seed), result.estimate
        draws = np.sort([outcome(skill_of(result.best.config), rng) for _ in range(2000)])
        truth = {"mean": draws.mean(), "median": np.median(draws), "iqm": draws[500:1500].mean()}[retrain.statistic]
        plain = interval(result.score_matrix()[:, 0].tolist())
        assert plain
        covers = None if found.more_seeds else bool(found.low <= truth <= found.high)
        yield Measured(found.mean - truth, covers, found.high - found.low, plain.high - plain.low)


def row(name: str, found: list[Measured]) -> str:
    given, errors = [one for one in found if one.covers is not None], [one.error for one in found]
    width = sum(one.width for one in given) / sum(one.plain_width for one in given)
    bias = f"{statistics.mean(errors):.1f} ± {statistics.stdev(errors) / len(errors) ** 0.5:.1f}"
    covered = statistics.mean(bool(one.covers) for one in given)
    return f"| {name} | {len(given) / len(found):.0%} | {covered:.1%} | {width:.0%} | {bias} |"


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Seeds | Interval given | Covers | Width against Student's | Bias |\n|---|---|---|---|---|")
    for label, each in OUTCOMES.items():
        print(row(label, list(measure(each, count, ha.Retrain()))), flush=True)
    for kind in ("iqm", "median"):
        for label in ("normal", "collapsing, capped at 500"):
            asked = ha.Retrain(test_seeds=15, statistic=kind)
            print(row(f"{label}; {kind} of 15", list(measure(OUTCOMES[label], count // 4, asked))), flush=True)
