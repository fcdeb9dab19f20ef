"""Regrets already measured: one file a tuner, one appended line a result.

The peers' results take hours and don't depend on hyperasha, so they are kept in the repository.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.search.peers import PEERS

FOLDER = Path(__file__).parents[1] / ".cache"
PEER_FOLDER = Path(__file__).parent / "peer-results"


class Key(NamedTuple):
    task: str
    workers: int
    budget: int
    repeat: int


def read(tuner: str) -> dict[Key, float]:
    path = _path(tuner)
    # What follows the last newline is a line that another process is still writing.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return {Key(*key): regret for *key, regret in map(json.loads, lines)}


def append(tuner: str, regrets: Mapping[Key, float]) -> None:
    _path(tuner).parent.mkdir(exist_ok=True)
    # One unbuffered write in append mode, so that the lines of several processes never mix.
    with _path(tuner).open("ab", buffering=0) as file:
        file.write(
            "".join(
                json.dumps([*key, round(regret, 4)], separators=(",", ":")) + "\n" for key, regret in regrets.items()
            ).encode()
        )


def _path(tuner: str) -> Path:
    return (PEER_FOLDER if tuner in PEERS else FOLDER) / f"{quote(tuner, safe='')}.jsonl"
