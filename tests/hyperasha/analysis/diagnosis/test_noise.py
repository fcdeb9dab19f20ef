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


def test_the_seeds_advised_for_a_close_call_mostly_settle_it():
    close = [finding for seed in range(30) for finding in found(duel(0.1, 4, seed), "finalists_tied")]
    assert len(close) > 15
    assert all(finding.setting == "retrain" for finding in close)
    needed = int(np.median([finding.evidence["seeds_needed"] or 1000 for finding in close]))
    assert 10 <= needed <= 40  # the true gap and noise ask for 18
    assert sum(not duel(0.1, needed, seed).tied for seed in range(100, 120)) >= 12


def test_identical_finalists_are_not_sent_for_more_seeds():
    (finding,) = found(healthy(lambda job, curve, progress: 0 * curve, retrain=ha.Retrain(2, 3)), "finalists_tied")
    assert finding.evidence["seeds_needed"] is None
    assert "take either" in finding.advice


def test_a_search_without_retraining_says_that_its_noise_is_unknown():
    assert found(healthy(), "single_seed")[0].setting == "retrain"


def test_a_winner_that_fails_on_new_seeds_is_flagged():
    def fails_its_tests(job, curve, progress):
        return curve * np.nan if job.phase == "test" else curve

    (finding,) = found(healthy(fails_its_tests, retrain=ha.Retrain(2, 2)), "winner_fails")
    assert (finding.evidence["failed"], finding.evidence["seeds"]) == (3, 5)
    assert not found(healthy(retrain=ha.Retrain(2, 2)), "winner_fails")
