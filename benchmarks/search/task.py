"""What every benchmark task offers: a space, learning curves, and the regret of a pick."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Config = Mapping[str, Any]

MEDIAN_POINTS = 4000


@dataclass(frozen=True)
class Parameter:
    """A number between 0 and 1, or one of `choices`; active only `when` (parent, value) holds."""

    name: str
    choices: tuple[str, ...] = ()
    when: tuple[str, str] | None = None

    def is_active(self, config: Config) -> bool:
        return self.when is None or config[self.when[0]] == self.when[1]


@dataclass(frozen=True)
class Repeat:
    """A task as one search sees it.

    Attributes
    ----------
    train
        Starts a training run of a configuration, and returns its value at every step.
    true_score
        The final value of a trained configuration, free of the luck that the tuner saw.
    trained_as
        The configuration that is really trained for a proposal: in a table, that of the nearest row.
    """

    train: Callable[[Config], Array]
    true_score: Callable[[Config], float]
    trained_as: Callable[[Config], Config] = dict


class Task(ABC):
    """A tuning problem whose training runs cost next to nothing."""

    def __init__(
        self, family: str, name: str, mode: Literal["min", "max"], steps: int, space: tuple[Parameter, ...]
    ) -> None:
        self.family = family
        self.name = name
        self.mode = mode
        self.steps = steps
        self.space = space

    def __repr__(self) -> str:
        return f"{self.family}/{self.name}"

    @abstractmethod
    def start(self, repeat: int) -> Repeat:
        """Return the task afresh, with the seeds of this repeat."""

    @property
    @abstractmethod
    def best_and_median(self) -> tuple[float, float]:
        """The true scores at which regret is 0 and 1."""

    def regret(self, true_score: float) -> float:
        """Return (true score - best) / (median - best), capped at 1.

        It has no floor: on a few scoring seeds a pick can beat the best mean over all seeds, and cutting
        off only the lucky side would bias the mean.
        """
        best, median = self.best_and_median
        return min(1.0, (true_score - best) / (median - best))

    def seed(self, repeat: int) -> int:
        """Return the seed that every tuner gets for this repeat, so that results compare in pairs."""
        return zlib.crc32(f"{self.name}/{repeat}".encode()) >> 1

    def rng(self, repeat: int) -> np.random.Generator:
        """Return the task's own random stream, which is independent of a tuner's."""
        return np.random.default_rng([self.seed(repeat), 1])

    def point(self, config: Config) -> Array:
        """Return a configuration of numbers as a point of the unit cube."""
        return np.array([config[parameter.name] for parameter in self.space])

    def draw(self, rng: np.random.Generator) -> Config:
        """Return a uniformly random configuration."""
        config: dict[str, Any] = {}
        for parameter, u in zip(self.space, rng.random(len(self.space)).tolist(), strict=True):
            if parameter.is_active(config):
                choices = parameter.choices
                config[parameter.name] = choices[int(u * len(choices))] if choices else u
        return config


def unit_cube(dimensions: int) -> tuple[Parameter, ...]:
    return tuple(Parameter(f"x{i}") for i in range(dimensions))
