import pytest

import hyperasha as ha
from tests.support.searches import RAISE, falling, make, play


def always(job, step):
    return RAISE


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("promotion", ["auto", "sync"])
def test_when_the_first_several_trials_fail_the_search_stops_with_their_traceback(workers, promotion):
    tuner = make(budget=10_000, schedule=ha.Schedule(promotion=promotion))
    assert 3 <= len(play(tuner, always, workers=workers).result.trials) <= 30
    with pytest.raises(ha.SearchFailed, match="Traceback: boom"):
        tuner.check()


def test_a_short_search_in_which_all_fail_raises_too():
    tuner = make(n_trials=2)
    play(tuner, always)
    with pytest.raises(ha.SearchFailed, match="2 error"):
        tuner.check()


def test_quick_failures_do_not_end_a_search_whose_first_trial_is_still_training():
    tuner = make()
    tuner.ask()
    for _ in range(30):
        tuner.fail(tuner.ask(), "error")
    tuner.check()
    assert tuner.ask()


def test_a_search_that_breaks_midway_ends_although_failures_use_no_budget():
    tuner = make(budget=10_000)
    play(tuner, lambda job, step: RAISE if job.trial > 5 else falling(job, step))
    with pytest.raises(ha.SearchFailed, match="in a row"):
        tuner.check()


def test_an_objective_may_reject_nearly_all_of_its_space():
    tuner = make(n_trials=700, schedule=ha.Schedule(27))
    while job := tuner.ask():
        if job.trial % 300 == 20:
            tuner.done(job, 1.0)
        else:
            tuner.fail(job, "invalid_config")
    tuner.check()
    assert tuner.result().failures == {"invalid_config": 697}


def test_a_search_that_gave_up_goes_on_once_the_fault_is_mended(tmp_path):
    with make(budget=100, directory=tmp_path) as tuner:
        play(tuner, always)
    with make(budget=100, directory=tmp_path) as tuner:
        assert play(tuner).result.best.status == "completed"
        tuner.check()


def test_a_pair_that_was_meant_as_a_range_is_pointed_out():
    tuner = ha.Tuner({"lr": (0.001, 0.1), "sizes": [(8, 16), (16, 32)]}, mode="min", max_resource=9)
    play(tuner, always)
    with pytest.raises(ha.SearchFailed, match=r"'lr' is a tuple.*Float\(0.001, 0.1\)"):
        tuner.check()
