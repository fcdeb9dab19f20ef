"""`print(result)`: the winner, the cautions, the shortlist and the rung tables as plain text."""

from collections import Counter
from typing import NamedTuple

from brackets import Status
from hyperasha.analysis import tasks
from hyperasha.analysis.causes import causes
from hyperasha.analysis.diagnosis import cautions
from hyperasha.analysis.learned import learned
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.text import Table, config_text, counted, interval_text, number, printable, table
from hyperasha.records import Finalist, TrialRecord


class WinnerScore(NamedTuple):
    """The winner's score, and the seeds that it rests on."""

    label: str
    value: str
    basis: str


_ENDINGS = {"target": "it reached its target", "patience": "no better trial came", "request": "it was asked to"}


def no_winner(result: Snapshot) -> str:
    """Why a search has no winner."""
    has_scores = result.settings.get("require") and any(trial.score is not None for trial in result.trials)
    return (
        f"No trial is within the bounds {printable(str(result.settings['require']))}."
        if has_scores
        else "No trial has a score."
    )


def summary(result: Snapshot) -> str:
    """The whole printed result."""
    parts = [
        _winner(result),
        _findings(result),
        _lines(tasks.by_task(result)),
        _lines(shortlist(result)),
        totals(result),
        learned(result),
        _rung_tables(result),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def winner_score(result: Snapshot, best: TrialRecord) -> WinnerScore:
    """The most trustworthy score that the winner has: on its test seeds, its retraining seeds or its search seed."""
    better = f"{'lower' if result.mode == 'min' else 'higher'} is better"
    if estimate := result.estimate:
        ends = "" if estimate.more_seeds else f"95% interval {interval_text(estimate)}, "
        return WinnerScore("Estimate", number(estimate.mean), f"({ends}test seeds: {estimate.seeds}; {better})")
    retrained = result.finalists[0].interval if result.finalists else None
    seeds = f"{retrained.seeds} seeds" if retrained and retrained.seeds > 1 else "one seed"
    score = retrained.mean if retrained else best.score
    return WinnerScore("Score", number(score), f"on the {seeds} that chose it ({better})")


def winner_doubts(result: Snapshot, best: TrialRecord) -> list[str]:
    """Sentences on what the winner's score means, and why it may not hold."""
    lines = []
    if best.status is not Status.COMPLETED and not result.finalists:
        lines.append(f"It has trained for only {number(best.resource)} of {number(result.max_resource)}.")
    tests = result.finalists[0].tests if result.finalists else ()
    if failed := sum(run.status is Status.FAILED for run in tests):
        lines.append(f"It failed on {failed} of its {len(tests)} test seeds.")
    if estimate := result.estimate:
        lines.append(f"That is the {_statistic(estimate.statistic)} of each run's {_measure(result)}.")
        if estimate.more_seeds:
            lines.append(f"An interval needs {counted(estimate.more_seeds, 'more test seed')}.")
        if estimate.collapsed:
            lines.append(f"{estimate.collapsed:.0%} of its test runs collapsed.")
    lines += tasks.comparisons(result)
    if result.tied:
        rivals = ", ".join(str(finalist.id) for finalist in result.tied)
        lines.append(f"The retraining seeds can't tell it apart from trial{'s' * (len(result.tied) > 1)} {rivals}.")
    return lines


def _statistic(kind: str) -> str:
    return {"iqm": "IQM", "worst": "worst task's mean"}.get(kind, kind)


def _measure(result: Snapshot) -> str:
    """The name of what a retraining run's curve is turned into."""
    score = result.settings["score"]
    name = "final value" if score["name"] == "Forecast" else printable(f"{score.get('function', score['name'])} score")
    return f"normalised {name}" if result.across and (result.across.normalize or len(result.scales) > 1) else name


def shortlist(result: Snapshot) -> Table:
    """The finalists on their retraining seeds, or else the best trials."""
    if any(finalist.runs for finalist in result.finalists):
        kind = next((f.interval.statistic for f in result.finalists if f.interval), "mean")
        header = ["trial", _statistic(kind), "95% interval", "seeds", "failed", "in search", "config"]
        return Table("Shortlist, retrained on shared seeds", header, list(map(_finalist_row, result.finalists)), 1)
    trials = result.shortlist()
    numbers = ["score", "forecast", "resource"]
    if all(trial.forecast in (None, trial.score) for trial in trials):
        numbers.remove("forecast")
    rows = [(t.id, *(number(getattr(t, name)) for name in numbers), t.status, config_text(t.config)) for t in trials]
    return Table("Shortlist", ["trial", *numbers, "status", "config"], rows, 2)


def _finalist_row(finalist: Finalist) -> tuple[object, ...]:
    retraining = number(finalist.mean), interval_text(finalist.interval), len(finalist.runs), finalist.failed
    return finalist.id, *retraining, number(finalist.trial.score), config_text(finalist.config)


def _winner(result: Snapshot) -> list[str]:
    if (best := result.best) is None:
        return [no_winner(result)]
    label, value, basis = winner_score(result, best)
    first = f"Best: trial {best.id}, {config_text(best.config)}"
    return [first, f"{label}: {value} {basis}", *winner_doubts(result, best)]


def _findings(result: Snapshot) -> list[str]:
    try:
        return list(map(str, cautions(result)))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Records that contradict each other, as in an edited journal, must not hide the winner.
        return [f"The diagnosis can't read this search: {printable(repr(error))}"]


def _lines(shown: Table) -> list[str]:
    return [shown.title, *table(shown.header, shown.rows, shown.text_columns)] if shown.rows else []


def used_text(result: Snapshot) -> str:
    """The resource used, against the budget."""
    used, budget = number(result.used), result.settings.get("budget")
    if budget and result.used > budget and result.finalists and len(result.sessions) > 1:
        return f"{used} (the budget of {number(budget)} does not cover retraining afterwards)"
    return f"{used} of {number(budget)}" if budget else used


def totals(result: Snapshot) -> list[str]:
    """The counts of trials and failures, and the resource used."""
    statuses = Counter(trial.status for trial in result.trials)
    counts = ", ".join(f"{statuses[status]} {status}" for status in Status if statuses[status])
    lines = [
        f"Trials: {len(result.trials)}" + (f" ({counts})" if counts else "") + f". Resource used: {used_text(result)}."
    ]
    if result.wound_down:
        lines.append(f"The search ended early, as {_ENDINGS[result.wound_down]}.")
    for kind, message, trials in causes(result.trials):
        lines.append(f"Failed as {kind}: {len(trials)}, first trial {trials[0].id}: {message}")
    if result.directory:
        lines.append(f"Run folder: {printable(str(result.directory))}")
    return lines


def _rung_tables(result: Snapshot) -> list[str]:
    cells = []
    for row in result.rungs():
        cutoff = number(row.cutoff if row.records else None)
        cells.append((row.bracket, number(row.resource), row.records, cutoff, row.promoted, row.paused, row.stopped))
    header = ["bracket", "resource", "records", "cutoff", "promoted", "paused", "stopped"]
    return ["Rungs", *table(header, cells)] if result.judgments else []
