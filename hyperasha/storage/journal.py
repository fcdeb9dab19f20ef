"""The journal file: one JSON event a line, each with a checksum, only ever appended to."""

import gc
import json
import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any

from hyperasha.system.files import lock

FILE_NAME = "journal.jsonl"
SYNC_SECONDS = 1.0

Event = dict[str, Any]

_SUFFIX = b',"crc":"%08x"}'
_SUFFIX_LENGTH = len(_SUFFIX % 0)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_body, _ending = itemgetter(slice(-_SUFFIX_LENGTH - 1)), itemgetter(slice(-_SUFFIX_LENGTH - 1, None))
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class JournalError(ValueError):
    """A run folder's journal can't be read. Nothing in the folder was changed."""


class FolderInUse(RuntimeError):
    """Another search is writing to this run folder."""


def read(directory: Path, apply: Callable[[Event], None]) -> int:
    """Feed each event to `apply`, and return the length of the file without a torn last line."""
    path = directory / FILE_NAME
    length = number = 0
    with path.open("rb") as file, collector_paused():
        try:
            while lines := file.readlines(2**16):
                if events := _sound_events(lines):
                    for event in events:
                        number += 1
                        apply(event)
                    length += sum(map(len, lines))
                    continue
                for line in lines:
                    number, text, whole = number + 1, line.rstrip(), line.endswith(b"\n")
                    if _sound([text + b"\n"]):
                        apply(json.loads(text))
                    elif text:
                        file.seek(length + len(line))
                        # Without a newline, a writer may be adding the rest of this line right now.
                        if whole and (file.read(4096).strip() or number == 1):
                            raise JournalError(
                                f"{path}, line {number}, is damaged: its checksum doesn't match. Restore the file "
                                f"from a copy, or keep only its first {number - 1} lines to go on from there."
                            )
                        return length
                    length += len(line)
                    if not whole:
                        return length
        except JournalError:
            raise
        except _NONSENSE as error:
            raise JournalError(f"{path}, line {number}, is not a valid event: {error!r}") from error
    return length


def _sound(lines: list[bytes]) -> bool:
    """Whether every line ends with its checksum and a newline."""
    checksums = tuple(map(zlib.crc32, map(_body, lines)))
    return b"".join(map(_ending, lines)) == (_SUFFIX + b"\n") * len(lines) % checksums


def _sound_events(lines: list[bytes]) -> list[Event]:
    """Check and parse many lines at once, which is twice as fast. If any needs a closer look, give none."""
    try:
        events = json.loads(b"[%b]" % b",".join(lines)) if _sound(lines) else []
    except _NONSENSE:
        return []
    return events if len(events) == len(lines) else []


@contextmanager
def collector_paused() -> Iterator[None]:
    """For building millions of objects that all stay: the cycle collector would scan them over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_use(directory: Path) -> bool:
    """Whether a search is writing to this run folder right now."""
    with (directory / FILE_NAME).open("rb") as file:
        return not lock(file.fileno(), shared=True)


def _lock_for_writing(fd: int) -> bool:
    """Try for a moment, so that somebody who only asks `in_use` can't turn a search away."""
    for _ in range(30):
        if lock(fd):
            return True
        time.sleep(0.01)
    return False


class Journal:
    """The one writer of a run folder.

    An event is handed to the operating system before `write` returns, so no death of the process
    loses it. A thread flushes to the disk each second, which bounds what a power cut can lose.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        path = directory / FILE_NAME
        if not path.exists() and any(any((directory / name).glob("*")) for name in ("checkpoints", "logs")):
            raise ValueError(
                f"directory {str(directory)!r} has checkpoints/ or logs/ of its own and is no run folder; "
                "choose an empty or new folder"
            )
        directory.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab+", buffering=0)
        if not _lock_for_writing(self._file.fileno()):
            self._file.close()
            raise FolderInUse(f"another search is running in {str(directory)!r}; wait for it or use another directory")
        self._failure: OSError | None = None
        self._dirty = False
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="hyperasha-journal", daemon=True)
        self._syncer.start()

    def cut(self, length: int) -> None:
        """Make the file end with a whole line. A torn one, past `length`, moves to a file beside it."""
        self._file.seek(length)
        if torn := self._file.read():
            with (self.directory / "journal.torn").open("ab") as kept:
                kept.write(torn + b"\n")
            self._file.truncate(length)
        self._file.seek(max(0, length - 1))
        if self._file.read(1) not in (b"", b"\n"):
            self._file.write(b"\n")

    def write(self, *events: Event) -> None:
        """Append events. After one failure every later write fails, so that the file never has a gap."""
        if self._failure:
            raise self._failure
        bodies = [_encode(event).encode()[:-1] for event in events]
        data = b"".join([body + _SUFFIX % zlib.crc32(body) + b"\n" for body in bodies])
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._failure = OSError(error.errno, f"can't write the journal: {error.strerror}", self._file.name)
            raise self._failure from None
        self._dirty = True

    def close(self) -> None:
        """Flush to the disk and release the folder."""
        self._closing.set()
        self._syncer.join()
        self._file.close()

    def _keep_synced(self) -> None:
        while True:
            closing = self._closing.wait(SYNC_SECONDS)
            if self._dirty:
                self._dirty = False
                try:
                    os.fsync(self._file.fileno())
                except OSError as error:
                    self._failure = error
            if closing:
                return
