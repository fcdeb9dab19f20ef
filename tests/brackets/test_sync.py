import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hyperasha as ha
from tests.support.searches import RAISE, RETURN, essence, make, noisy, play, unreliable


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(
    eta=st.sampled_from([2, 3]),
    fraction=st.floats(0.05, 1),
    ties=st.sampled_from(["first", "keep"]),
    distinct_values=st.sampled_from([1, 3, 1000]),
    workers=st.integers(1, 9),
    resumable=st.booleans(),
    stride=st.sampled_from([1, 2, 4]),
    seed=st.integers(0, 1000),
)
def test_each_rung_keeps_whom_plain_successive_halving_keeps(
    eta, fraction, ties, distinct_values, workers, resumable, stride, seed
):
    top, n_trials = eta**3, math.ceil(fraction * eta**3)
    steps = [*range(stride, top, stride), top]

    def value(trial, step):
        rng = random.Random(repr((seed, trial, step)))
        if trial % 7 > 4 and step == 1 + trial % 7 // 6:
            return RAISE if step == 1 else RETURN
        return rng.randrange(distinct_values)

    alive, expected = list(range(n_trials)), {}
    for level in (1, eta, eta**2):
        step = next(i for i, resource in enumerate(steps, 1) if resource >= level)
        alive = [t for t in alive if not any(value(t, s) in (RAISE, RETURN) for s in range(1, step + 1))]
        if steps[step - 1] == top or not alive:
            break
        order = sorted(alive, key=lambda t: (value(t, step), t))
        kept = order[: max(1, len(order) // eta)]
        alive = [t for t in order if t in kept or (ties == "keep" and value(t, step) == value(kept[-1], step))]
        expected |= {t: steps[step - 1] for t in order if t not in alive}

    schedule = ha.Schedule(1, eta, brackets=1, promotion="sync", ties=ties)
    tuner = make(max_resource=top, n_trials=n_trials, schedule=schedule)
    played = play(tuner, lambda job, s: value(job.trial, s), steps=steps, workers=workers, resumable=resumable)
    assert {t.id: t.resource for t in played.result.trials if t.status == "stopped"} == expected


@pytest.mark.parametrize("resumable", [False, True])
def test_hyperband_has_the_counts_of_its_paper(resumable):
    schedule = ha.Schedule(1, 3, brackets=5, allocation="hyperband", promotion="sync")
    result = play(make(max_resource=81, n_trials=143, schedule=schedule), workers=7, resumable=resumable).result
    counts = [[row.records for row in result.rungs() if row.bracket == bracket] for bracket in range(5)]
    assert counts == [[81, 27, 9, 3, 1], [34, 11, 3, 1], [15, 5, 1], [8, 2], [5]]  # Li et al. (2018), Algorithm 1


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("value", [noisy, unreliable])
@pytest.mark.parametrize(
    "limits", [{"n_trials": 60}, {"budget": 70}, {"budget": 1000, "retrain": ha.Retrain()}], ids=lambda d: str(list(d))
)
def test_any_number_of_workers_gives_the_same_result(resumable, value, limits):
    def search(workers):
        tuner = make(schedule=ha.Schedule(promotion="sync"), sampler="model", score=None, **limits)
        return essence(play(tuner, value, workers=workers, resumable=resumable, order=workers).result)

    assert search(1) == search(3) == search(32)


def test_nothing_is_promoted_until_the_whole_cohort_has_reported():
    tuner = make(max_resource=3, n_trials=3, schedule=ha.Schedule(1, brackets=1, promotion="sync"))
    jobs = [tuner.ask() for _ in range(3)]
    for job in jobs:
        assert tuner.ask() is None
        assert not tuner.finished
        assert tuner.tell(job, 1, -job.trial, resumable=True) is ha.Decision.PAUSE
    assert tuner.ask().trial == 2


def test_a_first_trial_that_fails_before_any_report_does_not_end_the_search():
    tuner = make(n_trials=20, schedule=ha.Schedule(promotion="sync"))
    result = play(tuner, lambda job, step: RAISE if job.trial < 2 else noisy(job, step), workers=4).result
    assert (len(result.trials), result.best.status) == (20, "completed")


def test_only_a_trial_that_could_save_goes_on_from_its_rung():
    tuner = make(n_trials=27, schedule=ha.Schedule(1, brackets=1, promotion="sync"))
    played = play(tuner, resumable=lambda job: job.trial % 2 == 0)
    assert {(job.trial % 2 == 0, job.start > 0) for job in played.jobs[27:]} == {(True, True), (False, False)}
    assert played.result.used == played.spent
