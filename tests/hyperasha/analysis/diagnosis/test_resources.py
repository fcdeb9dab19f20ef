import pytest

import hyperasha as ha
from tests.support.problems import awkward_searches, found, healthy, warned
from tests.support.searches import RAISE, falling, make, play


def test_the_saving_is_against_training_every_trial_in_full_and_leaves_retraining_out():
    result = healthy(retrain=ha.Retrain(2, 2))
    (finding,) = found(result, "resource_saved")
    assert finding.evidence["used"] == result.used - 7 * 27
    assert finding.evidence["in_full"] == 27 * len(result.trials)
    assert found(healthy(schedule=ha.Schedule(brackets=[27])), "resource_saved")[0].evidence["saved"] == 0


@pytest.mark.parametrize("name", ["running", "all failed", "in mid-retraining"])
def test_no_saving_is_claimed_without_a_finished_search(name):
    assert "saved" not in str(awkward_searches[name]().diagnose())


def test_trials_that_fail_or_end_by_themselves_save_nothing():
    def half_fail(job, step):
        return RAISE if job.trial % 2 and step == 2 else falling(job, step)

    result = play(make(n_trials=10, schedule=ha.Schedule(brackets=[27])), half_fail, steps=range(1, 11)).result
    assert found(result, "resource_saved")[0].evidence["saved"] == 0


def test_utilisation_is_the_share_of_time_that_workers_train():
    result = healthy()
    (finding,) = found(result, "utilisation")
    assert (finding.severity, finding.evidence["workers"]) == ("info", 4)
    assert finding.evidence["utilisation"] == pytest.approx(result.used / (4 * result.elapsed))


def test_barriers_are_blamed_for_idle_workers():
    schedule = ha.Schedule(grace_period=1, brackets=1, promotion="sync")
    (finding,) = found(healthy(schedule=schedule, workers=16), "utilisation")
    assert (finding.severity, finding.setting) == ("warning", "promotion")


def test_more_workers_than_work_is_blamed_on_their_number():
    (finding,) = found(healthy(workers=30, budget=None, n_trials=30), "utilisation")
    assert (finding.severity, finding.setting) == ("warning", "n_jobs")


def test_resuming_with_more_workers_does_not_make_the_first_part_look_idle(tmp_path):
    healthy(directory=tmp_path, workers=1, budget=1000, resumable=False)
    assert "utilisation" not in warned(healthy(directory=tmp_path, workers=8, budget=2500, resumable=False))


def warnings_of(steps=None, **settings):
    result = play(make(**{"budget": 540} | settings), steps=steps).result
    return {finding.code for finding in result.diagnose().important} & {"resource_mismatch", "small_budget"}


def test_reports_in_another_unit_than_max_resource_get_a_warning():
    assert warnings_of() == set()
    assert warnings_of(range(1, 11)) == warnings_of([1000, 2000]) == {"resource_mismatch"}


def test_a_budget_that_was_meant_as_a_number_of_trials_gets_a_warning():
    assert warnings_of(budget=50) == {"small_budget"}


def test_swapped_arguments_get_a_warning_that_names_the_order():
    tuner = make(n_trials=5)
    while job := tuner.ask():
        for epoch in range(1, 28):
            tuner.tell(job, 0.5 + job.config["x"] / epoch, epoch)
        tuner.done(job)
    assert "report(resource, value)" in str(tuner.result())
