"""Records the data that trials read, so that a resume can tell whether it has changed.

An input is a file or folder that the objective opens, or a file that its code names, since a library written in C
opens files unseen. What a trial writes, or what changes while the search runs, is an output from then on.
"""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from hyperasha.execution.pool import Used
from hyperasha.storage import paths
from hyperasha.storage.fingerprints import named_files
from hyperasha.storage.fingerprints.data import LARGEST_FILE
from hyperasha.storage.fingerprints.files import is_own
from hyperasha.storage.fingerprints.inputs import holds_project, input_digest
from hyperasha.tuning.tuner import Tuner

_MOST_INPUTS = 10_000
_CHECKED_AT_ONCE = 100
_CODE = (".py", ".pyc", ".ipynb", ".so")  # compared as code, or part of the environment
# A file that is named and never seen to be opened may be one that the script writes after the search.
_OUTPUT = re.compile(
    r"(?i)(?<![a-z])(?:best|checkpoint|ckpt|err|final|history|log|metric|model|out|output|plot|pred|prediction|report"
    r"|result|score|submission|summary|weight)s?(?![a-z])|\.(?:html|pdf|png)$"
)
_SYSTEM = ("/etc/", "/run/", "/usr/share/", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/var/lib/dpkg")


class Inputs:
    """Keeps the digests of a tuner's inputs up to date."""

    def __init__(self, tuner: Tuner, directory: Path, objective: object) -> None:
        self._tuner, self._directory = tuner, directory
        self._began = os.stat(
            directory / paths.JOURNAL if tuner.directory else directory
        ).st_mtime_ns  # by the file system's clock
        self._watched = {name: _stamp(name) for name, digest in tuner.inputs.items() if digest}
        self._written = set(map(str, (directory, *directory.parents)))
        self._bytes_left = LARGEST_FILE  # trials wait while we read, so further files are known by size and time
        self.note(Used([path for path in named_files(objective) if not _OUTPUT.search(os.path.basename(path))], []))

    def note(self, used: Used) -> None:
        """Take note of what a trial has opened."""
        written = {str(place) for path in map(Path, used.written) for place in (path, *path.parents)} - self._written
        self._written |= written
        self._drop(name for name in map(_name, written) if name in self._watched)
        new = [path for path in used.read if _name(path) not in self._tuner.inputs and self._is_data(path)]
        room = max(0, _MOST_INPUTS - len(self._watched))
        self._tuner.note_inputs({_name(path): self._digest(path) for path in new[:room]})

    def check(self, everything: bool = False) -> None:
        """Look at some of the inputs, in turn, and drop those that have changed."""
        names = list(islice(self._watched, None if everything else _CHECKED_AT_ONCE))
        self._watched |= {name: self._watched.pop(name) for name in names}
        self._drop(name for name in names if _stamp(name) not in (None, self._watched[name]))

    def _drop(self, names: Iterable[str]) -> None:
        outputs = dict.fromkeys(names, "")
        for name in outputs:
            del self._watched[name]
        self._tuner.note_inputs(outputs)

    def _is_data(self, path: str) -> bool:
        if path in self._written or path.endswith(_CODE) or path.startswith(_SYSTEM) or not path.isprintable():
            return False
        # Hidden folders hold the settings of tools, such as .git and .config, unless the project itself is in one.
        is_hidden = any(place.name[:1] == "." and not holds_project(place) for place in Path(path, "_").parents)
        is_plain = os.path.isfile(path) or (os.path.isdir(path) and not holds_project(path))
        return is_plain and not is_hidden and is_own(path + os.sep) and not Path(path).is_relative_to(self._directory)

    def _digest(self, path: str) -> str:
        stamp = _stamp(path)
        if stamp is None or stamp[2] > self._began:
            return ""
        self._watched[_name(path)] = stamp
        by_content = stamp[0] <= self._bytes_left
        self._bytes_left -= stamp[0] * by_content
        return input_digest(path, by_content)


def _name(path: str) -> str:
    """Within the working folder a path is relative, so that the project can move."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
