"""The copy of the search file in a run folder. Only `run DIR` and `retrain DIR` run what it names."""

import json
import os
import tempfile
from pathlib import Path

from hyperasha.cli import commands
from hyperasha.cli.searchfile import TRAINING, SearchFile
from hyperasha.cli.tables import Table
from hyperasha.storage import paths
from hyperasha.system import files

_FORMAT = 2  # version 0.1 wrote none


def store(search: SearchFile, directory: Path) -> None:
    """Record how the search in `directory` was started. Only its owner can read that, since [env] may hold secrets."""
    record = {
        "format": _FORMAT,
        "places": [os.path.relpath(search.path, directory), str(search.path)],
        "text": search.text,
        "overrides": search.overrides,
        "baseline": search.baseline,
    }
    descriptor, partial = tempfile.mkstemp(dir=directory, prefix=f"{paths.SEARCH_FILE}.")
    try:
        with open(descriptor, "w") as file:
            file.write(json.dumps(record, indent=2) + "\n")
        files.sync(partial)
        os.replace(partial, directory / paths.SEARCH_FILE)
    finally:
        Path(partial).unlink(missing_ok=True)


def recall(directory: Path) -> SearchFile | None:
    """The search file as it was at the latest `run`, or None if Python started this search."""
    path = directory / paths.SEARCH_FILE
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        # The project may have moved with its runs, or the run folder alone.
        places = [(directory / place).resolve() for place in record["places"]]
        place = next((place for place in places if place.exists()), places[-1])
        search = SearchFile(place, str(record["text"]), dict(record["overrides"]), bool(record["baseline"]))
    except (ValueError, LookupError, TypeError) as error:
        problem = f"{type(error).__name__}: {error}"  # the repr of some errors holds the whole file
        raise ValueError(f"{path} is damaged ({problem}); delete it, and name the search file instead") from None
    search.is_old = "format" not in record
    if search.is_old and "command" in search.keys:
        # It didn't have to say how false is passed, and must go on as it began.
        search.overrides["booleans"] = commands.booleans(search.keys)
    return search


def changed_without_fingerprints(search: SearchFile, directory: Path) -> list[str]:
    """The keys that train differently than before, in a folder of version 0.1, whose journal can't tell."""
    earlier = recall(directory)
    if earlier is None or not earlier.is_old:
        return []
    before, now = _training(earlier.keys), _training(search.keys)
    return [name for name in before | now if before.get(name) != now.get(name)]


def _training(keys: Table) -> Table:
    training = {key: keys[key] for key in TRAINING if key in keys and key != "env"}
    env = {f"env.{name}": value for name, value in keys.get("env", {}).items()}
    return training | env | {"booleans": commands.booleans(keys)}
