"""The promotion rules.

The asynchronous ones follow Li et al., "A System for Massively Parallel Hyperparameter Tuning" (2020),
and the synchronous one Li et al., "Hyperband" (2018).
"""

from brackets.ladder import quota
from brackets.rung import Rung
from brackets.runs import Verdict


def stop_rule(rung: Rung, trial: int, min_rung_size: int) -> Verdict:
    """A trial that can't resume goes on while the rung is thin, or if it is among the best."""
    if len(rung) < min_rung_size:
        return Verdict.UNOPPOSED
    return Verdict.PROMOTED if rung.leads(trial) else Verdict.STOPPED


def pause_rule(rung: Rung, trial: int) -> Verdict:
    """A trial that can resume goes on only if it is among the best floor(n / eta), now or later."""
    return Verdict.PROMOTED if quota(len(rung), rung.eta) and rung.leads(trial) else Verdict.PAUSED


def sync_rule(losses: dict[int, float], eta: float, keep_ties: bool) -> list[int]:
    """The trials of a whole cohort that go on. Trial ids, not arrival, break ties."""
    rung = Rung(0, eta, keep_ties)
    for trial in sorted(losses):
        rung.add(trial, losses[trial])
    return [trial for trial in rung.entries if rung.leads(trial)]
