"""Ending a search before its limits."""

from dataclasses import dataclass

from brackets.checks import number, positive


@dataclass(frozen=True)
class Stop:
    """End the search early. Trials that are running go on for as long as they pass their rungs, and so does retraining.

    Parameters
    ----------
    target
        End once a fully trained trial has this score or a better one.
    patience
        End once this many full trainings' worth of resource has brought no better fully trained trial.
    """

    target: float | None = None
    patience: float | None = None

    def __post_init__(self) -> None:
        if self.target is None and self.patience is None:
            raise ValueError("Stop needs a target or a patience, got neither")
        for name, check in ("target", number), ("patience", positive):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check(name, getattr(self, name)))

    def reason(self, sign: int, best: float, trainings_since: float) -> str | None:
        """Why to end now, given the best score and the resource used since it came."""
        if self.target is not None and sign * best <= sign * self.target:
            return "target"
        return "patience" if self.patience is not None and trainings_since >= self.patience else None
