"""Synchronous Successive Halving and Hyperband: nothing is decided until a whole cohort has reported."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from brackets.allocation import Allocator, hyperband_counts
from brackets.endgame import Budget, Endgame
from brackets.ladder import REACH, Ladder, quota, reached
from brackets.lessons import Lesson
from brackets.promotion import sync_rule
from brackets.schedule import Schedule
from brackets.standings import Standings
from brackets.trials import (
    PASSING,
    Judgment,
    NewTrial,
    Resume,
    Ruling,
    Scored,
    Status,
    Step,
    Trial,
    Verdict,
    last_judgment,
    latest_report,
    rejudged,
)


@dataclass
class _Round:
    """One cohort per bracket. All cohorts meet at each barrier."""

    number: int
    cohorts: Counter[int] = field(default_factory=Counter)  # the number of trials, by bracket
    halving: bool = False  # it has passed its first barrier, and takes no more trials
    claims: dict[int, float] = field(default_factory=dict)  # by trial: the resource that it has used or is promised
    claimed: float = 0  # their sum
    promoted: defaultdict[tuple[int, float], set[int]] = field(default_factory=lambda: defaultdict(set))  # by rung


class SyncManager:
    """A `Manager` that runs rounds, and promotes only at barriers, so that timing decides nothing."""

    def __init__(self, schedule: Schedule, ladders: Sequence[Ladder], first_report: float, resumable: bool) -> None:
        self.standings = Standings(ladders, schedule)
        self.allocator = Allocator(schedule, self.standings)
        self._endgame = Endgame(self.standings)
        self._schedule = schedule
        self._full = self.standings.max_resource
        self._report_step, self._resumable = first_report, resumable  # these two price a round
        self._round_size = sum(hyperband_counts(ladders))
        self._round = _Round(0)
        self._arrived: dict[int, Trial] = {}  # paused at the barrier
        self._promoted: dict[int, Trial] = {}  # past the barrier, and waiting for a worker

    # What a free worker does

    def next_step(self, budget: Budget) -> Step | None:
        """Resume a promoted trial; else start a new one; else, once nothing runs, halve every cohort."""
        if self._promoted:
            return self._resume(min(self._promoted.values(), key=_merit), budget)
        round = self._round
        if round.cohorts and not (self.standings.targets or self._arrived or self._has_room(round, budget)):
            round = _Round(round.number + 1)
        if budget.new_trials and self._has_room(round, budget):
            bracket = self.allocator.pick()
            if self.standings.trials and not self._affords(0, self.standings.target(bracket, 0), budget):
                bracket = self.allocator.most_aggressive
            return NewTrial(bracket, round.number)
        if self.standings.targets:
            return None
        if self._arrived:
            return self._halve()
        trial = self._endgame.second_chance(budget)
        return None if trial is None else self._send_to_the_end(trial)

    def control(self, trial: Trial, budget: Budget) -> Step | None:
        return None  # when it would start depends on timing

    def _resume(self, trial: Trial, budget: Budget) -> Step:
        target = self._full if self._is_alone(trial) else self.standings.target(trial.bracket, len(trial.judgments))
        if self._affords(trial.start, target, budget):
            return Resume(trial.id, trial.start, [])
        # Where the round was priced too low, its leader skips the barriers, so that the search has a winner.
        left = self._endgame.unclaimed(budget) + self._endgame.winner_slack(budget)
        if self._endgame.owes_winner and not self._arrived and left >= self._full - trial.start:
            return self._send_to_the_end(trial)
        return [Ruling(trial.id, Status.STOPPED, [rejudged(trial, Verdict.UNAFFORDABLE)])]

    def _send_to_the_end(self, trial: Trial) -> Resume:
        return Resume(trial.id, trial.start, self._pass(trial, Verdict.WILDCARD, alone=True))

    def _affords(self, start: float, target: float, budget: Budget) -> bool:
        """Whether a trial can reach its next rung, and then the end. Without a checkpoint, it starts twice."""
        repeated = target if target < self._full and not start else 0
        return self._endgame.unclaimed(budget) >= self._full - start + repeated

    def _halve(self) -> list[Ruling]:
        # A trial that runs again after an excused failure can be a rung behind the rest of its bracket.
        cohorts: defaultdict[tuple[int, float], dict[int, float]] = defaultdict(dict)
        for trial in self._arrived.values():
            cohorts[trial.bracket, last_judgment(trial).rung][trial.id] = last_judgment(trial).key
        rulings = []
        for (bracket, _), keys in sorted(cohorts.items()):
            survivors = sync_rule(keys, self.standings.ladders[bracket].eta, self._schedule.ties == "keep")
            for trial in map(self._arrived.__getitem__, survivors):
                rulings.append(
                    Ruling(trial.id, Status.PAUSED, self._pass(trial, Verdict.PROMOTED, len(survivors) == 1))
                )
            for trial in map(self._arrived.__getitem__, sorted(keys.keys() - survivors)):
                rulings.append(Ruling(trial.id, Status.STOPPED, [rejudged(trial, Verdict.STOPPED)]))
        return rulings

    def _pass(self, trial: Trial, verdict: Verdict, alone: bool) -> list[Judgment]:
        """Let a trial pass its rung. If its last report crossed the next one too, it arrives there at once."""
        return [rejudged(trial, verdict), *self._climb(trial, latest_report(trial), alone)]

    # What a report does

    def is_due(self, trial: int, resource: float) -> bool:
        return resource >= self.standings.due[trial]

    def judge(self, trial: Trial, report: Scored, budget: Budget) -> Ruling:
        only_trial = self._round.cohorts.total() <= 1 and not (
            budget.new_trials and self._has_room(self._round, budget)
        )
        judgments = self._climb(trial, report, only_trial or self._is_alone(trial))
        status = Status.RUNNING
        if judgments and judgments[-1].verdict not in PASSING:
            status = Status.COMPLETED if reached(report.resource, self._full) else Status.PAUSED
        return Ruling(trial.id, status, judgments)

    def _climb(self, trial: Trial, report: Scored, alone: bool) -> list[Judgment]:
        report = replace(report, trend=0)  # it would need the weight and the bound that only learning gives
        return self.standings.climb(trial, report, lambda rung, key: Verdict.PROMOTED if alone else Verdict.PAUSED)

    def _is_alone(self, trial: Trial) -> bool:
        """The last of a cohort has nobody to wait for, and trains to the end without a break."""
        return any(
            judgment.verdict is Verdict.WILDCARD or self._round.promoted.get((trial.bracket, level)) == {trial.id}
            for level, judgment in trial.judgments.items()
        )

    # The size of a round

    def _has_room(self, round: _Round, budget: Budget) -> bool:
        """Whether a round can take one more trial, and the budget pay for all of it."""
        standings = self.standings
        if not standings.trials:
            return True
        if round.halving or round.cohorts.total() >= self._round_size:
            return False
        if self._schedule.needs_first_report and not self._report_step:
            return not standings.targets  # one trial at a time, until one has shown where the rungs lie
        bracket = self.allocator.pick()
        price = self._price(round.cohorts + Counter([bracket])) if round.cohorts else self._full
        needed = self._full
        if round.cohorts and not self._resumable:
            # Its first stretch comes on top of the winner's training, wherever it is routed.
            firsts = [standings.target(i, 0) for i in (bracket, *dict(self.allocator.routes))]
            needed += max(first if first < self._full else 0 for first in firsts)
        # The price is wrong where reports are uneven, so what is really left has the last word.
        unclaimed = self._endgame.unclaimed(budget)
        return price <= unclaimed + round.claimed and unclaimed >= needed

    def _price(self, cohorts: Counter[int]) -> float:
        """The resource that a round with these cohorts takes from start to end."""
        total: float = 0
        step = self._report_step
        for bracket, size in cohorts.items():
            ladder = self.standings.ladders[bracket]
            levels = [math.ceil(level / step * REACH) * step if step else level for level in ladder.rungs]
            total += size * levels[0]
            for low, high in pairwise(levels):
                size = max(1, quota(size, ladder.eta))
                total += size * ((levels[-1] if size == 1 else high) - (low if self._resumable else 0))
                if size == 1:
                    break
        return total

    # The rest of the protocol

    def follow(self, trials: Sequence[Trial], judgments: Sequence[Judgment]) -> None:
        standings = self.standings
        for trial in trials:
            if trial.id not in standings.trials:
                if trial.round > self._round.number:
                    self._round = _Round(trial.round)
                self._round.cohorts[trial.bracket] += 1
        round, changed = self._round, {trial.id: trial for trial in trials}
        for judgment in judgments:
            trial = changed[judgment.trial]
            if trial.round == round.number and judgment.verdict is Verdict.PROMOTED:
                round.halving = True
                round.promoted[trial.bracket, judgment.rung].add(trial.id)
        standings.follow(trials, judgments, {t.id for t in trials if t.status is Status.RUNNING and self._is_alone(t)})
        for trial in trials:
            self._arrived.pop(trial.id, None)
            self._promoted.pop(trial.id, None)
            if trial.status is Status.PAUSED:
                (self._promoted if last_judgment(trial).verdict in PASSING else self._arrived)[trial.id] = trial
            if trial.round == round.number:
                claim = standings.targets.get(trial.id, trial.resource)
                round.claimed += claim - round.claims.get(trial.id, 0)
                round.claims[trial.id] = claim

    def learn(self, known: int) -> tuple[int, list[Lesson]] | None:
        return None  # what has been seen by now depends on timing

    def go_by(self, lessons: Iterable[Lesson]) -> None:
        """It is given none."""

    def backlog(self) -> float:
        live = self.standings.targets or self._arrived or self._promoted
        return max(0, self._price(self._round.cohorts) - self._round.claimed) if live else 0

    def furthest_from_promotion(self, keep: int) -> list[int]:
        return []  # only one round waits, and its barrier stops most of it


def _merit(trial: Trial) -> tuple[float, float, int]:
    judgment = last_judgment(trial)
    return -judgment.rung, judgment.key, trial.id
