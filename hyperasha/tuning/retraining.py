"""The retraining phase: the shortlist on shared seeds, then the winner on test seeds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from brackets import Retrain, Status
from brackets.ladder import reached
from brackets.race import Race
from brackets.trials import Scored
from hyperasha.records import Phase
from hyperasha.state import ranking
from hyperasha.state.definition import OBJECTIVE
from hyperasha.state.runs import Retraining, Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import Event, Excused, Outcome, Ranked, Resumed, RunStarted, Shortlisted
from hyperasha.tuning.reserve import Reserve
from hyperasha.tuning.seeds import Seeds


def entrants(state: SearchState, top: int, order: list[int]) -> list[int]:
    """The first `top` trials of `order`. Where there is a contest, the winner of an earlier retraining is in it."""
    chosen, winner = order[:top], state.earlier_winner
    return chosen if state.retraining or winner in (None, *chosen) or top == 1 else [*chosen[: top - 1], winner or 0]


def shortlisted(
    state: SearchState, trials: list[int], race: Race, retrain: Retrain, fresh: bool, objective: dict[str, str]
) -> Shortlisted:
    """The event that asks for a retraining. Unless another statistic is asked for, tasks add up as in the search."""
    race = replace(race, statistic=state.across.aggregate if retrain.statistic == "mean" else retrain.statistic)
    baselines = {name: dict(config) for name, config in (retrain.baselines or {}).items()}
    return Shortlisted(trials, race, retrain.test_count, fresh, objective, retrain.listed_seeds, baselines)


class RetrainingPhase:
    """A `TuningPhase` whose runs all train in full."""

    pauses = False

    def __init__(self, state: SearchState, reserve: Reserve) -> None:
        self._state, self._reserve = state, reserve
        self._seeds = Seeds(state.definition.seed)
        self._max_resource = state.definition.max_resource
        self._heat: dict[int, int] = {}  # how many runs each entrant should have by the end of the present heat

    def next_event(self, now: float) -> Event | None:
        state, retraining = self._state, self._state.retraining
        if not state.ledger.on_worker and (request := self._request()):
            self._heat = {}
            return request
        if retraining is None:
            return None
        for run in state.interrupted.values():
            if any(run in runs for runs in retraining.all_lists()):
                return Resumed(run.id, run.resource, now)
        if retraining.ranking is None:
            return self._race(retraining, now)
        if (test := self._next_test(retraining, retraining.ranking[0], now)) and self._reserve.affords_run(
            Phase.TEST, now
        ):
            return test
        return None if state.ledger.on_worker else self._excuse_last_failures(retraining)

    def _next_test(self, retraining: Retraining, winner: int, now: float) -> RunStarted | None:
        """The winner's test seeds come first, and then each baseline on the same."""
        run, tests = len(self._state.runs), [run.seed for run in retraining.tests[winner]]
        if len(tests) < retraining.test_seeds:
            drawn = (self._seeds.get(Phase.TEST, retraining.first_seed + i) for i in range(retraining.test_seeds))
            seed = next(seed for seed in retraining.listed_seeds or drawn if seed not in tests)
            return RunStarted(run, winner, Phase.TEST, seed, now)
        for name, runs in retraining.baseline_runs.items():
            had = {run.seed for run in runs}
            if missing := [seed for seed in tests if seed not in had]:
                return RunStarted(run, winner, Phase.TEST, missing[0], now, name)
        return None

    def _request(self) -> Shortlisted | None:
        """Begin the retraining that the limits ask for, or extend one that was run under other limits."""
        state, retraining, limits = self._state, self._state.retraining, self._state.ledger.limits_in_force
        if limits.retrain is None:
            return None
        if retraining is None:
            race, earlier = self._reserve.final_race(limits.retrain), state.earlier_retraining
            trials = entrants(state, race.top, [run.id for run in ranking.ranked(state, state.trials, race.top)])
            fresh = earlier is None or bool(limits.raised(earlier.search_limits)) or earlier.was_called_off
        elif (before := retraining.limits.retrain) is None or _race_settings(before) != _race_settings(limits.retrain):
            race = self._reserve.final_race(limits.retrain)
            trials, fresh = ranking.shortlist(state, race.top), False
        elif before != limits.retrain or (limits.raised(retraining.limits) and retraining.is_finished):
            race, trials, fresh = retraining.race, retraining.entrants, False  # the limits may have cut the race short
        else:
            return None
        objective = state.code.get(OBJECTIVE, {})
        return shortlisted(state, trials, race, limits.retrain, fresh, objective) if trials else None

    def _race(self, retraining: Retraining, now: float) -> Event | None:
        """The next run of the race, or its result. Where the limits run short it ends early, to save the test seeds."""
        if self._awaits_first_difference(retraining):
            return None
        state, short = self._state, self._short_of_runs(retraining)
        if not short:  # a heat's size can't change before all its runs have started
            wanted = retraining.race.wanted(
                [ranking.losses(state, retraining.runs[trial]) for trial in retraining.entrants]
            )
            self._heat = dict(zip(retraining.entrants, wanted, strict=True))
            short = self._short_of_runs(retraining)
        if short and not self._reserve.race_is_needless() and self._reserve.affords_run(Phase.RETRAIN, now):
            # Seed by seed, so that an interrupted retraining still compares like with like.
            trial = min(short, key=lambda trial: len(retraining.runs[trial]))
            seed = self._seeds.get(Phase.RETRAIN, retraining.first_seed + len(retraining.runs[trial]))
            return RunStarted(len(state.runs), trial, Phase.RETRAIN, seed, now)
        return None if state.ledger.on_worker else Ranked(ranking.race_order(state, retraining))

    def _awaits_first_difference(self, retraining: Retraining) -> bool:
        """Whether a run is repeating its trial's curve so far. If it does to the end, no other run is needed.

        Under a timeout, idle workers would cost more than the runs.
        """
        state, limits = self._state, self._state.ledger.limits_in_force
        if retraining.seeds_matter or limits.timeout or not (limits.retrain and limits.retrain.sizes_itself):
            return False
        running = state.ledger.on_worker.values()
        return bool(running) and all(run.repeats(state.runs[run.trial]) for run in running)

    def _short_of_runs(self, retraining: Retraining) -> list[int]:
        return [trial for trial, count in self._heat.items() if len(retraining.runs[trial]) < count]

    def _excuse_last_failures(self, retraining: Retraining) -> Excused | None:
        """These configurations have worked before, so when the last runs all fail, something else has broken."""
        latest = sorted(retraining.all_runs(), key=lambda run: -run.id)
        failed = [run.id for run in takewhile(lambda run: run.status is Status.FAILED, latest)]
        return Excused(failed) if len(failed) > 1 and not self._state.excused.issuperset(failed) else None

    def rungs(self, run: Run) -> tuple[float, ...]:
        return (self._max_resource,)

    levels = rungs

    def target(self, run: Run, rungs_passed: int) -> float:
        return self._max_resource

    def first_rung(self, run: Run) -> float:
        return self._max_resource

    def is_due(self, run: Run, resource: float) -> bool:
        return reached(resource, self._max_resource)

    def judge(self, run: Run, report: Scored, now: float) -> Outcome:
        return self.complete(run, report)

    def complete(self, run: Run, result: Scored) -> Outcome:
        return Outcome(run.id, Status.COMPLETED, result.score, result.key)

    def follow(self, runs: Sequence[Run]) -> None:
        """It keeps no index of the runs."""


def _race_settings(retrain: Retrain) -> object:
    return retrain.top, retrain.seeds, retrain.statistic


def runs_to_add(retraining: Retraining, race: Race, retrain: Retrain, trials: list[int]) -> int:
    """How many more runs a retraining needs, at the least, to race these trials and test the winner."""
    counts = [len(retraining.runs.get(trial, ())) for trial in trials]
    racing = sum(max(0, race.runs // race.top - count) for count in counts) if race.fixed else counts.count(0)
    asked = replace(
        retraining, test_seeds=retrain.test_count, tests={trials[0]: [*retraining.tests.get(trials[0], ())]}
    )
    asked.baseline_runs = {name: [*runs] for name, runs in retraining.baseline_runs.items()}
    asked.set_tests(retrain.listed_seeds, {name: dict(config) for name, config in (retrain.baselines or {}).items()})
    return racing + asked.tests_owed(trials[0])
