"""The summary of a running search, at a cost that doesn't grow with the search."""

from collections.abc import Collection

from brackets import Status
from brackets.manager import BracketManager
from hyperasha.records import BracketStanding, Phase, Standing
from hyperasha.state.entries import Entry
from hyperasha.state.history import History


class Scoreboard:
    """Follows the search's leader, so that nobody has to rank all trials to show it."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.leader: Entry | None = None
        self._find_leader()

    def note(self, entry: Entry) -> None:
        """Take note of a trial of the search that has left its worker."""
        leader = self.leader
        if entry is leader:
            if entry.status is Status.FAILED:
                self._find_leader()
        elif not leader or entry.status is Status.COMPLETED or leader.status is not Status.COMPLETED:
            self.leader = next(iter(self._history.ranked([entry, leader or entry])), None)

    def standing(self, running: Collection[Entry], manager: BracketManager | None) -> Standing:
        """The search as it stands, with these runs on workers."""
        history, finals = self._history, self._history.finals
        searching = [entry for entry in running if entry.phase is Phase.SEARCH]
        if finals and finals.ranking:
            leaders = [history.entries[finals.ranking[0]]]
        else:
            leaders = history.ranked([self.leader, *searching] if self.leader else searching)
        brackets = []
        if manager:
            for i, ladder in enumerate(history.ladders):
                own = [entry for entry in searching if entry.bracket == i]
                used = manager.allocator.load[i] - sum(map(manager.budget.ahead, own))
                brackets.append(BracketStanding(ladder.rungs[0], manager.allocator.trials[i], len(own), used))
        return Standing(
            history.used,
            history.limits["budget"] if manager else None,
            len(history.trials),
            history.limits["n_trials"] if manager else None,
            Phase.SEARCH if not finals else Phase.TEST if finals.ranking else Phase.RETRAIN,
            dict(+history.statuses),
            history.record(leaders[0]) if leaders else None,
            brackets,
        )

    def _find_leader(self) -> None:
        self.leader = next(iter(self._history.ranked(self._history.trials, 1)), None)
