"""The promotion rules.

The asynchronous ones follow Li et al., "A System for Massively Parallel Hyperparameter Tuning" (2020),
and the synchronous one Li et al., "Hyperband" (2018).
"""

from brackets.ladder import quota
from brackets.rung import Rung
from brackets.trials import Verdict

_PROMOTED, _PAUSED, _STOPPED = Verdict.PROMOTED, Verdict.PAUSED, Verdict.STOPPED


def stop_rule(rung: Rung, key: float) -> Verdict:
    """An arriving trial that can't resume goes on while the rung is thin, or if it is among the best."""
    if len(rung.entries) + 1 < rung.min_size:
        return Verdict.UNOPPOSED
    return _PROMOTED if rung.would_lead(key) or rung.has_place_for_tie(key) else _STOPPED


def pause_rule(rung: Rung, key: float) -> Verdict:
    """An arriving trial that can resume goes on only if it is among the best floor(n / eta)."""
    return _PROMOTED if rung.would_lead(key) and rung.places(len(rung.entries) + 1) else _PAUSED


def is_promotable(rung: Rung, trial: int) -> bool:
    """A paused trial goes on once later arrivals have put it among the best floor(n / eta)."""
    return rung.leads(trial) and rung.places(len(rung.entries)) > 0


def sync_rule(keys: dict[int, float], eta: float, keep_ties: bool) -> list[int]:
    """The trials of a whole cohort that go on, best first. Trial ids, not arrival, break ties."""
    order = sorted(keys, key=lambda trial: (keys[trial], trial))
    best = order[: max(1, quota(len(order), eta))]
    return [trial for trial in order if keys[trial] <= keys[best[-1]]] if keep_ties else best
