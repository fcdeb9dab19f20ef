"""Everything that has happened in a search, and its translation to and from journal events.

A live search and a loaded one go through the same methods. Loading decides nothing: it reads the
decisions back. docs/run-folder.md describes the events.
"""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from brackets import Judgment, Last, Status, Verdict
from brackets.ladder import Ladder
from brackets.race import Race
from brackets.runs import Run
from brackets.scores import BUILT_IN, Score, mean
from hyperasha.codec import Codec
from hyperasha.journal import Event, Journal, JournalError
from hyperasha.records import Failure, FailureKind, Observation, Phase, TrialRecord
from hyperasha.space import Config

FORMAT = 1


class Entry(Run):
    """A run, with what only the running part knows about it."""

    def __init__(self, id: int, config: Config, seed: int, bracket: int, phase: Phase, used: float) -> None:
        super().__init__(id, bracket)
        self.config = config
        self.seed = seed
        self.phase = phase
        self.score: float | None = None  # as of its latest decision
        self.failure: Failure | None = None
        self.metrics: dict[float, dict[str, Any]] = {}
        self.times: list[float] = []  # when it took a worker, left it, took one again, ...
        self.used_before = self.used_after = used
        self.retried = False
        self.tallied = Status.RUNNING

    @property
    def attempt(self) -> int:
        """The number of its latest job."""
        return (len(self.times) - 1) // 2

    def paused_by(self, attempt: int) -> bool:
        return self.status is Status.PAUSED and self.attempt == attempt


@dataclass
class Finals:
    """One retraining of a shortlist. `runs` and `tests` are in the order of their seeds."""

    race: Race
    test_seeds: int
    first_seed: int
    runs: dict[int, list[Entry]]  # by finalist
    tests: list[Entry] = field(default_factory=list)
    ranking: list[int] | None = None

    @property
    def entries(self) -> list[Entry]:
        return [*(run for runs in self.runs.values() for run in runs), *self.tests]


class History:
    """The state of a search. With a `journal`, each change is written before its method returns."""

    def __init__(self, codec: Codec, score: Score | None = None, directory: Path | None = None) -> None:
        self.codec = codec
        self.score = score
        self.directory = directory
        self.journal: Journal | None = None
        self.header: Event = {}
        self.limits: Event = {}
        self.ladders: list[Ladder] = []
        self.first_report: float = 0
        self.resumable: bool | None = None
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
        self._observed: dict[int, float] = {}

    @property
    def sign(self) -> int:
        """1 when minimising, else -1."""
        return 1 if self.header["mode"] == "min" else -1

    # Changes

    def begin(self, settings: Event) -> None:
        self._commit({"event": "search", "format": FORMAT, **settings})

    def open_session(self, limits: Event, date: str) -> None:
        self._commit({"event": "session", "limits": limits, "date": date, "time": self.time})

    def set_ladders(self, ladders: list[Ladder], first_report: float = 0, resumable: bool | None = None) -> None:
        described = [asdict(ladder) for ladder in ladders]
        self._commit({"event": "brackets", "ladders": described, "first_report": first_report, "resumable": resumable})

    def add(self, config: Config, seed: int, bracket: int, time: float, phase: Phase, finalist: int | None) -> Entry:
        """Start a run."""
        entry = self._add(config, seed, bracket, time, phase, finalist)
        if self.journal:
            place = {"bracket": bracket} if finalist is None else {"finalist": finalist}
            event = {"event": "trial", "trial": entry.id, "phase": phase, **place, "seed": seed, "time": time}
            self.journal.write(event | {"config": self.codec.encode(config)})
        return entry

    def append(self, entry: Entry, resource: float, value: float | list[float], metrics: Any) -> None:
        """Put a report on a run's curve. `log_report` must follow, once it has been judged."""
        if isinstance(value, list):
            entry.samples[len(entry.values)] = array("d", value)
            value = mean(value)
        if metrics:
            entry.metrics[resource] = dict(metrics)
        entry.resources.append(resource)
        entry.values.append(value)
        self.used += resource - entry.resource
        entry.resource = resource

    def log_report(self, entry: Entry, value: float | list[float], time: float, judged: bool) -> None:
        """Record the latest report in one event with its decision, so that a kill can't part them."""
        decision = self._decision(entry, self._take_judgments().get(entry.id, []), time) if judged else {}
        self.time = time
        if self.journal:
            event = {
                "event": "report",
                "trial": entry.id,
                "resource": entry.resource,
                "value": value,
                "time": time,
            }
            if entry.resource in entry.metrics:
                event["metrics"] = self.codec.encode(entry.metrics[entry.resource])
            self.journal.write(event | decision)

    def log_decisions(self, time: float, ended: Entry | None = None) -> None:
        """Record the judgments made outside a report, and the status of a run that has `ended`."""
        changed = self._take_judgments()
        if ended:
            changed.setdefault(ended.id, [])
        events = [
            {"event": "decision", "trial": trial, "time": time} | self._decision(self.entries[trial], judgments, time)
            for trial, judgments in changed.items()
        ]
        if self.journal and events:
            self.journal.write(*events)

    def charge(self, entry: Entry, resource: float, time: float) -> None:
        """Count the training that led to a report with no usable value."""
        self._commit({"event": "spent", "trial": entry.id, "resource": resource, "time": time})

    def resume(self, entry: Entry, start: float, time: float) -> None:
        self._commit({"event": "resume", "trial": entry.id, "start": start, "time": time})

    def interrupt(self, entry: Entry, crashed: bool, time: float) -> None:
        self._commit({"event": "interrupt", "trial": entry.id, "crashed": crashed, "time": time})

    def open_finals(self, finalists: list[int], race: Race, test_seeds: int) -> None:
        self._commit({"event": "finalists", "trials": finalists, "race": asdict(race), "test_seeds": test_seeds})

    def rank_finals(self, ranking: list[int]) -> None:
        self._commit({"event": "ranking", "trials": ranking})

    def reopen_search(self) -> None:
        self._commit({"event": "reopen"})

    def _commit(self, event: Event) -> None:
        self.apply(event)
        if self.journal:
            self.journal.write(event)

    # Events

    def apply(self, event: Event) -> None:
        """Bring the state up to date with one event."""
        kind = event["event"]
        self.time = event.get("time", self.time)
        if kind == "report":
            entry = self.entries[event["trial"]]
            metrics = self.codec.decode(event["metrics"]) if "metrics" in event else None
            self.append(entry, event["resource"], event["value"], metrics)
            if "status" in event:
                self._apply_decision(entry, event)
        elif kind == "search":
            self._apply_header(event)
        elif kind == "trial":
            config, phase = self.codec.decode(event["config"]), Phase(event["phase"])
            self._add(config, event["seed"], event.get("bracket", 0), self.time, phase, event.get("finalist"))
        elif "trial" in event:
            self._apply_to_run(kind, self.entries[event["trial"]], event)
        else:
            self._apply_to_search(kind, event)

    def _apply_header(self, event: Event) -> None:
        if event["format"] > FORMAT:
            raise JournalError(
                f"{self.directory} has format {event['format']}, and this hyperasha reads up to {FORMAT}: upgrade it"
            )
        self.header = event
        score = dict(event["score"])
        if self.score is None and (name := score.pop("name")) in BUILT_IN:
            self.score = BUILT_IN[name](**score)

    def _apply_to_run(self, kind: str, entry: Entry, event: Event) -> None:
        if kind == "decision":
            self._apply_decision(entry, event)
        elif kind == "spent":
            self.used += event["resource"] - entry.resource
            entry.resource = event["resource"]
        elif kind == "resume":
            entry.status = Status.RUNNING
            entry.times.append(self.time)
            self.used += entry.resource - event["start"]
            self.redone += entry.resource - event["start"]
            self._tally(entry)
        elif kind == "interrupt":
            entry.retried |= event["crashed"]
            self._leave_worker(entry)
        else:
            raise ValueError(f"unknown event {kind!r}")

    def _apply_to_search(self, kind: str, event: Event) -> None:
        if kind == "session":
            self.limits = event["limits"]
            for entry in self.entries:
                self._leave_worker(entry)
        elif kind == "brackets":
            self.ladders = [Ladder(tuple(lad["rungs"]), lad["eta"], lad["group"]) for lad in event["ladders"]]
            self.first_report, self.resumable = event["first_report"], event["resumable"]
            for entry in self.trials:  # those that began before the ladders were settled
                entry.bracket = min(entry.bracket, len(self.ladders) - 1)
        elif kind == "finalists":
            runs: dict[int, list[Entry]] = {self.entries[trial].id: [] for trial in event["trials"]}
            self.finals = Finals(Race(**event["race"]), event["test_seeds"], len(self.entries) - len(self.trials), runs)
        elif kind == "ranking" and self.finals:
            self.finals.ranking = sorted(self.finals.runs, key=event["trials"].index)
        elif kind == "reopen":
            if self.finals and self.finals.ranking:
                self.titleholder = self.finals.ranking[0]
            self.finals, self.reopened_at = None, self.used
        else:
            raise ValueError(f"unknown event {kind!r}")

    def _add(self, config: Config, seed: int, bracket: int, time: float, phase: Phase, finalist: int | None) -> Entry:
        entry = Entry(len(self.entries), config, seed, bracket, phase, self.used)
        entry.times.append(time)
        self.entries.append(entry)
        self.time = time
        if finalist is None or self.finals is None:
            self.trials.append(entry)
            self.statuses[Status.RUNNING] += 1
        else:
            (self.finals.tests if phase is Phase.TEST else self.finals.runs[finalist]).append(entry)
        return entry

    def _take_judgments(self) -> dict[int, list[Judgment]]:
        taken: dict[int, list[Judgment]] = {}
        for judgment in self.judgments[self._noted :]:
            taken.setdefault(judgment.trial, []).append(judgment)
        self._noted = len(self.judgments)
        return taken

    def _decision(self, entry: Entry, judgments: list[Judgment], time: float) -> Event:
        self.time = time
        self._follow(entry, judgments)
        if not self.journal:
            return {}
        event: Event = {"status": entry.status, "score": entry.score}
        if judgments:
            event["rungs"] = [dict(zip(Judgment._fields[1:], j[1:], strict=True)) for j in judgments]
        if entry.failure:
            event["failure"] = asdict(entry.failure)
        return event

    def _apply_decision(self, entry: Entry, event: Event) -> None:
        judgments = [
            Judgment(entry.id, j["rung"], j["resource"], j["score"], Verdict(j["verdict"]))
            for j in event.get("rungs", ())
        ]
        for judgment in judgments:
            entry.judgments[judgment.rung] = judgment
        self.judgments += judgments
        self._noted = len(self.judgments)
        entry.status, entry.score = Status(event["status"]), event["score"]
        if failure := event.get("failure"):
            entry.failure = Failure(FailureKind(failure["kind"]), failure["message"], failure["traceback"])
        self._follow(entry, judgments)

    def _follow(self, entry: Entry, judgments: list[Judgment]) -> None:
        """Update what derives from a run's new status and judgments."""
        for judgment in judgments:
            if judgment.rung > self._observed.get(entry.id, 0):
                self._observed[entry.id] = judgment.rung
                self.observations.append(Observation(entry.id, judgment.rung, judgment.score))
        if entry.status is Status.FAILED and entry.phase is Phase.SEARCH:
            self.observations.append(Observation(entry.id, entry.resource, None))
        if entry.status is not Status.RUNNING:
            self._leave_worker(entry)
        self._tally(entry)

    def _leave_worker(self, entry: Entry) -> None:
        if len(entry.times) % 2:
            self.busy += self.time - entry.times[-1]
            entry.times.append(self.time)
            entry.used_after = self.used

    def _tally(self, entry: Entry) -> None:
        if entry.tallied is not entry.status and entry.phase is Phase.SEARCH:
            self.statuses[entry.tallied] -= 1
            self.statuses[entry.status] += 1
            entry.tallied = entry.status

    # Views

    def score_of(self, entry: Entry) -> float | None:
        """A run's score as it stands. Where a loaded search lacks the user's function, the last value serves."""
        if entry.status is not Status.RUNNING:
            return entry.score
        if not entry.resource or not entry.values:
            return None
        score = (self.score or Last()).of(entry, self.sign)
        return score if math.isfinite(score) else None

    def ranked(self, entries: Iterable[Entry]) -> list[Entry]:
        """The runs that have a score, best first: completed ones, then by resource reached, then by score."""
        keys = {}
        for entry in entries:
            if (score := self.score_of(entry)) is not None:
                reached = math.inf if entry.status is Status.COMPLETED else entry.resource
                keys[entry] = (-reached, self.sign * score, entry.id)
        return sorted(keys, key=keys.__getitem__)

    def record(self, entry: Entry) -> TrialRecord:
        """A frozen copy of a run."""
        samples: Mapping[float, Any] = {entry.resources[i]: values for i, values in entry.samples.items()}
        return TrialRecord(
            entry.id,
            dict(entry.config),
            entry.seed,
            entry.bracket if entry.phase is Phase.SEARCH else None,
            entry.status,
            entry.resource,
            self.score_of(entry),
            entry.failure,
            entry.phase,
            tuple(entry.resources),
            tuple(entry.values),
            samples,
            dict(entry.metrics),
            tuple(entry.judgments.values()),
            tuple(zip(entry.times[::2], [*entry.times[1::2], self.time], strict=False)),
            entry.used_before,
            entry.used_after,
            self.directory,
        )
