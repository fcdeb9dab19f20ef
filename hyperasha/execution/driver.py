"""The loop between a Tuner and a pool: hand out jobs, pass on reports, and deal with faults."""

import contextlib
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from brackets import Decision
from brackets.checks import seconds, whole
from brackets.ladder import REACH, reached
from brackets.values import is_finite
from hyperasha.execution.contract import replaced_after_judging
from hyperasha.execution.inputs import Inputs
from hyperasha.execution.local.pool import LocalPool
from hyperasha.execution.pool import Crashed, Ended, Fatal, Message, Pool, Session, Started, Task, Used
from hyperasha.execution.progress import Display, choose_display
from hyperasha.records import Job
from hyperasha.result import Result
from hyperasha.storage import checkpoints, logs
from hyperasha.trial import Objective, Report, UsageError
from hyperasha.tuning.tuner import Tuner

_TICK = 0.25  # seconds between looks at the display and at the inputs
_SWEEP_BATCH = 16
_FREE_INTERRUPTIONS = 5  # in a row, with no new report; after that the trial itself may be what causes them


@dataclass(frozen=True)
class Runner:
    """How to run a search, as opposed to what to search: checked before anything is started."""

    objective: Objective
    pool: Pool
    trial_timeout: float
    progress: bool

    @classmethod
    def checked(
        cls, objective: Objective, n_jobs: int, pool: Pool | None, trial_timeout: object, progress: bool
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
            objective, pool, math.inf if trial_timeout is None else seconds("trial_timeout", trial_timeout), progress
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
        from hyperasha.execution.local.joblib_internals import active_dask_backend

        if backend := active_dask_backend():
            from hyperasha.execution.dask import DaskPool

            client, configured = backend
            # 1 is the default of n_jobs, and nobody turns to a cluster for one worker.
            limit = (configured or -1) if whole("n_jobs", n_jobs, None) == 1 else n_jobs
            return DaskPool(client, n_jobs=max(limit, -1))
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
    latest: Report | None = None  # this job's latest report that had a value
    misled_a_rung: bool = False  # it has replaced a value that a rung had judged


class _Driver:
    def __init__(self, runner: Runner, tuner: Tuner, directory: Path, display: Display) -> None:
        self._runner, self._tuner, self._directory, self._display = runner, tuner, directory, display
        self._deadline = time.monotonic() + (tuner.timeout or math.inf) - tuner.elapsed
        self._running: dict[int, _Running] = {}
        self._expiries: dict[int, float] = {}  # in order of starting, which is also of expiry
        self._successors: list[Job] = []
        self._interruptions: Counter[tuple[int, float]] = Counter()  # by trial, and the resource that it had reached
        self._tick_due = 0.0
        self._sweeper = _Sweeper(tuner, directory)
        self._session: Session
        self._inputs: Inputs

    def run(self) -> None:
        # A new search starts its workers first, so that they boot while the sampler does.
        if self._tuner.progress().trials and self._tuner.finished:
            return
        self._session = self._runner.pool.open(self._runner.objective, self._directory, self._handle)
        with contextlib.ExitStack() as ending, contextlib.closing(self._session):
            self._inputs = Inputs(self._tuner, self._directory, self._runner.objective)
            ending.callback(self._inputs.check, everything=True)
            self._loop()
        interrupted = [run.successor if run.decided else run.job for run in self._running.values()]
        for job in [*filter(None, interrupted), *self._successors]:
            self._tuner.requeue(job)
        self._sweeper.sweep()

    def _loop(self) -> None:
        before = time.monotonic()
        while (now := time.monotonic()) < self._deadline:
            # A turn takes at most a tick. If it took longer we were suspended or busy, and the trials waited for us.
            if (lost := now - before - _TICK) > _TICK:
                self._expiries = {trial: expiry + lost for trial, expiry in self._expiries.items()}
            before = now
            self._end_overdue_trials(now)
            self._tick(now)
            self._fill_free_workers()
            if not self._running and (self._session.capacity or self._tuner.finished):
                return
            expiry = next(iter(self._expiries.values()), math.inf)
            self._session.wait(max(0, min(self._deadline, expiry, self._tick_due) - now))

    def _fill_free_workers(self) -> None:
        while len(self._running) < self._session.capacity:
            job = self._successors.pop() if self._successors else self._tuner.ask()
            if job is None:
                return
            if job.trial in self._running:
                self._running[job.trial].successor = job
            else:
                self._running[job.trial] = _Running(job)
                self._session.start(self._task(job))

    def _task(self, job: Job) -> Task:
        import cloudpickle

        # From a checkpoint at max_resource the objective's loop would not run, and the code after it may need it to.
        start = min(job.reached, self._tuner.max_resource * REACH**2)
        config = cloudpickle.dumps(dict(job.config))
        return Task(job.trial, config, job.seed, start, tuple(job.rungs), not self._tuner.pauses, job.task)

    def _handle(self, trial: int, message: Message) -> Decision:
        run = self._running[trial]
        match message:
            case Report():
                return self._judge(run, message)
            case Started():
                self._tuner.note_delay(run.job)
                self._expiries[trial] = time.monotonic() + self._runner.trial_timeout
            case Used():
                self._inputs.note(message)
            case Ended():
                if message.fault is not None:
                    self._fail(trial, *message.fault)
                elif not self._release(trial).decided:
                    self._tuner.done(run.job, message.value)
                self._tuner.trim_paused()
                self._sweeper.note(trial, busy=self._running)
            case Crashed():
                if not self._release(trial).decided:
                    self._run_again_or_fail(run, message)
            case Fatal():
                self._give_up(run, message.error)
        return Decision.CONTINUE

    def _judge(self, run: _Running, report: Report) -> Decision:
        if run.decided:  # the objective swallowed an error from its own save(), and went on
            return Decision.STOP
        tuner, latest = self._tuner, run.latest
        resource, value, resumable, metrics = report
        replaces = latest is not None and reached(latest.resource, resource)
        if latest and replaces:
            run.misled_a_rung |= (
                value != latest.value and reached(resource, run.job.reached) and tuner.was_judged(run.job)
            )
        elif latest and run.misled_a_rung:
            self._give_up(run, replaced_after_judging(run.job.trial, latest.resource))
        if is_finite(value):
            run.latest = report
        # A trial completes only when its objective returns, since the code after its loop may yet fail.
        judge = not replaces and not reached(resource, tuner.max_resource)
        decision = tuner.tell(run.job, resource, value, resumable=resumable, metrics=metrics or None, _judge=judge)
        if self._runner.pool.in_process:  # the loop gets no turn while the objective runs
            now = time.monotonic()
            self._tick(now)
            if now >= self._deadline and decision is Decision.CONTINUE and judge:
                tuner.requeue(run.job)
                decision = Decision.PAUSE
        run.decided = decision is not Decision.CONTINUE
        return decision

    def _run_again_or_fail(self, run: _Running, crash: Crashed) -> None:
        job = run.job
        place = job.trial, max(job.reached, run.latest.resource if run.latest else 0)
        self._interruptions[place] += crash.blameless and not crash.on_new_device
        if crash.blameless and self._interruptions[place] <= _FREE_INTERRUPTIONS:
            self._tuner.requeue(job)
        elif not self._tuner.retry(job):
            self._tuner.fail(job, "crash", crash.message, logs.tail(self._directory, job.trial))

    def _give_up(self, run: _Running, error: Exception) -> None:
        if isinstance(error, UsageError):
            self._tuner.note_misuse(run.job, error.spoils_reports)
        raise error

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

    def _end_overdue_trials(self, now: float) -> None:
        """Kill the trials that are past `trial_timeout`."""
        while self._expiries:
            trial, expiry = next(iter(self._expiries.items()))
            if expiry > now:
                return
            self._session.kill(trial)
            self._fail(trial, "timeout", f"still running after trial_timeout={self._runner.trial_timeout} s")

    def _tick(self, now: float) -> None:
        if now >= self._tick_due:
            self._tick_due = now + _TICK
            self._display.update()
            self._inputs.check()
            self._tuner.take_requests()
            for trial, run in [] if self._runner.pool.in_process else list(self._running.items()):
                if not run.decided and not self._tuner.is_out(run.job):  # it was stopped from outside, and may hang
                    self._session.kill(trial)
                    self._release(trial)


class _Sweeper:
    """Deletes the checkpoints that the tuner no longer wants, in batches, since each sweep ranks all that are kept."""

    def __init__(self, tuner: Tuner, directory: Path) -> None:
        self._tuner, self._directory = tuner, directory
        self._saved = checkpoints.trials(directory)
        self._threshold = 0

    def note(self, trial: int, busy: Collection[int]) -> None:
        """Take note of a trial that has left its worker."""
        if checkpoints.exist(self._directory, trial):
            self._saved.add(trial)
            if len(self._saved) >= self._threshold:
                self.sweep(busy)

    def sweep(self, busy: Collection[int] = ()) -> None:
        self._saved = checkpoints.trials(self._directory)
        for trial in self._tuner.unwanted(self._saved).difference(busy):
            checkpoints.prune(self._directory, trial)
            self._saved.remove(trial)
        self._threshold = len(self._saved) + max(_SWEEP_BATCH, len(self._saved) // 10)
