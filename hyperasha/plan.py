"""How a search's limits are divided between searching and retraining."""

import math
from dataclasses import replace

from brackets.ladder import REACH
from brackets.race import Race
from hyperasha.history import History
from hyperasha.records import Phase
from hyperasha.settings import Limits


class Plan:
    """Keeps back the resource and the time that the end of a search needs."""

    def __init__(self, history: History, limits: Limits) -> None:
        self._history = history
        self._limits = limits
        self._budget = limits.budget or math.inf
        self._max_resource: float = history.header["max_resource"]
        self._retrained = sum(entry.resource for entry in history.entries if entry.phase is not Phase.SEARCH)
        #: The resource of a full training, which is above `max_resource` if the last report lands past it.
        self.price = max([self._max_resource, *(entry.resource for entry in history.entries)])
        self.workers = 1  # the most jobs that have run at once

    def search_budget(self) -> float:
        """The resource that the search itself may use."""
        return self._budget - self._retrained - self._reserve(self._race()) * self.price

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
        return time + trainings * self._training_seconds() > timeout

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
        if self._limits.timeout and (seconds := self._training_seconds()):
            trainings = min(trainings, self._limits.timeout * self.workers / seconds)
        return self._limits.retrain.race(trainings)

    def _reserve(self, race: Race | None) -> int:
        return race.runs + self._limits.retrain.test_seeds if race and self._limits.retrain else 0

    def _training_seconds(self) -> float:
        history = self._history
        return history.busy / history.used * self._max_resource if history.used else 0.0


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
            f"max_resource={max_resource} and {before} need a budget of at least {needed}"
        )
