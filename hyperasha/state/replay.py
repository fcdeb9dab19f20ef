"""Reading a journal back into a `History`. Nothing is decided again: the events hold the decisions.

Each field is checked here, so that an event that makes no sense is named by its line and not met later.
"""

import math
import sys
from pathlib import Path
from typing import Any, TypeVar

from brackets import Judgment, Retrain, Status, Verdict
from brackets.checks import number, one_of, positive, whole
from brackets.ladder import Ladder
from brackets.race import Race
from brackets.scores import BUILT_IN
from hyperasha.records import Failure, FailureKind, Phase
from hyperasha.state.definition import Limits
from hyperasha.state.entries import Entry, Finals
from hyperasha.state.history import FORMAT, History
from hyperasha.storage import journal
from hyperasha.storage.journal import Event, JournalError

T = TypeVar("T")

_LARGEST = sys.float_info.max
_STATUSES = {status.value: status for status in Status}
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


def replay(directory: Path, history: History) -> int:
    """Fill an empty history from a run folder, and return the length of the journal's whole lines."""
    return journal.read(directory, _Replay(history).apply)


class _Replay:
    def __init__(self, history: History) -> None:
        self._history = history
        self._handlers = {"search": self._search}  # the others come into force after it

    def apply(self, event: Event) -> None:
        self._handlers[event["event"]](event)

    def _search(self, event: Event) -> None:
        history = self._history
        if whole("format", event["format"], 1) > FORMAT:
            raise JournalError(
                f"{history.directory} has format {event['format']}, and this hyperasha reads up to {FORMAT}: upgrade it"
            )
        one_of("mode", event["mode"], ["min", "max"])
        positive("max_resource", event["max_resource"])
        whole("seed", event["seed"], 0)
        _typed(dict, history.codec.decode(event)["space"])
        score = dict(event["score"])
        if history.score is None and (name := score.pop("name")) in BUILT_IN:
            history.score = BUILT_IN[name](**score)
        history.begin({key: value for key, value in event.items() if key != "crc"})
        self._handlers = {
            "session": self._session,
            "brackets": self._brackets,
            "trial": self._trial,
            "report": self._report,
            "decisions": self._decisions,
            "resume": self._resume,
            "interrupt": self._interrupt,
            "finalists": self._finalists,
            "ranking": self._ranking,
            "reopen": lambda event: history.reopen_search(),
        }

    def _session(self, event: Event) -> None:
        limits = event["limits"]
        retrain = None if limits["retrain"] is None else Retrain(**limits["retrain"])
        Limits(limits["budget"], limits["n_trials"], limits["timeout"], retrain)
        self._history.time = _finite(event["time"])
        self._history.open_session(limits, event["date"])

    def _brackets(self, event: Event) -> None:
        ladders = [
            Ladder(
                tuple(map(_finite, lad["rungs"])), number("eta", lad["eta"], above=1), whole("group", lad["group"], 0)
            )
            for lad in event["ladders"]
        ]
        if not ladders or not all(ladder.rungs for ladder in ladders):
            raise ValueError("a search needs brackets with rungs")
        self._history.set_ladders(ladders, _finite(event["first_report"]), event["resumable"])

    def _trial(self, event: Event) -> None:
        history, seed, time = self._history, _typed(int, event["seed"]), _finite(event["time"])
        if event["trial"] != len(history.entries):
            raise ValueError(f"trial {len(history.entries)} must come next")
        if event["phase"] == "search":
            config, bracket = _typed(dict, history.codec.decode(event["config"])), _typed(int, event["bracket"])
            if not 0 <= bracket < len(history.ladders):
                raise ValueError(f"there is no bracket {bracket}")
            history.add_trial(config, seed, bracket, _typed(int, event.get("round", 0)), time)
        else:
            history.add_final(self._finals(), self._entry(event["finalist"]).id, seed, Phase(event["phase"]), time)

    def _report(self, event: Event) -> None:
        # Most events are reports, so the usual one is checked without a call.
        history, trial, resource, value = self._history, event["trial"], event["resource"], event["value"]
        entry = history.entries[trial]
        history.time = time = event["time"]
        if trial < 0 or not (entry.resource < resource < _LARGEST or (resource == 0 and not entry.values)):
            raise ValueError(f"resource {resource} of trial {trial} does not follow {entry.resource}")
        if type(value) is not float or not math.isfinite(value + time):
            _finite(time)
            value = [_finite(sample) for sample in value] if type(value) is list else _finite(value)
        history.append(entry, resource, value, history.codec.decode(event["metrics"]) if "metrics" in event else None)
        if "status" in event:
            self._decided(entry, event)

    def _decisions(self, event: Event) -> None:
        self._history.time = _finite(event["time"])
        for change in event["trials"]:
            entry = self._entry(change["trial"])
            if _finite(change["resource"]) > entry.resource and change["status"] == Status.FAILED:
                self._history.advance(entry, change["resource"])
            self._decided(entry, change)

    def _decided(self, entry: Entry, event: Event) -> None:
        if entry.failure:
            raise ValueError(f"trial {entry.id} has already failed")
        entry.status = _STATUSES[event["status"]]
        entry.score = None if event["score"] is None else _finite(event["score"])
        if event["status"] == "paused":
            entry.start = _finite(event["start"])
        elif event["status"] == "failed":
            failure = event["failure"]
            message, traceback = _typed(str, failure["message"]), _typed(str, failure["traceback"])
            entry.score, entry.failure = None, Failure(FailureKind(failure["kind"]), message, traceback)
        judgments = [
            Judgment(entry.id, _finite(j["rung"]), _finite(j["resource"]), _finite(j["score"]), _VERDICTS[j["verdict"]])
            for j in event.get("rungs", ())
        ]
        self._history.adopt(entry, judgments)

    def _resume(self, event: Event) -> None:
        entry = self._entry(event["trial"])
        if entry.failure:
            raise ValueError(f"trial {entry.id} has already failed")
        self._history.resume(entry, _finite(event["start"]), _finite(event["time"]))

    def _interrupt(self, event: Event) -> None:
        self._history.interrupt(self._entry(event["trial"]), _typed(bool, event["crashed"]), _finite(event["time"]))

    def _finalists(self, event: Event) -> None:
        finalists, race = [self._entry(trial) for trial in event["trials"]], event["race"]
        if any(entry.phase is not Phase.SEARCH for entry in finalists):
            raise ValueError("finalists must be trials of the search")
        race = Race(whole("top", race["top"], 1), whole("runs", race["runs"], 0), _typed(bool, race["fixed"]))
        self._history.open_finals([entry.id for entry in finalists], race, whole("test_seeds", event["test_seeds"], 0))

    def _ranking(self, event: Event) -> None:
        finals = self._finals()
        self._history.rank_finals(finals, sorted(finals.runs, key=event["trials"].index))

    def _entry(self, trial: int) -> Entry:
        if trial < 0:
            raise ValueError(f"there is no trial {trial}")
        return self._history.entries[trial]

    def _finals(self) -> Finals:
        if self._history.finals is None:
            raise ValueError("no retraining has begun")
        return self._history.finals


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is no finite number")
    return value


def _typed(kind: type[T], value: Any) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.80} is no {kind.__name__}")
    return value
