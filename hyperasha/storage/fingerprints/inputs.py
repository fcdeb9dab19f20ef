"""The files and folders that the user's code takes its data from."""

import contextlib
import itertools
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from hyperasha.storage.fingerprints.data import BY_TIME, LARGEST_FILE, file_digest
from hyperasha.storage.fingerprints.syntax import digest

_MOST_NAMES = 1000
_MOST_FOLDERS = 20


def may_name_file(text: str) -> bool:
    """Whether a string could be a path, as opposed to prose or the bytes of a program."""
    return 0 < len(text) < 500 and text.isprintable()


def files_among(texts: Collection[str]) -> list[str]:
    """The existing files that these texts name, alone or within a folder that another one names."""
    names = [os.path.expanduser(text) for text in texts if may_name_file(text)][:_MOST_NAMES]
    folders = ["", *itertools.islice(filter(os.path.isdir, names), _MOST_FOLDERS)]
    files = [name for name in names if os.path.splitext(name)[1]]
    # An f-string such as f"{DATA}/train.h5" leaves the slash with the file's name.
    paths = {os.path.join(folder, name.lstrip("/") if folder else name) for folder in folders for name in files}
    return sorted({os.path.abspath(path) for path in paths if os.path.isfile(path)})


def input_digest(path: str, by_content: bool) -> str:
    """The digest of a file, or of the names and sizes in a folder. Empty if it can't be read."""
    if not os.path.isdir(path):
        return file_digest(path, LARGEST_FILE if by_content else -1)
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        shown = (entry for entry in entries if not entry.name.startswith((".", "__pycache__")))
        return digest(sorted((entry.name, entry.is_file() and entry.stat().st_size) for entry in shown))
    return ""


def changed_inputs(recorded: Mapping[str, str]) -> dict[str, str]:
    """The new digests of the inputs that have changed. One that is gone can't be read, so it spoils no score."""
    now = {path: input_digest(path, BY_TIME not in before) for path, before in recorded.items() if before}
    return {path: found for path, found in now.items() if found not in ("", recorded[path])}


def holds_project(folder: str | os.PathLike[str]) -> bool:
    """Whether the working folder or the script lies in this folder, so that its content changes all the time."""
    return any(Path(own).absolute().is_relative_to(Path(folder).absolute()) for own in ("", *sys.path[:1]))


def name_digest(path: os.PathLike[str]) -> str:
    """A digest of a path's last name, which moving the project leaves as it is. Empty if the path holds nothing.

    A path may as well be an output, which doesn't exist in the first call and does in the next.
    """
    place = Path(path).absolute()
    with contextlib.suppress(OSError):
        if not holds_project(place) and (any(place.iterdir()) if place.is_dir() else place.stat().st_size):
            return digest(place.name)
    return ""
