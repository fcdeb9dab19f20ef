"""Progress on stderr: live in a terminal, and a few plain lines in a log file or a notebook."""

import contextlib
import math
import os
import sys
from datetime import timedelta
from typing import TYPE_CHECKING

from brackets import Status
from hyperasha.analysis.text import config_text, number
from hyperasha.records import Progress
from hyperasha.tuning.tuner import Tuner

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_FIRST_LINE = 10.0  # seconds; the gaps then double, up to _LONGEST_GAP
_LONGEST_GAP = 600.0
_REDRAW = 0.45
_TERMINAL_MAY_BE_GONE = contextlib.suppress(OSError)  # that, or a full log file, must not end a search


class Display:
    """Shows nothing, except where the search stands when Ctrl-C ends it."""

    def __init__(self, tuner: Tuner) -> None:
        self._tuner, self._timeout = tuner, tuner.timeout or math.inf
        self._began, self._done_before = tuner.elapsed, _fraction(tuner.progress())
        self._due = 0.0
        self._closed = False

    def update(self) -> None:
        """Show the present progress, if it is time to."""

    def close(self) -> None:
        """Show the final progress."""
        self._closed = True

    def interrupted(self) -> None:
        """Show the progress, and say how to go on."""
        if type(self) is Display:
            self._print_progress()
        self.close()
        if self._tuner.directory is not None:
            _print(f"Interrupted. The same search goes on with directory={str(self._tuner.directory)!r}.")

    def _print_progress(self, final: bool = True) -> None:
        progress = self._tuner.progress()
        _print(f"hyperasha: {self._headline(progress, final)} | {_counts(progress)} | {_leader(progress)}")

    def _headline(self, progress: Progress, final: bool) -> str:
        used = number(progress.used) + (f" of {number(progress.budget)}" if progress.budget else "")
        parts = [f"resource {used}", f"{_clock(self._tuner.elapsed)} elapsed"]
        if not final:
            left = self._time_left(progress)
            parts = [progress.phase, *parts, *([f"about {_clock(left)} left"] if left < math.inf else [])]
        return ", ".join(parts)

    def _time_left(self, progress: Progress) -> float:
        elapsed, done = self._tuner.elapsed, _fraction(progress)
        left = self._timeout - elapsed
        if self._done_before < done < 1:
            left = min(left, (elapsed - self._began) * (1 - done) / (done - self._done_before))
        return max(0, left)


class PlainDisplay(Display):
    """One line now and then, ever more rarely, with no escape codes."""

    def update(self) -> None:
        running_for = self._tuner.elapsed - self._began
        if running_for >= max(self._due, _FIRST_LINE):
            self._due = running_for + min(running_for, _LONGEST_GAP)
            self._print_progress(final=False)

    def close(self) -> None:
        if not self._closed:
            self._print_progress()
            if self._tuner.directory is not None:
                _print(f"hyperasha: run folder {str(self._tuner.directory)!r}")
        super().close()


class LiveDisplay(Display):
    """A bar, the brackets and the leader, redrawn in place by the driver's own thread."""

    _live: "Live | None" = None

    def update(self) -> None:
        if self._tuner.elapsed >= self._due:
            self._due = self._tuner.elapsed + _REDRAW
            with _TERMINAL_MAY_BE_GONE:
                self._draw(final=False)

    def close(self) -> None:
        if not self._closed:
            with _TERMINAL_MAY_BE_GONE:
                self._draw(final=True).stop()
        super().close()

    def _draw(self, final: bool) -> "Live":
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
            self._live.start()
            self._live.console.show_cursor()  # or a killed driver would leave the terminal without one
        self._live.update(self._render(final), refresh=True)
        return self._live

    def _render(self, final: bool) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        progress = self._tuner.progress()
        done = 1 if self._tuner.finished else max(_fraction(progress), self._tuner.elapsed / self._timeout)
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(1, done, width=20), Text(self._headline(progress, final)))
        table = Table(box=None, header_style="dim", pad_edge=False)
        for name in "bracket", "grace period", "trials", "running", "resource":
            table.add_column(name, justify="right")
        for index, bracket in enumerate(progress.brackets):
            cells = index, bracket.grace_period, bracket.trials, bracket.running, bracket.used
            table.add_row(*map(number, cells))
        lines = [Text(_counts(progress)), Text(_leader(progress), "bold")]
        if self._tuner.directory is not None:
            lines.append(Text(f"run folder {str(self._tuner.directory)!r}", "dim"))
        return Group(top, table, *lines)


def choose_display(tuner: Tuner, progress: bool, live: bool) -> Display:
    """Return the display that suits stderr. Without `live`, the objective shares the terminal."""
    if not progress:
        return Display(tuner)
    _say_if_resumed(tuner)
    terminal = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return (LiveDisplay if live and terminal else PlainDisplay)(tuner)


def _say_if_resumed(tuner: Tuner) -> None:
    progress = tuner.progress()
    if not progress.trials or not progress.brackets or tuner.directory is None:
        return
    search = f"the search of {progress.trials:,} trials in {str(tuner.directory)!r}"
    if tuner.finished:
        advice = "Raise a limit to go on, or use a new directory to search again."
        _print(f"hyperasha: {search} has already ended, so nothing is trained. {advice}")
    else:
        _print(f"hyperasha: resuming {search}")


def _print(line: str) -> None:
    with _TERMINAL_MAY_BE_GONE:
        print(line, file=sys.stderr, flush=True)


def _fraction(progress: Progress) -> float:
    """How far the search is towards the nearer of its limits in resource and in trials."""
    ended = progress.trials - progress.statuses.get(Status.RUNNING, 0)
    return max(progress.used / (progress.budget or math.inf), ended / (progress.n_trials or math.inf))


def _counts(progress: Progress) -> str:
    total = f"{progress.trials:,}" + (f" of {progress.n_trials:,}" if progress.n_trials else "")
    counts = ", ".join(f"{count:,} {status}" for status, count in progress.statuses.items() if count)
    return f"trials {total}" + (f" ({counts})" if counts else "")


def _leader(progress: Progress) -> str:
    leader = progress.leader
    if leader is None or leader.score is None:
        return "no leader yet"
    place = f"score {number(leader.score)} at {number(leader.resource)}"
    return f"leader: trial {leader.id}, {place}, {config_text(leader.config)}"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))
