"""Let any Optuna sampler propose the configurations."""

import math
import warnings
from typing import Any

from hyperasha.records import Observation
from hyperasha.samplers import SearchView
from hyperasha.space import Config
from hyperasha.space.parameters import Choice, Float, Int, Parameter
from hyperasha.system.extras import needs

with needs("optuna"):
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.samplers import BruteForceSampler, GridSampler, PartialFixedSampler
    from optuna.trial import TrialState

_STEPS = 10**9  # Optuna's steps are whole numbers, so a resource becomes its share of this many
_FIXED_TRIES = 200  # a sampler with fixed parameters counts as used up after this many refused proposals in a row


class OptunaSampler:
    """An Optuna sampler as the `sampler` of a search.

    Optuna sees what it would under a pruner: a trial at `max_resource` is complete, and any other is pruned at
    its latest rung, with its rung scores as intermediate values. A promotion updates that trial.

    Parameters
    ----------
    sampler : optuna.samplers.BaseSampler, optional
        It keeps its own seed. Default: a `TPESampler` seeded by the search.

    Attributes
    ----------
    study : optuna.Study or None
        The study that mirrors the latest search, as of its last suggestion.

    Examples
    --------
    >>> import hyperasha as ha
    >>> sampler = ha.OptunaSampler(optuna.samplers.TPESampler(seed=0))
    >>> tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=9, sampler=sampler)
    """

    def __init__(self, sampler: optuna.samplers.BaseSampler | None = None) -> None:
        if not isinstance(sampler, optuna.samplers.BaseSampler | None):
            raise TypeError(f"sampler must be an Optuna sampler such as TPESampler(), got {sampler!r:.80}")
        self.sampler = sampler
        self.study: _Mirror | None = None

    def suggest(self, search: SearchView) -> Config | None:
        """The Optuna sampler's next configuration, or None once it has stopped its study."""
        if self.study is None or self.study.search is not search:
            sampler = self.sampler or optuna.samplers.TPESampler(seed=int(search.rng.integers(2**31)))
            self.study = _Mirror(search, sampler)
        return self.study.propose()


class _Axis:
    """One parameter in Optuna's terms. What Optuna can't express is searched as a position from 0 to 1."""

    def __init__(self, name: str, param: Parameter) -> None:
        self.name, self.param = name, param
        self.distribution: BaseDistribution = FloatDistribution(0, 1)
        self._by_position = False
        if isinstance(param, Choice):
            options = param.options
            plain = all(isinstance(option, str | int | float | None) for option in options)
            distinct = plain and len(set(options)) == len(options)
            self.distribution = CategoricalDistribution(options if distinct else range(param.count))
        elif isinstance(param, Int) and (param.step == 1 or not param.log):
            self.distribution = IntDistribution(int(param.low), param.at(1), param.log, int(param.step or 1))
        elif isinstance(param, Float) and not param.step:
            self.distribution = FloatDistribution(param.low, param.high, param.log)
        elif isinstance(param, Float) and param.step and not param.log:
            # Optuna would drop the last value of a step such as 1/11. Given half a step more, it rounds down to it.
            with warnings.catch_warnings(action="ignore"):
                self.distribution = FloatDistribution(param.low, param.at(1) + param.step / 2, step=param.step)
        else:
            self._by_position = True

    def suggest(self, trial: optuna.Trial) -> Any:
        """Ask Optuna for this parameter, and give its answer as one of our values."""
        value = trial._suggest(self.name, self.distribution)
        if isinstance(self.distribution, CategoricalDistribution):
            return self.param.nth(self.distribution.choices.index(value))
        if self._by_position:
            return self.param.at(value)
        if isinstance(self.param, Float) and self.param.step:
            # Optuna's sums give 0.30000000000000004 for our 0.3.
            nearest = self.param.nth(round((value - self.param.low) / self.param.step))
            return nearest if math.isclose(value, nearest, abs_tol=self.param.step * 1e-6) else value
        return value

    def to_optuna(self, value: Any) -> Any:
        """One of our values as Optuna holds it. Optuna accepts no value between two steps."""
        position = self.param.locate(value)
        if isinstance(self.distribution, CategoricalDistribution):
            return self.distribution.choices[int(position * len(self.distribution.choices))]
        if self._by_position:
            return position
        value = self.param.at(position) if self.param.count else value
        return min(value, getattr(self.distribution, "high", value))


class _Storage(optuna.storages.InMemoryStorage):
    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        """Optuna freezes a pruned trial, but a paused one may be promoted and score again."""


class _Mirror(optuna.Study):
    """A study that follows a search."""

    def __init__(self, search: SearchView, sampler: optuna.samplers.BaseSampler) -> None:
        # With one study in the storage, a trial's number is also its id there.
        self.storage = _Storage()
        direction = optuna.study.StudyDirection["MINIMIZE" if search.mode == "min" else "MAXIMIZE"]
        self.storage.create_new_study([direction], "hyperasha")
        super().__init__("hyperasha", self.storage, sampler, optuna.pruners.NopPruner())
        self.search = search
        self._axes = {name: _Axis(name, param) for name, param in search.space.params.items()}
        self._numbers: dict[int, int] = {}  # Optuna's number for each of our trials
        self._proposal: tuple[int, int, Config] | None = None  # the latest: our id, Optuna's number, the configuration
        self._observations_read = 0
        self._stopped = False

    def stop(self) -> None:
        """Grid and brute-force samplers call this when they have nothing left."""
        self._stopped = True

    def propose(self) -> Config | None:
        """The sampler's next configuration, or None if it has no more."""
        self._catch_up()
        search, refused = self.search, 0
        # When a sampler keeps proposing what can't run, the search draws a random point instead. That would leave a
        # grid or change a fixed parameter, so such a sampler's proposals are sifted here.
        is_exhaustive = isinstance(
            getattr(self.sampler, "_base_sampler", self.sampler), GridSampler | BruteForceSampler
        )
        is_restricted = is_exhaustive or isinstance(self.sampler, PartialFixedSampler)
        while not self._stopped and (is_exhaustive or refused <= len(search.configs) + _FIXED_TRIES):
            trial, config = self.ask(), Config()
            for name, axis in self._axes.items():
                if search.space.active(name, config):
                    config[name] = axis.suggest(trial)
            # A seeded sampler begins a resumed search with the points that it has already given.
            may_be_replay = search.space.size == math.inf and refused < len(search.configs)
            if search.is_new(config) or not (is_restricted or (may_be_replay and search.space.allows(config))):
                self._proposal = search.trial, trial.number, config
                return config
            self.tell(trial, state=TrialState.FAIL)
            refused += 1
        return None

    def _catch_up(self) -> None:
        """Tell the study what became of its last proposal, and the scores that have come in since."""
        search = self.search
        if self._proposal:
            (trial, number, config), self._proposal = self._proposal, None
            if trial in search.configs and search.space.locate(search.configs[trial]) == search.space.locate(config):
                self._numbers[trial] = number
            else:
                # It was a repeat, or broke the constraint. Pruned with no value, it counts among the worst.
                self.tell(number, state=TrialState.PRUNED)
        for observation in search.observations[self._observations_read :]:
            if observation.trial in search.configs:
                self._learn(observation)
        self._observations_read = len(search.observations)

    def _learn(self, observation: Observation) -> None:
        trial, resource, score = observation
        if trial not in self._numbers:  # from `configs`, or from an earlier session
            self._numbers[trial] = self._adopt(self.search.configs[trial])
        number = self._numbers[trial]
        state = TrialState.FAIL
        if score is not None:
            state = TrialState.COMPLETE if resource >= self.search.max_resource else TrialState.PRUNED
            self.storage.set_trial_intermediate_value(
                number, round(resource / self.search.max_resource * _STEPS), score
            )
        if self.storage.get_trial(number).state is TrialState.RUNNING:
            self.tell(number, score if state is TrialState.COMPLETE else None, state)
        else:
            self.storage.set_trial_state_values(number, state, None if score is None else [score])

    def _adopt(self, config: Config) -> int:
        """Add a trial that the sampler didn't propose, and return its number."""
        params = {name: self._axes[name].to_optuna(value) for name, value in config.items()}
        distributions = {name: self._axes[name].distribution for name in config}
        # A sampler's `after_trial` expects a trial that it proposed. Adding this one as finished avoids that call.
        self.add_trial(optuna.trial.create_trial(state=TrialState.PRUNED, params=params, distributions=distributions))
        return len(self.get_trials(deepcopy=False)) - 1
