"""Adaptive allocation: learn how early this problem can be judged.

A patient bracket carries trials past rungs that would have halted them. Where one from the worse
half of a rung later beats those that the rung let through, that is an upset. A rung that predicts the end has almost no
upsets, and one that says nothing has about half. Budget goes to the most aggressive bracket whose
rungs can all be trusted.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import NormalDist

from brackets.ladder import Ladder
from brackets.rung import Rung

TOLERATED_UPSETS = 0.28  # beyond this rate, a rung loses more good trials than its savings buy
PRIOR_UPSETS = 0.16  # believed with the weight of one trial
ERROR_DIVISOR = 1.5  # shrinks the rate's standard error, so that a short search settles on a bracket in time
PATIENT_SHARE = 0.12  # of the resource, for the most patient bracket whatever the evidence
LEAST_SHARE = 0.01  # and for every bracket
LATEST_TRIALS = 2000  # at each rung; older ones add cost, and little certainty


class AdaptiveShares:
    """Shares of the resource for the brackets that rank in the same tables. Any other gets an equal share."""

    def __init__(self, ladders: Sequence[Ladder], paths: Sequence[Sequence[Rung]]) -> None:
        group = Counter(ladder.group for ladder in ladders).most_common(1)[0][0]
        self._graces = {i: ladder.rungs[0] for i, ladder in enumerate(ladders) if ladder.group == group}
        self._path = paths[min(self._graces)]
        self._weights = [1.0] * len(ladders)
        self._records = -1

    def weights(self) -> list[float]:
        """One weight per bracket. In a large search they stand until the evidence has grown by 5%."""
        records = sum(len(rung.entries) for rung in self._path[1:])
        if records < 100 or records > self._records * 1.05:
            self._records = records
            shares, brackets_with = self._shares(), Counter(self._graces.values())
            for bracket, grace in self._graces.items():
                self._weights[bracket] = len(self._graces) * (LEAST_SHARE + shares[grace]) / brackets_with[grace]
        return self._weights

    def _shares(self) -> dict[float, float]:
        """By grace period: the chance that its own rungs are sound and that a shorter one's are not."""
        graces = sorted(set(self._graces.values()))
        shares, unspent = dict.fromkeys(graces, 0.0), 1 - PATIENT_SHARE
        for place, rung in reversed(list(enumerate(self._path))):
            if rung.level < graces[-1]:
                share = unspent * _chance_unreliable(rung, self._path[place + 1 :], graces[-1])
                shares[graces[bisect_right(graces, rung.level)]] += share
                unspent -= share
        shares[graces[0]] += unspent
        shares[graces[-1]] += PATIENT_SHARE
        return shares


def _chance_unreliable(rung: Rung, later: Sequence[Rung], patience: float) -> float:
    """The chance that a rung has more upsets than can be tolerated."""
    upsets, evidence = PRIOR_UPSETS, 1.0
    latest = sorted(islice(reversed(rung.entries.values()), LATEST_TRIALS))
    leaders = {trial for _, _, trial in latest if rung.leads(trial)}
    outsiders = {trial for _, _, trial in latest[len(latest) // 2 :]} - leaders
    for table in reversed(later):  # each trial counts once, at the furthest rung where it has rivals
        rivals = sorted(table.entries[trial][0] for trial in leaders if trial in table.entries)
        if rivals:
            # Neighbouring rungs agree even when neither predicts the end, so an early table counts for less.
            weight = math.sqrt(min(1, table.level / patience)) * len(rivals) / (len(rivals) + 1)
            present = {trial for trial in outsiders if trial in table.entries}
            beaten = sum(len(rivals) - bisect_right(rivals, table.entries[trial][0]) for trial in present)
            upsets += weight * beaten / len(rivals)
            evidence += weight * len(present)
            outsiders -= present
    error = math.sqrt(TOLERATED_UPSETS * (1 - TOLERATED_UPSETS) / evidence) / ERROR_DIVISOR
    return NormalDist(TOLERATED_UPSETS, error).cdf(upsets / evidence)
