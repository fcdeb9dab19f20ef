"""A search at one moment, as frozen records."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from brackets import Judgment, Status, Verdict
from brackets.across import normalised
from brackets.checks import hint, one_of, whole
from brackets.ladder import Ladder, reached
from brackets.lessons import Lesson
from brackets.trials import PASSING
from hyperasha.analysis.retraining import Retrained
from hyperasha.records import Comparison, Estimate, FailureKind, Finalist, Limits, Metrics, Phase, RungRow, TrialRecord
from hyperasha.state import ranking
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import checkpoints, migration
from hyperasha.storage.codec import Codec, detached


class Snapshot:
    """The data of a `Result`.

    Attributes
    ----------
    best : TrialRecord or None
        The winner. None until some trial has a score.
    trials : list of TrialRecord
        One record per sampled configuration, in the order started.
    runs : list of TrialRecord
        Every training run by id: the trials, all retraining and test runs, and their parts.
    sessions : list of (float, dict)
        When each call on the search began, in seconds of searching, and its limits.
    finalists : list of Finalist
        The retrained configurations, best first.
    estimate : Estimate or None
        The winner's true score, from its test seeds alone.
    tied : list of Finalist
        The finalists that their retraining seeds can't tell from the winner.
    gaps : dict
        By finalist: how far it is behind the winner on their shared seeds.
    comparisons : dict
        By baseline: the winner's score less the baseline's, on the test seeds.
    across, scales, stages
        The `Across`, if any; by task, the scores that count as 0 and 1; and by rung, the runs that it asks for.
    wound_down, requests
        Why the search ended before its limits, if it did; and by request from outside, why it was refused, if it was.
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
        self.settings |= _plain(ledger.limits, state.codec)
        self.settings = {
            name: value for name, value in self.settings.items() if value or name not in ("across", "require")
        }
        self.wound_down = state.wound_down
        self.requests = {name: request.refusal for name, request in state.requests.items()}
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
        self.sessions = [(time, _plain(limits, state.codec)) for time, limits in state.sessions]
        lister = _checkpoint_lister(state)
        records = self.runs = [record_of(state, run, self.elapsed, lister) for run in state.runs]
        self.trials = [records[run.id] for run in state.trials]
        self._ranked = [records[trial] for trial in ranking.shortlist(state)]
        self.best: TrialRecord | None = self._ranked[0] if self._ranked else None
        self.finalists: list[Finalist] = []
        self.tied: list[Finalist] = []
        self.estimate: Estimate | None = None
        self.comparisons: dict[str, Comparison] = {}
        self.gaps: dict[int, Estimate | None] = {}
        self.across = state.across if state.parts else None
        self.scales = dict(zip(state.across.names, state.parts.scales, strict=True)) if state.parts else {}
        self.stages = dict(state.parts.stages) if state.parts else {}
        if state.retraining and self.best:
            retrained, winner = Retrained(state, state.retraining, records), self.best.id
            self.finalists = retrained.finalists([trial.id for trial in self._ranked[: len(state.retraining.runs)]])
            self.gaps = {rival.id: retrained.gap(rival.id, winner) for rival in self.finalists[1:]}
            self.tied = [
                rival
                for rival in self.finalists[1:]
                if (gap := self.gaps[rival.id]) and gap.low <= 0 and rival.failed <= self.finalists[0].failed
            ]
            self.estimate, self.comparisons = retrained.test_estimate(winner), retrained.comparisons(winner)

    @property
    def models(self) -> list[TrialRecord]:
        """The winner's fully trained runs, each with its `score`, `seed`, `task` and `checkpoint`.

        Its test runs come first, since the estimate describes those. Within a phase, the best come first.
        """
        phases = [self.finalists[0].tests, self.finalists[0].runs] if self.finalists else []
        models = []
        for runs in (*phases, [self.best] if self.best else []):
            trained = [part for run in runs for part in run.parts or [run] if part.status is Status.COMPLETED]
            models += sorted(
                (replace(run, _model_runs=()) for run in trained), key=lambda run: self.sign * (run.score or 0)
            )
        return models

    def pareto(self, metric: str, mode: str) -> list[TrialRecord]:
        """The fully trained trials that no other beats on both the score and a further metric, best score first.

        `mode` says whether a lower or a higher value of that metric is better. The bounds of `require` don't count.
        """
        sign, points = 1 if one_of("mode", mode, ["min", "max"]) == "min" else -1, []
        for trial in self.trials:
            is_full = trial.status is Status.COMPLETED or (
                trial.status is Status.INFEASIBLE and reached(trial.resource, self.max_resource)
            )
            values: list[Any] = [run.metrics.get(metric) for run in trial.parts or [trial]] if is_full else [None]
            if trial.score is not None and not any(value is None or isinstance(value, str) for value in values):
                points.append((self.sign * trial.score, sign * float(np.mean(np.hstack(values))), trial.id))
        if not points:
            names = {name for run in self.runs for own in run.metrics.values() for name in own}
            raise ValueError(f"no fully trained trial has reported a number as {metric!r}{hint(metric, names)}")
        front: list[tuple[float, float, int]] = []
        for point in sorted(point for point in points if not np.isnan(point[1])):
            if not front or point[1] < front[-1][1] or point[:2] == front[-1][:2]:
                front.append(point)
        return [self.runs[trial] for _, _, trial in front]

    def score_matrix(self) -> NDArray[np.float64]:
        """The winner's test scores as an array of seeds by tasks, as rliable takes them.

        They are normalised only if `Across` was given `normalize`. A seed on which a run failed is left out.
        """
        tests = [run for run in self.finalists[0].tests if run.status is Status.COMPLETED] if self.finalists else []
        if not tests:
            raise ValueError("the winner has no test scores: search with retrain=Retrain(), or call result.retrain")
        scales = self.scales if self.across and self.across.normalize else {}
        rows = ([(part.score or 0, scales.get(part.task)) for part in run.parts or [run]] for run in tests)
        return np.array([[normalised(score, scale) if scale else score for score, scale in row] for row in rows])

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


def _plain(limits: Limits, codec: Codec) -> dict[str, Any]:
    """Limits as plain data. Baselines, a statistic and `stop` show only where they were asked for."""
    data = {name: value for name, value in asdict(limits).items() if value or name != "stop"}
    if data["retrain"]:
        data["retrain"] = {
            name: codec.decode(value) for name, value in data["retrain"].items() if (name, value) not in _UNASKED
        }
    return data


_UNASKED = (("baselines", None), ("statistic", "mean"))
Lister = Callable[[int], list[tuple[float, Path]]]


def _checkpoint_lister(state: SearchState) -> Lister | None:
    if state.directory is None:
        return None
    return partial(migration.unindexed_checkpoints if state.format == 1 else checkpoints.listed, state.directory)


def record_of(state: SearchState, run: Run, now: float, lister: Lister | None = None) -> TrialRecord:
    """A copy of a run that later reports don't change."""
    return TrialRecord(
        run.id,
        detached(run.config),
        run.seed,
        state.runs[run.trial].bracket if run.phase is Phase.SEARCH else None,
        run.status,
        run.resource,
        ranking.score_of(state, run),
        run.failure,
        run.phase,
        tuple(run.resources),
        tuple(run.values),
        {run.resources[place]: values for place, values in run.samples.items()} if run.samples else {},
        Metrics(run.metrics),
        tuple(run.judgments.values()),
        tuple(zip(run.times[::2], [*run.times[1::2], now], strict=False)),
        run.used_before,
        run.used_after,
        tuple(run.durations),
        ranking.forecast_of(state, run),
        run.task,
        tuple(record_of(state, part, now, lister) for part in run.parts) if run.parts else (),
        _model_runs(state, run) if run.parts or run.id in state.shortlisted else (),
        lister,
    )


def _model_runs(state: SearchState, run: Run) -> tuple[int, ...]:
    """The runs that may hold a finalist's model, in order of preference. Several tasks have no one model."""
    retraining, runs = state.retraining, [run]
    if run.id in state.shortlisted:
        retrained = [other for other in state.further_runs.get(run.id, ()) if other.status is Status.COMPLETED]
        runs = [run, *retrained] if run.status is Status.COMPLETED else [*retrained, run]
        if retraining and retraining.ranking and retraining.ranking[0] == run.id:
            runs = [*sorted((t for t in retraining.tests[run.id] if t in retrained), key=lambda t: t.key or 0), *runs]
    if run.parts is not None and len(state.across.names) == 1:
        runs = [part for whole in runs for part in whole.parts or ()]
    return tuple(one.id for one in runs)
