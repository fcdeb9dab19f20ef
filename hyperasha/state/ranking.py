"""The one order of trials. Rungs, the sampler, the finalists and `best` all go by the keys made here."""

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from brackets import Judgment, Last
from brackets.race import Losses, ranking
from brackets.scores import Forecast
from brackets.summaries import Row
from brackets.trials import COMPLETED, INFEASIBLE, RUNNING, last_judgment
from hyperasha.state.parts import notes_at
from hyperasha.state.runs import Retraining, Run
from hyperasha.state.search_state import SearchState

HUGE = 1e6


def key_of(state: SearchState, score: float) -> float:
    """What a score is ranked by. Lower is better."""
    return state.sign * score


def key_at(state: SearchState, trial: Run, judgment: Judgment) -> float:
    """The key that a rung now ranks a trial by."""
    lesson = state.lessons.get((state.ladders[trial.bracket].group, judgment.rung))
    return lesson.key_of(judgment) if lesson else judgment.key


def forecast_of(state: SearchState, run: Run) -> float | None:
    """The final score that the highest rung of a trial expects of it, if the search ranks by forecasts."""
    if not run.judgments or run.failure or not isinstance(state.score, Forecast):
        return None
    return state.sign * key_at(state, run, last_judgment(run))


def score_of(state: SearchState, run: Run) -> float | None:
    """A run's score as it stands. Where a loaded search lacks the user's function, the last value serves."""
    if run.status is not RUNNING or run.parts is not None:
        return run.score
    if not run.resource or not run.values:
        return None
    score = (state.score or Last()).of(run.curve(), state.sign)
    return score if math.isfinite(score) else None


def ranked(state: SearchState, runs: Iterable[Run], most: int | None = None) -> list[Run]:
    """The scored runs within the bounds, best first: completed ones, then by resource reached, then by key.

    Where scores have a cap, many trials reach it and most of them lose a tie at some rung. One that matches the
    best completed trial has shown more than a completed one that fell short, so it stands before that.
    """
    keyed = []
    for run in runs:
        key = run.key
        if run.status is RUNNING:
            key = None if (score := score_of(state, run)) is None else key_of(state, score)
        if key is not None and (state.bounds is None or (run.status is not INFEASIBLE and state.bounds.are_met(run))):
            last = last_judgment(run) if run.judgments else None
            keyed.append((key_at(state, run, last) if last and last.resource == run.resource else key, run))
    best = min((key for key, run in keyed if run.status is COMPLETED), default=None)
    order = [(key != best, -math.inf if run.status is COMPLETED else -run.resource, key, run.id) for key, run in keyed]
    return [state.runs[place[-1]] for place in (sorted(order) if most is None else heapq.nsmallest(most, order))]


def row_of(state: SearchState, run: Run) -> Row | None:
    """A completed run's loss on each task, on its first seed."""
    if run.status is not COMPLETED or run.key is None:
        return None
    return state.parts.rows(notes_at(run, state.parts.last_stage(run)))[0] if state.parts else [run.key]


def losses(state: SearchState, runs: Iterable[Run]) -> Losses:
    """A finalist's losses on the shared seeds, up to its first run that has not ended."""
    return [row_of(state, run) for run in takewhile(lambda run: run.status is not RUNNING, runs)]


def race_order(state: SearchState, retraining: Retraining) -> list[int]:
    """The finalists by their retraining runs so far, best first."""
    finalists = list(dict.fromkeys([*retraining.entrants, *retraining.runs]))
    order = ranking([losses(state, retraining.runs[trial]) for trial in finalists], retraining.race.statistic)
    return [finalists[place] for place in order]


def shortlist(state: SearchState, most: int | None = None) -> list[int]:
    """The trials as a result lists them: the finalists, then the others by their scores in the search."""
    first = []
    if state.retraining:
        first = state.retraining.ranking or race_order(state, state.retraining)
    elif state.earlier_winner is not None and state.ledger.limits.retrain:
        first = [state.earlier_winner]  # it stands until the next retraining has a better one
    return list(dict.fromkeys([*first, *(run.id for run in ranked(state, state.trials, most))]))[:most]


class Leader:
    """Follows the first trial of `ranked` among those that have left a worker, without ranking all of them."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self.run = self._best_of(state.trials)

    def follow(self, trial: Run) -> None:
        """Take note of a trial that has left its worker."""
        leader = self.run
        if trial is leader:
            if trial.key is None or self._state.bounds:
                self.run = self._best_of(self._state.trials)
        elif not leader or leader.status is not COMPLETED:
            self.run = self._best_of([trial, leader or trial])
        elif trial.status is COMPLETED:
            self.run = self._best_of([trial, leader])

    def follow_lessons(self) -> None:
        """Take note that the forecasts have changed."""
        if self.run and self.run.status is not COMPLETED:
            self.find_anew()

    def find_anew(self) -> None:
        """Take note that any score may have changed."""
        self.run = self._best_of(self._state.trials)

    def _best_of(self, runs: Iterable[Run]) -> Run | None:
        return next(iter(ranked(self._state, runs, 1)), None)


def is_penalty(state: SearchState, trial: Run) -> bool:
    """Whether a trial returned a penalty in place of training: a huge number, or one that was charged as a penalty."""
    if trial.status is not COMPLETED or trial.parts or len(trial.values) > 1 or len(trial.judgments) > 1:
        return False
    first_rung = min(ladder.rungs[0] for ladder in state.ladders)
    return (trial.key or 0) >= HUGE or first_rung <= trial.resource < state.definition.max_resource


def trained(state: SearchState, trials: Sequence[Run]) -> list[Run]:
    """These trials, less those that returned a penalty."""
    return [trial for trial in trials if not is_penalty(state, trial)]


def has_trained_in_full(state: SearchState) -> bool:
    """Whether any trial has completed a real training."""
    return any(trial.status is COMPLETED and not is_penalty(state, trial) for trial in state.trials)
