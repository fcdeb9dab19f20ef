"""The result of a search: a snapshot that answers which configuration won, and how sure that is."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brackets import Retrain
from brackets.scores import Custom
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.state.search_state import SearchState
from hyperasha.storage.codec import holds_opaque

if TYPE_CHECKING:
    from datetime import timedelta

    import pandas
    from plotly.graph_objects import Figure

    from hyperasha.analysis.diagnosis import Diagnosis
    from hyperasha.execution.pool import Pool
    from hyperasha.trial import Trial


class Result(Snapshot):
    """What a search found. `print` it for the winner, the shortlist and the rung tables.

    `Snapshot` lists its attributes: `best`, `trials`, `finalists`, `estimate` and others.
    """

    def __init__(self, state: SearchState, now: float | None = None) -> None:
        super().__init__(state, now)
        self._state = state

    def retrain(
        self,
        objective: Callable[["Trial"], Any],
        retrain: Retrain | None = None,
        *,
        top: int | None = None,
        seeds: int | None = None,
        test_seeds: int | None = None,
        n_jobs: int = 1,
        pool: "Pool | None" = None,
        trial_timeout: "float | str | timedelta | None" = None,
        allow_changes: bool = False,
        progress: bool = True,
    ) -> "Result":
        """Retrain the shortlist on fresh seeds now, outside the search's budget, and return the new result.

        Give a `Retrain`, or its `top`, `seeds` and `test_seeds`. `n_jobs`, `pool`, `trial_timeout` and
        `progress` are as for `tune`. The runs are added to the run folder, if there is one.

        Retraining adds up: only the runs that are still missing are trained. An objective other than the one that
        made the earlier runs starts on fresh seeds instead, unless `allow_changes` says that their scores compare.
        """
        from hyperasha.execution.driver import Runner
        from hyperasha.tuning.tuner import Tuner

        given: dict[str, Any] = {"top": top, "seeds": seeds, "test_seeds": test_seeds}
        given = {name: value for name, value in given.items() if value is not None}
        if retrain is not None and (given or not isinstance(retrain, Retrain)):
            raise TypeError(f"give either a Retrain or top, seeds and test_seeds, got {retrain!r} and {given}")
        if self.best is None:
            raise ValueError("there is nothing to retrain: no trial has a score")
        if self._state.score is None:
            raise ValueError(
                "this search was scored by a function, which is not stored: use load(directory, score=...)"
            )
        if any(holds_opaque(trial.config) for trial in self.trials):
            raise ValueError("the configurations hold objects, which are not stored: use load(directory, space=...)")
        runner = Runner.checked(objective, n_jobs, pool, trial_timeout, progress)
        with Tuner.for_retraining(self._state, retrain or Retrain(**given), objective, allow_changes) as tuner:
            return runner.run(tuner)

    def to_pandas(self, table: str = "trials") -> "pandas.DataFrame":
        """The table "trials" (best first), "reports", "retraining" or "rungs". It needs the pandas extra."""
        from hyperasha.analysis.export import to_pandas

        return to_pandas(self, table)

    def diagnose(self) -> "Diagnosis":
        """Whether to believe this search and what to change next time, as findings, the most serious first."""
        from hyperasha.analysis.diagnosis import diagnose

        return diagnose(self)

    def importances(self) -> dict[str, float]:
        """Each varying parameter's share in the final score over the whole space, largest first. They sum to 1.

        Raises ValueError if the trials are too few to tell, and says about how many are needed.
        """
        from hyperasha.analysis.importances import importances

        return importances(self)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that opens offline, and return its path. It needs the plot extra."""
        from hyperasha.analysis.report.page import write

        return write(self, path)

    def plot(self, name: str) -> "Figure":
        """A plotly figure: "progress", "finalists", "curves", "parameters", "survival", "shares" or "timeline"."""
        from hyperasha.analysis.report.figures import figure

        return figure(self, name)

    def plots(self) -> dict[str, "Figure"]:
        """Every figure of `plot`, by name."""
        from hyperasha.analysis.report.figures import figures

        return figures(self)

    def _repr_html_(self) -> str:
        from hyperasha.analysis.report.markup import notebook

        return notebook(self)

    def __getstate__(self) -> dict[str, Any]:
        state = copy.copy(self._state)
        if isinstance(state.score, Custom):
            state.score = None  # as after `load`: pickle can't store most functions
        return vars(self) | {"_state": state}

    def __str__(self) -> str:
        from hyperasha.analysis.summary import summary

        return summary(self)

    def __repr__(self) -> str:
        return f"<Result of {len(self.trials)} trials, best {self.best!r}>"
