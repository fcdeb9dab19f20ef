"""`require=` and `Result.pareto`."""

import math
import random

import pytest

import hyperasha as ha

SPACE = {"width": ha.Float(1, 100, log=True), "lr": ha.Float(0, 1)}
FAST = {"latency_ms": (None, 5)}


def train(metrics):
    def objective(trial):
        for step in range(trial.start + 1, 10):
            loss = 1 / trial.config["width"] ** 0.3 + (trial.config["lr"] - 0.3) ** 2 + 0.1 / step
            trial.report(step, loss, save=lambda folder: None, **metrics(trial, step))

    return objective


def latency(trial, step):
    return {"latency_ms": trial.config["width"] / 4}


def tune(metrics=latency, **settings):
    settings = {"budget": 180, "require": FAST, "pool": ha.InlinePool(), "progress": False, "seed": 0} | settings
    return ha.tune(train(metrics), SPACE, mode="min", max_resource=9, **settings)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_winner_lies_just_inside_the_bound_and_those_outside_are_stopped_early_and_have_not_failed():
    result = tune(budget=300)
    assert 4 < result.best.metrics["latency_ms"] <= 5 and result.best.status == "completed"
    outside = [trial for trial in result.trials if trial.status == "infeasible"]
    assert outside and not result.failures and all(trial.config["width"] > 20 for trial in outside)
    assert {trial.resource for trial in outside[3:]} == {1}  # once the metric is seen not to change
    assert all(trial.metrics["latency_ms"] <= 5 for trial in result.shortlist(1000))
    assert ha.load(result.directory).trials == result.trials
    assert "audit_passed" in [finding.code for finding in result.diagnose()] and "infeasible" in str(result)
    assert len(result.to_pandas()) == len(result.trials) and result.report("report.html").exists()


@pytest.mark.parametrize("settings", [{}, {"retrain": ha.Retrain(5, 1)}, {"across": ["a", "b"], "budget": 400}])
def test_a_metric_that_comes_only_with_the_last_report_counts(settings):
    result = tune(lambda trial, step: latency(trial, step) if step == 9 else {}, **settings)
    assert result.best.config["width"] <= 20 and result.best.status == "completed"
    assert all(finalist.config["width"] <= 20 for finalist in result.finalists)


def test_a_metric_that_is_flat_at_first_and_then_improves_stops_nobody_too_soon():
    result = tune(lambda trial, step: {"recall": max(0, step - 5) / 4}, require={"recall": (0.8, None)})
    assert {trial.status for trial in result.trials} <= {"completed", "paused", "stopped"}
    assert result.best.metrics["recall"] == 1


def test_with_a_noisy_metric_the_last_value_decides():
    result = tune(
        lambda t, step: {"latency_ms": t.config["width"] / 4 * random.Random(t.seed + step).uniform(0.9, 1.1)}
    )
    assert all(t.metrics["latency_ms"] <= 5 for t in result.trials if t.status == "completed")
    assert all(t.config["width"] > 18 for t in result.trials if t.status == "infeasible")


@pytest.mark.parametrize("value", [9.0, math.nan])
def test_with_no_trial_inside_there_is_no_winner(value):
    result = tune(lambda trial, step: {"latency_ms": value}, budget=60, retrain=ha.Retrain())
    assert result.best is None and "No trial is within the bounds" in str(result)


def test_a_misspelt_metric_is_named_and_the_mended_call_goes_on():
    with pytest.raises(ha.UsageError, match="did you mean 'latency_ms'"):
        tune(require={"latency": (None, 5)}, directory="run")
    assert tune(directory="run").best.metrics["latency_ms"] <= 5
    with pytest.raises(ValueError, match=r"different search: require\.latency_ms"):
        tune(require={"latency_ms": (None, 6)}, directory="run")


@pytest.mark.parametrize("require", [{"a": 5}, {"a": (5, 1)}, {"a": (None, None)}, {"a": "<5"}, ["a"], {"a": (0, "5")}])
def test_a_bad_bound_is_named(require):
    with pytest.raises((TypeError, ValueError), match="require"):
        tune(require=require)


def test_the_pareto_front_has_the_fully_trained_trials_that_no_other_beats():
    result = tune(require=None, budget=None, n_trials=30, schedule=ha.Schedule(brackets=[9]), sampler="random")
    points = {trial.id: (trial.score, trial.metrics["latency_ms"]) for trial in result.trials}
    front = [i for i, (a, b) in points.items() if not any(c < a and d < b for c, d in points.values())]
    assert [trial.id for trial in result.pareto("latency_ms", "min")] == sorted(front, key=points.get)
    assert result.best.metrics.get("nothing") is None and list(result.best.metrics) == list(range(1, 10))
    with pytest.raises(ValueError, match="did you mean 'latency_ms'"):
        result.pareto("latency", "min")
