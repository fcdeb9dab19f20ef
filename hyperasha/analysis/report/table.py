"""The table of trials, as data for the page's script to sort and to show a page at a time."""

from typing import Any

from hyperasha.analysis.diagnosis.axes import is_number
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.report.panels import Data
from hyperasha.analysis.text import builtin, printable, value_text

COLUMNS = ["rank", "trial", "status", "score", "forecast", "resource", "bracket", "seconds", "seed"]
TRACEBACK_LINES = 30


def table(facts: Facts) -> Data:
    """One row per trial, the winner first. A failed trial's text is in `failures`, which holds each text once."""
    names = list(dict.fromkeys(name for trial in facts.trials for name in trial.config))
    rows, failures, failure_of = [], dict[str, int](), {}
    for rank, trial in enumerate(facts.best_first, 1):
        status = str(trial.status)
        if failure := trial.failure:
            status = f"failed: {failure.kind}"
            text = [failure.message[:500], *failure.traceback.splitlines()[-TRACEBACK_LINES:]]
            failure_of[trial.id] = failures.setdefault("\n".join(printable(line[:500]) for line in text), len(failures))
        seconds = round(trial.seconds, 3)
        place = rank if rank <= len(facts.ranked) else None
        config = [_cell(builtin(trial.config[name])) if name in trial.config else None for name in names]
        numbers = trial.score, trial.forecast, trial.resource, trial.bracket, seconds, trial.seed
        rows.append([place, trial.id, status, *numbers, *config])
    return {
        "columns": COLUMNS + list(map(printable, names)),
        "fixed": len(COLUMNS),
        "rows": rows,
        "failures": list(failures),
        "failureOf": failure_of,
    }


def _cell(value: Any) -> float | str:
    # JavaScript would round a whole number beyond 2**53.
    return value if is_number(value) and (type(value) is float or abs(value) <= 2**53) else value_text(value)
