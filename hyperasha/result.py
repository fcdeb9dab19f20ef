"""The result of a search: a snapshot that answers which configuration won, and how sure that is."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brackets import Retrain, Status, Verdict
from brackets.checks import whole
from brackets.ladder import quota
from brackets.race import paired_gaps
from brackets.runs import PASSING
from brackets.scores import Custom, Score, as_score
from hyperasha import journal
from hyperasha.codec import Codec, holds_opaque
from hyperasha.finals import losses, ranking_so_far
from hyperasha.history import History
from hyperasha.intervals import interval
from hyperasha.records import Estimate, FailureKind, Finalist, RungRow, TrialRecord, completed_scores
from hyperasha.replay import replay
from hyperasha.samplers.source import checked_configs
from hyperasha.settings import codec_for
from hyperasha.space import Space

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure

    from hyperasha.diagnosis import Diagnosis
    from hyperasha.pools.base import Pool
    from hyperasha.trial import Trial


class Result:
    """What a search found. `print` it for the winner, the shortlist and the rung tables.

    Attributes
    ----------
    best : TrialRecord or None
        The winner. None until some trial has a score.
    trials : list of TrialRecord
        One record a sampled configuration, in the order started.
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
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self.settings: dict[str, Any] = history.codec.decode(history.header) | history.limits
        del self.settings["event"]
        self.mode: str = self.settings["mode"]
        self.sign = history.sign  # a score times this is lower when better
        self.max_resource: float = self.settings["max_resource"]
        self.seed: int = self.settings["seed"]
        self.directory = history.directory
        self.used = history.used
        self.elapsed = history.time
        self.ladders = list(history.ladders)
        self.judgments = list(history.judgments)
        self.sessions = list(history.sessions)
        records = self.runs = [history.record(entry) for entry in history.entries]
        self.trials = [records[entry.id] for entry in history.trials]
        self.finalists, self.tied = _finalists(history, records)
        self.estimate: Estimate | None = None
        if self.finalists:
            self.estimate = interval(completed_scores(self.finalists[0].tests))
        first = [finalist.id for finalist in self.finalists]
        if history.titleholder is not None and not first:
            first = [history.titleholder] if history.limits.get("retrain") else []
        order = dict.fromkeys(first + [entry.id for entry in history.ranked(history.trials)])
        self._ranked = [records[trial] for trial in order]
        self.best: TrialRecord | None = self._ranked[0] if self._ranked else None

    def shortlist(self, k: int = 5) -> list[TrialRecord]:
        """The best `k` trials: finalists first, then by resource reached, then by score."""
        return self._ranked[: whole("k", k, 0)]

    @property
    def failures(self) -> dict[FailureKind, int]:
        """How many trials of the search failed, by kind."""
        return dict(Counter(trial.failure.kind for trial in self.trials if trial.failure).most_common())

    def rungs(self) -> list[RungRow]:
        """Each bracket's rung table, from its grace period to `max_resource`."""
        tables: dict[tuple[int, float], list[float]] = {}
        verdicts: dict[tuple[int, float], Counter[Verdict | Status]] = {}
        for trial in self.trials:
            for judgment in trial.rungs:
                bracket = trial.bracket or 0
                tables.setdefault((self.ladders[bracket].group, judgment.rung), []).append(self.sign * judgment.score)
                held_back = judgment.verdict is Verdict.UNAFFORDABLE
                verdicts.setdefault((bracket, judgment.rung), Counter())[
                    trial.status if held_back else judgment.verdict
                ] += 1
        rows = []
        for bracket, ladder in enumerate(self.ladders):
            for level in ladder.rungs:
                counts = verdicts.get((bracket, level), Counter())
                table = sorted(tables.get((ladder.group, level), []))
                judged = table and level != ladder.rungs[-1]
                cutoff = self.sign * table[max(1, quota(len(table), ladder.eta)) - 1] if judged else None
                promoted = sum(counts[verdict] for verdict in (*PASSING, Verdict.EXEMPT))
                paused, stopped = counts[Verdict.PAUSED], counts[Verdict.STOPPED]
                rows.append(RungRow(bracket, level, counts.total(), cutoff, promoted, paused, stopped))
        return rows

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
        trial_timeout: float | None = None,
        progress: bool = True,
    ) -> "Result":
        """Retrain the shortlist on fresh seeds now, outside the search's budget, and return the new result.

        Give a `Retrain`, or its `top`, `seeds` and `test_seeds`. `n_jobs`, `pool`, `trial_timeout` and
        `progress` are as for `tune`. The runs are added to the run folder, if there is one.
        """
        from hyperasha.driver import Runner
        from hyperasha.tuner import Tuner

        given: dict[str, Any] = {"top": top, "seeds": seeds, "test_seeds": test_seeds}
        given = {name: value for name, value in given.items() if value is not None}
        if retrain is not None and (given or not isinstance(retrain, Retrain)):
            raise TypeError(f"give either a Retrain or top, seeds and test_seeds, got {retrain!r} and {given}")
        if self.best is None:
            raise ValueError("there is nothing to retrain: no trial has a score")
        if self._history.score is None:
            raise ValueError(
                "this search was scored by a function, which is not stored: use load(directory, score=...)"
            )
        if any(holds_opaque(trial.config) for trial in self.trials):
            raise ValueError("the configurations hold objects, which are not stored: use load(directory, space=...)")
        runner = Runner.checked(objective, n_jobs, pool, trial_timeout, progress)
        with Tuner.for_retraining(self._history, retrain or Retrain(**given)) as tuner:
            return runner.run(tuner)

    def to_pandas(self, table: str = "trials") -> "pandas.DataFrame":
        """The table "trials" (best first), "reports", "retraining" or "rungs". It needs the pandas extra."""
        from hyperasha.export import to_pandas

        return to_pandas(self, table)

    def diagnose(self) -> "Diagnosis":
        """Whether to believe this search and what to change next time, as findings, the most serious first."""
        from hyperasha.diagnosis import diagnose

        return diagnose(self)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that opens offline, and return its path. It needs the plot extra."""
        from hyperasha.report.page import write

        return write(self, path)

    def plot(self, name: str) -> "Figure":
        """A plotly figure: "progress", "finalists", "curves", "parameters", "survival", "shares" or "timeline"."""
        from hyperasha.report.figures import figure

        return figure(self, name)

    def plots(self) -> dict[str, "Figure"]:
        """Every figure of `plot`, by name."""
        from hyperasha.report.figures import figures

        return figures(self)

    def _repr_html_(self) -> str:
        from hyperasha.report.markup import notebook

        return notebook(self)

    def __getstate__(self) -> dict[str, Any]:
        history = copy.copy(self._history)
        history.journal = None
        if isinstance(history.score, Custom):
            history.score = None  # as after `load`: pickle can't store most functions
        return vars(self) | {"_history": history}

    def __str__(self) -> str:
        from hyperasha.summary import summary

        return summary(self)

    def __repr__(self) -> str:
        return f"<Result of {len(self.trials)} trials, best {self.best!r}>"


def _finalists(history: History, records: list[TrialRecord]) -> tuple[list[Finalist], list[Finalist]]:
    """The finalists in rank order, and those of them that are tied with the first."""
    finals = history.finals
    if finals is None or not finals.runs:
        return [], []
    table = dict(zip(finals.runs, losses(finals, history.sign), strict=True))
    order = finals.ranking or ranking_so_far(finals, history.sign)
    finalists, tied = [], []
    for trial in order:
        runs = tuple(records[run.id] for run in finals.runs[trial])
        tests = tuple(records[run.id] for run in finals.tests if trial == order[0])
        finalists.append(Finalist(records[trial], runs, tests, interval(completed_scores(runs))))
        gap = interval(paired_gaps(table[trial], table[order[0]]))
        if trial != order[0] and gap and gap.low <= 0 and finalists[-1].failed <= finalists[0].failed:
            tied.append(finalists[-1])
    return finalists, tied


def load(
    directory: str | os.PathLike[str],
    *,
    space: Space | Mapping[str, Any] | None = None,
    configs: Iterable[Mapping[str, Any]] = (),
    score: Score | Callable[[list[float]], float] | None = None,
) -> Result:
    """Read a run folder, also while its search runs. No stored code is run.

    Objects in configurations, such as classes, come back as placeholders that show their names.
    Pass the search's `space` (or `configs`) to get the objects, and its `score` if that was a function
    and you mean to retrain.
    """
    folder = Path(directory).expanduser().absolute()
    if not (folder / journal.FILE_NAME).is_file():
        raise FileNotFoundError(f"{str(folder)!r} is not a run folder: it has no {journal.FILE_NAME}")
    codec, configs = Codec(), list(configs)
    if space or configs:
        space = space if isinstance(space, Space) else Space(space or {})
        codec = codec_for(space, checked_configs(configs, space))
    history = History(codec, None if score is None else as_score(score), folder)
    with journal.collector_paused():
        replay(folder, history)
        if not history.header:
            raise journal.JournalError(f"{folder / journal.FILE_NAME} holds no search: it has no whole first line")
        return Result(history)
