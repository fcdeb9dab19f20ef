"""The rung table: who is among the best 1/eta, without sorting."""

import heapq
import math
from collections.abc import Iterator

from brackets.ladder import REACH, quota
from brackets.trials import HALTING, Verdict

# (key, arrival, trial). A lower key is better, and the earlier report wins a tie.
Entry = tuple[float, int, int]


class Rung:
    """The keys taken at one resource, split into the best `max(1, floor(n / eta))` and the rest."""

    def __init__(self, level: float, eta: float, ties: str, min_size: int | None = None) -> None:
        self.level = level
        self.due = level * REACH  # the resource from which a report has reached it
        self.eta = eta
        self.min_size = min_size or math.ceil(eta)  # the keys that it needs before it stops a trial
        self.entries: dict[int, Entry] = {}
        self.worst = -math.inf  # the highest key
        self._ties = ties
        self._best: list[Entry] = []  # negated, so that the worst of the best is on top of the heap
        self._rest: list[Entry] = []
        self._places_for_newcomer = 1  # how many will be among the best after the next arrival
        self._exempt = 0
        self._halted: set[int] = set()
        self._waiting: set[int] = set()
        self._line: list[Entry] = []  # a heap of those that wait; one that has left is dropped when it comes to the top

    def note(self, trial: int, key: float, verdict: Verdict) -> None:
        """Take in a judgment. A trial's first one at this rung enters it in the table."""
        if trial not in self.entries:
            arrival = len(self.entries)
            entry = self.entries[trial] = (key, arrival, trial)
            if self._best and key >= -self._best[0][0]:
                heapq.heappush(self._rest, entry)
            else:
                heapq.heappush(self._rest, _negated(heapq.heappushpop(self._best, _negated(entry))))
            if len(self._best) < self._places_for_newcomer:
                heapq.heappush(self._best, _negated(heapq.heappop(self._rest)))
            self._places_for_newcomer = quota(arrival + 2, self.eta) or 1
            if key > self.worst:
                self.worst = key
            self._exempt += verdict is Verdict.EXEMPT
        if verdict in HALTING:
            self._halted.add(trial)
        else:
            self._halted.discard(trial)

    def leads(self, trial: int) -> bool:
        """Whether a trial in the table is among the best."""
        entry, cutoff = self.entries[trial], _negated(self._best[0])
        return entry[0] <= cutoff[0] if self._ties == "keep" else entry <= cutoff

    def would_lead(self, key: float) -> bool:
        """Whether a trial that arrives now with this key will be among the best."""
        if len(self._best) == self._places_for_newcomer:
            to_beat = -self._best[0][0]
        elif self._rest:
            to_beat = self._rest[0][0]
        else:
            return True
        return key <= to_beat if self._ties == "keep" else key < to_beat

    def has_place_for_tie(self, key: float) -> bool:
        """Whether a newcomer ties with the worst of the best, while fewer than 1/eta have passed.

        Where many scores are equal, as at a cap on the return, the places among the best fall to early trials
        that were stopped long ago and can't use them. Without this, no later trial would ever pass.
        """
        if self._ties != "share" or key != -self._best[0][0]:
            return False
        judged = len(self.entries) - self._exempt
        return judged - len(self._halted) < quota(judged + 1, self.eta)

    # The line of paused trials

    def join_line(self, trial: int) -> None:
        """Let a paused trial wait here for promotion."""
        self._waiting.add(trial)
        heapq.heappush(self._line, self.entries[trial])

    def leave_line(self, trial: int) -> None:
        """Take a trial out of the line."""
        self._waiting.remove(trial)
        while self._line and self._line[0][2] not in self._waiting:
            heapq.heappop(self._line)

    def first_in_line(self) -> int | None:
        """The best trial that waits here."""
        return self._line[0][2] if self._line else None

    def line(self) -> Iterator[int]:
        """The trials that wait here, best first. It walks the heap, so reading only the first few is cheap."""
        frontier = [(self._line[0], 0)] if self._line else []
        seen: set[int] = set()  # a trial that has left and joined again stands in the heap twice
        while frontier and len(seen) < len(self._waiting):
            (_, _, trial), place = heapq.heappop(frontier)
            if trial in self._waiting and trial not in seen:
                seen.add(trial)
                yield trial
            for child in range(2 * place + 1, min(2 * place + 3, len(self._line))):
                heapq.heappush(frontier, (self._line[child], child))


def _negated(entry: Entry) -> Entry:
    return -entry[0], -entry[1], entry[2]
