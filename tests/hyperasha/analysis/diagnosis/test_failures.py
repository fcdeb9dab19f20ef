import numpy as np
import pytest

import hyperasha as ha
from tests.support.problems import found, healthy
from tests.support.searches import make


def diverging(where):
    return lambda job, curve, progress: curve * np.nan if job.trial and where(job) else curve


@pytest.mark.parametrize(
    ("where", "parameter", "relation", "value"),
    [
        (lambda job: job.config["lr"] > 0.1, "lr", ">=", pytest.approx(0.1, rel=0.3)),
        (lambda job: job.config["x2"] < 0.2, "x2", "<=", pytest.approx(0.2, abs=0.05)),
        (lambda job: job.config["optimizer"] == "sgd", "optimizer", "=", "sgd"),
        (lambda job: job.config.get("momentum", 0) > 0.5, "momentum", ">=", pytest.approx(0.5, abs=0.1)),
    ],
)
def test_the_region_in_which_trials_fail_is_found(where, parameter, relation, value):
    space = {
        "lr": ha.Float(1e-5, 1, log=True),
        "optimizer": ["adam", "sgd", "lion"],
        "momentum": ha.Float(0, 1, when={"optimizer": ["adam", "lion"]}),
    }
    (finding,) = found(healthy(diverging(where), space=space), "failure_region")
    assert [finding.evidence[key] for key in ("parameter", "relation", "value")] == [parameter, relation, value]
    assert (finding.severity, finding.setting) == ("warning", "space")


def test_failures_at_random_are_counted_and_given_no_region():
    for seed in range(10):
        shape = diverging(lambda job: np.random.default_rng(job.seed + 1).random() < 0.25)
        result = healthy(shape, seed=seed, dimensions=10, budget=600)
        (finding,) = found(result, "failures")
        assert finding.evidence["failed"] == result.failures["non_finite"]
        assert not found(result, "failure_region")


def test_a_search_without_failures_reports_none_and_one_failure_is_no_warning():
    assert not found(healthy(), "failures")
    assert found(healthy(diverging(lambda job: job.trial == 7)), "failures")[0].severity == "info"


@pytest.mark.parametrize("kind", list(ha.FailureKind))
def test_every_kind_has_a_remedy_and_all_trials_failing_is_an_error(kind):
    tuner = make(n_trials=3)
    while job := tuner.ask():
        tuner.fail(job, kind, "boom")
    (finding,) = found(tuner.result(), "failures")
    assert (finding.severity, finding.evidence["kind"]) == ("error", kind)
    assert "boom" in finding.message
    assert finding.setting


def test_each_cause_has_its_own_finding_and_region():
    tuner = make({"x": ha.Float(0, 1), "y": ha.Float(0, 1)}, max_resource=1, n_trials=100)
    while job := tuner.ask():
        if job.config["x"] > 0.8:
            tuner.fail(job, "error", "KeyError: 'width'")
        elif job.config["y"] < 0.2:
            tuner.fail(job, "error", f"ValueError: y={job.config['y']} is too small")
        else:
            tuner.tell(job, 1, job.config["x"])
    result = tuner.result()
    regions = {f.evidence["message"].split(":")[0]: f.evidence["parameter"] for f in found(result, "failure_region")}
    assert regions == {"KeyError": "x", "ValueError": "y"}
    first, second = found(result, "failures")
    assert first.evidence["failed"] + second.evidence["failed"] == result.failures["error"]
    assert str(result).count("Failed as error") == 2


def test_failures_that_strike_late_at_random_are_not_blamed_on_the_good_trials_that_get_so_far():
    def shape(job, curve, progress):
        return np.where((np.random.default_rng(job.seed + 1).random(27) < 0.05) & (progress > 0.1), np.nan, curve)

    assert not any(found(healthy(shape, schedule=ha.Schedule(), seed=seed), "failure_region") for seed in range(10))


def test_the_region_that_holds_the_winner_is_not_advised_away():
    shape = diverging(lambda job: job.config["x0"] < 0.5 and job.trial % 2)
    (finding,) = found(healthy(shape, space={"x0": ha.Float(0.3, 1)}), "failure_region")
    assert "keep the range" in finding.advice
