"""Reading run folders of format 1."""

import json
from pathlib import Path
from typing import Any

import msgspec

from hyperasha.storage import checkpoints
from hyperasha.storage.codec import Codec, valid_unicode
from hyperasha.storage.events import FORMAT, Event


class Format1:
    """Turns the lines of one journal of format 1 into today's events, in order."""

    def __init__(self) -> None:
        self._sign = 1
        self._clocks: dict[int, float] = {}  # by run: the time of its latest report, or of the start of its job
        self._codec = Codec()

    def parse(self, line: bytes) -> Event:
        """The event that a line stands for."""
        event: Event = msgspec.convert(self._translated(json.loads(line)), Event)
        return event

    def _translated(self, old: dict[str, Any]) -> dict[str, Any]:
        if "trial" in old:
            old["run"] = old["trial"]
        for name in old.keys() & {"space", "score", "config", "metrics"}:
            old[name] = self._codec.encode(
                self._codec.decode(old[name])
            )  # it held text that is not valid Unicode as is
        match old["event"]:
            case "search":
                self._sign = 1 if old["mode"] == "min" else -1
                return old | {"format": FORMAT}
            case "brackets":
                return old | {"resumable": bool(old["resumable"]), "settled": bool(old["first_report"])}
            case "trial" | "resume":
                self._clocks[old["run"]] = old["time"]
                return old | {"event": "run", "trial": old["finalist"]} if "finalist" in old else old
            case "report":
                seconds, self._clocks[old["run"]] = old["time"] - self._clocks[old["run"]], old["time"]
                return old | {"seconds": round(seconds, 4), "outcome": self._outcome(old) if "status" in old else None}
            case "decisions":
                return old | {"outcomes": [self._outcome(change) for change in old["trials"]]}
            case "finalists":
                return old | {"fresh": True, "pooled": False}
        return old

    def _outcome(self, old: dict[str, Any]) -> dict[str, Any]:
        run, score, failure = old["trial"], old["score"], old.get("failure")
        return {
            "run": run,
            "status": old["status"],
            "score": score,
            "key": None if score is None else self._sign * score,
            "judgments": [
                (run, j["rung"], j["resource"], j["score"], j["verdict"], self._sign * j["score"])
                for j in old.get("rungs", ())
            ],
            "start": old.get("start", 0),
            "failure": failure and {name: valid_unicode(text) for name, text in failure.items()},
            "trained_to": old["resource"] if failure else 0,
        }


def unindexed_checkpoints(directory: Path, run: int) -> list[tuple[float, Path]]:
    """A run's checkpoints in a folder of format 1, which had no index: its folders whose names are numbers."""
    found = ((checkpoints.resource_in(path.name), path) for path in checkpoints.folder(directory, run).glob("*"))
    return sorted((resource, path) for resource, path in found if resource is not None and path.is_dir())
