from datetime import timedelta

import pytest

import hyperasha as ha
from brackets.checks import seconds


def search(stop, mode="min", **settings):
    sign, settings = 1 if mode == "min" else -1, {"budget": 9000, "sampler": "random", "seed": 0} | settings
    with ha.Tuner({"x": ha.Float(0, 1)}, mode=mode, max_resource=9, stop=stop, **settings) as tuner:
        return ha.simulate(tuner, lambda job: [sign * job.config["x"] * 9 / s for s in range(1, 10)], steps=9).result


@pytest.mark.parametrize(("mode", "target"), [("min", 0.02), ("max", -0.02)])
def test_a_target_ends_the_search_and_retraining_still_runs(mode, target):
    result = search(ha.Stop(target=target), mode, retrain=ha.Retrain(2, 2))
    first = min(t.used_after for t in result.trials if t.status == "completed" and t.config["x"] <= 0.02)
    assert all(trial.used_before <= first for trial in result.trials)
    assert result.estimate.seeds == 3 and "it reached its target" in str(result)


@pytest.mark.parametrize("across", [None, ["a", "b"]])
def test_patience_counts_full_trainings_since_the_leader_came(across):
    result = search(ha.Stop(patience=10), budget=None, across=across)
    assert 10 <= (result.used - result.best.used_after) / (18 if across else 9) <= 14


def test_the_same_call_does_nothing_more_and_a_further_target_goes_on(tmp_path):
    settings = {"directory": tmp_path, "retrain": ha.Retrain(2, 1, 1)}
    first, again = (search(ha.Stop(target=0.1), **settings) for _ in range(2))
    assert again.used == first.used == search(ha.Stop(target=0.1), budget=20_000, **settings).used
    assert search(ha.Stop(target=0.003), budget=20_000, **settings).best.score <= 0.003 < first.best.score


@pytest.mark.parametrize("settings", [{}, {"patience": 0}, {"target": "0.9"}])
def test_a_bad_stop_is_named(settings):
    with pytest.raises((TypeError, ValueError), match=r"target|patience"):
        ha.Stop(**settings)


@pytest.mark.parametrize(
    "given", [5400, "5400", "90m", "1.5h", "1h30m", " 1 Hour, 30 min", "1:30:00", "0-01:30:00", timedelta(minutes=90)]
)
def test_durations_as_people_write_them(given):
    assert seconds("timeout", given) == ha.Tuner({"x": [1]}, mode="min", max_resource=1, timeout=given).timeout == 5400


@pytest.mark.parametrize("given", ["", "soon", "1:30", "1h30", "-1h", "1,5h", "8 months", "0s", timedelta(0)])
def test_an_unclear_duration_is_refused(given):
    with pytest.raises(ValueError, match="timeout must be"):
        seconds("timeout", given)
