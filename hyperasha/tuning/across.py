"""A phase under `across`: it hands out the parts of each whole, and has the phase within judge the wholes."""

from collections.abc import Collection, Sequence

from brackets import Judgment
from brackets.across import Stage, learned_scale
from brackets.ladder import reached
from brackets.trials import COMPLETED, INFEASIBLE, PAUSED, RUNNING, STOPPED, Scored
from hyperasha.records import Phase
from hyperasha.state.parts import Parts, is_short_of, note, notes_at
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Decided, Event, Outcome, PartStarted, Reopened, Rescaled, Resumed
from hyperasha.tuning.retraining import RetrainingPhase
from hyperasha.tuning.search import SearchPhase
from hyperasha.tuning.seeds import Seeds

SMALL_SEARCH = 200  # trials
RESCALE_GROWTH = 1.25  # new scales rank every trial anew, so they wait for this many times the scores
RETURNS_TO_SETTLE = 3  # trials that end without a report, before that is taken for the objective's habit


class AcrossPhase:
    """A `TuningPhase` whose jobs are parts. No part waits for another: the last of a stage brings the judgment."""

    def __init__(
        self, state: SearchState, parts: Parts, inner: SearchPhase | RetrainingPhase, phases: Collection[Phase]
    ) -> None:
        self._state, self._parts, self._inner, self._phases = state, parts, inner, phases
        self._seeds = Seeds(state.definition.seed)
        self._busy: set[int] = set()  # the wholes that need nothing until one of their parts comes back

    # What a free worker does

    def next_event(self, now: float) -> Event | None:
        state, inner = self._state, self._inner
        wholes = [whole for whole in state.open_wholes.values() if whole.phase in self._phases]
        for part in (run for run in state.interrupted.values() if run.whole is not None):
            if self._whole_of(part).status is not RUNNING:
                return Decided([Outcome(part.id, STOPPED)], now)
            self._busy.discard(self._whole_of(part).id)
        if isinstance(inner, SearchPhase) and (rescaled := self._rescaled()):
            return rescaled
        for whole in sorted(
            (whole for whole in wholes if whole.id not in self._busy), key=lambda whole: -whole.resource
        ):
            outcome = self._judge_whole(whole, now)
            if event := Decided([outcome], now) if outcome else self._next_part(whole, now):
                return Reopened() if whole.is_trial and state.retraining else event
            if state.ladders_settled:
                self._busy.add(whole.id)
        if isinstance(inner, SearchPhase) and not state.ladders_settled and wholes:
            ended = sum(part.status is COMPLETED for whole in wholes for part in whole.parts or ())
            if ended >= RETURNS_TO_SETTLE or not (state.ledger.on_worker or inner.next_event(now)):
                return inner.ladders_for(self._parts.max_resource, resumable=False, settled=True)
        return inner.next_event(now)

    def _next_part(self, whole: Run, now: float) -> Event | None:
        stage, started = self._target(whole, len(whole.judgments)), whole.parts or ()
        for place, part in enumerate(started):
            if part.id in self._state.interrupted:
                return Resumed(part.id, part.resource, now)
            if place < stage.runs and part.status is not RUNNING and is_short_of(part, stage):
                return Resumed(part.id, part.start, now)
        if len(started) >= stage.runs:
            return None
        run = len(self._state.runs)
        return PartStarted(run, whole.id, self._seeds.of_part(run) if whole.is_trial else whole.seed, now)

    def _rescaled(self) -> Rescaled | None:
        state, parts = self._state, self._parts
        if not parts.are_learned or state.retraining or parts.scores_noted <= parts.scores_in_scales:
            return None
        has_new_task = any(
            scale is None and part.judgments
            for whole in (state.open_wholes.values() if None in parts.scales else ())
            for scale, part in zip(parts.scales, whole.parts or (), strict=False)
        )
        # In a small search, each trial that may be the winner is worth new scales.
        has_completed = bool(state.judgments) and state.judgments[-1].rung == parts.max_resource
        growth = 1 if has_new_task or (has_completed and len(state.trials) < SMALL_SEARCH) else RESCALE_GROWTH
        if parts.scores_noted < growth * parts.scores_in_scales:
            return None
        tasks = len(parts.scales)
        by_task = (
            (part for trial in state.trials for part in (trial.parts or ())[task::tasks]) for task in range(tasks)
        )
        scores = ([noted.score for part in own for noted in part.judgments.values()] for own in by_task)
        return Rescaled([learned_scale(own, state.sign) for own in scores])

    # What a report does

    def rungs(self, part: Run) -> tuple[float, ...]:
        return self._inner.rungs(self._whole_of(part))

    def first_rung(self, part: Run) -> float:
        return self._inner.first_rung(self._whole_of(part))

    def is_due(self, part: Run, resource: float) -> bool:
        return bool(self._new_levels(part, resource)) or self._whole_of(part).status is not RUNNING

    def judge(self, part: Run, report: Scored, now: float) -> Outcome:
        if reached(report.resource, self._parts.max_resource):
            return self.complete(part, report)
        whole = self._whole_of(part)
        notes = self._notes(part, report, self._new_levels(part, report.resource))
        can_wait = report.resumable and self._inner.pauses
        outcome = self._judge_whole(whole, now, part, notes, can_wait) if whole.status is RUNNING else None
        status = outcome.status if outcome else whole.status
        if status is RUNNING:
            passed = len({*whole.judgments, *(judgment.rung for judgment in (outcome.judgments if outcome else ()))})
            if not reached(report.resource, self._target(whole, passed).resource):
                return Outcome(part.id, RUNNING, report.score, report.key, notes, whole=outcome)
        waits = can_wait and status not in (STOPPED, INFEASIBLE)
        start = report.resource if waits else 0
        return Outcome(part.id, PAUSED if waits else STOPPED, report.score, report.key, notes, start, whole=outcome)

    def complete(self, part: Run, result: Scored) -> Outcome:
        """A part that ends early has its last score at every later stage."""
        whole = self._whole_of(part)
        notes = self._notes(part, result, [self._parts.max_resource])
        outcome = self._judge_whole(whole, self._state.ledger.time, part, notes) if whole.status is RUNNING else None
        return Outcome(part.id, COMPLETED, result.score, result.key, notes, whole=outcome)

    def follow(self, runs: Sequence[Run]) -> None:
        self._busy.difference_update(run.id if run.whole is None else run.whole for run in runs)
        if wholes := [run for run in runs if run.whole is None]:
            self._inner.follow(wholes)

    def _judge_whole(
        self, whole: Run, now: float, part: Run | None = None, newest: Sequence[Judgment] = (), can_wait: bool = True
    ) -> Outcome | None:
        """Judge a whole at the highest new stage that it has reached, counting the `newest` scores of `part`."""
        if whole.is_trial and not self._state.ladders_settled:
            return None
        unrecorded = {part.id: newest} if part else {}
        stages = (self._parts.stage_at(whole, level) for level in reversed(self._inner.levels(whole)))
        for stage in (stage for stage in stages if stage.level > whole.resource):
            if notes := notes_at(whole, stage, unrecorded):
                loss, trend = self._parts.loss_and_trend(notes)
                can_wait |= self._parts.ends_its_runs(stage)
                outcome = self._inner.judge(
                    whole, Scored(stage.level, self._parts.sign * loss, loss, can_wait, trend), now
                )
                outcome.trained_to = stage.level
                return outcome
        return None

    def _target(self, whole: Run, rungs_passed: int) -> Stage:
        """The next stage that can halt a whole."""
        return self._parts.stage_at(whole, self._inner.target(whole, rungs_passed))

    def _new_levels(self, part: Run, resource: float) -> list[float]:
        """The resources of stages that a part reaches with this report."""
        noted = max(part.judgments, default=0)
        levels = self._parts.resources if part.phase is Phase.SEARCH else [self._parts.max_resource]
        return [level for level in levels if level > noted and reached(resource, level)]

    def _notes(self, part: Run, report: Scored, levels: Sequence[float]) -> tuple[Judgment, ...]:
        return tuple(note(part, level, report.resource, report.score, report.key, report.trend) for level in levels)

    def _whole_of(self, part: Run) -> Run:
        assert part.whole is not None
        return self._state.runs[part.whole]
