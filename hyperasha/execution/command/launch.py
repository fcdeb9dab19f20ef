"""One start of a command for a trial: its reports, its checkpoints and its ending."""

import contextlib
import json
import shlex
import shutil
import time
from pathlib import Path

from brackets.ladder import reached
from hyperasha.execution.command import endings
from hyperasha.execution.command.arguments import CommandLine
from hyperasha.execution.command.bins import Reading
from hyperasha.execution.command.process import Process
from hyperasha.execution.command.reader import Reader
from hyperasha.execution.command.reports import FORM, Reporting
from hyperasha.execution.pool import Failed, Interrupted
from hyperasha.storage import checkpoints
from hyperasha.system import processes, signals
from hyperasha.trial import InvalidConfig, Trial, UsageError

_AHEAD = ".hyperasha-reports.json"  # what a paused command had printed beyond its rung
_POLL = 0.05
_QUIET = 0.25  # seconds without a change after which a checkpoint folder counts as written
_LONGEST_SAVE = 300.0
_SIGNAL_DELAY = 2.0  # seconds by which a job scheduler's SIGTERM may reach the driver later than the command


class Launch:
    """The command doesn't wait for verdicts, so it may be ahead of the report that is being judged.

    Its report at `max_resource` is held back until it has exited, since it often tests and saves its model first.
    """

    def __init__(
        self, trial: Trial, line: CommandLine, reporting: Reporting, resumes: bool, directory: Path, workspace: Path
    ) -> None:
        self._trial, self._line, self._reporting, self._resumes = trial, line, reporting, resumes
        self._directory = directory
        self._workspace = self._files = workspace
        self._reader = Reader(reporting, line.max_resource)
        self._process: Process | None = None
        self._reached = trial.curve[-1][0] if trial.curve else trial.start
        self._passed = self._reached  # the command may repeat what it had reported up to here before it was started
        self._repeats: list[Reading] | None = None  # those repeats, if it was given a checkpoint
        self._is_judged = False  # whether a rung lies at `_reached`
        self._traps_sigterm = False
        self._age, self._next_look = 0.0, _POLL

    def run(self, checkpoint: Path | None) -> bool:
        """Report until the trial or the command ends. False: it failed on its checkpoint, which may be torn."""
        shutil.rmtree(self._workspace, ignore_errors=True)
        try:
            self._restore(checkpoint)
            if self._report_all():
                return True
            self._passed, self._repeats = self._reached, [] if checkpoint else None
            process = self._start(after_pause=checkpoint is not None)
            while process.code is None:
                self._read()
                if self._report_all():
                    return True
            if process.code and checkpoint and self._reached == self._passed:
                return False
            self._finish_early(process.code)
            return True
        except OSError as error:  # a copy or the log; shutil hides the error number
            if endings.no_room_line(1, [str(error)]):
                raise checkpoints.DiskFull(f"no room on the disk for trial {self._trial.id}: {error}") from error
            raise
        finally:
            with contextlib.suppress(OSError):  # the log may be full
                if self._process:
                    self._process.end()
            shutil.rmtree(self._workspace, ignore_errors=True)

    def _restore(self, checkpoint: Path | None) -> None:
        if checkpoint is None:
            self._workspace.mkdir(parents=True)
            return
        shutil.copytree(checkpoint, self._workspace, symlinks=True)
        ahead = self._workspace / _AHEAD
        if ahead.exists():
            self._reader.readings += (Reading(*fields) for fields in json.loads(ahead.read_text()))
            ahead.unlink()

    def _start(self, after_pause: bool) -> Process:
        line, trial = self._line, self._trial
        arguments = line.arguments(trial, self._workspace, resuming=self._has_files())
        gap = "\n" if after_pause else ""  # the earlier output may end in the middle of a line
        print(f"{gap}$ {shlex.join(arguments)}", flush=True)
        try:
            self._process = Process(arguments, line.folder, line.environment(trial, self._workspace))
        except OSError as error:
            advice = "a script needs a valid #! line that ends without a carriage return"
            raise Failed("error", f"can't start {arguments[0]!r}: {error.strerror}; {advice}", "") from None
        return self._process

    def _read(self, timeout: float = _POLL) -> bool:
        """Wait a moment for output, and return whether there was any."""
        process, reader = self._process, self._reader
        if process is None or process.code is not None:
            return False
        began = time.monotonic()
        data = process.read(timeout)
        before, self._age = self._age, self._age + time.monotonic() - began
        reader.wait(self._age - before)
        if data:
            reader.feed(data)
        if process.code is not None:
            self._check_surroundings(process.code)
            reader.finish(succeeded=process.code == 0)
        elif not self._traps_sigterm and self._age > self._next_look:
            # A look is dear, and handlers are set early on.
            self._traps_sigterm, self._next_look = process.traps_sigterm(), 1.5 * self._age
        return bool(data)

    def _report_all(self) -> bool:
        """Report what has been read, and return whether that completed the trial."""
        readings = self._reader.readings
        while readings:
            reading = _checked(readings.popleft())
            if self._passed and reached(self._passed, reading.resource):
                self._check_repeat(reading)
            elif self._is_last(reading.resource):
                self._finish_in_full(reading)
                return True
            else:
                self._report(reading, keep=self._resumes)
        return False

    def _report(self, reading: Reading, keep: bool) -> None:
        if not reached(self._reached, reading.resource):
            self._reached = reading.resource
            self._is_judged = any(reached(reading.resource, rung) for rung in self._trial.rungs[:1])
        elif self._is_judged and not self._is_last(reading.resource):
            self._await_report_beyond(reading.resource)
            if self._furthest() > reading.resource:
                raise _replaced_after_judging(reading.resource)
        self._trial.report(reading.resource, reading.value, save=self._save if keep else None, **reading.metrics)

    def _check_repeat(self, reading: Reading) -> None:
        """A command may repeat the reports after its latest save. It must not count from the beginning again."""
        repeats = self._repeats
        if repeats is None or not reading.resource:
            return
        repeats.append(reading)
        if len(repeats) > 1 and repeats[-2].resource == reading.resource == self._trial.start:
            raise _replaced_after_judging(reading.resource)
        # The very first report comes after about as much training as lies between two reports.
        if len(repeats) == 2 and repeats[0].resource <= 1.5 * (reading.resource - repeats[0].resource):
            raise UsageError(
                f"trial {self._trial.id} was resumed at resource {self._passed}, but its command reported "
                f"{repeats[0].resource} and {reading.resource} again, so it trains from the beginning or counts from "
                "there. With resume, it must save in {checkpoint} at each report, load that, and count on. "
                "If it can't, remove resume from the search file."
            )

    def _finish_in_full(self, last: Reading) -> None:
        readings = self._reader.readings
        try:
            self._await_exit(last.resource)
        except Failed:
            self._report(last, keep=False)  # the training was done, so the budget pays for it
            raise
        while readings and reached(last.resource, (reading := _checked(readings.popleft())).resource):
            last = reading
        readings.clear()
        self._report(last, keep=self._resumes or self._has_files())

    def _await_exit(self, last: float) -> None:
        """Let the command test and save after its last report. One that trains on instead is ended."""
        if process := self._process:
            self._await_report_beyond(last)
            if process.code and self._furthest() <= last:
                raise endings.failure(process.code, self._reader.tail())
            process.end()
            self._process = None

    def _finish_early(self, code: int) -> None:
        """The command has exited by itself, short of `max_resource`."""
        tail = self._reader.tail()
        if code:
            raise endings.failure(code, tail)
        if not self._reached:
            wanted = "matches the pattern" if self._reporting.pattern else f"is like {FORM!r}"
            message = f"no line that the command printed {wanted}"
            if self._trial.curve:
                message = "the command reported only at resource 0; if it counts from 0, set resource_offset = 1"
            raise Failed("no_report", message, "\n".join(tail))
        # It is complete and may win. A call of _save that follows finds the files in their new place.
        if self._resumes or self._has_files():
            self._files = checkpoints.write(self._directory, self._trial.id, self._reached, self._save)

    def _check_surroundings(self, code: int) -> None:
        """Raise if the command was ended by something that says nothing about its configuration."""
        line = endings.no_room_line(code, self._reader.tail())
        if line or (code and checkpoints.disk_is_full(self._directory)):
            raise checkpoints.DiskFull(f"no room on the disk for trial {self._trial.id}: {line or self._directory}")
        if signals.stopped_from_outside(code):
            raise Interrupted(f"the command {processes.describe_exit(code)}")
        if self._traps_sigterm:
            # Its handler may have made a signal look like a failure or a normal end. If the whole job is being ended,
            # this worker goes within the delay, and the trial stays unfinished. Java, Node and Go always have a
            # handler, so a full training that ends well waits only a small share of its time.
            ended_well = not code and self._is_last(self._furthest())
            time.sleep(min(_SIGNAL_DELAY, self._age / 10) if ended_well else _SIGNAL_DELAY)

    def _save(self, folder: Path) -> None:
        self._await_still_folder(self._reached)
        self._copy(folder)
        if self._process and self._furthest() > self._reached:
            # So quick a command may have been suspended between a save and the report that goes with it.
            self._await_still_folder(self._furthest())
            if last := next(filter(self._is_last, (reading.resource for reading in self._ahead())), None):
                self._await_exit(last)  # it won't be started again, so its files must be the final ones
                for reading in self._reader.readings:
                    _checked(reading)
                shutil.rmtree(folder)
                self._copy(folder)
        if ahead := self._ahead():
            if self._is_judged and ahead[0].resource == self._reached:
                raise _replaced_after_judging(self._reached)
            (folder / _AHEAD).write_text(json.dumps(ahead))

    def _copy(self, folder: Path) -> None:
        with self._process.suspended() if self._process else contextlib.nullcontext():
            deadline = time.monotonic() + 1
            while self._read(0.005) and time.monotonic() < deadline:
                pass
            try:
                shutil.copytree(self._files, folder, symlinks=True, dirs_exist_ok=True)
            except shutil.Error as error:
                if endings.no_room_line(1, [str(error)]):
                    raise checkpoints.DiskFull(f"no room for a checkpoint in {folder.parent}") from error
                raise

    def _is_running_at(self, resource: float) -> bool:
        return self._process is not None and self._process.code is None and self._furthest() <= resource

    def _await_report_beyond(self, resource: float) -> None:
        while self._is_running_at(resource):
            self._read()

    def _await_still_folder(self, resource: float) -> None:
        """Wait until the command exits, reports beyond `resource`, or leaves its folder alone for a moment."""
        began = changed = looked = time.monotonic()
        state = _folder_state(self._workspace)
        while self._is_running_at(resource):
            self._read()
            if (now := time.monotonic()) >= looked + _POLL:
                before, state, looked = state, _folder_state(self._workspace), now
                changed = changed if state == before else now
                if now > changed + _QUIET or now > began + _LONGEST_SAVE:
                    return

    def _ahead(self) -> list[Reading]:
        return [reading for reading in self._reader.readings if isinstance(reading, Reading)]

    def _furthest(self) -> float:
        """The resource of the latest report that was printed."""
        readings = self._reader.readings
        return next((r.resource for r in reversed(readings) if isinstance(r, Reading)), self._reached)

    def _is_last(self, resource: float) -> bool:
        return reached(resource, self._line.max_resource)

    def _has_files(self) -> bool:
        return any(self._workspace.iterdir())


def _checked(reading: Reading | Exception) -> Reading:
    if isinstance(reading, InvalidConfig):
        raise reading
    if isinstance(reading, Exception):
        raise Failed("error", str(reading), "")
    return reading


def _replaced_after_judging(resource: float) -> UsageError:
    return UsageError(
        f"the command reported two values at resource {resource}, and a rung had judged the first. Print one report "
        "per resource, after training, or make the pattern match only the line that ends the epoch."
    )


def _folder_state(folder: Path) -> list[tuple[Path, int, int]]:
    state = []
    with contextlib.suppress(OSError):  # a file that has just gone is a change too
        for path in folder.rglob("*"):
            stat = path.lstat()
            state.append((path, stat.st_size, stat.st_mtime_ns))
    return state
