"""Giving up on a search in which nothing works."""

from collections import Counter

from brackets import Status
from hyperasha.records import FailureKind, Phase
from hyperasha.state.entries import Entry
from hyperasha.state.history import History

FIRST_FAILURES = 8
FIRST_REJECTIONS = 50  # an objective may rightly reject most of its space
FAILURES_IN_A_ROW = 200  # failures use no budget, so something must end a search that has broken midway
REJECTIONS_IN_A_ROW = 5000


class SearchFailed(RuntimeError):
    """Every trial fails. The message ends with the objective's own traceback."""


class Breaker:
    """Trips when the first trials all fail, or when a long run of later ones do.

    It counts only this session's trials, so that a search can be resumed once the fault is mended.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._first = len(history.trials)
        self._streak: list[Entry] = []
        self._faults = 0  # those of the streak that are no rejections
        self.tripped = False

    def note(self, entry: Entry) -> None:
        """Take note of a run that has left its worker."""
        if self.tripped:
            return
        if entry.failure is None or entry.phase is not Phase.SEARCH:
            self._streak.clear()
            self._faults = 0
            return
        self._streak.append(entry)
        self._faults += entry.failure.kind is not FailureKind.INVALID_CONFIG
        too_long = self._faults >= FAILURES_IN_A_ROW or len(self._streak) >= REJECTIONS_IN_A_ROW
        self.tripped = too_long or self._start_failed()

    def _start_failed(self) -> bool:
        history = self._history
        if history.statuses[Status.FAILED] + history.statuses[Status.RUNNING] < len(history.trials):
            return False
        faults = 0
        for count, entry in enumerate(history.trials[self._first : self._first + FIRST_REJECTIONS], 1):
            if entry.failure is None:
                return False
            faults += entry.failure.kind is not FailureKind.INVALID_CONFIG
            if faults >= FIRST_FAILURES or count == FIRST_REJECTIONS:
                return True
        return False

    def check(self) -> None:
        """Raise `SearchFailed` if the breaker tripped, or if no trial did anything but fail."""
        trials = self._history.trials
        if not trials or not (self.tripped or self._history.statuses[Status.FAILED] == len(trials)):
            return
        failed = [(entry.id, entry.failure) for entry in self._streak or trials if entry.failure]
        kinds = Counter(failure.kind for _, failure in failed)
        trial, failure = next(pair for pair in failed if pair[1].kind is kinds.most_common(1)[0][0])
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        cause = f"Trial {trial}: {failure.message}\n{failure.traceback}".strip()
        how_many = f"{len(failed)} trials in a row" if len(failed) > 1 else "The only trial"
        raise SearchFailed(f"{how_many} failed ({counts}). {self._range_hint()}{cause}")

    def _range_hint(self) -> str:
        """Other tuners read a pair of numbers as a range."""
        for name, param in self._history.codec.decode(self._history.header["space"]).items():
            match param.get("options"):
                case [tuple([int() | float() as low, int() | float() as high])] if low < high:
                    return f"{name!r} is a tuple, so a constant; if you meant a range, use Float({low}, {high}). "
        return ""
