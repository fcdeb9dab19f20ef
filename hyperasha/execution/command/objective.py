"""A command as an objective."""

import contextlib
import json
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from brackets.ladder import REACH
from hyperasha.execution.command.arguments import CommandLine
from hyperasha.execution.command.process import Process
from hyperasha.execution.command.reports import FORM, Reader, Reading, Reporting
from hyperasha.execution.pool import Failed
from hyperasha.storage import checkpoints
from hyperasha.system import processes
from hyperasha.trial import InvalidConfig, Trial

_AHEAD = ".hyperasha-reports.json"  # what a paused command had printed beyond its rung
_QUIET = 0.25  # seconds without a change after which a checkpoint folder counts as written
_EPILOGUE = 60.0  # the same after the last report
_LONGEST_SAVE = 300.0


@dataclass(frozen=True)
class Command:
    """Runs a command for each trial, and reports what it prints.

    With `resumes`, the command goes on from what it finds in its checkpoint folder, so trials can be paused.
    """

    line: CommandLine
    reporting: Reporting
    resumes: bool
    directory: Path

    def __call__(self, trial: Trial) -> None:
        resumed = trial.checkpoint if self.resumes else None
        if not _Launch(self, trial, resumed).run():
            print("\nhyperasha: the command failed on its checkpoint, so it starts again without one", flush=True)
            _Launch(self, trial, None).run()

    def workspace(self, trial: int) -> Path:
        """The checkpoint folder that the command sees. Its path stays the same when the trial is resumed."""
        return checkpoints.folder(self.directory, trial) / "live"


class _Launch:
    """One start of the command. It doesn't wait for verdicts, so it may be ahead of the report being judged."""

    def __init__(self, command: Command, trial: Trial, resumed: Path | None) -> None:
        self._command, self._trial, self._resumed = command, trial, resumed
        self._workspace = self._files = command.workspace(trial.id)
        self._reader = Reader(command.reporting)
        self._process: Process | None = None
        self._reached = trial.curve[-1][0] if trial.curve else trial.start

    def run(self) -> bool:
        """Report until the trial or the command ends. False: it failed on its checkpoint, which may be torn."""
        shutil.rmtree(self._workspace, ignore_errors=True)
        try:
            self._restore()
            self._report_all()
            process = self._start()
            replayed = self._reached
            while process.code is None:
                process.read()
                self._report_all()
            if process.code and self._resumed and self._reached == replayed:
                return False
            self._finish(process.code)
            return True
        finally:
            if self._process:
                self._process.end()
            shutil.rmtree(self._workspace, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._workspace.parent.rmdir()

    def _restore(self) -> None:
        if self._resumed is None:
            self._workspace.mkdir(parents=True)
            return
        shutil.copytree(self._resumed, self._workspace, symlinks=True)
        ahead = self._workspace / _AHEAD
        if ahead.exists():
            self._reader.readings += (Reading(*fields) for fields in json.loads(ahead.read_text()))
            ahead.unlink()

    def _start(self) -> Process:
        line, trial = self._command.line, self._trial
        arguments = line.arguments(trial, self._workspace, resuming=any(self._workspace.iterdir()))
        gap = "\n" if self._resumed else ""  # the earlier output may end in the middle of a line
        print(f"{gap}$ {shlex.join(arguments)}", flush=True)
        try:
            self._process = Process(arguments, line.folder, line.environment(trial, self._workspace), self._reader)
        except OSError as error:
            advice = "a script needs a valid #! line that ends without a carriage return"
            raise Failed("error", f"can't start {arguments[0]!r}: {error.strerror}; {advice}", "") from None
        return self._process

    def _report_all(self) -> None:
        readings = self._reader.readings
        while readings:
            reading = readings.popleft()
            if isinstance(reading, InvalidConfig):
                raise reading
            if isinstance(reading, Exception):
                raise Failed("error", str(reading), "")
            self._reached = max(self._reached, reading.resource)
            last = self._is_last(self._reached)
            if last and self._process:
                self._let_finish(self._process, self._reached)
            keep = self._command.resumes or (last and any(self._workspace.iterdir()))
            self._trial.report(reading.resource, reading.value, save=self._save if keep else None, **reading.metrics)

    def _is_last(self, resource: float) -> bool:
        return resource >= self._command.line.max_resource * REACH

    def _let_finish(self, process: Process, resource: float) -> None:
        """After its last report a script often tests and saves its model. One that reports again is ended."""
        self._await_rest(process, resource, _EPILOGUE)
        process.end()

    def _await_rest(self, process: Process, resource: float, quiet: float) -> None:
        """Wait until the command exits, reports beyond `resource`, or leaves its folder alone for `quiet` seconds."""
        began = changed = looked = time.monotonic()
        state = _state(self._workspace)
        while process.code is None and self._furthest() <= resource:
            process.read(0.05)
            if (now := time.monotonic()) >= looked + 0.05:
                before, state, looked = state, _state(self._workspace), now
                changed = changed if state == before else now
                if now > changed + quiet or now > began + _LONGEST_SAVE:
                    return

    def _furthest(self) -> float:
        """The resource of the latest report that was printed."""
        readings = self._reader.readings
        return next((r.resource for r in reversed(readings) if isinstance(r, Reading)), self._reached)

    def _save(self, folder: Path) -> None:
        process = self._process
        if process:
            self._await_rest(process, self._reached, _QUIET)
        self._copy(folder)
        if process and self._furthest() > self._reached and not self._is_last(self._reached):
            # So quick a command may have been suspended between a save and the report that goes with it.
            self._await_rest(process, self._furthest(), _QUIET)
            if self._is_last(self._furthest()):  # it won't be started again, so its files must be the final ones
                self._let_finish(process, self._furthest())
                shutil.rmtree(folder)
                self._copy(folder)
        ahead = [reading for reading in self._reader.readings if isinstance(reading, Reading)]
        if ahead and not self._is_last(self._reached):
            (folder / _AHEAD).write_text(json.dumps(ahead))

    def _copy(self, folder: Path) -> None:
        with self._process.frozen() if self._process else contextlib.nullcontext():
            shutil.copytree(self._files, folder, symlinks=True, dirs_exist_ok=True)

    def _finish(self, code: int) -> None:
        """The command has exited by itself, short of `max_resource`."""
        tail = self._reader.tail()
        if code:
            cause = next((line for line in reversed(tail) if "error" in line.lower()), tail[-1] if tail else "")
            message = f"the command {processes.describe_exit(code)}" + (f": {cause.strip()}" if cause else "")
            raise Failed("crash" if code < 0 else "error", message, "\n".join(tail))
        if not self._reached:
            wanted = "matches the pattern" if self._command.reporting.pattern else f"is like {FORM!r}"
            message = f"no line that the command printed {wanted}"
            if self._trial.curve:
                message = "the command reported only at resource 0; if it counts from 0, set resource_offset = 1"
            raise Failed("no_report", message, "\n".join(tail))
        # It is complete and may win. A call of _save that follows finds the files in their new place.
        if self._command.resumes or any(self._workspace.iterdir()):
            self._files = checkpoints.write(self._command.directory, self._trial.id, self._reached, self._save)


def _state(folder: Path) -> list[tuple[Path, int, int]]:
    state = []
    with contextlib.suppress(OSError):  # a file that has just gone is a change too
        for path in folder.rglob("*"):
            stat = path.lstat()
            state.append((path, stat.st_size, stat.st_mtime_ns))
    return state
