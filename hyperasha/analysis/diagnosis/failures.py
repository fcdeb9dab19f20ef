"""Failures by kind, and the region of the space in which each kind gathers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brackets import Status
from hyperasha.analysis.diagnosis.axes import Axis
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted
from hyperasha.records import FailureKind

SERIOUS_SHARE = 0.1
FALSE_ALARMS = 0.01  # the most that a region is named by chance, over all the regions tried

_REMEDIES = {
    FailureKind.ERROR: ("objective", "Its traceback is in the trial's failure.traceback."),
    FailureKind.INVALID_CONFIG: ("space", "Rule such configurations out with Space(..., constraint=...)."),
    FailureKind.OUT_OF_MEMORY: ("n_jobs", "Lower n_jobs, or the sizes in the space."),
    FailureKind.NON_FINITE: ("space", "Narrow the ranges in which training diverges."),
    FailureKind.TIMEOUT: ("trial_timeout", "Raise trial_timeout, or drop the slowest configurations."),
    FailureKind.CRASH: ("pool", "Run that configuration with pool=InlinePool() to see why."),
    FailureKind.NO_REPORT: ("objective", "Call trial.report, or return a number."),
}


class Region(NamedTuple):
    """One side of a cut through one parameter."""

    log_chance: float
    axis: Axis
    relation: str
    value: float
    failed: int
    trials: int


def findings(facts: Facts) -> Iterator[Finding]:
    # A running trial may yet fail, but one that has reported has shown that its configuration works.
    tried = np.array([trial.status is not Status.RUNNING or bool(trial.values) for trial in facts.trials])
    total = int(tried.sum())
    for kind, count in facts.result.failures.items():
        failed = np.array([bool(trial.failure and trial.failure.kind is kind) for trial in facts.trials])
        first = facts.trials[int(failed.argmax())]
        severity = Severity.WARNING if count >= max(2, SERIOUS_SHARE * total) else Severity.INFO
        if facts.result.best is None and not facts.running:
            severity = Severity.ERROR
        reason = first.failure.message[:200] if first.failure else ""
        message = f"{count:,} of {counted(total, 'trial')} failed as {kind}, first trial {first.id}"
        evidence = {"kind": str(kind), "failed": count, "trials": total, "first": first.id, "message": reason}
        yield Finding("failures", severity, message + (f" ({reason})." if reason else "."), evidence, *_REMEDIES[kind])
        if count >= 3 and (region := _worst_region(facts.axes, failed, tried)):
            yield _regional(kind, region, count, total)


def _regional(kind: FailureKind, region: Region, count: int, total: int) -> Finding:
    name, value = region.axis.name, region.axis.text(region.value)
    message = (
        f"Failures as {kind} gather where {name} {region.relation} {value}: {region.failed:,} of "
        f"{counted(region.trials, 'trial')} there, against {count - region.failed:,} of "
        f"{total - region.trials:,} elsewhere."
    )
    evidence: dict[str, Any] = {
        "kind": str(kind),
        "parameter": name,
        "relation": region.relation,
        "value": value if region.axis.labels else region.value,
        "failed": region.failed,
        "trials": region.trials,
    }
    return Finding(
        "failure_region", Severity.WARNING, message, evidence, "space", f"Take that part of {name} out of the space."
    )


def _worst_region(axes: list[Axis], failed: NDArray[np.bool_], tried: NDArray[np.bool_]) -> Region | None:
    """The region least likely to hold so many failures by chance, if that is unlikely enough."""
    log_factorials = np.concatenate([[0], np.cumsum(np.log(np.arange(1, len(failed) + 1)))])

    def log_choose(n: Any, k: Any) -> Any:
        return log_factorials[n] - log_factorials[k] - log_factorials[n - k]

    regions, candidates = [], 0
    for axis in axes:
        present = tried & ~np.isnan(axis.values)
        values, places = np.unique(axis.values[present], return_inverse=True)
        sizes, hits = np.bincount(places), np.bincount(places[failed[present]], minlength=len(values))
        sides = {"=": (sizes, hits)}
        if not axis.labels:
            sides = {
                "<=": (sizes.cumsum(), hits.cumsum()),
                ">=": (sizes[::-1].cumsum()[::-1], hits[::-1].cumsum()[::-1]),
            }
        total, count = int(sizes.sum()), int(hits.sum())
        for relation, (size, hit) in sides.items():
            candidates += len(values)
            # Failing at least twice as often as elsewhere. The hypergeometric tail is then near its first term.
            cuts = np.flatnonzero((size < total) & (hit > 0) & (hit * (total - size) >= 2 * (count - hit) * size))
            if len(cuts):
                size, hit = size[cuts], hit[cuts]
                chance = log_choose(count, hit) + log_choose(total - count, size - hit) - log_choose(total, size)
                i = chance.argmin()
                regions.append(Region(chance[i], axis, relation, float(values[cuts[i]]), int(hit[i]), int(size[i])))
    worst = min(regions, key=lambda region: region.log_chance, default=None)
    return worst if worst and worst.log_chance < math.log(FALSE_ALARMS / candidates) else None
