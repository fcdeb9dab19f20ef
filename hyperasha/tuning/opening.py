"""Beginning a call on a search: a new one, a resumed one, or a retraining afterwards."""

import copy
import math
import secrets
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from brackets import Retrain, Schedule, Status
from brackets.trials import HALTING, last_judgment
from hyperasha.records import FailureKind, Limits, Phase
from hyperasha.state import ranking
from hyperasha.state.definition import OBJECTIVE, code_changes, refusals
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import events
from hyperasha.storage.fingerprints import changed
from hyperasha.tuning.recorder import Recorder
from hyperasha.tuning.reserve import check_affordable
from hyperasha.tuning.retraining import entrants, runs_to_add

SHORTLIST = 5  # the trials that `Result.shortlist` gives by default


def begin_search(
    recorder: Recorder,
    definition: dict[str, Any],
    code: events.Code,
    schedule: Schedule,
    limits: Limits,
    allow_changes: bool,
) -> None:
    """Start a search, or go on with the recorded one if this call continues it."""
    state = recorder.state
    changes = code_changes(state.code, code)
    if state.defined:
        _check_same_search(state, definition, code, [] if allow_changes else changes)
        _check_retraining_affordable(state, limits)
    recorder.begin_writing()
    if not state.defined:
        definition.setdefault("seed", secrets.randbits(32))
        recorder.record(events.Defined(events.FORMAT, **definition))
    redefined = events.Redefined(definition["space"], definition["schedule"], definition["score"])
    if any(getattr(state.definition, name) != value for name, value in asdict(redefined).items()):
        recorder.record(redefined)
    _retry(recorder, limits, code_changed=bool(changes))
    if not state.ladders or (state.first_report and not any(trial.values for trial in state.trials)):
        recorder.record(events.LaddersSet(schedule.ladders(state.definition.max_resource)))
    if state.trials and not state.retraining and limits.retrain not in (None, state.ledger.limits.retrain):
        recorder.record(events.Reopened())  # so that the race is sized by what is left of the budget
    recorder.record(events.Opened(limits, _now(), state.ledger.time, code, _leaders(state)))


def begin_retraining(recorder: Recorder, retrain: Retrain, objective: dict[str, str], allow_changes: bool) -> None:
    """Ask for a retraining outside the limits. It adds to an earlier one, unless another objective made that."""
    state = recorder.state
    recorder.begin_writing()
    if failed := [run for run in sorted(state.excused) if state.runs[run].phase is not Phase.SEARCH]:
        recorder.record(events.Retried(failed, afresh=True))
    if state.misuse and state.misuse.spoilt and state.runs[state.misuse.run].phase is not Phase.SEARCH:
        recorder.record(events.Retried([state.misuse.run], afresh=True))
    recorder.record(events.Opened(state.ledger.limits, _now(), state.ledger.time, {}, _leaders(state), True))
    race, earlier = retrain.race(math.inf), state.retraining
    fresh = earlier is None or bool(earlier.objective and not allow_changes and changed(earlier.objective, objective))
    trials = entrants(state, race.top, ranking.shortlist(state, race.top))
    if earlier and not fresh and earlier.race == race:
        trials = earlier.entrants  # the same request again, whatever has become of their order
    recorder.record(events.Shortlisted(trials, race, retrain.test_seeds, fresh, objective))


def successor(state: SearchState) -> SearchState:
    """A state that can carry a search on without touching this one. A `Recorder` fills it from the folder."""
    if state.directory:
        return SearchState(state.codec, state.score, state.directory)
    shared = [state.codec, state.score, *(run.config for run in state.runs)]
    return copy.deepcopy(state, {id(item): item for item in shared})


def _check_same_search(state: SearchState, definition: dict[str, Any], code: events.Code, changes: list[str]) -> None:
    folder = repr(str(state.directory))
    names_matter = bool(code.keys() - state.code.keys() - {OBJECTIVE})
    if differences := refusals(asdict(state.definition), definition, names_matter):
        raise ValueError(
            f"directory {folder} holds a different search: {'; '.join(differences)}. "
            "Use the earlier settings to resume it, or another directory."
        )
    # After a `UsageError` a change is expected, and what the mistake spoilt is run again.
    if changes and not state.misuse and _has_scores(state):
        raise ValueError(
            f"the scores in {folder} were made by other code: {'; '.join(changes)}. Use another directory, or pass "
            "allow_changes=True (--allow-changes on the command line) if old and new scores still compare."
        )


def _has_scores(state: SearchState) -> bool:
    return any(trial.resource and not trial.failure for trial in state.trials)


def _check_retraining_affordable(state: SearchState, limits: Limits) -> None:
    """Refuse a call that asks for more, if its budget can't pay for the retraining that must follow."""
    retraining, retrain, ledger = state.retraining, limits.retrain, state.ledger
    max_resource = state.definition.max_resource
    if retraining is None:
        if retrain != ledger.limits.retrain:
            check_affordable(limits, max_resource, ledger.used)
    elif limits.raised(retraining.search_limits) - {"timeout"} and limits.raised(ledger.limits) - {"timeout"}:
        check_affordable(limits, max_resource, ledger.used)
    elif retrain and limits.budget and retrain != retraining.limits.retrain:
        race = retrain.race((limits.budget - ledger.used_at_reopening) / max_resource)
        runs = runs_to_add(retraining, race, retrain.test_seeds, ranking.shortlist(state, race.top))
        check_affordable(limits, max_resource, ledger.used, runs)


def _retry(recorder: Recorder, limits: Limits, code_changed: bool) -> None:
    """Give another run to each trial whose end says nothing about its configuration."""
    state, misuse = recorder.state, recorder.state.misuse
    failed = [trial for trial in state.trials if trial.failure]
    has_scores = _has_scores(state)
    # With a new objective and no score to compare with, or after a mistake in all trials, every report is void.
    void = not has_scores and (code_changed or len(failed) == len(state.trials))
    void |= bool(misuse and misuse.spoilt and not state.statuses[Status.COMPLETED] and not state.retraining)
    if not void:  # the code that failed may be gone, but a rejection stands
        mendable = (
            t for t in failed if code_changed and t.failure and t.failure.kind is not FailureKind.INVALID_CONFIG
        )
        failed = list(mendable)
    if unexcused := [trial.id for trial in failed if trial.id not in state.excused]:
        recorder.record(events.Excused(unexcused))  # in case the budget can't take them all now
    excused = [state.runs[run] for run in sorted(state.excused)]
    spoilt = [state.runs[misuse.run]] if misuse and misuse.spoilt else []
    afresh = [trial for trial in state.trials if not trial.failure] if void else spoilt
    afresh += [run for run in excused if run.phase is not Phase.SEARCH]
    going_on: list[Run] = []
    for trial in _affordable(state, [run for run in excused if run.phase is Phase.SEARCH], limits, void):
        # One that failed in its save had been halted at its rung, and must be judged there again.
        halted = trial.judgments and last_judgment(trial).verdict in HALTING
        (afresh if void or halted else going_on).append(trial)
    for runs, from_nothing in (afresh, True), (going_on, False):
        if ids := sorted(run.id for run in runs if run.status is not Status.COMPLETED):
            recorder.record(events.Retried(ids, from_nothing))


def _affordable(state: SearchState, trials: list[Run], limits: Limits, void: bool) -> list[Run]:
    """As many of these failed trials as the budget can take to their next rungs, the furthest first."""
    max_resource = state.definition.max_resource
    chosen: list[Run] = []
    room = (limits.budget or math.inf) - (0 if void else state.ledger.used)
    if limits.retrain and limits.budget and not state.retraining:
        room -= (limits.retrain.race(limits.budget / max_resource).runs + limits.retrain.test_seeds) * max_resource
    for trial in sorted(trials, key=lambda trial: -trial.resource):
        start = 0 if void else trial.resource
        target = next((rung for rung in state.ladders[trial.bracket].rungs if rung > start), start)
        if not chosen and (void or not state.statuses[Status.COMPLETED]):
            target = max_resource  # leave room for a winner
            room = max(room, target - start)
        if target - start <= room:
            room -= target - start
            chosen.append(trial)
    return chosen


def _leaders(state: SearchState) -> tuple[int, ...]:
    return tuple(ranking.shortlist(state, SHORTLIST))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
