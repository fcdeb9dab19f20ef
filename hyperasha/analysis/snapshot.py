"""A search at one moment, as frozen records."""

from collections import Counter
from typing import Any

from brackets import Status, Verdict
from brackets.checks import whole
from brackets.ladder import quota
from brackets.race import paired_gaps
from brackets.runs import PASSING
from hyperasha.analysis.intervals import interval
from hyperasha.records import Estimate, FailureKind, Finalist, RungRow, TrialRecord, completed_scores
from hyperasha.state.history import History
from hyperasha.tuning.retraining import losses, ranking_so_far


class Snapshot:
    """The data of a `Result`.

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
