import random
import statistics

import pytest

import hyperasha as ha
from brackets.scores import AUC, Best, Curve, Final
from tests.support.searches import make, play


def score_of(score, values, mode="min", first=1):
    tuner = make(mode=mode, max_resource=first + len(values) - 1, score=score, n_trials=1)
    job = tuner.ask()
    for step, value in enumerate(values, first):
        tuner.tell(job, step, value)
    return tuner.result().trials[0].score


def test_last_is_the_latest_value_or_the_mean_of_the_latest_sequence():
    assert score_of(ha.Last(), [5, 1, 3]) == 3
    assert score_of(ha.Last(), [5, [1, 2, 6]]) == 3


@pytest.mark.parametrize(("values", "median"), [([9, 1, 7, 2], 2), ([4], 4), ([4, 6], 5)])
def test_the_smoothed_median_takes_as_much_of_its_window_as_there_is(values, median):
    assert score_of(ha.SmoothedMedian(window=3), values) == median


@pytest.mark.parametrize(("mode", "expected"), [("min", 4 + 0.5 * 2), ("max", 4 - 0.5 * 2)])
def test_mean_std_penalises_spread_in_both_modes(mode, expected):
    assert score_of(ha.MeanStd(c=0.5, window=3), [100, 2, 6, 4], mode) == pytest.approx(expected)


def test_one_value_has_no_spread():
    assert score_of(ha.MeanStd(), [3]) == score_of(ha.MeanStd(detrend=True), [3]) == 3


def test_the_spread_of_sequence_reports_is_that_of_their_samples():
    expected = 5 + statistics.stdev([0, 10, 1, 9])
    assert score_of(ha.MeanStd(window=2), [[50], [0, 10], [1, 9]]) == pytest.approx(expected)


def test_detrending_spares_a_fast_learner_but_not_a_shaky_one():
    assert score_of(ha.MeanStd(), [0, 10, 20], "max") == pytest.approx(0)
    assert score_of(ha.MeanStd(detrend=True), [0, 10, 20], "max") == pytest.approx(10)
    assert score_of(ha.MeanStd(detrend=True), [0, 30, 0], "max") < 0


def test_the_default_score_prefers_a_fast_learner_that_is_never_behind():
    assert score_of(None, [1, 11, 21], "max") > score_of(None, [1, 1.5, 2], "max")


def test_a_report_at_resource_zero_is_in_no_score():
    for score in (ha.SmoothedMedian(), ha.MeanStd(), None, max):
        assert score_of(score, [100, 2], first=0) == 2


def test_a_callable_gets_the_values_so_far_and_cannot_spoil_them():
    def greedy(values):
        return sum(values.pop() for _ in list(values))

    assert score_of(greedy, [1, 2, 3, 4]) == 10


def test_a_score_that_is_no_finite_number_fails_its_trial():
    result = play(make(score=lambda values: float("nan"), n_trials=2)).result
    assert result.failures == {"non_finite": 2}


@pytest.mark.parametrize("score", [ha.SmoothedMedian(), ha.MeanStd()])
def test_a_steady_curve_beats_one_that_spikes_once(score):
    tuner = make({"kind": ["spiky", "steady"]}, mode="max", max_resource=9, score=score, schedule=ha.Schedule(9))
    result = play(tuner, lambda job, step: 5 if job.config["kind"] == "steady" else 50 if step == 9 else 1).result
    assert result.best.config == {"kind": "steady"}


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: ha.SmoothedMedian(window=0), "window"),
        (lambda: ha.MeanStd(window=1.5), "window"),
        (lambda: ha.MeanStd(c=-1), "c"),
        (lambda: ha.MeanStd(c=float("nan")), "c"),
    ],
)
def test_a_bad_argument_is_named(build, name):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
        build()


@pytest.mark.parametrize("sign", [1, -1])
def test_best_and_auc_leave_out_the_untrained_model_and_auc_weighs_by_resource(sign):
    reports = Curve([0, 1, 4], [-9.0 * sign, 2.0, 6.0], {})
    assert (Best().of(reports, sign), AUC().of(reports, sign)) == (2 if sign == 1 else 6, 5)


@pytest.mark.parametrize("count", [5, 40, 400])
def test_the_final_score_of_a_noisy_rising_curve_lags_little(count):
    rng, steps = random.Random(0), range(1, count + 1)
    curves = (Curve(steps, [step / count + rng.gauss(0, 0.1) for step in steps], {}) for _ in range(300))
    assert statistics.mean(Final().of(reports, -1) for reports in curves) == pytest.approx(1, abs=0.1)


def test_the_final_score_of_a_curve_that_ends_at_a_cap_is_exactly_the_cap():
    for dip in range(300, 500):
        assert Final().of(Curve(range(1, 10), [20, 90, 200, 400, 500, dip, 500, 500, 500.0], {}), -1) == 500
