"""A bound on another metric, where the optimum lies on it: python -m benchmarks.bounds [REPEATS]

The loss falls with a model's size, and so its latency rises. Regret is 0 at the best loss within the bound, and 1 at
the median loss there or with no winner. Optuna's samplers are given the constraint, and run under its Hyperband pruner.
"""

import math
import statistics
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import optuna

import hyperasha as ha

STEPS, NAMES, BUDGET = 27, "abcdef", 20
Config = dict[str, float]


class Problem:
    """Three parameters make the model larger, and three have an optimum inside their ranges."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.gains, self.costs, self.centre = rng.uniform(0.5, 1.5, 3), rng.uniform(0.5, 2, 3), rng.uniform(0.2, 0.8, 3)
        points = rng.random((200_000, 6))
        self.bound = float(np.quantile(self.latency(points), rng.uniform(0.15, 0.5)))
        inside = points[self.latency(points) <= self.bound]
        self.median = float(np.median(self.loss(inside)))
        inside[:, 3:] = self.centre
        self.best = float(self.loss(inside).min())

    def loss(self, x: np.ndarray) -> np.ndarray:
        return np.exp(-2 * x[..., :3]) @ self.gains + ((x[..., 3:] - self.centre) ** 2).sum(axis=-1)

    def latency(self, x: np.ndarray) -> np.ndarray:
        return 1 + np.exp(x[..., :3] @ self.costs) + 3 * x[..., 0] ** 2

    def run(self, config: Config, seed: int) -> tuple[list[float], float]:
        """The loss at each step, and the latency. Large models start slowly."""
        x, steps = np.array([config[name] for name in NAMES]), np.arange(1, STEPS + 1)
        noise = np.random.default_rng(seed).normal(0, 0.01, STEPS)
        return (self.loss(x) + (1 + x[0] / 2) * (1 / steps - 1 / STEPS) + noise).tolist(), float(self.latency(x))

    def regret(self, config: Config | None) -> float:
        x = np.array([config[name] for name in NAMES]) if config else None
        if x is None or self.latency(x) > self.bound:
            return 1
        return min(1.0, (float(self.loss(x)) - self.best) / (self.median - self.best))


def hyperasha(problem: Problem, seed: int, rejects: bool = False) -> Config | None:
    """With `rejects`, a trial that is too slow fails as `InvalidConfig` would make it, after its first step."""
    require = None if rejects else {"latency": (None, problem.bound)}
    space = {name: ha.Float(0, 1) for name in NAMES}
    tuner = ha.Tuner(space, mode="min", max_resource=STEPS, budget=BUDGET * STEPS, require=require, seed=seed)
    while job := tuner.ask():
        losses, latency = problem.run(job.config, job.seed)
        for step in range(int(job.start) + 1, STEPS + 1):
            decision = tuner.tell(job, step, losses[step - 1], resumable=True, metrics={"latency": latency})
            if rejects and latency > problem.bound:
                tuner.fail(job, "invalid_config")
            if decision is not ha.Decision.CONTINUE or not tuner.is_out(job):
                break
    return (best := tuner.result().best) and best.config


def with_optuna(sampler: Callable[..., optuna.samplers.BaseSampler], problem: Problem, seed: int) -> Config | None:
    """A trial that is too slow ends after its first step, as complete, since the GP sampler reads no other."""
    constrained = sampler(seed=seed, constraints_func=lambda trial: [trial.user_attrs["excess"]])
    study = optuna.create_study(
        study_name=str(seed), sampler=constrained, pruner=optuna.pruners.HyperbandPruner(1, STEPS)
    )
    used, best = 0, (math.inf, None)
    while used < BUDGET * STEPS:
        trial = study.ask()
        losses, latency = problem.run({name: trial.suggest_float(name, 0, 1) for name in NAMES}, trial.number)
        trial.set_user_attr("excess", math.log(latency / problem.bound))
        for step, loss in enumerate(losses, 1):
            used += 1
            trial.report(loss, step)
            if latency > problem.bound or step == STEPS:
                study.tell(trial, loss)
                best = min(best, (loss, trial.params), key=lambda pair: pair[0]) if step == STEPS else best
                break
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
    return best[1]


TUNERS: dict[str, Callable[[Problem, int], Config | None]] = {
    "hyperasha, `require`": hyperasha,
    "hyperasha, `InvalidConfig`": partial(hyperasha, rejects=True),
    "Optuna, constrained TPE": partial(with_optuna, optuna.samplers.TPESampler),
    "Optuna, constrained GP": partial(with_optuna, optuna.samplers.GPSampler),
}

if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problems = [Problem(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 20)]
    for name, tuner in TUNERS.items():
        found = [problem.regret(tuner(problem, seed)) for seed, problem in enumerate(problems)]
        print(
            f"| {name} | {statistics.mean(found):.3f} ± {statistics.stdev(found) / len(found) ** 0.5:.3f} |", flush=True
        )
