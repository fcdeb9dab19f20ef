import pytest

from benchmarks.search.cache import Key
from benchmarks.search.families import CORE
from benchmarks.search.summary import MEAN, Summary
from benchmarks.search.targets import Target

TASKS = {family: [family] for family in CORE} | {"noisy": ["noisy", "other"]}


def results(level, budget=40):
    """Two repeats a task, 0.1 either side of `level`: a standard error of 0.1."""
    tasks = [*CORE, "other"]
    return {Key(task, 4, budget, r): level + 0.2 * r - 0.1 for task in tasks for r in (0, 1)}


def test_families_weigh_equally_however_many_tasks_they_have():
    regrets = results(0.2) | {Key("other", 4, 40, 0): 0.9, Key("other", 4, 40, 1): 1.1}
    summary = Summary({"random": regrets}, TASKS)
    assert str(summary.regret("random", "noisy", 4, 40)) == "0.600 ± 0.071"
    assert str(summary.regret("random", MEAN, 4, 40)) == "0.300 ± 0.047"


def test_a_family_with_missing_tasks_is_marked():
    regrets = {key: regret for key, regret in results(0.2).items() if key.task != "other"}
    table = Summary({"random": regrets}, TASKS).table(["late", "noisy"], 4, 40)
    assert "| random | 0.200 ± 0.100 | 0.200 ± 0.100† |" in table


@pytest.mark.parametrize(
    ("ours", "errors", "verdict"),
    [(0.19, 0, "met"), (0.21, 0, "MISSED"), (0.45, 2, "met"), (0.5, 2, "MISSED")],
)
def test_a_target_is_checked_against_the_best_peer(ours, errors, verdict):
    summary = Summary({"hyperasha": results(ours, 20), "random": results(0.6), "syne-asha": results(0.2)}, TASKS)
    assert Target("", 20, 40, family="late", errors=errors).check(summary).startswith(f"{verdict}, on 2 of 30")
    assert Target("", 20, 40, workers=1).check(summary).startswith("not measured")
