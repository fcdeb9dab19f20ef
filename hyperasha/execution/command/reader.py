"""From a command's output to its readings: which of the values that it shows counts for each resource."""

import math
import re
from collections import deque
from dataclasses import dataclass

from brackets.ladder import reached
from hyperasha.execution.command.bins import Bins, Reading
from hyperasha.execution.command.reports import Found, Reporting, Scanner
from hyperasha.execution.command.terminal import Kind, Terminal
from hyperasha.trial import InvalidConfig, UsageError

_TAIL = 40  # lines kept for a failure's message
_BAR_REST = 1.0  # seconds of silence after which the cursor is taken to have left a closed bar for good
_FIRST_REST = 0.5  # seconds for which the first line waits to see whether the command prints several per resource
# Lightning's rich bar gets an epoch's metrics only as the next epoch starts, at 0 batches.
_START_OF_RICH_EPOCH = re.compile(r"Epoch \d+/\S+[ \u2501\u2578\u257a-]+0/")


@dataclass
class _Candidate:
    """A value that may still be replaced. `resource` is as printed, or None if reports are counted."""

    resource: float | None
    found: Found
    row: int
    kind: Kind


class Reader:
    """Turns a command's output into `readings`, whose resources never go down.

    A printed line counts at once. A progress bar shows many values for one resource, so its last drawing counts,
    when the next resource shows or the bar is left behind. So does the last of several lines with the same wording.

    A line that can't be read, or that rejects the configuration, joins `readings` as an exception. `feed`, `wait`
    and `finish` raise `UsageError` if the output as a whole is ambiguous.
    """

    def __init__(self, reporting: Reporting, max_resource: float = math.inf) -> None:
        self.readings: deque[Reading | Exception] = deque()
        self._reporting, self._scanner = reporting, Scanner(reporting)
        self._bins = Bins(reporting.every, max_resource) if reporting.every else None
        self._terminal = Terminal(self._take_line)
        self._lines: deque[str] = deque(maxlen=_TAIL)
        groups = self._scanner.pattern.groupindex if self._scanner.pattern else {}
        self._has_resource = "resource" in groups
        self._value_may_lead = self._has_resource and groups["value"] < groups["resource"]
        self._resource: float | None = None  # the latest that was printed
        self._early_value: Found | None = None  # in a table that has its resource further down
        self._held: _Candidate | None = None
        self._held_for = self._silence = 0.0
        self._latest_row: int | None = None
        self._last: _Candidate | None = None  # the latest that became a reading
        self._count = 0
        self._repeated: float | None = None  # the latest resource that had several lines
        self._expects_repeats = self._scanner.pattern is not None
        self._passed_over: set[str] = set()  # wordings
        self._lower: float | None = None  # the resource of the line before, if it went down

    def feed(self, data: bytes) -> None:
        """Take the next bytes of output."""
        self._silence = 0
        self._terminal.feed(data)

    def wait(self, seconds: float) -> None:
        """Let time pass."""
        self._held_for += seconds
        self._silence += seconds
        if (held := self._held) is None:
            return
        if held.kind is Kind.PRINTED:
            is_settled = self._repeated is None and self._held_for >= _FIRST_REST
        else:
            is_left = held.kind is Kind.CLOSED_BAR and self._terminal.cursor[0] > held.row
            is_settled = is_left and self._silence >= _BAR_REST and self._terminal.cursor[1] == 0
        if is_settled:
            self._settle()

    def finish(self, succeeded: bool) -> None:
        """Take the end of the output. A bar that was cut off shows a value from before its resource was reached."""
        self._terminal.end_line()
        if succeeded or (self._held and self._held.kind is Kind.PRINTED and self._repeated is None):
            self._settle()
        if succeeded and self._bins:
            self.readings += self._bins.finish()

    def tail(self) -> list[str]:
        """The last lines."""
        return [line[:500] for line in self._lines]

    def _take_line(self, text: str, row: int, kind: Kind) -> None:
        text = text.rstrip()
        if text and kind is not Kind.OPEN_BAR:
            self._lines.append(text)
        try:
            matches = self._scanner.scan(text) if text else []
        except (ValueError, InvalidConfig) as error:
            self._settle()
            self.readings.append(error)
            return
        for found in matches:
            self._take_found(found, text, row, kind)
        if held := self._held:
            if held.kind is Kind.PRINTED and not self._expects_repeats:
                self._settle()
            elif held.kind is Kind.CLOSED_BAR and held.row < row == self._latest_row:
                # An inner bar sends the cursor back up after each drawing. This one stays below, so it is the next.
                self._settle()
        self._latest_row = row if kind is Kind.OPEN_BAR else None

    def _take_found(self, found: Found, text: str, row: int, kind: Kind) -> None:
        if not self._has_resource:
            is_whole_line = self._scanner.pattern is None and kind is Kind.CLOSED_BAR
            self._offer(_Candidate(found.resource, found, row, Kind.PRINTED if is_whole_line else kind))
        elif found.resource is not None:
            self._resource = found.resource
            self._value_may_lead &= self._early_value is not None
            if found.value is not None:
                previous = _START_OF_RICH_EPOCH.match(text) is not None
                if found.resource >= previous:
                    self._offer(_Candidate(found.resource - previous, found, row, kind))
            elif self._early_value:
                self._offer(_Candidate(found.resource, self._early_value, row, kind))
            elif self._held and self._held.resource != found.resource:
                self._settle()
            self._early_value = None
        elif found.value is not None:
            if self._resource is None or self._value_may_lead:
                self._early_value = found if self._value_may_lead else None
            else:
                self._offer(_Candidate(self._resource, found, row, kind))

    def _offer(self, new: _Candidate) -> None:
        held = self._held
        known = held or self._last
        if held and held.resource == new.resource and _continues(held, new):
            self._held = new
        elif new.resource is None or known is None or known.resource is None:
            self._hold(new)
        elif not reached(known.resource, new.resource):
            self._lower = None
            self._hold(new)
        elif not reached(new.resource, known.resource):
            self._take_lower(new.resource, known.resource)
        elif self._bins and new.kind is Kind.PRINTED and new.found.wording == known.found.wording:
            self._hold(new)  # episodes of parallel environments that end at one step
        elif known.kind is Kind.PRINTED and new.kind is not Kind.PRINTED and new.row != known.row:
            pass  # a bar that is drawn again below the line that gave the epoch's result
        elif new.found.wording != known.found.wording:
            self._passed_over.add(new.found.wording)
        elif held or new.found.value != known.found.value:
            self._held = new
            if self._scanner.pattern and new.kind is Kind.PRINTED and new.found.value != known.found.value:
                self._repeated, self._expects_repeats = new.resource, True

    def _hold(self, new: _Candidate) -> None:
        self._settle()
        self._held, self._held_for = new, 0
        if new.resource is None:
            self._expects_repeats = False

    def _take_lower(self, resource: float, highest: float) -> None:
        """A pattern may also match a summary, such as "best epoch 7". Lines that count up again are no summary."""
        if self._scanner.pattern is None or (self._lower is not None and resource > self._lower):
            raise UsageError(
                f"the command reported resource {resource} after {highest}, but the resource is the total training so "
                "far and can't go down. To tune across folds or environments, list them in [across], and train "
                "only {task}."
            )
        self._lower = resource

    def _settle(self) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        if held.found.wording in self._passed_over:
            raise UsageError(
                f"the pattern {self._reporting.pattern!r} matches several kinds of lines for one resource, and not "
                "always in the same order. Make it match only the line that holds the result of training."
            )
        self._last, self._count = held, self._count + 1
        self._expects_repeats = self._repeated is not None and self._repeated == held.resource
        resource = self._count * self._reporting.step if held.resource is None else held.resource
        assert held.found.value is not None
        reading = Reading(resource + self._reporting.offset, held.found.value, held.found.metrics)
        self.readings += self._bins.add(reading) if self._bins else [reading]


def _continues(held: _Candidate, new: _Candidate) -> bool:
    """Whether a value comes from the same line as the one before, or from the same bar."""
    return held.row == new.row or held.kind is Kind.OPEN_BAR
