"""A checkpoint as one file, for its way between the driver and a relay."""

import tarfile
from pathlib import Path
from typing import IO

from hyperasha.storage import checkpoints


def pack(folder: Path, file: IO[bytes]) -> None:
    """Write a checkpoint into an empty file, and rewind it."""
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(folder, ".")
    file.seek(0)


def unpack(file: IO[bytes], directory: Path, trial: int, resource: float) -> Path:
    """Store what `pack` wrote as a trial's checkpoint at `resource`, and return its folder."""

    def extract(folder: Path) -> None:
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r:") as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # new in Python 3.11.4
            archive.extractall(folder)

    try:
        return checkpoints.write(directory, trial, resource, extract)
    except checkpoints.DiskFull as error:  # which is no Exception, so that it passes through an objective
        raise OSError(str(error)) from error
