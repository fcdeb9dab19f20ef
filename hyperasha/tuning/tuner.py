"""The ask/tell tuner: the one scheduler behind `tune`, the command line, the simulator and Dask."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np

from brackets import Across, Decision, Last, Retrain, Schedule, Stop, Verdict
from brackets.checks import one_of, seconds
from brackets.ladder import REACH, reached
from brackets.scores import Curve, Final, Forecast, Score, as_score, mean
from brackets.trials import COMPLETED, FAILED, INFEASIBLE, PAUSED, RUNNING, STOPPED, Scored, rejudged
from brackets.values import is_finite, is_missing, plain, plain_resource
from hyperasha.records import Failure, FailureKind, Job, Limits, Phase, Progress
from hyperasha.result import Result
from hyperasha.samplers import Sampler, SearchView
from hyperasha.samplers.source import ConfigSource, checked_configs, make_sampler
from hyperasha.space import Space
from hyperasha.state import definition, ranking
from hyperasha.state.bounds import checked_bounds
from hyperasha.state.runs import Run
from hyperasha.state.search_state import SearchState
from hyperasha.storage import events, requests
from hyperasha.storage.codec import detached, valid_unicode
from hyperasha.storage.events import Decided, Event, Outcome, Reported
from hyperasha.storage.fingerprints import fingerprint
from hyperasha.storage.journal import collector_paused
from hyperasha.trial import returned_score
from hyperasha.tuning import endings, opening, retention
from hyperasha.tuning.across import AcrossPhase
from hyperasha.tuning.callbacks import Callback, Callbacks, checked_callbacks
from hyperasha.tuning.failure_limit import FailureLimit
from hyperasha.tuning.phase import TuningPhase
from hyperasha.tuning.progress import progress_of
from hyperasha.tuning.recorder import Recorder
from hyperasha.tuning.reserve import Reserve, check_affordable
from hyperasha.tuning.retraining import RetrainingPhase
from hyperasha.tuning.search import SearchPhase
from hyperasha.tuning.warm_start import earlier_searches

REQUEST_INTERVAL = 0.25  # seconds between two looks for requests
NOTABLE_DELAY = 0.05  # seconds
TICKS = 1e4  # per second

_CONTINUE, _SEARCH = Decision.CONTINUE, Phase.SEARCH
_WORK = (events.TrialStarted, events.RunStarted, events.PartStarted, events.Resumed, events.Reopened)
_DECISIONS = {
    RUNNING: Decision.CONTINUE,
    PAUSED: Decision.PAUSE,
    STOPPED: Decision.STOP,
    FAILED: Decision.STOP,
    INFEASIBLE: Decision.STOP,
    COMPLETED: Decision.COMPLETE,
}


class Tuner:
    """A search that you drive: `ask` for a job, train it, and `tell` each result.

    The arguments are those of `tune`. With no limit, the search goes on for as long as you ask.
    Without a `directory`, nothing is written; with one, `close` the tuner or use it in a `with`
    block. `clock` supplies the recorded times. Call it from one thread at a time.

    Examples
    --------
    >>> tuner = Tuner({"x": [1, 2, 3]}, mode="min", max_resource=9)
    >>> while job := tuner.ask():
    ...     for step in range(1, 10):
    ...         if tuner.tell(job, step, job.config["x"] / step) is not Decision.CONTINUE:
    ...             break
    >>> tuner.result().best.config
    {'x': 1}
    """

    _reserve: Reserve
    _failure_limit: FailureLimit
    _search: SearchPhase | None = None  # a tuner that only retrains has none

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        *,
        mode: str,
        max_resource: float,
        budget: float | None = None,
        n_trials: int | None = None,
        timeout: float | str | timedelta | None = None,
        schedule: Schedule = Schedule(),  # noqa: B008 (it is frozen)
        score: Score | Callable[[list[float]], float] | None = None,
        sampler: str | Sampler = "model",
        configs: Iterable[Mapping[str, Any]] = (),
        retrain: Retrain | None = None,
        across: Across | Sequence[Any] | None = None,
        warm_start: Any = (),
        require: Mapping[str, tuple[float | None, float | None]] | None = None,
        stop: Stop | None = None,
        callbacks: Iterable[Callback] = (),
        seed: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        allow_changes: bool = False,
        clock: Callable[[], float] = time.monotonic,
        _objective: object = None,
    ) -> None:
        space = space if isinstance(space, Space) else Space(space)
        limits = Limits(budget, n_trials, None if timeout is None else seconds("timeout", timeout), retrain, stop)
        score = as_score(score)
        listeners = checked_callbacks(callbacks)
        given = checked_configs(configs, space)
        codec = definition.codec_for(space, given)
        codec.space_objects = definition.codec_for(space, []).object_count
        settings = definition.definition(space, mode, max_resource, schedule, score, seed, codec)
        across = across if isinstance(across, Across | None) else Across(across)
        settings["across"] = definition.across_settings(across, mode, schedule)
        settings["require"] = checked_bounds(require)
        check_affordable(limits, settings["max_resource"], across or Across())
        if retrain:
            limits = replace(limits, retrain=opening.with_encoded_baselines(retrain, codec, settings["space"]))
        if not isinstance(directory, str | os.PathLike | None):
            raise TypeError(f"directory must be a path, got {directory!r}")
        if not isinstance(allow_changes, bool):
            raise TypeError(f"allow_changes must be True or False, got {allow_changes!r}")
        if not callable(clock):
            raise TypeError(f"clock must be a function that returns seconds, got {clock!r}")
        earlier = earlier_searches(warm_start, space)

        def source(seed: int) -> ConfigSource:
            view = SearchView(space, mode, settings["max_resource"], np.random.default_rng([seed, 1]))
            return ConfigSource(view, make_sampler(sampler, space, seed, earlier), given)

        source(0).check_feasible()  # before the folder is touched, and so before the seed is known
        folder = None if directory is None else Path(directory).expanduser().absolute()
        code = definition.code_of(_objective, space, schedule, score) if folder else {}
        own_score = None if isinstance(score, Forecast) else score  # by default, that of the folder
        with collector_paused(), Recorder(SearchState(codec, own_score, folder)) as recorder:
            schedule = opening.begin_search(recorder, settings, code, schedule, limits, allow_changes)
            self._attach(recorder, clock)
            stream = source(self._state.definition.seed)
            self._search = SearchPhase(self._state, self._reserve, self._failure_limit, schedule, stream, earlier)
            self._add_phase(self._search, Phase.SEARCH)
        self.pauses = self._search.pauses
        recorder.callbacks = Callbacks(listeners, self._state) if listeners else None

    @classmethod
    def for_retraining(cls, source: SearchState, retrain: Retrain, objective: object, allow_changes: bool) -> Self:
        """A tuner that only retrains the shortlist of an existing search. `Result.retrain` uses it."""
        with Recorder(opening.successor(source)) as recorder:
            opening.begin_retraining(recorder, retrain, fingerprint(objective), allow_changes)
            tuner = cls.__new__(cls)
            tuner._attach(recorder, time.monotonic)
        return tuner

    def _attach(self, recorder: Recorder, clock: Callable[[], float]) -> None:
        state = self._state = recorder.state
        self.max_resource: float = state.definition.max_resource
        self.directory = state.directory
        self.timeout = state.ledger.limits_in_force.timeout
        self.pauses = False  # whether it may pause a trial that can save
        self._recorder, self._ledger = recorder, state.ledger
        self._leader = ranking.Leader(state)
        self._reserve = Reserve(state, self._leader)
        self._failure_limit = FailureLimit(state)
        self._phases: dict[Phase, TuningPhase] = {}
        self._add_phase(RetrainingPhase(state, self._reserve), Phase.RETRAIN, Phase.TEST)
        self._unmeasured: dict[int, float] = {}  # by run: its latest report, while none has had a value
        self._requests_due = 0.0
        self._clock, self._epoch = clock, clock() - state.ledger.time

    def _add_phase(self, phase: SearchPhase | RetrainingPhase, *names: Phase) -> None:
        parts = self._state.parts
        self._phases |= dict.fromkeys(names, AcrossPhase(self._state, parts, phase, names) if parts else phase)

    def _record(self, event: Event) -> Sequence[Run]:
        """Record an event, and let everything that keeps an index of the state catch up."""
        runs = self._recorder.record(event)
        if runs:
            self._phases[runs[0].phase].follow(runs)
        elif self._search and type(event) is events.Learned:
            self._search.follow_lessons()
            self._leader.follow_lessons()
        elif self._search and type(event) in (events.LaddersSet, events.Rescaled):
            self._search.follow_ladders()
            self._leader.find_anew()
        for run in runs:
            if run.status is not RUNNING and run.id == run.trial:
                self._leader.follow(run)
                if run.failure:
                    self._failure_limit.follow_failure(run)
        return runs

    # Asking

    def ask(self) -> Job | None:
        """The next job, or None if nothing can start right now."""
        if self.directory:
            self.take_requests()
        while event := self._next_work():
            for run in self._record(event):
                if run.id == run.trial:
                    self._failure_limit.follow_start(run)
                if run.parts is None:
                    return self._job(run)
        return None

    def take_requests(self) -> None:
        """Carry out what `hyperasha add` and `hyperasha stop` have left in the run folder. `ask` does this too."""
        if self._search and self.directory and (now := time.monotonic()) >= self._requests_due:
            self._requests_due = now + REQUEST_INTERVAL
            for request in requests.take(self.directory):
                for event in () if request.name in self._state.requests else self._search.answer(request, self.elapsed):
                    self._record(event)

    def is_out(self, job: Job) -> bool:
        """Whether a job still awaits reports."""
        return self._live(job) is not None

    def _job(self, run: Run) -> Job:
        bracket = self._state.runs[run.trial].bracket if run.phase is Phase.SEARCH else None
        rungs, config = self._phases[run.phase].rungs(run), detached(run.config)
        return Job(run.id, config, run.seed, bracket, run.start, run.phase, rungs, run.attempt, run.resource, run.task)

    @property
    def finished(self) -> bool:
        """Whether no job is out and none is left to give."""
        return not self._ledger.on_worker and self._next_work() is None

    def _next_work(self) -> Event | None:
        """The event that would start a job or reopen the search. Decisions that are due before it are recorded."""
        while (event := self._next_event(self.elapsed)) and not isinstance(event, _WORK):
            self._record(event)
        return event

    def _next_event(self, now: float) -> Event | None:
        if self._failure_limit.tripped or (self.timeout and now >= self.timeout):
            return self._failure_limit.next_event(now)
        event = (self._search and self._phases[Phase.SEARCH].next_event(now)) or self._failure_limit.next_event(now)
        return event or (None if self._failure_limit.tripped else self._phases[Phase.TEST].next_event(now))

    @property
    def elapsed(self) -> float:
        """Seconds of searching so far, over all calls."""
        return _rounded(self._clock() - self._epoch)

    def use_clock(self, clock: Callable[[], float]) -> None:
        """Go by another clock from the latest event on. `simulate` uses it."""
        if clock is not self._clock:
            self._clock, self._epoch = clock, clock() - self._ledger.time

    # Telling

    def tell(
        self,
        job: Job,
        resource: float,
        value: Any,
        *,
        resumable: bool = False,
        metrics: Mapping[str, Any] | None = None,
        _judge: bool = True,
    ) -> Decision:
        """Report a job's value at a resource, and learn whether it goes on.

        Pass `resumable=True` if you can save the trial here and go on later. After any answer but
        CONTINUE the job is over; a paused trial may come back from `ask` as a new job.
        """
        # The driver passes `_judge=False` for a report that only goes on the curve: the last one, after which the
        # objective has more to do, and one that replaces the report before it.
        run = self._ledger.on_worker.get(job.trial) if type(job) is Job else None
        if run is None or run.attempt != job.attempt or run.seed != job.seed:
            self._live(job)  # raises for what is no job of ours
            decision = _DECISIONS[self._state.runs[job.trial].status]
            return Decision.PAUSE if decision is _CONTINUE else decision
        # Nearly every report is a finite float at a higher resource, so each check begins with a test for that.
        if type(resource) is not int or resource < 0:
            resource = plain_resource(resource)
        if resource * REACH <= run.resource and run.values:
            # The last report comes again if a run was interrupted after it, and must still end the run.
            if not reached(resource, self.max_resource) and (_judge or not reached(resource, run.resource)):
                return _CONTINUE
            resource = run.resource
        if metrics is not None:
            if not isinstance(metrics, Mapping):
                raise TypeError(f"metrics must be a dict from names to values, got {metrics!r:.80}")
            metrics = dict(metrics) or None
        if (type(value) is not float or value - value) and not is_finite(value := plain(value)):
            return self._tell_not_finite(run, resource, value)
        if not self._state.ladders_settled and resource:
            self._set_ladders(resource, resumable)
        now = ((self._clock() - self._epoch) * TICKS + 0.5) // 1 / TICKS  # as in `_rounded`, without its calls
        event = Reported(run.id, resource, value, ((now - run.clock) * TICKS + 0.5) // 1 / TICKS, now, metrics)
        phase = self._phases[run.phase]
        is_out = metrics and endings.is_hopeless(self._state, run, resource, metrics)
        if not (is_out or (phase.is_due(run, resource) and resource and _judge)):
            self._recorder.record(event)
            return _CONTINUE
        state = self._state
        score, trend = self._scorer(run).with_trend(run.curve_with(resource, value), state.sign, self.max_resource)
        if state.bounds and reached(resource, self.max_resource):
            is_out = endings.ends_outside(self._recorder, run, metrics or {})
        if is_out or not math.isfinite(score):
            event.outcome = endings.ruled_out(state, run, score)
        else:
            report = Scored(resource, score, ranking.key_of(state, score), bool(resumable), trend)
            event.outcome = phase.judge(run, report, now)
        self._record(event)
        return _DECISIONS[run.status]

    def _tell_not_finite(self, run: Run, resource: float, value: float | list[float] | None) -> Decision:
        early = not run.values and not reached(resource, self._phases[run.phase].first_rung(run))
        if early and (is_missing(value) or not resource):  # no measurement yet, as before the first episode has ended
            self._unmeasured[run.id] = resource
            return Decision.CONTINUE
        self._fail(run, Failure(FailureKind.NON_FINITE, f"reported {value!r:.80} at resource {resource}"), resource)
        return Decision.STOP

    def done(self, job: Job, value: Any = None) -> None:
        """Say that a job's training returned by itself. `value`, if given, is its final score.

        If the job never reported, `value` counts as its report at `max_resource`.
        """
        if (run := self._live(job)) is None:
            return
        value = returned_score(value, run.values, run.resource)
        if not run.resource:
            self._done_without_report(run, value)
            return
        if value is None or isinstance(value, list):
            curve = run.curve() if value is None else Curve([run.resource], [mean(value)], {0: value})
            value = self._score(run, curve) if is_finite(curve.values) else math.nan
        self._record(Decided([self._completion(run, run.resource, value)], self.elapsed))

    def _done_without_report(self, run: Run, value: float | list[float] | None) -> None:
        end = self.max_resource
        if value is None and run.id in self._unmeasured:
            self._fail(run, Failure(FailureKind.NON_FINITE, "every report was NaN or None"))
        elif value is None:
            self._fail(run, Failure(FailureKind.NO_REPORT, "the objective neither reported nor returned a number"))
        elif not is_finite(value):
            self._fail(run, Failure(FailureKind.NON_FINITE, f"returned {value!r:.80}"), end)
        else:
            score, now = self._score(run, run.curve_with(end, value)), self.elapsed
            self._set_ladders(end, resumable=False)
            if self._search and run.is_trial:
                end = self._search.resource_of_return(run, ranking.key_of(self._state, score))
            outcome = self._completion(run, end, score)
            self._record(Reported(run.id, end, value, _rounded(now - run.clock), now, outcome=outcome))

    def fail(self, job: Job, kind: str, message: str = "", traceback: str = "") -> None:
        """Say that a job failed, or that its save after PAUSE did. `kind` is one of `FailureKind`."""
        kind = FailureKind(one_of("kind", kind, map(str, FailureKind)))
        failure = Failure(kind, valid_unicode(str(message)), valid_unicode(str(traceback)))
        if run := self._live(job):
            self._fail(run, failure)
        elif (run := self._state.runs[job.trial]).status is PAUSED and run.attempt == job.attempt:
            judgments = (rejudged(run, Verdict.STOPPED),) if run.is_trial else ()
            outcome = Outcome(run.id, FAILED, judgments=judgments, failure=failure)
            self._record(Decided([outcome], self.elapsed))

    def retry(self, job: Job) -> bool:
        """Say that a job crashed. True if `ask` will give it again, which it does once per trial; else `fail` it."""
        run = self._live(job)
        if run and run.id not in self._state.crashed:
            self._record(events.Interrupted(run.id, True, self.elapsed))
            return True
        return run is None

    def requeue(self, job: Job) -> None:
        """Hand a job back through no fault of its own. `ask` will give it again."""
        if run := self._live(job):
            self._record(events.Interrupted(run.id, False, self.elapsed))

    def note_delay(self, job: Job) -> None:
        """Say that a job begins only now, as on a worker that had to start first. The wait is not its training time."""
        if (run := self._live(job)) and (now := self.elapsed) > run.clock + NOTABLE_DELAY:
            self._record(events.Delayed(run.id, now))

    def note_misuse(self, job: Job, spoilt: bool) -> None:
        """Say that a job's objective broke the trial's contract. With `spoilt`, its reports can't be trusted."""
        whole = self._state.runs[job.trial].whole
        self._record(events.Misused(job.trial if whole is None else whole, spoilt))

    @property
    def inputs(self) -> Mapping[str, str]:
        """The digests of the files and folders that the objective is known to read, by path."""
        return self._state.inputs

    def note_inputs(self, digests: dict[str, str]) -> None:
        """Add to `inputs`. A resume is refused if one of them has changed."""
        if digests:
            self._record(events.Read(digests))

    def _live(self, job: Job) -> Run | None:
        """The job's run, unless the job is over."""
        run = self._ledger.on_worker.get(job.trial) if type(job) is Job else None
        if run and run.seed == job.seed and run.attempt == job.attempt:
            return run
        runs = self._state.runs
        if not (isinstance(job, Job) and 0 <= job.trial < len(runs) and job.seed == runs[job.trial].seed):
            raise TypeError(f"job must be a Job from this tuner's ask(), got {job!r}")
        return None

    def _set_ladders(self, resource: float, resumable: bool) -> None:
        """The first report fixes the rungs. One at `max_resource` may be a penalty, so it does only until another."""
        state, settles = self._state, not reached(resource, self.max_resource)
        if (
            self._search
            and not state.retraining
            and not state.ladders_settled
            and (settles or not (state.first_report or state.parts))
        ):
            self._record(self._search.ladders_for(resource, bool(resumable), settles))

    def _score(self, run: Run, curve: Curve) -> float:
        return self._scorer(run).of(curve, self._state.sign)

    def _scorer(self, run: Run) -> Score:
        score = self._state.score or Last()
        return Final() if run.phase is not _SEARCH and type(score) is Forecast else score

    def _completion(self, run: Run, resource: float, score: float) -> Outcome:
        if not math.isfinite(score) or endings.ends_outside(self._recorder, run, {}):
            return endings.ruled_out(self._state, run, score)
        return self._phases[run.phase].complete(run, Scored(resource, score, ranking.key_of(self._state, score)))

    def _fail(self, run: Run, failure: Failure, trained_to: float = 0) -> None:
        trained_to = max(trained_to, self._unmeasured.pop(run.id, 0))
        self._record(Decided([Outcome(run.id, FAILED, failure=failure, trained_to=trained_to)], self.elapsed))

    # Keeping checkpoints bounded

    def trim_paused(self) -> list[int]:
        """Call it after a PAUSE. Now and then it stops the paused trials furthest from promotion, and returns them."""
        event = self._search and self._search.trim_paused(self.elapsed)
        return [run.id for run in self._record(event) if run.parts is None] if event else []

    def unwanted(self, saved: Collection[int]) -> set[int]:
        """Of the runs that have checkpoints, those that will not resume, and that no result points to."""
        return retention.unwanted(self._state, saved, self._failure_limit.suspects())

    # Looking

    def result(self) -> Result:
        """A snapshot of the search. The callbacks have had every event up to it."""
        if self._recorder.callbacks:
            self._recorder.callbacks.flush()
        with collector_paused():
            return Result(self._state, self.elapsed if self._ledger.on_worker else None)

    def progress(self) -> Progress:
        """A summary whose cost doesn't grow with the search."""
        return progress_of(self._state, self._leader, self._search.manager.standings if self._search else None)

    def was_judged(self, job: Job) -> bool:
        """Whether a rung has taken its score from a job's latest report."""
        run = self._state.runs[job.trial]
        return any(judgment.resource == run.resource for judgment in run.judgments.values())

    def check(self) -> None:
        """Raise `SearchFailed` if the search gave up, or if every trial failed."""
        self._failure_limit.check()

    def close(self) -> None:
        """Release the run folder."""
        self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _rounded(seconds: float) -> float:
    """Short enough for the journal. `round` takes several times as long."""
    return (seconds * TICKS + 0.5) // 1 / TICKS
