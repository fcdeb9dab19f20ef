"""Asynchronous successive halving in several brackets at once. `endgame` says what the budget can still pay for."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from brackets.allocation import Allocator
from brackets.endgame import Budget, Endgame
from brackets.ladder import Ladder, reached
from brackets.learning import learn
from brackets.lessons import Lesson
from brackets.promotion import is_promotable, pause_rule, stop_rule
from brackets.rung import Rung
from brackets.schedule import Schedule
from brackets.standings import Rule, Standings
from brackets.trials import (
    COMPLETED,
    HALTING,
    PASSING,
    PAUSED,
    RUNNING,
    STOPPED,
    Judgment,
    NewTrial,
    Resume,
    Ruling,
    Scored,
    Step,
    Trial,
    Verdict,
    latest_report,
    rejudged,
)

# A trial that is halted waits instead of stopping, if it can resume.
_STATUS_AFTER = dict.fromkeys(HALTING, STOPPED) | {Verdict.COMPLETED: COMPLETED}


class AshaManager:
    """A `Manager` that judges each report as it comes, so that no worker ever waits for another."""

    def __init__(self, schedule: Schedule, ladders: Sequence[Ladder], first_report: float) -> None:
        self.standings = Standings(ladders, schedule)
        self.allocator = Allocator(schedule, self.standings)
        self._endgame = Endgame(self.standings)
        self._schedule = schedule
        self._provisional = schedule.needs_first_report and not first_report

    # What a free worker does

    def next_step(self, budget: Budget) -> Step | None:
        """Promote a paused trial; else start a new one; else send a leader on, so that it finishes."""
        if trial := self._promotable(budget):
            return self._send_on(trial, Verdict.PROMOTED, budget)
        has_room = budget.new_trials and self._endgame.has_room_for_new_trial(budget)
        if has_room and not budget.fits_spare_time:
            return NewTrial(self._bracket_for_new_trial(budget))
        affordable = (trial for trial in self._endgame.wildcards(budget) if self._affords_promotion(trial, budget))
        if trial := next(affordable, None) or self._endgame.second_chance(budget):
            return self._send_on(trial, Verdict.WILDCARD, budget)
        if has_room and (fits := budget.fits_spare_time):
            if fits(None):
                return NewTrial(self.allocator.most_aggressive)
            if (trial := self._endgame.runner_up(fits)) and self._affords_promotion(trial, budget):
                return self._send_on(trial, Verdict.WILDCARD, budget)
        return None

    def control(self, trial: Trial, budget: Budget) -> Step | None:
        affordable = self._endgame.unclaimed(budget) >= self.standings.max_resource - trial.start
        return self._send_on(trial, Verdict.CONTROL, budget) if affordable else None

    def _promotable(self, budget: Budget) -> Trial | None:
        """The best promotable trial of the highest rung."""
        for rung in self.standings.top_down:
            first = rung.first_in_line()
            if first is not None and not self._endgame.has_time(first, budget):  # a slow trial must not block the line
                first = next((trial for trial in rung.line() if self._endgame.has_time(trial, budget)), None)
            if first is not None and is_promotable(rung, first):
                trial = self.standings.trials[first]
                if self._affords_promotion(trial, budget):
                    return trial
        return None

    def _affords_promotion(self, trial: Trial, budget: Budget) -> bool:
        target = self.standings.target(trial.bracket, len(trial.judgments))
        return self._endgame.affords(trial.id, trial.resource, target, budget)

    def _send_on(self, trial: Trial, verdict: Verdict, budget: Budget) -> Step:
        """Let a trial pass its rung. If its last report crossed the next one too, it may halt there at once."""
        ruling = self._climb(trial, latest_report(trial), [rejudged(trial, verdict)], budget)
        if ruling.status is RUNNING:
            return Resume(trial.id, trial.start, ruling.judgments)
        return [ruling]

    def _bracket_for_new_trial(self, budget: Budget) -> int:
        standings = self.standings
        # Until the first report fixes the ladders, any grace period but the shortest may turn out a full training long.
        if (
            self._provisional
            and self._endgame.unclaimed(budget) < (len(standings.targets) + 1) * standings.max_resource
        ):
            return 0
        bracket = self.allocator.pick()
        if standings.trials and not self._endgame.affords(None, 0, standings.target(bracket, 0), budget):
            return self.allocator.most_aggressive
        return bracket

    # What a report does

    def is_due(self, trial: int, resource: float) -> bool:
        standings = self.standings
        return resource >= standings.due[trial] or (trial in standings.unopposed and bool(self._filled_since(trial)))

    def judge(self, trial: Trial, report: Scored, budget: Budget) -> Ruling:
        judgments: list[Judgment] = []
        if trial.id in self.standings.unopposed and not reached(report.resource, self.standings.max_resource):
            for rung in self._filled_since(trial.id):
                verdict = Verdict.PROMOTED if rung.leads(trial.id) else self._stop_unless_last(trial, report, budget)
                judgments.append(replace(trial.judgments[rung.level], verdict=verdict))
                if verdict is Verdict.STOPPED:
                    return Ruling(trial.id, STOPPED, judgments)
        return self._climb(trial, report, judgments, budget)

    def _climb(self, trial: Trial, report: Scored, judgments: list[Judgment], budget: Budget) -> Ruling:
        pausing = report.resumable and self._schedule.promotion == "auto"
        rule: Rule = pause_rule if pausing else stop_rule
        if trial.id in self.standings.controls or (judgments and judgments[0].verdict is Verdict.CONTROL):
            rule = _control_rule
        elif budget.limit < math.inf or budget.finishes_in_time:
            rule = partial(self._within_budget, rule, trial, report, budget)
        judgments += self.standings.climb(trial, report, rule)
        status = _STATUS_AFTER.get(judgments[-1].verdict, RUNNING) if judgments else RUNNING
        return Ruling(trial.id, PAUSED if pausing and status is STOPPED else status, judgments)

    def _within_budget(
        self, rule: Rule, trial: Trial, report: Scored, budget: Budget, rung: Rung, key: float
    ) -> Verdict:
        """A rule's verdict, unless the end of the budget or of the time overrules it."""
        verdict = rule(rung, key)
        if verdict is Verdict.STOPPED:
            verdict = self._stop_unless_last(trial, report, budget)
        if verdict not in PASSING:
            return verdict
        target = self.standings.target(trial.bracket, self.standings.paths[trial.bracket].index(rung) + 1)
        affordable = self._endgame.affords(trial.id, report.resource, target, budget)
        return verdict if affordable and self._endgame.has_time(trial.id, budget) else Verdict.UNAFFORDABLE

    def _stop_unless_last(self, trial: Trial, report: Scored, budget: Budget) -> Verdict:
        return Verdict.WILDCARD if self._endgame.is_last_hope(trial.id, report.resource, budget) else Verdict.STOPPED

    def _filled_since(self, trial: int) -> list[Rung]:
        """The rungs that a trial passed unopposed, and that now have enough rivals to judge it."""
        return [rung for rung in self.standings.unopposed[trial] if len(rung.entries) >= rung.min_size]

    # The rest of the protocol

    def follow(self, trials: Sequence[Trial], judgments: Sequence[Judgment]) -> None:
        self.standings.follow(trials, judgments)

    def learn(self, known: int) -> tuple[int, list[Lesson]] | None:
        return learn(self.standings, known, self._schedule.learns_eta)

    def go_by(self, lessons: Iterable[Lesson]) -> None:
        self.standings.go_by(lessons)
        self.allocator.follow_lessons()

    def backlog(self) -> float:
        return 0

    def furthest_from_promotion(self, keep: int) -> list[int]:
        places = sorted((place, trial) for rung in self.standings.top_down for place, trial in enumerate(rung.line()))
        return [trial for _, trial in places[keep:]]


def _control_rule(rung: Rung, key: float) -> Verdict:
    return Verdict.CONTROL
