"""What a retraining has shown: each finalist's interval, the winner's estimate, and the comparisons with baselines."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from brackets.race import paired_gaps
from brackets.scores import Final, Forecast
from brackets.summaries import Row, summary
from brackets.trials import COMPLETED
from hyperasha.analysis.intervals import RUNS_TO_SEE_COLLAPSE, Spread, estimate, interval
from hyperasha.records import Comparison, Estimate, Finalist, TrialRecord
from hyperasha.state import ranking
from hyperasha.state.runs import Retraining, Run
from hyperasha.state.search_state import SearchState

# A run has collapsed if it falls short of the healthy ones by this share of what training gains, and by this many
# times their own scatter.
LOST_SHARE, SCATTERS = 0.5, 6
FEWEST_FOR_BOUNDS = 6  # runs of one configuration; fewer may all lie on one side of its mean


class Retrained:
    """Reads a retraining. `records` are those of all runs, by id."""

    def __init__(self, state: SearchState, retraining: Retraining, records: Sequence[TrialRecord]) -> None:
        self._state, self._retraining, self._records = state, retraining, records
        self._kind = retraining.race.statistic
        self._rows = {trial: self._all_rows(trial) for trial in retraining.runs}
        self._losses = {trial: [summary([row], self._kind) for row in rows] for trial, rows in self._rows.items()}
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
        limits = [self._collapse_limit(column) for column in zip(*self._rows[winner], strict=True)]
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
            # Equal gaps, as where both are at a cap, say nothing of the spread. Then the winner's own is the least.
            spread = Spread(gaps) if len(set(gaps)) > 1 else replace(winners, bounds=(-math.inf, math.inf))
            gap = estimate(ours, self._kind, state.sign, spread, less=theirs) or Estimate(
                math.nan, -math.inf, math.inf, 0
            )
            score = state.sign * summary(theirs, self._kind) if pairs else None
            found[name] = Comparison(**vars(gap), baseline=score, runs=self._records_of(runs))
        return found

    def _estimate(self, trial: int, runs: Iterable[Run]) -> Estimate | None:
        rows = self._rows_of(runs)
        return estimate(rows, self._kind, self._state.sign, self._spread(trial)) if rows else None

    def _spread(self, trial: int) -> Spread:
        state, own = self._state, self._losses[trial]
        others = [losses for rival, losses in self._losses.items() if rival != trial]
        best = min(own, default=math.nan)
        # Where seeds or configurations tie at the best score, that is a cap, and all that can happen is a fall.
        shared = any(run.status is COMPLETED and run.key == best and run.id != trial for run in state.trials)
        is_capped = shared or (self._retraining.seeds_matter and own.count(best) > 1)
        has_fallen = any(max(losses) > self._collapse_limit(losses) for losses in (own, *others) if losses)
        has_evidence = self._retraining.seeds_matter or len(own) >= RUNS_TO_SEE_COLLAPSE
        drop = max(0, self._untrained - best) if is_capped and has_evidence and not has_fallen else 0
        spread = Spread(own, others, drop, may_be_constant=not is_capped or len(own) >= RUNS_TO_SEE_COLLAPSE)
        return replace(spread, bounds=self._bounds) if len(own) >= FEWEST_FOR_BOUNDS or is_capped else spread

    def _collapse_limit(self, losses: Sequence[float]) -> float:
        healthy = sorted(losses)[: max(2, len(losses) // 2)]
        usual = statistics.median(healthy) if len(losses) > 2 else healthy[0]
        scatter = statistics.pstdev(healthy) if len(losses) > 2 else 0
        gain = self._untrained - usual
        return usual + max(LOST_SHARE * gain, SCATTERS * scatter) if gain > 0 else math.inf

    def _all_rows(self, trial: int) -> list[Row]:
        """All of a finalist's full trainings. That of the search was lucky, which can only widen an interval."""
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
