"""Checkpoints on disk: ``<run folder>/checkpoints/<trial id>/<resource>/``.

A folder gets its numeric name only once it is whole, and loses it before it is deleted, so the
disk alone says what can be resumed.
"""

import errno
import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from hyperasha.system import files

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFull(BaseException):
    """A checkpoint did not fit. That is no fault of the trial, so it ends the search instead."""


def folder(directory: Path, trial: int) -> Path:
    """Return the folder that holds a trial's checkpoints."""
    return Path(directory, "checkpoints", str(trial))


def exist(directory: Path, trial: int) -> bool:
    """Tell whether a trial has a checkpoint folder. It is asked around every job, so it builds no `Path`."""
    return os.access(f"{directory}/checkpoints/{trial}", os.F_OK)


def trials(directory: Path) -> set[int]:
    """Return the trials that have a checkpoint folder."""
    return {int(name) for name in _names(directory / "checkpoints") if name.isdecimal()}


def latest(directory: Path, trial: int, at_most: float = float("inf")) -> tuple[float, Path] | None:
    """Return the resource and folder of a trial's newest whole checkpoint, or None."""
    return max((found for found in _whole(directory, trial) if found[0] <= at_most), default=None)


def write(directory: Path, trial: int, resource: float, save: Callable[[Path], object]) -> Path:
    """Have `save` fill a folder, force it onto the disk, and only then give it its name."""
    home = folder(directory, trial)
    partial, final = home / "partial", home / str(resource)
    try:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        save(partial)
        for path in [*partial.rglob("*"), partial]:
            if not path.is_symlink():
                files.sync(path)
        if final.exists():
            _delete(final)
        partial.rename(final)
        files.sync(home)
        return final
    except Exception as error:
        # Some writers, torch.save among them, hide the error number.
        if getattr(error, "errno", None) in _NO_ROOM or disk_is_full(directory):
            raise DiskFull(f"no room for a checkpoint in {home}: {error}") from error
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def disk_is_full(directory: Path) -> bool:
    """Tell whether the run folder's disk has less than a megabyte left."""
    return shutil.disk_usage(directory).free < 2**20


def prune(directory: Path, trial: int, keep: Collection[Path | None] = ()) -> None:
    """Delete a trial's checkpoints, except those in `keep`."""
    for _, path in _whole(directory, trial):
        if path not in keep:
            _delete(path)
    if not any(keep):
        shutil.rmtree(folder(directory, trial), ignore_errors=True)


def _whole(directory: Path, trial: int) -> list[tuple[float, Path]]:
    home = folder(directory, trial)
    found = []
    for name in _names(home):
        try:
            found.append((int(name) if name.isdecimal() else float(name), home / name))
        except ValueError:
            continue
    return found


def _names(path: Path) -> list[str]:
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []


def _delete(checkpoint: Path) -> None:
    doomed = checkpoint.with_name("deleted")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(checkpoint.rename(doomed), ignore_errors=True)
