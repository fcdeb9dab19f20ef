"""Call the objective for one task: its reports, its checkpoints and its ending. All pools use this."""

import contextlib
import pickle
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from brackets import Decision
from brackets.ladder import reached
from hyperasha.execution.contract import Contract
from hyperasha.execution.opened import Watch
from hyperasha.execution.pool import Crashed, Ended, Failed, Fatal, Fault, Interrupted, Message, Saved, Started, Task
from hyperasha.storage import checkpoints
from hyperasha.trial import InvalidConfig, Objective, Report, Save, StopTrial, Trial, UsageError, returned_score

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
    call = _Call(task, directory, send)
    ended: Ended | Crashed | Fatal
    try:
        with call.watch:
            ended = call.run(objective)
    except passing:
        raise
    except BaseException as error:
        ended = _ending_for(call.fatal or error, call, directory)
    finally:
        call.over = True
    # The objective may have swallowed it.
    return _ending_for(call.fatal, call, directory) if call.fatal else ended


def _ending_for(error: BaseException, call: "_Call", directory: Path) -> Ended | Crashed | Fatal:
    if isinstance(error, UsageError):
        return Fatal(error)
    if isinstance(error, checkpoints.DiskFull):
        return Fatal(OSError(str(error)))
    if isinstance(error, Interrupted):
        return Crashed(str(error), blameless=True)
    if isinstance(error, StopTrial):
        return Ended()
    if not isinstance(error, Failed):
        with contextlib.suppress(OSError, ValueError):  # the log may be full or closed
            traceback.print_exception(error)
    if call.halted:  # once the trial has its verdict, an error in the objective's clean-up changes nothing
        return Ended()
    fault = _fault(error)
    # The objective's own write may have failed, such as a print or an export. That is not the trial's fault.
    if fault.kind == "error" and (checkpoints.says_no_room(error) or checkpoints.disk_is_full(directory)):
        return Fatal(OSError(f"no room on the disk for trial {call.trial}: {fault.message}"))
    return Ended(fault=fault)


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


class _Call:
    """One call of the objective."""

    def __init__(self, task: Task, directory: Path, send: Callable[[Message], Decision]) -> None:
        self.trial = task.trial
        self.over = False  # further reports only raise `StopTrial`
        self.halted = False  # the search has paused or stopped the trial
        self.fatal: BaseException | None = None  # what `report` raised to end the whole search
        self._task, self._directory, self._send = task, directory, send
        self._one_at_a_time = threading.Lock()  # training libraries call back from threads
        self.watch = Watch(directory)
        self._contract: Contract
        self._reached: float = 0
        self._resumed: Path | None = None
        self._saved: Path | None = None
        self._unsaved: Save | None = None  # given with the report at _reached, and not yet called
        self._saved_at, self._save_took = time.monotonic(), 0.0

    def run(self, objective: Objective) -> Ended:
        task = self._task
        if checkpoints.exist(self._directory, task.trial):
            self._reached, self._resumed = checkpoints.latest(self._directory, task.trial, task.start) or (0, None)
            self._saved = self._resumed
            self._prune()  # a checkpoint beyond task.start belongs to a report that never reached the journal
        self._send(Started())
        config = pickle.loads(task.config)
        trial = Trial(config, task.seed, task.trial, self._reached, self._resumed, task.name, task.rungs, self._report)
        self._contract = Contract(trial, self._resumed, task.may_restart)
        try:
            returned = objective(trial)
        except StopTrial:
            returned = None
        except SystemExit as exit:  # a script's main() may end that way after its training
            if exit.code or not self._is_fully_trained:
                raise
            returned = None
        value = None
        if not self.halted:
            self._contract.check_loaded()
            value = returned_score(returned, [value for _, value in trial.curve], self._reached)
            self._save_after_return()
        if self._saved != self._resumed:
            self._resumed = None
            self._prune()
        self._send_used()
        return Ended(value)

    def _send_used(self) -> None:
        if self.watch.new:
            self._send(self.watch.take())

    @property
    def _is_fully_trained(self) -> bool:
        return reached(self._reached, self._task.rungs[-1])

    def _report(self, report: Report, save: Save | None) -> None:
        with self._one_at_a_time:
            if self.over:
                raise StopTrial
            try:
                self._contract.check_report(report.resource)
                self._pass_on(report, save)
            except (UsageError, checkpoints.DiskFull) as error:
                self.over, self.fatal = True, error
                raise

    def _pass_on(self, report: Report, save: Save | None) -> None:
        if not reached(self._reached, report.resource):
            if self._is_fully_trained:  # a loop that has no end of its own
                self.over = True
                raise StopTrial(Decision.COMPLETE)
            self._reached, self._unsaved = report.resource, save
        elif save and self._reached and reached(report.resource, self._reached):
            self._unsaved = save  # it replaces the report before it
        if self._is_fully_trained:
            # The weights go to disk before the report is recorded, so that a completed trial always has them. The
            # checkpoint before stays until the objective returns: if the code after the loop is interrupted, the
            # trial goes on from there.
            self._saved = self._write() or self._saved
        self._send_used()
        decision = self._send(report)
        self.over = decision is not Decision.CONTINUE
        if decision is Decision.PAUSE or (not self.over and self._save_is_due()):
            self._replace(self._write())
        if self.over:
            self.halted = True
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
        path = checkpoints.write(self._directory, self.trial, self._reached, save)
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
        checkpoints.prune(self._directory, self.trial, keep=(self._resumed, self._saved))
