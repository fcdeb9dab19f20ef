import numpy as np

import hyperasha as ha
from tests.support.problems import ONE_BRACKET, found, healthy, warned


def flat_at_first(job, curve, progress):
    return np.where(progress < 0.2, 5.0, curve)


def test_equal_early_rewards_make_a_rung_that_tells_nothing():
    result = healthy(flat_at_first)
    (finding,) = found(result, "rung_tied")
    assert "tell nothing" in finding.message
    assert {row["resource"] for row in finding.evidence["rungs"]} == {1, 3}
    assert "grace_period=9)" in finding.advice
    assert found(result, "grace_period")[0].evidence["grace_period"] == 9
    assert "promotion_rate" not in warned(result)


def test_a_metric_that_never_moves_is_blamed_and_not_the_grace_period():
    (finding,) = found(healthy(lambda job, curve, progress: 0 * curve), "rung_tied")
    assert finding.setting == "objective"


def test_a_coarse_metric_with_some_ties_is_no_fault():
    assert not found(healthy(lambda job, curve, progress: curve.round(2)), "rung_tied")


def test_keeping_ties_is_named_when_it_promotes_nearly_everyone():
    schedule = ha.Schedule(grace_period=1, brackets=1, ties="keep")
    (finding,) = found(healthy(flat_at_first, schedule=schedule), "promotion_rate")
    assert finding.setting == "ties"
    assert finding.evidence["promoted"] > 0.9 * finding.evidence["judged"]


def test_configurations_in_order_of_merit_upset_the_promotion_rate():
    configs = [{"x0": x, "x1": 0.6} for x in np.linspace(0.4, 1, 90)]
    settings = {"schedule": ONE_BRACKET, "resumable": False, "budget": None, "n_trials": 90, "noise": 0}
    for order, trend, severity in ((configs, "worse", "warning"), (configs[::-1], "better", "info")):
        (finding,) = found(healthy(configs=order, **settings), "promotion_rate")
        assert finding.severity == severity
        assert trend in finding.advice
    assert not found(healthy(**settings), "promotion_rate")


def test_wildcards_that_use_up_the_budget_are_not_counted_as_promotions():
    result = healthy(steps=10, budget=400, schedule=ha.Schedule(brackets=[1, 3]))
    assert any(judgment.verdict is ha.Verdict.WILDCARD for judgment in result.judgments)
    assert not found(result, "promotion_rate")


def test_too_few_trials_for_the_ladder_leave_thin_rungs():
    (finding,) = found(healthy(budget=None, n_trials=4), "rung_thin")
    assert (finding.severity, finding.setting) == ("warning", "n_trials")
    assert not found(healthy(), "rung_thin")


def test_a_minimum_size_that_no_rung_reaches_is_named():
    schedule = ha.Schedule(grace_period=1, brackets=1, min_rung_size=500)
    (finding,) = found(healthy(schedule=schedule, resumable=False), "rung_thin")
    assert finding.setting == "min_rung_size"


def test_reports_that_skip_rungs_are_too_sparse():
    (finding,) = found(healthy(steps=[9, 18, 27], schedule=ONE_BRACKET), "sparse_reports")
    assert finding.evidence["rungs"] == [{"resource": 1, "reported_at": 9}, {"resource": 3, "reported_at": 9}]
    assert "grace_period=9)" in finding.advice


def test_few_reports_are_enough_for_a_ladder_that_fits_them():
    assert not found(healthy(steps=[9, 18, 27], schedule=ha.Schedule()), "sparse_reports")
    assert not found(healthy(steps=[1, 3, 9, 27], schedule=ONE_BRACKET), "sparse_reports")
