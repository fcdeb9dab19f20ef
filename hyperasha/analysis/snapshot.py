"""A search at one moment, as frozen records."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from brackets import Judgment, Status, Verdict
from brackets.checks import whole
from brackets.ladder import Ladder
from brackets.lessons import Lesson
from brackets.race import paired_gaps
from brackets.trials import PASSING
from hyperasha.analysis.intervals import interval
from hyperasha.records import Estimate, FailureKind, Finalist, Phase, RungRow, TrialRecord, completed_scores
from hyperasha.state import ranking
from hyperasha.state.runs import Retraining, Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import checkpoints, migration
from hyperasha.storage.codec import detached


class Snapshot:
    """The data of a `Result`.

    Attributes
    ----------
    best : TrialRecord or None
        The winner. None until some trial has a score.
    trials : list of TrialRecord
        One record per sampled configuration, in the order started.
    runs : list of TrialRecord
        Every training run by id: the trials, and all retraining and test runs.
    sessions : list of (float, dict)
        When each call on the search began, in seconds of searching, and its limits.
    finalists : list of Finalist
        The retrained configurations, best first.
    estimate : Estimate or None
        The winner's true score, from its test seeds alone.
    tied : list of Finalist
        The finalists that their retraining seeds can't tell from the winner.
    used, elapsed : float
        The resource and the seconds spent.
    settings : dict
        The search's definition and latest limits, as plain data.
    ladders : list of Ladder
        Each bracket's `rungs` and `eta`. Brackets of one `group` share their rung tables.
    judgments : list of Judgment
        Every verdict at a rung, in order.
    lessons : list of Lesson
        What was learned about each rung. `lesson_history` has all so far, each with the number of judgments before it.
    """

    def __init__(self, state: SearchState, now: float | None = None) -> None:
        ledger = state.ledger
        self.settings: dict[str, Any] = state.codec.decode(msgspec.structs.asdict(state.definition))
        self.settings |= asdict(ledger.limits)
        self.mode: str = state.definition.mode
        self.sign = state.sign  # a score times this is lower when better
        self.max_resource: float = state.definition.max_resource
        self.seed: int = state.definition.seed
        self.directory = state.directory
        self.used = ledger.used
        self.elapsed = max(ledger.time, now or 0)
        self.ladders = list(state.ladders)
        self.judgments = list(state.judgments)
        self._lessons, self.lessons = state.lessons, list(state.lessons.values())
        self.lesson_history = list(state.lesson_history)
        self.sessions = [(time, asdict(limits)) for time, limits in state.sessions]
        lister = _checkpoint_lister(state)
        records = self.runs = [record_of(state, run, self.elapsed, lister) for run in state.runs]
        self.trials = [records[run.id] for run in state.trials]
        self._ranked = [records[trial] for trial in ranking.shortlist(state)]
        self.best: TrialRecord | None = self._ranked[0] if self._ranked else None
        self.finalists: list[Finalist] = []
        self.tied: list[Finalist] = []
        self.estimate: Estimate | None = None
        if state.retraining:
            self.finalists, self.tied = _finalists(state.retraining, self._ranked, records)
            self.estimate = interval(completed_scores(self.finalists[0].tests))

    def shortlist(self, k: int = 5) -> list[TrialRecord]:
        """The best `k` trials: finalists first, then by resource reached, then by score."""
        return self._ranked[: whole("k", k, 0)]

    @property
    def failures(self) -> dict[FailureKind, int]:
        """How many trials of the search failed, by kind."""
        return dict(Counter(trial.failure.kind for trial in self.trials if trial.failure).most_common())

    def lesson_at(self, ladder: Ladder, level: float) -> Lesson:
        """How a rung now reads its judgments, and how many it passes."""
        return self._lessons.get((ladder.group, level)) or Lesson(ladder.group, level)

    def rungs(self) -> list[RungRow]:
        """Each bracket's rung table, from its grace period to `max_resource`."""
        tables: dict[tuple[int, float], list[Judgment]] = {}
        verdicts: dict[tuple[int, float], Counter[Verdict | Status]] = {}
        for trial in self.trials:
            bracket = trial.bracket or 0
            for judgment in trial.rungs:
                tables.setdefault((self.ladders[bracket].group, judgment.rung), []).append(judgment)
                held_back = judgment.verdict is Verdict.UNAFFORDABLE
                counts = verdicts.setdefault((bracket, judgment.rung), Counter())
                counts[trial.status if held_back else judgment.verdict] += 1
        rows = []
        for bracket, ladder in enumerate(self.ladders):
            for level in ladder.rungs:
                counts = verdicts.get((bracket, level), Counter())
                lesson, cutoff = self.lesson_at(ladder, level), None
                if level != ladder.rungs[-1] and (
                    keys := sorted(map(lesson.key_of, tables.get((ladder.group, level), ())))
                ):
                    cutoff = self.sign * keys[: lesson.places(len(keys), ladder.eta) or 1][-1]
                promoted = sum(counts[verdict] for verdict in (*PASSING, Verdict.EXEMPT))
                paused, stopped = counts[Verdict.PAUSED], counts[Verdict.STOPPED]
                rows.append(RungRow(bracket, level, counts.total(), cutoff, promoted, paused, stopped))
        return rows


Lister = Callable[[int], list[tuple[float, Path]]]


def _checkpoint_lister(state: SearchState) -> Lister | None:
    if state.directory is None:
        return None
    return partial(migration.unindexed_checkpoints if state.format == 1 else checkpoints.listed, state.directory)


def record_of(state: SearchState, run: Run, now: float, lister: Lister | None = None) -> TrialRecord:
    """A copy of a run that later reports don't change."""
    model_runs: tuple[int, ...] = ()
    if run.id in state.shortlisted:
        retrained = [other.id for other in state.further_runs.get(run.id, ()) if other.status is Status.COMPLETED]
        model_runs = (run.id, *retrained) if run.status is Status.COMPLETED else (*retrained, run.id)
    return TrialRecord(
        run.id,
        detached(run.config),
        run.seed,
        run.bracket if run.phase is Phase.SEARCH else None,
        run.status,
        run.resource,
        ranking.score_of(state, run),
        run.failure,
        run.phase,
        tuple(run.resources),
        tuple(run.values),
        {run.resources[place]: values for place, values in run.samples.items()} if run.samples else {},
        dict(run.metrics),
        tuple(run.judgments.values()),
        tuple(zip(run.times[::2], [*run.times[1::2], now], strict=False)),
        run.used_before,
        run.used_after,
        tuple(run.durations),
        ranking.forecast_of(state, run),
        model_runs,
        lister,
    )


def _finalists(
    retraining: Retraining, ranked: list[TrialRecord], records: list[TrialRecord]
) -> tuple[list[Finalist], list[Finalist]]:
    """The finalists in rank order, and those of them that are tied with the first."""
    finalists: list[Finalist] = []
    tied, winner = [], ranked[0]
    for trial in ranked[: len(retraining.runs)]:
        runs = tuple(records[run.id] for run in retraining.runs[trial.id])
        tests = tuple(records[run.id] for run in retraining.tests[trial.id] if trial is winner)
        finalists.append(Finalist(trial, runs, tests, interval(completed_scores(runs))))
        gap = interval(paired_gaps(retraining.losses(trial.id), retraining.losses(winner.id)))
        if trial is not winner and gap and gap.low <= 0 and finalists[-1].failed <= finalists[0].failed:
            tied.append(finalists[-1])
    return finalists, tied
