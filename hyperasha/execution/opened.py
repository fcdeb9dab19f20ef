"""Sees which files and folders the objective opens, through Python's audit hook."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar, Self

from hyperasha.execution.pool import Used

_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"))
_WRITING = os.O_WRONLY | os.O_RDWR
_MOST_IN_FOLDER = 50  # a folder of images stands for its further files


class Watch:
    """Within its `with` block, collects the paths that this process opens outside the run folder."""

    _active: ClassVar["Watch | None"] = None
    _is_hooked = False  # a hook can't be removed, so one serves all

    def __init__(self, directory: Path) -> None:
        self.new: list[tuple[str, bool]] = []  # each path, and whether it is written
        self._ignored = (f"{directory}{os.sep}", "/proc/", "/sys/", "/dev/")
        self._seen: set[tuple[str, bool]] = set()
        self._counts: Counter[str] = Counter()

    def __enter__(self) -> Self:
        if not Watch._is_hooked:
            Watch._is_hooked = True
            sys.addaudithook(_hook)
        Watch._active = self
        return self

    def __exit__(self, *details: object) -> None:
        Watch._active = None

    def take(self) -> Used:
        """The paths since the last call."""
        new, self.new = self.new, []
        return Used([path for path, writes in new if not writes], [path for path, writes in new if writes])

    def note(self, path: str, writes: bool) -> None:
        if (path, writes) in self._seen or f"{path}{os.sep}".startswith(self._ignored):
            return
        folder = os.path.dirname(path)
        self._counts[folder] += 1
        use = (folder if self._counts[folder] > _MOST_IN_FOLDER else path), writes
        if use not in self._seen:
            self._seen.add(use)
            self.new.append(use)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (watch := Watch._active) is None:
        return
    try:
        if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
            path = os.path.abspath(os.fsdecode(arguments[event == "os.rename"]))
            watch.note(path, event == "os.rename" or (event == "open" and bool(arguments[2] & _WRITING)))
    except (TypeError, ValueError, OSError):  # a descriptor in place of a path; an error here would fail the caller
        pass
