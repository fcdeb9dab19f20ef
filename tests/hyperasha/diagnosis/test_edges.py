import pytest

import hyperasha as ha
from tests.support.problems import found, healthy, warned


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


def test_two_values_and_unordered_choices_have_no_edge():
    assert not found(healthy(dimensions=2, space={"x0": [0.4, 0.9], "act": ["a", "b", "c"]}), "winner_at_edge")
