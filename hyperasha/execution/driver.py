"""The loop between a Tuner and a pool: hand out jobs, pass on reports, and deal with faults."""

import contextlib
import math
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from brackets import Decision
from brackets.checks import positive, whole
from hyperasha.execution.local.pool import LocalPool
from hyperasha.execution.pool import Crashed, Ended, Fatal, Message, Pool, Session, Started, Task
from hyperasha.execution.progress import Display, choose_display
from hyperasha.records import Job
from hyperasha.result import Result
from hyperasha.storage import checkpoints, logs
from hyperasha.trial import Objective, Report
from hyperasha.tuning.tuner import Tuner

_TICK = 0.25  # seconds between looks at the display
_PAUSED_KEPT = 80  # checkpoints of paused trials that are kept, beyond two a worker


@dataclass(frozen=True)
class Runner:
    """How to run a search, as opposed to what to search: checked before anything is started."""

    objective: Objective
    pool: Pool
    trial_timeout: float
    progress: bool

    @classmethod
    def checked(
        cls,
        objective: Objective,
        n_jobs: int,
        pool: Pool | None,
        trial_timeout: float | None,
        progress: bool,
    ) -> "Runner":
        """Check the arguments that say how to run, as `tune` takes them."""
        if not callable(objective):
            raise TypeError(f"objective must be a function that takes a Trial, got {objective!r:.80}")
        if not isinstance(progress, bool):
            raise TypeError(f"progress must be True or False, got {progress!r}")
        if pool is None:
            pool = _default_pool(n_jobs)
        elif not isinstance(pool, Pool):
            raise TypeError(f"pool must be a LocalPool(), InlinePool() or DaskPool(), got {pool!r:.80}")
        elif whole("n_jobs", n_jobs, None) != 1:
            raise ValueError(f"give n_jobs or pool, not both: got n_jobs={n_jobs} and pool={pool!r}")
        if pool.in_process and trial_timeout is not None:
            raise ValueError(
                f"trial_timeout needs worker processes, got trial_timeout={trial_timeout!r} and pool={pool!r}"
            )
        return cls(
            objective,
            pool,
            math.inf if trial_timeout is None else positive("trial_timeout", trial_timeout),
            progress,
        )

    def run(self, tuner: Tuner) -> Result:
        """Run the tuner's jobs until it has no more, or the time is up."""
        display = choose_display(tuner, self.progress, live=not self.pool.in_process)
        with _folder(tuner) as directory, contextlib.closing(display):
            try:
                _Driver(self, tuner, directory, display).run()
            except KeyboardInterrupt:
                display.interrupted()
                raise
        tuner.check()
        return tuner.result()


def _default_pool(n_jobs: int) -> Pool:
    """Local processes, or within ``joblib.parallel_config(backend="dask")`` that backend's cluster."""
    if "distributed" in sys.modules:  # without it there is no client, and no need to import anything
        from joblib.parallel import BACKENDS, get_active_backend

        backend, configured = get_active_backend()
        if isinstance(backend, BACKENDS.get("dask", ())):
            from hyperasha.execution.dask import DaskPool

            # 1 is the default of n_jobs, and nobody turns to a cluster for one worker.
            limit = (configured or -1) if whole("n_jobs", n_jobs, None) == 1 else n_jobs
            return DaskPool(backend.client, n_jobs=max(limit, -1))
    return LocalPool(n_jobs)


@contextlib.contextmanager
def _folder(tuner: Tuner) -> Iterator[Path]:
    if tuner.directory is not None:
        yield Path(tuner.directory).absolute()
    else:
        with tempfile.TemporaryDirectory(prefix="hyperasha-") as temporary:
            yield Path(temporary)


@dataclass(slots=True)
class _Running:
    job: Job
    decided: bool = False  # the tuner has ended this job, and its worker is saving or cleaning up
    successor: Job | None = None  # the same trial, promoted before its checkpoint was written


class _Driver:
    def __init__(self, runner: Runner, tuner: Tuner, directory: Path, display: Display) -> None:
        self._runner, self._tuner, self._directory, self._display = runner, tuner, directory, display
        self._deadline = time.monotonic() + (tuner.timeout or math.inf) - tuner.elapsed
        self._running: dict[int, _Running] = {}
        self._expiries: dict[int, float] = {}  # in order of starting, which is also of expiry
        self._successors: list[Job] = []
        self._display_due = 0.0
        self._sweeper = _Sweeper(tuner, directory)
        self._session: Session

    def run(self) -> None:
        # A new search starts its workers first, so that they boot while the sampler does.
        if self._tuner.standing().trials and self._tuner.finished:
            return
        self._session = self._runner.pool.open(self._runner.objective, self._directory, self._handle)
        with contextlib.closing(self._session):
            self._loop()
            workers = self._session.capacity
        interrupted = [run.successor if run.decided else run.job for run in self._running.values()]
        for job in [*filter(None, interrupted), *self._successors]:
            self._tuner.requeue(job)
        self._sweeper.sweep(workers)

    def _loop(self) -> None:
        while (now := time.monotonic()) < self._deadline:
            expiry = self._end_overdue_trials(now)
            self._fill_free_workers()
            if not self._running and (self._session.capacity or self._tuner.finished):
                return
            self._show(now)
            self._session.wait(max(0, min(self._deadline, expiry, self._display_due) - now))

    def _fill_free_workers(self) -> None:
        while len(self._running) < self._session.capacity:
            job = self._successors.pop() if self._successors else self._tuner.ask()
            if job is None:
                return
            if job.trial in self._running:
                self._running[job.trial].successor = job
            else:
                self._running[job.trial] = _Running(job)
                self._session.start(_task(job))

    def _handle(self, trial: int, message: Message) -> Decision:
        run = self._running[trial]
        match message:
            case Report():
                return self._judge(run, message)
            case Started():
                self._expiries[trial] = time.monotonic() + self._runner.trial_timeout
            case Ended():
                if message.fault is not None:
                    self._fail(trial, *message.fault)
                elif not self._release(trial).decided:
                    self._tuner.done(run.job, message.value)
                self._sweeper.note(trial, self._session.capacity, busy=self._running)
            case Crashed(blameless=True):
                if not self._release(trial).decided:
                    self._tuner.requeue(run.job)
            case Crashed():
                if not self._release(trial).decided and not self._tuner.retry(run.job):
                    self._tuner.fail(run.job, "crash", message.message, logs.tail(self._directory, trial))
            case Fatal():
                raise message.error
        return Decision.CONTINUE

    def _judge(self, run: _Running, report: Report) -> Decision:
        if run.decided:  # the objective swallowed an error from its own save(), and went on
            return Decision.STOP
        resource, value, resumable, metrics = report
        decision = self._tuner.tell(run.job, resource, value, resumable=resumable, metrics=metrics or None)
        if self._runner.pool.in_process:  # the loop gets no turn while the objective runs
            now = time.monotonic()
            self._show(now)
            if now >= self._deadline and decision is Decision.CONTINUE:
                self._tuner.requeue(run.job)
                decision = Decision.PAUSE
        run.decided = decision is not Decision.CONTINUE
        return decision

    def _release(self, trial: int) -> _Running:
        self._expiries.pop(trial, None)
        run = self._running.pop(trial)
        if run.successor is not None:
            self._successors.append(run.successor)
        return run

    def _fail(self, trial: int, kind: str, message: str, traceback: str = "") -> None:
        """Fail a trial, also one that is paused: then it is its save() that failed."""
        run = self._running[trial]
        job, run.successor = run.successor or run.job, None
        self._release(trial)
        self._tuner.fail(job, kind, message, traceback)

    def _end_overdue_trials(self, now: float) -> float:
        """Kill the trials that are past `trial_timeout`, and return when the next one will be."""
        while self._expiries:
            trial, expiry = next(iter(self._expiries.items()))
            if expiry > now:
                return expiry
            self._session.kill(trial)
            self._fail(trial, "timeout", f"still running after trial_timeout={self._runner.trial_timeout} s")
        return math.inf

    def _show(self, now: float) -> None:
        if now >= self._display_due:
            self._display_due = now + _TICK
            self._display.update()


def _task(job: Job) -> Task:
    import cloudpickle

    return Task(job.trial, cloudpickle.dumps(dict(job.config)), job.seed, job.reached, tuple(job.rungs))


class _Sweeper:
    """Deletes the checkpoints that the tuner no longer wants.

    It works in batches, since asking is O(trials), and goes by counts and not by the clock, since
    the tuner stops the paused trials that it gives up: one worker must give one history.
    """

    def __init__(self, tuner: Tuner, directory: Path) -> None:
        self._tuner, self._directory = tuner, directory
        self._stored = checkpoints.trials(directory)
        self._threshold = 0

    def note(self, trial: int, workers: int, busy: Collection[int]) -> None:
        """Take note of a trial that has left its worker."""
        if not checkpoints.exist(self._directory, trial):
            return
        self._stored.add(trial)
        if len(self._stored) >= self._threshold:
            self.sweep(workers, busy)
            self._threshold = len(self._stored) + min(max(16, trial // 100), 256)

    def sweep(self, workers: int, busy: Collection[int] = ()) -> None:
        self._stored = checkpoints.trials(self._directory)
        if self._stored:
            wanted = self._tuner.keep(_PAUSED_KEPT + 2 * workers).union(busy)
            for trial in self._stored - wanted:
                checkpoints.prune(self._directory, trial)
            self._stored &= wanted
