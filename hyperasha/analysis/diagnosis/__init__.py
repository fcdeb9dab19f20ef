"""Whether to believe a search, and what to change next time. Each module holds the checks on one subject."""

import numpy as np

from hyperasha.analysis.diagnosis.findings import Diagnosis, Finding, Severity
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.storage.journal import collector_paused

__all__ = ["Diagnosis", "Finding", "Severity", "cautions", "diagnose", "is_caution"]

#: Notes that say what the search can't tell. They are shown with the warnings, or silence would pass for approval.
BLIND_SPOTS = ("unfinished", "few_trials", "only_survivors")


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
    return Diagnosis(found)
