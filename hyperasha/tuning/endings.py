"""The outcomes that no phase has a say in: a score that is no number, and a metric outside its bounds."""

import math
from collections.abc import Mapping
from typing import Any

from brackets.checks import hint
from brackets.ladder import reached
from brackets.trials import FAILED, INFEASIBLE
from hyperasha.records import Failure, FailureKind, Phase
from hyperasha.state.ranking import key_of
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Misused, Outcome
from hyperasha.trial import UsageError
from hyperasha.tuning.recorder import Recorder


def is_hopeless(state: SearchState, run: Run, resource: float, metrics: Mapping[str, Any]) -> bool:
    """Whether a report on the way shows that a trial can't meet its bounds."""
    is_on_its_way = resource and not reached(resource, state.definition.max_resource) and run.phase is Phase.SEARCH
    return bool(state.bounds and is_on_its_way and state.bounds.is_hopeless(metrics))


def ends_outside(recorder: Recorder, run: Run, newest: Mapping[str, Any]) -> bool:
    """Whether a run that ends now is infeasible. Test runs all count, or the estimate would have a bias."""
    bounds = recorder.state.bounds
    if bounds is None or run.phase is Phase.TEST:
        return False
    if run.values and (missing := bounds.missing(run, newest)):
        recorder.record(Misused(run.id if run.whole is None else run.whole, spoilt=False))
        name, reported = missing[0], [name for metrics in (*run.metrics.values(), newest) for name in metrics]
        advice = hint(name, reported) or f"; pass it as trial.report(resource, value, {name}=...)"
        raise UsageError(f"require has a bound on {name!r}, but trial {run.id} ended without a number for it{advice}")
    return not bounds.are_met(run, newest)


def ruled_out(state: SearchState, run: Run, score: float) -> Outcome:
    """A run fails if its score is no number. Otherwise it is here for being outside its bounds."""
    if math.isfinite(score):
        return Outcome(run.id, INFEASIBLE, score, key_of(state, score))
    return Outcome(run.id, FAILED, failure=Failure(FailureKind.NON_FINITE, f"its score is {score}"))
