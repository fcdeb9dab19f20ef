"""The journal file: one JSON event per line, each with a checksum, only ever appended to."""

import gc
import json
import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from hyperasha.storage import paths
from hyperasha.storage.codec import Codec
from hyperasha.storage.events import FORMAT, Event, Reported, TrialStarted
from hyperasha.storage.migration import Format1
from hyperasha.system.files import lock, sync, sync_file

SYNC_SECONDS = 1.0

_ENDING = b',"crc":"%08x"}\n'
_ENDING_LENGTH = len(_ENDING % 0)
_encode = msgspec.json.Encoder().encode
# What a line with a right checksum raises, in the parser or in the state, if it makes no sense.
_NONSENSE = (msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class JournalError(ValueError):
    """A run folder's journal can't be read. Nothing in the folder was changed."""


class FolderInUse(RuntimeError):
    """Another search is writing to this run folder."""


def read(directory: Path, codec: Codec, apply: Callable[[Event], object]) -> tuple[int, int]:
    """Feed each event to `apply`. Return the journal's format, and its length without a torn last line."""
    path = directory / paths.JOURNAL
    format, length, parse = FORMAT, 0, None
    with path.open("rb") as file, collector_paused():
        for number, line in enumerate(file, 1):
            whole = line.endswith(b"\n")
            if _is_sound(line) or _is_sound(line.rstrip() + b"\n"):
                try:
                    if parse is None:
                        format, parse = _parser(line, directory)
                    event = parse(line)
                    if type(event) is TrialStarted:
                        event.config = dict(codec.decode(event.config))
                    elif type(event) is Reported and event.metrics:
                        event.metrics = dict(codec.decode(event.metrics))
                    apply(event)
                except JournalError:
                    raise
                except _NONSENSE as error:
                    raise JournalError(f"{path}, line {number}, is not a valid event: {error!r}") from error
            elif line.strip():
                if whole and (file.read(4096).strip() or number == 1):
                    raise JournalError(
                        f"{path}, line {number}, is damaged: its checksum doesn't match. Restore the file "
                        f"from a copy, or keep only its first {number - 1} lines to go on from there."
                    )
                break
            length += len(line)
            if not whole:  # a writer may be adding the rest of this line right now
                break
    return format, length


def _is_sound(line: bytes) -> bool:
    return line.endswith(_ENDING % zlib.crc32(line[:-_ENDING_LENGTH]))


def _parser(first_line: bytes, directory: Path) -> tuple[int, Callable[[bytes], Event]]:
    format = json.loads(first_line)["format"]
    if format > FORMAT:
        raise JournalError(f"{directory} has format {format}, and this hyperasha reads up to {FORMAT}: upgrade it")
    return format, Format1().parse if format == 1 else msgspec.json.Decoder(Event).decode


def _line(event: Event, codec: Codec) -> bytes:
    if type(event) is TrialStarted:
        event = msgspec.structs.replace(event, config=codec.encode(event.config))
    elif type(event) is Reported and event.metrics:
        event = msgspec.structs.replace(event, metrics=codec.encode(event.metrics))
    body = _encode(event)[:-1]
    return body + _ENDING % zlib.crc32(body)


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
    with (directory / paths.JOURNAL).open("rb") as file:
        return not lock(file.fileno(), shared=True)


def _locked(path: Path) -> IO[bytes]:
    """Open a journal as its one writer. Try for a moment, so that somebody who only asks `in_use` turns nobody away."""
    for _ in range(30):
        file = path.open("ab+", buffering=0)
        # A migration may have put another file in its place between the opening and the lock.
        if lock(file.fileno()) and os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
        file.close()
        time.sleep(0.01)
    raise FolderInUse(f"another search is running in {str(path.parent)!r}; wait for it or use another directory")


class Journal:
    """The one writer of a run folder.

    An event is handed to the operating system before `write` returns, so no death of the process
    loses it. A thread flushes to the disk each second, which bounds what a power cut can lose.
    """

    def __init__(self, directory: Path, codec: Codec) -> None:
        self._directory, self._codec = directory, codec
        path = directory / paths.JOURNAL
        if not path.exists() and any(any((directory / name).glob("*")) for name in (paths.CHECKPOINTS, paths.LOGS)):
            raise ValueError(
                f"directory {str(directory)!r} has checkpoints/ or logs/ of its own and is no run folder; "
                "choose an empty or new folder"
            )
        directory.mkdir(parents=True, exist_ok=True)
        self._file = _locked(path)
        self._failure: OSError | None = None
        self._dirty = False
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="hyperasha-journal", daemon=True)
        self._syncer.start()

    def cut(self, length: int) -> None:
        """Make the file end with a whole line. A torn one, past `length`, moves to a file beside it."""
        self._file.seek(length)
        if torn := self._file.read():
            with (self._directory / paths.TORN_LINES).open("ab") as kept:
                kept.write(torn + b"\n")
            self._file.truncate(length)
        self._file.seek(max(0, length - 1))
        if self._file.read(1) not in (b"", b"\n"):
            self._file.write(b"\n")

    def migrate(self) -> None:
        """Write the journal again in today's format. One rename swaps the two, so a kill leaves either, whole."""
        old, new = self._directory / paths.JOURNAL, self._directory / paths.JOURNAL_IN_MIGRATION
        codec = Codec()  # it knows no objects, and so passes each one's placeholder on as it is
        try:
            with new.open("wb") as file:
                read(self._directory, codec, lambda event: file.write(_line(event, codec)))
            new.chmod(old.stat().st_mode)
            sync(new)
            # Both stay locked until the swap is done, so that no other search gets in between.
            with self._file:
                self._file = _locked(new)
                new.replace(old)
            sync(self._directory)
        finally:
            new.unlink(missing_ok=True)

    def write(self, event: Event) -> None:
        """Append an event. After one failure every later write fails, so that the file never has a gap."""
        if self._failure:
            raise self._failure
        data = _line(event, self._codec)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            path = str(self._directory / paths.JOURNAL)
            self._failure = OSError(error.errno, f"can't write the journal: {error.strerror}", path)
            raise self._failure from None
        self._dirty = True

    def close(self) -> None:
        """Flush to the disk and release the folder."""
        self._closing.set()
        self._syncer.join()
        self._file.close()

    def _keep_synced(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(SYNC_SECONDS)
            if self._dirty:
                self._dirty = False
                try:
                    sync_file(self._file.fileno())
                except OSError as error:
                    self._failure = error
