"""Tune one PPO configuration for three tasks, and compare it with the library's defaults. Needs the sb3 extra."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import hyperasha as ha

STEPS = 18_432
TRAININGS = 90  # the budget, in full trainings on one task; 30 of them test the winner and the defaults
TEST_SEEDS = 5
RETURNS = {"CartPole-v1": (0, 500), "Acrobot-v1": (-500, -70), "FrozenLake-v1": (0, 0.74)}  # the worst and the best


def objective(trial: ha.Trial) -> None:
    model = PPO("MlpPolicy", make_vec_env(trial.task, 8), seed=trial.seed, **trial.config)
    model.learn(STEPS, callback=ha.SB3Callback(trial, make_vec_env(trial.task, 16), every=2048, n_eval_episodes=16))


result = ha.tune(
    objective,
    {
        "learning_rate": ha.Float(1e-4, 3e-2, log=True),
        "n_steps": [32, 64, 128, 256],
        "n_epochs": ha.Int(2, 10),
        "gamma": [0.9, 0.98, 0.995],
        "batch_size": [64, 128, 256],
    },
    mode="max",
    max_resource=STEPS,
    budget=TRAININGS * STEPS,
    across=ha.Across(list(RETURNS), normalize=RETURNS),
    # The defaults, but for a rollout as long as theirs on one environment.
    retrain=ha.Retrain(
        test_seeds=TEST_SEEDS, baselines={"default": {"n_steps": 256, "batch_size": 64}}, statistic="iqm"
    ),
    n_jobs=-1,
)
print(result)
print(result.score_matrix().round(2))  # seeds by tasks, for rliable

run = next(run for run in result.models if run.task == "CartPole-v1")
agent = ha.SB3Callback.load(run, PPO, make_vec_env(run.task))
print(f"Loaded the {run.task} agent of seed {run.seed}, which scored {run.score:.0f}.")
