"""Rung ladders: the resources at which a bracket judges its trials."""

import math
from dataclasses import dataclass

# Summed floats miss their target by a hair (0.1 added ten times), and the unit must not change a decision.
REACH = 1 - 1e-9
MAX_RUNGS = 1000

# A whole number stays an int, also through the journal, so that an objective can pass it to `range`.
Resource = int | float


def reached(resource: float, level: float) -> bool:
    """Whether a resource is at a level or past it, allowing for rounding."""
    return resource >= level * REACH


@dataclass(frozen=True)
class Ladder:
    """One bracket's rungs, from its grace period to `max_resource`.

    Ladders with the same `group` rank their trials in the same rung tables.
    """

    rungs: tuple[Resource, ...]
    eta: int | float
    group: int

    def costs(self) -> list[float]:
        """For each rung, the resource that a trial heading for it is expected to reach, if 1/eta pass each."""
        costs = list(self.rungs)
        for i in reversed(range(len(costs) - 1)):
            costs[i] += (costs[i + 1] - costs[i]) / self.eta
        return costs


def rung_levels(grace_period: float, eta: float, max_resource: float) -> tuple[float, ...]:
    """`grace_period * eta**i` while below `max_resource`, then `max_resource`."""
    levels: list[float] = []
    while not reached(level := grace_period * eta ** len(levels), max_resource):
        if len(levels) == MAX_RUNGS:
            raise ValueError(
                f"grace_period={grace_period} and reduction_factor={eta} give more than {MAX_RUNGS} rungs "
                f"below max_resource={max_resource}; raise one of them"
            )
        levels.append(level if isinstance(level, int) else float(f"{level:.12g}"))
    return (*levels, max_resource)


def quota(count: int, eta: float) -> int:
    """floor(count / eta), safe from rounding when eta is not whole."""
    return math.floor(count / eta / REACH)
