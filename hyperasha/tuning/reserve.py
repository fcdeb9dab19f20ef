"""How a search's limits are divided between searching and retraining."""

import math
from collections.abc import Iterable
from dataclasses import replace

from brackets import Across, Retrain, Status
from brackets.ladder import REACH, reached
from brackets.race import Race
from hyperasha.records import Limits, Phase
from hyperasha.samplers.base import TimeLeft
from hyperasha.state.ranking import Leader, is_penalty
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState

SLOWDOWN = 1.1  # how much longer a training may take on another seed
LAST_TRIAL = 1.5  # trainings in a row: a trial that starts now, and a late promotion after it
# One configuration may be deterministic and another not. So the last leader must repeat its curve too, or face the
# one that did.
CONFIRMATION = Race(2, 2, fixed=False)


class Reserve:
    """Keeps back the resource and the time that the end of a search needs. It only reads the ledger."""

    def __init__(self, state: SearchState, leader: Leader) -> None:
        self._state, self._ledger, self._leader = state, state.ledger, leader
        self._max_resource = state.definition.max_resource
        self._tasks = len(state.across.names)  # a retraining on one seed has a run for each

    # Resource

    @property
    def price(self) -> float:
        """The resource of a full training, which is above `max_resource` if the last report lands past it."""
        step, furthest = self._state.first_report, self._ledger.furthest
        if reached(furthest, self._max_resource) or not step:
            return max(self._max_resource, furthest)
        return max(self._max_resource, math.ceil(self._max_resource * REACH / step) * step * REACH)

    def search_budget(self) -> float:
        """The resource that the search itself may use. It always covers a winner."""
        ledger, limits = self._ledger, self._ledger.limits
        if limits.budget is None:
            return math.inf
        whole = limits.budget - ledger.settled[Phase.RETRAIN] - ledger.settled[Phase.TEST]
        if limits.retrain is None:
            return whole
        price, runs = self.price, self._next_race(limits.retrain).runs + limits.retrain.test_runs
        # Where reports land past their rungs, the search overdraws its share.
        overdrawn = 0 if reached(self._max_resource, price) else ledger.one_report_per_worker(except_for=0)
        return max(whole - runs * self._tasks * price - overdrawn, min(whole, price * self._state.across.runs))

    def final_race(self, retrain: Retrain) -> Race:
        """The race to run now that the search is over. It gains whatever the search left unused."""
        race, budget = self._race(retrain, self._ledger.used_at_reopening), self._ledger.limits.budget
        if race.fixed or budget is None:
            return race
        unused = int((budget - self._ledger.used) / self.price / self._tasks / REACH) - retrain.test_runs
        return replace(race, runs=max(race.runs, min(unused, 2 * race.runs)))

    def reason_to_stop(self) -> str | None:
        """Why `stop` ends the search now, if it does."""
        stop, leader, state = self._ledger.limits.stop, self._leader.run, self._state
        if not (stop and leader and leader.status is Status.COMPLETED and leader.score is not None) or is_penalty(
            state, leader
        ):
            return None
        since = self._ledger.used - max(leader.used_after, self._ledger.used_at_reopening)
        return stop.reason(state.sign, leader.score, since / self._max_resource / state.price)

    def race_is_needless(self) -> bool:
        """Whether the race in hand can end, since its leader scores the same on every seed."""
        retraining, retrain = self._state.retraining, self._ledger.limits_in_force.retrain
        return bool(retraining and retraining.was_called_off and retrain and retrain.sizes_itself)

    def affords_run(self, phase: Phase, now: float) -> bool:
        """Whether one more retraining or test run fits the limits. The race must leave room for the test seeds."""
        state, ledger, limits = self._state, self._ledger, self._ledger.limits_in_force
        assert state.retraining
        tests = 0
        if phase is Phase.RETRAIN:  # the race's leader may have had its test seeds in an earlier call
            tests = state.retraining.tests_owed(state.retraining.entrants[0])
        if tests and limits.timeout:
            seconds = self._training_seconds(state.runs[trial] for trial in state.retraining.entrants)
            if now + (self._turns(1) + self._turns(tests)) * seconds * SLOWDOWN > limits.timeout:
                return False
        if limits.budget is None:
            return True
        running = ledger.on_worker.values()
        needed = self._tasks * (self._max_resource + tests * self.price)
        needed += sum(self._max_resource - run.resource for run in running)
        return reached(limits.budget + ledger.one_report_per_worker(except_for=len(running) + 1), ledger.used + needed)

    def _next_race(self, retrain: Retrain) -> Race:
        """The race that would follow more searching. What an earlier retraining has spent can't pay for it."""
        return self._race(retrain, self._ledger.used if self._state.retraining else self._ledger.used_at_reopening)

    def _race(self, retrain: Retrain, spent: float) -> Race:
        limits = self._ledger.limits
        if (
            retrain.sizes_itself
            and (earlier := self._state.retraining or self._state.earlier_retraining)
            and earlier.was_called_off
        ):
            return CONFIRMATION
        trainings = ((limits.budget or math.inf) - spent) / self.price
        if limits.timeout and (seconds := self._training_seconds([self._leader.run])):
            trainings = min(trainings, limits.timeout * self._ledger.workers / seconds)
        return retrain.race(trainings / self._tasks)

    # Time

    def _turns(self, seeds: float) -> int:
        """How many trainings in a row it takes to retrain on this many seeds."""
        return math.ceil(seeds * self._tasks / self._ledger.workers)

    @property
    def _turns_of_trial(self) -> int:
        """The same for one trial of the search. Its further runs wait for its first."""
        return 1 + math.ceil((self._state.across.runs - 1) / self._ledger.workers)

    def is_closing(self, now: float, waiting: Iterable[Run], backlog: float) -> bool:
        """Whether the time left is needed to finish the leaders and retrain them.

        `waiting` are the paused trials that are first in line, and `backlog` is the resource that a barrier owes.
        """
        ledger = self._ledger
        now += backlog / self._max_resource * self._training_seconds([]) / ledger.workers
        if now < self._searches_until():
            return False
        needed = LAST_TRIAL * self._training_seconds([self._leader.run, *waiting, *ledger.on_worker.values()])
        return now + needed * self._turns_of_trial > self._end_of_search()

    def fits_spare_time(self, now: float, trial: int | None) -> bool:
        """Whether a trial that is no leader, or with None a new one, can finish before the retraining must begin."""
        run = None if trial is None else self._state.runs[trial]
        seconds = self._seconds_for(run, self._max_resource - run.resource) if run else self._training_seconds([])
        return now + SLOWDOWN * seconds * self._turns_of_trial <= self._end_of_search()

    def time_left(self, now: float) -> TimeLeft | None:
        """What a sampler needs to weigh costs. A timeout that is only a safety net must not make proposals vary."""
        ledger, limits = self._ledger, self._ledger.limits
        if not limits.timeout:
            return None
        spent = max(ledger.used / (limits.budget or math.inf), len(self._state.trials) / (limits.n_trials or math.inf))
        if spent and now / limits.timeout < max(2 * spent, 0.05):
            return None
        left, runs = max(0, self._end_of_search() - now), self._state.runs
        return TimeLeft(
            left, left / (left + now or 1), lambda trial: self._seconds_for(runs[trial], self._max_resource)
        )

    def _seconds_for(self, run: Run, resource: float) -> float:
        """A rough figure even where the pace is not known yet: that of all its reports, with the time to set up."""
        if not run.values or not run.resource:
            return self._training_seconds([]) * resource / self._max_resource
        return run.seconds_for(resource) or sum(run.durations) * resource / run.resource

    def _end_of_search(self) -> float:
        """When the retraining must begin."""
        timeout, retrain = self._ledger.limits.timeout or math.inf, self._ledger.limits.retrain
        if not retrain:
            return timeout
        race = self._next_race(retrain)
        heats = 1 if race.fixed else math.ceil(math.log2(race.top))
        racing = heats * self._turns(race.runs / (heats or 1))
        testing = self._turns(retrain.test_runs)
        earlier = self._state.retraining or self._state.earlier_retraining
        retrained = earlier.all_runs() if earlier else []
        return timeout - (racing + testing) * self._training_seconds([self._leader.run, *retrained])

    def _searches_until(self) -> float:
        """However slow the trials are, the search gets a part of the time, and the race makes do with the rest."""
        ledger, retraining = self._ledger, self._state.retraining
        timeout, retrain = ledger.limits.timeout or math.inf, ledger.limits.retrain
        if retraining:  # it must not give way to one that is cut shorter, or that has no time for its test seeds
            tests = self._turns(retraining.test_seeds * (1 + len(retraining.baselines)))
            needed = (LAST_TRIAL * self._turns_of_trial + tests) * self._training_seconds(
                [self._leader.run, *retraining.all_runs()]
            )
            return timeout - needed if retraining.race.runs and not any(retraining.runs.values()) else 0
        earlier = self._state.earlier_retraining
        if earlier and any(earlier.runs.values()):
            return 0
        return ledger.time_at_reopening + (timeout - ledger.time_at_reopening) / (3 if retrain else 2)

    def finishes_in_time(self, run: Run, now: float) -> bool:
        """Whether a trial can be trained to the end before the timeout, as far as its pace is known."""
        seconds = run.seconds_for(self._max_resource - run.resource) or 0
        return now + seconds * self._turns_of_trial <= (self._ledger.limits.timeout or math.inf)

    def _training_seconds(self, trials: Iterable[Run | None]) -> float:
        """How long a full training takes: on average, or for the slowest of these, since good often means large."""
        ledger = self._ledger
        usual = ledger.busy / ledger.used * self._max_resource if ledger.used else 0.0
        own = (
            (run.seconds or sum(run.durations))
            if run.status is Status.COMPLETED
            else run.seconds_for(self._max_resource) or 0
            for run in trials
            if run
        )
        return max([usual, *own])


def check_affordable(
    limits: Limits, max_resource: float, across: Across, used: float = 0, runs: int | None = None
) -> None:
    """Raise unless the budget covers retraining, or this many `runs` of it, after one trial or after what is `used`."""
    retrain, tasks = limits.retrain, len(across.names)
    if limits.budget is None or runs == 0 or (retrain is None and across.runs == 1):
        return
    if runs is None:
        runs = retrain.race((limits.budget - used) / max_resource / tasks).runs + retrain.test_runs if retrain else 0
    needed = max(used, across.runs * max_resource) + runs * tasks * max_resource
    if reached(limits.budget, needed) or (used and not runs):
        return
    winner = "one" if across.runs == 1 else across.runs
    cost = f"across: the winner's {winner} trainings of max_resource={max_resource}"
    if retrain:
        before = f"the {used} already used" if used else f"{winner} for the search"
        cost = f"retrain={retrain}: {runs * tasks} trainings of max_resource={max_resource} and {before}"
    raise ValueError(
        f"budget={limits.budget} is too small for {cost} need a budget of at least {needed} "
        "(budget counts resource, not trials)"
    )
