"""Synchronous Successive Halving and Hyperband: nothing is decided until a whole cohort has reported."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise

from brackets.allocation import hyperband_counts
from brackets.ladder import REACH, Ladder, quota
from brackets.manager import BracketManager, Resumption
from brackets.promotion import sync_rule
from brackets.rung import Rung
from brackets.runs import PASSING, Judgment, Run, Status, Verdict
from brackets.schedule import Schedule


class SyncManager(BracketManager):
    """Runs rounds of one cohort a bracket. All cohorts meet at each barrier, so timing decides nothing."""

    def __init__(self, schedule: Schedule, ladders: Sequence[Ladder], sign: int, log: list[Judgment]) -> None:
        super().__init__(schedule, ladders, sign, log)
        self.resumable: bool | None = None  # both learnt from the first report, to price a round
        self.report_step: float = 0
        self.round_size = 0
        self._full_size = sum(hyperband_counts(ladders))
        self._cohorts: Counter[int] = Counter()
        self._claimed_before: float = 0
        self._halving = False  # the round has passed its first barrier, and takes no more trials
        self._arrived: list[Run] = []
        self._promoted: deque[Run] = deque()
        self._alone: set[int] = set()  # the last of a cohort has nobody to wait for

    def restore(self, runs: Iterable[Run], retrained: float) -> None:
        super().restore(runs, retrained)
        self.round = max((run.round for run in self.runs.values()), default=0)
        this_round = [run for run in self.runs.values() if run.round == self.round]
        self.round_size = len(this_round)
        self._cohorts = Counter(run.bracket for run in this_round)
        self._claimed_before = self.budget.claimed - sum(self.budget.claim(run) for run in this_round)
        decided = (*PASSING, Verdict.STOPPED)
        self._halving = any(j.verdict in decided for run in this_round for j in run.judgments.values())
        self._find_alone([run for run in this_round if run.status in (Status.RUNNING, Status.PAUSED)])
        self._promoted = deque(sorted(self._promoted, key=self._merit))

    def promotion(self) -> Resumption | None:
        while self._promoted:
            run = self._promoted.popleft()
            if self._affords(run) or self._sends_alone(run):
                self.budget.claimed += run.resource - run.start
                run.status = Status.RUNNING
                self._book(run)
                return Resumption(run, run.start)
            self._record(run, self._last_rung(run), Verdict.UNAFFORDABLE)
            self.end(run, Status.STOPPED)
        if self.round_size and not (self.budget.targets or self._arrived or self.has_room()):
            self._next_round()
        return None

    def has_room(self) -> bool:
        if not self.runs:
            return True
        if self._halving or self.round_size >= self._full_size:
            return False
        if self.schedule.needs_first_report and not self.report_step:
            return not self.budget.targets  # one trial at a time, until one has shown where the rungs lie
        bracket = self.allocator.pick()
        cost = self._round_price(self._cohorts + Counter([bracket]))
        needed = self.max_resource
        if not self.round_size:
            cost = self.max_resource
        elif not self.resumable:  # its first stretch comes on top of the winner's training, wherever it is routed
            firsts = [self.ladders[i].rungs[0] for i in (bracket, *dict(self.allocator.routes))]
            needed += max(first if first < self.max_resource else 0 for first in firsts)
        # The ledger is the last word where the price is wrong, as with uneven reports.
        return (self._claimed_before + cost) * REACH <= self.budget.limit and self.budget.left >= needed

    @property
    def backlog(self) -> float:
        return max(0, self._claimed_before + self._round_price(self._cohorts) - self.budget.claimed)

    @property
    def expects_trials(self) -> bool:
        """Whether further trials are to come."""
        return len(self.runs) < self.budget.trials and self.has_room()

    def start(self, run: Run) -> None:
        super().start(run)
        self.round_size += 1
        self._cohorts[run.bracket] += 1

    def wildcard(self, use_up: bool) -> Resumption | None:
        """The barrier: once nothing runs and nothing can start, halve every cohort."""
        if self.budget.targets:
            return None
        while self._arrived and not self._promoted:
            self._halve()
        return self.promotion() or (None if self.completed or self.expects_trials else self._second_chance())

    def withdraw(self, runs: Sequence[Run], status: Status) -> None:
        self._arrived = [run for run in self._arrived if run not in runs]
        self._promoted = deque(run for run in self._promoted if run not in runs)
        super().withdraw(runs, status)

    def _halve(self) -> None:
        self._halving = True
        arrived, self._arrived = sorted(self._arrived, key=lambda run: run.id), []
        survivors: list[Run] = []
        for bracket, ladder in enumerate(self.ladders):
            losses = {r.id: self._last_rung(r).entries[r.id][0] for r in arrived if r.bracket == bracket}
            survivors += [self.runs[t] for t in sync_rule(losses, ladder.eta, self.schedule.ties == "keep")]
        self._find_alone(survivors)
        for run in sorted(survivors, key=self._merit):
            rung = self._last_rung(run)
            self._record(run, rung, Verdict.PROMOTED)
            run.status = Status.RUNNING
            self.judge(run, run.judgments[rung.level].score, True)  # it may have crossed further rungs
            if run.status is Status.RUNNING:
                self.end(run, Status.PAUSED)
                self._promoted.append(run)
        going_on = {run.id for run in survivors}
        for run in arrived:
            if run.id not in going_on:
                self._record(run, self._last_rung(run), Verdict.STOPPED)
                self.end(run, Status.STOPPED)

    def _apply_rule(self, run: Run, rung: Rung, resumable: bool) -> Verdict:
        if self.round_size <= 1 and not self.expects_trials:
            self._alone.add(run.id)
        if run.id in self._alone:
            self._halving = True
            return Verdict.PROMOTED
        self.end(run, Status.PAUSED)
        self._arrived.append(run)
        return Verdict.PAUSED

    def _affords(self, run: Run, ahead: int = 0) -> bool:
        """Whether a promoted trial can reach its next rung, and then the end."""
        target = self.ladders[run.bracket].rungs[self._step(run, ahead)]
        again = target if target < self.max_resource and not run.start else 0
        return self.budget.left >= self.max_resource - run.start + again

    def _sends_alone(self, run: Run) -> bool:
        """Where the round was priced too low, its leader skips the barriers, so that the search has a winner."""
        if self.completed or self.budget.targets or self._arrived:
            return False
        self._alone.add(run.id)
        return self.budget.left + self.budget.allowance >= self.max_resource - run.start

    def _merit(self, run: Run) -> tuple[float, float, int]:
        rung = self._last_rung(run)
        return -rung.level, rung.entries[run.id][0], run.id

    def _step(self, run: Run, ahead: int) -> int:
        return -1 if run.id in self._alone else super()._step(run, ahead)

    def _wait(self, run: Run, rung: Rung) -> None:
        (self._promoted if run.judgments[rung.level].verdict in PASSING else self._arrived).append(run)

    def _find_alone(self, live: list[Run]) -> None:
        sizes = Counter(run.bracket for run in live)
        self._alone = {run.id for run in live if self._halving and sizes[run.bracket] == 1}

    def _next_round(self) -> None:
        self.round_size, self._halving, self._claimed_before = 0, False, self.budget.claimed
        self.round += 1
        self._cohorts.clear()

    def _round_price(self, cohorts: Counter[int]) -> float:
        return sum(self._price(self.ladders[bracket], size) for bracket, size in cohorts.items())

    def _price(self, ladder: Ladder, size: int) -> float:
        """The resource that a cohort of this size takes from start to end."""
        step = self.report_step
        levels = [math.ceil(level / step * REACH) * step if step else level for level in ladder.rungs]
        total: float = size * levels[0]
        for low, high in pairwise(levels):
            size = max(1, quota(size, ladder.eta))
            total += size * ((levels[-1] if size == 1 else high) - (low if self.resumable else 0))
            if size == 1:
                break
        return total
