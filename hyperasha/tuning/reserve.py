"""How a search's limits are divided between searching and retraining."""

import math
from collections.abc import Collection
from dataclasses import replace

from brackets import Status
from brackets.ladder import REACH
from brackets.race import Race
from hyperasha.records import Phase
from hyperasha.state.definition import Limits
from hyperasha.state.entries import Entry, Finals
from hyperasha.state.history import History

SLOWDOWN = 1.1  # how much longer a training may take on another seed


class Plan:
    """Keeps back the resource and the time that the end of a search needs."""

    def __init__(self, history: History, limits: Limits) -> None:
        self._history = history
        self._limits = limits
        self._budget = limits.budget or math.inf
        self._max_resource: float = history.header["max_resource"]
        self._retrained = sum(entry.resource for entry in history.entries if entry.phase is not Phase.SEARCH)
        self._furthest = max((entry.resource for entry in history.entries), default=0)
        self._leader: Entry | None = None
        self.workers = 1  # the most jobs that have run at once

    def note(self, entry: Entry | None, leader: Entry | None) -> None:
        """Take note of a run that has left its worker, and of who leads the search now."""
        self._furthest = max(self._furthest, entry.resource if entry else 0)
        self._leader = leader

    @property
    def price(self) -> float:
        """The resource of a full training, which is above `max_resource` if the last report lands past it."""
        step = self._history.first_report
        if self._furthest >= self._max_resource * REACH or not step:
            return max(self._max_resource, self._furthest)
        return max(self._max_resource, math.ceil(self._max_resource * REACH / step) * step * REACH)

    def search_budget(self) -> float:
        """The resource that the search itself may use. It always covers a winner."""
        whole, race, retrain = self._budget - self._retrained, self._race(), self._limits.retrain
        if race is None or retrain is None:
            return whole
        # Where reports land past their rungs, the search overdraws its share by up to one a worker.
        overdraft = self.workers * self._history.longest_step if self.price * REACH > self._max_resource else 0
        return max(whole - (race.runs + retrain.test_seeds) * self.price - overdraft, min(whole, self.price))

    def affords(self, finals: Finals, phase: Phase, running: Collection[Entry], time: float) -> bool:
        """Whether one more run fits the limits. One of the race must leave room for the test seeds."""
        history, later = self._history, finals.test_seeds if phase is Phase.RETRAIN else 0
        if later and self._limits.timeout:
            seconds = self._training_seconds(*(history.entries[trial] for trial in finals.runs))
            if time + (1 + math.ceil(later / self.workers)) * seconds * SLOWDOWN > self._limits.timeout:
                return False
        needed = self._max_resource + sum(self._max_resource - run.resource for run in running) + later * self.price
        return (history.used + needed) * REACH <= self._budget + history.overdraft(busy=len(running) + 1)

    def closing(self, time: float) -> bool:
        """Whether the time left is needed to finish the leaders and retrain them."""
        timeout = self._limits.timeout
        if timeout is None or time < timeout / 3:
            return False
        race, retrain = self._race(), self._limits.retrain
        trainings = 1.5  # in sequence: a trial that starts now, and a late promotion after it
        if race and retrain:
            heats = 1 if race.fixed else math.ceil(math.log2(race.top))
            trainings += race.runs / self.workers + heats + math.ceil(retrain.test_seeds / self.workers)
        elif time < timeout / 2:
            return False
        return time + trainings * self._training_seconds(self._leader if retrain else None) > timeout

    def final_race(self) -> Race | None:
        """The race to run now that the search is over. It gains whatever the search left unused."""
        race, retrain = self._race(), self._limits.retrain
        if race is None or retrain is None or race.fixed or self._limits.budget is None:
            return race
        left = int((self._budget - self._history.used) / self.price / REACH) - retrain.test_seeds
        return replace(race, runs=max(race.runs, min(left, 2 * race.runs)))

    def _race(self) -> Race | None:
        if self._limits.retrain is None:
            return None
        trainings = (self._budget - self._history.reopened_at) / self.price
        if self._limits.timeout and (seconds := self._training_seconds(self._leader)):
            trainings = min(trainings, self._limits.timeout * self.workers / seconds)
        return self._limits.retrain.race(trainings)

    def _training_seconds(self, *trials: Entry | None) -> float:
        """How long a full training takes: on average, or for the slowest of these, since good often means large."""
        history = self._history
        usual = history.busy / history.used * self._max_resource if history.used else 0.0
        return max([usual, *(trial.seconds for trial in trials if trial and trial.status is Status.COMPLETED)])


def check_affordable(limits: Limits, max_resource: float, used: float = 0) -> None:
    """Raise unless the budget covers retraining, after one search trial or after what is `used`."""
    if limits.retrain is None or limits.budget is None:
        return
    runs = limits.retrain.race((limits.budget - used) / max_resource).runs + limits.retrain.test_seeds
    needed = max(used, max_resource) + runs * max_resource
    if limits.budget < needed * REACH:
        before = f"the {used} already used" if used else "one for the search"
        raise ValueError(
            f"budget={limits.budget} is too small for retrain={limits.retrain}: {runs} trainings of "
            f"max_resource={max_resource} and {before} need a budget of at least {needed} "
            "(budget counts resource, not trials)"
        )
