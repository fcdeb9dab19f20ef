import itertools
import random

import pytest

import hyperasha as ha
from tests.support.oracle import violations
from tests.support.searches import LINE, RAISE, falling, make, play


def always(job, step):
    return RAISE


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("promotion", ["auto", "sync"])
def test_when_the_first_several_trials_fail_the_search_stops_with_their_traceback(workers, promotion):
    tuner = make(budget=10_000, schedule=ha.Schedule(promotion=promotion))
    assert 3 <= len(play(tuner, always, workers=workers).result.trials) <= 30
    with pytest.raises(ha.SearchFailed, match="Traceback: boom"):
        tuner.check()


def test_a_short_search_in_which_all_fail_raises_too():
    tuner = make(n_trials=2)
    play(tuner, always)
    with pytest.raises(ha.SearchFailed, match="2 error"):
        tuner.check()


def test_quick_failures_do_not_end_a_search_whose_first_trial_is_still_training():
    tuner = make()
    tuner.ask()
    for _ in range(30):
        tuner.fail(tuner.ask(), "error")
    tuner.check()
    assert tuner.ask()


def test_a_search_that_breaks_midway_ends_although_failures_use_no_budget():
    tuner = make(budget=10_000)
    play(tuner, lambda job, step: RAISE if job.trial > 5 else falling(job, step))
    with pytest.raises(ha.SearchFailed, match="in a row"):
        tuner.check()


def test_an_objective_may_reject_nearly_all_of_its_space():
    tuner = make(n_trials=700, schedule=ha.Schedule(27))
    while job := tuner.ask():
        if job.trial % 300 == 20:
            tuner.done(job, 1.0)
        else:
            tuner.fail(job, "invalid_config")
    tuner.check()
    assert tuner.result().failures == {"invalid_config": 697}


def test_a_search_that_gave_up_goes_on_once_the_fault_is_mended(tmp_path):
    with make(budget=100, directory=tmp_path) as tuner:
        play(tuner, always)
    with make(budget=100, directory=tmp_path) as tuner:
        assert play(tuner).result.best.status == "completed"
        tuner.check()


def test_a_pair_that_was_meant_as_a_range_is_pointed_out():
    tuner = ha.Tuner({"lr": (0.001, 0.1), "sizes": [(8, 16), (16, 32)]}, mode="min", max_resource=9)
    play(tuner, always)
    with pytest.raises(ha.SearchFailed, match=r"'lr' is a tuple.*Float\(0.001, 0.1\)"):
        tuner.check()


def call(directory, value, workers=1, resumable=False, **settings):
    """One call on a run folder: what the workers saw, and the message with which the search gave up, if it did."""
    with make(directory=directory, **settings) as tuner:
        played = play(tuner, value, workers=workers, resumable=resumable)
        try:
            tuner.check()
        except ha.SearchFailed as error:
            return played, str(error)
    return played, None


@pytest.mark.parametrize("size", [3, 30])
def test_the_points_of_a_grid_that_a_typo_failed_run_once_it_is_mended(size, tmp_path):
    grid = {"space": {"x": list(range(size))}, "sampler": "grid"}
    assert "Mend the cause" in call(tmp_path, always, **grid)[1]
    assert call(tmp_path, always, **grid)[1]
    played, gave_up = call(tmp_path, falling, **grid)
    assert (gave_up, played.result.failures, played.result.best.config) == (None, {}, {"x": 0})
    assert [trial.config["x"] for trial in played.result.trials] == list(range(size))


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(
    "limits", [{"n_trials": 60}, {"budget": 600}, {"budget": 700, "retrain": ha.Retrain()}], ids=str
)
@pytest.mark.parametrize("resumable", [False, True])
def test_an_outage_ends_the_search_early_and_costs_no_trial_and_no_resource(workers, limits, resumable, tmp_path):
    reports = itertools.count()
    settings = {"workers": workers, "resumable": resumable, **limits}
    before, gave_up = call(tmp_path, lambda job, step: RAISE if next(reports) > 100 else falling(job, step), **settings)
    assert gave_up and before.result.failures["error"] <= 8 + 5 * workers
    after, gave_up = call(tmp_path, falling, **settings)
    result = after.result
    assert (gave_up, result.failures, violations(result)) == (None, {}, [])
    assert len(result.trials) == limits.get("n_trials", len(result.trials))
    assert result.used == sum(run.resource for run in result.runs) <= limits.get("budget", result.used)


def test_an_outage_in_the_last_few_trials_is_made_good_by_the_next_call(tmp_path):
    played, gave_up = call(tmp_path, lambda job, step: RAISE if job.trial > 15 else falling(job, step), n_trials=20)
    assert (gave_up, played.result.failures) == (None, {"error": 4})
    assert call(tmp_path, falling, n_trials=20)[0].result.failures == {}


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("n_trials", [9, 100])
def test_a_bug_in_loading_ends_the_search_early_and_the_leaders_go_on_after_the_mend(workers, n_trials, tmp_path):
    settings = {"workers": workers, "resumable": True, "n_trials": n_trials}
    before, gave_up = call(tmp_path, lambda job, step: RAISE if job.start else falling(job, step), **settings)
    failed = {trial.id: trial.resource for trial in before.result.trials if trial.failure}
    assert "on resuming" in gave_up and len(failed) <= 3 + workers
    after, gave_up = call(tmp_path, falling, **settings)
    assert {job.trial: job.start for job in after.jobs[: len(failed)]} == failed
    assert (gave_up, after.result.failures, violations(after.result)) == (None, {}, [])


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize(("broken_step", "most"), [(2, 16), (20, 60)])
def test_a_bug_after_the_first_report_ends_the_search_too(broken_step, most, resumable, workers, tmp_path):
    settings = {"workers": workers, "resumable": resumable, "n_trials": 60}
    before, gave_up = call(tmp_path, lambda job, s: RAISE if s == broken_step else falling(job, s), **settings)
    assert gave_up and len(before.result.trials) < most + workers and before.result.failures["error"] <= 8 + workers
    after, gave_up = call(tmp_path, falling, **settings)
    assert (gave_up, after.result.failures, after.result.best.resource) == (None, {}, 27)


@pytest.mark.parametrize("sampler", ["random", "model"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "fails",
    [
        lambda job, step: job.config["x"] < 0.6,
        lambda job, step: job.config["x"] < 0.3 and step == 12,
        lambda job, step: random.Random(job.seed).random() < 0.5,
    ],
    ids=["a region", "the leaders, late", "half at random"],
)
def test_failures_that_are_the_trials_own_do_not_end_a_search(fails, seed, sampler, tmp_path):
    def value(job, step):
        return RAISE if job.trial and fails(job, step) else falling(job, step)

    played, gave_up = call(tmp_path, value, workers=3, n_trials=200, seed=seed, sampler=sampler, configs=[{"x": 0.9}])
    assert (gave_up, len(played.result.trials)) == (None, 200)


def test_a_grid_goes_on_past_an_option_that_always_fails(tmp_path):
    grid = {"space": {"kind": ["fine", "broken", "good"], "x": list(range(20))}, "sampler": "grid"}
    played, gave_up = call(
        tmp_path, lambda job, s: RAISE if job.config["kind"] == "broken" else falling(job, s), **grid
    )
    assert (gave_up, played.result.failures, len(played.result.trials)) == (None, {"error": 20}, 60)


def test_trials_that_run_again_stay_within_the_budget(tmp_path):
    settings = {"budget": 3 * 27, "schedule": ha.Schedule(27)}
    assert len(call(tmp_path, always, **settings)[0].result.trials) == 8
    assert call(tmp_path, falling, **settings)[0].result.used == 3 * 27
    assert call(tmp_path, falling, **settings | {"budget": 8 * 27})[0].result.failures == {}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("step", [2, 10, 27])
@pytest.mark.parametrize("resumable", [False, True])
def test_when_all_leaders_fail_by_their_own_doing_a_control_shows_it_and_the_search_goes_on(
    resumable, step, seed, tmp_path
):
    def value(job, at):
        return RAISE if job.config["x"] < 0.4 and at == step else falling(job, at)

    played, gave_up = call(tmp_path, value, resumable=resumable, n_trials=40, seed=seed, sampler="model")
    result = played.result
    assert (gave_up, result.best.status, violations(result)) == (None, "completed", [])
    assert len(result.trials) == 40


def test_a_bug_after_the_first_report_that_resumed_trials_skip_ends_the_search_early(tmp_path):
    def value(job, step):
        return RAISE if step == 2 and not job.start else falling(job, step)

    played, gave_up = call(tmp_path, value, resumable=True, n_trials=100)
    assert gave_up and played.result.failures["error"] <= 12


@pytest.mark.parametrize("limits", [{"n_trials": 30}, {"budget": 400}], ids=str)
def test_penalties_do_not_hide_a_typo_in_all_other_trials(limits, tmp_path):
    def broken(trial):
        return 1e9 if trial.config["x"] > 0.75 else trial.config["typo"]

    def mended(trial):
        if trial.config["x"] > 0.75:
            return 1e9
        for step in range(1, 28):
            trial.report(step, falling(trial, step))

    options = {"mode": "min", "max_resource": 27, "seed": 0, "pool": ha.InlinePool(), "progress": False, **limits}
    with pytest.raises(ha.SearchFailed, match="typo"):
        ha.tune(broken, LINE, directory=tmp_path, **options)
    result = ha.tune(mended, LINE, directory=tmp_path, **options)
    assert result.failures == {} and result.best.score < 1
