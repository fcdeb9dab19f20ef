"""The mistakes in an objective's use of its `Trial` that would give a wrong result."""

from pathlib import Path

from brackets.ladder import reached
from hyperasha.trial import Trial, UsageError

_RESUME_LOOP = "for epoch in range(trial.start + 1, max_resource + 1)"


class Contract:
    """Checks one call of the objective. `checkpoint` is the one that the call was given.

    In a search that never pauses, `may_restart` lets an objective that saves only to keep its model train again
    from the beginning after an interruption.
    """

    def __init__(self, trial: Trial, checkpoint: Path | None, may_restart: bool) -> None:
        self._trial, self._start, self._may_restart = trial, trial.start, may_restart
        self._must_load = checkpoint is not None and any(checkpoint.iterdir())
        self._latest: float | None = None

    def check_report(self, resource: float) -> None:
        """Raise if a report at this resource shows a mistake."""
        trial, start, latest = self._trial, self._start, self._latest
        if latest is not None and not reached(resource, latest):
            raise UsageError(
                f"trial {trial.id} reported resource {resource} after {latest}, but the resource is the total "
                "training so far and can't go down. To tune across folds or environments, pass across=Across(tasks) "
                "and train only trial.task."
            )
        if start and not latest and resource:  # a report at 0 shows an untrained model, and is never judged
            if not reached(start, resource):
                self.check_loaded()
            elif trial._checkpoint_was_read or not self._may_restart:
                self.check_loaded()
                raise UsageError(
                    f"trial {trial.id} was resumed at trial.start={start}, but reported resource {resource}, which it "
                    f"had already passed. Count on from there, as in `{_RESUME_LOOP}`, and report only after training."
                )
        self._latest = resource

    def check_loaded(self) -> None:
        """Raise if a resumed objective has not looked at its checkpoint."""
        if self._must_load and not self._trial._checkpoint_was_read and not self._latest:
            error = UsageError(
                f"trial {self._trial.id} was resumed at trial.start={self._start}, but never read trial.checkpoint, so "
                f"it would go on with an untrained model. Load what save wrote from that folder, and count on with "
                f"`{_RESUME_LOOP}`. To save only the final model, use Schedule(promotion='stop')."
            )
            error.spoils_reports = False
            raise error


def replaced_after_judging(trial: int, resource: float) -> UsageError:
    """The error for an objective that trains on after it has replaced a value that a rung had judged."""
    return UsageError(
        f"trial {trial} reported two values at resource {resource}, and a rung had judged the first. Report once per "
        "resource, after training: leave out a check before training, such as Lightning's sanity check, and pass "
        "further numbers as trial.report(..., name=value)."
    )
