"""Opening a search for writing: a new run, a resumed one, or an afterwards retraining."""

import copy
import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime

from brackets import Retrain, Status
from hyperasha.state.definition import Limits, differences
from hyperasha.state.history import History
from hyperasha.state.replay import replay
from hyperasha.storage.journal import Event, Journal
from hyperasha.tuning import retraining as finals
from hyperasha.tuning.reserve import check_affordable


@contextmanager
def opening(history: History) -> Iterator[None]:
    """Lock and read an empty history's run folder, if it has one. A block that fails lets go of the folder."""
    if history.directory is None:
        yield
        return
    writer = Journal(history.directory)
    try:
        writer.cut(replay(history.directory, history))
        history.journal = writer
        yield
    except BaseException:
        writer.close()
        raise


def begin_search(history: History, definition: Event, limits: Limits) -> None:
    """Start a search, or go on with the recorded one if its definition is the same."""
    if not history.header:
        history.begin({"seed": secrets.randbits(32)} | definition)
    elif changes := differences({key: history.header.get(key) for key in definition}, definition):
        raise ValueError(
            f"directory {str(history.directory)!r} holds a different search: {'; '.join(changes)}. "
            "Use the earlier settings to resume it, or another directory."
        )
    earlier = history.finals.limits if history.finals else history.limits
    if earlier and limits.extend(earlier) and (history.finals or asdict(limits)["retrain"] != earlier["retrain"]):
        check_affordable(limits, history.header["max_resource"], history.used)
        history.reopen_search()
    elif history.finals and history.statuses[Status.RUNNING] and history.time < (limits.timeout or math.inf):
        history.reopen_search()  # it was interrupted, and `Result.retrain` came in between
    history.open_session(asdict(limits), _now())


def begin_retraining(history: History, retrain: Retrain) -> None:
    """Start retraining the shortlist, or go on with an interrupted retraining of the same kind."""
    history.open_session(history.limits, _now())
    race, last = retrain.race(math.inf), history.finals
    if last and (last.race, last.test_seeds) == (race, retrain.test_seeds):
        tested = sum(run.status is not Status.RUNNING for run in last.tests)
        if last.ranking is None or tested < last.test_seeds:
            return
    history.open_finals(finals.finalists(history, race.top), race, retrain.test_seeds)


def successor(history: History) -> History:
    """A history that can carry a search on without touching this one. `opening` fills it from the folder."""
    if history.directory:
        return History(history.codec, history.score, history.directory)
    shared = [history.codec, history.score, *(entry.config for entry in history.entries)]
    return copy.deepcopy(history, {id(item): item for item in shared})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
