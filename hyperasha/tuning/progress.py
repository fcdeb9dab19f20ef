"""The summary of a running search, at a cost that doesn't grow with the search."""

from brackets.standings import Standings
from hyperasha.analysis.snapshot import record_of
from hyperasha.records import BracketProgress, Phase, Progress
from hyperasha.state.ranking import Leader, ranked
from hyperasha.state.search_state import SearchState


def progress_of(state: SearchState, leader: Leader, standings: Standings | None) -> Progress:
    """The search as it stands. A call that only retrains has no `standings`."""
    ledger, retraining = state.ledger, state.retraining
    searching = [run for run in (ledger.on_worker | state.open_wholes).values() if run.is_trial]
    if retraining and retraining.ranking:
        leaders = [state.runs[retraining.ranking[0]]]
    else:
        leaders = ranked(state, [leader.run, *searching] if leader.run else searching)
    brackets = []
    for bracket, ladder in enumerate(state.ladders if standings else ()):
        assert standings
        running = [run for run in searching if run.bracket == bracket]
        used = standings.loads[bracket] - sum(standings.expected_use[run.id] - run.resource for run in running)
        used *= state.price
        brackets.append(BracketProgress(ladder.rungs[0], standings.trial_counts[bracket], len(running), used))
    return Progress(
        ledger.used,
        ledger.limits_in_force.budget,
        len(state.trials),
        ledger.limits_in_force.n_trials,
        Phase.SEARCH if not retraining else Phase.TEST if retraining.ranking else Phase.RETRAIN,
        {status: count for status, count in state.statuses.items() if count},
        record_of(state, leaders[0], ledger.time) if leaders else None,
        brackets,
    )
