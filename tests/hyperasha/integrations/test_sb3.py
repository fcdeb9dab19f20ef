import gc
import weakref
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

import hyperasha as ha
from hyperasha.trial import StopTrial

pytestmark = pytest.mark.heavy


def small():
    return {"policy_kwargs": {"net_arch": [8]}, "seed": 0}


@pytest.fixture(scope="module")
def sb3():
    module = pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)
    return module


def envs(count=2, task="CartPole-v1", normalise=False):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    return VecNormalize(make_vec_env(task, count)) if normalise else make_vec_env(task, count)


def ppo(sb3, n_steps=16, env=None, **options):
    return sb3.PPO("MlpPolicy", env or envs(), n_steps=n_steps, batch_size=8, n_epochs=1, **small(), **options)


def learn(model, steps, trial, eval_env=None, every=64):
    with suppress(StopTrial):
        model.learn(steps, callback=ha.SB3Callback(trial, eval_env or envs(), every=every, n_eval_episodes=2))
    return trial.curve


def pausing(folder, **fields):
    def pause(report, save):
        save(folder)
        raise StopTrial

    return ha.Trial({}, _listener=pause, **fields)


@pytest.mark.parametrize(("count", "n_steps"), [(1, 16), (2, 24), (3, 64)])
def test_reports_fall_on_the_marks_whatever_the_rollouts_size(sb3, count, n_steps):
    curve = learn(ppo(sb3, n_steps, envs(count)), 150, ha.Trial({}, _ladder=(64, 150)))
    assert [(steps, len(returns)) for steps, returns in curve] == [(64, 2), (128, 2), (150, 2)]


@pytest.mark.parametrize(("n_steps", "asked"), [(16, 128), (24, 128), (16, 10**6)])
def test_learn_returns_at_max_resource_after_one_final_evaluation(sb3, n_steps, asked):
    model, trial = ppo(sb3, n_steps), ha.Trial({}, _ladder=(64, 128))
    model.learn(asked, callback=ha.SB3Callback(trial, envs(), every=64, n_eval_episodes=1))
    assert [steps for steps, _ in trial.curve] == [64, 128]
    assert model.num_timesteps <= 130


def test_a_rollout_that_ends_on_the_mark_is_learnt_from_first(sb3):
    model, updates = ppo(sb3), []
    learn(model, 128, ha.Trial({}, _listener=lambda *_: updates.append(model._n_updates)))
    assert updates == [2, 4]


def test_a_seed_gives_one_curve_and_a_plain_environment_will_do(sb3):
    import gymnasium

    first, second = (learn(ppo(sb3), 96, ha.Trial({}, 5), gymnasium.make("CartPole-v1")) for _ in range(2))
    assert first == second
    assert [steps for steps, _ in first] == [64, 96]


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_a_promoted_trial_goes_on_from_everything_that_it_had(sb3, algorithm, tmp_path):
    import torch

    task = "Pendulum-v1" if algorithm == "SAC" else "CartPole-v1"

    def build():
        env = envs(task=task, normalise=True)
        if algorithm == "PPO":
            return ppo(sb3, env=env)
        return getattr(sb3, algorithm)("MlpPolicy", env, learning_starts=8, buffer_size=500, batch_size=8, **small())

    def state(model):
        tensors = [*model.policy.state_dict().values(), getattr(model, "log_ent_coef", torch.zeros(1))]
        optimizer = (model.critic if algorithm == "SAC" else model.policy).optimizer
        return (
            [tensor.tolist() for tensor in tensors],
            optimizer.state_dict()["state"][0]["exp_avg"].tolist(),
            model._n_updates,
            model.num_timesteps,
            model.replay_buffer.size() if algorithm != "PPO" else None,
            model.get_vec_normalize_env().ret_rms.var,
        )

    class Watch(sb3.common.callbacks.BaseCallback):
        def _on_training_start(self):
            self.state = state(self.model)

        def _on_step(self):
            return True

    first, second, watch = build(), build(), Watch()
    learn(first, 192, pausing(tmp_path), envs(1, task, normalise=True))
    trial, eval_env = ha.Trial({}, start=64, checkpoint=tmp_path), envs(1, task, normalise=True)
    second.learn(192, callback=[ha.SB3Callback(trial, eval_env, every=64, n_eval_episodes=1), watch])
    assert watch.state == state(first)
    assert ([steps for steps, _ in trial.curve], second.num_timesteps) == ([128, 192], 192)
    assert eval_env.obs_rms.count == second.get_vec_normalize_env().obs_rms.count > 192


def test_a_learning_rate_schedule_goes_on_where_it_was(sb3, tmp_path):
    progress = []
    learn(ppo(sb3), 128, pausing(tmp_path))
    model = ppo(sb3, learning_rate=lambda left: progress.append(left) or 1e-3)
    learn(model, 128, ha.Trial({}, start=64, checkpoint=tmp_path))
    assert sorted(set(progress) - {1}) == [0, 0.25]


def test_mistakes_with_the_evaluation_environment_are_named(sb3):
    env = envs()
    with pytest.raises(ValueError, match="environment of its own"):
        learn(ppo(sb3, env=env), 64, ha.Trial({}), env)
    with pytest.raises(ValueError, match="both normalise"):
        learn(ppo(sb3, env=envs(normalise=True)), 64, ha.Trial({}))
    with pytest.raises(TypeError, match="eval_env must be"):
        ha.SB3Callback(ha.Trial({}), "CartPole-v1", every=64)
    with pytest.raises(ValueError, match="every must be"):
        ha.SB3Callback(ha.Trial({}), env, every=0)


def test_without_checkpoints_trials_are_stopped(sb3, tmp_path):
    def objective(trial):
        ppo(sb3, **trial.config).learn(192, callback=ha.SB3Callback(trial, envs(), every=64, checkpoint=False))

    options = {"schedule": ha.Schedule(brackets=1), "pool": ha.InlinePool(), "directory": tmp_path, "seed": 0}
    result = ha.tune(objective, {"gamma": ha.Float(0.9, 1)}, mode="max", max_resource=192, n_trials=6, **options)
    assert {trial.status for trial in result.trials} == {"completed", "stopped"}
    assert result.best.checkpoint is None


def test_the_code_after_learn_runs_in_completed_trials_and_a_repeat_is_no_change(sb3, tmp_path):
    exported = []

    def objective(trial):
        model = ppo(sb3, 24, **trial.config)
        model.learn(192, callback=ha.SB3Callback(trial, envs(), every=64, n_eval_episodes=1))
        exported.append(trial.id)
        return model

    options = {"mode": "max", "max_resource": 192, "pool": ha.InlinePool(), "directory": tmp_path, "seed": 0}
    for n_trials in (4, 6):
        result = ha.tune(objective, {"gamma": ha.Float(0.9, 1)}, n_trials=n_trials, **options)
    assert sorted(exported) == [trial.id for trial in result.trials if trial.status == "completed"]
    assert result.best.resources == (64, 128, 192)
    assert not result.failures


def test_a_search_on_a_worker_pauses_and_promotes_under_subproc_vec_env(sb3, tmp_path):
    def objective(trial):
        from stable_baselines3 import PPO
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.vec_env import SubprocVecEnv

        with closing(make_vec_env("CartPole-v1", 1, vec_env_cls=SubprocVecEnv)) as env:
            model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=trial.seed, **trial.config)
            model.learn(192, callback=ha.SB3Callback(trial, make_vec_env("CartPole-v1"), every=64))

    before = set(psutil.Process().children(recursive=True))
    options = {"schedule": ha.Schedule(brackets=1, promotion="sync"), "directory": tmp_path, "seed": 0}
    result = ha.tune(objective, {"gamma": ha.Float(0.9, 1)}, mode="max", max_resource=192, n_trials=2, **options)
    assert not result.failures
    assert (result.used, result.best.resources, len(result.best.spans)) == (256, (64, 128, 192), 2)
    winner = sb3.PPO.load(result.best.checkpoint / "model.zip")
    assert (winner.num_timesteps, winner._n_updates) == (192, 6)
    assert np.mean(result.best.samples[192]) == result.best.values[-1]
    left = set(psutil.Process().children(recursive=True)) - before
    assert not [process for process in left if "resource_tracker" not in " ".join(process.cmdline())]


def test_a_trials_environments_are_freed_without_waiting_for_the_garbage_collector(sb3, tmp_path):
    made, alive = [], []

    def objective(trial):
        alive.append(sum(reference() is not None for reference in made))
        made.append(weakref.ref(env := envs()))
        ppo(sb3, env=env, **trial.config).learn(64, callback=[ha.SB3Callback(trial, envs(), every=64)])

    ppo(sb3)  # torch's first optimiser imports much, and keeps frames from then
    gc.disable()
    try:
        options = {"pool": ha.InlinePool(), "directory": tmp_path}
        ha.tune(objective, {"gamma": ha.Float(0.9, 1)}, mode="max", max_resource=64, n_trials=3, **options)
    finally:
        gc.enable()
    assert alive == [0, 0, 0]


def test_one_call_loads_a_model_with_the_statistics_that_it_was_trained_on(sb3, tmp_path):
    model = ppo(sb3, env=envs(normalise=True))
    learn(model, 128, pausing(tmp_path), envs(normalise=True))
    loaded = ha.SB3Callback.load(tmp_path, sb3.PPO, envs(1))
    env, raw = loaded.get_env(), np.array([[0.1, -0.2, 0.03, 0.4]])
    env.reset()
    env.step([0])
    assert env.normalize_obs(raw) == pytest.approx(model.get_env().normalize_obs(raw))
    assert loaded.policy.parameters_to_vector() == pytest.approx(model.policy.parameters_to_vector())
    with pytest.raises(ValueError, match="VecNormalize of its own"):
        ha.SB3Callback.load(tmp_path, sb3.PPO, envs(normalise=True))
