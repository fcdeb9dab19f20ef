"""The rung table: who is among the best 1/eta, without sorting."""

import heapq
from collections.abc import Container

from brackets.ladder import quota

# (loss, arrival, trial). A loss is a score turned so that lower is better; the earlier report wins a tie.
Entry = tuple[float, int, int]


class Rung:
    """The scores taken at one resource, split into the best `max(1, floor(n / eta))` and the rest."""

    def __init__(self, level: float, eta: float, keep_ties: bool) -> None:
        self.level = level
        self.eta = eta
        self.entries: dict[int, Entry] = {}
        self._keep_ties = keep_ties
        self._best: list[Entry] = []  # negated, so that the worst of the best is on top
        self._rest: list[Entry] = []
        self._waiting: list[Entry] = []

    def __len__(self) -> int:
        return len(self.entries)

    def add(self, trial: int, loss: float) -> None:
        """Record a trial's loss."""
        arrival = len(self.entries)
        self.entries[trial] = (loss, arrival, trial)
        heapq.heappush(self._rest, _negated(heapq.heappushpop(self._best, (-loss, -arrival, trial))))
        if len(self._best) < max(1, quota(arrival + 1, self.eta)):
            heapq.heappush(self._best, _negated(heapq.heappop(self._rest)))

    def leads(self, trial: int) -> bool:
        """Whether the trial is among the best `max(1, floor(n / eta))`."""
        entry, cutoff = self.entries[trial], _negated(self._best[0])
        return entry[0] <= cutoff[0] if self._keep_ties else entry <= cutoff

    def wait(self, trial: int) -> None:
        """Let a paused trial wait here for promotion."""
        heapq.heappush(self._waiting, self.entries[trial])

    def first_waiting(self) -> int | None:
        """The best trial that waits here."""
        return self._waiting[0][2] if self._waiting else None

    def withdraw(self, trials: Container[int]) -> None:
        """Let these trials wait no longer."""
        self._waiting = sorted(entry for entry in self._waiting if entry[2] not in trials)

    def release(self) -> int:
        """Take the best waiting trial away."""
        return heapq.heappop(self._waiting)[2]


def _negated(entry: Entry) -> Entry:
    return -entry[0], -entry[1], entry[2]
