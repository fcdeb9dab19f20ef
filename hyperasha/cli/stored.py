"""The copy of the search file in a run folder. Only `run DIR` and `retrain DIR` run what it names."""

import json
import os
from pathlib import Path

from hyperasha.cli.searchfile import SearchFile
from hyperasha.system import files

FILE_NAME = "search-file.json"


def store(search: SearchFile, directory: Path) -> None:
    """Record how the search in `directory` was started."""
    places = [os.path.relpath(search.path, directory), str(search.path)]
    record = {"places": places, "text": search.text, "overrides": search.overrides, "baseline": search.baseline}
    partial = directory / f"{FILE_NAME}.partial"
    partial.write_text(json.dumps(record, indent=2) + "\n")
    files.sync(partial)
    partial.replace(directory / FILE_NAME)


def recall(directory: Path) -> SearchFile | None:
    """The search file as it was at the latest `run`, or None if Python started this search."""
    path = directory / FILE_NAME
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        # The project may have moved with its runs, or the run folder alone.
        places = [(directory / place).resolve() for place in record["places"]]
        place = next((place for place in places if place.exists()), places[-1])
        return SearchFile(place, str(record["text"]), dict(record["overrides"]), bool(record["baseline"]))
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}); delete it, and name the search file instead") from None
