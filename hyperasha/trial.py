"""The live trial that an objective receives."""

from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from brackets.values import plain, plain_resource

Value = float | list[float] | None
Save = Callable[[Path], object]


class InvalidConfig(Exception):
    """Raise this in an objective to reject its configuration; the trial fails as "invalid_config"."""


class UsageError(ValueError):
    """The objective uses its `Trial` in a way that would give a wrong result. Mend it, and repeat the call."""

    spoils_reports = True  # whether the reports made before the mistake showed may be wrong too


class StopTrial(BaseException):
    """Raised by `Trial.report` when the trial is stopped or paused, or reports beyond `max_resource`.

    Let it pass. It is no `Exception`, so ``except Exception`` does not swallow it, and ``finally`` blocks run.
    """


class Report(NamedTuple):
    """One call of `Trial.report`, in plain Python values."""

    resource: float
    value: Value
    resumable: bool
    metrics: dict[str, Any]


class Trial:
    """What an objective needs to train one configuration.

    To run an objective by hand, make one yourself: ``objective(Trial(config, seed=7))``. It is
    never stopped.

    Attributes
    ----------
    config : dict
        The configuration to train.
    seed : int
        The seed for this run's randomness.
    task : str, number or None
        Under `across`, the task that this run trains on.
    id : int
        The trial's number.
    start : int or float
        The resource at which `checkpoint` was saved; 0 without one.
    checkpoint : Path or None
        The folder that `save` filled, if the trial is being resumed.
    curve : list of (resource, value)
        What this call of the objective has reported so far.
    """

    def __init__(
        self,
        config: dict[str, Any],
        seed: int = 0,
        id: int = 0,
        start: float = 0,
        checkpoint: Path | None = None,
        task: Any = None,
        _ladder: Sequence[float] = (),
        _listener: Callable[[Report, Save | None], None] | None = None,
    ) -> None:
        self.config, self.seed, self.id, self.task = config, seed, id, task
        self.start: Any = start  # Any, so that range(trial.start, ...) type-checks when resources are whole numbers
        self.curve: list[tuple[float, Value]] = []
        self._checkpoint, self._checkpoint_was_read = checkpoint, False
        self._ladder, self._listener = _ladder, _listener

    def __repr__(self) -> str:
        return f"Trial(config={self.config!r}, seed={self.seed}, id={self.id}, start={self.start})"

    @property
    def checkpoint(self) -> Path | None:
        self._checkpoint_was_read = True
        return self._checkpoint

    @checkpoint.setter
    def checkpoint(self, folder: Path | None) -> None:
        self._checkpoint = folder

    @property
    def rungs(self) -> tuple[Any, ...]:
        """The rungs still ahead, ending with `max_resource`."""
        reached = self.curve[-1][0] if self.curve else self.start
        return tuple(rung for rung in self._ladder if rung > reached)

    def report(self, resource: float, value: Any, *, save: Save | None = None, **metrics: Any) -> None:
        """Report progress. When this returns or raises `StopTrial`, the report is in the journal.

        Parameters
        ----------
        resource : int or float
            The total spent on this trial so far: epochs, steps, tokens.
        value : number or sequence of numbers
            The metric being tuned, or its samples (episodes, folds, seeds).
        save : callable, optional
            ``save(folder)`` writes the training state into an empty folder. It is called only when
            a checkpoint is needed, and lets the trial be paused and later promoted.
        **metrics : number, sequence of numbers or str
            Anything else to record beside `value`.

        Raises
        ------
        StopTrial
            When the trial is to go no further. The report at `max_resource` returns, so the code after the loop runs.
        UsageError
            When this report shows a mistake in the objective, such as a resource that goes down.
        """
        if save is not None and not callable(save):
            raise TypeError(f"save must be a function that takes a folder, got {save!r:.80}")
        extras = {name: _plain_metric(name, metric) for name, metric in metrics.items()}
        report = Report(plain_resource(resource), plain(value), save is not None, extras)
        self.curve.append((report.resource, report.value))
        if self._listener is not None:
            self._listener(report, save)


def returned_score(returned: Any, reported: Sequence[Value], resource: float) -> Value:
    """What an objective returned, as a number or a list of samples. None if it is no score, such as a model."""
    if isinstance(returned, tuple) and any(
        isinstance(item, Real) or getattr(item, "ndim", 1) == 0 for item in returned
    ):
        raise UsageError(
            f"the objective returned the tuple {returned!r:.80}, but a search tunes one number. Return that number, "
            "and pass others to trial.report(..., name=value). For samples of one score, return a list."
        )
    if isinstance(returned, bool | tuple) or (reported and getattr(returned, "ndim", 0) > 1):
        return None
    try:
        value = plain(returned)
    except TypeError:
        return None
    if isinstance(value, list) and reported:
        # A history holds the reported values, or has one for each report or epoch. It is no sample of the final score.
        holds_reports = len(reported) > 1 and set(map(str, reported)) <= set(map(str, value))
        if not value or holds_reports or (len(value) > 4 and len(value) in (len(reported), resource)):
            return None
    return value


def _plain_metric(name: str, metric: Any) -> Any:
    if type(metric) in (str, int, bool):
        return metric
    try:
        return plain(metric)
    except TypeError:
        allowed = "a number, a sequence of numbers or a str"
        raise TypeError(f"metric {name!r} must be {allowed}, got {metric!r:.80}") from None


Objective = Callable[[Trial], Any]
