"""`Result.importances`, on seeded searches whose true shares are known."""

import math

import numpy as np
import pytest
import scipy.stats

import hyperasha as ha

STEPS = 9
FADING = np.linspace(1, 0, STEPS) ** 3
SPACE = {name: ha.Float(0, 1) for name in ("idle", "b", "a")}
SHARES = {"a": 0.8, "b": 0.2, "idle": 0}


def bowl(config):
    return 4 * (config["a"] - 0.3) ** 2 + 2 * (config["b"] - 0.7) ** 2


def search(final=bowl, handicap=lambda config: 1, space=SPACE, noise=0.02, **settings):
    def curve(job):
        errors = noise * np.random.default_rng(job.seed).normal(size=STEPS)
        return final(job.config) + handicap(job.config) * FADING + errors

    settings = {"mode": "min", "n_trials": 80, "sampler": "random", "seed": 0} | settings
    with ha.Tuner(space, max_resource=STEPS, **settings) as tuner:
        return ha.simulate(tuner, curve, steps=STEPS).result


def about(shares, within=0.06):
    return pytest.approx(shares, abs=within)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_search_gets_its_shares_largest_first(seed):
    shares = search(n_trials=40, sampler="model", seed=seed).importances()
    assert list(shares) == ["a", "b", "idle"]
    assert sum(shares.values()) == pytest.approx(1)
    assert shares == about(SHARES, 0.1)
    assert shares["idle"] < 0.01


def test_shares_are_of_the_whole_space_when_the_sampler_has_converged():
    result = search(n_trials=250, sampler="model")
    assert np.median([abs(trial.config["a"] - 0.3) for trial in result.trials]) < 0.15  # even draws give 0.25
    assert result.importances() == about(SHARES)


def test_a_large_search_is_read_from_a_sample():
    assert search(n_trials=1500).importances() == about(SHARES)


@pytest.mark.parametrize("scale", [-1, 1e-9, 1e9])
def test_the_mode_and_the_unit_of_the_score_do_not_matter(scale):
    result = search(lambda c: scale * bowl(c), lambda c: scale, noise=0, mode="min" if scale > 0 else "max")
    assert result.importances() == about(SHARES)


def test_an_interaction_counts_for_both_parameters():
    result = search(lambda c: 4 * (c["a"] - 0.5) * (c["b"] - 0.5))
    assert result.importances() == about({"a": 0.5, "b": 0.5, "idle": 0})


@pytest.mark.parametrize(
    "handicap",
    [lambda c: 4 * c["idle"], lambda c: 4 * bowl(c), lambda c: 9 - 4 * bowl(c) + c["idle"]],
    ids=["an effect that passes", "gaps that shrink", "late bloomers"],
)
def test_what_holds_only_early_does_not_count(handicap):
    shares = search(handicap=handicap, n_trials=200).importances()
    assert shares == about(SHARES, 0.1)
    assert shares["idle"] < 0.02


@pytest.mark.parametrize("options", [["adam", "sgd"], [0, 1], [None, (1, 2)]])
def test_a_conditional_parameter_counts_where_it_is_present(options, tmp_path):
    space = {"kind": options, "child": ha.Float(0, 1, when={"kind": [options[1]]}), "a": ha.Float(0, 1)}
    search(lambda c: c["a"] + 2 * (c.get("child", 0.5) - 0.5), space=space, directory=tmp_path)
    assert ha.load(tmp_path).importances() == about({"child": 2 / 3, "a": 1 / 3, "kind": 0})


def test_conditions_nest():
    space = {
        "kind": ["x", "y"],
        "layers": ha.Int(1, 2, when={"kind": "y"}),
        "child": ha.Float(0, 1, when={"layers": 2}),
        "a": ha.Float(0, 1),
    }
    result = search(lambda c: c["a"] + 2 * (c.get("child", 0.5) - 0.5), space=space)
    assert result.importances() == about({"child": 0.5, "a": 0.5, "kind": 0, "layers": 0})


@pytest.mark.parametrize("lr", [ha.Float(1e-4, 1, log=True), scipy.stats.loguniform(1e-4, 1)])
def test_each_kind_of_parameter_is_weighed_as_the_space_draws_it(lr):
    space = {"lr": lr, "depth": ha.Int(0, 2), "act": ["x", "y"], "fixed": 3}
    result = search(lambda c: math.log10(c["lr"]) + c["depth"] + 2 * (c["act"] == "x"), space=space)
    assert result.importances() == about({"lr": 4 / 9, "depth": 2 / 9, "act": 3 / 9})


def test_given_configurations_need_no_space():
    configs = [dict(zip(SPACE, row, strict=True)) for row in np.random.default_rng(0).random((80, 3)).tolist()]
    assert search(space={}, configs=configs).importances() == about(SHARES, 0.1)


def test_failed_trials_are_left_out():
    result = search(lambda c: math.nan if c["device"] == "bad" else bowl(c), space=SPACE | {"device": ["ok", "bad"]})
    assert result.failures
    assert result.importances() == about(SHARES | {"device": 0})


def test_a_run_that_diverged_does_not_decide_the_shares():
    wild = {"a": 0.3, "b": 0.7, "idle": 0.5}
    result = search(lambda c: 1e200 if c == wild else bowl(c), configs=[wild])
    assert list(result.importances()) == ["a", "b", "idle"]


def test_several_tasks_count_by_their_joint_score():
    assert search(across=ha.Across(["walk", "run"], seeds=2)).importances() == about(SHARES, 0.1)


def test_a_loaded_result_gives_the_same_shares_every_time(tmp_path):
    result = search(directory=tmp_path)
    assert ha.load(tmp_path).importances() == result.importances() == result.importances()


@pytest.mark.parametrize("n_trials", [1, 8])
def test_too_few_trials_are_told_how_many_are_needed(n_trials):
    with pytest.raises(ValueError, match=r"too few trials.*about 16 are needed"):
        search(n_trials=n_trials).importances()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_scores_that_no_parameter_explains_get_no_shares(noise):
    with pytest.raises(ValueError, match=r"explain no variation.*about \d+ are needed"):
        search(lambda c: 1, noise=noise).importances()
