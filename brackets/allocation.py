"""Which bracket gets the next trial."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from brackets.ladder import REACH, Ladder
from brackets.schedule import Schedule


def hyperband_counts(ladders: Sequence[Ladder]) -> list[int]:
    """The trials that each bracket starts in one round of Hyperband (Li et al., 2018, Algorithm 1)."""
    deepest = max(len(ladder.rungs) for ladder in ladders)
    return [math.ceil(deepest / len(lad.rungs) * lad.eta ** (len(lad.rungs) - 1) * REACH) for lad in ladders]


class Allocator:
    """Gives each new trial to the bracket that is furthest behind its share."""

    def __init__(self, schedule: Schedule, ladders: Sequence[Ladder]) -> None:
        listed = schedule.listed
        self.trials = [0] * len(ladders)
        self.load = [0.0] * len(ladders)  # resource used, and expected of the running trials
        self.weights = [1.0] * len(ladders)
        self.routes = [(i, b.when) for i, b in enumerate(listed) if b.when]
        unrouted = [i for i in range(len(ladders)) if not (listed and listed[i].when)]
        self.most_aggressive = min(unrouted, key=lambda i: ladders[i].rungs[0])
        self._fixed = {i: b.share for i, b in enumerate(listed) if b.share}
        self._free = [i for i in unrouted if i not in self._fixed]
        self._costs = [ladder.costs()[0] for ladder in ladders]
        kind, sync = schedule.allocation, schedule.promotion == "sync"
        # A synchronous search must not depend on timing, so it counts trials instead of measured resource.
        self._by_load = kind in ("equal", "adaptive") and not sync
        if kind == "hyperband" or (sync and kind == "adaptive"):
            self.weights = list(hyperband_counts(ladders))
        elif sync and kind == "equal":
            self.weights = [1 / cost for cost in self._costs]

    def route(self, config: Mapping[str, Any]) -> int | None:
        """The first bracket whose rule claims this configuration."""
        return next((i for i, when in self.routes if when(dict(config))), None)

    def pick(self) -> int:
        """The bracket for a trial that no rule claims."""
        if not self._fixed:
            return self._pick_free()
        behind = {i: (self.trials[i] + 0.5) / share for i, share in self._fixed.items()}
        if self._free:
            rest = 1 - sum(self._fixed.values())
            behind[self._pick_free()] = (sum(self.trials[i] for i in self._free) + 0.5) / rest
        return min(behind, key=behind.__getitem__)

    def _pick_free(self) -> int:
        if self._by_load:
            # Measured against the first cost, so that rounding can't make the unit of resource matter.
            unit = self._costs[0]
            return min(self._free, key=lambda i: round(self.load[i] / unit / self.weights[i], 6))
        return min(self._free, key=lambda i: (self.trials[i] + 0.5) / self.weights[i])
