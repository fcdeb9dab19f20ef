"""`across=`: one configuration on several tasks and seeds."""

import math
import random
import shutil
from collections import Counter

import numpy as np
import pytest

import hyperasha as ha
from hyperasha.cli import main

STEPS = 9
CENTRES = {"left": 0.3, "right": 0.7, "middle": 0.5}
SPACE = {"x": ha.Float(0, 1)}


def loss(x, task, seed, step, noise=0.0):
    return (x - CENTRES.get(task, 0.5)) ** 2 + 0.1 / step + random.Random(seed).gauss(0, noise)


def curve(job, noise=0.0):
    return [loss(job.config["x"], job.task, job.seed, step, noise) for step in range(1, STEPS + 1)]


def tuner_for(across=tuple(CENTRES), budget=90 * STEPS, **settings):
    settings = {"mode": "min", "seed": 0} | settings
    return ha.Tuner(SPACE, max_resource=STEPS, budget=budget, across=across, **settings)


def search(curve=curve, workers=4, resumable=True, **settings):
    with tuner_for(**settings) as tuner:
        return ha.simulate(tuner, curve, steps=STEPS, workers=workers, resumable=resumable).result


def check_whole(result, runs):
    assert [(part.status, part.resource) for part in result.best.parts] == [("completed", STEPS)] * runs
    assert not [run for run in result.runs if run.status == "running"]
    assert [finding.message for finding in result.diagnose() if finding.code == "audit_failed"] == []


def essence(result):
    runs = [(run.id, run.task, run.seed, run.status, run.score, run.curve, run.rungs) for run in result.runs]
    return runs, result.used, result.best.id, result.estimate, result.scales, result.rungs()


@pytest.mark.parametrize("resumable", [True, False])
@pytest.mark.parametrize("workers", [1, 8])
def test_the_winner_suits_all_tasks(workers, resumable):
    result = search(workers=workers, resumable=resumable)
    check_whole(result, 3)
    assert result.best.config["x"] == pytest.approx(0.5, abs=0.08)
    assert [part.task for part in result.best.parts] == list(CENTRES)
    parts = [part for trial in result.trials for part in trial.parts]
    assert sum(part.resource for part in parts) <= result.used == sum(part.seconds for part in parts) <= 90 * STEPS
    assert len({str(trial.config) for trial in result.trials}) == len(result.trials)


@pytest.mark.parametrize("resumable", [True, False])
def test_where_tasks_agree_most_configurations_cost_one_short_run(resumable):
    trials = search(across=["a", "b", "c"], resumable=resumable, sampler="random").trials
    assert sum(len(trial.parts) == 1 and trial.parts[0].resource < STEPS for trial in trials) > 0.8 * len(trials)


@pytest.mark.parametrize("task", CENTRES)
def test_no_unit_or_offset_of_a_task_changes_a_decision(task):
    def stretched(job):
        return np.array(curve(job, 0.01)) * 1024 + 4096 if job.task == task else curve(job, 0.01)

    plain, other = search(lambda job: curve(job, 0.01), sampler="random"), search(stretched, sampler="random")
    assert [(t.status, t.resource) for t in plain.trials] == [(t.status, t.resource) for t in other.trials]
    assert plain.best.id == other.best.id
    assert plain.best.score == pytest.approx(other.best.score, abs=1e-6)


def test_a_first_task_that_nobody_learns_hides_no_winner():
    result = search(
        lambda job: [1.0] * STEPS if job.task == "impossible" else curve(job), across=["impossible", "left"]
    )
    assert result.best.config["x"] == pytest.approx(0.3, abs=0.05)


def test_one_diverged_run_does_not_take_its_task_off_the_scale():
    def diverging(job):
        return [1e9] * STEPS if job.task == "right" and job.config["x"] < 0.1 else curve(job)

    result = search(diverging, across=["right", "left"], configs=[{"x": 0.05}])
    assert result.scales["right"][1] < 1
    assert result.best.config["x"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("aggregate", "winner", "score"), [("mean", 0, 0.45), ("median", 1, 0.6), ("iqm", 1, 0.6), ("worst", 2, 0.3)]
)
def test_given_scales_and_the_aggregate_make_the_score(aggregate, winner, score):
    shares = [(0.2, 0.2, 0.4, 1), (0, 0.6, 0.6, 0.6 - 1e-9), (0.3, 0.3, 0.3, 0.3)]
    ends = {0: (0, 1), 1: (-20, 20), 2: (0, 500), 3: (100, 200)}
    across = ha.Across(range(4), normalize=ends, aggregate=aggregate)
    tuner = ha.Tuner({"i": [0, 1, 2]}, mode="max", max_resource=1, across=across, schedule=ha.Schedule(
        brackets=[ha.Bracket(1)], promotion="stop", min_rung_size=10
    ))  # fmt: skip
    while job := tuner.ask():
        worst, best = ends[job.task]
        tuner.done(job, worst + shares[job.config["i"]][job.task] * (best - worst))
    assert (tuner.result().best.config["i"], tuner.result().best.score) == (winner, pytest.approx(score))


def test_the_runs_of_one_configuration_go_to_several_workers_at_once():
    tuner = tuner_for(ha.Across(list(CENTRES), seeds=2), budget=None, n_trials=1)
    run = ha.simulate(tuner, curve, steps=STEPS, workers=6)
    check_whole(run.result, 6)
    assert run.wall_time <= 3 * STEPS
    assert Counter(part.task for part in run.result.best.parts) == dict.fromkeys(CENTRES, 2)
    assert len({part.seed for part in run.result.best.parts}) == 6


def test_seeds_alone_keep_the_objectives_unit():
    result = search(lambda job: curve(job, 0.05), across=ha.Across(seeds=4))
    check_whole(result, 4)
    assert result.best.score == pytest.approx(np.mean([part.score for part in result.best.parts]))
    assert {part.task for part in result.best.parts} == {None}


def test_a_failure_on_one_task_fails_the_configuration_and_names_the_task():
    def failing(job):
        return [1, math.nan] * STEPS if job.task == "right" and 0.4 < job.config["x"] < 0.5 else curve(job)

    result = search(failing)
    check_whole(result, 3)
    failed = [trial for trial in result.trials if trial.failure]
    assert failed and all("(on task 'right')" in trial.failure.message and trial.score is None for trial in failed)


@pytest.mark.parametrize("seed", range(150))
def test_any_search_ends_within_its_limits_with_a_whole_winner(seed):
    rng = random.Random(seed)
    across = ha.Across(range(rng.choice([1, 2, 3, 7])), rng.choice([1, 1, 2, 5]), None, rng.choice(["mean", "worst"]))
    tasks = len(across.tasks)
    retrain = rng.choice([None, ha.Retrain(), ha.Retrain(2, 2, [7, 8], {"default": {"x": 2}}, "iqm")])
    wholes = rng.choice([1, 1.3, 2, 5, 12])
    budget = STEPS * (across.runs * wholes + (8 * tasks if retrain else 0))
    schedule = rng.choice(
        [ha.Schedule(), ha.Schedule(promotion="stop"), ha.Schedule(2, 2), ha.Schedule(allocation="hyperband")]
    )
    settings = {"retrain": retrain, "schedule": schedule, "sampler": "random", "n_trials": rng.choice([None, None, 5])}
    workers, resumable = rng.choice([1, 3, 16]), rng.random() < 0.5
    result = search(lambda job: curve(job, 0.1), workers, resumable, across=across, budget=budget, **settings)
    assert result.used <= budget + (workers - 1 if wholes < 5 else 0)  # the first reports land past provisional rungs
    assert any(trial.status == "completed" for trial in result.trials)
    if retrain:
        assert result.score_matrix().shape == (retrain.test_count, tasks)
        assert not [run for run in result.runs if run.status == "running"]
        assert "audit_passed" in [finding.code for finding in result.diagnose()]
    else:
        check_whole(result, across.runs)
    assert str(result)


@pytest.mark.parametrize("resumable", [True, False])
def test_a_journal_cut_after_any_line_loads_and_goes_on(tmp_path, resumable):
    def noisy(job):
        return curve(job, 0.02)

    settings = {"budget": 22 * STEPS, "retrain": ha.Retrain(2, 1, 1, {"default": {"x": 0}}), "resumable": resumable}
    live = search(noisy, directory=tmp_path / "whole", **settings)
    assert essence(ha.load(tmp_path / "whole")) == essence(live)
    lines = (tmp_path / "whole/journal.jsonl").read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines), 3):
        shutil.rmtree(folder := tmp_path / "cut", ignore_errors=True)
        folder.mkdir()
        (folder / "journal.jsonl").write_bytes(b"".join(lines[:count]))
        result = search(noisy, directory=folder, **settings)
        assert result.used <= 22 * STEPS
        assert (result.estimate.seeds, result.comparisons["default"].seeds) == (1, 1)
        assert not [run for run in result.runs if run.status == "running"]


def test_under_a_timeout_the_winner_is_whole():
    for workers in (1, 4):
        check_whole(search(workers=workers, budget=None, timeout=40 * STEPS / workers), 3)


def test_a_search_is_extended_after_its_retraining(tmp_path):
    settings = {"curve": lambda job: curve(job, 0.02), "directory": tmp_path, "retrain": ha.Retrain()}
    first, second = search(budget=60 * STEPS, **settings), search(budget=150 * STEPS, **settings)
    assert len(second.trials) > len(first.trials)
    assert second.score_matrix().shape == (3, 3) and second.used <= 150 * STEPS


def objective(trial):
    if trial.checkpoint:
        assert (trial.checkpoint / "state").read_text() == f"{trial.task} {trial.seed} {trial.start}"
    for step in range(trial.start + 1, STEPS + 1):
        state = f"{trial.task} {trial.seed} {step}"
        value = loss(trial.config["x"], trial.task, trial.seed, step, 0.01)
        trial.report(step, value, save=lambda folder, state=state: (folder / "state").write_text(state))


def tune(objective, folder, **settings):
    settings = {"budget": 40 * STEPS, "across": list(CENTRES), "pool": ha.InlinePool(), "seed": 0} | settings
    return ha.tune(objective, SPACE, mode="min", max_resource=STEPS, directory=folder, progress=False, **settings)


def test_on_workers_each_run_resumes_its_own_model_and_the_winner_keeps_one_for_each_task(tmp_path):
    result = tune(objective, tmp_path, pool=ha.LocalPool(2))
    check_whole(result, 3)
    result = result.retrain(objective, top=2, seeds=1, test_seeds=[5, 6], n_jobs=2, progress=False)
    assert [(model.phase, model.seed in (5, 6)) for model in result.models[:6]] == [("test", True)] * 6
    for model in result.models:
        assert (model.checkpoint / "state").read_text() == f"{model.task} {model.seed} {STEPS}"


@pytest.mark.parametrize("first", [None, 1e9])
def test_an_objective_may_return_a_number_or_a_penalty(tmp_path, first):
    def returning(trial):
        if first and trial.config["x"] > 0.05:
            return objective(trial)
        return first or loss(trial.config["x"], trial.task, trial.seed, STEPS)

    result = tune(returning, tmp_path, configs=[{"x": 0}], budget=80 * STEPS)
    check_whole(result, 3)
    assert result.best.config["x"] == pytest.approx(0.5, abs=0.1)
    assert min(part.resource for trial in result.trials for part in trial.parts) == (1 if first else STEPS)


def test_a_task_that_always_fails_ends_the_search_early_and_the_mended_call_goes_on(tmp_path):
    def typo(trial):
        return CENTRES["rihgt"] if trial.task == "right" else objective(trial)

    with pytest.raises(ha.SearchFailed, match="on task 'right'"):
        tune(typo, tmp_path, budget=300 * STEPS)
    assert ha.load(tmp_path).used < 60 * STEPS
    result = tune(objective, tmp_path, budget=100 * STEPS)
    check_whole(result, 3)
    assert not result.failures


def test_a_mistake_in_the_objective_loses_nothing(tmp_path):
    def looping(trial):
        for step in (1, 2, 1) if trial.task == "right" else range(1, STEPS + 1):
            trial.report(step, trial.config["x"])

    with pytest.raises(ha.UsageError, match="across="):
        tune(looping, tmp_path)
    result = tune(objective, tmp_path)
    check_whole(result, 3)
    assert result.used == sum(part.resource for trial in result.trials for part in trial.parts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (lambda: {"across": "CartPole-v1"}, "tasks must be a list"),
        (lambda: {"across": []}, "at least one task"),
        (lambda: {"across": ["a", "a"]}, "none twice"),
        (lambda: {"across": [dict, list]}, "names or numbers"),
        (lambda: {"across": [{"env": "a"}]}, "names or numbers"),
        (lambda: {"across": ha.Across(seeds=[1, 2])}, "seeds must be a whole number"),
        (lambda: {"across": ha.Across(["a"], aggregate="min")}, "aggregate must be one of"),
        (lambda: {"across": ha.Across(["ant"], normalize={"Ant": (1, 0)})}, "lacks the task 'ant'; did you mean"),
        (lambda: {"across": ha.Across(["a"], normalize={"a": 500})}, "two different scores"),
        (lambda: {"across": ha.Across(["a"], normalize={"a": (0, 1)})}, "the higher score comes first"),
        (lambda: {"budget": 2 * STEPS}, "need a budget of at least 27"),
        (lambda: {"budget": 9 * STEPS, "retrain": ha.Retrain()}, "need a budget of at least 108"),
        (lambda: {"schedule": ha.Schedule(promotion="sync")}, "lets no worker wait"),
    ],
)
def test_a_slip_is_named_at_once(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tuner_for(**settings())


def test_a_resume_with_other_tasks_is_refused(tmp_path):
    search(directory=tmp_path, budget=9 * STEPS)
    with pytest.raises(ValueError, match=r"different search: across\.tasks"):
        search(directory=tmp_path, across=["left"])


@pytest.mark.parametrize(
    ("tasks", "reports", "end", "schedule"), [(3, 18, 1, ha.Schedule()), (1, 2, 1000, ha.Schedule(1))]
)
def test_rungs_that_round_apart_or_that_reports_skip_still_give_a_whole_winner(tasks, reports, end, schedule):
    across, steps = ha.Across(range(tasks), tasks), [end * (i + 1) / reports for i in range(reports)]
    settings = {"budget": 12 * across.runs * end, "schedule": schedule, "sampler": "random", "seed": 0}
    tuner = ha.Tuner(SPACE, mode="min", max_resource=end, across=across, **settings)
    result = ha.simulate(tuner, lambda job: [job.config["x"] + end / s for s in steps], steps=steps, workers=1).result
    assert result.best.status == "completed" and not [run for run in result.runs if run.status == "running"]


def test_on_learned_scales_every_completed_trial_keeps_its_models_and_runs_do_not_compare(tmp_path, capsys):
    result = tune(
        objective,
        tmp_path,
        budget=None,
        n_trials=14,
        schedule=ha.Schedule(promotion="stop", min_rung_size=20),
        across=["a", "b"],
    )
    completed = [trial for trial in result.trials if trial.status == "completed"]
    assert len(completed) > 10 and all(part.checkpoint for trial in completed for part in trial.parts)
    assert main(["compare", str(tmp_path), str(tmp_path)]) == 2 and "the same normalize" in capsys.readouterr().err


def test_a_budget_of_just_one_winner_completes_it_although_its_reports_land_past_the_end():
    tuner = tuner_for(ha.Across(list(CENTRES), seeds=3), budget=9 * STEPS)
    result = ha.simulate(tuner, lambda job: curve(job)[:5], steps=[2, 4, 6, 8, 10], workers=1).result
    assert (result.best.status, result.used) == ("completed", 90)
    assert "audit_passed" in [finding.code for finding in result.diagnose()]
