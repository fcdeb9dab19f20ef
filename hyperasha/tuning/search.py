"""The search phase: joins the stream of configurations to the bracket manager."""

import math
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from brackets import Judgment, Schedule, Verdict
from brackets.across import staged
from brackets.endgame import Budget
from brackets.ladder import REACH, reached
from brackets.manager import make_manager
from brackets.trials import COMPLETED, PAUSED, RUNNING, STOPPED, NewTrial, Resume, Ruling, Scored, Step, rejudged
from hyperasha.records import Observation, Phase
from hyperasha.samplers.earlier import EarlierSearch, rung_prior
from hyperasha.samplers.source import ConfigSource, checked_configs
from hyperasha.space import Config
from hyperasha.state.bounds import latest
from hyperasha.state.parts import Parts
from hyperasha.state.ranking import key_at, ranked
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage.events import (
    Decided,
    Event,
    LaddersSet,
    Learned,
    Outcome,
    Reopened,
    Resumed,
    Retried,
    Steered,
    TrialStarted,
    WoundDown,
)
from hyperasha.tuning.failure_limit import RECENT_TRIALS, FailureLimit
from hyperasha.tuning.reserve import Reserve
from hyperasha.tuning.seeds import Seeds

# Paused trials hold checkpoints, so only so many are kept. The others are stopped, a batch at a time.
PAUSED_KEPT = 80
PAUSED_KEPT_PER_WORKER = 2
TRIM_BATCH = 16
TIGHT = 3  # fully trained configurations; a smaller budget has no room to begin runs again

_UNLIMITED = {new_trials: Budget(new_trials=new_trials) for new_trials in (False, True)}


def ladders_set(
    state: SearchState,
    schedule: Schedule,
    first_report: float = 0,
    resumable: bool = False,
    settled: bool = False,
    budget: float = math.inf,
) -> LaddersSet:
    """The ladders of an objective that first reports here."""
    event = LaddersSet(schedule.ladders(state.definition.max_resource, first_report), first_report, resumable, settled)
    if state.parts:
        can_wait = (resumable or not settled) and schedule.promotion == "auto"
        is_tight = budget < TIGHT * state.across.runs * state.definition.max_resource
        event.ladders, event.stages = staged(event.ladders, state.across, can_wait, is_tight, schedule.brackets is None)
    return event


class SearchPhase:
    """A `TuningPhase` that runs trials through the brackets."""

    def __init__(
        self,
        state: SearchState,
        reserve: Reserve,
        failure_limit: FailureLimit,
        schedule: Schedule,
        source: ConfigSource,
        earlier: Sequence[EarlierSearch],
    ) -> None:
        self._earlier = earlier
        self._failure_limit = failure_limit
        self._state, self._reserve, self._schedule, self._source = state, reserve, schedule, source
        self._seeds = Seeds(state.definition.seed)
        self.pauses = schedule.promotion != "stop"  # whether it may pause a trial that can save
        self._max_resource = state.definition.max_resource
        self._proposal: Config | None = None  # drawn from the sampler, and not yet started
        self._exhausted = False  # the space or the sampler has no more configurations
        budget = state.ledger.limits.budget
        # A budget below one training ends its only trial between two rungs.
        self._cap = budget * REACH if budget and not reached(budget, self._max_resource) else math.inf
        for trial in state.trials:
            source.view.add(trial.id, trial.config)
        for request in reversed(state.requests.values()):
            if request.config is not None and not request.refusal:
                source.put_first(source.view.space.checked(state.codec.decode(request.config), "a request"))
        source.view.bounds = state.definition.require
        source.view.metric = lambda trial, name: latest(state.runs[trial], name)
        source.skip_tried(state.codec)
        source.view.observations = [] if schedule.promotion == "sync" else state.observations
        source.view.forecast = self._forecast
        # Excused trials that the budget had no sure room for when this call began take the place of new ones.
        self._excused = {run.id: run for run in state.runs_among(sorted(state.excused)) if not run.resource}
        self._fillers: set[int] = set()  # started in this call, on workers that the last leaders left idle
        self._shown_round = -1  # the latest synchronous round at whose start the sampler caught up
        self.follow_ladders()

    # What a free worker does

    def next_event(self, now: float) -> Event | None:
        state, retraining = self._state, self._state.retraining
        if run := next((run for run in state.interrupted.values() if run.is_trial), None):
            return Reopened() if retraining else Resumed(run.id, run.resource, now)
        extended = retraining and retraining.is_finished and state.ledger.limits.raised(retraining.search_limits)
        if retraining and not (extended or (self._reserve.race_is_needless() and not retraining.confirms)):
            return None
        if not state.wound_down and state.ledger.limits.stop and (reason := self._reserve.reason_to_stop()):
            return WoundDown(reason)
        if state.wound_down and self.manager.standings.has_winner:
            return None
        closing = self._is_closing(now)
        if retraining and (closing or state.ledger.on_worker):  # there is no time to search and to retrain again
            return None
        if not retraining and (learned := self.manager.learn(state.volume)):
            return Learned(*learned)
        event: Event
        budget, failed = self._budget(now, closing), self._failure_limit.in_need_of_control()
        match step := (self._control(failed, budget) if failed else None) or self.manager.next_step(budget):
            case None:
                return None
            case NewTrial() if self._excused:
                event = Retried([next(iter(self._excused))], afresh=False)
            case NewTrial():
                if not self._propose(step, now):
                    return self.next_event(now)
                event = self._new_trial(step, now)
                if closing:
                    self._fillers.add(event.run)
            case Resume():
                event = Resumed(step.trial, step.start, now, tuple(step.judgments))
            case _:
                return Decided(list(map(self._outcome, step)), now)
        return Reopened() if retraining else event

    def _control(self, failed: list[Run], budget: Budget) -> Step | None:
        """Send on the trial that is least like these failed ones, among the worse half of those that were halted."""
        state, space = self._state, self._source.view.space
        halted = ranked(
            state, (t for t in state.trials[-RECENT_TRIALS:] if t.status in (PAUSED, STOPPED) and t.judgments)
        )
        candidates = halted[len(halted) // 2 :]
        places = {t.id: [0.5 if x is None else x for x in space.locate(t.config)] for t in (*failed, *candidates)}
        control = max(
            candidates, key=lambda t: min(math.dist(places[t.id], places[f.id]) for f in failed), default=None
        )
        return self.manager.control(control, budget) if control else None

    def _is_closing(self, now: float) -> bool:
        state = self._state
        if not state.ledger.limits.timeout:
            return False
        waiting = (state.runs[trial.id] for _, trial in self.manager.standings.first_in_each_line())
        return self._reserve.is_closing(now, waiting, self.manager.backlog())

    def _budget(self, now: float, closing: bool) -> Budget:
        state, ledger, limits = self._state, self._state.ledger, self._state.ledger.limits
        new_trials = not (self._exhausted or state.wound_down or len(state.trials) >= (limits.n_trials or math.inf))
        if not limits.budget and not limits.timeout:
            return _UNLIMITED[new_trials]
        in_time = partial(self._has_time, now) if limits.timeout else None
        limit, settled = self._reserve.search_budget(), ledger.settled[Phase.SEARCH]
        if closing and self._schedule.promotion == "sync":  # a round can't be fitted into idle time
            closing = new_trials = False
        spare = partial(self._reserve.fits_spare_time, now) if closing else None
        budget = Budget(limit, settled, ledger.workers, ledger.longest_step, new_trials, in_time, spare)
        return self._in_levels(budget, state.parts) if state.parts else budget

    def _in_levels(self, budget: Budget, parts: Parts) -> Budget:
        """Under `across` the brackets count in the levels of stages, and never see a report land past its resource."""
        state, standings, price = self._state, self.manager.standings, self._state.price
        running = (state.ledger.on_worker | state.interrupted).values()
        used = budget.settled + sum(run.resource for run in running if run.parts is None)
        promised = sum(min(state.runs[trial].used, target * price) for trial, target in standings.targets.items())
        limit, new_trials, workers = budget.limit, budget.new_trials, budget.workers
        if not standings.has_winner:
            # Keep enough for the winner, whose every run may overdraw by one report as a single run may.
            overshoot = (state.first_report - parts.resources[0]) * workers
            if overshoot > 0 and (standings.targets or state.statuses[PAUSED]):
                new_trials &= limit - used - overshoot >= price * self._max_resource
            if not reached(self._max_resource, self._reserve.price):
                workers += state.across.runs
        limit, settled, step = limit / price, (used - promised) / price, budget.longest_step / price
        return Budget(limit, settled, workers, step, new_trials, budget.finishes_in_time, budget.fits_spare_time)

    def _has_time(self, now: float, trial: int) -> bool:
        """A leader may run into the time kept for retraining. A trial that only fills idle time may not."""
        if trial in self._fillers:
            return self._reserve.fits_spare_time(now, trial)
        return self._reserve.finishes_in_time(self._state.runs[trial], now)

    def _propose(self, step: NewTrial, now: float) -> bool:
        """Have a configuration ready for a new trial, unless there is none left."""
        if self._proposal is None:
            state, view = self._state, self._source.view
            if self._schedule.promotion == "sync" and step.round > self._shown_round:
                # The sampler learns only between rounds, and in a fixed order, so that timing can't sway it.
                unseen = state.observations[len(view.observations) :]
                earlier = (seen for seen in unseen if state.runs[seen.trial].round < step.round)
                view.observations = [*view.observations, *sorted(earlier, key=_fixed_order)]
                self._shown_round = step.round
            view.trial, view.grace_period = len(state.runs), state.ladders[step.bracket].rungs[0]
            view.time = None if self._schedule.promotion == "sync" else self._reserve.time_left(now)
            self._proposal = self._source.next()
            self._exhausted = self._proposal is None
        return not self._exhausted

    def _new_trial(self, step: NewTrial, now: float) -> TrialStarted:
        state, config = self._state, self._proposal or {}
        routed = self.manager.allocator.route(config)
        seed = self._seeds.get(Phase.SEARCH, len(state.trials))
        return TrialStarted(len(state.runs), seed, step.bracket if routed is None else routed, now, config, step.round)

    def answer(self, request: Steered, now: float) -> list[Event]:
        """The events that carry out a request from outside, ending with the request itself."""
        state = self._state
        if request.config is not None:
            space, given = self._source.view.space, state.codec.decode(request.config)
            try:
                (config,) = checked_configs([given], space)
            except (TypeError, ValueError) as error:
                return [replace(request, refusal=str(error).replace("configs[0]", "the configuration"))]
            self._source.put_first(config)
            self._proposal, self._exhausted = None, False
            return [request]
        if request.trial is None:
            return [WoundDown("request"), request]
        trials = [run for run in state.runs_among([request.trial]) if run.is_trial and run.status in (RUNNING, PAUSED)]
        if not trials:
            return [replace(request, refusal=f"trial {request.trial} is not running or paused")]
        # It loses its score, so that it can't become a finalist.
        outcomes = [Outcome(part.id, STOPPED) for part in trials[0].parts or () if part.status is RUNNING]
        return [Decided([*outcomes, Outcome(request.trial, STOPPED)], now), request]

    def trim_paused(self, now: float) -> Decided | None:
        """Once too many trials are paused, stop those that are furthest from promotion."""
        state = self._state
        keep = PAUSED_KEPT + PAUSED_KEPT_PER_WORKER * state.ledger.workers
        if state.statuses[PAUSED] <= keep:
            return None
        surplus = state.runs_among(self.manager.furthest_from_promotion(keep - TRIM_BATCH))
        rulings = [Ruling(run.id, STOPPED, [rejudged(run, Verdict.STOPPED)]) for run in surplus]
        return Decided(list(map(self._outcome, rulings)), now) if rulings else None

    def _outcome(self, ruling: Ruling) -> Outcome:
        """A ruling on a trial that has not reported since its latest one."""
        run = self._state.runs[ruling.trial]
        start = run.start if ruling.status is PAUSED else 0
        return Outcome(run.id, ruling.status, run.score, run.key, tuple(ruling.judgments), start)

    # The ladders

    def ladders_for(self, first_report: float, resumable: bool, settled: bool) -> LaddersSet:
        return ladders_set(self._state, self._schedule, first_report, resumable, settled, self._reserve.search_budget())

    def follow_ladders(self) -> None:
        """Build the manager anew, on the state's ladders."""
        state = self._state
        self.manager = make_manager(self._schedule, state.ladders, state.first_report, state.resumable)
        for rung in self.manager.standings.top_down if self._earlier else ():
            rung.prior = rung_prior(self._earlier, rung.level / self._max_resource) or rung.prior
        self.manager.follow(state.trials, state.judgments)
        self._followed = len(state.judgments)
        self.follow_lessons()

    def follow_lessons(self) -> None:
        """Have the manager and the sampler go by what was last learned."""
        state = self._state
        self.manager.go_by(state.lessons.values())
        group = state.ladders[self.manager.allocator.most_aggressive].group
        self._source.view.trust = {one.level: one.trust for one in state.lessons.values() if one.group == group}

    def _forecast(self, observation: Observation) -> float:
        state, trial = self._state, self._state.runs[observation.trial]
        return state.sign * key_at(state, trial, trial.judgments[observation.resource])

    def rungs(self, run: Run) -> tuple[float, ...]:
        """Until the ladders are settled, these are the rungs at which a report would be of use."""
        state = self._state
        if state.ladders_settled or not self._schedule.needs_first_report:
            rungs = state.ladders[run.bracket].rungs
            return tuple(dict.fromkeys(state.parts.stages[rung].resource for rung in rungs)) if state.parts else rungs
        shortest = self._schedule.ladders(self._max_resource)[0].rungs[0]
        first = math.ceil(shortest) if isinstance(self._max_resource, int) else shortest
        return self._schedule.ladders(self._max_resource, first)[0].rungs

    def levels(self, run: Run) -> tuple[float, ...]:
        """The rungs at which a trial is recorded, those below its grace period too."""
        return tuple(rung.level for rung in self.manager.standings.paths[run.bracket])

    def target(self, run: Run, rungs_passed: int) -> float:
        """The next rung that can halt a trial."""
        return self.manager.standings.target(run.bracket, rungs_passed)

    def first_rung(self, run: Run) -> float:
        known = self._state.ladders_settled or not self._schedule.needs_first_report
        return self.rungs(run)[0] if known else self._max_resource

    # What a report does

    def is_due(self, run: Run, resource: float) -> bool:
        standings = self.manager.standings  # most reports are settled without a further call
        if resource < standings.due[run.id] and run.id not in standings.unopposed:
            return resource >= self._cap
        return self.manager.is_due(run.id, resource) or resource >= self._cap

    def judge(self, run: Run, report: Scored, now: float) -> Outcome:
        capped = report.resource >= self._cap
        report.resumable &= not capped
        # Only a barrier's judgment depends on whether further trials will come.
        closing = self._schedule.promotion == "sync" and self._is_closing(now)
        ruling = self.manager.judge(run, report, self._budget(now, closing))
        status = STOPPED if capped and ruling.status is RUNNING else ruling.status
        start = report.resource if status is PAUSED and report.resumable else 0
        return Outcome(run.id, status, report.score, report.key, tuple(ruling.judgments), start)

    def resource_of_return(self, run: Run, key: float) -> float:
        """What a trial has used that returned a number and never reported.

        Among trials that report, a number worse than any at a rung is a penalty, and must not cost a full training.
        """
        standings = self.manager.standings
        worst = max((rung.worst for rung in standings.top_down if rung.entries), default=math.inf)
        return standings.paths[run.bracket][0].level if key > worst else self._max_resource

    def complete(self, run: Run, result: Scored) -> Outcome:
        if reached(run.resource, self._max_resource):
            judgments = self.manager.standings.climb(run, result, lambda rung, key: Verdict.EXEMPT)
        else:  # it ended early or never reported, and competes at the last rung alone
            judgments = [
                Judgment(run.id, self._max_resource, result.resource, result.score, Verdict.COMPLETED, result.key)
            ]
        return Outcome(run.id, COMPLETED, result.score, result.key, tuple(judgments))

    def follow(self, runs: Sequence[Run]) -> None:
        judgments, view = self._state.judgments, self._source.view
        self.manager.follow(runs, judgments[self._followed :])
        self._followed = len(judgments)
        self._excused.pop(runs[0].id, None)
        if runs[0].id not in view.configs:
            view.add(runs[0].id, runs[0].config)
            self._proposal = None


def _fixed_order(observation: Observation) -> tuple[int, bool, float]:
    return observation.trial, observation.score is None, observation.resource
