"""Every recorded verdict, checked again against the promotion rules.

This is a second implementation on purpose. It shares no rule or table with `brackets`, so that a
fault there can't vouch for itself.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator

from brackets import Judgment, Status, Verdict
from hyperasha.analysis.diagnosis.facts import Facts

TOLERANCE = 1e-9
_WAITING = (Verdict.PAUSED, Verdict.UNAFFORDABLE)


class Standings:
    """A rung as it filled. A Fenwick tree over the final order counts each trial's betters so far."""

    def __init__(self, losses: dict[int, float], eta: float, keep_ties: bool) -> None:
        self.losses = losses  # in order of arrival
        self.eta = eta
        self.size = 0
        self.waiting: list[tuple[int, int]] = []
        self.place: dict[int, int] = {}
        self._ahead: dict[int, int] = {}  # how many places count as better than a trial's
        first_of_tie: dict[float, int] = {}
        for place, trial in enumerate(sorted(losses, key=losses.__getitem__)):
            self.place[trial] = place
            self._ahead[trial] = first_of_tie.setdefault(losses[trial], place) if keep_ties else place
        self._tree = [0] * (len(losses) + 1)

    def arrive(self, trial: int) -> None:
        self.size += 1
        tree, node = self._tree, self.place[trial] + 1
        while node < len(tree):
            tree[node] += 1
            node += node & -node

    def betters(self, trial: int) -> int:
        tree, node, count = self._tree, self._ahead[trial], 0
        while node:
            count += tree[node]
            node &= node - 1
        return count


def _share(count: int, eta: float) -> int:
    return math.floor(count / eta * (1 + TOLERANCE))


class Replay:
    """Walks through the verdicts in the order in which they were given."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._keep_ties = facts.schedule["ties"] == "keep"
        self._promotion = facts.schedule["promotion"]
        self._ladders = {trial.id: facts.ladder(trial) for trial in facts.trials}
        losses: dict[tuple[int, float], dict[int, float]] = defaultdict(dict)
        for j in facts.result.judgments:
            losses[self._ladders[j.trial].group, j.rung].setdefault(j.trial, facts.sign * j.score)
        etas = {ladder.group: ladder.eta for ladder in facts.result.ladders}
        self._rungs = {key: Standings(own, etas[key[0]], self._keep_ties) for key, own in losses.items()}
        self._verdicts: dict[tuple[int, float], Verdict] = {}
        self._halted: set[int] = set()
        self._unopposed: dict[int, dict[float, Standings]] = defaultdict(dict)
        self._cohorts: dict[tuple[int | None, float], set[int]] = defaultdict(set)
        self._due: dict[tuple[int, float], bool] = {}  # whether a halved cohort's member should go on

    def violations(self) -> Iterator[str]:
        """Each verdict that breaks a rule, as a clause."""
        for j in self._facts.result.judgments:
            rung = self._rungs[self._ladders[j.trial].group, j.rung]
            before = self._verdicts.get((j.trial, j.rung))
            if before is None:
                rung.arrive(j.trial)
            elif before is Verdict.UNOPPOSED:
                self._unopposed[j.trial].pop(j.rung, None)
            self._verdicts[j.trial, j.rung] = j.verdict
            if fault := self._fault(j, before, rung):
                yield f"trial {j.trial} was {j.verdict} at rung {j.rung:.12g} {fault}"
            if j.verdict in (*_WAITING, Verdict.STOPPED):
                self._halted.add(j.trial)
                self._unopposed.pop(j.trial, None)

    def _fault(self, j: Judgment, before: Verdict | None, rung: Standings) -> str | None:
        levels = self._ladders[j.trial].rungs
        if self._facts.sign * j.score != rung.losses[j.trial]:
            return "with a score other than the one first taken there"
        if (j.verdict is Verdict.COMPLETED) != (j.rung == levels[-1]):
            return "though only the last rung completes a trial, and it always does"
        if j.verdict is Verdict.COMPLETED:
            return None
        beyond_judging = j.rung < levels[0] or j.resource >= levels[-1] * (1 - TOLERANCE)
        if (j.verdict is Verdict.EXEMPT) != beyond_judging:
            return "though it could not be judged there" if beyond_judging else "though its grace period was over"
        if before is None and j.trial not in self._halted and j.resource < levels[-1] * (1 - TOLERANCE):
            for level, lower in self._unopposed.get(j.trial, {}).items():
                if lower.size >= self._min_size(lower):
                    return f"without being judged again at {level:.12g}, which had filled"
        if j.verdict in (Verdict.EXEMPT, Verdict.WILDCARD):
            return None
        if j.trial in self._halted and before is Verdict.STOPPED:
            return "after it had been stopped"
        return self._barrier(j, before, rung) if self._promotion == "sync" else self._rule(j, before, rung)

    def _min_size(self, rung: Standings) -> int:
        return int(self._facts.schedule["min_rung_size"] or math.ceil(rung.eta))

    def _rule(self, j: Judgment, before: Verdict | None, rung: Standings) -> str | None:
        if j.verdict is Verdict.STOPPED and before in _WAITING:
            return None  # its checkpoint was dropped
        thin, betters, share = rung.size < self._min_size(rung), rung.betters(j.trial), _share(rung.size, rung.eta)
        passes_stop_rule, passes_pause_rule = thin or betters < max(1, share), betters < share
        may_pause = self._promotion == "auto"
        match j.verdict:
            case Verdict.UNOPPOSED:
                self._unopposed[j.trial][j.rung] = rung
                legal = thin
            case Verdict.STOPPED:
                legal = not passes_stop_rule
            case Verdict.UNAFFORDABLE:
                legal = passes_stop_rule or passes_pause_rule
            case Verdict.PAUSED:
                heapq.heappush(rung.waiting, (rung.place[j.trial], j.trial))
                legal = may_pause and not passes_pause_rule
            case _ if before in _WAITING:
                while rung.waiting and self._verdicts[rung.waiting[0][1], j.rung] is not Verdict.PAUSED:
                    heapq.heappop(rung.waiting)
                if rung.waiting and rung.waiting[0][0] < rung.place[j.trial]:
                    return f"while trial {rung.waiting[0][1]} waited there with a better score"
                legal = passes_pause_rule
            case _:
                legal = (passes_stop_rule and not thin) or (may_pause and passes_pause_rule)
        return None if legal else f"in place {betters + 1} of {rung.size}"

    def _barrier(self, j: Judgment, before: Verdict | None, rung: Standings) -> str | None:
        trial = self._facts.runs[j.trial]
        cohort = self._cohorts[trial.bracket, j.rung]
        if j.verdict is Verdict.PAUSED:
            cohort.add(j.trial)
            return None
        if before is None:
            return None if j.verdict is Verdict.PROMOTED and not cohort else "without waiting for its cohort"
        if before is not Verdict.PAUSED:
            return None  # it had passed, and then the budget or its checkpoint failed it
        if j.verdict is Verdict.STOPPED and trial.status is Status.FAILED:
            cohort.discard(j.trial)
            return None
        if j.trial in cohort:
            order = sorted(cohort, key=lambda member: (rung.losses[member], member))
            places = max(1, _share(len(order), rung.eta))
            for place, member in enumerate(order):
                ties_last = self._keep_ties and rung.losses[member] == rung.losses[order[places - 1]]
                self._due[member, j.rung] = place < places or ties_last
            cohort.clear()
        return (
            None
            if self._due.pop((j.trial, j.rung)) == (j.verdict is Verdict.PROMOTED)
            else "against its place in its cohort"
        )
