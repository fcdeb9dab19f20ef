"""Seed noise against the gaps between finalists."""

from collections.abc import Iterator

import numpy as np

from brackets import Status
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.text import counted
from hyperasha.records import Finalist

FEWEST_SEEDS = 5  # below this, the seeds' spread is itself mostly noise


def findings(facts: Facts) -> Iterator[Finding]:
    finalists = facts.result.finalists
    if finalists:
        yield from _failed_seeds(finalists[0])
    if facts.running:
        return  # the missing seeds may be on their way
    seeded = [finalist.scores for finalist in finalists if len(finalist.scores) > 1]
    if seeded and len(finalists) > 1:
        noise = np.sqrt(np.average([np.var(own, ddof=1) for own in seeded], weights=[len(own) - 1 for own in seeded]))
        yield from _gap_to_rival(facts, float(noise))
    elif facts.completed and not seeded:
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


def _gap_to_rival(facts: Facts, noise: float) -> Iterator[Finding]:
    """The winner against the best finalist that is tied with it, or else against the runner-up."""
    winner, *others = facts.result.finalists
    rival = (facts.result.tied or others)[0]
    if not (estimate := facts.result.gaps[rival.id]):
        return
    gap, seeds = estimate.mean, estimate.seeds
    evidence = {"noise": noise, "winner": winner.id, "rival": rival.id, "gap": gap, "seeds": seeds}
    evidence |= {"low": estimate.low, "high": estimate.high}
    message = (
        f"Seed noise is about {noise:.2g} (one standard deviation), and the winner {'leads' if gap >= 0 else 'trails'} "
        f"trial {rival.id} by {abs(gap):.3g} on {counted(seeds, 'shared seed')}"
    )
    if not facts.result.tied:
        verdict = "a clear gap" if not rival.failed else f"that one failed on {counted(rival.failed, 'seed')}"
        yield Finding("seed_noise", Severity.INFO, f"{message}: {verdict}.", evidence)
        return
    # How many seeds would settle it depends on the true gap, which is just what these seeds can't tell. So the advice
    # is one step, and to stop once the gap is known to be small beside the luck of a single training.
    widest = max(estimate.high, -estimate.low)
    if not widest or (seeds >= FEWEST_SEEDS and widest <= noise):
        advised, advice = None, f"They are at most {widest:.3g} apart, within the noise of one training: take either."
    else:
        advised = max(FEWEST_SEEDS, 2 * seeds)
        advice = f"More seeds may part them: try result.retrain(objective, top={len(others) + 1}, seeds={advised})."
    message += ": too close to call."
    yield Finding("finalists_tied", Severity.INFO, message, {**evidence, "seeds_advised": advised}, "retrain", advice)
