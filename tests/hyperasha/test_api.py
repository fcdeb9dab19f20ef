import os
import subprocess
import sys
import threading
from collections import Counter

import pytest

import hyperasha as ha
from hyperasha.storage import checkpoints
from tests.support.processes import note, notes

SPACE = {"x": ha.Float(0, 1)}


def noisy(trial):
    import random

    noise = random.Random(trial.seed)
    for step in range(1, 10):
        trial.report(step, trial.config["x"] + noise.gauss(0, 0.1) / step)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def search(objective=noisy, **options):
    defaults = {"n_trials": 12, "sampler": "random", "seed": 0, "progress": False, "max_resource": 9}
    return ha.tune(objective, SPACE, mode="min", **defaults | options)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"objective": "train.py"}, "objective .* got 'train.py'"),
        ({"n_trials": None}, "budget, n_trials and timeout"),
        ({"n_jobs": 0}, "n_jobs .* got 0"),
        ({"n_jobs": 2.5}, "n_jobs .* got 2.5"),
        ({"pool": "dask"}, "pool .* got 'dask'"),
        ({"pool": ha.InlinePool(), "n_jobs": 4}, "n_jobs=4 and pool=InlinePool"),
        ({"pool": ha.InlinePool(), "trial_timeout": 5}, "trial_timeout=5 and pool=InlinePool"),
        ({"trial_timeout": -1}, "trial_timeout .* got -1"),
        ({"timeout": 0}, "timeout .* got 0"),
        ({"progress": "no"}, "progress .* got 'no'"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_made(tmp_path, options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        search(**options)
    assert not list(tmp_path.iterdir())


def test_each_call_gets_a_new_folder_and_one_worker_gives_one_history_on_any_pool(tmp_path):
    first, second = search(), search(pool=ha.InlinePool())
    assert first.trials == second.trials
    assert {first.directory, second.directory} == set((tmp_path / "hyperasha_runs").iterdir())
    assert first.directory != second.directory


def test_a_stored_configuration_and_seed_give_the_same_curve_by_hand():
    best = search(pool=ha.InlinePool()).best
    noisy(by_hand := ha.Trial(best.config, seed=best.seed))
    assert by_hand.curve == best.curve


def test_retraining_runs_on_the_pool_within_the_search_or_afterwards():
    within = search(retrain=ha.Retrain(top=2, seeds=2, test_seeds=2), pool=ha.InlinePool())
    afterwards = search(pool=ha.InlinePool()).retrain(noisy, top=2, seeds=2, test_seeds=2, progress=False)
    for result in within, afterwards:
        assert [len(finalist.scores) for finalist in result.finalists] == [2, 2]
        assert result.estimate.seeds == 2


def test_a_finished_search_starts_no_worker_and_a_larger_limit_extends_it():
    first = search(directory="run", pool=ha.InlinePool())
    unpicklable = threading.Lock()
    assert search(lambda trial: unpicklable, directory="run", allow_changes=True).trials == first.trials
    assert len(search(directory="run", n_trials=15, allow_changes=True, pool=ha.InlinePool()).trials) == 15


def test_two_workers_never_run_more_than_two_trials_and_no_bracket_starves(tmp_path):
    def objective(trial):
        note(tmp_path / "events", 1)
        try:
            for step in range(1, 82):
                trial.report(step, trial.config["x"])
        finally:
            note(tmp_path / "events", -1)

    schedule = ha.Schedule(brackets=[1, 3, 9, 27, 81])
    result = search(objective, n_jobs=2, n_trials=100, max_resource=81, schedule=schedule)
    steps = [int(change) for (change,) in notes(tmp_path / "events")]
    assert max(sum(steps[:end]) for end in range(len(steps))) <= 2
    assert {trial.bracket for trial in result.trials} == set(range(5))


def test_half_of_all_trials_failing_leaves_the_others_to_finish():
    result = search(lambda trial: noisy(trial) if trial.id % 2 else 1 / 0, n_trials=40)
    assert result.failures == {"error": 20}
    assert (result.best.status, result.best.resource) == ("completed", 9)


def test_disk_use_stays_bounded_and_the_shortlist_keeps_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    most = []

    def objective(trial):
        most.append(len(checkpoints.trials(tmp_path / "run")))
        assert not trial.checkpoint or (trial.checkpoint / "weights").exists()
        for step in range(trial.start + 1, 10):
            trial.report(step, trial.config["x"], save=lambda folder: (folder / "weights").touch())

    result = search(objective, n_trials=400, pool=ha.InlinePool(), directory="run")
    assert max(most) < 115
    assert len(checkpoints.trials(tmp_path / "run")) < 95
    assert all(trial.checkpoint.name == "9" for trial in result.shortlist(5))
    assert set(Counter(path.parent for path in tmp_path.glob("run/checkpoints/*/*")).values()) == {1}


def test_importing_is_light():
    code = "import sys, hyperasha; print({'scipy', 'rich', 'joblib', 'cloudpickle'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
