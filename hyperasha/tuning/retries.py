"""At the start of a call: give another run to each trial whose end said nothing about its configuration."""

import math

from brackets.trials import COMPLETED, HALTING, last_judgment
from hyperasha.records import Limits, Phase
from hyperasha.state.ranking import has_trained_in_full, is_penalty
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Excused, Retried
from hyperasha.tuning.recorder import Recorder
from hyperasha.tuning.streaks import faults_among


def has_scores(state: SearchState) -> bool:
    """Whether any trial has reported and not failed."""
    return any(trial.resource and not trial.failure and not is_penalty(state, trial) for trial in state.trials)


def awaits_mend(state: SearchState) -> bool:
    """Whether the latest call told the user to mend the objective, so that a change needs no `allow_changes`."""
    if state.misuse:  # what the mistake spoilt is run again
        return state.runs[state.misuse.run].phase is Phase.SEARCH
    # Either the fault is in the loading alone, or no score of the old code can be the winner's.
    in_loading = all(run.start == run.resource > 0 for run in state.runs_among(state.excused))
    return bool(state.excused) and (in_loading or not has_trained_in_full(state))


def retry_retraining(recorder: Recorder) -> None:
    """Run again the retraining and test runs that were excused, or that a mistake in the objective spoilt."""
    state = recorder.state
    baselines = state.retraining.baseline_runs.values() if state.retraining else ()
    failed = {run.id for runs in baselines for run in runs if run.failure}  # no trial has shown that they can work
    runs = state.runs_among(sorted(state.excused | _spoilt(state) | failed))
    _record(recorder, [run for run in runs if run.phase is not Phase.SEARCH], afresh=True)


def retry_trials(recorder: Recorder, limits: Limits, code_changed: bool) -> None:
    """Run again the trials that were excused or spoilt, and those that failed under code which is gone now."""
    state = recorder.state
    failed, spoilt = [trial for trial in state.trials if trial.failure], _spoilt(state)
    # No report counts if the mistake may have been in all of them, or if new code has no old score to compare with.
    void = bool(spoilt) and not has_trained_in_full(state) and not state.retraining
    void |= not has_scores(state) and (code_changed or len(failed) == len(state.trials))
    mendable = failed if void else faults_among(failed) if code_changed else []
    if unexcused := [trial.id for trial in mendable if trial.id not in state.excused]:
        recorder.record(Excused(unexcused))  # so that those which the budget can't take now are not forgotten
    afresh = [trial for trial in state.trials if (void or trial.id in spoilt) and not trial.failure]
    going_on: list[Run] = []
    for trial in _affordable(state, [trial for trial in failed if trial.id in state.excused], limits, void):
        # One whose save failed had been halted at its rung, and must be judged there again.
        halted = trial.judgments and last_judgment(trial).verdict in HALTING
        (afresh if void or halted else going_on).append(trial)
    _record(recorder, afresh, afresh=True)
    _record(recorder, going_on, afresh=False)


def _spoilt(state: SearchState) -> set[int]:
    return {state.misuse.run} if state.misuse and state.misuse.spoilt else set()


def _record(recorder: Recorder, runs: list[Run], afresh: bool) -> None:
    if ids := sorted(run.id for run in runs if run.status is not COMPLETED):
        recorder.record(Retried(ids, afresh))


def _affordable(state: SearchState, trials: list[Run], limits: Limits, void: bool) -> list[Run]:
    """As many of these failed trials as the budget can take to their next rungs, the furthest first."""
    max_resource = state.definition.max_resource
    room = math.inf
    if limits.budget:
        kept_back = _retraining_runs_owed(state, limits) * len(state.across.names) * max_resource
        room = (limits.budget - (0 if void else state.ledger.used) - kept_back) / state.price
    chosen: list[Run] = []
    has_winner = bool(trials) and has_trained_in_full(state)
    for trial in sorted(trials, key=lambda trial: -trial.resource):
        start = 0 if void else trial.resource
        cost = next((rung for rung in state.ladders[trial.bracket].rungs if rung > start), start) - start
        if not chosen and not has_winner:  # the search still needs a winner, whatever it costs
            room, cost = max(room - (max_resource - start), 0), 0
        if cost <= room:
            room -= cost
            chosen.append(trial)
    return chosen


def _retraining_runs_owed(state: SearchState, limits: Limits) -> int:
    if limits.retrain is None or limits.budget is None:
        return 0
    price = state.definition.max_resource * len(state.across.names)
    race = limits.retrain.race((limits.budget - state.ledger.used_at_reopening) / price)
    retraining = state.retraining or state.earlier_retraining
    kept = retraining.all_runs() if retraining and not limits.raised(retraining.search_limits) else []
    return max(0, race.runs + limits.retrain.test_runs - sum(run.status is COMPLETED for run in kept))
