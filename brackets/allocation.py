"""Which bracket gets the next trial."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from brackets.adaptive import adaptive_weights
from brackets.ladder import REACH, Ladder
from brackets.schedule import Schedule
from brackets.standings import Standings


def hyperband_counts(ladders: Sequence[Ladder]) -> list[int]:
    """The trials that each bracket starts in one round of Hyperband (Li et al., 2018, Algorithm 1)."""
    # The paper's s: how many times the grace period can be multiplied by eta within max_resource.
    depths = [math.floor(math.log(lad.rungs[-1] / lad.rungs[0] / REACH, lad.eta)) for lad in ladders]
    most = max(depths)
    return [math.ceil((most + 1) / (s + 1) * lad.eta**s * REACH) for s, lad in zip(depths, ladders, strict=True)]


class Allocator:
    """Gives each new trial to the bracket that is furthest behind its share."""

    def __init__(self, schedule: Schedule, standings: Standings) -> None:
        listed, ladders = schedule.listed, standings.ladders
        self.routes = [(i, b.when) for i, b in enumerate(listed) if b.when]
        unrouted = [i for i in range(len(ladders)) if not (listed and listed[i].when)]
        self.most_aggressive = min(unrouted, key=lambda i: ladders[i].rungs[0])
        self._standings = standings
        self._fixed = {i: b.share for i, b in enumerate(listed) if b.share}
        self._free = [i for i in unrouted if i not in self._fixed]
        self._costs = [ladder.costs()[0] for ladder in ladders]
        kind, sync = schedule.allocation, schedule.promotion == "sync"
        # A synchronous search must not depend on timing, so it counts trials instead of measured resource.
        self._by_load = kind in ("equal", "adaptive") and not sync
        self._adaptive = kind == "adaptive" and not sync
        self._weights: Sequence[float] = [1.0] * len(ladders)
        if kind == "hyperband" or (sync and kind == "adaptive"):
            self._weights = hyperband_counts(ladders)
        elif sync and kind == "equal":
            self._weights = [1 / cost for cost in self._costs]
        self.follow_lessons()

    def follow_lessons(self) -> None:
        """Share the resource by how far each rung is trusted now."""
        if self._adaptive:
            self._weights = adaptive_weights(self._standings.ladders, self._standings.paths)

    def route(self, config: Mapping[str, Any]) -> int | None:
        """The first bracket whose rule claims this configuration."""
        return next((i for i, when in self.routes if when(dict(config))), None)

    def pick(self) -> int:
        """The bracket for a trial that no rule claims."""
        if not self._fixed:
            return self._pick_free()
        counts = self._standings.trial_counts
        behind = {i: (counts[i] + 0.5) / share for i, share in self._fixed.items()}
        if self._free:
            rest = 1 - sum(self._fixed.values())
            behind[self._pick_free()] = (sum(counts[i] for i in self._free) + 0.5) / rest
        return min(behind, key=behind.__getitem__)

    def _pick_free(self) -> int:
        """Among the brackets that have no fixed share."""
        weights, loads, counts = self._weights, self._standings.loads, self._standings.trial_counts
        if self._by_load:
            if self._adaptive:  # shares differ widely, so weigh the load at the middle of the next trial
                loads = [load and load + cost / 2 for load, cost in zip(loads, self._costs, strict=True)]
            # Measured in one trial's cost, so that rounding can't make the unit of resource matter.
            return min(self._free, key=lambda i: round(loads[i] / self._costs[0] / weights[i], 6))
        return min(self._free, key=lambda i: (counts[i] + 0.5) / weights[i])
