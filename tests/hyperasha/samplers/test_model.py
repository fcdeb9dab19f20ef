import math

import numpy as np
import pytest
import scipy.stats

import hyperasha as ha
from hyperasha.models.gaussian_process import LEAST_NOISE, GaussianProcess
from hyperasha.samplers.features import Features
from hyperasha.samplers.training_set import TrainingSet, merits

STEPS = 9
CUBE = {name: ha.Float(0, 1) for name in "abcd"}


def search(space, curve, seed=0, workers=4, **settings):
    tuner = ha.Tuner(space, mode="min", max_resource=STEPS, seed=seed, **({"n_trials": 90} | settings))
    return ha.simulate(tuner, lambda job: curve(job.config), steps=STEPS, workers=workers).result


def bowl(config):
    return [sum((config[name] - 0.3) ** 2 for name in "abcd")] * STEPS


@pytest.mark.parametrize("workers", [1, 16])
def test_the_model_finds_a_better_winner_than_random_points(workers):
    model, random = (
        np.mean([search(CUBE, bowl, seed, workers, sampler=sampler).best.score for seed in range(4)])
        for sampler in ("model", "random")
    )
    assert model < random / 2


def test_it_learns_options_and_their_conditional_parameters():
    space = {"kind": list("pqrstu"), "x": ha.Float(0, 1, when={"kind": "s"}), "size": [64, 8, 32, 16], "fixed": 1}

    def curve(config):
        return [abs(config.get("x", 2) - 0.7) + abs(math.log2(config["size"]) - 4) / 10] * STEPS

    result = search(space, curve)
    assert np.mean([trial.config["kind"] == "s" for trial in result.trials[45:]]) > 0.4
    assert result.best.score < 0.05


def test_it_leaves_a_region_where_trials_fail():
    result = search(CUBE, lambda config: [math.nan] * STEPS if config["a"] > 0.4 else bowl(config), n_trials=120)
    assert np.mean([trial.status == "failed" for trial in result.trials[60:]]) < 0.4


def test_misleading_early_scores_do_not_lead_it_astray():
    def crossing(config):
        return [config["a"] if step >= 3 else 2 - config["a"] for step in range(1, STEPS + 1)]

    assert max(search(CUBE, crossing, seed).best.score for seed in range(4)) < 0.05


@pytest.mark.parametrize("value", [lambda config: 1.0, lambda config: 1e300 * config["a"] ** 40])
def test_flat_and_enormous_scores_give_distinct_valid_proposals(value):
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        result = search(CUBE, lambda config: [value(config)] * STEPS)
    assert len({tuple(trial.config.values()) for trial in result.trials}) == 90
    assert all(0 <= x <= 1 for trial in result.trials for x in trial.config.values())


def test_it_uses_up_a_constrained_finite_space_without_a_repeat():
    space = ha.Space({"i": ha.Int(1, 12), "j": scipy.stats.randint(0, 10)}, constraint=lambda c: c["i"] > c["j"])
    result = search(space, lambda config: [config["i"] - config["j"]] * STEPS, n_trials=500)
    assert sorted((t.config["i"], t.config["j"]) for t in result.trials) == [
        (i, j) for i in range(1, 13) for j in range(min(i, 10))
    ]


def test_absent_parameters_make_no_difference_to_the_features():
    space = ha.Space(
        {"on": [False, "yes"], "k": ha.Choice(["x", "y"], when={"on": "yes"}), "n": ha.Int(1, 3, when={"k": "x"})}
    )
    off_a, off_b, on_a, on_b = Features(space).of(
        np.array([[0.1, 0.1, 0.1], [0.2, 0.9, 0.9], [0.9, 0.1, 0.1], [0.9, 0.1, 0.9]])
    )
    assert (off_a == off_b).all()
    assert (on_a != on_b).sum() == 1


def test_the_last_of_a_higher_rung_still_outranks_those_left_far_behind():
    losses = [{1: float(i)} | ({3: float(i)} if i < 10 else {}) for i in range(30)]
    merit, depth = merits([*losses, None], {})
    assert merit[0] > merit[9] > merit[29]
    assert (depth[0], depth[29]) == (0, pytest.approx(math.log(3)))
    assert merit[30] < 0


def test_the_training_set_stays_bounded_and_keeps_the_best_and_the_newest():
    known = TrainingSet()
    observations = [ha.Observation(i, 1, float(i)) for i in range(1000)]
    known.read(ha.SearchView(ha.Space(CUBE), "min", STEPS, np.random.default_rng(0), observations=observations))
    trials = known.select(20)[0]
    assert {0, 999} <= set(trials)
    assert (len(trials), len(known.losses)) == (20, 80)


def test_the_gradient_is_that_of_the_log_posterior():
    rng = np.random.default_rng(0)
    features, depths, targets = rng.random((12, 3)), rng.random(12), rng.normal(size=12)
    process, gaps = GaussianProcess(np.array([0, 1, 1])), np.abs(depths[:, None] - depths)
    process._theta += rng.normal(size=5)

    def log_posterior(theta):
        *lengths, signal, noise, memory = np.exp(theta)
        r = math.sqrt(3) * np.linalg.norm((features[:, None] - features) / np.array(lengths)[[0, 1, 1]], axis=2)
        edges = np.outer(*[process.edginess(features)] * 2)
        kernel = (signal * (1 + r) * np.exp(-r) + edges) * np.exp(-gaps / memory) + (noise + LEAST_NOISE) * np.eye(12)
        prior = scipy.stats.norm(process._prior, process._prior_spread).logpdf(theta).sum()
        return scipy.stats.multivariate_normal(cov=kernel).logpdf(targets) + prior

    numeric = [(log_posterior(process._theta + h) - log_posterior(process._theta - h)) / 2e-5 for h in 1e-5 * np.eye(5)]
    assert process._gradient(features, gaps, targets) == pytest.approx(numeric, abs=1e-4)


def timed(seed, **limits):
    """Steps differ 20-fold in cost along `e`, which changes no score."""
    tuner = ha.Tuner(CUBE | {"e": ha.Float(0, 1)}, mode="min", max_resource=STEPS, seed=seed, **limits)
    return ha.simulate(tuner, lambda job: bowl(job.config), steps=STEPS, step_time=lambda job: 20 ** job.config["e"])


def test_under_a_timeout_it_prefers_cheap_configurations_and_keeps_the_workers_busy_to_the_end():
    runs = [timed(seed, timeout=500) for seed in range(3)]
    assert np.mean([trial.config["e"] for run in runs for trial in run.result.trials[30:]]) < 0.35
    assert all(run.busy_share > 0.85 and run.result.best.resource == STEPS for run in runs)


def test_a_timeout_that_is_only_a_safety_net_changes_no_proposal():
    with_net, without = (timed(0, n_trials=60, **net).result for net in ({"timeout": 1e5}, {}))
    assert [trial.config for trial in with_net.trials] == [trial.config for trial in without.trials]
