"""Everything that has happened in a search. Each change writes its event, which docs/run-folder.md describes.

A live search and a loaded one go through the same methods: `replay` calls them with no journal attached.
"""

import heapq
import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

from brackets import Judgment, Last, Status
from brackets.ladder import Ladder
from brackets.race import Race
from brackets.scores import Score, mean
from hyperasha.records import Observation, Phase, TrialRecord
from hyperasha.space import Config
from hyperasha.state.entries import Entry, Finals
from hyperasha.storage.codec import Codec
from hyperasha.storage.journal import Event, Journal

FORMAT = 1


class History:
    """The state of a search. With a `journal`, each change is written before its method returns."""

    def __init__(self, codec: Codec, score: Score | None = None, directory: Path | None = None) -> None:
        self.codec = codec
        self.score = score
        self.directory = directory
        self.journal: Journal | None = None
        self.header: Event = {}
        self.sign = 1  # -1 when maximising
        self.limits: Event = {}
        self.sessions: list[tuple[float, Event]] = []  # when each began, and its limits
        self.ladders: list[Ladder] = []
        self.first_report: float = 0
        self.resumable: bool | None = None
        self.longest_step: float = 0  # the most resource between two reports
        self.workers = 0  # the most runs that have held a worker at once
        self.entries: list[Entry] = []  # all runs, by id
        self.trials: list[Entry] = []  # those of the search itself
        self.judgments: list[Judgment] = []
        self.observations: list[Observation] = []
        self.statuses: Counter[Status] = Counter()
        self.finals: Finals | None = None
        self.titleholder: int | None = None  # the winner of a retraining that a longer search superseded
        self.reopened_at: float = 0
        self.used: float = 0
        self.redone: float = 0  # the part of `used` that trained again from scratch
        self.busy = 0.0
        self.time = 0.0
        self._noted = 0
        self._busy_workers = 0

    # The search as a whole

    def begin(self, settings: Event) -> None:
        self.header = {"event": "search", "format": FORMAT, **settings}
        self.sign = 1 if settings["mode"] == "min" else -1
        self._write("search", **self.header)

    def open_session(self, limits: Event, date: str) -> None:
        self.limits = limits
        self.sessions.append((self.time, limits))
        for entry in self.entries:
            self._leave_worker(entry)
        self._write("session", limits=limits, date=date, time=self.time)

    def set_ladders(self, ladders: list[Ladder], first_report: float = 0, resumable: bool | None = None) -> None:
        self.ladders, self.first_report, self.resumable = ladders, first_report, resumable
        for entry in self.trials:  # the settled ladders may be fewer than those that these began with
            entry.bracket = min(entry.bracket, len(ladders) - 1)
        self._write("brackets", ladders=list(map(asdict, ladders)), first_report=first_report, resumable=resumable)

    def open_finals(self, finalists: list[int], race: Race, test_seeds: int) -> None:
        first_seed = len(self.entries) - len(self.trials)
        self.finals = Finals(race, test_seeds, first_seed, self.limits, {trial: [] for trial in finalists})
        self._write("finalists", trials=finalists, race=asdict(race), test_seeds=test_seeds)

    def rank_finals(self, finals: Finals, ranking: list[int]) -> None:
        finals.ranking = ranking
        self._write("ranking", trials=ranking)

    def reopen_search(self) -> None:
        if self.finals and self.finals.ranking:
            self.titleholder = self.finals.ranking[0]
        self.finals, self.reopened_at = None, self.used
        self._write("reopen")

    # Runs

    def add_trial(self, config: Config, seed: int, bracket: int, round: int, time: float) -> Entry:
        """Start a trial of the search."""
        entry = self._add(Entry(len(self.entries), config, seed, bracket, Phase.SEARCH, self.used), time)
        entry.round = round
        self.trials.append(entry)
        self.statuses[Status.RUNNING] += 1
        if self.journal:
            self._write_start(entry, {"bracket": bracket, "round": round} if round else {"bracket": bracket})
        return entry

    def add_final(self, finals: Finals, finalist: int, seed: int, phase: Phase, time: float) -> Entry:
        """Start a retraining or test run."""
        entry = self._add(Entry(len(self.entries), self.entries[finalist].config, seed, 0, phase, self.used), time)
        (finals.tests if phase is Phase.TEST else finals.runs[finalist]).append(entry)
        self._write_start(entry, {"finalist": finalist})
        return entry

    def resume(self, entry: Entry, start: float, time: float) -> None:
        """Give a run to a worker again. What it has to repeat, from `start` to where it stood, counts as used."""
        entry.status = Status.RUNNING
        self._take_worker(entry, time)
        self.used += entry.resource - start
        self.redone += entry.resource - start
        self._tally(entry)
        self._write("resume", trial=entry.id, start=start, time=time)

    def interrupt(self, entry: Entry, crashed: bool, time: float) -> None:
        self.time = time
        entry.retried |= crashed
        self._leave_worker(entry)
        self._write("interrupt", trial=entry.id, crashed=crashed, time=time)

    def append(self, entry: Entry, resource: float, value: float | list[float], metrics: Any) -> None:
        """Put a report on a run's curve. `log_report` must follow, once it has been judged."""
        if isinstance(value, list):
            entry.samples[len(entry.values)] = array("d", value)
            value = mean(value)
        if metrics:
            entry.metrics[resource] = dict(metrics)
        entry.resources.append(resource)
        entry.values.append(value)
        step, entry.resource = resource - entry.resource, resource
        self.used += step
        if step > self.longest_step:
            self.longest_step = step

    def advance(self, entry: Entry, resource: float) -> None:
        """Count the training that led to a report with no usable value. The run's failure must follow."""
        self.used += resource - entry.resource
        entry.resource = resource

    # Decisions

    def log_report(self, entry: Entry, value: float | list[float], time: float, judged: bool) -> None:
        """Record the latest report in one event with its decision, so that a kill can't part them."""
        self.time = time
        judgments = self._take_judgments() if judged else []
        if judged:
            self.follow(entry, judgments)
        if self.journal:
            event = {"event": "report", "trial": entry.id, "resource": entry.resource, "value": value, "time": time}
            if entry.resource in entry.metrics:
                event["metrics"] = self.codec.encode(entry.metrics[entry.resource])
            self.journal.write(event | _standing(entry, judgments) if judged else event)

    def log_decisions(self, time: float, ended: Entry | None = None) -> None:
        """Record, as one event, the judgments made outside a report and the status of a run that has `ended`."""
        if not ended and self._noted == len(self.judgments):
            return
        self.time = time
        grouped = groupby(self._take_judgments(), key=lambda judgment: judgment.trial)
        changes = [(self.entries[trial], list(judgments)) for trial, judgments in grouped]
        if ended and not any(entry is ended for entry, _ in changes):
            changes.append((ended, []))
        for entry, judgments in changes:
            self.follow(entry, judgments)
        if self.journal:
            trials = [{"trial": e.id, "resource": e.resource} | _standing(e, judgments) for e, judgments in changes]
            self._write("decisions", trials=trials, time=time)

    def adopt(self, entry: Entry, judgments: list[Judgment]) -> None:
        """Take over judgments that an earlier session made, once the run has its status."""
        for judgment in judgments:
            entry.judgments[judgment.rung] = judgment
        self.judgments += judgments
        self._noted = len(self.judgments)
        self.follow(entry, judgments)

    def follow(self, entry: Entry, judgments: list[Judgment]) -> None:
        """Update what derives from a run's new status and judgments."""
        for judgment in judgments:
            if judgment.rung > entry.observed:
                entry.observed = judgment.rung
                self.observations.append(Observation(entry.id, judgment.rung, judgment.score))
        status = entry.status
        if status is not Status.RUNNING:
            self._leave_worker(entry)
            if status is not Status.PAUSED:
                entry.start = 0
            if status is Status.FAILED and entry.phase is Phase.SEARCH:
                self.observations.append(Observation(entry.id, entry.resource, None))
        if status is not entry.tallied:
            self._tally(entry)

    def _take_judgments(self) -> list[Judgment]:
        taken, self._noted = self.judgments[self._noted :], len(self.judgments)
        return taken

    def _add(self, entry: Entry, time: float) -> Entry:
        self._take_worker(entry, time)
        self.entries.append(entry)
        return entry

    def _take_worker(self, entry: Entry, time: float) -> None:
        self.time = time
        entry.times.append(time)
        self._busy_workers += 1
        self.workers = max(self.workers, self._busy_workers)

    def _leave_worker(self, entry: Entry) -> None:
        if len(entry.times) % 2:
            self.busy += self.time - entry.times[-1]
            entry.times.append(self.time)
            entry.used_after = self.used
            self._busy_workers -= 1

    def _tally(self, entry: Entry) -> None:
        if entry.phase is Phase.SEARCH:
            self.statuses[entry.tallied] -= 1
            self.statuses[entry.status] += 1
        entry.tallied = entry.status

    def _write_start(self, entry: Entry, place: Event) -> None:
        config = self.codec.encode(entry.config)
        self._write("trial", trial=entry.id, phase=entry.phase, **place, seed=entry.seed, time=self.time, config=config)

    def _write(self, kind: str, /, **fields: Any) -> None:
        if self.journal:
            self.journal.write({"event": kind, **fields})

    # Views

    def score_of(self, entry: Entry) -> float | None:
        """A run's score as it stands. Where a loaded search lacks the user's function, the last value serves."""
        if entry.status is not Status.RUNNING:
            return entry.score
        if not entry.resource or not entry.values:
            return None
        score = (self.score or Last()).of(entry, self.sign)
        return score if math.isfinite(score) else None

    def ranked(self, entries: Iterable[Entry], most: int | None = None) -> list[Entry]:
        """The runs that have a score, best first: completed ones, then by resource reached, then by score."""
        keys = filter(None, map(self._rank_key, entries))
        return [self.entries[key[-1]] for key in (sorted(keys) if most is None else heapq.nsmallest(most, keys))]

    def _rank_key(self, entry: Entry) -> tuple[float, float, int] | None:
        """What `ranked` sorts by, or None for a run without a score."""
        if (score := self.score_of(entry)) is None:
            return None
        return -math.inf if entry.status is Status.COMPLETED else -entry.resource, self.sign * score, entry.id

    def overdraft(self, busy: int) -> float:
        """How far the budget may be exceeded by all but `busy` workers: by one report each."""
        return max(0, self.workers - busy) * self.longest_step

    def record(self, entry: Entry) -> TrialRecord:
        """A frozen copy of a run."""
        return entry.frozen(self.score_of(entry), self.time, self.directory)


def _standing(entry: Entry, judgments: list[Judgment]) -> Event:
    """Where a decision leaves a run."""
    event: Event = {"status": entry.status, "score": entry.score}
    if judgments:
        event["rungs"] = [
            {"rung": j.rung, "resource": j.resource, "score": j.score, "verdict": j.verdict} for j in judgments
        ]
    if entry.status is Status.PAUSED:
        event["start"] = entry.start
    if entry.failure:
        event["failure"] = asdict(entry.failure)
    return event
