"""Call the objective for one task: its reports, its checkpoints and its ending. All pools use this."""

import contextlib
import errno
import pickle
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from brackets import Decision
from brackets.values import plain
from hyperasha.execution.pool import Crashed, Ended, Failed, Fatal, Fault, Interrupted, Message, Saved, Started, Task
from hyperasha.storage import checkpoints
from hyperasha.trial import InvalidConfig, Objective, Report, Save, StopTrial, Trial

# A running trial saves once this many seconds have passed, and fifty times what its last save took.
SAVE_INTERVAL = 30.0
_SAVE_SPACING = 50

_OUT_OF_MEMORY = (
    "memoryerror",
    "out of memory",
    "resourceexhausted",
    "resource_exhausted",
    "can't allocate memory",
    "cannot allocate memory",
    "_status_alloc_failed",
    "bad_alloc",
)


def execute(
    objective: Objective,
    task: Task,
    directory: Path,
    send: Callable[[Message], Decision],
    passing: tuple[type[BaseException], ...] = (),
) -> Ended | Crashed | Fatal:
    """Run a task and return its last message. Only exceptions in `passing` get out."""
    run = _Run(task, directory, send)
    try:
        return run.call(objective)
    except passing:
        raise
    except Interrupted as error:
        return Crashed(str(error), blameless=True)
    except checkpoints.DiskFull as error:
        return Fatal(OSError(str(error)))
    except BaseException as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC and checkpoints.disk_is_full(directory):
            return Fatal(OSError(errno.ENOSPC, error.strerror, str(directory)))  # a print, say: not its fault
        if not isinstance(error, StopTrial | Failed):
            with contextlib.suppress(OSError, ValueError):  # the log may be full or closed
                traceback.print_exc()
        # Once the trial has its verdict, an error in the objective's clean-up changes nothing.
        return Ended() if run.over else Ended(fault=_fault(error))
    finally:
        run.over = True


def _fault(error: BaseException) -> Fault:
    if isinstance(error, Failed):
        fault = Fault(*error.args)
    else:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        if isinstance(error, InvalidConfig):
            return Fault("invalid_config", str(error), text)
        fault = Fault("error", "".join(traceback.format_exception_only(error)).strip(), text)
    if isinstance(error, MemoryError) or any(sign in fault.message.lower() for sign in _OUT_OF_MEMORY):
        return fault._replace(kind="out_of_memory")
    return fault


class _Run:
    def __init__(self, task: Task, directory: Path, send: Callable[[Message], Decision]) -> None:
        self.over = False
        self._task, self._directory, self._send = task, directory, send
        self._one_at_a_time = threading.Lock()  # training libraries call back from threads
        self._reached: float = 0
        self._resumed: Path | None = None
        self._saved: Path | None = None
        self._unsaved: Save | None = None  # given with the report at _reached, and not yet called
        self._saved_at, self._save_took = time.monotonic(), 0.0

    def call(self, objective: Objective) -> Ended:
        task = self._task
        if checkpoints.exist(self._directory, task.trial):
            self._reached, self._resumed = checkpoints.latest(self._directory, task.trial, task.start) or (0, None)
            self._saved = self._resumed
            # A checkpoint beyond task.start belongs to a report that never reached the journal.
            self._prune()
        self._send(Started())
        config = pickle.loads(task.config)
        trial = Trial(config, task.seed, task.trial, self._reached, self._resumed, task.rungs, self._report)
        try:
            returned = objective(trial)
            if not self.over:
                self._save_after_return()
        finally:
            if self._saved != self._resumed:
                self._resumed = None
                self._prune()
        try:
            return Ended(plain(returned))
        except TypeError:  # a model, say: not a score
            return Ended()

    def _report(self, report: Report, save: Save | None) -> None:
        with self._one_at_a_time:
            if self.over:
                raise StopTrial
            if report.resource > self._reached:
                self._reached, self._unsaved = report.resource, save
            # The last report completes the trial for good, so its weights go to disk first.
            early = self._write() if report.resource >= self._task.rungs[-1] else None
            decision = self._send(report)
            due = decision is Decision.CONTINUE and self._save_is_due()
            if early or due or decision in (Decision.PAUSE, Decision.COMPLETE):
                self._replace(early or self._write())
            if decision is not Decision.CONTINUE:
                self.over = True
                raise StopTrial(decision)

    def _save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= max(SAVE_INTERVAL, _SAVE_SPACING * self._save_took)

    def _save_after_return(self) -> None:
        """An objective that ends early is complete and may win, so try to keep its weights."""
        try:
            self._replace(self._write())
        except Exception:  # what save needs may be closed by now, and the score is still good
            traceback.print_exc()

    def _write(self) -> Path | None:
        save, self._unsaved = self._unsaved, None
        if save is None:
            return None
        began = time.monotonic()
        path = checkpoints.write(self._directory, self._task.trial, self._reached, save)
        self._send(Saved(self._reached))  # on a cluster this ships it, which is part of a save's cost
        self._saved_at = time.monotonic()
        self._save_took = self._saved_at - began
        return path

    def _replace(self, newest: Path | None) -> None:
        if newest is not None:
            self._saved = newest
            self._prune()

    def _prune(self) -> None:
        # The objective may still read from the checkpoint that it was given.
        checkpoints.prune(self._directory, self._task.trial, keep=(self._resumed, self._saved))
