import numpy as np
import pytest

from benchmarks.search import runs
from benchmarks.search.families import load_family
from benchmarks.search.tables import TableTask


@pytest.mark.parametrize("resumable", [True, False])
def test_hyperasha_beats_the_median_and_a_repeat_repeats(resumable):
    task = load_family("", "conditional")[0]
    first, second = (runs.run_hyperasha(task, 0, 8, resumable=resumable) for _ in range(2))
    assert first == second < 1


def test_a_retrained_pick_is_scored_on_its_own_row(write_table):
    levels = np.arange(5.0)
    curves = levels[:, None, None] + np.zeros((5, 10, 3))
    task = TableTask("noisy", write_table(levels[:, None], curves))
    assert runs.run_hyperasha(task, 0, 30) == 0


def test_results_are_not_reused_after_the_deciding_source_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "ROOT", tmp_path)
    name = runs.cache_name.__wrapped__
    before = name("hyperasha")
    (tmp_path / "brackets").mkdir()
    (tmp_path / "brackets" / "rung.py").write_text("ETA = 4")
    assert name("hyperasha") != before
    assert name("random") == "random"
