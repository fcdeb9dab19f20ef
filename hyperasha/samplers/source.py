"""The stream of new configurations: the given ones first, then the sampler's, never invalid and never repeated."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from brackets.checks import one_of
from hyperasha.samplers.base import Sampler, SearchView
from hyperasha.samplers.earlier import EarlierSearch
from hyperasha.samplers.model import ModelSampler
from hyperasha.samplers.simple import GridSampler, RandomSampler, SobolSampler
from hyperasha.space import Config, Space
from hyperasha.storage.codec import Codec

SAMPLER_TRIES = 50  # repeated or invalid suggestions in a row, after which a random configuration is drawn instead
RANDOM_TRIES = 100_000  # failed random draws, after which the space counts as used up
LARGEST_GRID = 10_000_000  # a space up to this size is searched in order for its last untried configurations
_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2**128 over the golden ratio, as in numpy's PCG64.jumped


def checked_configs(configs: object, space: Space) -> list[Config]:
    """The `configs` argument as a list."""
    if isinstance(configs, Mapping | str) or not isinstance(configs, Iterable):
        raise TypeError(f"configs must be a list of dicts, got {configs!r}")
    checked = [space.checked(config, f"configs[{i}]") for i, config in enumerate(configs)]
    if not checked and not space.params:
        raise ValueError("space is empty, so configs must hold at least one configuration, got none")
    for i, config in enumerate(checked):
        for name in config:
            if space.conditions.get(name, {}).keys() <= config.keys() and not space.active(name, config):
                raise ValueError(f"configs[{i}] sets {name!r}, which is present only when {space.conditions[name]}")
        whole = all(name in config or not space.active(name, config) for name in space.params)
        if whole and not space.allows(config):
            raise ValueError(f"configs[{i}] breaks the space's constraint: {config!r}")
    return checked


def make_sampler(sampler: object, space: Space, seed: int, earlier: Sequence[EarlierSearch] = ()) -> Sampler:
    """The `sampler` argument as an object."""
    if earlier and sampler != "model":
        raise ValueError(f"warm_start guides the model, so it needs sampler='model', got {sampler!r:.80}")
    if isinstance(sampler, Sampler) and not isinstance(sampler, type):
        return sampler
    if not isinstance(sampler, str):
        raise TypeError(
            f"sampler must be 'model', 'random', 'sobol', 'grid' or an object with a suggest() method, got {sampler!r}"
        )
    match one_of("sampler", sampler, ["model", "random", "sobol", "grid"]):
        case "model":
            return ModelSampler(earlier)
        case "sobol":
            return SobolSampler(space, seed)
        case "grid":
            return GridSampler(space)
    return RandomSampler()


class ConfigSource:
    """Hands out configurations until the space or the sampler is used up."""

    def __init__(self, view: SearchView, sampler: Sampler, configs: list[Config]) -> None:
        self.view = view
        self._space = view.space
        self._sampler = sampler
        self._queue = deque(configs)
        self._untried_grid = view.space.grid()
        self._first_random_state = view.rng.bit_generator.state

    def skip_tried(self, codec: Codec) -> None:
        """Take from the queue the given configurations that earlier sessions started, one trial for each."""

        def key(config: Config, names: tuple[str, ...]) -> str:
            return repr(codec.encode([config[name] for name in names if name in config]))

        unclaimed = dict(self.view.configs)
        indexes: dict[tuple[str, ...], dict[str, deque[int]]] = {}
        queue: deque[Config] = deque()
        for given in self._queue:
            names = tuple(sorted(given))
            if names not in indexes:
                indexes[names] = defaultdict(deque)
                for trial, config in unclaimed.items():
                    indexes[names][key(config, names)].append(trial)
            matches = indexes[names][key(given, names)]
            while matches and matches[0] not in unclaimed:
                matches.popleft()
            if matches:
                del unclaimed[matches.popleft()]
            else:
                queue.append(given)
        self._queue = queue

    def put_first(self, config: Config) -> None:
        """Hand out this configuration next."""
        self._queue.appendleft(config)

    def check_feasible(self) -> None:
        """Raise if the constraint lets nothing through, or no completion of a given configuration."""
        for i, given in enumerate(
            self._queue if self._space.params and (self._space.constraint or self._space.conditions) else ()
        ):
            if self._random(given) is None:
                raise ValueError(f"configs[{i}] breaks the space's constraint or conditions: {given!r}")
        if self._space.constraint and self._space.params and not self._queue and self._any_untried() is None:
            raise ValueError("the space's constraint rejects every configuration")
        self._untried_grid = self._space.grid()

    def next(self) -> Config | None:
        """The next configuration, or None if there are no more."""
        self._seek_random_stream(len(self.view.configs))
        while self._queue:
            given = self._queue.popleft()
            if not self._space.params:
                return given
            config = self._random(given)
            if config is not None:
                return config
        if not self._space.params:
            return None
        for _ in range(SAMPLER_TRIES):
            suggestion = self._sampler.suggest(self.view)
            if suggestion is None:
                return None
            if isinstance(self._sampler, RandomSampler | SobolSampler | GridSampler | ModelSampler):
                config = dict(suggestion)
            else:
                config = self._filled(self._space.checked(suggestion, "the sampler's suggestion"))
                if self._space.size == math.inf and self._space.allows(config):
                    return config  # in a continuous space, a repeat is what the user's sampler meant
            if self.view.is_new(config):
                return config
        return self._any_untried()

    def _seek_random_stream(self, trial: int) -> None:
        """Give each trial its own stretch of random numbers, so that a resume changes no configuration."""
        bits: Any = self.view.rng.bit_generator
        bits.state = self._first_random_state
        bits.advance(trial * _STRIDE % 2**128)

    def _any_untried(self) -> Config | None:
        """A random untried configuration. Draws rarely hit the last few of a finite space, so its grid finds those."""
        finite = self._space.size <= LARGEST_GRID
        config = self._random({}, 10 * SAMPLER_TRIES if finite else RANDOM_TRIES)
        if config is None and finite:
            return next(filter(self.view.is_new, self._untried_grid), None)
        return config

    def _random(self, given: Config, tries: int = 1000) -> Config | None:
        """`given` with its missing parameters drawn, or None if no draw gives a configuration that may run."""
        for _ in range(tries):
            config = self._filled(given)
            if given.keys() == config.keys():
                # A whole configuration that the user lists twice is meant twice, unless the space is finite.
                return config if self.view.is_new(config) or self._space.size == math.inf else None
            if given.keys() <= config.keys() and self.view.is_new(config):
                return config
        return None

    def _filled(self, given: Config) -> Config:
        return self._space.at(self.view.rng.random(len(self._space.params)).tolist(), fixed=given)
