import random
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hyperasha as ha
from tests.support.searches import make, noisy, play, unreliable


def uneven(job):
    rng = random.Random(job.seed)
    return list(accumulate(rng.randint(1, 4) for _ in range(30)))


# Where an objective reports on its way to 30, and its longest stretch between reports.
REPORTS = {
    "even": (range(1, 31), 1),
    "sparse": ([*range(4, 30, 4), 30], 4),
    "straddling": (range(7, 36, 7), 7),
    "uneven": (uneven, 4),
    "once": ([30], 30),
}
RETRAININGS = [(None, 0), (ha.Retrain(), 3), (ha.Retrain(top=2, seeds=2, test_seeds=1), 5)]
SCHEDULES = st.builds(
    ha.Schedule,
    reduction_factor=st.sampled_from([2, 2.5, 3]),
    brackets=st.sampled_from([None, 1, [2, 30], [1, ha.Bracket(15, when=lambda config: config["x"] > 0.7)]]),
    allocation=st.sampled_from(["adaptive", "equal", "hyperband", "round_robin"]),
    promotion=st.sampled_from(["auto", "stop", "sync"]),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(
    schedule=SCHEDULES,
    trainings=st.sampled_from([1, 1.1, 1.5, 2, 3, 5.5, 12]),
    workers=st.sampled_from([1, 2, 4, 9, 32]),
    resumable=st.sampled_from([False, True, lambda job: job.trial % 2 == 0]),
    reports=st.sampled_from(list(REPORTS)),
    retraining=st.sampled_from(RETRAININGS),
    value=st.sampled_from([noisy, noisy, unreliable]),
    seed=st.integers(0, 1000),
)
def test_a_search_ends_within_one_report_a_worker_of_its_budget_and_with_a_fully_trained_winner(
    schedule, trainings, workers, resumable, reports, retraining, value, seed
):
    (steps, longest), (retrain, reserved) = REPORTS[reports], retraining
    budget = 30 * (trainings + reserved)
    tuner = make(max_resource=30, budget=budget, schedule=schedule, retrain=retrain, seed=seed)
    played = play(tuner, value, steps=steps, workers=workers, resumable=resumable, order=seed)
    result = played.result
    assert played.spent <= result.used <= budget + workers * longest
    assert all(run.status != "running" for run in result.runs)
    if value is noisy:
        assert result.used == played.spent
        assert max(run.resource for run in result.runs if run.config == result.best.config) >= 30
        assert result.estimate if retrain else result.best.status == "completed"


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize(("workers", "retrain"), [(1, None), (8, None), (4, ha.Retrain(top=2, seeds=2))])
def test_most_of_a_budget_is_used_and_even_reports_never_exceed_it(promotion, resumable, workers, retrain):
    tuner = make(budget=540, schedule=ha.Schedule(promotion=promotion), retrain=retrain)
    assert 0.85 * 540 <= play(tuner, noisy, workers=workers, resumable=resumable).spent <= 540


@pytest.mark.parametrize("workers", range(1, 33, 5))
@pytest.mark.parametrize("budget", [9, 13.5, 20, 52])
def test_many_trials_that_start_before_the_first_report_leave_room_for_a_winner(workers, budget):
    result = play(make(max_resource=9, budget=budget), workers=workers).result
    assert result.best.status == "completed"
    assert result.used <= budget + workers


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("steps", [range(1, 28), [10, 20, 27]])
def test_a_budget_below_one_training_is_kept_and_the_result_says_so(promotion, resumable, steps):
    tuner = make(budget=10, schedule=ha.Schedule(5, 2, promotion=promotion))
    result = play(tuner, steps=steps, workers=4, resumable=resumable).result
    assert result.used == 10
    assert "trained for only 10 of 27" in str(result)


def test_the_first_limit_reached_ends_the_search():
    assert len(play(make(budget=10_000, n_trials=5)).result.trials) == 5
    assert play(make(budget=100, n_trials=10_000)).result.used <= 100


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("seed", range(6))
def test_leaders_finish_before_the_timeout_though_their_epochs_cost_twenty_times_as_much(seed, workers, resumable):
    timeout = 8000 / workers
    run = ha.simulate(
        make(timeout=timeout, seed=seed),
        lambda job: [job.config["x"] + 1 / step for step in range(1, 28)],
        steps=27,
        workers=workers,
        resumable=resumable,
        step_time=lambda job: 20 if job.config["x"] < 0.2 else 1,
    )
    result = run.result
    assert timeout / 2 <= run.wall_time <= timeout
    assert not [trial for trial in result.trials if trial.status == "running"]
    assert result.best.status == "completed" and result.best.config["x"] < 0.2
    assert not [t for t in result.trials if t.config["x"] < result.best.config["x"] and t.resource > 9]


def test_a_trial_too_slow_to_finish_does_not_keep_the_others_from_promotion():
    tuner = make(timeout=1000, schedule=ha.Schedule(2, brackets=1), configs=[{"x": 0.5}] * 9 + [{"x": 0.0}])
    result = ha.simulate(
        tuner,
        lambda job: [job.config["x"]] * 27,
        steps=27,
        workers=4,
        step_time=lambda job: 1 if job.config["x"] else 60,
    ).result
    assert result.best.config["x"] < 0.05 and result.best.status == "completed"
    assert not [trial for trial in result.trials if trial.status == "running"]
