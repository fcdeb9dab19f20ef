"""Tune PPO on CartPole with hyperasha and with Optuna's TPE and Hyperband, on the same number of environment steps.

Each winner is then trained on seeds that neither tool has seen. Results are kept in benchmarks/.cache, and only
missing searches run.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import joblib
import optuna
import torch
from scipy.stats import sem
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import hyperasha as ha
from benchmarks.search import cache
from hyperasha.integrations.sb3 import SB3Callback

TASK = "CartPole-v1"
ENVIRONMENTS = 16
REPORTS = 9
EPISODES = 8
UNSEEN_SEEDS = 2**31  # where they begin; every seed that a tool uses is lower
SPACE = {
    "learning_rate": ha.Float(1e-5, 1e-1, log=True),
    "n_steps": ha.Choice([16, 32, 64, 128]),
    "n_epochs": ha.Int(1, 8),
    "gamma": ha.Choice([0.8, 0.9, 0.95, 0.99, 0.999]),
    "gae_lambda": ha.Float(0.5, 1.0),
    "clip_range": ha.Float(0.05, 0.4),
    "ent_coef": ha.Float(1e-6, 0.3, log=True),
}


class Size(NamedTuple):
    every: int  # steps between reports
    trainings: int  # the budget
    unseen_seeds: int

    @property
    def steps(self) -> int:
        return self.every * REPORTS


class Winner(NamedTuple):
    config: dict[str, Any]
    claimed: float
    used: float
    interval: tuple[float, float] | None = None


def train(trial: ha.Trial, steps: int, every: int) -> None:
    """The objective of both tools."""
    env = make_vec_env(TASK, ENVIRONMENTS)
    network = {"net_arch": [32]}
    model = PPO("MlpPolicy", env, batch_size=256, policy_kwargs=network, seed=trial.seed, **trial.config)
    callback = SB3Callback(trial, make_vec_env(TASK, EPISODES), every=every, n_eval_episodes=EPISODES)
    model.learn(steps, callback=callback)


def search_hyperasha(seed: int, size: Size) -> Winner:
    with tempfile.TemporaryDirectory() as directory:
        result = ha.tune(
            lambda trial: train(trial, size.steps, size.every),
            SPACE,
            mode="max",
            max_resource=size.steps,
            budget=size.trainings * size.steps,
            retrain=ha.Retrain(),
            seed=seed,
            pool=ha.InlinePool(),
            directory=directory,
            progress=False,
        )
    return Winner(result.best.config, result.estimate.mean, result.used, (result.estimate.low, result.estimate.high))


class _PrunedByOptuna(ha.Trial):
    def __init__(self, theirs: optuna.Trial, seed: int) -> None:
        super().__init__({name: _suggest(theirs, name, param) for name, param in SPACE.items()}, seed)
        self._theirs = theirs

    def report(self, resource: float, value: Any, **_: Any) -> None:
        super().report(resource, statistics.fmean(value))
        self._theirs.report(self.curve[-1][1], len(self.curve))
        if len(self.curve) < REPORTS and self._theirs.should_prune():
            raise optuna.TrialPruned


def _suggest(trial: optuna.Trial, name: str, param: ha.Float | ha.Int | ha.Choice) -> Any:
    if isinstance(param, ha.Choice):
        return trial.suggest_categorical(name, param.options)
    suggest = trial.suggest_int if isinstance(param, ha.Int) else trial.suggest_float
    return suggest(name, param.low, param.high, log=param.log)


def search_optuna(seed: int, size: Size) -> Winner:
    """Optuna's last trial may finish beyond the budget."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=f"ppo-{seed}",  # the name decides each trial's bracket
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=REPORTS, reduction_factor=3),
    )

    def objective(theirs: optuna.Trial) -> float:
        trial = _PrunedByOptuna(theirs, seed=10_000 * seed + 100 * theirs.number)
        train(trial, size.steps, size.every)
        return trial.curve[-1][1]

    used = 0
    while used < size.trainings * size.steps:
        study.optimize(objective, n_trials=1, catch=ValueError)  # a diverged policy raises it
        used += size.every * len(study.trials[-1].intermediate_values)
    return Winner(study.best_params, study.best_value, used)


TOOLS: dict[str, Callable[[int, Size], Winner]] = {"hyperasha": search_hyperasha, "optuna": search_optuna}


def true_returns(config: dict[str, Any], seed: int, size: Size) -> list[float]:
    """The mean return after a full training on each unseen seed. Both tools' winners get the same seeds."""
    trials = [ha.Trial(config, UNSEEN_SEEDS + 10_000 * seed + 100 * i) for i in range(size.unseen_seeds)]
    for trial in trials:
        train(trial, size.steps, every=size.steps)
    return [statistics.fmean(trial.curve[-1][1]) for trial in trials]


def measure(tool: str, seed: int, size: Size) -> tuple[Winner, list[float]]:
    path = cache.FOLDER / f"rl-{tool}-{seed}-{joblib.hash((tuple(size), repr(SPACE)))}.joblib"
    if not path.exists():
        winner = TOOLS[tool](seed, size)
        cache.FOLDER.mkdir(exist_ok=True)
        joblib.dump((tuple(winner), true_returns(winner.config, seed, size)), path)
    fields, returns = joblib.load(path)
    return Winner(*fields), returns


def _with_error(values: Sequence[float]) -> str:
    return f"{statistics.fmean(values):.0f}" + (f" ± {sem(values):.0f}" if len(values) > 1 else "")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rl", description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--searches", type=int, default=7, help="search seeds a tool")
    parser.add_argument("--every", type=int, default=2048, help=f"steps between a training's {REPORTS} reports")
    parser.add_argument("--trainings", type=int, default=40, help="the budget, in full trainings")
    parser.add_argument("--unseen-seeds", type=int, default=10, help="trainings that measure a winner")
    args = parser.parse_args(argv)
    if args.every < 1 or args.every % (ENVIRONMENTS * max(SPACE["n_steps"].options)):
        parser.error(f"--every must be a positive multiple of the longest rollout, got {args.every}")
    size = Size(args.every, args.trainings, args.unseen_seeds)
    torch.set_num_threads(1)

    print("| Tool | Search seed | Steps | Claimed | True ± standard error |\n|---|---|---|---|---|")
    for tool in args.tools:
        claims, truths = [], []
        for seed in range(args.searches):
            winner, returns = measure(tool, seed, size)
            claims.append(winner.claimed)
            truths.append(statistics.fmean(returns))
            claim = f"{winner.claimed:.0f}" + (
                " ({:.0f} to {:.0f})".format(*winner.interval) if winner.interval else ""
            )
            print(f"| {tool} | {seed} | {winner.used:,} | {claim} | {_with_error(returns)} |", flush=True)
        print(f"| **{tool}** | mean | | **{_with_error(claims)}** | **{_with_error(truths)}** |")


if __name__ == "__main__":
    main()
