"""The ask/tell tuner: the one scheduler behind `tune`, the command line, the simulator and Dask."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeGuard

import numpy as np

from brackets import Decision, Last, Retrain, Schedule, Status, TailMean
from brackets.checks import one_of
from brackets.ladder import REACH
from brackets.scores import Score, as_score
from brackets.values import plain, plain_resource
from hyperasha.records import Failure, FailureKind, Job, Phase, Standing
from hyperasha.result import Result
from hyperasha.samplers import Sampler, SearchView
from hyperasha.samplers.source import ConfigSource, checked_configs, make_sampler
from hyperasha.space import Space
from hyperasha.state import definition as settings
from hyperasha.state.definition import Limits
from hyperasha.state.entries import Entry
from hyperasha.state.history import History
from hyperasha.storage.codec import detached
from hyperasha.storage.journal import collector_paused
from hyperasha.tuning import opening as sessions
from hyperasha.tuning import retraining as finals
from hyperasha.tuning.failure_limit import Breaker
from hyperasha.tuning.reserve import Plan, check_affordable
from hyperasha.tuning.search import Search
from hyperasha.tuning.standing import Scoreboard

KEPT_LEADERS = 10

_DECISIONS = {
    Status.RUNNING: Decision.CONTINUE,
    Status.PAUSED: Decision.PAUSE,
    Status.STOPPED: Decision.STOP,
    Status.FAILED: Decision.STOP,
    Status.COMPLETED: Decision.COMPLETE,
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

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        *,
        mode: str,
        max_resource: float,
        budget: float | None = None,
        n_trials: int | None = None,
        timeout: float | None = None,
        schedule: Schedule = Schedule(),  # noqa: B008 (it is frozen)
        score: Score | Callable[[list[float]], float] | None = None,
        sampler: str | Sampler = "model",
        configs: Iterable[Mapping[str, Any]] = (),
        retrain: Retrain | None = None,
        seed: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        space = space if isinstance(space, Space) else Space(space)
        limits, score = Limits(budget, n_trials, timeout, retrain), as_score(score)
        given = checked_configs(configs, space)
        codec = settings.codec_for(space, given)
        definition = settings.definition(space, mode, max_resource, schedule, score, seed, codec)
        check_affordable(limits, definition["max_resource"])
        if not isinstance(directory, str | os.PathLike | None):
            raise TypeError(f"directory must be a path, got {directory!r}")
        if not callable(clock):
            raise TypeError(f"clock must be a function that returns seconds, got {clock!r}")

        def source(seed: int) -> ConfigSource:
            view = SearchView(space, mode, definition["max_resource"], np.random.default_rng([seed, 1]))
            return ConfigSource(view, make_sampler(sampler, space, seed), given)

        source(0).check_feasible()  # before the folder is touched, and so before the seed is known
        history = History(codec, score, None if directory is None else Path(directory).expanduser().absolute())
        with collector_paused(), sessions.opening(history):
            sessions.begin_search(history, definition, limits)
            search = Search(history, schedule, source(history.header["seed"]), limits.n_trials)
            self._take_over(history, limits, search, clock)

    @classmethod
    def for_retraining(cls, source: History, retrain: Retrain) -> Self:
        """A tuner that only retrains the shortlist of an existing search. `Result.retrain` uses it."""
        history = sessions.successor(source)
        with sessions.opening(history):
            sessions.begin_retraining(history, retrain)
            tuner = cls.__new__(cls)
            tuner._take_over(history, Limits(), None, time.monotonic)
        return tuner

    def _take_over(self, history: History, limits: Limits, search: Search | None, clock: Callable[[], float]) -> None:
        self.max_resource: float = history.header["max_resource"]
        self.directory = history.directory
        self.timeout = limits.timeout
        self._history = history
        self._limits = limits
        self._search = search
        self._score = history.score or Last()
        self._clock = clock
        self._epoch = clock() - history.time
        self._plan = Plan(history, limits)
        self._breaker = Breaker(history)
        self._running: dict[int, Entry] = {}
        self._ready: deque[Job] = deque()
        self._scoreboard = Scoreboard(history)
        self._plan.note(None, self._scoreboard.leader)
        # A budget below one training ends its only trial between two rungs.
        self._cap = limits.budget * REACH if limits.budget and limits.budget < self.max_resource * REACH else math.inf
        current = history.finals.entries if history.finals else history.trials
        self._interrupted = deque(entry for entry in current if entry.status is Status.RUNNING)
        self._share_budget()

    # Asking

    def ask(self) -> Job | None:
        """The next job, or None if nothing can start right now."""
        job = self._ready.popleft() if self._ready else self._next_job()
        if job:
            self._running[job.trial] = self._history.entries[job.trial]
            self._plan.workers = max(self._plan.workers, len(self._running))
        return job

    @property
    def finished(self) -> bool:
        """Whether no job is out and none is left to give."""
        if not self._running and not self._ready and (job := self._next_job()):
            self._ready.append(job)  # the only sure way to know that there is work is to find it
        return not self._running and not self._ready

    @property
    def elapsed(self) -> float:
        """Seconds of searching so far, over all sessions."""
        return round(self._clock() - self._epoch, 4)

    def _next_job(self) -> Job | None:
        history, now = self._history, self.elapsed
        if self._breaker.tripped or (self.timeout and now >= self.timeout):
            return None
        if self._interrupted:
            entry = self._interrupted.popleft()
            history.resume(entry, entry.resource, now)
            return self._job(entry, entry.start)
        if self._search and not history.finals:
            if found := self._search.next(now, self._closing(self._search, now)):
                return self._job(*found)
            race = None if self._running else self._plan.final_race()
            if race and self._limits.retrain and (shortlist := finals.finalists(history, race.top)):
                history.open_finals(shortlist, race, self._limits.retrain.test_seeds)
        if not (stage := history.finals):
            return None
        run = finals.next_run(
            history, stage, now, lambda phase: self._plan.affords(stage, phase, self._running.values(), now)
        )
        return self._job(run, 0) if run else None

    def _closing(self, search: Search, now: float) -> bool:
        """Whether the time left is needed for the trials already begun."""
        history = self._history
        if not self.timeout or not history.used:
            return self._plan.closing(now)
        return self._plan.closing(now + search.manager.backlog * history.busy / history.used / self._plan.workers)

    def _job(self, entry: Entry, start: float) -> Job:
        bracket: int | None = None
        rungs: tuple[float, ...] = (self.max_resource,)
        if self._search and entry.phase is Phase.SEARCH:
            bracket, rungs = entry.bracket, self._search.rungs(entry)
        else:
            entry.due = self.max_resource * REACH
        config = detached(entry.config)
        return Job(entry.id, config, entry.seed, bracket, start, entry.phase, rungs, entry.attempt, entry.resource)

    # Telling

    def tell(
        self,
        job: Job,
        resource: float,
        value: Any,
        *,
        resumable: bool = False,
        metrics: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Report a job's value at a resource, and learn whether it goes on.

        Pass `resumable=True` if you can save the trial here and go on later. After any answer but
        CONTINUE the job is over; a paused trial may come back from `ask` as a new job.
        """
        entry = self._live(job)
        if entry is None:
            decision = _DECISIONS[self._history.entries[job.trial].status]
            return Decision.PAUSE if decision is Decision.CONTINUE else decision
        resource = plain_resource(resource)
        if resource * REACH <= entry.resource and entry.values:
            return Decision.CONTINUE
        if metrics is not None and not isinstance(metrics, Mapping):
            raise TypeError(f"metrics must be a dict from names to values, got {metrics!r:.80}")
        history, value = self._history, plain(value)
        if not _finite(value):
            history.advance(entry, resource)
            self._fail(entry, Failure(FailureKind.NON_FINITE, f"reported {value!r:.80} at resource {resource}"))
            return Decision.STOP
        if not history.first_report and resource and self._search:
            self._search.settle(resource, resumable)
            self._share_budget()
        history.append(entry, resource, value, metrics)
        if resource < entry.due and resource < self._cap:
            if history.journal:
                history.log_report(entry, value, self.elapsed, judged=False)
            return Decision.CONTINUE
        if resource:
            self._judge(entry, resumable)
        history.log_report(entry, value, self.elapsed, judged=True)
        self._release(entry)
        return _DECISIONS[entry.status]

    def done(self, job: Job, value: Any = None) -> None:
        """Say that a job's training returned by itself. If it never reported, `value` counts at `max_resource`."""
        if (entry := self._live(job)) is None:
            return
        if not entry.resource and value is not None:
            self.tell(job, self.max_resource, value)
        elif not entry.resource:
            self._fail(entry, Failure(FailureKind.NO_REPORT, "the objective neither reported nor returned a number"))
        else:
            if (score := self._scored(entry)) is not None:
                self._complete(entry, score)
            self._history.log_decisions(self.elapsed, entry)
            self._release(entry)

    def fail(self, job: Job, kind: str, message: str = "", traceback: str = "") -> None:
        """Say that a job failed, or that its save after PAUSE did. `kind` is one of `FailureKind`."""
        failure = Failure(FailureKind(one_of("kind", kind, map(str, FailureKind))), str(message), str(traceback))
        if entry := self._live(job):
            self._fail(entry, failure)
        elif self._search and (paused := self._history.entries[job.trial]).paused_by(job.attempt):
            self._search.manager.withdraw([paused], Status.FAILED)
            self._fail(paused, failure)

    def retry(self, job: Job) -> bool:
        """Say that a job crashed. True if `ask` will give it again, which it does once a trial; else `fail` it."""
        entry = self._live(job)
        if entry and not entry.retried:
            self._requeue(entry, crashed=True)
            return True
        return entry is None

    def requeue(self, job: Job) -> None:
        """Hand a job back through no fault of its own. `ask` will give it again."""
        if entry := self._live(job):
            self._requeue(entry, crashed=False)

    def _live(self, job: Job) -> Entry | None:
        """The job's run, unless the job is over."""
        entries = self._history.entries
        if not (isinstance(job, Job) and 0 <= job.trial < len(entries) and job.seed == entries[job.trial].seed):
            raise TypeError(f"job must be a Job from this tuner's ask(), got {job!r}")
        entry = self._running.get(job.trial)
        return entry if entry and entry.attempt == job.attempt else None

    def _judge(self, entry: Entry, resumable: bool) -> None:
        if self._search and entry.resource < self._cap and self._search.judged_again(entry, resumable):
            if entry.status is not Status.RUNNING:
                self._scored(entry)
            return
        if (score := self._scored(entry)) is None:
            return
        if self._search and entry.phase is Phase.SEARCH:
            self._search.judge(entry, score, resumable and entry.resource < self._cap)
            if entry.status is Status.RUNNING and entry.resource >= self._cap:
                self._search.manager.end(entry, Status.STOPPED)
        else:
            self._complete(entry, score)

    def _scored(self, entry: Entry) -> float | None:
        """Score a run now. A score that is no finite number fails it."""
        # Smoothing trades noise for lag, which helps to choose but would bias an estimate.
        score = Last() if entry.phase is Phase.TEST and isinstance(self._score, TailMean) else self._score
        entry.score = score.of(entry, self._history.sign)
        if not math.isfinite(entry.score):
            self._mark_failed(entry, Failure(FailureKind.NON_FINITE, f"its score is {entry.score}"))
        return entry.score

    def _complete(self, entry: Entry, score: float) -> None:
        if self._search and entry.phase is Phase.SEARCH:
            self._search.manager.complete_early(entry, score)
        entry.status = Status.COMPLETED

    def _mark_failed(self, entry: Entry, failure: Failure) -> None:
        entry.status, entry.score, entry.failure = Status.FAILED, None, failure
        if self._search and entry.phase is Phase.SEARCH:
            self._search.manager.end(entry, Status.FAILED)

    def _fail(self, entry: Entry, failure: Failure) -> None:
        self._mark_failed(entry, failure)
        self._history.log_decisions(self.elapsed, entry)
        self._release(entry)

    def _requeue(self, entry: Entry, crashed: bool) -> None:
        self._history.interrupt(entry, crashed, self.elapsed)
        self._interrupted.append(self._running.pop(entry.id))

    def _release(self, entry: Entry) -> None:
        """Follow up on a decision about a run."""
        if entry.status is Status.RUNNING:
            return
        self._running.pop(entry.id, None)
        self._breaker.note(entry)
        if entry.phase is Phase.SEARCH:
            self._scoreboard.note(entry)
        self._plan.note(entry, self._scoreboard.leader)
        if self._limits.retrain:
            self._share_budget()

    def _share_budget(self) -> None:
        if self._search:
            self._search.manager.budget.limit = self._plan.search_budget()

    # Looking

    def result(self) -> Result:
        """A snapshot of the search."""
        if self._running:
            self._history.time = max(self._history.time, self.elapsed)
        with collector_paused():
            return Result(self._history)

    def standing(self) -> Standing:
        """A summary whose cost doesn't grow with the search."""
        return self._scoreboard.standing(self._running.values(), self._search.manager if self._search else None)

    def keep(self, limit: int) -> set[int]:
        """The runs whose checkpoints must stay: the running, the shortlist, and `limit` that are only paused.

        Paused trials beyond that, the furthest from promotion, are stopped.
        """
        history = self._history
        kept = {entry.id for entry in history.ranked(history.trials, KEPT_LEADERS)}
        if history.finals:
            kept |= {*history.finals.runs, *(run.id for run in history.finals.entries)}
        if history.titleholder is not None:
            kept.add(history.titleholder)
        if self._search:
            self._search.thin_out(limit, kept, self.elapsed)
        return kept | {entry.id for entry in history.entries if entry.status in (Status.RUNNING, Status.PAUSED)}

    def check(self) -> None:
        """Raise `SearchFailed` if the search gave up, or if every trial failed."""
        self._breaker.check()

    def close(self) -> None:
        """Release the run folder."""
        if self._history.journal:
            self._history.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _finite(value: float | list[float] | None) -> TypeGuard[float | list[float]]:
    if isinstance(value, list):
        return bool(value) and all(map(math.isfinite, value))
    return value is not None and math.isfinite(value)
