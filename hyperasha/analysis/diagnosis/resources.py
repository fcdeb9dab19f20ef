"""What the search did with its workers and its budget."""

import statistics
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted, number
from hyperasha.records import Phase

LOW_UTILISATION = 0.5
FEW_TRAININGS = 3
# The furthest trial should end between these multiples of max_resource. Its last report may land a step past it.
SHORTEST, LONGEST = 0.75, 2
FEWEST_SECONDS = 10  # a search shorter than this is mostly start-up


def findings(facts: Facts) -> Iterator[Finding]:
    yield from _resource_mismatch(facts)
    yield from _small_budget(facts)
    yield from _saving(facts)
    yield from _utilisation(facts)


def _resource_mismatch(facts: Facts) -> Iterator[Finding]:
    if not facts.completed or facts.running:
        return
    end = facts.result.max_resource
    furthest = max(trial.resource for trial in facts.trainings)
    # With the arguments of `report` swapped, the "values" count from 0 or 1 and the "resources" are fractions.
    swapped = all(trial.values[0] in (0, 1) and trial.resources[0] % 1 for trial in facts.trainings if trial.values)
    swapped = swapped and isinstance(end, int) and len(facts.completed) > 1
    if SHORTEST * end <= furthest <= LONGEST * end and not swapped:
        return
    message = f"The furthest trial ended at resource {number(furthest)}, though max_resource={number(end)}."
    advice = "Unless trials stop early by themselves, set max_resource in the unit that the objective reports."
    if swapped:
        message = "Every trial's first report has a fractional resource and a value of 0 or 1."
        advice = "The order is trial.report(resource, value): check that the two are not swapped."
    evidence = {"furthest": furthest, "max_resource": end}
    yield Finding("resource_mismatch", Severity.WARNING, message, evidence, "max_resource", advice)


def _small_budget(facts: Facts) -> Iterator[Finding]:
    settings, end = facts.result.settings, facts.result.max_resource
    budget = settings.get("budget")
    if budget and budget < FEW_TRAININGS * end and not settings["n_trials"] and not facts.running:
        yield Finding(
            "small_budget",
            Severity.WARNING,
            f"budget counts resource, not trials: {number(budget)} is {budget / end:.2g} full trainings.",
            {"budget": budget, "trainings": budget / end},
            "budget",
            f"For twenty trainings use budget={20 * end:.10g}, or give n_trials.",
        )


def _saving(facts: Facts) -> Iterator[Finding]:
    """What the rungs saved. A trial that failed or ended by itself saved nothing, and a running one is undecided."""
    if not facts.completed or facts.running:
        return
    used = facts.result.used - sum(run.resource for run in facts.runs if run.phase is not Phase.SEARCH and run.spans)
    # Trials may end before max_resource or report past it, so a full training is what the completed ones took.
    training = statistics.median_low(trial.resource for trial in facts.completed)
    runs = facts.result.across.runs if facts.result.across else 1
    full = used + runs * sum(max(0, training - trial.resource) for trial in facts.halted)
    saved = 1 - used / full if full else 0
    message = (
        f"The search's {counted(len(facts.trials), 'trial')} used {number(used)} of resource, where without the rungs "
        f"they would take {number(full)}: " + (f"{saved:.0%} saved." if saved >= 0.005 else "nothing saved.")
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
    if share >= LOW_UTILISATION or seconds < FEWEST_SECONDS or facts.running:
        yield Finding("utilisation", Severity.INFO, message, evidence)
    elif facts.schedule["promotion"] == "sync":
        advice = "Workers wait at each barrier: use Schedule(promotion='auto')."
        yield Finding("utilisation", Severity.WARNING, message, evidence, "promotion", advice)
    else:
        advice = "There was too little work for them: lower n_jobs, or raise the budget."
        yield Finding("utilisation", Severity.WARNING, message, evidence, "n_jobs", advice)
