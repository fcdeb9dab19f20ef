"""What the search did with its workers and its budget."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from hyperasha.diagnosis.facts import Facts
from hyperasha.diagnosis.findings import Finding, Severity, counted
from hyperasha.records import Phase
from hyperasha.summary import number

LOW_UTILISATION = 0.5
BRIEF = 10  # seconds; a search shorter than this is mostly start-up


def findings(facts: Facts) -> Iterator[Finding]:
    yield from _saving(facts)
    yield from _utilisation(facts)


def _saving(facts: Facts) -> Iterator[Finding]:
    used = facts.result.used - sum(run.resource for run in facts.runs if run.phase is not Phase.SEARCH)
    if not used:
        return
    # Reports may land past max_resource, and would do so in full training too.
    full = len(facts.trials) * max(facts.result.max_resource, *(trial.resource for trial in facts.trials))
    saved = 1 - used / full
    message = (
        f"The search's {counted(len(facts.trials), 'trial')} used {number(used)} of resource, where training each in "
        f"full would take {number(full)}: " + (f"{saved:.0%} saved." if saved >= 0.005 else "nothing saved.")
    )
    yield Finding("resource_saved", Severity.INFO, message, {"used": used, "in_full": full, "saved": saved})


def _utilisation(facts: Facts) -> Iterator[Finding]:
    placed = facts.stretches
    # A resumed search may have another number of workers, so each call is measured by its own.
    beginnings = [time for time, _ in facts.result.sessions]
    seconds, offered, workers = 0.0, 0.0, 0
    for _, group in groupby(placed, key=lambda s: bisect_right(beginnings, s.start)):
        own = list(group)
        length, count = max(s.end for s in own) - own[0].start, 1 + max(s.worker for s in own)
        seconds, offered, workers = seconds + length, offered + length * count, max(workers, count)
    if not offered:
        return
    share = min(1.0, sum(s.end - s.start for s in placed) / offered)
    message = f"{counted(workers, 'worker')} held a trial for {share:.0%} of the time."
    evidence = {"workers": workers, "utilisation": share, "seconds": seconds}
    if share >= LOW_UTILISATION or seconds < BRIEF:
        yield Finding("utilisation", Severity.INFO, message, evidence)
    elif facts.schedule["promotion"] == "sync":
        advice = "Workers wait at each barrier: use Schedule(promotion='auto')."
        yield Finding("utilisation", Severity.WARNING, message, evidence, "promotion", advice)
    else:
        advice = "There was too little work for them: lower n_jobs, or raise the budget."
        yield Finding("utilisation", Severity.WARNING, message, evidence, "n_jobs", advice)
