"""What a retraining has shown: each finalist's interval, the winner's estimate, and the comparisons with baselines."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from brackets.race import paired_gaps
from brackets.scores import Final, Forecast
from brackets.summaries import Row, summary
from brackets.trials import COMPLETED
from hyperasha.analysis.collapses import collapse_limit, has_fallen_neighbour, healthy_scatter
from hyperasha.analysis.intervals import RUNS_TO_SEE_COLLAPSE, Spread, estimate, interval
from hyperasha.records import Comparison, Estimate, Finalist, TrialRecord
from hyperasha.state import ranking
from hyperasha.state.runs import Retraining, Run
from hyperasha.state.search_state import SearchState

ENOUGH_DEGREES = 4  # of freedom; with fewer, the finalists' runs in the search count too
FEWEST_FOR_BOUNDS = 6  # runs of one configuration; fewer may all lie on one side of its mean


class Retrained:
    """Reads a retraining. `records` are those of all runs, by id."""

    def __init__(self, state: SearchState, retraining: Retraining, records: Sequence[TrialRecord]) -> None:
        self._state, self._retraining, self._records = state, retraining, records
        self._kind = retraining.race.statistic
        self._rows = {trial: self._all_rows(trial) for trial in retraining.runs}
        self._losses = {trial: [summary([row], self._kind) for row in rows] for trial, rows in self._rows.items()}
        self._fresh = {trial: own[state.runs[trial].status is COMPLETED :] for trial, own in self._losses.items()}
        seen = [
            state.sign * value
            for run in state.runs
            if run.whole is None
            for value in (*run.values[:1], *run.values[-1:])
        ]
        seen += [loss for losses in self._losses.values() for loss in losses]
        self._bounds = min(seen, default=-math.inf), max(seen, default=math.inf)
        #: The loss of a model that has hardly been trained.
        self._untrained = statistics.median_high(state.sign * run.values[0] for run in state.trials if run.values)

    def finalists(self, order: Sequence[int]) -> list[Finalist]:
        """The finalists in this order. Only the first shows its test runs."""
        retraining = self._retraining
        return [
            Finalist(
                self._records[trial],
                self._records_of(retraining.runs[trial]),
                self._records_of(retraining.tests[trial] if trial == order[0] else ()),
                self._estimate(trial, retraining.runs[trial]),
            )
            for trial in order
        ]

    def gap(self, rival: int, winner: int) -> Estimate | None:
        """How far a finalist is behind the winner on their shared seeds."""
        behind, ahead = (ranking.losses(self._state, self._retraining.runs[trial]) for trial in (rival, winner))
        return interval(paired_gaps(behind, ahead, self._kind))

    def test_estimate(self, winner: int) -> Estimate | None:
        """The winner's score on its test seeds alone, with the share of those runs that collapsed."""
        tests = self._retraining.tests[winner]
        found, rows = self._estimate(winner, tests), self._rows_of(tests)
        if found is None:
            return None
        limits = [
            collapse_limit(column, self._untrained, healthy_scatter([column]))
            for column in zip(*self._rows[winner], strict=True)
        ]
        fallen = [loss > limit for row in rows for loss, limit in zip(row, limits, strict=True)]
        return replace(found, collapsed=sum(fallen) / len(fallen))

    def comparisons(self, winner: int) -> dict[str, Comparison]:
        """The winner less each baseline, on the seeds that both completed."""
        state, found = self._state, {}
        own = {run.seed: row for run in self._retraining.tests[winner] if (row := ranking.row_of(state, run))}
        for name, runs in self._retraining.baseline_runs.items():
            pairs = [(own[run.seed], row) for run in runs if run.seed in own and (row := ranking.row_of(state, run))]
            ours, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            gaps = [summary([a], self._kind) - summary([b], self._kind) for a, b in pairs]
            winners = self._spread(winner)
            # Where neither has varied, as at a cap, the gaps say nothing of the spread. The winner's own then serves.
            spread = (
                Spread(gaps)
                if len({repr(pair) for pair in pairs}) > 1
                else replace(winners, bounds=(-math.inf, math.inf))
            )
            gap = estimate(ours, self._kind, state.sign, spread, less=theirs) or Estimate(
                math.nan, -math.inf, math.inf, 0
            )
            score = state.sign * summary(theirs, self._kind) if pairs else None
            found[name] = Comparison(**vars(gap), baseline=score, runs=self._records_of(runs))
        return found

    def _estimate(self, trial: int, runs: Iterable[Run]) -> Estimate | None:
        rows = self._rows_of(runs)
        if not self._retraining.pooled and self._kind == "mean":
            return interval([self._state.sign * loss for (loss,) in rows])
        return estimate(rows, self._kind, self._state.sign, self._spread(trial)) if rows else None

    def _spread(self, trial: int) -> Spread:
        # A finalist was picked for its luck in the search, so that run would widen every interval.
        fresh = self._fresh
        groups = (
            fresh if sum(len(losses) - 1 for losses in fresh.values() if losses) >= ENOUGH_DEGREES else self._losses
        )
        own, others = self._losses[trial], [losses for rival, losses in groups.items() if rival != trial]
        best, seeds_matter = min(own, default=math.nan), self._retraining.seeds_matter or len(set(own)) > 1
        # Where seeds or configurations tie at the best score, that is a cap, and all that can happen is a fall.
        shared = any(run.status is COMPLETED and run.key == best and run.id != trial for run in self._state.trials)
        is_capped = shared or (seeds_matter and own.count(best) > 1)
        drop = 0.0
        if seeds_matter and not self._has_fallen(groups.values()) and (is_capped or self._may_fall):
            drop = max(0, self._untrained - best)
        spread = Spread(groups[trial], others, drop, not is_capped or len(own) >= RUNS_TO_SEE_COLLAPSE)
        return replace(spread, bounds=self._bounds) if len(own) >= FEWEST_FOR_BOUNDS or is_capped else spread

    def _has_fallen(self, groups: Iterable[list[float]]) -> bool:
        scatter = healthy_scatter(self._losses.values())
        return any(max(losses) > collapse_limit(losses, self._untrained, scatter) for losses in groups if losses)

    @cached_property
    def _may_fall(self) -> bool:
        """Whether a finalist or a neighbour of the leader has collapsed, in a run that adds nothing to the spread."""
        state, retraining = self._state, self._retraining
        # Against its own run in the search alone, a run may seem to have fallen because that one was lucky.
        if self._has_fallen(self._losses.values()) and self._has_fallen([list(chain(*self._fresh.values()))]):
            return True
        leader = max(self._losses, key=lambda trial: len(self._losses[trial]))
        runs = [run for run in (*retraining.runs[leader], *retraining.tests[leader]) if run.status is COMPLETED]
        return not state.parts and has_fallen_neighbour(runs, state.trials, state.sign)

    def _all_rows(self, trial: int) -> list[Row]:
        """All of a finalist's full trainings, beginning with that of the search."""
        state, run = self._state, self._state.runs[trial]
        first = self._rows_of([run])
        # Under the default score, the search measured its curve in another way. A returned number stands as it is.
        if (
            first
            and not state.parts
            and type(state.score) is Forecast
            and run.score == state.score.of(run.curve(), state.sign)
        ):
            first = [[state.sign * Final().of(run.curve(), state.sign)]]
        return [*first, *self._rows_of([*self._retraining.runs[trial], *self._retraining.tests[trial]])]

    def _rows_of(self, runs: Iterable[Run]) -> list[Row]:
        return [row for run in runs if (row := ranking.row_of(self._state, run))]

    def _records_of(self, runs: Iterable[Run]) -> tuple[TrialRecord, ...]:
        return tuple(self._records[run.id] for run in runs)
