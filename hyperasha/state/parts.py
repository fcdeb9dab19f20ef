"""Under `across`, a configuration's run is a *whole*, which trains nothing itself. Its *parts* do, each on one task.

The brackets and the race see only wholes. A part's judgments just note its score at each stage's resource.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from brackets import Judgment, Verdict
from brackets.across import Across, Scale, Stage, normalised
from brackets.summaries import Row, summary
from brackets.trials import COMPLETED, FAILED, INFEASIBLE, PAUSED, RUNNING, STOPPED
from hyperasha.records import Failure, Phase
from hyperasha.state.runs import Run
from hyperasha.storage.events import Outcome


@dataclass
class Parts:
    """How the scores of parts make the score of their whole."""

    across: Across
    sign: int
    max_resource: float
    scales: list[Scale | None]  # by task
    are_learned: bool
    stages: dict[float, Stage] = field(default_factory=dict)  # by level
    resources: list[float] = field(default_factory=list)  # those of the stages, ascending
    scores_noted: int = 0
    scores_in_scales: int = 0

    def last_stage(self, whole: Run) -> Stage:
        """All that a whole can be asked for. In a retraining, that is one seed on each task."""
        runs = self.across.runs if whole.phase is Phase.SEARCH else len(self.scales)
        return Stage(self.max_resource, runs, self.max_resource)

    def stage_at(self, whole: Run, level: float) -> Stage:
        return self.last_stage(whole) if level == self.max_resource else self.stages[level]

    def ends_its_runs(self, stage: Stage) -> bool:
        """Whether no run goes straight on from a stage, so that a whole can wait there without a checkpoint."""
        return all(stage.resource >= other.resource for other in self.stages.values() if other.runs == 1)

    def rows(self, notes: Sequence[Judgment], with_trends: bool = False) -> list[Row]:
        """The normalised losses of a whole's first parts, a row for each seed."""
        tasks = len(self.scales)
        scores = [
            note.score + self.sign * note.basis[1] if with_trends and note.basis else note.score for note in notes
        ]
        losses = [self.sign * normalised(score, self.scales[place % tasks]) for place, score in enumerate(scores)]
        return [losses[first : first + tasks] for first in range(0, len(losses), tasks)]

    def loss_and_trend(self, notes: Sequence[Judgment]) -> tuple[float, float]:
        loss = summary(self.rows(notes), self.across.aggregate)
        return loss, summary(self.rows(notes, with_trends=True), self.across.aggregate) - loss

    def note_stage(self, whole: Run, level: float, score: float, used: float) -> None:
        """A whole's stages make its curve. Its seconds are those of an average run."""
        seconds = sum(sum(part.durations) for part in whole.parts or ()) / self.last_stage(whole).runs
        whole.resources, whole.values = (*whole.resources, level), (*whole.values, score)
        whole.durations, whole.used_after = (*whole.durations, seconds - sum(whole.durations)), used

    def rescore(self, whole: Run) -> None:
        """Work out a whole's scores again, on the present scales."""
        found = {level: self.loss_and_trend(notes_at(whole, self.stage_at(whole, level))) for level in whole.resources}
        whole.values = tuple(self.sign * loss for loss, _ in found.values())
        if whole.score is not None:
            whole.score, whole.key = whole.values[-1], self.sign * whole.values[-1]
        for rung, judgment in whole.judgments.items():
            loss, trend = found[judgment.resource]
            basis = (loss, trend) if trend else None
            whole.judgments[rung] = replace(judgment, score=self.sign * loss, key=loss + trend, basis=basis)


def consequences(run: Run, runs: Sequence[Run]) -> list[Outcome]:
    """A part that fails or is infeasible takes its whole with it, and a whole that ends takes its paused parts."""
    if run.failure and run.whole is not None and runs[run.whole].status in (RUNNING, PAUSED):
        where = "" if run.task is None else f" (on task {run.task!r})"
        return [
            Outcome(
                run.whole, FAILED, failure=Failure(run.failure.kind, run.failure.message + where, run.failure.traceback)
            )
        ]
    if run.status is INFEASIBLE and run.whole is not None and runs[run.whole].status in (RUNNING, PAUSED):
        return [Outcome(run.whole, INFEASIBLE)]
    paused = [part for part in run.parts or () if part.status is PAUSED and run.status in (STOPPED, INFEASIBLE)]
    return [Outcome(part.id, STOPPED, part.score, part.key) for part in paused]


def notes_at(whole: Run, stage: Stage, newest: Mapping[int, Sequence[Judgment]] = {}) -> list[Judgment]:
    """The scores of the parts that a stage asks for, or none unless all are there. `newest` are not recorded yet."""
    notes = []
    for part in (whole.parts or ())[: stage.runs]:
        known = [*part.judgments.values(), *newest.get(part.id, ())]
        notes += [note for note in known if note.rung >= stage.resource][:1]
    return notes if len(notes) == stage.runs else []


def note(part: Run, level: float, resource: float, score: float, key: float, trend: float) -> Judgment:
    """A part's score at `level`."""
    return Judgment(part.id, level, resource, score, Verdict.EXEMPT, key, (key, trend) if trend else None)


def is_short_of(part: Run, stage: Stage) -> bool:
    """Whether a part must train on for a stage."""
    return part.status is not COMPLETED and max(part.judgments, default=0) < stage.resource
