"""The end of a search: spend the last of the budget so that it ends with a fully trained winner.

Each running trial is promised the resource up to its next rung, so a step that is granted never overdraws.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from brackets.ladder import REACH, reached
from brackets.standings import Standings
from brackets.trials import Status, Trial, last_judgment

WIND_DOWN = 1.7  # full trainings at the end of a budget that go to paused leaders, not to new trials
PLENTY = 3  # full trainings; with this much left, any trial can go on


@dataclass(slots=True)
class Budget:
    """What the caller's ledger allows at one moment.

    Attributes
    ----------
    limit, settled
        The resource that the search may use, and what its trials that are not running have used.
    workers, longest_step
        The most trials that have run at once, and the most resource between two reports.
    new_trials
        False once the limit in trials is reached, or the space is used up.
    finishes_in_time
        Under a timeout: whether a trial, given by its id, can still be trained to the end.
    fits_spare_time
        Set once the time left is needed for the leaders. It says whether a worker that they leave idle has the time to
        finish another trial, or with None a new one.
    """

    limit: float = math.inf
    settled: float = 0
    workers: int = 1
    longest_step: float = 0
    new_trials: bool = True
    finishes_in_time: Callable[[int], bool] | None = None
    fits_spare_time: Callable[[int | None], bool] | None = None


class Endgame:
    """Says what the budget can still pay for. It decides nothing about who is best."""

    def __init__(self, standings: Standings) -> None:
        self._standings = standings
        self._full = standings.max_resource

    def unclaimed(self, budget: Budget) -> float:
        """The resource that is neither used nor promised."""
        return budget.limit / REACH - budget.settled - self._standings.promised

    def uncommitted(self, budget: Budget) -> float:
        """What is left once the running trials have had what they will probably need."""
        return self.unclaimed(budget) - self._standings.expected_beyond

    def winner_slack(self, budget: Budget, overshoot: float = 0) -> float:
        """How far the winner may overdraw.

        A report can land past its rung and use budget that nobody reserved. Allow one such overshoot per worker,
        so that the winner can still finish.
        """
        overshoot = max(overshoot, self._standings.overshoot)
        return max(overshoot * budget.workers, (budget.workers - 1) * budget.longest_step)

    def has_room_for_new_trial(self, budget: Budget) -> bool:
        """Whether a new trial could finish, and the leaders that wait have had their turn."""
        standings, uncommitted = self._standings, self.uncommitted(budget)
        if not standings.trials or uncommitted >= WIND_DOWN * self._full:
            return True
        return uncommitted >= self._full and not (standings.has_winner and standings.first_in_each_line())

    def affords(self, trial: int | None, start: float, target: float, budget: Budget) -> bool:
        """Whether a trial, or with None a new one, may go from `start` to `target`.

        It must be able to finish afterwards. Until the search has a winner, so must the furthest rival.
        """
        standings = self._standings
        unclaimed, overshoot = self._at_report(trial, start, budget)
        if unclaimed >= PLENTY * self._full:
            return True
        if not reached(budget.limit, self._full):
            return len(standings.trials) == 1  # nothing can finish, so the only trial goes as far as it can
        rival = self._full if standings.has_winner else self._furthest_rival(trial)
        to_finish = self._full - start
        if start >= rival:
            return unclaimed + self.winner_slack(budget, overshoot) >= to_finish
        return unclaimed - overshoot >= max(to_finish, target - start + self._full - rival)

    def has_time(self, trial: int, budget: Budget) -> bool:
        """Whether a trial can finish before the timeout. Until the search has a winner, each goes as far as it can."""
        return not (budget.finishes_in_time and self._standings.has_winner) or budget.finishes_in_time(trial)

    def is_last_hope(self, trial: int, resource: float, budget: Budget) -> bool:
        """Whether a trial must go on though its rung would stop it, since no other can be taken to the end."""
        if self._standings.has_winner or self.unclaimed(budget) >= PLENTY * self._full:
            return False
        rival = self._furthest_rival(trial)
        return rival < resource and self._at_report(trial, resource, budget)[0] < self._full - rival

    def wildcards(self, budget: Budget) -> Iterator[Trial]:
        """When no new trial can start: the paused trials to send on outside the rule, in order of preference."""
        standings = self._standings
        waiting = [
            (rung, standings.trials[first])
            for rung in standings.top_down
            if (first := next((trial for trial in rung.line() if self.has_time(trial, budget)), None)) is not None
        ]
        # A rung that nobody can still reach will never fill enough to promote its best.
        # Nor is there time to wait for that near a timeout.
        lowest_target = math.inf if budget.fits_spare_time else min(standings.targets.values(), default=math.inf)
        yield from (trial for rung, trial in waiting[::-1] if rung.level < lowest_target and rung.leads(trial.id))
        # Where only the budget is in the way of new trials, use up what is left of it.
        if budget.new_trials and not budget.fits_spare_time:
            yield from (trial for _, trial in waiting if self.uncommitted(budget) >= self._full - trial.resource)
        if self.owes_winner:
            yield from (trial for _, trial in waiting)

    def runner_up(self, fits: Callable[[int], bool]) -> Trial | None:
        """Near a timeout: the best paused trial of the highest rung that still fits."""
        lines = (rung.line() for rung in self._standings.top_down)
        return next((self._standings.trials[trial] for line in lines for trial in line if fits(trial)), None)

    @property
    def owes_winner(self) -> bool:
        """Whether no trial has completed, and none is on its way."""
        return not self._standings.has_winner and not self._standings.targets

    def second_chance(self, budget: Budget) -> Trial | None:
        """If every leader has failed, the best stopped trial, to train afresh."""
        if not self.owes_winner or self.unclaimed(budget) < self._full:
            return None
        stopped = [t for t in self._standings.trials.values() if t.status is Status.STOPPED and t.judgments]
        return min(stopped, key=lambda trial: (-trial.resource, last_judgment(trial).key, trial.id), default=None)

    def _at_report(self, trial: int | None, resource: float, budget: Budget) -> tuple[float, float]:
        """The unclaimed resource and the overshoot, once a running trial's promise is replaced by its report."""
        target = resource if trial is None else self._standings.targets.get(trial, resource)
        return self.unclaimed(budget) + target - resource, max(self._standings.overshoot, resource - target)

    def _furthest_rival(self, trial: int | None) -> float:
        """How far any other live trial has come, or has been promised to come."""
        running = [target for other, target in self._standings.targets.items() if other != trial]
        paused = [other.resource for _, other in self._standings.first_in_each_line() if other.id != trial]
        return max(running + paused, default=0)
