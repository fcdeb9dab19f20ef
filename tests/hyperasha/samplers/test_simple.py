from itertools import product

import pytest

import hyperasha as ha
from tests.support.searches import make, play


def test_the_grid_runs_through_every_configuration_in_order():
    tuner = make({"a": ["x", "y"], "b": ha.Float(0, 0.2, step=0.1)}, sampler="grid")
    assert [tuple(job.config.values()) for job in iter(tuner.ask, None)] == list(product("xy", [0, 0.1, 0.2]))


def test_a_huge_grid_starts_at_once():
    assert make({"a": ha.Int(0, 10**12), "b": ha.Int(0, 10**12)}, sampler="grid").ask().config == {"a": 0, "b": 0}


def test_sobol_puts_one_of_64_points_in_each_cell_of_a_square():
    tuner = make({"a": ha.Float(0, 8), "b": ha.Float(0, 8)}, sampler="sobol", n_trials=64)
    assert len({(int(job.config["a"]), int(job.config["b"])) for job in iter(tuner.ask, None)}) == 64


def test_random_points_are_uniform_and_unrelated_from_one_trial_to_the_next():
    from scipy import stats

    xs = [job.config["x"] for job in iter(make(n_trials=2000).ask, None)]
    assert stats.kstest(xs, "uniform").pvalue > 0.01
    assert stats.pearsonr(xs[1:], xs[:-1]).pvalue > 0.01


@pytest.mark.parametrize("sampler", ["random", "sobol", "grid"])
def test_a_resumed_sampler_goes_on_with_its_sequence(sampler, tmp_path):
    def configs(n_trials, directory):
        with make({"x": ha.Int(1, 500)}, sampler=sampler, n_trials=n_trials, directory=directory) as tuner:
            return [trial.config for trial in play(tuner).result.trials]

    configs(70, tmp_path)
    assert configs(100, tmp_path) == configs(100, None)
