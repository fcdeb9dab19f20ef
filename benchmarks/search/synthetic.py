"""Invented tasks, each built around one difficulty that the recorded curves show little of.

A configuration's true score lies between 0, at the optimum, and 1. Every curve falls to it, apart from noise.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from benchmarks.search.task import MEDIAN_POINTS, Array, Config, Parameter, Repeat, Task, unit_cube

STEPS = 40
PROGRESS = np.arange(1, STEPS + 1) / STEPS


class Bowl(Task):
    """One basin with a plateau around it, parameters of unequal weight, and curves that seldom cross."""

    parameters = unit_cube(6)
    weight_decay = 0.6

    def __init__(self, family: str, number: int) -> None:
        super().__init__(family, f"{family}-{number}", "min", STEPS, self.parameters)
        rng = self.rng(-1)
        names = [parameter.name for parameter in self.space if not parameter.choices]
        weights = self.weight_decay ** rng.permutation(len(names))
        self.weights = dict(zip(names, (6 * weights / weights.sum()).tolist(), strict=True))
        self.optimum = dict(zip(names, rng.uniform(0.1, 0.9, len(names)).tolist(), strict=True))

    def distance(self, config: Config) -> float:
        return float(sum(w * (config[name] - self.optimum[name]) ** 2 for name, w in self.weights.items()))

    def true_score(self, config: Config) -> float:
        return float(1 - np.exp(-np.sqrt(self.distance(config))))

    def remaining(self, config: Config) -> Array:
        """Return the share of the learning that is still to come after each step."""
        return _decay(PROGRESS, 6)

    def noise(self, rng: np.random.Generator) -> Array:
        return rng.normal(0, 0.01, STEPS)

    @cached_property
    def best_and_median(self) -> tuple[float, float]:
        rng = np.random.default_rng(0)
        return 0.0, float(np.median([self.true_score(self.draw(rng)) for _ in range(MEDIAN_POINTS)]))

    def start(self, repeat: int) -> Repeat:
        rng = self.rng(repeat)

        def train(config: Config) -> Array:
            final = self.true_score(config)
            return final + (1.5 - final) * self.remaining(config) + self.noise(rng)

        return Repeat(train, self.true_score)


class Crossing(Bowl):
    """`x0` acts like a learning rate: high values lead early, and a low one ends best."""

    def __init__(self, family: str, number: int) -> None:
        super().__init__(family, number)
        self.optimum["x0"] /= 3
        self.weights["x0"] = max(self.weights.values())

    def remaining(self, config: Config) -> Array:
        return _decay(PROGRESS, 2 * 15 ** config["x0"])


class WarmUp(Bowl):
    """For the first 10% to 30% of training, as `x0` decides, every report is noise."""

    def remaining(self, config: Config) -> Array:
        warm_up = 0.1 + 0.2 * config["x0"]
        return _decay(np.maximum(PROGRESS - warm_up, 0) / (1 - warm_up), 8)


class Sleepers(Bowl):
    """Early values rank most configurations well. The best, a sixth of `x0`'s range, learn nothing at first."""

    def __init__(self, family: str, number: int) -> None:
        super().__init__(family, number)
        self.band = float(self.rng(-2).uniform(0, 5 / 6))
        self.optimum["x0"], self.weights["x0"] = self.band + 1 / 12, 0

    def sleeps(self, config: Config) -> bool:
        return bool(0 <= config["x0"] - self.band < 1 / 6)

    def true_score(self, config: Config) -> float:
        return super().true_score(config) / 2 + (0 if self.sleeps(config) else 0.5)

    def remaining(self, config: Config) -> Array:
        return _decay(np.maximum(PROGRESS - 0.1, 0) / 0.9, 14) if self.sleeps(config) else _decay(PROGRESS, 10)


class HeavyTails(Bowl):
    """Each run is shifted by its seed's luck, and single reports spike: Student's t, 2 degrees of freedom."""

    def noise(self, rng: np.random.Generator) -> Array:
        return 0.06 * rng.standard_t(2) + 0.03 * rng.standard_t(2, STEPS)


class Conditional(Bowl):
    """Three optimisers with two parameters of their own each, two more choices, and two shared numbers."""

    parameters = (
        Parameter("optimizer", ("sgd", "adam", "lion")),
        Parameter("activation", ("relu", "tanh", "gelu", "silu", "elu")),
        Parameter("norm", ("none", "batch", "layer")),
        *unit_cube(2),
        *(Parameter(f"{name}{i}", when=("optimizer", name)) for name in ("sgd", "adam", "lion") for i in (0, 1)),
    )
    weight_decay = 0.8

    def __init__(self, family: str, number: int) -> None:
        super().__init__(family, number)
        rng = self.rng(-2)
        self.penalties = {
            p.name: dict(zip(p.choices, rng.permutation(np.linspace(0, 0.2, len(p.choices))), strict=True))
            for p in self.space
            if p.choices
        }

    def distance(self, config: Config) -> float:
        inactive = {p.name: self.optimum[p.name] for p in self.space if not p.is_active(config)}
        penalty = sum(penalties[config[name]] for name, penalties in self.penalties.items())
        return super().distance({**config, **inactive}) + float(penalty)


class Wide(Bowl):
    """Thirty parameters, of which about eight matter."""

    parameters = unit_cube(30)
    weight_decay = 0.75


FAMILIES = {
    "crossing": Crossing,
    "warm-up": WarmUp,
    "sleepers": Sleepers,
    "heavy-tails": HeavyTails,
    "conditional": Conditional,
    "wide": Wide,
}


def _decay(progress: Array, rate: float) -> Array:
    """Fall exponentially from 1 at progress 0 to exactly 0 at progress 1."""
    return np.asarray(1 - np.expm1(-rate * progress) / np.expm1(-rate))
