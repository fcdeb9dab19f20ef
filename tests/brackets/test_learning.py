"""What a search learns about its rungs, on problems where the answer is known."""

import math
import random

import numpy as np
import pytest

import hyperasha as ha
from brackets.lessons import Lesson
from brackets.rung import Rung
from brackets.scores import Curve, Forecast
from tests.support.oracle import violations
from tests.support.searches import RAISE, make, noisy, play

STEPS = 27
PLANE = {"x": ha.Float(0, 1), "y": ha.Float(0, 1)}


def search(curve, seed=0, trainings=40, resumable=True, **settings):
    settings = {"mode": "min", "sampler": "random", "budget": trainings * STEPS} | settings
    tuner = ha.Tuner(PLANE, max_resource=STEPS, seed=seed, **settings)
    values = lambda job: [curve(step, **job.config) for step in range(1, STEPS + 1)]  # noqa: E731
    return ha.simulate(tuner, values, steps=STEPS, resumable=resumable).result


def lessons(result):
    return {lesson.level: lesson for lesson in result.lessons}


def parallel(step, x, y):
    return x + 1 / step


def decided_at_3(step, x, y):
    return x if step >= 3 else y


def slow_ones_win(step, x, y):
    """Like a small learning rate: the lower `x`, the slower the fall and the better the end."""
    return x / 2 + (1 - x / 2) * math.exp(-step * (0.1 + x))


def trend(values, max_resource=100, sign=1):
    return Forecast().with_trend(Curve(range(1, len(values) + 1), values, {}), sign, max_resource)[1]


def test_a_trend_follows_the_slope_and_is_nothing_at_the_end_or_in_noise():
    assert trend([5, 4, 2]) < trend([5, 4, 3]) < 0 < trend([3, 4, 5])
    assert trend([3, 4, 5], sign=-1) == trend([5, 4, 3])
    assert trend([5]) == trend([5, 5, 5]) == trend([5, 4, 3], max_resource=3) == trend([1, 9, 2, 8, 1, 7]) == 0
    assert trend([1e308, -1e308]) == 0


@pytest.mark.parametrize("resumable", [True, False])
def test_slow_starters_win_by_their_forecasts_and_lose_under_an_explicit_score(resumable):
    forecast, level = (
        np.mean([search(slow_ones_win, seed, 12, resumable, score=score).best.score for seed in range(6)])
        for score in (None, ha.Last())
    )
    assert forecast < level


def test_the_trend_gains_weight_where_it_foretells_the_end_and_loses_it_where_it_misleads():
    def early_spurt(step, x, y):
        return x + y * max(0, 3 - step)

    assert lessons(search(slow_ones_win))[3].weight > 1.5
    assert lessons(search(early_spurt))[3].weight < 0.3


def test_a_steep_and_poor_curve_does_not_overtake_good_ones():
    def some_explode(step, x, y):
        return x + 1 / step + (1e6 / step**2 if y > 0.8 else 0)

    result = search(some_explode, schedule=ha.Schedule(brackets=[3]))
    assert not [trial for trial in result.trials[20:] if trial.config["y"] > 0.8 and trial.resource > 3]


def test_a_sound_rung_passes_few_and_a_useless_one_many_and_the_result_says_so():
    result = search(decided_at_3, score=ha.Last())
    useless, sound = lessons(result)[1], lessons(result)[3]
    assert useless.agreement < 0.3 < 0.7 < sound.agreement
    assert useless.eta < 2.5 < sound.eta < 6 < lessons(search(parallel, score=ha.Last()))[3].eta
    assert "The order at 3 is a good guide" in str(result) and "The order at 1 is a good" not in str(result)


@pytest.mark.parametrize("settings", [{"reduction_factor": 3}, {"brackets": 2}, {"allocation": "equal"}], ids=str)
def test_a_schedule_that_is_spelt_out_keeps_its_reduction_factor(settings):
    result = search(decided_at_3, schedule=ha.Schedule(**settings))
    assert not any(lesson.eta for lesson in result.lessons) and not violations(result)


def test_the_scale_and_the_zero_of_the_metric_change_no_decision():
    plain, moved = (search(lambda s, x, y: a * slow_ones_win(s, x, y) + b) for a, b in [(1, 0), (2**-20, -4)])  # noqa: B023
    assert [trial.resource for trial in plain.trials] == [trial.resource for trial in moved.trials]


def test_users_see_the_forecast_beside_the_score_unless_they_gave_a_score():
    result = search(slow_ones_win, trainings=4)
    paused = [trial for trial in result.trials if trial.status == "paused" and trial.resource > 1]
    assert paused and all(trial.forecast < trial.score for trial in paused)
    assert result.best.forecast == result.best.score
    assert "forecast" in str(result) and "forecast" in result.to_pandas()
    assert {trial.forecast for trial in search(slow_ones_win, score=ha.TailMean()).trials} == {None}


def test_leaders_that_fail_leave_their_places_to_the_next_best():
    def best_fail_late(job, step):
        return RAISE if job.config["x"] < 0.1 and step > 12 else parallel(step, job.config["x"], 0)

    result = play(make(n_trials=100), best_fail_late, resumable=True).result
    assert result.best.config["x"] == min(t.config["x"] for t in result.trials if t.config["x"] >= 0.1)
    assert not violations(result)


@pytest.mark.parametrize("seed", range(5))
def test_after_a_lesson_a_table_is_as_if_it_had_been_filled_under_it(seed):
    rng, lesson = random.Random(seed), Lesson(0, 1, weight=2.5, most_gain=1, eta=4.4, spare_places=seed % 2)
    relearned, fresh = Rung(1, 3, "first"), Rung(1, 3, "first")
    fresh.go_by(lesson)
    for trial in range(60):
        basis = rng.random(), -rng.random()
        for rung in (relearned, fresh):
            rung.note(trial, 0, ha.Verdict.PAUSED, basis)
            rung.join_line(trial)
        if trial == 30:
            relearned.go_by(lesson)
    assert list(relearned.line()) == list(fresh.line())
    assert [t for t in fresh.line() if relearned.leads(t)] == list(fresh.line())[: 13 + seed % 2]


@pytest.mark.parametrize("resumable", [True, False])
def test_a_loaded_search_knows_what_the_live_one_learned_and_a_resume_goes_on_from_it(resumable, tmp_path):
    for budget in (400, 900):
        with make(budget=budget, score=None, directory=tmp_path) as tuner:
            live = play(tuner, noisy, workers=3, resumable=resumable).result
        loaded = ha.load(tmp_path)
        assert live.lessons and (loaded.lessons, loaded.trials) == (live.lessons, live.trials)
        assert not violations(loaded)
