"""Checkpoints on disk: ``<run folder>/checkpoints/<run id>/<resource>/``.

The run folder may be the user's own, and objectives write paths like these too. So an index beside them names
each folder that we made, and lists its files. Nothing else is ever resumed from or deleted.

A checkpoint counts while both its folder and its entry in the index exist. The folder gets its name only once it
is whole, and the entry loses its name before the files are deleted, so a kill at any moment leaves no torn one.
"""

import contextlib
import errno
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from hyperasha.storage import paths
from hyperasha.system.files import sync, sync_file

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PARTIAL = ".hyperasha-partial"
_DELETED = ".deleted"
_PROBE = 2**20  # bytes


class DiskFull(BaseException):
    """A write did not fit. That is no fault of the trial, so it ends the search instead."""


def folder(directory: Path, run: int) -> Path:
    """Return the folder that holds a run's checkpoints."""
    return Path(directory, paths.CHECKPOINTS, str(run))


def _index(directory: Path, run: int) -> Path:
    return Path(directory, paths.CHECKPOINT_INDEX, str(run))


def exist(directory: Path, run: int) -> bool:
    """Tell whether a run has saved anything. It is asked around every job, so it builds no `Path`."""
    return os.access(f"{directory}/{paths.CHECKPOINT_INDEX}/{run}", os.F_OK)


def trials(directory: Path) -> set[int]:
    """Return the runs that have saved anything."""
    return {int(name) for name in _names(directory / paths.CHECKPOINT_INDEX) if name.isdecimal()}


def resource_in(name: str) -> float | None:
    """The resource that a checkpoint's name stands for, if it is such a name."""
    name = name.rstrip("_")
    with contextlib.suppress(ValueError):
        if 0 <= (resource := int(name) if name.isdecimal() else float(name)) < math.inf:
            return resource
    return None


def listed(directory: Path, run: int) -> list[tuple[float, Path]]:
    """Return the resource and folder of each of a run's checkpoints, oldest first."""
    found = ((resource_in(name), folder(directory, run) / name) for name in _names(_index(directory, run)))
    return sorted((resource, path) for resource, path in found if resource is not None and path.is_dir())


def latest(directory: Path, run: int, at_most: float = math.inf) -> tuple[float, Path] | None:
    """Return the resource and folder of a run's newest checkpoint, or None."""
    return max((found for found in listed(directory, run) if found[0] <= at_most), default=None)


def write(directory: Path, run: int, resource: float, save: Callable[[Path], object]) -> Path:
    """Have `save` fill a folder, force it onto the disk, and only then give it its name."""
    home = folder(directory, run)
    partial, final = home / _PARTIAL, home / str(resource)
    try:
        _index(directory, run).mkdir(parents=True, exist_ok=True)  # first, so that a kill leaves nothing unknown
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        save(partial)
        for path in [*partial.rglob("*"), partial]:
            if not path.is_symlink():
                sync(path)
        for earlier, path in listed(directory, run):
            if earlier == resource:
                _delete(directory, run, path.name)
        while os.path.lexists(final):  # it is the user's
            final = final.with_name(f"{final.name}_")
        add_to_index(directory, run, final.name, partial)
        partial.rename(final)
        sync(home)
        return final
    except Exception as error:
        if says_no_room(error) or disk_is_full(partial if partial.exists() else directory):
            raise DiskFull(f"no room for a checkpoint in {home}: {error}") from error
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def add_to_index(directory: Path, run: int, name: str, contents: Path) -> None:
    """Record that the checkpoint `name` is ours, with the files that the folder `contents` holds now."""
    entry = _index(directory, run) / name
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.write_text(json.dumps([str(path.relative_to(contents)) for path in contents.rglob("*")]))
    sync(entry)
    sync(entry.parent)


def says_no_room(error: BaseException | None) -> bool:
    """Whether an error, or one that led to it, is that of a full disk or quota."""
    for _ in range(10):  # the chain can be a circle
        if error is None or getattr(error, "errno", None) in _NO_ROOM:
            break
        error = error.__cause__ or error.__context__
    return getattr(error, "errno", None) in _NO_ROOM


def disk_is_full(place: Path) -> bool:
    """Tell whether a folder has no room for another megabyte.

    Some writers, torch.save among them, hide the error number, and a quota doesn't show in the free space.
    So try it. A half-written checkpoint is tried at the end of its largest file, which also meets a limit on file size.
    """
    files = [path for path in place.rglob("*") if path.is_file()] if place.name == _PARTIAL else []
    size = max((path.stat().st_size for path in files), default=0)
    try:
        with tempfile.TemporaryFile(dir=place, buffering=0) as probe:
            probe.seek(size)
            data = os.urandom(_PROBE)  # zeros might be compressed away
            while data:
                data = data[probe.write(data) :]
            sync_file(probe.fileno())
    except OSError as error:
        return error.errno in _NO_ROOM
    return False


def prune(directory: Path, run: int, keep: Collection[Path | None] = ()) -> None:
    """Delete a run's checkpoints, except those in `keep`."""
    home, index = folder(directory, run), _index(directory, run)
    for name in _names(index):
        if home / name not in keep:
            _delete(directory, run, name)
    if not any(keep):
        shutil.rmtree(home / _PARTIAL, ignore_errors=True)
        for empty in home, index:
            with contextlib.suppress(OSError):
                empty.rmdir()


def _delete(directory: Path, run: int, name: str) -> None:
    name = name.removesuffix(_DELETED)  # a kill cut its deletion short
    checkpoint, entry = folder(directory, run) / name, _index(directory, run) / f"{name}{_DELETED}"
    with contextlib.suppress(FileNotFoundError):
        entry.with_name(name).replace(entry)
    with contextlib.suppress(ValueError):  # a kill tore the entry, before its folder had a name
        for path in [*(checkpoint / file for file in sorted(json.loads(entry.read_text()), reverse=True)), checkpoint]:
            with contextlib.suppress(OSError):  # it is gone, or it is a folder to which the user has added files
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    entry.unlink()


def _names(path: Path) -> list[str]:
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []
