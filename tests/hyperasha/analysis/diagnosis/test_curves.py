import numpy as np
import pytest

from tests.support.problems import final_loss, found, healthy


def rising(job, curve, progress):
    return -curve


@pytest.mark.parametrize(("shape", "wrong", "right"), [(None, "max", "min"), (rising, "min", "max")])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_wrong_mode_is_noticed(shape, wrong, right, noise):
    (finding,) = found(healthy(shape, mode=wrong, noise=noise), "curves_worsen")
    assert finding.setting == "mode"
    assert f"use mode={right!r}" in finding.advice
    assert not found(healthy(shape, mode=right, noise=noise), "curves_worsen")


def test_curves_of_pure_noise_go_nowhere():
    for seed in range(20):
        result = healthy(lambda job, curve, progress: curve, noise=100, seed=seed, steps=9, budget=60)
        assert not found(result, "curves_worsen") + found(result, "still_improving")


def test_late_overfitting_is_not_taken_for_the_wrong_mode():
    assert not found(healthy(lambda job, curve, progress: curve + progress**2), "curves_worsen")


@pytest.mark.parametrize("sign", [1, -1])
def test_leaders_that_have_not_levelled_off_ask_for_more_resource(sign):
    mode = "min" if sign == 1 else "max"
    (finding,) = found(
        healthy(lambda job, curve, progress: sign * (curve - 2 * progress), mode=mode), "still_improving"
    )
    assert finding.setting == "max_resource"
    assert finding.evidence["gain"] == pytest.approx(0.5, abs=0.05)
    assert not found(healthy(lambda job, curve, progress: sign * curve, mode=mode), "still_improving")


def test_the_tail_of_a_hyperbola_counts_as_level():
    assert not found(healthy(lambda job, curve, progress: final_loss(job.config) + 1 / progress), "still_improving")


def test_a_score_function_that_turns_the_values_around_is_no_wrong_mode():
    assert not found(healthy(mode="max", score=lambda values: -values[-1]), "curves_worsen")
    assert found(healthy(mode="max", score=lambda values: values[-1]), "curves_worsen")


def test_a_steep_start_does_not_hide_a_steady_tail():
    def steep(job, curve, progress):
        return curve + np.exp(-7 * progress)

    assert found(healthy(lambda job, curve, progress: steep(job, curve, progress) - progress / 2), "still_improving")
    assert not found(healthy(steep), "still_improving")
