"""The second search: `warm_start=`, and a resume with a wider space."""

import math
import statistics

import optuna
import pytest

import hyperasha as ha

CUBE = {name: ha.Float(0, 1) for name in "abcd"}
QUIET = {"pool": ha.InlinePool(), "progress": False}


def distance(config, centre=0.8):
    return sum((config.get(name, centre) - centre) ** 2 for name in "abcd")


def search(loss=distance, space=CUBE, steps=9, trainings=5, **settings):
    settings = {"mode": "min", "seed": 0} | settings
    with ha.Tuner(space, max_resource=steps, budget=trainings * steps, **settings) as tuner:
        curve = lambda job: [loss(job.config) + 1 / step for step in range(1, steps + 1)]  # noqa: E731
        return ha.simulate(tuner, curve, steps=steps).result


def regret(**settings):
    return statistics.mean(distance(search(seed=seed, **settings).best.config) for seed in range(1, 7))


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Of a sibling task, with another direction, scale and length."""
    folder = tmp_path_factory.mktemp("earlier")
    return search(lambda config: -500 * distance(config, 0.75), steps=27, trainings=20, mode="max", directory=folder)


def test_an_earlier_search_guides_and_never_competes(earlier):
    assert regret(warm_start=[earlier]) < regret() / 3
    from_result, from_folder = search(warm_start=earlier), search(warm_start=str(earlier.directory))
    assert from_result.trials == from_folder.trials
    assert from_result.used <= 45 and from_result.best.score == pytest.approx(distance(from_result.best.config) + 1 / 9)


def test_the_earlier_space_may_differ(earlier):
    space = {"a": ha.Float(0.5, 0.9), "b": ha.Float(0, 2), "c": ha.Float(0, 1), "new": ["x", "y"], "epochs": 3}
    assert regret(space=space, warm_start=[earlier]) < regret(space=space) / 2
    assert {trial.config["new"] for trial in search(space=space, warm_start=[earlier]).trials} == {"x", "y"}


def test_an_earlier_search_that_misleads_is_soon_ignored_and_a_good_one_beside_it_is_not(earlier):
    inverted = search(lambda config: -distance(config), trainings=20)
    assert regret(warm_start=[inverted], trainings=30) < regret(trainings=30) + 0.03
    assert regret(warm_start=[inverted, earlier], trainings=10) < regret(trainings=10)


def test_an_optuna_study_with_pruned_and_failed_trials_serves():
    def objective(trial):
        loss = distance({name: trial.suggest_float(name, 0, 1) for name in "abcd"})
        for step in range(9):
            trial.report(-loss, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return math.nan if trial.number == 2 else -loss

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=80)
    assert regret(warm_start=[study]) < regret() / 2


def test_objects_among_the_options_are_known_again_by_name(tmp_path):
    space = {"f": [math.sin, math.cos, math.exp, math.tan], "a": ha.Float(0, 1)}
    search(lambda config: config["f"] is not math.exp, space, trainings=20, directory=tmp_path)
    assert search(space=space, warm_start=tmp_path).trials[0].config["f"] is math.exp


def test_a_slip_is_named_before_any_folder_is_made(earlier, tmp_path):
    for settings, message in [
        ({"warm_start": tmp_path / "nowhere"}, "is not a run folder"),
        ({"warm_start": [{"a": 0.5}]}, "takes run folders, Results and Optuna studies"),
        ({"warm_start": earlier, "space": {"lr": ha.Float(0, 1)}}, "its parameters are"),
        ({"warm_start": earlier, "sampler": "random"}, "needs sampler='model'"),
    ]:
        with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
            search(directory=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


NARROW = {"a": ha.Float(0, 0.4), "n": ha.Int(2, 8, step=2), "f": [math.sin, math.cos], "act": ["relu"]}


def test_a_resume_takes_wider_ranges_and_added_options_and_keeps_every_trial(tmp_path):
    first = search(space=NARROW, trainings=10, directory=tmp_path)
    wider = {
        "a": ha.Float(0, 1),
        "n": ha.Int(0, 12, step=2),
        "f": [math.sin, math.cos, math.tan],
        "act": ["gelu", "relu"],
    }
    second = search(space=wider, trainings=40, directory=tmp_path)
    assert [trial.config for trial in second.trials[: len(first.trials)]] == [trial.config for trial in first.trials]
    assert second.best.config["a"] > 0.6 and any(trial.config["f"] is math.tan for trial in second.trials)
    loaded = ha.load(tmp_path, space=wider)
    assert (loaded.trials, loaded.settings["space"]["a"]["high"]) == (second.trials, 1)


@pytest.mark.parametrize(
    "change",
    [
        {"space": NARROW | {"a": ha.Float(0.1, 1)}},
        {"space": NARROW | {"n": ha.Int(1, 9, step=2)}},
        {"space": NARROW | {"f": [math.tan, math.sin, math.cos]}},
        {"space": NARROW | {"act": ["gelu", "tanh"]}},
        {"space": NARROW | {"b": ha.Float(0, 1)}},
        {"steps": 27},
    ],
)
def test_any_other_change_is_refused_with_the_call_that_builds_on_the_folder(tmp_path, change):
    search(space=NARROW, directory=tmp_path / "first")
    with pytest.raises(ValueError, match="different search") as refusal:
        search(**{"space": NARROW} | change, directory=tmp_path / "first")
    assert f"warm_start=[{str(tmp_path / 'first')!r}]" in str(refusal.value)


def test_advice_that_a_resume_cannot_follow_names_the_warm_start(tmp_path):
    tuner = ha.Tuner(CUBE, mode="min", max_resource=27, budget=500, directory=tmp_path, seed=0)
    with tuner:
        result = ha.simulate(tuner, lambda job: [job.config["a"] - step for step in range(27)], steps=27).result
    (finding,) = (finding for finding in result.diagnose() if finding.code == "still_improving")
    assert f"warm_start=[{str(tmp_path)!r}]" in finding.advice
