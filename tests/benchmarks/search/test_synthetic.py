import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks.search.families import SYNTHETIC, load_family


@pytest.mark.parametrize("family", SYNTHETIC)
def test_the_optimum_has_no_regret_and_half_of_all_points_have_some_below_the_cap(family):
    for task in load_family("", family):
        choices = {name: min(cost, key=cost.get) for name, cost in getattr(task, "penalties", {}).items()}
        assert task.regret(task.true_score(task.optimum | choices)) == 0
        rng = np.random.default_rng(1)
        regrets = np.array([task.regret(task.true_score(task.draw(rng))) for _ in range(400)])
        assert 0.4 < np.mean(regrets < 1) < 0.6


@pytest.mark.parametrize(("family", "low", "high"), [("crossing", -1, 0.1), ("warm-up", -0.2, 0.2), ("wide", 0.7, 1)])
def test_the_third_step_says_as_much_about_the_last_as_the_family_intends(family, low, high):
    for task in load_family("", family):
        runs, rng = task.start(0), np.random.default_rng(0)
        curves = np.array([runs.train(task.draw(rng)) for _ in range(300)])
        assert low < spearmanr(curves[:, 2], curves[:, -1]).statistic < high
