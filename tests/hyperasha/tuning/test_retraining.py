"""Retraining the shortlist, and the estimate of the winner's true score."""

import os
import statistics

import pytest

import hyperasha as ha
from tests.support.oracle import violations
from tests.support.searches import LINE, RAISE, essence, falling, make, noise, noisy, play

QUIET = {"pool": ha.InlinePool(), "progress": False}


def objective(trial):
    for step in range(1, 10):
        trial.report(step, noisy(trial, step))


def searched(value=noisy, workers=3, **settings):
    with make(**{"max_resource": 9} | settings) as tuner:
        return play(tuner, value, workers=workers).result


def test_top_and_seeds_retrain_that_many_configurations_in_full_on_that_many_seeds():
    result = searched(n_trials=20, retrain=ha.Retrain(top=4, seeds=5, test_seeds=2))
    assert len(result.trials) == 20
    assert [(len(f.runs), len(f.tests)) for f in result.finalists] == [(5, 2), (5, 0), (5, 0), (5, 0)]
    assert all((r.config, r.resource) == (f.config, 9) for f in result.finalists for r in (*f.runs, *f.tests))
    means = [statistics.mean(f.scores) for f in result.finalists]
    assert [f.mean for f in result.finalists] == pytest.approx(sorted(means))
    assert result.best == result.finalists[0].trial == result.shortlist(1)[0]


@pytest.mark.parametrize("retrain", [ha.Retrain(), ha.Retrain(top=3), ha.Retrain(seeds=2), ha.Retrain(3, 3)], ids=repr)
def test_search_retraining_and_test_seeds_are_disjoint_and_finalists_share_theirs(retrain):
    result = searched(budget=500, retrain=retrain)
    longest = max(([run.seed for run in f.runs] for f in result.finalists), key=len)
    assert len(result.finalists) > 1
    assert all([run.seed for run in f.runs] == longest[: len(f.runs)] != [] for f in result.finalists)
    seeds = [*(trial.seed for trial in result.trials), *longest, *(run.seed for run in result.finalists[0].tests)]
    assert len(set(seeds)) == len(seeds)
    assert all(0 <= seed < 2**31 for seed in seeds)


def test_the_estimate_is_the_mean_over_the_test_seeds_alone():
    tests = iter([1.0, 2.0, 6.0])
    result = searched(
        lambda job, step: next(tests) if job.phase == "test" and step == 9 else 0, n_trials=3, retrain=ha.Retrain(2, 2)
    )
    assert result.estimate.low < result.estimate.mean == 3 < result.estimate.high


def test_without_test_seeds_there_is_no_estimate():
    assert searched(n_trials=5).estimate is None
    assert searched(n_trials=5, retrain=ha.Retrain(2, 2, test_seeds=0)).estimate is None


@pytest.mark.parametrize("retrain", [ha.Retrain(), ha.Retrain(2, 3)], ids=["race", "fixed"])
def test_a_lucky_seed_tops_the_search_and_the_reliable_configuration_wins_the_retraining(retrain):
    def value(job, step):
        return 1 if job.config["kind"] == "reliable" else 0 if job.phase == "search" else 2

    settings = {"space": {"kind": ["lucky", "reliable"]}, "schedule": ha.Schedule(9)}
    assert searched(value, **settings).best.config == {"kind": "lucky"}
    result = searched(value, retrain=retrain, **settings)
    assert (result.best.config, result.estimate.mean, result.tied) == ({"kind": "reliable"}, 1, [])


def test_the_result_says_when_finalists_cannot_be_told_apart():
    result = searched(lambda job, step: noise(job.seed, job.config), n_trials=5, retrain=ha.Retrain(3, 3))
    assert result.tied
    assert "can't tell it apart" in str(result)


def test_a_finalists_failed_seeds_count_against_it_in_plain_sight():
    def value(job, step):
        return RAISE if job.config["x"] == 1 and job.trial in (2, 3) else job.config["x"]

    result = searched(value, space={"x": [1, 2]}, schedule=ha.Schedule(9), retrain=ha.Retrain(2, 3))
    assert [(f.config["x"], f.failed, f.mean) for f in result.finalists] == [(2, 0, 2), (1, 1, 1)]
    assert "failed" in str(result)


@pytest.mark.parametrize("retrain", [ha.Retrain(), ha.Retrain(2, 2)], ids=["race", "fixed"])
def test_a_retraining_in_which_everything_fails_ends_and_says_so(retrain):
    result = searched(
        lambda job, step: noisy(job, step) if job.phase == "search" else RAISE, n_trials=5, retrain=retrain
    )
    assert result.estimate is None
    assert "failed on 3 of its 3 test seeds" in str(result)


def test_one_configuration_is_tested_without_a_race():
    result = searched(space={"x": [1]}, retrain=ha.Retrain())
    assert (len(result.runs), result.estimate.seeds) == (4, 3)


def test_the_race_is_the_same_on_any_number_of_workers():
    one, many = (searched(workers=n, n_trials=12, schedule=ha.Schedule(9), retrain=ha.Retrain()) for n in (1, 7))
    assert essence(one) == essence(many)


@pytest.mark.parametrize("kept", [False, True], ids=["in memory", "in a folder"])
def test_retraining_afterwards_gives_what_retraining_in_the_call_gives_and_leaves_the_old_result(kept, tmp_path):
    before = searched(n_trials=9, directory=tmp_path if kept else None)
    after = before.retrain(objective, top=3, seeds=2, **QUIET)
    assert essence(after) == essence(searched(n_trials=9, retrain=ha.Retrain(3, 2)))
    assert essence(before) == essence(searched(n_trials=9))
    assert not kept or essence(ha.load(tmp_path)) == essence(after)


@pytest.mark.parametrize("kept", [False, True], ids=["in memory", "in a folder"])
@pytest.mark.parametrize("request_", [{"top": 5, "seeds": 4}, {}], ids=["fixed", "race"])
def test_the_same_retraining_twice_trains_nothing(request_, kept, tmp_path):
    first = searched(n_trials=9, directory=tmp_path if kept else None).retrain(objective, **request_, **QUIET)
    assert essence(first.retrain(objective, **request_, **QUIET)) == essence(first)


def test_larger_counts_add_runs_and_smaller_ones_lose_none(tmp_path):
    first = searched(n_trials=9, directory=tmp_path).retrain(objective, top=2, seeds=2, **QUIET)
    more = first.retrain(objective, top=3, seeds=4, test_seeds=5, **QUIET)
    at_once = searched(n_trials=9).retrain(objective, top=3, seeds=4, test_seeds=5, **QUIET)
    assert [(f.id, f.scores) for f in more.finalists] == [(f.id, f.scores) for f in at_once.finalists]
    assert (more.estimate, more.runs[: len(first.runs)]) == (at_once.estimate, first.runs)
    assert len({(run.config["x"], run.seed) for run in more.runs}) == len(more.runs)
    assert essence(more.retrain(objective, top=2, seeds=1, test_seeds=1, **QUIET)) == essence(more)
    assert not violations(more)


def test_top_1_means_the_winner_of_the_retraining_and_not_of_the_search():
    def lucky_in_the_search(trial):
        trial.report(9, 1 - trial.config["x"])

    first = searched(falling, n_trials=5, schedule=ha.Schedule(9))
    raced = first.retrain(lucky_in_the_search, top=3, seeds=2, **QUIET)
    tested = raced.retrain(lucky_in_the_search, top=1, test_seeds=6, **QUIET)
    assert first.best.id != raced.best.id == tested.best.id
    assert (tested.estimate.seeds, len(tested.runs) - len(raced.runs), len(tested.finalists)) == (6, 3, 3)


@pytest.mark.parametrize("allow_changes", [False, True])
def test_another_objective_retrains_on_fresh_seeds_unless_its_scores_compare(allow_changes, tmp_path):
    first = searched(n_trials=9, directory=tmp_path).retrain(objective, top=2, seeds=2, **QUIET)
    second = first.retrain(lambda trial: 100.0, top=2, seeds=2, allow_changes=allow_changes, **QUIET)
    assert second.estimate.mean == (first.estimate.mean if allow_changes else 100)
    assert not {run.seed for run in first.runs} & {run.seed for run in second.runs[len(first.runs) :]}


def test_more_seeds_in_the_call_add_to_its_retraining_if_the_budget_can_pay(tmp_path):
    first = searched(n_trials=9, budget=200, retrain=ha.Retrain(2, 2), directory=tmp_path)
    second = searched(n_trials=9, budget=200, retrain=ha.Retrain(2, 3, 4), directory=tmp_path)
    assert [len(f.runs) for f in second.finalists] == [3, 3] and second.estimate.seeds == 4
    assert second.best.id != first.best.id or len(second.runs) == len(first.runs) + 3
    with pytest.raises(ValueError, match="budget=200 is too small"):
        searched(n_trials=9, budget=200, retrain=ha.Retrain(2, 8, 4), directory=tmp_path)


def timed(directory, workers=1, step_time=lambda job: 1, **settings):
    with make(max_resource=9, directory=directory, **settings) as tuner:
        curve = lambda job: [noisy(job, step) for step in range(1, 10)]  # noqa: E731
        return ha.simulate(tuner, curve, steps=9, workers=workers, step_time=step_time).result


@pytest.mark.parametrize("limits", [{"budget": 150}, {"n_trials": 8}, {}], ids=repr)
@pytest.mark.parametrize("raised", [1500, 5000])
def test_test_seeds_that_a_timeout_cut_off_run_once_it_is_raised(limits, raised, tmp_path):
    settings = {"retrain": ha.Retrain(2, 2), "step_time": lambda job: 40 if job.phase == "test" else 1, **limits}
    first = timed(tmp_path, timeout=600, **settings)
    assert not first.estimate or first.estimate.seeds < 3
    second = timed(tmp_path, timeout=raised if limits else raised + 300, **settings)
    assert second.estimate.seeds == 3
    assert not limits or second.trials == first.trials


@pytest.mark.parametrize("timeout", [34, 45, 100])
def test_a_doubled_timeout_lets_a_search_on_many_workers_go_on(timeout, tmp_path):
    first = timed(tmp_path, workers=16, timeout=timeout, retrain=ha.Retrain(5, 5))
    second = timed(tmp_path, workers=16, timeout=2 * timeout, retrain=ha.Retrain(5, 5))
    assert len(second.trials) > 1.2 * len(first.trials)
    assert (second.estimate.seeds, second.elapsed <= 2 * timeout) == (3, True)


def test_a_bug_in_every_retraining_run_is_raised_and_the_runs_are_repeated_once_it_is_mended(tmp_path):
    def sometimes_broken(trial):
        assert not (tmp_path / "broken").exists()
        objective(trial)

    result = searched(n_trials=9, directory=tmp_path / "run")
    (tmp_path / "broken").touch()
    with pytest.raises(ha.SearchFailed, match="retraining runs in a row failed"):
        result.retrain(sometimes_broken, **QUIET)
    (tmp_path / "broken").unlink()
    mended, unharmed = result.retrain(sometimes_broken, **QUIET), searched(n_trials=9).retrain(objective, **QUIET)
    assert [(f.id, f.scores, f.failed) for f in mended.finalists] == [(f.id, f.scores, 0) for f in unharmed.finalists]
    assert (mended.estimate, mended.used) == (unharmed.estimate, unharmed.used)


@pytest.mark.parametrize("seed", range(4))
def test_every_finalist_has_a_fully_trained_model_also_after_the_search_is_extended(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)

    def saving(trial):
        assert not trial.checkpoint or (trial.checkpoint / "model").exists()
        for step in range(trial.start + 1, 4):
            state = f"{trial.config['x']} {step}"
            trial.report(
                step, noisy(trial, step), save=lambda folder, state=state: (folder / "model").write_text(state)
            )

    def search(**limits):
        settings = {"mode": "min", "max_resource": 3, "seed": seed, "sampler": "random", "directory": tmp_path}
        return ha.tune(saving, LINE, **settings, **limits, **QUIET)

    results = [
        search(n_trials=12),
        search(n_trials=12, retrain=ha.Retrain(8, 1)),
        search(n_trials=150, retrain=ha.Retrain(16, 1)),
    ]
    assert any(finalist.trial.status == "paused" for finalist in results[1].finalists)
    for trial in [results[0].best, *(finalist.trial for result in results for finalist in result.finalists)]:
        assert (trial.checkpoint / "model").read_text() == f"{trial.config['x']} 3"
    assert all(run.checkpoint for run in results[2].runs if run.phase != "search")


def test_an_interrupted_search_goes_on_after_a_retraining_in_between(tmp_path):
    with make(max_resource=9, n_trials=9, directory=tmp_path) as tuner:
        tuner.tell(tuner.ask(), 9, 1.0)
        tuner.ask()
    ha.load(tmp_path).retrain(objective, top=1, seeds=1, **QUIET)
    assert len(searched(n_trials=9, directory=tmp_path).trials) == 9


def test_retraining_afterwards_names_what_it_lacks(tmp_path):
    space = {"x": ha.Float(0, 1), "kind": [dict]}
    result = searched(space=space, score=min, n_trials=3, directory=tmp_path)
    with pytest.raises(TypeError, match="either a Retrain or top"):
        result.retrain(objective, ha.Retrain(), top=2)
    with pytest.raises(ValueError, match=r"load\(directory, score="):
        ha.load(tmp_path).retrain(objective)
    with pytest.raises(ValueError, match=r"load\(directory, space="):
        ha.load(tmp_path, score=min).retrain(objective)
    with pytest.raises(ValueError, match="nothing to retrain"):
        make().result().retrain(objective)
    assert ha.load(tmp_path, score=min, space=space).retrain(objective, top=1, seeds=1, **QUIET).estimate


@pytest.mark.parametrize("mistake", [{"objective": None}, {"n_jobs": 0}, {"njobs": 2}], ids=repr)
def test_a_mistaken_call_to_retrain_leaves_the_earlier_retraining_in_place(mistake, tmp_path):
    result = searched(n_trials=5, retrain=ha.Retrain(2, 2), directory=tmp_path)
    with pytest.raises((TypeError, ValueError), match=next(iter(mistake))):
        result.retrain(**{"objective": objective} | mistake)
    assert essence(ha.load(tmp_path)) == essence(result)


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize("budget", [156, 163, 170, 200, 301])
def test_no_retraining_run_is_dropped_where_reports_land_past_max_resource(budget, workers):
    tuner = make(max_resource=10, budget=budget, retrain=ha.Retrain(3, 3))
    result = play(tuner, noisy, steps=[4, 8, 12], workers=workers).result
    assert {len(f.runs) for f in result.finalists} == {3}
    assert result.estimate.seeds == 3
    assert result.used <= budget + 4 * workers


@pytest.mark.parametrize("workers", [1, 4, 32])
@pytest.mark.parametrize("slowness", [0, 10], ids=["equally fast", "the best are the slowest"])
def test_a_timeout_alone_ends_with_an_estimate_in_time(slowness, workers):
    clock = ha.VirtualClock()
    run = ha.simulate(
        make(max_resource=9, timeout=900, retrain=ha.Retrain(), clock=clock),
        lambda job: [noisy(job, step) for step in range(1, 10)],
        steps=9,
        workers=workers,
        step_time=lambda job: 1 + slowness * (1 - job.config["x"]) ** 2 / 2 if slowness else 5,
        clock=clock,
    )
    assert run.wall_time <= 900
    assert run.result.estimate.seeds == 3


def test_retraining_afterwards_is_not_shown_as_an_overrun():
    after = searched(budget=90).retrain(objective, top=2, seeds=2, **QUIET)
    assert "the budget of 90 does not cover retraining afterwards" in str(after)


@pytest.mark.parametrize("workers", [1, 4])
def test_a_deterministic_objective_has_no_race_and_its_search_gets_the_resource(workers, tmp_path):
    settings = {"budget": 40 * 27, "retrain": ha.Retrain(), "directory": tmp_path}
    with make(**settings) as tuner:
        result = play(tuner, falling, workers=workers, resumable=True).result
    assert [run.phase for run in result.runs if run.phase != "search"] == 2 * ["retrain"] + 3 * ["test"]
    assert sum(trial.resource for trial in result.trials) > 32 * 27
    assert result.best.score == min(trial.score for trial in result.trials)
    assert result.estimate.mean == result.best.score and not violations(result)
    with make(**settings) as tuner:
        assert tuner.finished


def test_where_seeds_matter_more_than_two_finalists_race_and_no_worker_waits_for_a_whole_run():
    tuner = make(budget=30 * 27, retrain=ha.Retrain())
    result = ha.simulate(tuner, lambda job: [noisy(job, step) for step in range(1, 28)], steps=27).result
    starts = [finalist.runs[0].spans[0][0] for finalist in result.finalists]
    assert len(starts) == 3 and max(starts) - min(starts) <= 1


def race_runs(result):
    return sum(run.phase == "retrain" for run in result.runs)


@pytest.mark.parametrize("seed", range(8))
def test_a_flag_of_success_that_comes_again_by_chance_does_not_call_off_the_race(seed):
    tuner = make(max_resource=3, budget=120, retrain=ha.Retrain(), seed=seed)
    result = play(tuner, lambda job, step: 1 if step < 3 else float(noise(job.seed) < job.config["x"] - 1)).result
    assert race_runs(result) >= 5


def test_a_race_that_was_called_off_is_held_once_the_search_is_extended_with_a_noisy_objective(tmp_path):
    for budget, value in [(20, falling), (60, noisy)]:
        with make(budget=budget * 27, retrain=ha.Retrain(), directory=tmp_path) as tuner:
            result = play(tuner, value).result
    assert sum(len(finalist.runs) for finalist in result.finalists) >= 5


def test_a_lucky_trial_that_comes_after_the_race_was_called_off_must_face_the_deterministic_leader():
    retrained = []

    def value(job, step):
        retrained.extend([job] if job.phase == "retrain" else [])
        if retrained and job.config != retrained[0].config:
            return (-5 if job.phase == "search" else 5) + 1 / step
        return falling(job, step)

    result = play(make(budget=40 * 27, retrain=ha.Retrain()), value).result
    assert min(trial.score for trial in result.trials) < -4
    assert result.best.config == retrained[0].config and not violations(result)
