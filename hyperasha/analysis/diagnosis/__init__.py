"""Whether to believe a search, and what to change next time. Each module holds the checks on one subject."""

import numpy as np

from hyperasha.analysis.diagnosis.findings import Diagnosis, Finding, Severity
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.storage.journal import collector_paused

__all__ = ["Diagnosis", "Finding", "Severity", "diagnose"]


@collector_paused()
def diagnose(result: Snapshot) -> Diagnosis:
    """Run every check on a search, finished or not."""
    # Every worker imports this package for the names above, and none needs the checks.
    from hyperasha.analysis.diagnosis import audit, curves, edges, failures, grace, noise, resources, rungs
    from hyperasha.analysis.diagnosis.facts import Facts

    facts = Facts(result)
    # A diverged trial's values may overflow a sum. The NaN that follows passes no check's threshold.
    with np.errstate(all="ignore"):
        subjects = (curves, failures, noise, grace, rungs, edges, resources, audit)
        return Diagnosis(finding for subject in subjects for finding in subject.findings(facts))
