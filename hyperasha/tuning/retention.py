"""Which checkpoints may go."""

from collections.abc import Collection, Iterable

from brackets.race import MOST_FINALISTS
from brackets.trials import COMPLETED, PAUSED, RUNNING
from hyperasha.records import Phase
from hyperasha.state import ranking
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState

KEPT_LEADERS = 10


def unwanted(state: SearchState, saved: Collection[int], suspects: Iterable[Run]) -> set[int]:
    """As `Tuner.unwanted`. The `suspects` have failed, and may yet be excused."""
    retrain = state.ledger.limits.retrain
    runs = [run for run in state.runs_among(saved) if run.phase is Phase.SEARCH]
    trials = state.runs_among({run.trial for run in runs})
    leaders = ranking.ranked(state, trials, max(KEPT_LEADERS, (retrain.top or MOST_FINALISTS) if retrain else 0))
    wanted = state.shortlisted | state.excused | {run.id for run in (*leaders, *suspects)}
    # On new scales, any completed trial may turn out to be the best.
    live = (RUNNING, PAUSED, COMPLETED) if state.parts and state.parts.are_learned else (RUNNING, PAUSED)
    wanted |= {trial.id for trial in trials if trial.status in live}
    return {run.id for run in runs if run.trial not in wanted and run.status is not RUNNING}
