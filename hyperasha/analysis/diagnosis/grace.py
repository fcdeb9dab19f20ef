"""How early this problem can be judged.

A trial that passed a rung had to look good there, so its later success says nothing for that rung. Only a trial
that the rung could not stop, because its bracket's grace period is longer, shows what the rung would have thrown away.
"""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from brackets import Status, Verdict
from brackets.ladder import quota, reached
from hyperasha.analysis.diagnosis.facts import FEWEST_LEADERS, MOST_LEADERS, Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.rungs import grace_advice, is_tied
from hyperasha.analysis.diagnosis.stats import correlation_if_below, evenly, rank_correlation
from hyperasha.analysis.text import listed, number
from hyperasha.records import TrialRecord

MOST_PAIRS, FEWEST_PAIRS = 200, 5  # trials whose scores at two levels are compared
MOST_RIVALS, FEWEST_RIVALS = 30, 6
FIRST_RIVALS = 10  # drawn before a model has the scores to steer by
FEWEST_SLOW_STARTERS = 5  # that must have trained on before a grace period is called safe
MISJUDGED_LEADERS = 2  # one may have been unlucky
USELESS = 0.2  # a rank correlation
SHORTER_LEVELS = 2  # how many grace periods below the shortest one are tried out


@dataclass(frozen=True)
class Level:
    """One possible grace period, and what it would have done."""

    resource: float
    in_use: bool
    tied: bool
    leads: list[float]  # for each leader that could not be stopped here, the share of its rivals that it was ahead of
    killed: list[int]  # those of them that would not have passed
    slow_starters: int  # patient trials that were in the worse half here, and trained on
    doubted: bool  # the search has learned to trust it less than a usual rung
    fault: str  # the evidence that it misleads, if there is any


def findings(facts: Facts, with_correlations: bool) -> Iterator[Finding]:
    if not facts.leaders:
        return
    levels = [_level(facts, resource) for resource in _candidates(facts)]
    advised = _advised_grace_period(facts, levels)
    misleading = [level for level in levels if level.in_use and level.fault]
    if len(facts.leaders) < FEWEST_LEADERS and not misleading:
        return  # so few can show that a rung misleads, but not that it is sound
    if advised and misleading:
        message = f"The rung at {number(misleading[-1].resource)} is a poor guide to the end: {misleading[-1].fault}."
        evidence = {"rungs": [level.resource for level in misleading], "grace_period": advised[0]}
        yield Finding("rung_misleads", Severity.WARNING, message, evidence, "grace_period", grace_advice(advised[0]))
    if with_correlations and not facts.saw_only_survivors:
        yield from _prediction(facts, [level for level in levels if level.in_use])
    yield from _killed(facts, [level for level in levels if level.killed])
    if advised:
        grace, reason = advised
        current = min(ladder.rungs[0] for ladder in facts.result.ladders)
        change = ("grace_period", grace_advice(grace)) if grace != current else (None, "")
        yield Finding("grace_period", Severity.INFO, reason, {"grace_period": grace, "current": current}, *change)


def _candidates(facts: Facts) -> list[float]:
    """The rungs in use, and shorter grace periods for as long as the curves have reports there."""
    shortest = min(facts.result.ladders, key=lambda ladder: ladder.rungs[0])
    levels = {table.level for table in facts.tables}
    reports = [resource for resource in facts.leaders[0].resources if 0 < resource < shortest.rungs[0]]
    for steps_down in range(1, SHORTER_LEVELS + 1):
        level = shortest.rungs[0] / shortest.eta**steps_down
        if reports and reached(level, reports[0]):
            levels.update([resource for resource in reports if reached(resource, level)][:1])
    return sorted(levels)


def _losses(facts: Facts, trials: list[TrialRecord], level: float) -> list[tuple[TrialRecord, float]]:
    found = ((trial, facts.loss_at(trial, level)) for trial in evenly(trials, MOST_PAIRS))
    return [(trial, loss) for trial, loss in found if loss is not None]


def _pairs(facts: Facts, level: float, later: float) -> list[tuple[float, float]]:
    """The losses at two levels, of the trials that reached both."""
    trials = [t for t in facts.trials if reached(t.resource, later) or t.status is Status.COMPLETED]
    pairs = ((facts.loss_at(trial, level), loss) for trial, loss in _losses(facts, trials, later))
    return [(early, late) for early, late in pairs if early is not None]


def _in_worse_half(facts: Facts, trials: list[TrialRecord], rivals: list[TrialRecord], level: float) -> int:
    """How many of the trials were behind at least half of the rivals at a level."""
    losses = sorted(loss for _, loss in _losses(facts, rivals, level))
    return sum(bisect_left(losses, loss) >= len(losses) / 2 for _, loss in _losses(facts, trials, level))


def _best_beyond(facts: Facts, level: float) -> list[TrialRecord]:
    """The leaders. A strict schedule completes few, so trials that won their way past a later rung make up the rest."""
    others = (
        trial
        for trial in facts.ranked
        if trial.status is not Status.COMPLETED
        and any(j.rung > level and j.verdict is Verdict.PROMOTED for j in trial.rungs)
    )
    return [*facts.leaders, *islice(others, MOST_LEADERS - len(facts.leaders))]


def _level(facts: Facts, resource: float) -> Level:
    # The rivals are trials that no earlier rung has sifted. Only the first count: a sampler that has converged
    # proposes near copies of the leaders, and losing to those by luck does no harm.
    unsifted = [t for t in facts.trials if reached(t.resource, resource) and facts.ladder(t).rungs[0] >= resource]
    rivals = sorted(loss for _, loss in _losses(facts, unsifted[:MOST_RIVALS], resource))

    def spared(trials: list[TrialRecord]) -> list[TrialRecord]:
        return [trial for trial in trials if facts.ladder(trial).rungs[0] > resource]

    leads, killed, slow_starters = [], [], 0
    if len(rivals) >= FEWEST_RIVALS:
        slow_starters = _in_worse_half(facts, spared(facts.patient), unsifted[:MOST_RIVALS], resource)
        for leader, loss in _losses(facts, spared(facts.leaders), resource):
            better = bisect_left(rivals, loss)
            leads.append(1 - (better + bisect_right(rivals, loss)) / 2 / len(rivals))
            if better >= max(1, quota(len(rivals), facts.ladder(leader).eta)):
                killed.append(leader.id)

    tables = [table for table in facts.tables if table.level == resource]
    tied = is_tied(rivals, facts.result.ladders[0].eta) or any(is_tied(table.losses, table.eta) for table in tables)
    best = _best_beyond(facts, resource)
    # A sampler that has found the late bloomers soon proposes little else, and among those the best look ordinary.
    slow_leaders = _in_worse_half(facts, best, unsifted[:FIRST_RIVALS], resource) if len(rivals) >= FIRST_RIVALS else 0
    fault = ""
    if slow_leaders >= MISJUDGED_LEADERS:
        fault = f"{slow_leaders} of the {len(best)} best trials were in the worse half there"
    elif tables and not tied:
        fault = _poor_correlation(facts, resource, tables[0].next_level)
    lessons = [one for one in facts.result.lessons if one.level == resource and one.trials >= FEWEST_RIVALS]
    # Agreement is learned on the latest trials. Those may be near copies, whose order is luck and harms no leader.
    if slow_leaders and not fault and not tied and (worst := min((one.agreement for one in lessons), default=1)) < 0:
        fault = f"it had more pairs of trials in the wrong order than in the right one (agreement {worst:.2f})"
    doubted = any(one.trust < 0 for one in lessons)
    return Level(resource, bool(tables), tied, leads, killed, slow_starters, doubted, fault)


def _poor_correlation(facts: Facts, resource: float, next_level: float) -> str:
    """The evidence that a rung ranks trials backwards, or that the first rung says nothing about the second."""
    for later in sorted({facts.result.max_resource, *(t.level for t in facts.tables if t.level > resource)}):
        pairs = _pairs(facts, resource, later)
        # Survivors are alike, which holds their correlation near 0. So only the first rung must show a positive one.
        first_step = resource == facts.tables[0].level and later == next_level
        limit, deviations = (USELESS, 2) if first_step else (0, 3)
        if (rho := correlation_if_below(limit, deviations, pairs)) is not None:
            figures = f"rank correlation {rho:z.2f}, {len(pairs)} trials"
            return f"it does not predict the scores at {number(later)} ({figures})"
    return ""


def _advised_grace_period(facts: Facts, levels: list[Level]) -> tuple[float, str] | None:
    """The grace period to use next time, and why. None if the search has no evidence either way."""
    resources = [*(level.resource for level in levels), facts.result.max_resource]
    advised, doubted = None, False
    for level, next_longer in zip(reversed(levels), reversed(resources), strict=False):
        if level.fault or level.tied or len(level.killed) >= MISJUDGED_LEADERS or facts.leaders[0].id in level.killed:
            next_longer = next(r for r in resources if r >= next_longer and not _winner_trailed(facts, r))
            return next_longer, f"A grace period below {number(next_longer)} is not safe for the best trials."
        doubted |= level.doubted  # a shorter grace period would pass through this rung too
        if level.slow_starters >= FEWEST_SLOW_STARTERS and not doubted:
            advised = (
                level.resource,
                f"A grace period of {number(level.resource)} looks safe: {level.slow_starters} trials that were in "
                "the worse half there trained on, and it would have kept the winner.",
            )
    return advised


def _winner_trailed(facts: Facts, resource: float) -> bool:
    """Whether the winner was in the worse half of a rung. Rivals that are late bloomers too would hide that."""
    own = facts.loss_at(facts.leaders[0], resource)
    losses = [facts.sign * j.score for table in facts.tables if table.level == resource for j in table.judgments]
    return own is not None and len(losses) >= MOST_RIVALS and own > statistics.median(losses[:MOST_RIVALS])


def _prediction(facts: Facts, levels: list[Level]) -> Iterator[Finding]:
    rows, leads, rhos = [], [], []
    for level in levels:
        pairs = _pairs(facts, level.resource, facts.result.max_resource)
        lead = statistics.median(level.leads) if level.leads else None
        rho = rank_correlation(*zip(*pairs, strict=True)) if len(pairs) >= FEWEST_PAIRS else None
        rows.append({"resource": level.resource, "lead": lead, "correlation": rho, "trials": len(pairs)})
        if lead is not None:
            leads.append(f"{lead:.0%} at {number(level.resource)}")
        if rho is not None:
            rhos.append(f"{rho:z.2f} at {number(level.resource)}")
    sentences = []
    if leads:
        sentences.append(f"The share of rivals that the patient brackets' leaders were ahead of is {listed(leads)}.")
    if rhos:
        sentences.append(f"Among completed trials, the rank correlation with the final score is {listed(rhos)}.")
    if sentences:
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
