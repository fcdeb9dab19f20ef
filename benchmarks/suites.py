"""One configuration for several RL tasks: python -m benchmarks.suites CURVES [--repeats N] [--tuners NAME ...]

A suite is a set of tables that share their configurations. A pick's true score is its final return on four unseen
seeds, normalised from each table's worst configuration to its best, and averaged over the tasks. The budget is counted
in trainings on all tasks. Peers that step the tasks in lockstep are given those true scales; `across` learns its own.
"""

from __future__ import annotations

import argparse
import copy
import logging
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import hyperasha as ha
from benchmarks.search import cache
from benchmarks.search.peers import run_peer
from benchmarks.search.runs import cache_name, run_hyperasha
from benchmarks.search.tables import TableTask
from benchmarks.search.task import Repeat

SUITES = {
    "atari": ["dqn_atari_*"],
    "dqn_minigrid": ["dqn_minigrid_*"],
    "ppo_minigrid": ["ppo_minigrid_*"],
    "brax": ["sac_brax_*"],
    "classic": ["dqn_box2d_*", "dqn_cc_*"],
}
WORKERS = 4


class Suite(TableTask):
    """As a task by itself, it trains all its tables in lockstep."""

    def __init__(self, name: str, paths: list[Path]) -> None:
        super().__init__("suites", paths[0])
        self.name, self.tables = name, [TableTask("suites", path) for path in paths]
        ends = [np.sort(table.finals.mean(axis=1))[[0, -1]] for table in self.tables]
        scaled = [(table.curves - low) / (high - low) for table, (low, high) in zip(self.tables, ends, strict=True)]
        self.curves = np.mean(scaled, axis=0)
        self.finals = self.curves[:, :, -1]

    def alone(self, table: int) -> Suite:
        """The suite as it looks to a search that trains only one table."""
        view = copy.copy(self)
        view.curves = self.tables[table].curves
        return view

    def order(self, repeat: int) -> list[int]:
        """The tables in the order in which this repeat lists them."""
        return list(np.random.default_rng(repeat).permutation(len(self.tables)).tolist())

    def start_each(self, repeat: int) -> list[Repeat]:
        """Each table afresh. All must be shown every configuration, so that they give it the same row."""
        return [self.alone(table).start(repeat) for table in range(len(self.tables))]


def train(runs: list[Repeat], config: dict[str, float], table: int) -> list[float]:
    for each in runs:
        each.trained_as(config)
    return list(runs[table].train(config).tolist())


def across(suite: Suite, repeat: int, budget: int, resumable: bool = True) -> float:
    runs, space = suite.start_each(repeat), {parameter.name: ha.Float(0, 1) for parameter in suite.space}
    limits = {"max_resource": suite.steps, "budget": budget * len(runs) * suite.steps}
    tuner = ha.Tuner(space, mode="max", across=suite.order(repeat), seed=suite.seed(repeat), **limits)
    settings = {"steps": suite.steps, "workers": WORKERS, "resumable": resumable}
    best = ha.simulate(tuner, lambda job: train(runs, job.config, job.task), **settings).result.best
    return suite.regret(runs[0].true_score(best.config))


def one_task(suite: Suite, repeat: int, budget: int) -> float:
    return run_hyperasha(suite.alone(suite.order(repeat)[0]), repeat, budget * len(suite.tables), WORKERS)


def optuna_lockstep(name: str, suite: Suite, repeat: int, budget: int) -> float:
    return run_peer(name, suite, repeat, [budget], WORKERS)[budget]


def smac_racing(suite: Suite, repeat: int, budget: int) -> float:
    """The algorithm configuration facade, on one worker, with the tasks as instances and the true scales."""
    import ConfigSpace
    import smac

    logging.getLogger("smac").setLevel(logging.ERROR)
    runs, names = suite.start_each(repeat), list(map(str, suite.order(repeat)))
    with tempfile.TemporaryDirectory() as folder:
        scenario = smac.Scenario(
            ConfigSpace.ConfigurationSpace({p.name: (0.0, 1.0) for p in suite.space}, seed=repeat),
            output_directory=Path(folder),
            instances=names,
            instance_features={name: [float(name)] for name in names},
            n_trials=budget * len(runs),
            seed=suite.seed(repeat),
        )
        facade = smac.AlgorithmConfigurationFacade(scenario, None, logging_level=False)
        for _ in range(scenario.n_trials):
            trial = facade.ask()
            means = suite.tables[int(trial.instance)].finals.mean(axis=1)
            loss = (means.max() - train(runs, dict(trial.config), int(trial.instance))[-1]) / np.ptp(means)
            facade.tell(trial, smac.runhistory.TrialValue(float(loss)), save=False)
        return suite.regret(runs[0].true_score(dict(facade.intensifier.get_incumbent())))


TUNERS: dict[str, Callable[[Suite, int, int], float]] = {
    "across": across,
    "across-stop": partial(across, resumable=False),
    "lockstep": run_hyperasha,
    "one-task": one_task,
    "optuna-halving": partial(optuna_lockstep, "optuna-random-halving"),
    "optuna-tpe": partial(optuna_lockstep, "optuna-tpe-hyperband"),
    "smac": smac_racing,
}


def load(curves: Path) -> list[Suite]:
    tables = {name: [path for glob in globs for path in curves.glob(f"*/{glob}.npz")] for name, globs in SUITES.items()}
    if not all(tables.values()):
        raise SystemExit(f"{curves} must hold the folders noisy/ and suites/, with their .npz tables")
    return [Suite(name, sorted(paths, key=lambda path: path.name)) for name, paths in tables.items()]


def regrets(tuner: str, suite: Suite, budget: int, repeats: int) -> list[float]:
    """Run the repeats that the cache lacks."""
    name = f"suites-{tuner}" + ("" if tuner.startswith(("optuna", "smac")) else f"-{cache_name('hyperasha')}")
    known, keys = cache.read(name), [cache.Key(repr(suite), WORKERS, budget, repeat) for repeat in range(repeats)]
    for key in (key for key in keys if key not in known):
        known[key] = TUNERS[tuner](suite, key.repeat, budget)
        cache.append(name, {key: known[key]})
    return [known[key] for key in keys]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("--tuners", nargs="+", default=list(TUNERS), choices=TUNERS)
    parser.add_argument("--budgets", nargs="+", type=int, default=[5, 10, 20])
    parser.add_argument("--repeats", type=int, default=60)
    args = parser.parse_args()
    suites = load(args.curves)
    print("| Tuner | Budget | " + " | ".join(SUITES) + " | Mean |\n" + "|---" * (len(SUITES) + 3) + "|")
    for tuner in args.tuners:
        for budget in args.budgets:
            found = np.array([regrets(tuner, suite, budget, args.repeats) for suite in suites])
            error = statistics.stdev(found.mean(axis=0)) / args.repeats**0.5
            cells = " | ".join(f"{regret:.2f}" for regret in found.mean(axis=1))
            print(f"| {tuner} | {budget} | {cells} | {found.mean():.3f} ± {error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
