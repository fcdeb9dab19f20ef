"""What `hyperasha add` and `hyperasha stop` leave in a run folder, until the search has journalled it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from hyperasha.storage import paths
from hyperasha.storage.events import Steered


def leave(directory: Path, request: Steered) -> Path:
    """Write a request under a name that sorts by time."""
    path = directory / paths.REQUESTS / f"{time.time_ns()}-{os.urandom(3).hex()}.json"
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".partial").write_bytes(msgspec.json.encode(request))
    return path.with_suffix(".partial").rename(path)


def take(directory: Path) -> Iterator[Steered]:
    """Each waiting request, which is deleted once the caller has dealt with it."""
    for path in sorted((directory / paths.REQUESTS).glob("*.json")):
        try:
            request = msgspec.json.decode(path.read_bytes(), type=Steered)
        except (OSError, msgspec.MsgspecError):  # it is not ours
            continue
        yield msgspec.structs.replace(request, name=path.stem)
        with contextlib.suppress(OSError):
            path.unlink()
