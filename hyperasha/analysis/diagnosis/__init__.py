"""Whether to believe a search, and what to change next time. Each module holds the checks on one subject."""

from dataclasses import replace

import numpy as np

from hyperasha.analysis.diagnosis.findings import Diagnosis, Finding, Severity
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.storage.journal import collector_paused

__all__ = ["Diagnosis", "Finding", "Severity", "cautions", "diagnose", "is_caution"]

#: Notes that say what the search can't tell. They are shown with the warnings, or silence would pass for approval.
BLIND_SPOTS = ("unfinished", "few_trials", "only_survivors")
_NEEDS_NEW_SEARCH = ("space", "max_resource", "grace_period", "brackets", "ties", "min_rung_size", "promotion")
_NEEDS_NO_CHANGE = ("winner_at_edge", "leaders_killed", "resource_mismatch")  # or has nothing to build on


def diagnose(result: Snapshot) -> Diagnosis:
    """Every finding on a search, finished or not."""
    return _run_checks(result, with_correlations=True)


def cautions(result: Snapshot) -> Diagnosis:
    """The findings that are shown beside the winner. It is quicker than `diagnose`, as it seldom imports scipy."""
    return Diagnosis(filter(is_caution, _run_checks(result, with_correlations=False)))


def is_caution(finding: Finding) -> bool:
    """Whether a finding is an error, a warning or a blind spot."""
    return finding.severity is not Severity.INFO or finding.code in BLIND_SPOTS


@collector_paused()
def _run_checks(result: Snapshot, with_correlations: bool) -> Diagnosis:
    # Every worker imports this package for its public names, and none needs the checks.
    from hyperasha.analysis.diagnosis import audit, blind_spots, curves, edges, failures, grace, noise, resources, rungs
    from hyperasha.analysis.diagnosis.facts import Facts

    facts = Facts(result)
    # A diverged trial's values may overflow a sum. The NaN that follows passes no check's threshold.
    with np.errstate(all="ignore"):
        found = [finding for subject in (blind_spots, curves, failures, noise) for finding in subject.findings(facts)]
        found += grace.findings(facts, with_correlations)
        # Scores at a rung that misleads would point to the wrong edge.
        first_good_rung = next((f.evidence["grace_period"] for f in found if f.code == "rung_misleads"), 0)
        found += edges.findings(facts, first_good_rung)
        found += [finding for subject in (rungs, resources, audit) for finding in subject.findings(facts)]
    if result.across:  # its rungs are stages, whose levels are no grace period that a Schedule could be given
        found = [finding for finding in found if "grace_period" not in (finding.setting, finding.code)]
    return Diagnosis(_with_warm_start(finding, result) for finding in found)


def _with_warm_start(finding: Finding, result: Snapshot) -> Finding:
    """Advice that a resume can't follow says how to build on this search all the same."""
    if finding.setting not in _NEEDS_NEW_SEARCH or finding.code in _NEEDS_NO_CHANGE or not finding.advice:
        return finding
    source = repr(str(result.directory)) if result.directory else "result"
    return replace(finding, advice=f"{finding.advice} In a new directory, warm_start=[{source}] builds on this search.")
