"""The search phase: joins the stream of configurations to the bracket manager."""

import math
from bisect import bisect_right
from collections.abc import Container

from brackets import Schedule, Status
from brackets.ladder import REACH
from brackets.manager import BracketManager
from brackets.sync import SyncManager
from hyperasha.records import Phase
from hyperasha.samplers.source import ConfigSource
from hyperasha.state.entries import Entry
from hyperasha.state.history import History
from hyperasha.tuning.seeds import Seeds


class Search:
    """Says which trial runs next: a promoted one, else a new one, else a leader that should finish."""

    def __init__(self, history: History, schedule: Schedule, source: ConfigSource, n_trials: int | None) -> None:
        self._history = history
        self._schedule = schedule
        self._source = source
        self._seeds = Seeds(history.header["seed"])
        self._max_resource = history.header["max_resource"]
        self._most_trials = n_trials or math.inf
        self._published = 0
        for entry in history.trials:
            source.view.add(entry.id, entry.config)
        source.skip_tried(history.codec)
        source.view.observations = [] if schedule.promotion == "sync" else history.observations
        if not history.ladders:
            history.set_ladders(schedule.ladders(self._max_resource))
        self.manager = self._restored_manager()

    def settle(self, first_report: float, resumable: bool) -> None:
        """Fix the ladders, now that the objective has shown where it first reports."""
        self._history.set_ladders(self._schedule.ladders(self._max_resource, first_report), first_report, resumable)
        limit, self.manager = self.manager.budget.limit, self._restored_manager()
        self.manager.budget.limit = limit

    def rungs(self, entry: Entry) -> tuple[float, ...]:
        """A trial's ladder. Until the ladders are settled, the rungs at which a report would be of use."""
        if self._history.first_report or not self._schedule.needs_first_report:
            return self._history.ladders[entry.bracket].rungs
        shortest = self._history.ladders[0].rungs[0]
        first = math.ceil(shortest) if isinstance(self._max_resource, int) else shortest
        return self._schedule.ladders(self._max_resource, first)[0].rungs

    def next(self, time: float, closing: bool) -> tuple[Entry, float] | None:
        """A trial to run and the resource that it starts from. When `closing`, no new one."""
        history, manager = self._history, self.manager
        manager.budget.overdraft = history.overdraft(busy=1)
        if closing:
            manager.budget.trials = len(history.trials)
        for _ in range(2):  # a synchronous barrier may end a round, after which new trials can start
            found = manager.promotion()
            history.log_decisions(time)
            wanted = len(history.trials) < manager.budget.trials
            if not found and wanted and manager.has_room() and (entry := self._new_trial(time)):
                return entry, 0
            found = found or manager.wildcard(use_up=len(history.trials) < manager.budget.trials)
            history.log_decisions(time)
            if found:
                entry = history.entries[found.run.id]
                history.resume(entry, found.start, time)
                return entry, found.start
        return None

    def judge(self, entry: Entry, score: float, resumable: bool) -> None:
        """Judge a trial's latest report."""
        if not self.manager.completed:
            self.manager.budget.overdraft = self._history.overdraft(busy=1)
        self.manager.judge(entry, score, resumable)
        if entry.status is Status.PAUSED:
            entry.start = entry.resource if resumable else 0

    def judged_again(self, entry: Entry, resumable: bool) -> bool:
        """If an unopposed trial is between rungs, judge it again and say so.

        That needs no new score, which may cost a pass over the whole curve at every report.
        """
        if entry.due or not entry.judgments or entry.score is None:
            return False
        rungs = self._history.ladders[entry.bracket].rungs
        if entry.resource >= rungs[bisect_right(rungs, max(entry.judgments))] * REACH:
            return False
        self.judge(entry, entry.score, resumable)
        return True

    def _new_trial(self, time: float) -> Entry | None:
        history, manager, view = self._history, self.manager, self._source.view
        if isinstance(manager, SyncManager) and not manager.round_size:
            # The sampler learns only between rounds, and in a fixed order, so that timing can't sway it.
            view.observations = [
                *view.observations,
                *sorted(history.observations[self._published :], key=_order),
            ]
            self._published = len(history.observations)
        bracket = self._next_bracket()
        view.trial, view.grace_period = len(history.entries), history.ladders[bracket].rungs[0]
        config = self._source.next()
        if config is None:
            self._most_trials = manager.budget.trials = len(history.trials)
            return None
        seed = self._seeds.get(Phase.SEARCH, len(history.trials))
        routed = manager.allocator.route(config)
        entry = history.add_trial(config, seed, bracket if routed is None else routed, manager.round, time)
        view.add(entry.id, config)
        manager.start(entry)
        return entry

    def _next_bracket(self) -> int:
        """Until the ladders are settled, any grace period but the shortest may turn out a full training long."""
        blind = self._schedule.needs_first_report and not self._history.first_report
        if blind and self.manager.budget.left < (len(self.manager.budget.targets) + 1) * self._max_resource:
            return 0
        return self.manager.assign()

    def _restored_manager(self) -> BracketManager:
        history = self._history
        kind = SyncManager if self._schedule.promotion == "sync" else BracketManager
        manager = kind(self._schedule, history.ladders, history.sign, history.judgments)
        if isinstance(manager, SyncManager):
            manager.resumable, manager.report_step = history.resumable, history.first_report
        manager.budget.trials = self._most_trials
        manager.restore(history.trials, history.redone)
        return manager

    def thin_out(self, limit: int, spared: Container[int], time: float) -> None:
        """Stop all but the `limit` paused trials that stand first in line at their rungs."""
        if isinstance(self.manager, SyncManager):
            return  # only one round waits, and its barrier stops most of it
        history = self._history
        lines: dict[tuple[int, float], list[Entry]] = {}
        for entry in history.ranked(e for e in history.trials if e.status is Status.PAUSED and e.id not in spared):
            lines.setdefault((history.ladders[entry.bracket].group, max(entry.judgments)), []).append(entry)
        places = sorted((place, entry.id) for line in lines.values() for place, entry in enumerate(line))
        self.manager.withdraw([history.entries[trial] for _, trial in places[limit:]], Status.STOPPED)
        history.log_decisions(time)


def _order(observation: tuple[int, float, float | None]) -> tuple[int, bool, float]:
    return observation[0], observation[2] is None, observation[1]
