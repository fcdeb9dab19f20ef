"""The one way in which a live search changes: an event is journalled, then applied."""

from collections.abc import Sequence
from typing import Self

from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import checkpoints, journal, migration
from hyperasha.storage.events import FORMAT, Event
from hyperasha.tuning.callbacks import Callbacks


class Recorder:
    """Locks the run folder of an empty state, if it has one, and fills the state from it.

    Used in a `with` block, it lets go of the folder only if the block fails.
    """

    def __init__(self, state: SearchState) -> None:
        self.state = state
        self.callbacks: Callbacks | None = None
        self._journal: journal.Journal | None = None
        if state.directory is not None:
            self._journal = journal.Journal(state.directory, state.codec)
            with self:
                state.format, self._length = journal.read(state.directory, state.codec, state.apply)

    def begin_writing(self) -> None:
        """Mend a torn last line, and bring the folder to today's format. A call that is refused never gets here."""
        state = self.state
        if self._journal is None or state.directory is None:
            return
        self._journal.cut(self._length)
        if state.format < FORMAT:
            for run in state.runs:  # the index first, so that a journal of today's format always has it
                for _, path in migration.unindexed_checkpoints(state.directory, run.id):
                    checkpoints.add_to_index(state.directory, run.id, path.name, path)
            self._journal.migrate()
            state.format = FORMAT

    def record(self, event: Event) -> Sequence[Run]:
        """Journal an event and apply it. Return the runs that it started, resumed or decided."""
        if self._journal:
            self._journal.write(event)
        runs = self.state.apply(event)
        if self.callbacks:
            self.callbacks.follow(event, runs)
        return runs

    def close(self) -> None:
        """Release the run folder."""
        if self._journal:
            self._journal.close()
        if self.callbacks:
            self.callbacks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is not None:
            self.close()
