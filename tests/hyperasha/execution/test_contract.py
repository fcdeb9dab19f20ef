"""What ordinary habits in an objective lead to: the right winner, or a `UsageError` that loses nothing."""

import itertools
import sys

import numpy as np
import pytest

import hyperasha as ha
from tests.support.oracle import broken_rules, violations
from tests.support.processes import first_time, note, notes

IN_FULL = ha.Schedule(9)


@pytest.fixture
def search(tmp_path):
    def run(objective, space=None, **options):
        defaults = {"n_trials": 12, "seed": 0, "sampler": "random", "pool": ha.InlinePool(), "progress": False}
        space = space or {"x": ha.Float(0, 1)}
        return ha.tune(objective, space, mode="min", max_resource=9, directory=tmp_path / "run", **defaults | options)

    return run


def save(folder):
    (folder / "weights").touch()


def sound(trial):
    assert not trial.checkpoint or (trial.checkpoint / "weights").exists()
    for epoch in range(trial.start + 1, 10):
        trial.report(epoch, trial.config["x"] + 1 / epoch, save=save)


def test_the_code_after_the_loop_runs_in_completed_trials_and_can_reject_them(search, tmp_path):
    def objective(trial):
        for epoch in range(1, 10):
            trial.report(epoch, 1 / trial.config["width"])
        note(tmp_path / "exported", trial.id)
        if trial.config["width"] > 2:
            raise ha.InvalidConfig("too wide")

    result = search(objective, {"width": [1, 2, 3, 4]}, schedule=IN_FULL, pool=ha.LocalPool(2))
    assert (result.best.config, result.failures) == ({"width": 2}, {"invalid_config": 2})
    assert len(notes(tmp_path / "exported")) == 4


@pytest.mark.parametrize("seed", range(5))
def test_a_small_budget_ends_with_an_accepted_winner_though_all_leaders_are_rejected_after_their_loop(search, seed):
    def objective(trial):
        sound(trial)
        if trial.config["x"] < 0.35:
            raise ha.InvalidConfig("too wide")

    best = search(objective, n_trials=None, budget=10 * 9, sampler="model", seed=seed).best
    assert best.status == "completed" and best.config["x"] >= 0.35


@pytest.mark.parametrize("history", [[1 / epoch for epoch in range(1, 10)], [7.0] * 9], ids=["validation", "training"])
def test_a_returned_history_is_no_score(search, history):
    def objective(trial):
        for epoch in 3, 6, 9:
            trial.report(epoch, 1 / epoch)
        return history

    assert search(objective, n_trials=1).best.score == 1 / 9


def test_a_mistake_in_a_retraining_does_not_let_an_edited_search_pass(search):
    with pytest.raises(ha.UsageError):
        search(sound).retrain(lambda trial: (1, 2), pool=ha.InlinePool(), progress=False)
    with pytest.raises(ValueError, match="made by other code"):
        search(lambda trial: 0.0, n_trials=20)


def test_a_bug_in_loading_can_be_mended_by_an_edit_and_the_leaders_go_on_from_their_checkpoints(search, tmp_path):
    def broken(trial):
        assert not trial.checkpoint or (trial.checkpoint / "typo").exists()
        sound(trial)

    with pytest.raises(ha.SearchFailed, match="on resuming"):
        search(broken, n_trials=40)
    failed = [trial.id for trial in ha.load(tmp_path / "run").trials if trial.failure]
    kept = [ha.load(tmp_path / "run").trials[trial].checkpoint for trial in failed]
    result = search(sound, n_trials=40)
    assert len(failed) == 4 and all(kept) and not result.failures
    assert result.used == sum(trial.resource for trial in result.trials)


@pytest.mark.parametrize("ending", ["endless", "sys.exit", "past it"])
def test_other_ways_to_end_a_full_training_complete_it(search, ending):
    def objective(trial):
        for epoch in {"endless": itertools.count(1), "sys.exit": range(1, 10), "past it": itertools.count(4, 4)}[
            ending
        ]:
            trial.report(epoch, 1 / epoch, save=save)
        sys.exit(0)

    result = search(objective, n_trials=1, schedule=IN_FULL)
    end = 12 if ending == "past it" else 9
    assert (result.best.status, result.best.score, result.used) == ("completed", 1 / end, end)
    assert result.best.checkpoint.name == str(end)


def test_a_trial_interrupted_after_its_last_report_runs_the_code_after_its_loop_on_a_resume(search, tmp_path):
    def objective(trial):
        assert not trial.checkpoint or (trial.checkpoint / "weights").exists()
        for epoch in range(trial.start + 1, 10):
            loss = trial.config["x"] / epoch
            trial.report(epoch, loss, save=save)
        if first_time(tmp_path / "flag"):
            raise KeyboardInterrupt
        return loss / 2

    with pytest.raises(KeyboardInterrupt):
        search(objective)
    result = search(objective)
    assert not result.failures and result.used == sum(trial.resource for trial in result.trials)
    assert all(t.score == t.config["x"] / 18 for t in result.trials if t.status == "completed")


def test_the_best_value_that_early_stopping_returns_is_the_final_score(search):
    curves = {"a": [0.5, 0.1, 0.2, 0.3, 0.4], "b": [0.5, 0.4, 0.35, 0.3, 0.29, 0.28, 0.27, 0.265, 0.26]}

    def objective(trial):
        for epoch, loss in enumerate(curves[trial.config["curve"]], 1):
            trial.report(epoch, loss)
        return np.float64(min(curves[trial.config["curve"]]))

    result = search(objective, {"curve": list(curves)}, retrain=ha.Retrain(2, 1, 2))
    assert (result.best.config, result.best.score, result.estimate.mean) == ({"curve": "a"}, 0.1, 0.1)


@pytest.mark.parametrize("returned", [(object(), "log"), np.zeros((2, 2)), {"loss": 0.0}, True])
def test_what_is_no_score_may_be_returned_after_reporting(search, returned):
    assert search(lambda trial: trial.report(9, 0.5) or returned, n_trials=1).best.score == 0.5


def test_a_second_value_at_one_resource_replaces_the_first_where_no_rung_is_misled(search, tmp_path):
    def objective(trial):
        for epoch in range(1, 10):
            if epoch == 2:
                trial.report(epoch, 99.0, note="first")
            trial.report(epoch, 1 / epoch)
            trial.report(epoch, 1 / epoch, accuracy=0.5)
        trial.report(9, 0.01, save=save)

    result = search(objective, n_trials=1)
    assert result.best.curve == [*((epoch, 1 / epoch) for epoch in range(1, 9)), (9, 0.01)]
    assert (result.best.score, result.best.metrics[2]) == (0.01, {"note": "first", "accuracy": 0.5})
    assert result.best.checkpoint and ha.load(tmp_path / "run").trials == result.trials


def loops_over_environments(trial):
    for offset in 100, 200:
        for epoch in range(1, 10):
            trial.report(epoch, offset - trial.config["x"])


def checks_sanity_first(trial):
    trial.report(1, 100 - trial.config["x"])
    for epoch in range(1, 10):
        trial.report(epoch, trial.config["x"] + 1 / epoch)


def never_loads(trial):
    for epoch in range(trial.start + 1, 10):
        trial.report(epoch, trial.config["x"] + 1 / epoch, save=save)


def never_loads_and_counts_from_1(trial):
    for epoch in range(1, 10):
        trial.report(epoch, trial.config["x"] + 1 / epoch, save=save)


def loads_and_counts_from_1(trial):
    assert not trial.checkpoint or (trial.checkpoint / "weights").exists()
    never_loads_and_counts_from_1(trial)


def counts_from_start(trial):
    assert not trial.checkpoint or (trial.checkpoint / "weights").exists()
    for epoch in range(trial.start, 9):
        trial.report(epoch, 100 - trial.config["x"], save=save)


def swallows_every_error(trial):
    try:
        loops_over_environments(trial)
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("mistaken", "named"),
    [
        (loops_over_environments, "resource 1 after 9.*folds or environments"),
        (swallows_every_error, "resource 1 after 9"),
        (checks_sanity_first, "two values at resource 1.*sanity check"),
        (never_loads, "never read trial.checkpoint"),
        (never_loads_and_counts_from_1, "never read trial.checkpoint"),
        (loads_and_counts_from_1, r"trial.start=\d, but reported resource 1.*range\(trial.start \+ 1"),
        (counts_from_start, "trial.start=1, but reported resource 1"),
        (lambda trial: (0.9, 12.5), r"tuple \(0.9, 12.5\)"),
        (lambda trial: trial.report(9, 100.0) or (np.float32(0.9), "ms"), "tuple"),
    ],
)
def test_a_mistake_is_named_at_once_fails_no_trial_and_leaves_no_trace_once_mended(search, tmp_path, mistaken, named):
    with pytest.raises(ha.UsageError, match=named):
        search(mistaken)
    before = ha.load(tmp_path / "run")
    jobs = sorted((start, number) for trial in before.trials for number, (start, _) in enumerate(trial.spans))
    resumes = [number for _, number in jobs if number]
    assert not before.failures and (resumes == [1] == [jobs[-1][1]] if resumes else len(jobs) < 8)
    result = search(sound)
    assert [trial.config for trial in result.trials[: len(before.trials)]] == [trial.config for trial in before.trials]
    assert all(t.curve == [(e, t.config["x"] + 1 / e) for e in range(1, t.resource + 1)] for t in result.trials)
    assert result.best.config["x"] == min(trial.config["x"] for trial in result.trials)
    assert (len(result.trials), result.used) == (12, sum(trial.resource for trial in result.trials))
    kept = sum(judgment in result.judgments for judgment in before.judgments)
    assert "promotion" not in broken_rules(before) and not violations(result, since=kept)
    assert ha.load(tmp_path / "run").trials == result.trials


def test_a_mistake_in_a_worker_process_is_raised_too(search):
    with pytest.raises(ha.UsageError, match=r"never read trial\.checkpoint"):
        search(never_loads, pool=ha.LocalPool(2))


def test_an_objective_that_saves_no_file_or_reports_a_baseline_at_0_makes_no_mistake(search):
    def objective(trial):
        trial.report(0, 1.0)
        for epoch in range(trial.start + 1, 10):
            trial.report(epoch, trial.config["x"] / epoch, save=lambda folder: None)

    result = search(objective)
    assert any(len(trial.spans) > 1 for trial in result.trials) and result.best.resources == tuple(range(10))


def test_a_search_that_never_pauses_lets_an_interrupted_objective_start_again(search, tmp_path, monkeypatch):
    monkeypatch.setattr("hyperasha.execution.call.SAVE_INTERVAL", 0)
    monkeypatch.setattr("hyperasha.execution.call._SAVE_SPACING", 0)

    def objective(trial):
        for epoch in range(1, 10):
            if epoch == 5 and first_time(tmp_path / "flag"):
                raise KeyboardInterrupt
            trial.report(epoch, 1 / epoch, save=save)

    with pytest.raises(KeyboardInterrupt):
        search(objective, n_trials=1, schedule=ha.Schedule(promotion="stop"))
    best = search(objective, n_trials=1, schedule=ha.Schedule(promotion="stop")).best
    assert (best.resources, best.checkpoint.name) == (tuple(range(1, 10)), "9")
