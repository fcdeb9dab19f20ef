"""Adaptive allocation: the resource goes to the most aggressive bracket whose rungs can all be trusted."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from brackets.ladder import Ladder
from brackets.rung import Rung

# The log odds that a rung misleads, at a trust of 0 and per unit of trust.
MISLEADS = (-1.0, -3.8)
# The same for late bloomers that no rung has shown yet. That share of the resource goes to the most patient bracket.
UNSEEN_BLOOMERS = (-0.8, -1.1)
LEAST_SHARE = 0.002


def adaptive_weights(ladders: Sequence[Ladder], paths: Sequence[Sequence[Rung]]) -> list[float]:
    """One weight per bracket. One that doesn't rank in the same tables as most others gets an equal share."""
    group = Counter(ladder.group for ladder in ladders).most_common(1)[0][0]
    graces = {i: ladder.rungs[0] for i, ladder in enumerate(ladders) if ladder.group == group}
    brackets_with = Counter(graces.values())
    shares = _shares(sorted(brackets_with), paths[min(graces)])
    return [
        len(graces) * (LEAST_SHARE + shares[graces[i]]) / brackets_with[graces[i]] if i in graces else 1.0
        for i in range(len(ladders))
    ]


def _shares(graces: list[float], path: Sequence[Rung]) -> dict[float, float]:
    """By grace period: the chance that its own rungs are sound and that a shorter one's are not."""
    shares = dict.fromkeys(graces, 0.0)
    skippable = [rung for rung in path if rung.level < graces[-1]]
    shares[graces[-1]] = _chance(UNSEEN_BLOOMERS, min((rung.lesson.trust for rung in skippable), default=0))
    for rung in reversed(skippable):
        unspent = 1 - sum(shares.values())
        shares[graces[bisect_right(graces, rung.level)]] += unspent * _chance(MISLEADS, rung.lesson.trust)
    shares[graces[0]] += 1 - sum(shares.values())
    return shares


def _chance(log_odds: tuple[float, float], trust: float) -> float:
    return 1 / (1 + math.exp(-log_odds[0] - log_odds[1] * trust))
