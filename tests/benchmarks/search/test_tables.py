import numpy as np
import pytest

from benchmarks.search.tables import TableTask


def test_a_new_point_gets_the_nearest_unused_row_by_rank(write_table):
    # By rank the rows lie at 1/6, 3/6 and 5/6, however skewed the values are.
    path = write_table([[1], [2], [1000]], np.arange(3.0).reshape(3, 1, 1))
    runs = TableTask("early", path).start(0)
    assert [runs.train({"x0": x})[0] for x in (0.55, 0.54, 0.53, 0.52)] == [1, 2, 0, 1]


def test_the_lookup_agrees_with_plain_distances(write_table):
    rng = np.random.default_rng(0)
    task = TableTask("early", write_table(rng.random((50, 4)), np.arange(50.0).reshape(50, 1, 1)))
    runs, free = task.start(0), set(range(50))
    while free:
        config = task.draw(rng)
        distances = np.linalg.norm(task.points - task.point(config), axis=1)
        nearest = min(free, key=distances.__getitem__)
        assert runs.train(config)[0] == nearest
        free.remove(nearest)


@pytest.mark.parametrize("repeat", range(5))
def test_a_repeated_point_gets_six_tuning_seeds_and_is_scored_on_the_other_four(write_table, repeat):
    runs = TableTask("noisy", write_table([[0]], 2.0 ** np.arange(10).reshape(1, 10, 1))).start(repeat)
    seen = [runs.train({"x0": 0.5})[0] for _ in range(12)]
    assert len(set(seen[:6])) == 6
    assert seen[6:] == seen[:6]
    assert runs.true_score({"x0": 0.5}) == (1023 - sum(seen[:6])) / 4


@pytest.mark.parametrize(("mode", "worst"), [("min", 9), ("max", 1)])
def test_nan_becomes_the_worst_value_unless_kept(write_table, mode, worst):
    path = write_table([[0], [1]], [[[9, np.nan]], [[5, 1]]], mode)
    assert TableTask("early", path).start(0).train({"x0": 0})[1] == worst
    kept = TableTask("early", path, keep_nan=True).start(0)
    assert np.isnan(kept.train({"x0": 0})[1])
    assert kept.true_score({"x0": 0}) == worst


def test_regret_is_capped_at_the_median_and_has_no_floor(write_table):
    task = TableTask("late", write_table([[0], [1], [2]], [[[0]], [[6]], [[10]]], "max"))
    assert [task.regret(score) for score in (11, 10, 8, 6, 0)] == [-0.25, 0, 0.5, 1, 1]
