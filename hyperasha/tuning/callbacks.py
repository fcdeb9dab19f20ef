"""Tells the user's callbacks what happens, on a thread of their own, so that a slow one holds up no trial."""

import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from brackets.scores import mean
from brackets.trials import RUNNING
from hyperasha.records import Event
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import events
from hyperasha.storage.codec import detached

Callback = Callable[[Event], object]
_KINDS = {
    events.TrialStarted: "started",
    events.RunStarted: "started",
    events.PartStarted: "started",
    events.Resumed: "resumed",
}


def checked_callbacks(given: Any) -> list[Callback]:
    """One callback or a list of them."""
    callbacks: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(callable(one) and not isinstance(one, type) for one in callbacks):
        raise TypeError(f"callbacks must be a list of functions of one event, got {given!r:.80}")
    return callbacks


class Callbacks:
    """Turns the journal's events into the user's, in order."""

    def __init__(self, callbacks: Sequence[Callback], state: SearchState) -> None:
        self._callbacks, self._state = callbacks, state
        self._search = str(state.directory or os.urandom(4).hex())
        self._failed: set[int] = set()  # the places of the callbacks that have raised
        self._events: queue.Queue[Event | None] = queue.Queue()
        self._is_open = True
        threading.Thread(target=self._serve, name="hyperasha-callbacks", daemon=True).start()

    def follow(self, event: events.Event, runs: Sequence[Run]) -> None:
        """Take an event that has been applied, with the runs that it started, resumed or decided."""
        if type(event) is events.Reported:
            value = mean(event.value) if isinstance(event.value, list) else event.value
            self._tell("report", self._state.runs[event.run], value, event.metrics)
        elif type(event) is events.Interrupted:
            self._tell("interrupted", self._state.runs[event.run])
        for run in runs:
            if kind := _KINDS.get(type(event)) or (run.status is not RUNNING and str(run.status)):
                self._tell(kind, run)

    def flush(self) -> None:
        """Wait until the callbacks have had every event so far."""
        self._events.join()

    def close(self) -> None:
        """The runs that are still on workers have been cut off."""
        if self._is_open:
            self._is_open = False
            for run in self._state.ledger.on_worker.values():
                self._tell("interrupted", run)
            self._events.put(None)
            self.flush()

    def _tell(self, kind: str, run: Run, value: float | None = None, metrics: dict[str, object] | None = None) -> None:
        place = kind, self._search, run.id, run.phase, detached(run.config), run.seed, run.task
        self._events.put(Event(*place, run.resource, value, dict(metrics or {}), run.score, run.failure))

    def _serve(self) -> None:
        while event := self._events.get():
            for place, callback in enumerate(self._callbacks):
                try:
                    callback(event)
                except BaseException:
                    if place not in self._failed:
                        self._failed.add(place)
                        note = f"hyperasha: the callback {callback!r:.80} failed. The search goes on."
                        print(note, traceback.format_exc(), sep="\n", file=sys.stderr)
            self._events.task_done()
        self._events.task_done()
