import pytest

from brackets.ladder import Ladder, quota, rung_levels


@pytest.mark.parametrize(
    ("grace_period", "eta", "max_resource", "rungs"),
    [
        (5, 3, 45, (5, 15, 45)),
        (1, 3, 243, (1, 3, 9, 27, 81, 243)),
        (1, 10, 1000, (1, 10, 100, 1000)),
        (1, 5, 125, (1, 5, 25, 125)),
        (1, 3, 10, (1, 3, 9, 10)),
        (7, 3, 7, (7,)),
        (4, 1.5, 10, (4, 6, 9, 10)),
        (0.1, 3, 0.9, (0.1, 0.3, 0.9)),
        (1 / 9, 3, 1.0, (1 / 9, 1 / 3, 1.0)),
    ],
)
def test_rungs_are_powers_of_eta_below_max_resource_and_then_max_resource(grace_period, eta, max_resource, rungs):
    assert rung_levels(grace_period, eta, max_resource) == pytest.approx(rungs)


def test_whole_settings_give_whole_rungs_however_large():
    assert rung_levels(10**15 + 1, 3, 10**16) == (10**15 + 1, 3 * 10**15 + 3, 9 * 10**15 + 9, 10**16)


def test_an_eta_that_gives_thousands_of_rungs_is_refused():
    with pytest.raises(ValueError, match=r"reduction_factor=1\.0001"):
        rung_levels(1, 1.0001, 100)


def test_the_quota_survives_an_eta_that_floats_cannot_hold():
    assert [quota(n, 1.1) for n in (10, 11, 33, 55)] == [9, 10, 30, 50]


def test_a_trial_is_expected_to_pay_for_one_in_eta_of_each_further_stretch():
    assert Ladder((1, 3, 9), 3, 0).costs() == pytest.approx([1 + 2 / 3 + 6 / 9, 3 + 6 / 3, 9])
