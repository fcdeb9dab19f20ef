import numpy as np
import pytest

import hyperasha as ha
from tests.support.problems import awkward_searches, found, healthy
from tests.support.searches import make, play


def page(result, folder):
    return result.report(folder / "report.html").read_text(encoding="utf-8")


def warm_up(job, curve, progress):
    """With a warm-up, a model learns nothing for four steps, and then overtakes those without one."""
    return np.where(progress < 0.06, 3, curve - 1) if job.config["warm_up"] else curve


@pytest.mark.parametrize("sampler", ["model", "random"])
@pytest.mark.parametrize("grace", [1, 3])
def test_one_impatient_bracket_says_that_it_cannot_tell_and_vouches_for_no_grace_period(grace, sampler, tmp_path):
    schedule = ha.Schedule(brackets=[grace])
    result = healthy(warm_up, space={"warm_up": [False, True]}, steps=81, schedule=schedule, sampler=sampler)
    (finding,) = found(result, "only_survivors")
    assert "can't tell" in finding.message
    assert finding.message in str(result)
    assert all(advised.evidence["grace_period"] > 4 for advised in found(result, "grace_period"))
    assert not found(result, "rung_prediction")
    assert "No warnings" not in page(result, tmp_path)


@pytest.mark.parametrize("schedule", [ha.Schedule(), ha.Schedule(brackets=[9]), ha.Schedule(brackets=[27])])
def test_a_search_with_patient_trials_has_no_blind_spot(schedule, tmp_path):
    result = healthy(schedule=schedule)
    assert "can't tell" not in str(result)
    assert "No warnings" in page(result, tmp_path)


@pytest.mark.parametrize("name", ["empty", "only asked", "running", "in mid-retraining", "all failed", "one trial"])
def test_a_search_that_has_shown_little_gets_no_all_clear(name, tmp_path):
    assert "No warnings" not in page(awkward_searches[name](), tmp_path)


def test_an_unfinished_search_prints_that_it_is():
    assert "unfinished, with 3 runs in progress" in str(awkward_searches["running"]())


@pytest.mark.parametrize(("n_trials", "severity"), [(3, "warning"), (15, "info")])
def test_few_trials_for_their_parameters_are_named(n_trials, severity):
    result = healthy(dimensions=7, budget=None, n_trials=n_trials, schedule=ha.Schedule(brackets=[27]))
    (finding,) = found(result, "few_trials")
    assert (finding.severity, finding.setting) == (severity, "n_trials")
    assert finding.message in str(result)


def test_more_trials_are_not_advised_where_none_are_left_or_all_failed():
    assert not found(play(make({"x": [1, 2], "y": ha.Int(1, 2)})).result, "few_trials")
    assert not found(awkward_searches["given configs"](), "few_trials")
    assert not found(awkward_searches["all failed"](), "few_trials")
