"""Seed noise against the gaps between finalists."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from brackets import Status
from brackets.race import paired_gaps
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted
from hyperasha.records import Finalist

POWER = 1.96 + 0.84  # standard errors at which a true gap shows four times in five, at the 5% level
HOPELESS = 1000  # seeds


def findings(facts: Facts) -> Iterator[Finding]:
    finalists = facts.result.finalists
    if finalists:
        yield from _failed_seeds(finalists[0])
    seeded = [finalist.scores for finalist in finalists if len(finalist.scores) > 1]
    if seeded and len(finalists) > 1:
        noise = np.sqrt(np.average([np.var(own, ddof=1) for own in seeded], weights=[len(own) - 1 for own in seeded]))
        yield from _gaps(facts, float(noise))
    elif facts.completed and not facts.running and not seeded:
        seeds = "one retraining seed" if finalists and finalists[0].runs else "one seed"
        advice = "If training is random, call result.retrain(objective) or search with retrain=Retrain()."
        if finalists:
            advice = "If training is random, call result.retrain(objective) for more seeds, or raise the limits."
        yield Finding(
            "single_seed",
            Severity.INFO,
            f"The winner was chosen on {seeds}, so its luck can't be told from its merit.",
            {"trial": facts.completed[0].id},
            "retrain",
            advice,
        )


def _failed_seeds(winner: Finalist) -> Iterator[Finding]:
    runs = [run for run in (*winner.runs, *winner.tests) if run.status is not Status.RUNNING]
    if failures := [run.failure for run in runs if run.failure]:
        yield Finding(
            "winner_fails",
            Severity.ERROR if len(failures) == len(runs) else Severity.WARNING,
            f"The winner failed on {len(failures)} of {counted(len(runs), 'new seed')}, first as {failures[0].kind}.",
            {"trial": winner.id, "failed": len(failures), "seeds": len(runs)},
            "retrain",
            "Its score leaves those out. Retrain more finalists, with Retrain(top=...), to find a reliable one.",
        )


def _gaps(facts: Facts, noise: float) -> Iterator[Finding]:
    winner, *others = facts.result.finalists

    def losses(finalist: Finalist) -> list[float | None]:
        done = (run.score if run.status is Status.COMPLETED else None for run in finalist.runs)
        return [None if score is None else facts.sign * score for score in done]

    paired = [
        (rival, gaps) for rival in facts.result.tied or others if (gaps := paired_gaps(losses(rival), losses(winner)))
    ]
    if not paired:
        return
    rival, gaps = paired[0]
    gap = float(np.mean(gaps))
    evidence: dict[str, Any] = {"noise": noise, "winner": winner.id, "rival": rival.id, "gap": gap, "seeds": len(gaps)}
    message = (
        f"Seed noise is {noise:.3g} (one standard deviation), and the winner {'leads' if gap >= 0 else 'trails'} "
        f"trial {rival.id} by {abs(gap):.3g} on {counted(len(gaps), 'shared seed')}"
    )
    if not facts.result.tied:
        verdict = "a clear gap" if not rival.failed else f"that one failed on {counted(rival.failed, 'seed')}"
        yield Finding("seed_noise", Severity.INFO, f"{message}: {verdict}.", evidence)
        return
    spread = float(np.std(gaps, ddof=1)) if len(gaps) > 1 else noise * math.sqrt(2)
    ratio = POWER * spread / abs(gap) if gap else math.inf
    # Two seeds more than the normal formula make up for Student's wider interval.
    total = max(len(gaps) + 1, math.ceil(ratio**2) + 2) if ratio < math.sqrt(HOPELESS) else None
    advice = "No affordable number of seeds would part them: take either."
    if total:
        advice = (
            f"About {counted(total - len(gaps), 'more seed')} each would settle it: "
            f"use Retrain(top={len(others) + 1}, seeds={total})."
        )
    evidence |= {"seeds_needed": total, "more_seeds": total and total - len(gaps)}
    yield Finding("finalists_tied", Severity.INFO, f"{message}: too close to call.", evidence, "retrain", advice)
