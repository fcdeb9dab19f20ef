"""A result as tables: CSV, JSON and pandas."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from brackets.checks import one_of
from brackets.scores import mean
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.records import Estimate, TrialRecord
from hyperasha.storage.codec import name_of
from hyperasha.system.extras import needs

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Python writes Infinity and NaN, which are not JSON. Whole strings are matched too, so that those words in one stay.
_STRING_OR_NON_FINITE = re.compile(r'"(?:[^"\\]|\\.)*"|Infinity|NaN')
_STANDARD_SPELLING = {"Infinity": "1e999", "NaN": "null"}  # every JSON parser reads 1e999 as infinity


def to_pandas(result: Snapshot, table: str = "trials") -> "pandas.DataFrame":
    """One of the tables "trials", "reports", "retraining" and "rungs" as a DataFrame."""
    with needs("pandas"):
        import pandas
    columns, rows = _table(result, table)
    return pandas.DataFrame(rows, columns=columns)


def to_csv(result: Snapshot, table: str = "trials") -> str:
    """One table as CSV. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    columns, rows = _table(result, table)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def to_json(result: Snapshot, table: str | None = None) -> str:
    """The whole result as a JSON object, or one table as a list of rows."""
    if table is not None:
        return dumps(_table(result, table)[1])
    finalists = [
        {
            "trial": finalist.id,
            "interval": _estimate(finalist.interval),
            "runs": [_run_in_full(run) for run in (*finalist.runs, *finalist.tests)],
        }
        for finalist in result.finalists
    ]
    return dumps(
        overview(result)
        | {
            "settings": result.settings,
            "finalists": finalists,
            "rungs": list(_rungs(result)),
            "trials": [_run_in_full(trial) for trial in result.trials],
        }
    )


def overview(result: Snapshot) -> Row:
    """The winner and the totals, as plain data whose size doesn't grow with the search."""
    best = result.best
    return {
        "directory": result.directory,
        "mode": result.mode,
        "max_resource": result.max_resource,
        "seed": result.seed,
        "budget": result.settings.get("budget"),
        "used": result.used,
        "elapsed": result.elapsed,
        "n_trials": len(result.trials),
        "statuses": dict(Counter(trial.status for trial in result.trials)),
        "failures": result.failures,
        "best": best and _run_summary(best) | {"config": best.config, "checkpoint": best.checkpoint},
        "estimate": _estimate(result.estimate),
        "comparisons": {name: _estimate(comparison) for name, comparison in result.comparisons.items()},
        "tied": [finalist.id for finalist in result.tied],
        "shortlist": [_run_summary(trial) | {"config": trial.config} for trial in result.shortlist()],
    }


def dumps(data: Any, indent: int | None = None) -> str:
    """Standard JSON. Paths become strings, and other objects their names."""
    text = json.dumps(data, indent=indent, default=as_text)
    if "Infinity" in text or "NaN" in text:
        return _STRING_OR_NON_FINITE.sub(lambda found: _STANDARD_SPELLING.get(found[0], found[0]), text)
    return text


def as_text(value: Any) -> str:
    """What stands in a file for a value that its format can't hold."""
    return str(value) if isinstance(value, PurePath) else name_of(value)


def _estimate(estimate: Estimate | None) -> Row | None:
    fields = {name: x for name, x in vars(estimate).items() if name != "runs"} if estimate else {}
    return {name: None if isinstance(x, float) and not math.isfinite(x) else x for name, x in fields.items()} or None


def _run_summary(run: TrialRecord) -> Row:
    return {
        "id": run.id,
        "status": str(run.status),
        "score": run.score,
        "resource": run.resource,
        "bracket": run.bracket,
        "seed": run.seed,
    }


def _run_in_full(run: TrialRecord) -> Row:
    return _run_summary(run) | {
        "forecast": run.forecast,
        "phase": run.phase,
        "config": run.config,
        "failure": run.failure and vars(run.failure),
        "curve": run.curve,
        "samples": [(resource, list(samples)) for resource, samples in run.samples.items()],
        "metrics": list(run.metrics.items()),
        **({"parts": [_run_in_full(part) | {"task": part.task} for part in run.parts]} if run.parts else {}),
    }


def _run_row(run: TrialRecord) -> Row:
    """A run as one flat row, with the latest value of each further metric."""
    row = _run_summary(run)
    row["seconds"] = round(run.seconds, 4)
    row["failure"], row["message"] = (str(run.failure.kind), run.failure.message) if run.failure else (None, None)
    row |= _cells("config", run.config)
    if run.forecast is not None:
        row["forecast"] = run.forecast
    if run.task is not None:
        row["task"] = run.task
    for task in dict.fromkeys(part.task for part in run.parts if part.task is not None):
        scores = [part.score for part in run.parts if part.task == task and part.score is not None]
        row[f"score.{task}"] = mean(scores) if scores else None
    for metrics in run.metrics.values():
        row |= _cells("metric", metrics)
    return row


def _cells(prefix: str, values: Mapping[str, Any]) -> Row:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _trials(result: Snapshot) -> Iterator[Row]:
    ranked = result.shortlist(len(result.trials))
    for rank, trial in enumerate(ranked, 1):
        yield {"rank": rank} | _run_row(trial)
    scored = {trial.id for trial in ranked}
    yield from ({"rank": None} | _run_row(trial) for trial in result.trials if trial.id not in scored)


def _retraining(result: Snapshot) -> Iterator[Row]:
    for finalist in result.finalists:
        for run in (*finalist.runs, *finalist.tests):
            yield {"finalist": finalist.id, "phase": str(run.phase)} | _run_row(run)
    for name, comparison in result.comparisons.items():
        yield from ({"finalist": None, "phase": "test", "baseline": name} | _run_row(run) for run in comparison.runs)


def _reports(result: Snapshot) -> Iterator[Row]:
    wholes = {part.id: run.id for run in result.runs for part in run.parts}
    for run in (run for run in result.runs if not run.parts):
        phase = str(run.phase)
        place = {"part_of": wholes[run.id], "task": run.task} if run.id in wholes else {}
        for resource, value in run.curve:
            row = {"id": run.id, "phase": phase, "resource": resource, "value": value} | place
            yield row | _cells("metric", run.metrics[resource]) if resource in run.metrics else row


def _rungs(result: Snapshot) -> Iterator[Row]:
    return map(asdict, result.rungs())


_RUN_COLUMNS = "id status score resource bracket seed seconds failure message"

#: Each table's rows, and the columns that it has even when it is empty.
TABLES: dict[str, tuple[Callable[[Snapshot], Iterator[Row]], str]] = {
    "trials": (_trials, f"rank {_RUN_COLUMNS}"),
    "reports": (_reports, "id phase resource value"),
    "retraining": (_retraining, f"finalist phase {_RUN_COLUMNS}"),
    "rungs": (_rungs, "bracket resource records cutoff promoted paused stopped"),
}


def _table(result: Snapshot, table: str) -> tuple[list[str], list[Row]]:
    make_rows, fixed_columns = TABLES[one_of("table", table, TABLES)]
    rows = list(make_rows(result))
    columns = dict.fromkeys(fixed_columns.split())
    for row in rows:
        columns |= row
    return sorted(columns, key=lambda column: (column == "forecast", column.startswith("metric."))), rows


def _csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if not isinstance(value, str):
        value = dumps(value) if isinstance(value, list | tuple | dict) else as_text(value)
    return "'" + value if _FORMULA.match(value) else value
