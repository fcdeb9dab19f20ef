"""What a terminal would show of a command's output, as a series of drawn lines."""

import codecs
import re
import sys
from collections.abc import Callable
from enum import Enum

import pyte

_HEIGHT = 50  # rows that the cursor can go back to
_LONGEST_LINE = 2**16  # characters kept of a line, from its end

# pyte is slow, raises on sequences that it doesn't expect, and waits for ever for the end of a broken one. So it gets
# only those that move the cursor or erase (the group). Colours, titles and all others are dropped.
_CONTROL = re.compile(
    r"\x1b(?:(\[(?:[0-9]{0,4}[A-Gae`]|[012]?[JK]|[0-9]{0,4}(?:;[0-9]{0,4})?[Hf])|[78DEM])"
    r"|\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]|)"
)
_UNUSED = re.compile(r"[\x0b\x0c\x9b\x9d]")  # to pyte, line feeds and the starts of sequences
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/])?\Z")
# tqdm leaves the cursor at the end of its bar, so whatever is printed next lands on the same line.
_END_OF_TQDM_BAR = re.compile(r"\[\d+:[\d:]+(?:<[\d:?]+)?, +[\d.?]+ ?(?:[^\s,/]*/s|s/[^\s,\]]+)(?:,[^\]]*)?\] *")


class Kind(Enum):
    """How a line came onto the screen, which tells how far it can be trusted to stay."""

    PRINTED = "printed once, and ended with a newline"
    OPEN_BAR = "drawn without a newline of its own"
    CLOSED_BAR = "drawn like a bar, and ended with a newline; the cursor may still come back to it"


class Terminal:
    """Calls ``show(text, row, kind)`` with each state of a line, as the cursor leaves it or goes back over it.

    It also shows an empty line each time that the cursor goes up.
    """

    def __init__(self, show: Callable[[str, int, Kind], None]) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unfinished = ""
        self._screen = _Screen(show)
        self._stream = pyte.Stream(self._screen)

    def feed(self, data: bytes) -> None:
        """Take the next bytes of output."""
        text, self._unfinished = self._unfinished + self._decode(data), ""
        if unfinished := _UNFINISHED.search(text):
            text, self._unfinished = text[: unfinished.start()], unfinished[0]
        if "\x1b" in text:
            text = text.replace("\x1b[s", "\x1b7").replace("\x1b[u", "\x1b8")
            text = _CONTROL.sub(lambda found: found[0] if found[1] else "", text)
        *lines, rest = _UNUSED.sub("", text).replace("\r\n", "\n").split("\n")
        for line in lines:
            if "\r" in line or "\x1b" in line or "\b" in line or not self._screen.print_plain(line):
                self._stream.feed(line + "\n")
        self._stream.feed(rest)

    def end_line(self) -> None:
        """Show the last line, which may lack its newline."""
        self._screen.linefeed()

    @property
    def cursor(self) -> tuple[int, int]:
        """The cursor's row and column."""
        return self._screen.cursor.y, self._screen.cursor.x


class _Screen(pyte.Screen):
    """A screen that never wraps or scrolls. pyte moves the cursor.

    pyte's own cells, with their colours, cost far too much for a bar that is drawn at every batch. Rows are strings.
    """

    def __init__(self, show: Callable[[str, int, Kind], None]) -> None:
        self._show = show
        self._rows: dict[int, str] = {}
        self._is_unseen = False  # the cursor's row has changed since it was shown
        super().__init__(1, 1)
        self.columns = self.lines = sys.maxsize
        self._went_back = False  # the cursor has moved in its row, other than by drawing
        self._is_bar = False  # the cursor's row was drawn after such a move

    def print_plain(self, line: str) -> bool:
        """Take the short way for a whole line on an empty row. Return False if the row isn't empty."""
        row = self.cursor.y
        if self._went_back or row in self._rows:
            return False
        self._rows[row] = line = line[-_LONGEST_LINE:]
        self._rows.pop(row - _HEIGHT, None)
        self.cursor.y += 1
        self._show(line, row, Kind.PRINTED)
        return True

    def draw(self, data: str) -> None:
        cursor = self.cursor
        before = self._rows.get(cursor.y, "")
        if self._went_back:
            # tqdm.write() blanks a bar with spaces, and then prints an ordinary line in its place.
            self._is_bar, self._went_back = not before.isspace(), False
        # A line that is drawn again from its start replaces the old one. On a real screen, 0.5 over 0.125 reads 0.525.
        start = before[: cursor.x].ljust(cursor.x) + data
        after = before[len(start) :] if cursor.x else ""
        start = start[-_LONGEST_LINE:]
        self._rows[cursor.y], cursor.x, self._is_unseen = start + after, len(start), True

    def tab(self) -> None:
        self.draw("\t")

    def linefeed(self) -> None:
        row = self.cursor.y
        text, kind = self._rows.get(row, ""), Kind.CLOSED_BAR if self._is_bar else Kind.PRINTED
        if bar := _END_OF_TQDM_BAR.search(text):
            kind = Kind.CLOSED_BAR
            if bar.end() < len(text):
                self._show(text[: bar.end()], row, Kind.OPEN_BAR)
                text, kind = text[bar.end() :], Kind.PRINTED
        self._show(text, row, kind)
        self._rows.pop(row - _HEIGHT, None)
        self.cursor.y, self.cursor.x = row + 1, 0
        self._is_unseen = self._went_back = self._is_bar = False

    def carriage_return(self) -> None:
        self._go_back()
        super().carriage_return()

    def ensure_hbounds(self) -> None:
        """pyte calls this after each other move within a row."""
        self._go_back()
        super().ensure_hbounds()

    def cursor_up(self, count: int | None = None) -> None:
        self._go_back()
        super().cursor_up(count)
        self._show("", self.cursor.y, Kind.OPEN_BAR)
        self._is_bar = True
        if self.cursor.x:  # an inner bar may be shorter than the outer one, which a print must not land in
            self.cursor.x = len(self._rows.get(self.cursor.y, ""))

    def reverse_index(self) -> None:
        self.cursor_up()

    def cursor_down(self, count: int | None = None) -> None:
        self._go_back()
        super().cursor_down(count)

    def cursor_position(self, line: int | None = None, column: int | None = None) -> None:
        self._go_back()
        super().cursor_position(line, column)

    def restore_cursor(self) -> None:
        self._go_back()
        super().restore_cursor()

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        row, column = self.cursor.y, self.cursor.x
        text = self._rows.get(row, "")
        if how or column < len(text):
            self._go_back()
            self._rows[row] = (text[:column], " " * (column + 1) + text[column + 1 :], "")[how]

    def erase_in_display(self, how: int = 0, *args: object, **kwargs: object) -> None:
        self.erase_in_line(how)
        row = self.cursor.y
        self._rows = {y: text for y, text in self._rows.items() if (y <= row, y >= row, False)[how]}

    def _go_back(self) -> None:
        if self._is_unseen:
            self._show(self._rows.get(self.cursor.y, ""), self.cursor.y, Kind.OPEN_BAR)
        self._is_unseen, self._went_back = False, True
