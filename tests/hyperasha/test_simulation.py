import math

import numpy as np
import pytest

import hyperasha as ha

STEPS = 9


def make_tuner(**options):
    options = {"mode": "min", "max_resource": STEPS, "seed": 0, "sampler": "random"} | options
    return ha.Tuner({"x": ha.Float(0, 1)}, **options)


def unpruned(n_trials, **options):
    return make_tuner(n_trials=n_trials, schedule=ha.Schedule(brackets=[STEPS]), **options)


def falling(job):
    return job.config["x"] + 1 / np.arange(1, STEPS + 1)


def test_the_wall_time_and_busy_share_count_idle_workers():
    run = ha.simulate(unpruned(5), falling, steps=STEPS, workers=4)
    assert (run.wall_time, run.busy_share) == (18, 5 / 8)
    assert run.result.best.config["x"] == min(trial.config["x"] for trial in run.result.trials)


def test_fast_workers_do_not_wait_for_a_slow_one():
    times = iter([3, 1, [0.5] * 8 + [5], 1])
    clock = ha.VirtualClock()
    run = ha.simulate(
        unpruned(4, clock=clock),
        falling,
        steps=STEPS,
        workers=2,
        step_time=lambda _: next(times),
        clock=clock,
    )
    assert (run.wall_time, run.busy_share, clock()) == (27, 1, 27)


def test_a_promoted_trial_goes_on_along_its_own_curve():
    rng, curves = np.random.default_rng(0), {}

    def noisy(job):
        assert job.trial not in curves
        return curves.setdefault(job.trial, rng.random(STEPS))

    run = ha.simulate(make_tuner(budget=200), noisy, steps=STEPS)
    assert any(trial.status == "completed" for trial in run.result.trials)
    for trial in run.result.trials:
        assert [value for _, value in trial.curve] == list(curves[trial.id][: len(trial.curve)])


@pytest.mark.parametrize("seed", range(12))
def test_the_busy_time_is_the_resource_used_and_stays_within_the_budget(seed):
    workers, budget = np.random.default_rng(seed).integers([1, 20], [33, 400]).tolist()
    tuner = make_tuner(budget=budget, seed=seed)
    run = ha.simulate(tuner, falling, steps=STEPS, workers=workers, resumable=seed % 2 == 0)
    assert tuner.finished
    assert run.busy_share * run.wall_time * workers == pytest.approx(run.result.used)
    assert run.result.used <= budget + workers
    assert run.result.best.resource == STEPS


def test_steps_can_be_any_increasing_resources():
    counted = ha.simulate(make_tuner(budget=90), falling, steps=STEPS)
    scaled = ha.simulate(make_tuner(max_resource=900, budget=9000), falling, steps=range(100, 901, 100))
    assert scaled.result.best.config == counted.result.best.config
    assert scaled.result.used == 100 * counted.result.used


def test_nan_fails_a_trial_and_frees_its_worker():
    run = ha.simulate(
        unpruned(3), lambda job: [1, math.nan] if job.trial == 1 else falling(job), steps=STEPS, workers=1
    )
    assert sorted(trial.status for trial in run.result.trials) == ["completed", "completed", "failed"]
    assert run.wall_time == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers"),
        ({"steps": 0}, "steps"),
        ({"steps": 9.0}, "steps"),
        ({"steps": [1, 1, 9]}, "steps"),
        ({"steps": 5}, "max_resource"),
        ({"curve": lambda job: [1.0]}, "max_resource"),
        ({"step_time": lambda job: -1}, "step_time"),
        ({"step_time": lambda job: [1, 2]}, "step_time"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ha.simulate(unpruned(2), **{"curve": falling, "steps": STEPS} | options)
