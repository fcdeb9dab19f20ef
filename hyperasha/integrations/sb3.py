"""A Stable-Baselines3 callback that evaluates, reports, checkpoints, resumes and stops."""

import copy
import math
import os
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from brackets.checks import whole
from hyperasha.records import TrialRecord
from hyperasha.system.extras import needs
from hyperasha.trial import StopTrial, Trial

with needs("sb3"):
    import gymnasium
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
    from stable_baselines3.common.save_util import load_from_pkl, load_from_zip_file, recursive_setattr
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize, unwrap_vec_normalize

Model = TypeVar("Model", bound=BaseAlgorithm)

_MODEL, _REPLAY_BUFFER, _NORMALIZER = "model.zip", "replay_buffer.pkl", "vecnormalize.pkl"
_COUNTERS = ("_n_updates", "_episode_num", "_n_calls", "exploration_rate")  # the last two are DQN's


class SB3Callback(BaseCallback):
    """Connects ``model.learn`` to a trial. The resource is environment steps, summed over environments.

    Build the model afresh and call ``model.learn(max_resource, callback=SB3Callback(...))``. For a
    promoted trial the callback loads the checkpoint into that model, and training goes on from
    ``trial.start``. At `max_resource`, ``learn`` returns and the code after it runs. When the trial
    is stopped or paused earlier, ``learn`` raises the stop signal: let it pass.

    Parameters
    ----------
    trial : Trial
        The objective's argument.
    eval_env : gymnasium.Env or VecEnv
        Where to evaluate; not the training environment. It is seeded anew for each evaluation.
    every : int
        Environment steps between evaluations, whatever the number of environments.
    n_eval_episodes : int, default 5
        The episodes of one evaluation. Their returns are reported as a sequence.
    deterministic : bool, default True
        Whether the evaluated policy takes its most likely action.
    checkpoint : bool, default True
        Save the model, replay buffer and `VecNormalize` statistics when the search needs them.
        With False, trials are stopped instead of paused.
    """

    def __init__(
        self,
        trial: Trial,
        eval_env: gymnasium.Env[Any, Any] | VecEnv,
        *,
        every: int,
        n_eval_episodes: int = 5,
        deterministic: bool = True,
        checkpoint: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(trial, Trial):
            raise TypeError(f"trial must be the Trial that the objective was given, got {trial!r:.80}")
        if not isinstance(eval_env, gymnasium.Env | VecEnv):
            raise TypeError(f"eval_env must be a Gymnasium environment or a VecEnv, got {eval_env!r:.80}")
        self.trial = trial
        self.eval_env = eval_env if isinstance(eval_env, VecEnv) else DummyVecEnv([lambda: eval_env])
        self.every = whole("every", every, 1)
        self.n_eval_episodes = whole("n_eval_episodes", n_eval_episodes, 1)
        self.deterministic = deterministic
        self.checkpoint = checkpoint
        self._reported = trial.curve[-1][0] if trial.curve else trial.start
        self._max_steps = trial.rungs[-1] if trial.rungs else math.inf

    @staticmethod
    def load(
        checkpoint: str | os.PathLike[str] | TrialRecord, algorithm: type[Model], env: gymnasium.Env[Any, Any] | VecEnv
    ) -> Model:
        """Load a model that this callback saved, ready to evaluate on ``model.get_env()``.

        `checkpoint` is ``result.best.checkpoint``, or one of ``result.models``. `env` is a new environment without
        `VecNormalize`: it is wrapped in the statistics that the model was trained with, which then stay fixed.
        """
        folder = checkpoint.checkpoint if isinstance(checkpoint, TrialRecord) else checkpoint
        if folder is None:
            raise ValueError("that run has no checkpoint; under across, pick one of result.models")
        vector = env if isinstance(env, VecEnv) else DummyVecEnv([lambda: env])
        if unwrap_vec_normalize(vector):
            raise ValueError("env must not have a VecNormalize of its own, since the saved one is put around it")
        if Path(folder, _NORMALIZER).exists():
            vector = normalizer = VecNormalize.load(str(Path(folder, _NORMALIZER)), vector)
            normalizer.training = normalizer.norm_reward = False
        return algorithm.load(Path(folder, _MODEL), env=vector)

    def _on_training_start(self) -> None:
        if _environments(self.eval_env) & _environments(self.training_env):
            raise ValueError("eval_env must be an environment of its own, got the one that the model trains on")
        trained, evaluated = self.model.get_vec_normalize_env(), unwrap_vec_normalize(self.eval_env)
        if bool(trained and trained.norm_obs) != bool(evaluated and evaluated.norm_obs):
            raise ValueError(
                "eval_env and the training environment must both normalise observations with VecNormalize, "
                f"or neither, got it only on {'eval_env' if evaluated and evaluated.norm_obs else 'the latter'}"
            )
        if self.trial.checkpoint and self.model.num_timesteps < self.trial.start:
            self._restore(self.trial.checkpoint)

    def _on_step(self) -> bool:
        # A rollout that ends exactly on a mark should be learnt from before it is judged, which the next
        # `_on_rollout_start` allows. So this reports only marks that lie inside a rollout, one step late.
        self._report_if_due(self.model.num_timesteps - self.training_env.num_envs)
        return bool(self._reported < self._max_steps)

    def _on_rollout_start(self) -> None:
        self._report_if_due(self.model.num_timesteps)

    def _on_training_end(self) -> None:
        if (steps := min(self.model.num_timesteps, self._max_steps)) > self._reported:
            self._report(steps)
        self._break_cycle()

    def _report_if_due(self, steps: int) -> None:
        mark = self._max_steps if steps >= self._max_steps else steps - steps % self.every
        if mark > self._reported:
            self._report(mark)

    def _report(self, steps: float) -> None:
        self._reported = steps
        trained, evaluated = self.model.get_vec_normalize_env(), unwrap_vec_normalize(self.eval_env)
        if evaluated:
            evaluated.training = evaluated.norm_reward = False
            if trained and trained.norm_obs:
                evaluated.obs_rms = copy.deepcopy(trained.obs_rms)
        self.eval_env.seed(self._seed(steps, stream=0))
        returns, _ = evaluate_policy(
            self.model,
            self.eval_env,
            self.n_eval_episodes,
            deterministic=self.deterministic,
            return_episode_rewards=True,
            warn=False,
        )
        try:
            self.trial.report(steps, returns, save=self._save if self.checkpoint else None)
        except StopTrial:
            self._break_cycle()
            raise

    def _break_cycle(self) -> None:
        # `learn`'s local variables include the callback, which holds them in turn. In that cycle, the replay buffer
        # and the environments' processes would outlive the trial until the next full garbage collection.
        self.locals.pop("callback", None)

    def _seed(self, steps: float, stream: int) -> int:
        return int(np.random.default_rng([self.trial.seed, int(steps), stream]).integers(2**30))

    def _save(self, folder: Path) -> None:
        self.model.save(folder / _MODEL)
        if isinstance(self.model, OffPolicyAlgorithm):
            self.model.save_replay_buffer(folder / _REPLAY_BUFFER)
        if normalizer := self.model.get_vec_normalize_env():
            normalizer.save(str(folder / _NORMALIZER))

    def _restore(self, folder: Path) -> None:
        """Load in place, since ``learn`` is already running on this model and its schedules span the whole training."""
        model = self.model
        data, parameters, variables = load_from_zip_file(folder / _MODEL, device=model.device)
        model.set_parameters(parameters, device=model.device)
        for name, variable in (variables or {}).items():
            if variable is not None:
                recursive_setattr(model, f"{name}.data", variable.data)
        vars(model).update({name: value for name, value in (data or {}).items() if name in _COUNTERS})
        model.num_timesteps = model._num_timesteps_at_start = self.trial.start
        if isinstance(model, OffPolicyAlgorithm):
            model.load_replay_buffer(folder / _REPLAY_BUFFER)
        if normalizer := model.get_vec_normalize_env():
            saved = vars(load_from_pkl(folder / _NORMALIZER))
            vars(normalizer).update({name: saved[name] for name in ("obs_rms", "ret_rms") if name in saved})
        # The trial's own seed would replay the episodes and the exploration that it began with.
        model.set_random_seed(self._seed(self.trial.start, stream=1))
        model._last_obs = self.training_env.reset()  # type: ignore[assignment]
        if normalizer:
            model._last_original_obs = normalizer.get_original_obs()


def _environments(env: VecEnv) -> set[int]:
    """The identities of the environments behind a `VecEnv`'s wrappers."""
    inner = env.unwrapped
    return {id(each.unwrapped) for each in inner.envs} if isinstance(inner, DummyVecEnv) else {id(inner)}
