import itertools
import statistics

import pytest
from scipy import stats

import hyperasha as ha

optuna = pytest.importorskip("optuna")
samplers, State = optuna.samplers, optuna.trial.TrialState
pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

PLANE = {"x": ha.Float(0, 1), "y": ha.Float(0, 1)}


def distance(config):
    return abs(config["x"] - 0.3) + abs(config.get("y", 0.7) - 0.7)


def search(sampler, space=PLANE, value=distance, **options):
    options = {"mode": "min", "n_trials": 30, "seed": 0, **options}
    with ha.Tuner(space, max_resource=9, sampler=sampler, **options) as tuner:
        while job := tuner.ask():
            for step in range(job.start + 1, 10):
                if tuner.tell(job, step, value(job.config), resumable=True) is not ha.Decision.CONTINUE:
                    break
        return tuner.result()


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_tpe_learns_from_the_rungs_in_both_modes(mode, sign):
    result = search(ha.OptunaSampler(), value=lambda config: sign * distance(config), mode=mode, n_trials=60)
    assert statistics.median(distance(trial.config) for trial in result.trials[-20:]) < 0.3  # 0.58 at random


@pytest.mark.parametrize(
    "make", [samplers.RandomSampler, samplers.TPESampler, samplers.QMCSampler, samplers.NSGAIISampler]
)
def test_a_seeded_sampler_gives_one_history(make):
    first, second = (search(ha.OptunaSampler(make(seed=1)), configs=[{"x": 0.5}], n_trials=15) for _ in range(2))
    assert len(first.trials) == 15
    assert first.trials == second.trials


@pytest.mark.heavy
def test_the_gaussian_process_sampler_learns():
    pytest.importorskip("torch")
    sampler = ha.OptunaSampler(samplers.GPSampler(seed=0, n_startup_trials=4))
    assert search(sampler, n_trials=15, schedule=ha.Schedule(brackets=[9])).best.score < 0.1


def test_the_study_follows_promotions_and_failures():
    adapter = ha.OptunaSampler()
    result = search(adapter, value=lambda config: None if config["x"] > 0.8 else distance(config), configs=[{"x": 0.3}])
    adapter.suggest(adapter.study.search)
    theirs = {trial.params["x"]: trial for trial in adapter.study.trials}
    states = {"completed": State.COMPLETE, "paused": State.PRUNED, "failed": State.FAIL}
    assert {trial.status for trial in result.trials} == set(states)
    for trial in result.trials:
        mirrored = theirs[trial.config["x"]]
        assert (mirrored.params, mirrored.state) == (trial.config, states[trial.status])
        assert list(mirrored.intermediate_values.values()) == [judgment.score for judgment in trial.rungs]
    assert adapter.study.best_params == result.best.config


def test_every_kind_of_parameter_keeps_its_values_conditions_and_constraint():
    params = {
        "x": ha.Float(0, 1, step=0.1),
        "log_step": ha.Int(2, 64, log=True, step=2),
        "uneven": ha.Int(1, 10, step=4),
        "kind": [list, (1, 2), None],
        "flag": [1, True],
        "extra": ha.Float(1e-3, 1, log=True, when={"kind": None}),
        "drawn": stats.poisson(3),
        "constant": "c",
    }
    space = ha.Space(params, constraint=lambda config: config["uneven"] != 5)
    configs = [trial.config for trial in search(ha.OptunaSampler(), space, configs=[{"kind": list}]).trials]
    assert len(configs) == 30
    assert {config["kind"] for config in configs} == {list, (1, 2), None}
    assert {type(config["flag"]) for config in configs} == {int, bool}
    for config in configs:
        assert config["x"] == round(config["x"], 1)
        assert (config["log_step"] % 2, config["uneven"] % 8, type(config["drawn"])) == (0, 1, int)
        assert ("extra" in config) == (config["kind"] is None)


@pytest.mark.parametrize(
    "make",
    [lambda: samplers.GridSampler({"x": [0, 1, 2], "y": [0, 1]}), samplers.BruteForceSampler, samplers.TPESampler],
)
def test_a_finite_space_is_tried_once_through(make):
    result = search(ha.OptunaSampler(make()), {"x": [0, 1, 2], "y": [0, 1]})
    assert sorted(tuple(trial.config.values()) for trial in result.trials) == [(x, y) for x in range(3) for y in (0, 1)]


GRID = {"x": [0.0, 0.25, 0.5, 1.0], "y": [0.1, 0.9]}


@pytest.mark.parametrize("step", [None, 0.05])
@pytest.mark.parametrize("first", [3, 8])
def test_a_grid_is_kept_to_and_finished_across_resumes(tmp_path, step, first):
    space = {"x": ha.Float(0, 1, step=step), "y": ha.Float(0, 1, step=step)}
    for n_trials in (first, 20, 30):
        result = search(ha.OptunaSampler(samplers.GridSampler(GRID)), space, n_trials=n_trials, directory=tmp_path)
    assert sorted(tuple(trial.config.values()) for trial in result.trials) == list(itertools.product(*GRID.values()))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: samplers.GridSampler({"x": range(0, 200, 2), "y": [0]}), [(0, 0), (2, 0)]),
        (lambda: samplers.PartialFixedSampler({"x": 1}, samplers.RandomSampler(0)), [(1, 0), (1, 1)]),
        (samplers.BruteForceSampler, list(itertools.product(range(3), range(2)))),
    ],
)
def test_no_other_point_is_drawn_while_trials_run_or_a_constraint_refuses_most(make, expected):
    space = ha.Space({"x": ha.Int(0, 198), "y": [0, 1]}, constraint=lambda config: config["x"] < 3)
    tuner = ha.Tuner(space, mode="min", max_resource=9, sampler=ha.OptunaSampler(make()))
    assert sorted(tuple(job.config.values()) for job in iter(tuner.ask, None)) == expected


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("steps", [3, 7, 11])
def test_a_step_keeps_its_last_value(steps):
    sampler = ha.OptunaSampler(samplers.RandomSampler(0))
    search(sampler, {"x": ha.Float(0, 1, step=1 / steps)}, configs=[{"x": 1}])
    assert sampler.study.trials[0].distributions["x"].high == pytest.approx(1)


def test_a_resumed_search_shows_the_sampler_its_past_and_repeats_nothing(tmp_path):
    search(ha.OptunaSampler(samplers.RandomSampler(0)), n_trials=10, directory=tmp_path)
    adapter = ha.OptunaSampler(samplers.RandomSampler(0))
    result = search(adapter, n_trials=20, directory=tmp_path)
    assert len({trial.config["x"] for trial in result.trials}) == 20
    assert sum(bool(trial.intermediate_values) for trial in adapter.study.trials) == 19


def test_one_adapter_serves_two_searches():
    adapter = ha.OptunaSampler()
    assert search(adapter, n_trials=12).trials == search(adapter, n_trials=12).trials


def test_a_class_is_no_sampler():
    with pytest.raises(TypeError, match="sampler must be an Optuna sampler"):
        ha.OptunaSampler(samplers.TPESampler)
