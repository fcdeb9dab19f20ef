import json

import numpy as np
import pytest

from benchmarks.search import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")
    monkeypatch.setattr(cache, "PEER_FOLDER", tmp_path / "cache")


@pytest.fixture
def write_table(tmp_path):
    def write(params, curves, mode="min", family="early"):
        path = tmp_path / family / "table.npz"
        path.parent.mkdir(exist_ok=True)
        np.savez(path, params=params, curves=curves, meta=json.dumps({"mode": mode}))
        return path

    return write
