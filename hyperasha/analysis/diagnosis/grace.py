"""How early this problem can be judged: what each rung says about the end, and whom it would have killed."""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from brackets.ladder import REACH, quota
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.rungs import is_tied
from hyperasha.analysis.diagnosis.stats import correlation_bound, evenly, rank_correlation
from hyperasha.analysis.text import counted, listed, number
from hyperasha.records import TrialRecord

SAMPLE = 200  # trials whose scores are compared at one level
FEWEST_PAIRS = 5
FEWEST_RIVALS = 6
SHORTER_LEVELS = 2  # how many grace periods below the shortest one are tried out


@dataclass(frozen=True)
class Level:
    """One possible grace period, and what it would have done."""

    resource: float
    in_use: bool
    pairs: int  # completed trials with a score here
    correlation: float | None
    lead: float | None  # the share of trials that the median leader was ahead of here; None with too few rivals
    killed: list[int]  # leaders that were not judged here, and would not have passed
    tied: bool
    fault: str  # the evidence that it misleads, if there is any


def findings(facts: Facts) -> Iterator[Finding]:
    if len(facts.leaders) < 3:
        return
    levels = [_level(facts, resource) for resource in _candidates(facts)]
    if not levels:
        return
    grace = _recommended(facts, levels)
    advice = f"Next time, use Schedule(grace_period={grace:.12g})."
    if misleading := [level for level in levels if level.in_use and level.fault]:
        message = f"The rung at {number(misleading[-1].resource)} is a poor guide to the end: {misleading[-1].fault}."
        evidence = {"rungs": [level.resource for level in misleading], "grace_period": grace}
        yield Finding("rung_misleads", Severity.WARNING, message, evidence, "grace_period", advice)
    yield from _prediction(facts, [level for level in levels if level.in_use])
    yield from _killed(facts, [level for level in levels if level.killed])
    if any(level.lead is not None or level.fault for level in levels):
        yield _next_time(facts, grace, advice)


def _candidates(facts: Facts) -> list[float]:
    """The rungs in use, and shorter grace periods for as long as the curves have reports there."""
    shortest = min(facts.result.ladders, key=lambda ladder: ladder.rungs[0])
    reports = [resource for resource in facts.leaders[0].resources if resource]
    shorter = [shortest.rungs[0] / shortest.eta**i for i in range(1, SHORTER_LEVELS + 1)]
    on_reports = {
        reports[bisect_left(reports, at * REACH)] for at in shorter if reports[0] * REACH <= at <= reports[-1]
    }
    return sorted({table.level for table in facts.tables} | {at for at in on_reports if at < shortest.rungs[0]})


def _losses(facts: Facts, trials: list[TrialRecord], level: float) -> list[tuple[TrialRecord, float]]:
    found = ((trial, facts.loss_at(trial, level)) for trial in evenly(trials, SAMPLE))
    return [(trial, loss) for trial, loss in found if loss is not None]


def _level(facts: Facts, resource: float) -> Level:
    finishers = _losses(facts, facts.completed, resource)
    rho = None
    if len(finishers) >= FEWEST_PAIRS:
        ends = [facts.sign * (trial.score or 0) for trial, _ in finishers]
        rho = rank_correlation([loss for _, loss in finishers], ends)

    # Trials that no earlier rung has sifted are the rivals that a bracket with this grace period would meet.
    unsifted = [t for t in facts.trials if t.resource >= resource * REACH and facts.ladder(t).rungs[0] >= resource]
    rivals = sorted(loss for _, loss in _losses(facts, unsifted, resource))
    leads, killed, buried = [], [], 0
    for leader, loss in _losses(facts, facts.leaders, resource) if len(rivals) >= FEWEST_RIVALS else ():
        better, ladder = bisect_left(rivals, loss), facts.ladder(leader)
        leads.append(1 - (better + bisect_right(rivals, loss)) / 2 / len(rivals))
        if ladder.rungs[0] > resource and better >= max(1, quota(len(rivals), ladder.eta)):
            killed.append(leader.id)
            buried += better >= len(rivals) / 2

    tables = [table for table in facts.tables if table.level == resource]
    tied = is_tied(rivals, facts.result.ladders[0].eta) or any(
        is_tied([facts.sign * j.score for j in table.judgments], table.eta) for table in tables
    )
    fault = ""
    if buried >= 3 and len(rivals) >= 10:
        fault = f"{buried} of the {len(facts.leaders)} best trials were in the worse half there"
    elif rho is not None and correlation_bound(rho, len(finishers), 3) < 0:
        fault = f"it ranks the {len(finishers)} completed trials backwards (rank correlation {rho:.2f})"
    elif tables and resource == facts.tables[0].level and not tied:
        fault = _says_nothing(facts, resource, tables[0].next_level)
    return Level(
        resource, bool(tables), len(finishers), rho, statistics.median(leads) if leads else None, killed, tied, fault
    )


def _says_nothing(facts: Facts, resource: float, next_level: float) -> str:
    """Where few trials finish, the many that reach the second rung can still expose the first."""
    later = _losses(facts, [trial for trial in facts.trials if trial.resource >= next_level * REACH], next_level)
    if len(later) < FEWEST_PAIRS:
        return ""
    rho = rank_correlation([facts.loss_at(trial, resource) or 0 for trial, _ in later], [loss for _, loss in later])
    if correlation_bound(rho, len(later), 2) >= 0.2:
        return ""
    return (
        f"it does not even predict the scores at {number(next_level)} (rank correlation {rho:.2f}, {len(later)} trials)"
    )


def _recommended(facts: Facts, levels: list[Level]) -> float:
    """The shortest grace period above every level that is tied, misleads, or kills the winner or two leaders."""
    grace, winner = facts.result.max_resource, facts.leaders[0].id
    for level in reversed(levels):
        if level.fault or len(level.killed) >= 2 or winner in level.killed:
            break
        if not level.tied and (level.in_use or level.lead is not None):
            grace = level.resource
    return grace


def _prediction(facts: Facts, levels: list[Level]) -> Iterator[Finding]:
    # Completed trials are alike, which holds their correlation down, so the leaders' places come first.
    leads = [f"{level.lead:.0%} at {number(level.resource)}" for level in levels if level.lead is not None]
    rhos = [f"{level.correlation:.2f} at {number(level.resource)}" for level in levels if level.correlation is not None]
    sentences = []
    if leads:
        beaten = listed(leads).replace(" at", " of their rivals at rung", 1)
        sentences.append(f"The {len(facts.leaders)} best trials typically beat {beaten}.")
    if rhos:
        sentences.append(f"Among completed trials, the rank correlation with the final score is {listed(rhos)}.")
    if sentences:
        rows = [
            {"resource": level.resource, "lead": level.lead, "correlation": level.correlation, "trials": level.pairs}
            for level in levels
        ]
        yield Finding("rung_prediction", Severity.INFO, " ".join(sentences), {"rungs": rows})


def _killed(facts: Facts, levels: list[Level]) -> Iterator[Finding]:
    if not levels:
        return
    winner = facts.leaders[0].id
    clauses = [
        f"{number(level.resource)} would have killed trial{'s' * (len(level.killed) > 1)} "
        + listed(f"{trial} (the winner)" if trial == winner else trial for trial in level.killed)
        for level in levels
    ]
    message = f"Of the {len(facts.leaders)} best trials, a grace period of {'; '.join(clauses)}."
    rows = [{"grace_period": level.resource, "trials": level.killed} for level in levels]
    evidence = {"leaders": [trial.id for trial in facts.leaders], "killed": rows}
    yield Finding("leaders_killed", Severity.INFO, message, evidence, "grace_period", "Keep a patient bracket.")


def _next_time(facts: Facts, grace: float, advice: str) -> Finding:
    current = min(ladder.rungs[0] for ladder in facts.result.ladders)
    best = counted(len(facts.leaders), "best trial")
    evidence = {"grace_period": grace, "current": current}
    if grace > current:
        message = (
            f"A grace period below {number(grace)} is not safe for the {best}; this search began at {number(current)}."
        )
    elif grace < current:
        message = f"The {best} stood out by {number(grace)}, before this search's first rung at {number(current)}."
    else:
        return Finding(
            "grace_period",
            Severity.INFO,
            f"Nothing speaks against the shortest grace period, {number(grace)}.",
            evidence,
        )
    return Finding("grace_period", Severity.INFO, message, evidence, "grace_period", advice)
