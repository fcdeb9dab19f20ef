import pytest

import hyperasha as ha
from tests.support.problems import HillClimber, found, healthy, warned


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
    (finding,) = [finding for finding in found(result, "winner_at_edge") if finding.severity == "warning"]
    (edge,) = finding.evidence["edges"]
    assert (edge["parameter"], edge["side"], edge["bound"]) == ("x0", side, bound)


def test_an_optimum_inside_its_ranges_is_at_no_edge():
    assert not found(healthy(dimensions=2), "winner_at_edge")


def test_a_parameter_that_does_not_matter_draws_no_warning_wherever_the_winner_has_it():
    result = healthy(dimensions=60)
    assert found(result, "winner_at_edge")
    assert "winner_at_edge" not in warned(result)


def test_a_converged_sampler_does_not_make_idle_parameters_look_cut_off():
    results = [healthy(sampler=HillClimber(), dimensions=6, seed=seed) for seed in range(12)]
    assert sum(bool(found(result, "winner_at_edge")) for result in results) >= 6
    assert sum("winner_at_edge" in warned(result) for result in results) <= 1


def test_a_converged_sampler_still_shows_an_optimum_beyond_the_edge():
    result = healthy(lambda job, curve, progress: curve - job.config["x2"], sampler=HillClimber())
    assert [
        f.evidence["edges"][0]["parameter"] for f in found(result, "winner_at_edge") if f.severity == "warning"
    ] == ["x2"]


def test_two_values_and_unordered_choices_have_no_edge():
    assert not found(healthy(dimensions=2, space={"x0": [0.4, 0.9], "act": ["a", "b", "c"]}), "winner_at_edge")
