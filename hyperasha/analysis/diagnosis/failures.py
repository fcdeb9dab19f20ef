"""Failures by cause, and the region of the space in which each cause gathers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brackets import Status
from hyperasha.analysis.causes import Cause, causes
from hyperasha.analysis.diagnosis.axes import Axis
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.stats import Array
from hyperasha.analysis.text import counted
from hyperasha.records import FailureKind

SERIOUS_SHARE = 0.1
FEWEST_FOR_REGION = 3
FALSE_ALARM_RATE = 0.05  # the most that a region is named by chance, over all the regions tried

_REMEDIES = {
    FailureKind.ERROR: ("objective", "Its traceback is in the trial's failure.traceback."),
    FailureKind.INVALID_CONFIG: ("space", "Rule such configurations out with Space(..., constraint=...)."),
    FailureKind.OUT_OF_MEMORY: ("n_jobs", "Lower n_jobs, or the sizes in the space."),
    FailureKind.NON_FINITE: ("space", "Narrow the ranges in which training diverges."),
    FailureKind.TIMEOUT: ("trial_timeout", "Raise trial_timeout, or drop the slowest configurations."),
    FailureKind.CRASH: ("pool", "Run that configuration with pool=InlinePool() to see why."),
    FailureKind.NO_REPORT: ("objective", "Call trial.report, or return a number."),
}
_RELATIONS = {"=": np.equal, "<=": np.less_equal, ">=": np.greater_equal}


class Region(NamedTuple):
    """One side of a cut through one parameter, or one of its labels."""

    log_chance: float  # of holding so many failures if they fell at random
    axis: Axis
    relation: str
    value: float


def findings(facts: Facts) -> Iterator[Finding]:
    totals = facts.result.failures
    # A running trial may yet fail, but one that has reported has shown that its configuration works.
    tried = sum(trial.status is not Status.RUNNING or bool(trial.values) for trial in facts.trials)
    for cause in causes(facts.trials):
        kind, count, first = cause.kind, len(cause.trials), cause.trials[0].id
        severity = Severity.WARNING if totals[kind] >= max(2, SERIOUS_SHARE * tried) else Severity.INFO
        if facts.result.best is None and not facts.running:
            severity = Severity.ERROR
        message = f"{count:,} of {counted(tried, 'trial')} failed as {kind}, first trial {first}{_quoted(cause)}."
        evidence = {"kind": str(kind), "failed": count, "trials": tried, "first": first, "message": cause.message}
        yield Finding("failures", severity, message, evidence, *_REMEDIES[kind])
        if count >= FEWEST_FOR_REGION:
            yield from _failure_region(facts, cause)


def _quoted(cause: Cause) -> str:
    return f" ({cause.message})" if cause.message else ""


def _failure_region(facts: Facts, cause: Cause) -> Iterator[Finding]:
    failed = np.zeros(len(facts.trials), dtype=bool)
    failed[[facts.row_of[trial.id] for trial in cause.trials]] = True
    exposure = _exposure(facts, failed)
    if not (region := _worst_region(facts.axes, failed, exposure)):
        return
    name, value = region.axis.name, region.axis.text(region.value)
    inside = _RELATIONS[region.relation](region.axis.values, region.value)
    hits, trials = int(np.sum(inside & failed)), int(np.count_nonzero(exposure[inside]))
    message = (
        f"Failures as {cause.kind}{_quoted(cause)} gather where {name} {region.relation} {value}: {hits:,} of "
        f"{counted(trials, 'trial')} there, against {len(cause.trials) - hits:,} of "
        f"{np.count_nonzero(exposure[~inside]):,} elsewhere."
    )
    evidence = {
        "kind": str(cause.kind),
        "message": cause.message,
        "parameter": name,
        "relation": region.relation,
        "value": value if region.axis.labels else region.value,
        "failed": hits,
        "trials": trials,
    }
    advice = f"Mend the cause, or take that part of {name} out of the space."
    if (best := facts.result.best) and inside[facts.row_of[best.id]]:
        advice = "The winner lies there too, so mend the cause and keep the range."
    yield Finding("failure_region", Severity.WARNING, message, evidence, "space", advice)


def _exposure(facts: Facts, failed: NDArray[np.bool_]) -> Array:
    """How much each trial had the chance to fail in this way, from 0 to 1.

    Good configurations train longest, so a failure that strikes at random would seem to gather among them. A trial
    therefore counts with the share of these failures that came before the point that it reached.
    """
    reached = np.array([trial.resources[-1] if trial.resources else 0 for trial in facts.trials])
    completed = np.array([trial.status is Status.COMPLETED for trial in facts.trials])
    return np.where(failed | completed, 1, np.searchsorted(np.sort(reached[failed]), reached) / failed.sum())


def _worst_region(axes: list[Axis], failed: NDArray[np.bool_], exposure: Array) -> Region | None:
    """The region least likely to hold so many failures by chance, if that is unlikely enough."""
    log_factorials = np.concatenate([[0], np.cumsum(np.log(np.arange(1, len(failed) + 1)))])

    def log_choose(n: Any, k: Any) -> Any:
        return log_factorials[n] - log_factorials[k] - log_factorials[n - k]

    regions, candidates = [], 0
    for axis in axes:
        present = (exposure > 0) & ~np.isnan(axis.values)
        values, places = np.unique(axis.values[present], return_inverse=True)
        # One column for each value: its failures, and the exposure of its other trials.
        counts = np.array([np.bincount(places, weights[present]) for weights in (failed, exposure * ~failed)])
        all_hits, all_others = np.rint(counts.sum(axis=1)).astype(int)
        sides = {"<=": counts.cumsum(axis=1), ">=": counts[:, ::-1].cumsum(axis=1)[:, ::-1]}
        for relation, side in ({"=": counts} if axis.labels else sides).items():
            candidates += len(values)
            hits, others = np.rint(side).astype(int)
            others = np.minimum(others, all_others)  # sums in another order may round up
            size, total = hits + others, all_hits + all_others
            # Where trials fail at least twice as often as elsewhere, the hypergeometric tail is near its first term.
            twice_as_often = (size < total) & (hits > 0) & (hits * (total - size) >= 2 * (all_hits - hits) * size)
            if twice_as_often.any():
                chances = log_choose(all_hits, hits) + log_choose(all_others, others) - log_choose(total, size)
                cut = np.where(twice_as_often, chances, np.inf).argmin()
                regions.append(Region(chances[cut], axis, relation, float(values[cut])))
    worst = min(regions, key=lambda region: region.log_chance, default=None)
    return worst if worst and worst.log_chance < math.log(FALSE_ALARM_RATE / candidates) else None
