"""Beginning a call on a search: a new one, a resumed one, or a retraining afterwards."""

import copy
import math
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from brackets import Retrain, Schedule
from brackets.schedule import ETA
from brackets.scores import Score
from brackets.trials import COMPLETED, INFEASIBLE
from hyperasha.records import Limits
from hyperasha.result import Result
from hyperasha.state import ranking
from hyperasha.state.definition import OBJECTIVE, code_changes, refusals
from hyperasha.state.search_state import SearchState
from hyperasha.storage import events, journal, paths
from hyperasha.storage.codec import Codec
from hyperasha.storage.fingerprints import changed
from hyperasha.storage.fingerprints.inputs import changed_inputs
from hyperasha.tuning.recorder import Recorder
from hyperasha.tuning.reserve import check_affordable
from hyperasha.tuning.retraining import entrants, runs_to_add, shortlisted
from hyperasha.tuning.retries import awaits_mend, has_scores, retry_retraining, retry_trials
from hyperasha.tuning.search import ladders_set

SHORTLIST = 5  # the trials that `Result.shortlist` gives by default


def read_folder(directory: Path, codec: Codec, score: Score | None) -> Result:
    """A run folder as it stands, without a lock."""
    folder = directory.expanduser().absolute()
    if not (folder / paths.JOURNAL).is_file():
        raise FileNotFoundError(f"{str(folder)!r} is not a run folder: it has no {paths.JOURNAL}")
    state = SearchState(codec, score, folder)
    with journal.collector_paused():
        state.format, _ = journal.read(folder, codec, state.apply)
        if not state.defined:
            raise journal.JournalError(f"{folder / paths.JOURNAL} holds no search: it has no whole first line")
        return Result(state)


def begin_search(
    recorder: Recorder,
    definition: dict[str, Any],
    code: events.Code,
    schedule: Schedule,
    limits: Limits,
    allow_changes: bool,
) -> Schedule:
    """Start a search, or go on with the recorded one if this call continues it. Return the schedule in force."""
    state = recorder.state
    changes, inputs = code_changes(state.code, code), changed_inputs(state.search_inputs)
    if inputs:
        changes.append(f"the data that the objective reads has changed ({', '.join(list(inputs)[:5])})")
    if state.defined:
        # A search that began under the defaults of format 1 goes on under them.
        if (definition["score"]["name"], state.definition.score["name"]) == ("Forecast", "TailMean"):
            definition["score"] = state.definition.score
        if (schedule.reduction_factor, state.definition.schedule["reduction_factor"]) == (None, ETA):
            schedule, definition["schedule"]["reduction_factor"] = replace(schedule, reduction_factor=ETA), ETA
        _check_same_search(state, definition, code, [] if allow_changes else changes)
        _check_retraining_affordable(state, limits)
    recorder.begin_writing()
    if not state.defined:
        definition.setdefault("seed", secrets.randbits(32))
        recorder.record(events.Defined(events.FORMAT, **definition))
    redefined = events.Redefined(
        definition["space"], definition["schedule"], definition["score"], definition["require"]
    )
    if any(getattr(state.definition, name) != value for name, value in asdict(redefined).items()):
        recorder.record(redefined)
    retry_retraining(recorder)
    retry_trials(recorder, limits, code_changed=bool(changes))
    if not state.ladders or (
        state.ladders_settled and not any(trial.values for trial in ranking.trained(state, state.trials))
    ):
        recorder.record(ladders_set(state, schedule))
    if state.trials and not state.retraining and limits.retrain not in (None, state.ledger.limits.retrain):
        recorder.record(events.Reopened())  # so that the race is sized by what is left of the budget
    recorder.record(events.Opened(limits, _now(), state.ledger.time, code, _leaders(state)))
    if inputs:
        recorder.record(events.Read(inputs))
    return schedule


def begin_retraining(recorder: Recorder, retrain: Retrain, objective: dict[str, str], allow_changes: bool) -> None:
    """Ask for a retraining outside the limits. It adds to an earlier one, unless another objective made that."""
    state = recorder.state
    recorder.begin_writing()
    retrain = with_encoded_baselines(retrain, state.codec, state.definition.space)
    retry_retraining(recorder)
    recorder.record(
        events.Opened(state.ledger.limits, _now(), state.ledger.time, leaders=_leaders(state), only_retrains=True)
    )
    race, earlier = retrain.race(math.inf), state.retraining
    inputs = changed_inputs(earlier.inputs) if earlier else {}
    fresh = earlier is None or bool(
        not allow_changes and (inputs or (earlier.objective and changed(earlier.objective, objective)))
    )
    trials = entrants(state, race.top, ranking.shortlist(state, race.top))
    if earlier and not fresh and replace(earlier.race, statistic=race.statistic) == race:
        trials = earlier.entrants  # the same request again, whatever has become of their order
    recorder.record(shortlisted(state, trials, race, retrain, fresh, objective))
    if inputs and not fresh:
        recorder.record(events.Read(inputs))


def with_encoded_baselines(retrain: Retrain, codec: Codec, space: dict[str, Any]) -> Retrain:
    """The baselines as the journal holds them, each with the constants of the encoded `space` that it lacks."""
    if not retrain.baselines:
        return retrain
    codec.add(retrain.baselines)
    constants = {
        name: param["options"][0]
        for name, param in space.items()
        if len(param.get("options", ())) == 1 and "when" not in param
    }
    return replace(retrain, baselines={name: constants | codec.encode(own) for name, own in retrain.baselines.items()})


def successor(state: SearchState) -> SearchState:
    """A state that can carry a search on without touching this one. A `Recorder` fills it from the folder."""
    if state.directory:
        return SearchState(state.codec, state.score, state.directory)
    shared = [state.codec, state.score, *(run.config for run in state.runs)]
    return copy.deepcopy(state, {id(item): item for item in shared})


def _check_same_search(state: SearchState, definition: dict[str, Any], code: events.Code, changes: list[str]) -> None:
    folder = repr(str(state.directory))
    names_matter = bool(code.keys() - state.code.keys() - {OBJECTIVE})
    if not state.statuses[COMPLETED] + state.statuses[INFEASIBLE]:  # the bounds have decided nothing yet
        definition = definition | {"require": state.definition.require}
    if differences := refusals(asdict(state.definition), definition, names_matter):
        raise ValueError(
            f"directory {folder} holds a different search: {'; '.join(differences)}. "
            f"Use the earlier settings to resume it. Or build on it: use another directory, and warm_start=[{folder}]."
        )
    if changes and has_scores(state) and not awaits_mend(state):
        raise ValueError(
            f"the scores in {folder} were made by other code or data: {'; '.join(changes)}. Pass allow_changes=True "
            "(--allow-changes on the command line) if old and new scores still compare. "
            f"Else use another directory, and warm_start=[{folder}] to build on them."
        )


def _check_retraining_affordable(state: SearchState, limits: Limits) -> None:
    """Refuse a call that asks for more, if its budget can't pay for the retraining that must follow."""
    retraining, retrain, ledger = state.retraining, limits.retrain, state.ledger
    max_resource = state.definition.max_resource
    if retraining is None:
        if retrain != ledger.limits.retrain:
            check_affordable(limits, max_resource, state.across, ledger.used)
    elif limits.raised(retraining.search_limits) - {"timeout"} and limits.raised(ledger.limits) - {"timeout"}:
        check_affordable(limits, max_resource, state.across, ledger.used)
    elif retrain and limits.budget and retrain != retraining.limits.retrain:
        race = retrain.race((limits.budget - ledger.used_at_reopening) / max_resource / len(state.across.names))
        runs = runs_to_add(retraining, race, retrain, ranking.shortlist(state, race.top))
        check_affordable(limits, max_resource, state.across, ledger.used, runs)


def _leaders(state: SearchState) -> tuple[int, ...]:
    return tuple(ranking.shortlist(state, SHORTLIST))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
