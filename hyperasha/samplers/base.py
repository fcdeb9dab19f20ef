"""What a sampler is, and what it sees."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from hyperasha.records import Observation
from hyperasha.space import Config, Space
from hyperasha.space.parameters import Choice


class TimeLeft(NamedTuple):
    """The seconds left for searching, their share of all, and a function from a trial to a full training's seconds."""

    left: float
    share_left: float
    seconds_of: Callable[[int], float]


@dataclass
class SearchView:
    """The search so far. Read it, and change nothing.

    Attributes
    ----------
    rng
        The source of randomness, seeded by the search.
    trial
        The id that the suggested configuration will get.
    grace_period
        The resource that this trial will get before it is judged, unless a routing rule claims it.
    configs
        The configuration of every trial so far, by id.
    observations
        Every score taken at a rung, and every failure, in order. The list only grows, so a sampler
        can remember how far it has read. A completed trial's score stands at `max_resource`.
    forecast
        A function from an observation with a score to the final score that its rung expects of that trial.
    trust
        By rung: how well it foretells later ones. 0 is usual, 1.5 perfect and -1.5 no better than chance. It is a new
        dict whenever the search has learned, and the forecasts have then changed too.
    time
        A `TimeLeft` if the `timeout` is the limit that will end the search, else None.
    bounds, metric
        The `require` argument, and a function from a trial and a metric's name to its latest value, or None.
    """

    space: Space
    mode: str
    max_resource: float
    rng: np.random.Generator
    trial: int = 0
    grace_period: float = 0
    configs: dict[int, Config] = field(default_factory=dict)
    observations: Sequence[Observation] = ()
    forecast: Callable[[Observation], float] = attrgetter("score")
    trust: Mapping[float, float] = field(default_factory=dict)
    time: TimeLeft | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    metric: Callable[[int, str], float | None] = lambda trial, name: None
    _tried: set[Hashable] = field(default_factory=set, repr=False)

    def is_new(self, config: Config) -> bool:
        """Whether a configuration is untried and meets the constraint."""
        return self._key(config) not in self._tried and self.space.allows(config)

    def add(self, trial: int, config: Config) -> None:
        """Note a trial's configuration. The search calls this."""
        self.configs[trial] = config
        self._tried.add(self._key(config))

    def _key(self, config: Config) -> Hashable:
        # An option may be unhashable, so its place stands for it.
        return tuple(
            [
                param.locate(config[name]) if type(param) is Choice and name in config else config.get(name)
                for name, param in self.space.params.items()
            ]
        )


@runtime_checkable
class Sampler(Protocol):
    """Proposes configurations.

    Examples
    --------
    >>> class NearZero:
    ...     def suggest(self, search):
    ...         return {"x": search.rng.uniform(0, 0.1)}
    """

    def suggest(self, search: SearchView) -> Mapping[str, Any] | None:
        """The next configuration, or None when there are no more. Parameters left out are drawn at random."""
