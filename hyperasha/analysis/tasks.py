"""The winner task by task and beside its baselines, and what the rungs ask for under `across`."""

import statistics
from collections.abc import Sequence

from brackets.scores import mean
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.text import Table, counted, interval_text, listed, number, printable, value_text
from hyperasha.records import Comparison, TrialRecord, completed_scores


def by_task(result: Snapshot) -> Table:
    """Each task's own scores: on the test seeds, or else in the search."""
    tests = result.finalists[0].tests if result.finalists else ()
    columns = {"winner": tests or ([result.best] if result.best else [])}
    columns |= {printable(name): comparison.runs for name, comparison in result.comparisons.items()}
    tasks = result.across.tasks if result.across and result.across.tasks else ()
    rows: list[tuple[object, ...]] = [
        (*(_mean_and_spread(runs, task) for runs in columns.values()), value_text(task)) for task in tasks
    ]
    title = f"By task, {'on the test seeds' if tests else 'in the search'} (mean ± standard deviation)"
    return Table(title, [*columns, "task"], rows, 1)


def _mean_and_spread(wholes: Sequence[TrialRecord], task: object) -> str:
    scores = completed_scores([part for whole in wholes for part in whole.parts if part.task == task])
    shown = [float(f"{score:.12g}") for score in scores]  # without rounding errors
    spread = f" ± {number(float(f'{statistics.stdev(shown):.3g}'))}" if len(scores) > 1 else ""
    return number(mean(scores)) + spread if scores else "-"


def comparisons(result: Snapshot) -> list[str]:
    """A sentence on each baseline."""
    return [f"Against {name!r}: {_comparison(found, result.sign)}" for name, found in result.comparisons.items()]


def _comparison(found: Comparison, sign: int) -> str:
    failures = [run.failure for run in found.runs if run.failure]
    failed = f" It failed on {counted(len(failures), 'seed')}: {printable(failures[0].message)}" if failures else ""
    if not found.seeds:
        return f"no test seed has both scores.{failed}"
    verdict = "the seeds can't tell which is better"
    if found.more_seeds:
        verdict = f"an interval needs {counted(found.more_seeds, 'more test seed')}"
    elif found.low > 0 or found.high < 0:
        verdict = f"the {'winner' if sign * found.mean < 0 else 'baseline'} is better"
    ends = "" if found.more_seeds else f"95% interval {interval_text(found)}, "
    return (
        f"{'+' * (found.mean > 0)}{number(found.mean)} from its {number(found.baseline)} "
        f"({ends}paired seeds: {found.seeds}); {verdict}.{failed}"
    )


def stages(result: Snapshot) -> list[str]:
    """What the resource of a rung means, and how scores were normalised."""
    if result.across is None or not result.stages:
        return []
    each = (f"{number(s.level)} is {counted(s.runs, 'run')} of {number(s.resource)}" for s in result.stages.values())
    sentences = [f"A trial's resource counts its runs together: {listed(each)}."]
    if result.across.normalize or len(result.scales) > 1:
        ends = "0 for the worst to 1 for the best" if result.sign < 0 else "1 for the worst to 0 for the best"
        source = "given" if result.across.normalize else "that the search saw"
        sentences.append(f"Each task's scores are normalised, from {ends} {source}.")
    return sentences
