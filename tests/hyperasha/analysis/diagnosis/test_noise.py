import numpy as np
import pytest

import hyperasha as ha
from tests.support.problems import found, healthy


def duel(gap, seeds, seed=0):
    """Two configurations a known gap apart, each run with noise of 0.1 of its own."""

    def shape(job, curve, progress):
        return 0 * curve + gap * job.config["x0"] + 0.1 * np.random.default_rng([job.seed, job.trial]).normal()

    space = {"x0": [0, 1], "x1": 0}
    retrain, schedule = ha.Retrain(top=2, seeds=seeds, test_seeds=0), ha.Schedule(brackets=[1])
    return healthy(
        shape, space=space, dimensions=0, steps=1, budget=None, schedule=schedule, retrain=retrain, seed=seed
    )


def test_a_gap_far_above_the_noise_is_called_clear():
    result = duel(gap=1, seeds=30)
    (finding,) = found(result, "seed_noise")
    assert finding.evidence["noise"] == pytest.approx(0.1, rel=0.3)
    assert finding.evidence["gap"] == pytest.approx(1, abs=0.1)
    assert not found(result, "finalists_tied") + found(result, "single_seed")


def test_following_the_advice_for_a_close_call_mostly_settles_it():
    def follow(seed):
        seeds = 2
        while close := found(result := duel(0.1, seeds, seed), "finalists_tied"):
            if not (seeds := close[0].evidence["seeds_advised"]):
                return False
        return result.best.config["x0"] == 0 and seeds <= 40  # the true gap and noise ask for 18

    assert sum(map(follow, range(20))) >= 12


def test_two_seeds_support_no_more_than_trying_a_few_more():
    close = [finding for seed in range(10) for finding in found(duel(0.01, 2, seed), "finalists_tied")]
    assert {finding.evidence["seeds_advised"] for finding in close} == {5}
    assert "seeds=5)" in close[0].advice


def test_a_gap_that_is_known_to_be_small_is_not_sent_for_more_seeds():
    assert "take either" in found(duel(0, 40), "finalists_tied")[0].advice


def test_identical_finalists_are_not_sent_for_more_seeds():
    (finding,) = found(healthy(lambda job, curve, progress: 0 * curve, retrain=ha.Retrain(2, 3)), "finalists_tied")
    assert finding.evidence["seeds_advised"] is None
    assert "take either" in finding.advice


def test_a_search_without_retraining_says_that_its_noise_is_unknown():
    assert found(healthy(), "single_seed")[0].setting == "retrain"


def test_a_winner_that_fails_on_new_seeds_is_flagged():
    def fails_its_tests(job, curve, progress):
        return curve * np.nan if job.phase == "test" else curve

    (finding,) = found(healthy(fails_its_tests, retrain=ha.Retrain(2, 2)), "winner_fails")
    assert (finding.evidence["failed"], finding.evidence["seeds"]) == (3, 5)
    assert not found(healthy(retrain=ha.Retrain(2, 2)), "winner_fails")
