"""The estimate and its interval, the statistic, baselines, and the winner's models."""

import math
import random
import statistics

import numpy as np
import pytest
from scipy import stats

import hyperasha as ha
from benchmarks import coverage

STEPS = 9


def search(final, retrain, steps=STEPS, trainings=40, space=None, **settings):
    """`final(job, rng)` is where a run's straight curve ends."""

    def curve(job):
        return np.linspace(0, final(job, random.Random(job.seed)), steps + 1)[1:]

    settings = {"mode": "max", "seed": 0, "sampler": "random", "budget": trainings * steps} | settings
    with ha.Tuner(space or {"x": ha.Float(0, 1)}, max_resource=steps, retrain=retrain, **settings) as tuner:
        return ha.simulate(tuner, curve, steps=steps).result


def normal(job, rng):
    return 100 * job.config["x"] + rng.gauss(0, 5)


@pytest.mark.parametrize("name", ["normal", "heavy-tailed", "collapsing, capped at 500"])
def test_the_interval_covers_the_true_score_and_is_mostly_given(name):
    found = list(coverage.measure(coverage.OUTCOMES[name], 100, ha.Retrain(), sampler="random"))
    given, errors = [one for one in found if one.covers is not None], [one.error for one in found]
    assert len(given) > 70
    assert statistics.mean(one.covers for one in given) >= 0.9
    assert abs(statistics.mean(errors)) < 3 * statistics.stdev(errors) / 10
    assert name != "normal" or sum(one.width for one in given) < 0.7 * sum(one.plain_width for one in given)


def test_test_seeds_that_all_reach_the_cap_give_no_interval_of_no_width():
    def capped(job, rng):
        return 500 if job.phase == "test" else min(500, 900 * job.config["x"] + rng.gauss(0, 200))

    estimate = search(capped, ha.Retrain()).estimate
    assert estimate.low < 400 and estimate.mean == estimate.high == 500


def test_seeds_that_cannot_support_an_interval_give_the_mean_and_the_number_needed():
    result = search(normal, ha.Retrain(test_seeds=1), trainings=6)
    assert (result.estimate.low, result.estimate.high, result.estimate.more_seeds) == (-math.inf, math.inf, 1)
    assert "An interval needs 1 more test seed." in str(result)
    at_cap = search(lambda job, rng: min(500, 900 * job.config["x"]), ha.Retrain())
    assert at_cap.estimate.mean == 500 and at_cap.estimate.more_seeds > 3


def test_with_many_test_seeds_the_interval_is_students():
    result = search(normal, ha.Retrain(top=1, test_seeds=20))
    scores = result.score_matrix()[:, 0]
    expected = stats.t.interval(0.95, 19, scores.mean(), stats.sem(scores))
    assert (result.estimate.low, result.estimate.high) == pytest.approx(expected)


def test_with_a_report_for_every_episode_the_estimate_rests_on_many_as_the_shortlist_does():
    def episodes(job):
        rng = random.Random(job.seed)
        return [min(300, 6 * step) + rng.gauss(0, 150) for step in range(1, 201)]

    tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="max", max_resource=200, n_trials=4, retrain=ha.Retrain(2, 3), seed=0)
    result = ha.simulate(tuner, episodes, steps=200).result
    assert [result.estimate.mean, *(f.mean for f in result.finalists)] == pytest.approx([300] * 3, abs=30)
    assert "the mean of each run's final value" in str(result)


@pytest.mark.parametrize(
    ("statistic", "reference"), [("iqm", lambda x: stats.trim_mean(x, 0.25)), ("median", np.median)]
)
def test_one_statistic_serves_the_race_the_shortlist_and_the_estimate(statistic, reference):
    def bold_or_steady(job, rng):
        collapses = job.phase != "search" and job.seed % 6 == 0
        return rng.gauss(90, 1) if job.config["x"] else -900 if collapses else rng.gauss(100, 1)

    retrain = ha.Retrain(2, 16, list(range(12)), statistic=statistic)
    result = search(bold_or_steady, retrain, space={"x": [0, 1]}, budget=None)
    assert result.best.config == {"x": 0}
    assert [f.mean for f in result.finalists] == pytest.approx([reference(f.scores) for f in result.finalists])
    estimate = result.estimate
    assert estimate.low < estimate.mean == pytest.approx(reference(result.score_matrix()[:, 0]))
    assert (estimate.statistic, estimate.collapsed) == (statistic, 2 / 12)
    assert "17% of its test runs collapsed" in str(result) and statistic in str(result).lower()
    assert search(bold_or_steady, ha.Retrain(2, 16), space={"x": [0, 1]}, budget=None).best.config == {"x": 1}


def test_the_score_matrix_is_seeds_by_tasks_and_its_iqm_is_over_all_runs():
    across = ha.Across([1, 10, 100], normalize={task: (0, 100 * task) for task in (1, 10, 100)})
    result = search(
        lambda job, rng: job.task * normal(job, rng), ha.Retrain(test_seeds=5, statistic="iqm"), across=across
    )
    matrix, tests = result.score_matrix(), result.finalists[0].tests
    assert matrix == pytest.approx(np.array([[p.score / (100 * p.task) for p in run.parts] for run in tests]))
    assert result.estimate.low < result.estimate.mean == pytest.approx(stats.trim_mean(matrix, 0.25, axis=None))
    assert "By task, on the test seeds" in str(result)


@pytest.mark.parametrize("mode", ["max", "min"])
def test_a_baseline_runs_on_the_winners_seeds_inside_the_budget_and_need_not_lie_in_the_space(mode):
    def final(job, rng):
        assert job.config["epochs"] == 7  # a constant of the space
        return 100 * job.config.get("x", 0.5) + rng.gauss(0, 20) + random.Random(job.trial).gauss(0, 1)

    retrain, space = ha.Retrain(test_seeds=[4, 0, 9], baselines={"default": {}}), {"x": ha.Float(0, 1), "epochs": 7}
    result = search(final, retrain, space=space, mode=mode)
    found, tests = result.comparisons["default"], result.finalists[0].tests
    assert [run.seed for run in found.runs] == [run.seed for run in tests] == [4, 0, 9]
    gaps = [ours.score - theirs.score for ours, theirs in zip(tests, found.runs, strict=True)]
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 2, np.mean(gaps), stats.sem(gaps)))
    assert found.mean == pytest.approx(result.estimate.mean - found.baseline)
    assert result.used <= 40 * STEPS and "the winner is better" in str(result)
    assert all("x" in trial.config for trial in result.trials)


def saving(trial):
    value = trial.config["kind"](trial.config["x"]) + random.Random(trial.seed).gauss(0, 0.1)
    trial.report(1, value, save=lambda folder: (folder / "score").write_text(repr(value)))


def tune(folder, retrain):
    settings = {"n_trials": 4, "pool": ha.InlinePool(), "progress": False, "seed": 0, "directory": folder}
    return ha.tune(
        saving, {"x": ha.Float(0, 1), "kind": [abs]}, mode="max", max_resource=1, retrain=retrain, **settings
    )


def test_a_baseline_can_be_added_mended_or_changed_later_and_only_its_runs_are_trained(tmp_path):
    before = tune(tmp_path, ha.Retrain(2, 2))
    broken = tune(tmp_path, ha.Retrain(2, 2, baselines={"old": {"y": 0}}))
    assert broken.comparisons["old"].seeds == 0 and "It failed on 3 seeds: KeyError: 'x'" in str(broken)
    for _ in range(2):
        after = tune(tmp_path, ha.Retrain(2, 2, baselines={"old": {"x": 0, "kind": math.cos}}))
        assert (after.used, after.estimate) == (before.used + 3, before.estimate)
    assert after.comparisons["old"].mean == pytest.approx(after.best.config["x"] - 1)
    assert ha.load(tmp_path).comparisons["old"].mean == after.comparisons["old"].mean


def test_the_winners_checkpoint_is_the_best_of_the_models_that_the_estimate_describes(tmp_path):
    result = tune(tmp_path, ha.Retrain(2, 2))
    assert [model.phase for model in result.models] == ["test"] * 3 + ["retrain"] * 2 + ["search"]
    assert [float((m.checkpoint / "score").read_text()) for m in result.models] == [m.score for m in result.models]
    assert result.best.checkpoint == result.models[0].checkpoint
    assert result.models[0].score == result.score_matrix().max()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_seeds": [1, 1]}, "no seed twice"),
        ({"test_seeds": [0.5]}, "each of test_seeds must be a whole number"),
        ({"baselines": {"lr": 3e-4}}, "must map names to configurations"),
        ({"baselines": [{"lr": 3e-4}]}, "must map names to configurations"),
        ({"baselines": {"a": {}}, "test_seeds": 0}, "test_seeds must not be 0"),
        ({"statistic": "IQM"}, "did you mean 'iqm'"),
    ],
)
def test_a_slip_is_named_at_once(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ha.Retrain(**settings)
