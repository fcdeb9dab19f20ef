"""Tune PPO on CartPole, retrain the shortlist, and estimate the winner's return on new seeds. Needs the sb3 extra."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import hyperasha as ha

STEPS = 18_432
TRAININGS = 40  # the budget, in full trainings


def objective(trial: ha.Trial) -> None:
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 16), batch_size=256, seed=trial.seed, **trial.config)
    callback = ha.SB3Callback(trial, make_vec_env("CartPole-v1", 8), every=2048, n_eval_episodes=8)
    model.learn(STEPS, callback=callback)  # the callback evaluates, reports, saves, resumes and stops


space = {
    "learning_rate": ha.Float(1e-5, 1e-1, log=True),
    "n_steps": [16, 32, 64, 128],
    "n_epochs": ha.Int(1, 8),
    "gamma": [0.9, 0.95, 0.99],
    "ent_coef": ha.Float(1e-6, 0.1, log=True),
}
result = ha.tune(
    objective, space, mode="max", max_resource=STEPS, budget=TRAININGS * STEPS, retrain=ha.Retrain(), n_jobs=-1
)
print(result)
