"""The rung table: who is among the best 1/eta, without sorting."""

import heapq
import math
from collections.abc import Iterable, Iterator

from brackets.ladder import REACH
from brackets.lessons import USUAL_AGREEMENT, Lesson
from brackets.trials import HALTING, Verdict

# (key, arrival, trial). A lower key is better, and the earlier report wins a tie.
Entry = tuple[float, int, int]
_EXEMPT = Verdict.EXEMPT


class Rung:
    """The keys taken at one resource, split into the best, who have its `places` or at least one, and the rest."""

    def __init__(self, level: float, eta: float, ties: str, min_size: int | None = None) -> None:
        self.level = level
        self.due = level * REACH  # the resource from which a report has reached it
        self.eta = eta
        self.min_size = min_size or math.ceil(eta)  # the keys that it needs before it stops a trial
        self.entries: dict[int, Entry] = {}
        self.worst = -math.inf  # the highest loss
        self.lesson = Lesson(0, level)
        self.prior = USUAL_AGREEMENT, 1.0  # the agreement and the weight of a trend to expect, before any evidence
        self.trends: dict[int, tuple[float, float]] = {}  # the loss and trend of each trial whose key is a forecast
        self.failed: set[int] = set()  # the trials in the table that have failed since
        self._ties = ties
        self._best: list[Entry] = []  # negated, so that the worst of the best is on top of the heap
        self._rest: list[Entry] = []
        self._places_for_newcomer = 1  # how many will be among the best after the next arrival
        self._exempt = 0
        self._halted: set[int] = set()
        self._waiting: set[int] = set()
        self._line: list[Entry] = []  # a heap of those that wait; one that has left is dropped when it comes to the top

    def note(self, trial: int, key: float, verdict: Verdict, basis: tuple[float, float] | None = None) -> None:
        """Take in a judgment. A trial's first one at this rung enters it in the table."""
        if trial not in self.entries:
            loss = key
            if basis:
                self.trends[trial], loss, key = basis, basis[0], self.lesson.forecast(*basis)
            arrival = len(self.entries)
            entry = self.entries[trial] = (key, arrival, trial)
            if self._best and key >= -self._best[0][0]:
                heapq.heappush(self._rest, entry)
            else:
                heapq.heappush(self._rest, _negated(heapq.heappushpop(self._best, _negated(entry))))
            if len(self._best) < self._places_for_newcomer:
                heapq.heappush(self._best, _negated(heapq.heappop(self._rest)))
            self._places_for_newcomer = self.places(arrival + 2) or 1
            if loss > self.worst:
                self.worst = loss
            self._exempt += verdict is _EXEMPT
        if verdict in HALTING:
            self._halted.add(trial)
        else:
            self._halted.discard(trial)

    def places(self, count: int) -> int:
        """How many pass of this many keys."""
        return self.lesson.places(count, self.eta)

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
        return judged - len(self._halted) < self.places(judged + 1)

    # Learning

    def losses(self) -> list[float]:
        """The keys without their trends."""
        return [self.trends.get(trial, entry)[0] for trial, entry in self.entries.items()]

    def keys_under(self, lesson: Lesson, trials: Iterable[int] | None = None) -> dict[int, float]:
        """The keys that these trials, or all in order of arrival, would have under a lesson."""
        entries, trends, forecast = self.entries, self.trends, lesson.forecast
        return {
            t: forecast(*trends[t]) if t in trends else entries[t][0] for t in (entries if trials is None else trials)
        }

    def go_by(self, lesson: Lesson) -> None:
        """Rank the whole table anew, so that old and new forecasts compare."""
        self.lesson, self.eta = lesson, lesson.eta or self.eta
        for trial, basis in self.trends.items():
            self.entries[trial] = lesson.forecast(*basis), self.entries[trial][1], trial
        ordered = sorted(self.entries.values())  # a sorted list is a heap
        places = self.places(len(ordered)) or 1
        self._best, self._rest = list(map(_negated, reversed(ordered[:places]))), ordered[places:]
        self._places_for_newcomer = self.places(len(ordered) + 1) or 1
        self._line = sorted(self.entries[trial] for trial in self._waiting)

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
