"""Failed trials, grouped by what made them fail."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hyperasha.analysis.text import printable
from hyperasha.records import Failure, FailureKind, TrialRecord

MOST_CAUSES = 5  # named for each kind of failure; the rarer ones are counted together

# The other kinds name their cause themselves: running out of memory is one cause, wherever it happens.
_KINDS_WITH_MANY_CAUSES = (FailureKind.ERROR, FailureKind.INVALID_CONFIG, FailureKind.CRASH)
_NUMBER_OR_PATH = re.compile(r"[\d/\\]")
_FRAME = re.compile(r'File "[^"\n]*", line \d+')


class Cause(NamedTuple):
    """Trials that failed in the same way. `message` is the first one's."""

    kind: FailureKind
    message: str
    trials: list[TrialRecord]


def causes(trials: Iterable[TrialRecord]) -> list[Cause]:
    """The causes of these trials' failures, the commonest first."""
    by_kind: dict[FailureKind, dict[tuple[str, ...], Cause]] = {}
    for trial in trials:
        if failure := trial.failure:
            cause = Cause(failure.kind, printable(failure.message[:200]), [])
            by_kind.setdefault(failure.kind, {}).setdefault(_signature(failure), cause).trials.append(trial)
    found = []
    for kind, groups in by_kind.items():
        ordered = sorted(groups.values(), key=lambda cause: -len(cause.trials))
        if len(ordered) > MOST_CAUSES + 1:
            rare = sorted((t for cause in ordered[MOST_CAUSES:] for t in cause.trials), key=lambda trial: trial.id)
            ordered[MOST_CAUSES:] = [Cause(kind, f"one of {len(ordered) - MOST_CAUSES:,} rarer causes", rare)]
        found += ordered
    return sorted(found, key=lambda cause: -len(cause.trials))


def _signature(failure: Failure) -> tuple[str, ...]:
    """What the failures of one cause share: the line that raised, and the message without its numbers and paths."""
    if failure.kind not in _KINDS_WITH_MANY_CAUSES:
        return ()
    words = [word for word in failure.message.split()[:20] if not _NUMBER_OR_PATH.search(word)]
    return *_FRAME.findall(failure.traceback)[-1:], *words
