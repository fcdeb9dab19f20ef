import numpy as np
import pytest

import hyperasha as ha
from tests.support.problems import HillClimber, final_loss, found, healthy


@pytest.mark.parametrize(
    ("x0", "side", "bound"),
    [
        (ha.Float(0.6, 1), "lower", 0.6),
        (ha.Float(0.01, 0.2, log=True), "upper", 0.2),
        (ha.Int(1, 5), "lower", 1),
        (ha.Float(-1, 0.2, step=0.25), "upper", 0),
        ([0.6, 0.8, 1.0], "lower", 0.6),
    ],
)
def test_a_range_that_cuts_off_the_optimum_is_named(x0, side, bound):
    result = healthy(space={"x0": x0, "x1": 0.6}, budget=2000, noise=0.001)
    (finding,) = found(result, "winner_at_edge")
    (edge,) = finding.evidence["edges"]
    assert (edge["parameter"], edge["side"], edge["bound"]) == ("x0", side, bound)


def test_an_optimum_inside_its_ranges_is_at_no_edge():
    assert not found(healthy(dimensions=2), "winner_at_edge")


def named(result):
    return [finding.evidence["edges"][0]["parameter"] for finding in found(result, "winner_at_edge")]


def winner_has_an_edge(result):
    return any(abs(value - 0.5) > 0.45 for value in result.best.config.values())


def test_a_parameter_that_does_not_matter_is_not_named_wherever_the_winner_has_it():
    result = healthy(dimensions=60)
    assert winner_has_an_edge(result)
    assert not named(result)


@pytest.mark.parametrize("sampler", [HillClimber(), "model"])
def test_a_converged_sampler_does_not_make_idle_parameters_look_cut_off(sampler):
    results = [healthy(sampler=sampler, dimensions=10, seed=seed) for seed in range(12)]
    assert sum(map(winner_has_an_edge, results)) >= 6
    assert sum(bool(named(result)) for result in results) <= 1


def test_a_converged_sampler_still_shows_an_optimum_beyond_the_edge():
    assert named(healthy(lambda job, curve, progress: curve - job.config["x2"], sampler=HillClimber())) == ["x2"]


@pytest.mark.parametrize("sampler", ["model", "random"])
def test_only_the_range_that_is_too_narrow_is_named_beside_two_idle_parameters(sampler):
    settings = {"space": {"x0": ha.Float(0.5, 1)}, "schedule": ha.Schedule(), "sampler": sampler}
    assert [named(healthy(seed=seed, **settings)) for seed in range(10)].count(["x0"]) >= 9


def test_a_value_that_only_trains_faster_is_not_taken_for_a_better_one():
    def shape(job, curve, progress):
        return curve + (progress < 0.3) * (job.config["x2"] - 2 * final_loss(job.config))

    assert not any(named(healthy(shape, seed=seed)) for seed in range(10))


def test_two_values_and_unordered_choices_have_no_edge():
    assert not found(healthy(dimensions=2, space={"x0": [0.4, 0.9], "act": ["a", "b", "c"]}), "winner_at_edge")


@pytest.mark.parametrize("seed", [3, 5])
def test_a_sharp_optimum_just_inside_a_range_is_at_no_edge(seed):
    def search(best):
        def cone(job, curve, progress):
            distance = np.hypot(job.config["x0"] - best, job.config["x1"] - 0.6)
            return curve - final_loss(job.config) + 1 - np.exp(-2 * distance)

        return healthy(cone, schedule=ha.Schedule(), sampler="model", budget=2000, seed=seed)

    assert not named(search(0.87))
    assert named(search(1.1)) == ["x0"]
