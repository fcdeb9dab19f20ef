"""Rungs that can't do their job: thin, tied, passing too many or too few, or skipped by sparse reports."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator

from brackets import Verdict
from brackets.ladder import quota, reached
from hyperasha.analysis.diagnosis.facts import Facts, RungTable
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted, listed, number

FEWEST_TIED = 6
TIED_SHARE = 2 / 3
FEWEST_FOR_RATE = 20


def findings(facts: Facts) -> Iterator[Finding]:
    yield from _sparse(facts)
    yield from _tied(facts)
    yield from _promotion_rate(facts)
    yield from _thin(facts)


def is_tied(losses: list[float], eta: float) -> bool:
    """Whether merit can't decide this rung, because most of its scores equal its cutoff."""
    return len(losses) >= FEWEST_TIED and _at_cutoff(losses, eta)[1] >= TIED_SHARE * len(losses)


def grace_advice(grace: float) -> str:
    """The advice to use another grace period."""
    return f"Next time, use Schedule(grace_period={grace:.12g})."


def _at_cutoff(losses: list[float], eta: float) -> tuple[float, int]:
    """The worst loss that passes, and how many trials have it."""
    cutoff = sorted(losses)[max(1, quota(len(losses), eta)) - 1]
    return cutoff, losses.count(cutoff)


def _rungs_text(tables: list[RungTable]) -> str:
    levels = dict.fromkeys(number(table.level) for table in tables)
    return f"rung{'s' * (len(levels) > 1)} at {listed(levels)}"


def _tied(facts: Facts) -> Iterator[Finding]:
    tied = [table for table in facts.tables if is_tied(table.losses, table.eta)]
    if not tied:
        return
    rows = [{"resource": t.level, "tied": _at_cutoff(t.losses, t.eta)[1], "scores": len(t.losses)} for t in tied]
    first = tied[0]
    cutoff, count = _at_cutoff(first.losses, first.eta)
    verb = "tells" if tied[-1].level == first.level else "tell"
    message = (
        f"The {_rungs_text(tied)} {verb} nothing: {count:,} of {len(first.losses):,} scores at "
        f"{number(first.level)} are tied at {number(facts.sign * cutoff)}."
    )
    grace = max(table.next_level for table in tied)
    flat_to_the_end = grace == facts.result.max_resource and len({trial.score for trial in facts.completed}) == 1
    if flat_to_the_end or first.level > facts.tables[0].level:
        setting, advice = "objective", "Report a finer metric, such as a loss in place of an accuracy."
    else:
        setting, advice = "grace_period", grace_advice(grace)
    yield Finding("rung_tied", Severity.WARNING, message, {"rungs": rows}, setting, advice)


def _promotion_rate(facts: Facts) -> Iterator[Finding]:
    for table in facts.tables:
        verdicts = Counter(judgment.verdict for judgment in table.judgments)
        passed = verdicts[Verdict.PROMOTED] + verdicts[Verdict.UNOPPOSED]
        # A wildcard counts as held back: the rule did not pass it, and it went on only to use up the budget.
        judged = passed + verdicts[Verdict.PAUSED] + verdicts[Verdict.STOPPED] + verdicts[Verdict.WILDCARD]
        if judged < FEWEST_FOR_RATE:
            continue
        expected = 1 / table.eta
        # Where the share is learned, the trials so far passed under all the shares that the rung has had.
        lessons = (one for _, lessons in facts.result.lesson_history for one in lessons if one.level == table.level)
        shares = [expected, *(1 / lesson.eta + lesson.spare_places / judged for lesson in lessons if lesson.eta)]
        noise = 3 * math.sqrt(expected * (1 - expected) / judged)
        # Trials of patient brackets are recorded in a shared table without being judged. They add places for the
        # others, so "too many" is measured against the whole table.
        too_many = passed / len(table.judgments) > max(shares) + max(noise, min(expected, (1 - expected) / 2))
        too_few = passed / judged < min(shares) - max(noise, min(shares) * 2 / 3)
        if not too_many and (not too_few or is_tied(table.losses, table.eta)):
            continue
        message = (
            f"The rung at {number(table.level)} promoted {passed:,} of {judged:,} trials ({passed / judged:.0%}), "
            f"where 1/eta is {expected:.0%}."
        )
        evidence = {"resource": table.level, "promoted": passed, "judged": judged, "expected": expected}
        setting, advice = _rate_remedy(facts, table, too_many)
        severity = Severity.WARNING if setting else Severity.INFO
        yield Finding("promotion_rate", severity, message, evidence, setting, advice)
        return


def _rate_remedy(facts: Facts, table: RungTable, too_many: bool) -> tuple[str | None, str]:
    scores = table.losses
    if too_many and facts.schedule["ties"] == "keep" and len(set(scores)) < len(scores) / 2:
        return "ties", "Tied trials all pass: leave ties='keep' out of the Schedule."
    if too_many and (facts.schedule["min_rung_size"] or 0) > len(scores) / table.eta:
        return "min_rung_size", "Trials pass unjudged until the rung has filled: lower min_rung_size."
    if too_many:
        return None, "Later trials kept scoring better than earlier ones, as they do when the sampler learns."
    return "configs", "Later trials kept scoring worse than earlier ones. If you gave them in order, shuffle them."


def _thin(facts: Facts) -> Iterator[Finding]:
    def needed(table: RungTable) -> int:
        return int(facts.schedule["min_rung_size"] or math.ceil(table.eta))

    thin = [table for table in facts.tables if 0 < len(table.judgments) < needed(table)]
    if not thin or facts.running or not facts.ranked:
        return
    rows = [{"resource": table.level, "scores": len(table.judgments), "needed": needed(table)} for table in thin]
    message = (
        f"The {_rungs_text(thin)} had too few scores to compare trials: {len(thin[0].judgments)} at "
        f"{number(thin[0].level)}, where {needed(thin[0])} are needed."
    )
    # The top of a ladder is thin by design.
    severity = Severity.WARNING if len(thin) > len(facts.tables) / 2 else Severity.INFO
    setting = facts.binding_limit
    advice = f"Raise {setting}, or use fewer rungs: a longer grace_period or fewer brackets."
    if facts.schedule["min_rung_size"]:
        setting, advice = "min_rung_size", f"Lower min_rung_size, or raise {setting}."
    yield Finding("rung_thin", severity, message, {"rungs": rows}, setting, advice)


def _sparse(facts: Facts) -> Iterator[Finding]:
    """Rungs whose scores were mostly taken at the next rung, or at twice their own resource."""
    skipped = []
    for table in facts.tables:
        taken = [j.resource for j in table.judgments if facts.runs[j.trial].bracket in table.brackets]
        # The last rung may lie just above the one before, so a report must also be half again as late as its rung.
        late = min(max(table.next_level, 1.5 * table.level), 2 * table.level)
        if taken and reached(usual := statistics.median_low(taken), late):
            skipped.append((table, usual, len(taken)))
    if not skipped:
        return
    table, usual, count = skipped[0]
    message = (
        f"Reports are too sparse for the {_rungs_text([table for table, _, _ in skipped])}: the "
        f"{counted(count, 'score')} due at {number(table.level)} mostly came at {number(usual)}."
    )
    rows = [{"resource": table.level, "reported_at": usual} for table, usual, _ in skipped]
    advice = f"Report at each of trial.rungs, or use Schedule(grace_period={skipped[-1][1]:.12g})."
    yield Finding("sparse_reports", Severity.WARNING, message, {"rungs": rows}, "grace_period", advice)
