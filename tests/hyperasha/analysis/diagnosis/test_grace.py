import numpy as np
import pytest

import hyperasha as ha
from brackets.lessons import Lesson
from tests.support.problems import ONE_BRACKET, final_loss, found, healthy, warned


def late_bloomers(job, curve, progress):
    """Until step 9 of 27, the configurations that end best look worst."""
    return np.where(progress < 0.3, curve - 2 * final_loss(job.config), curve)


def noisy_warm_up(job, curve, progress):
    return np.where(progress < 0.05, 2 + np.random.default_rng(job.seed + 1).normal(), curve)


def test_rungs_that_rank_as_the_end_does_are_said_to_predict_it():
    (finding,) = found(healthy(noise=0), "rung_prediction")
    rows = finding.evidence["rungs"]
    assert [row["resource"] for row in rows] == [1, 3, 9]
    assert all(row["lead"] > 0.8 for row in rows[:2])
    assert rows[2]["lead"] is None  # every leader had to pass the last rung, so their lead there proves nothing
    assert rows[-1]["correlation"] > 0.8


def test_a_healthy_search_keeps_its_grace_period_and_its_leaders():
    result = healthy(noise=0)
    assert found(result, "grace_period")[0].evidence == {"grace_period": 1, "current": 1}
    assert not found(result, "leaders_killed") + found(result, "rung_misleads")


@pytest.mark.parametrize("allocation", ["equal", "adaptive"])
def test_late_bloomers_are_named_with_the_grace_period_that_spares_them(allocation):
    result = healthy(late_bloomers, schedule=ha.Schedule(brackets=[1, 3, 9], allocation=allocation), budget=2000)
    (misleads,) = found(result, "rung_misleads")
    assert (misleads.severity, misleads.setting) == ("warning", "grace_period")
    assert "grace_period=9)" in misleads.advice
    (killed,) = found(result, "leaders_killed")
    assert result.best.id in killed.evidence["killed"][0]["trials"]
    assert f"{result.best.id} (the winner)" in killed.message
    assert found(result, "rung_prediction")[0].evidence["rungs"][0]["lead"] < 0.3


def test_following_the_advice_ends_the_warning():
    grace = found(healthy(late_bloomers), "grace_period")[0].evidence["grace_period"]
    assert "rung_misleads" not in warned(healthy(late_bloomers, schedule=ha.Schedule(grace_period=grace)))


def test_one_bracket_shows_that_its_first_rung_is_noise():
    (finding,) = found(healthy(noisy_warm_up, schedule=ONE_BRACKET, budget=6000), "rung_misleads")
    assert finding.evidence == {"rungs": [1], "grace_period": 3}
    assert not found(healthy(schedule=ONE_BRACKET, budget=6000), "rung_misleads")


def test_a_needlessly_long_grace_period_is_shortened_only_where_that_is_safe():
    patient = ha.Schedule(grace_period=9, brackets=1)
    assert found(healthy(schedule=patient, noise=0), "grace_period")[0].evidence["grace_period"] == 1
    assert found(healthy(late_bloomers, schedule=patient), "grace_period")[0].evidence["grace_period"] == 9


def test_plain_random_search_learns_that_it_could_prune():
    (finding,) = found(healthy(schedule=ha.Schedule(brackets=[27]), noise=0), "grace_period")
    assert finding.evidence == {"grace_period": 3, "current": 27}


@pytest.mark.parametrize("seed", [3, 4, 6])
def test_late_bloomers_are_named_though_the_sampler_soon_proposes_little_else(seed):
    def sleepers(job, curve, progress):
        return curve if job.config["x2"] < 0.6 else np.where(progress < 0.15, curve + 2, curve - 0.3)

    result = healthy(sleepers, schedule=ha.Schedule(), sampler="model", workers=1, seed=seed)
    (finding,) = found(result, "rung_misleads")
    assert finding.evidence["grace_period"] == 9


@pytest.mark.parametrize("seed", [18, 30, 35])
def test_few_completed_trials_can_show_that_a_rung_misleads_but_not_that_it_is_safe(seed):
    settings = {"schedule": ha.Schedule(), "steps": 40, "budget": 400, "seed": seed}
    misled, sound = healthy(noisy_warm_up, **settings), healthy(**settings)
    for result in (misled, sound):
        assert 0 < sum(trial.status is ha.Status.COMPLETED for trial in result.trials) < 3
    assert found(misled, "rung_misleads")
    assert not found(sound, "rung_misleads") + found(sound, "grace_period")


@pytest.mark.parametrize("seed", [4, 5])
def test_a_trial_that_was_only_spared_does_not_count_among_the_best(seed):
    assert not found(healthy(schedule=ha.Schedule(), budget=150, seed=seed), "rung_misleads")


def test_a_low_agreement_is_no_fault_where_every_leader_was_ahead():
    result = healthy(noise=0)
    result.lessons = [Lesson(result.ladders[0].group, 1, agreement=-0.1, trials=32)]
    assert not found(result, "rung_misleads")
