"""`print(result)`: the winner, the important findings, the shortlist and the rung tables as plain text."""

from collections import Counter

from brackets import Status
from hyperasha.analysis.diagnosis import diagnose
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.text import config_text, interval_text, number, printable, table


def summary(result: Snapshot) -> str:
    """The whole printed result."""
    parts = [headline(result), _findings(result), _shortlist(result), totals(result), _rung_tables(result)]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def headline(result: Snapshot) -> list[str]:
    """The winner, and how far to trust its score."""
    best = result.best
    if best is None:
        return ["No trial has a score."]
    lines = [f"Best: trial {best.id}, {config_text(best.config)}"]
    better = "lower" if result.mode == "min" else "higher"
    if estimate := result.estimate:
        ends = f"95% interval {interval_text(estimate)}, " if estimate.seeds > 1 else ""
        lines.append(f"Estimate: {number(estimate.mean)} ({ends}test seeds: {estimate.seeds}; {better} is better)")
    elif result.finalists and (mean := result.finalists[0].interval):
        lines.append(f"Score: {number(mean.mean)} on the {mean.seeds} seeds that chose it ({better} is better)")
    else:
        lines.append(f"Score: {number(best.score)} on the one seed that chose it ({better} is better)")
    if best.status is not Status.COMPLETED and not result.finalists:
        lines.append(f"It has trained for only {number(best.resource)} of {number(result.max_resource)}.")
    if result.finalists and (failed := sum(run.status is Status.FAILED for run in result.finalists[0].tests)):
        lines.append(f"It failed on {failed} of its {len(result.finalists[0].tests)} test seeds.")
    if result.tied:
        rivals = ", ".join(str(finalist.id) for finalist in result.tied)
        lines.append(f"The retraining seeds can't tell it apart from trial{'s' * (len(result.tied) > 1)} {rivals}.")
    return lines


def shortlist_table(result: Snapshot) -> tuple[list[str], list[tuple[object, ...]]]:
    """The header and rows of the finalists on their retraining seeds, or else of the best trials."""
    rows: list[tuple[object, ...]]
    if any(finalist.runs for finalist in result.finalists):
        header = ["trial", "mean", "95% interval", "seeds", "failed", "in search", "config"]
        rows = [
            (
                f.id,
                number(f.mean),
                interval_text(f.interval),
                len(f.runs),
                f.failed,
                number(f.trial.score),
                config_text(f.config),
            )
            for f in result.finalists
        ]
        return header, rows
    rows = [(t.id, number(t.score), number(t.resource), t.status, config_text(t.config)) for t in result.shortlist()]
    return ["trial", "score", "resource", "status", "config"], rows


def _findings(result: Snapshot) -> list[str]:
    try:
        return list(map(str, diagnose(result).important))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Records that contradict each other, as in an edited journal, must not hide the winner.
        return [f"The diagnosis can't read this search: {printable(repr(error))}"]


def _shortlist(result: Snapshot) -> list[str]:
    header, rows = shortlist_table(result)
    if "seeds" in header:
        return ["Shortlist, retrained on shared seeds", *table(header, rows, 1)]
    return ["Shortlist", *table(header, rows, 2)] if rows else []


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
    for kind, count in result.failures.items():
        trial, failure = next((t.id, t.failure) for t in result.trials if t.failure and t.failure.kind is kind)
        lines.append(f"Failed as {kind}: {count}, first trial {trial}: {printable(failure.message[:200])}")
    if result.directory:
        lines.append(f"Run folder: {printable(str(result.directory))}")
    return lines


def _rung_tables(result: Snapshot) -> list[str]:
    rows = [
        (
            r.bracket,
            number(r.resource),
            r.records,
            number(r.cutoff if r.records else None),
            r.promoted,
            r.paused,
            r.stopped,
        )
        for r in result.rungs()
    ]
    header = ["bracket", "resource", "records", "cutoff", "promoted", "paused", "stopped"]
    return ["Rungs", *table(header, rows)] if result.judgments else []
