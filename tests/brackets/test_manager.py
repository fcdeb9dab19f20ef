"""What holds for a whole search, whatever its schedule."""

from itertools import accumulate

import pytest

import hyperasha as ha
from tests.support.searches import RAISE, falling, make, noisy, play, unreliable

WAYS = [("auto", True), ("auto", False), ("stop", True), ("sync", True), ("sync", False)]
each_way = pytest.mark.parametrize(("promotion", "resumable"), WAYS)


@each_way
@pytest.mark.parametrize("allocation", ["adaptive", "equal"])
def test_every_trial_gets_its_grace_period_and_none_passes_max_resource(promotion, resumable, allocation):
    schedule = ha.Schedule(brackets=[2, 6, 18], promotion=promotion, allocation=allocation)
    played = play(make(budget=700, schedule=schedule), noisy, steps=range(1, 99), workers=5, resumable=resumable)
    assert len({trial.bracket for trial in played.result.trials}) == 3
    for trial in played.result.trials:
        assert [2, 6, 18][trial.bracket] <= trial.resource <= 27


@each_way
def test_the_two_modes_mirror_each_other(promotion, resumable):
    def search(mode, sign):
        settings = {"budget": 800, "score": None, "sampler": "model", "retrain": ha.Retrain()}
        tuner = make(mode=mode, schedule=ha.Schedule(promotion=promotion), **settings)
        return play(tuner, lambda job, step: sign * noisy(job, step), workers=3, resumable=resumable)

    low, high = search("min", 1), search("max", -1)
    assert (low.jobs, low.answers, low.result.best.id) == (high.jobs, high.answers, high.result.best.id)
    assert low.result.estimate.low == pytest.approx(-high.result.estimate.high)


@each_way
@pytest.mark.parametrize(("workers", "trainings", "retrain"), [(1, 12, None), (4, 25, ha.Retrain()), (16, 3, None)])
def test_the_unit_of_resource_never_changes_a_decision(promotion, resumable, workers, trainings, retrain):
    def answers(steps, max_resource):
        settings = {"budget": trainings * max_resource, "score": None, "retrain": retrain}
        tuner = make(max_resource=max_resource, schedule=ha.Schedule(promotion=promotion), **settings)
        return play(tuner, noisy, steps=steps, workers=workers, resumable=resumable).answers

    expected = answers(range(1, 11), 10)
    assert answers(range(100_000, 1_000_001, 100_000), 1_000_000) == expected
    assert answers([step / 10 for step in range(1, 11)], 1.0) == expected
    assert answers(list(accumulate([0.1] * 10)), 1.0) == expected  # ends at 0.9999999999999999


@each_way
@pytest.mark.parametrize("n_trials", [1, 2, 4, 13, 50])
def test_a_limit_in_trials_is_met_exactly_and_ends_with_a_fully_trained_winner(promotion, resumable, n_trials):
    tuner = make(n_trials=n_trials, schedule=ha.Schedule(promotion=promotion))
    result = play(tuner, noisy, workers=3, resumable=resumable).result
    assert len(result.trials) == n_trials
    assert (result.best.status, result.best.resource) == ("completed", 27)


@each_way
def test_when_half_of_all_trials_fail_the_others_still_reach_the_last_rung(promotion, resumable):
    def half_fail(job, step):
        return RAISE if job.trial % 2 and step > job.trial % 5 else falling(job, step)

    tuner = make(n_trials=60, schedule=ha.Schedule(promotion=promotion))
    result = play(tuner, half_fail, workers=4, resumable=resumable).result
    assert (result.best.id % 2, result.best.resource) == (0, 27)


@each_way
def test_when_every_leader_fails_late_a_lesser_trial_is_trained_to_the_end(promotion, resumable):
    def leaders_diverge(job, step):
        return float("nan") if job.trial < 5 and step == 20 else job.trial

    tuner = make(n_trials=9, schedule=ha.Schedule(1, brackets=1, promotion=promotion))
    best = play(tuner, leaders_diverge, resumable=resumable).result.best
    assert (best.id, best.status) == (5, "completed")


@each_way
def test_a_failed_trial_is_never_given_out_again_or_ranked(promotion, resumable):
    failed = set()

    def watched(job, step):
        assert job.trial not in failed
        value = unreliable(job, step)
        if value is RAISE or value != value:
            failed.add(job.trial)
        return value

    result = play(make(n_trials=80, schedule=ha.Schedule(promotion=promotion)), watched, resumable=resumable).result
    assert failed == {trial.id for trial in result.trials if trial.status == "failed"} != set()
    assert not failed & {trial.id for trial in result.shortlist(80)}


@pytest.mark.parametrize("resumable", [False, True])
def test_the_defaults_find_a_late_bloomer_that_one_aggressive_bracket_kills(resumable):
    def blooms_late(job, step):
        x = job.config["x"]
        return 1 - x / 10 if x < 0.8 else 2 if step < 7 else -x

    def found(schedule, seed):
        tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=27, budget=810, schedule=schedule, seed=seed)
        return play(tuner, blooms_late, workers=4, resumable=resumable).result.best.config["x"] >= 0.8

    assert sum(found(ha.Schedule(), seed) for seed in range(8)) >= 7
    assert sum(found(ha.Schedule(1, brackets=1), seed) for seed in range(8)) <= 3
