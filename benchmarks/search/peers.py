"""The real Optuna, Syne Tune and SMAC, and random search, driven by simulated workers.

Peers run with minimum resource 1, reduction factor 3, and otherwise their defaults. They always minimise.
"""

from __future__ import annotations

import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import sklearn

from benchmarks.search.task import Config, Task

ETA = 3


class Peer(Protocol):
    def ask(self) -> tuple[Any, Config]:
        """Start a trial; return the peer's handle of it, and its configuration."""

    def tell(self, trial: Any, step: int, loss: float) -> bool:
        """Report a step; return whether the trial goes on."""


class RandomSearch:
    def __init__(self, task: Task, seed: int) -> None:
        self.task = task
        self.rng = np.random.default_rng(seed)

    def ask(self) -> tuple[None, Config]:
        return None, self.task.draw(self.rng)

    def tell(self, trial: None, step: int, loss: float) -> bool:
        return step < self.task.steps


class Optuna:
    def __init__(self, sampler: str, pruner: str, task: Task, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        samplers = {
            "random": optuna.samplers.RandomSampler,
            "tpe": optuna.samplers.TPESampler,
            "gp": optuna.samplers.GPSampler,
        }
        pruners = {
            "hyperband": optuna.pruners.HyperbandPruner(1, task.steps, ETA),
            "halving": optuna.pruners.SuccessiveHalvingPruner(1, ETA),
            "median": optuna.pruners.MedianPruner(),
        }
        self.task = task
        self.pruned = optuna.trial.TrialState.PRUNED
        # Hyperband assigns brackets by a hash of the study's name.
        self.study = optuna.create_study(
            study_name=str(seed), sampler=samplers[sampler](seed=seed), pruner=pruners[pruner]
        )
        # The halving pruners act only at their rungs, so leaving out the other reports changes only the time.
        rungs = {ETA**i for i in range(task.steps.bit_length())}
        self.judged_at: Collection[int] = range(task.steps) if pruner == "median" else rungs

    def ask(self) -> tuple[Any, Config]:
        trial = self.study.ask()
        config: dict[str, Any] = {}
        for parameter in self.task.space:
            if parameter.is_active(config):
                name, choices = parameter.name, parameter.choices
                config[name] = trial.suggest_categorical(name, choices) if choices else trial.suggest_float(name, 0, 1)
        return trial, config

    def tell(self, trial: Any, step: int, loss: float) -> bool:
        if step == self.task.steps:
            self.study.tell(trial, loss)
            return False
        if step in self.judged_at:
            trial.report(loss, step)
            if trial.should_prune():
                self.study.tell(trial, state=self.pruned)
                return False
        return True


class SyneTune:
    def __init__(self, scheduler: str, task: Task, seed: int) -> None:
        from syne_tune.backend.trial_status import Trial
        from syne_tune.config_space import choice, uniform
        from syne_tune.optimizer import baselines

        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        # Syne Tune draws from numpy's global generator, whatever its `random_seed`.
        np.random.seed(seed)
        # It has no conditional parameters: it proposes all of them, and the task ignores the inactive ones.
        space = {p.name: choice(list(p.choices)) if p.choices else uniform(0, 1) for p in task.space}
        self.scheduler = getattr(baselines, scheduler)(
            space, metric="loss", time_attr="step", max_t=task.steps, reduction_factor=ETA, random_seed=seed
        )
        self.new_trial = partial(Trial, creation_time=datetime.min)
        self.ids = count()

    def ask(self) -> tuple[Any, Config]:
        # scikit-learn's input checks are a quarter of CQR's time, and change no suggestion.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            trial = self.new_trial(next(self.ids), self.scheduler.suggest().config)
        self.scheduler.on_trial_add(trial)
        return trial, trial.config

    def tell(self, trial: Any, step: int, loss: float) -> bool:
        if self.scheduler.on_trial_result(trial, {"loss": loss, "step": step}) == "CONTINUE":
            return True
        self.scheduler.on_trial_remove(trial)
        return False


class Smac:
    """The multi-fidelity facade. It asks for a configuration up to a budget, and may ask for it again with more."""

    def __init__(self, task: Task, seed: int) -> None:
        import ConfigSpace
        import smac

        space = ConfigSpace.ConfigurationSpace({p.name: list(p.choices) or (0.0, 1.0) for p in task.space}, seed=seed)
        space.add(
            [ConfigSpace.EqualsCondition(space[p.name], space[p.when[0]], p.when[1]) for p in task.space if p.when]
        )
        self.folder = tempfile.TemporaryDirectory()
        scenario = smac.Scenario(
            space,
            output_directory=Path(self.folder.name),
            deterministic=True,
            min_budget=1,
            max_budget=task.steps,
            n_trials=10_000,
            seed=seed,
        )
        # The first design is sized from `n_trials`, which is not the limit here. 100 is its default.
        design = smac.MultiFidelityFacade.get_initial_design(replace(scenario, n_trials=100))
        logging.getLogger("smac").setLevel(logging.ERROR)
        self.facade = smac.MultiFidelityFacade(scenario, None, initial_design=design, logging_level=False)
        self.value = smac.runhistory.TrialValue
        self.losses: dict[Any, dict[int, float]] = defaultdict(dict)

    def ask(self) -> tuple[Any, Config]:
        trial = self.facade.ask()
        while (loss := self.losses[trial.config].get(round(trial.budget))) is not None:
            self.facade.tell(trial, self.value(loss), save=False)
            trial = self.facade.ask()
        return trial, dict(trial.config)

    def tell(self, trial: Any, step: int, loss: float) -> bool:
        self.losses[trial.config][step] = loss
        if step == round(trial.budget):
            self.facade.tell(trial, self.value(loss), save=False)
        return step < round(trial.budget)


PEERS: dict[str, Callable[[Task, int], Peer]] = {
    "random": RandomSearch,
    **{
        f"optuna-{sampler}-{pruner}": partial(Optuna, sampler, pruner)
        for sampler in ("random", "tpe")
        for pruner in ("hyperband", "halving", "median")
    },
    "optuna-gp-hyperband": partial(Optuna, "gp", "hyperband"),
    "syne-asha": partial(SyneTune, "ASHA"),
    "syne-cqr": partial(SyneTune, "ASHACQR"),
    "smac": Smac,
}


def run_peer(
    name: str | Callable[[Task, int], Peer], task: Task, repeat: int, budgets: Collection[int], workers: int
) -> dict[int, float]:
    """Return a peer's regret at each budget, in full trainings.

    A peer is not told its budget, so one search gives them all. Its pick is the best value at the highest
    resource reached.
    """
    peer, runs = (name if callable(name) else PEERS[name])(task, task.seed(repeat)), task.start(repeat)
    sign = 1 if task.mode == "min" else -1
    running: dict[int, tuple[Any, Config, Any]] = {}
    stopped: dict[str, Any] = {}  # for SMAC: the rest of each curve, so that it resumes a configuration for free
    pick: Config = {}
    leading = (0, 0.0)
    regrets = {}
    # Every step takes the same time, so the workers report in turn.
    for used, worker in zip(range(1, max(budgets) * task.steps + 1), cycle(range(workers))):
        if worker not in running:
            trial, config = peer.ask()
            reports = stopped.pop(repr(config), None) or enumerate((sign * runs.train(config)).tolist(), 1)
            running[worker] = trial, config, reports
        trial, config, reports = running[worker]
        step, loss = next(reports)
        if (step, -loss) > leading:
            leading, pick = (step, -loss), config
        if not peer.tell(trial, step, loss):
            del running[worker]
            if isinstance(peer, Smac):
                stopped[repr(config)] = reports
        trainings, rest = divmod(used, task.steps)
        if rest == 0 and trainings in budgets:
            regrets[trainings] = task.regret(runs.true_score(pick))
    return regrets
