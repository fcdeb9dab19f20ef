"""What users of other tuners have run into, where it takes several parts of hyperasha to get right."""

import os
from collections import Counter

import pytest

import hyperasha as ha
from hyperasha.samplers import model
from hyperasha.storage import checkpoints
from tests.support.searches import LINE, make, play


def test_four_brackets_share_one_warm_up_and_one_model(monkeypatch):
    fitted, fit = [], model.GaussianProcess.fit
    monkeypatch.setattr(model.GaussianProcess, "fit", lambda self, *data: (fitted.append(self), fit(self, *data))[1])
    schedule = ha.Schedule(brackets=4, allocation="round_robin")
    tuner = make(max_resource=81, n_trials=4 * model.RANDOM_START, schedule=schedule, sampler="model")
    trials = play(tuner).result.trials
    assert Counter(trial.bracket for trial in trials) == dict.fromkeys(range(4), model.RANDOM_START)
    assert len({id(process) for process in fitted}) == 1
    # With a warm-up for each bracket all would still be random, and a tenth of them below 0.1.
    later = [trial.config["x"] < 0.1 for trial in trials[model.RANDOM_START :]]
    assert sum(later) > len(later) / 4


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_a_search_with_the_defaults_feeds_every_bracket_whatever_the_batch_of_asks(batch):
    result = play(make(max_resource=81, n_trials=400), workers=batch).result
    assert {trial.bracket for trial in result.trials} == set(range(len(result.ladders)))
    assert result.best.resource == 81


def test_thousands_of_checkpointing_trials_keep_a_bounded_number_of_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    stored = []

    def objective(trial):
        if trial.id % 10 == 0:
            stored.append(len(checkpoints.trials(tmp_path)))
        if trial.checkpoint:
            assert (trial.checkpoint / "weights").exists()
        for step in range(trial.start + 1, 4):
            trial.report(step, trial.config["x"], save=lambda folder: (folder / "weights").touch())

    options = {"sampler": "random", "seed": 0, "pool": ha.InlinePool(), "directory": tmp_path, "progress": False}
    result = ha.tune(objective, LINE, mode="min", max_resource=3, n_trials=2000, **options)
    assert (len(result.trials), result.failures) == (2000, {})
    assert max(stored) < 150
    assert (result.best.checkpoint / "weights").exists()
