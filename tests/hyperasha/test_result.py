import pickle

import pytest

import hyperasha as ha
from tests.support.searches import essence, make, noisy, play


def test_a_completed_trial_beats_a_stopped_one_with_a_better_raw_value():
    def rising(job, step):
        return job.trial + step

    result = play(make(n_trials=9, schedule=ha.Schedule(1, brackets=1)), rising).result
    assert min(trial.score for trial in result.trials if trial.status == "stopped") < result.best.score
    assert (result.best.id, result.best.status) == (0, "completed")


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_the_shortlist_runs_from_the_best_by_resource_and_then_by_score(mode, sign):
    result = play(make(mode=mode, n_trials=40), noisy, resumable=True).result
    assert result.shortlist(99) == sorted(result.trials, key=lambda trial: (-trial.resource, sign * trial.score))
    assert result.shortlist(2) == [result.best, result.shortlist(99)[1]]
    with pytest.raises(ValueError, match="k must be"):
        result.shortlist(-1)


def test_a_rung_table_counts_records_and_verdicts_and_gives_the_cutoff():
    schedule = ha.Schedule(1, brackets=1, promotion="sync")
    result = play(make(mode="max", max_resource=9, n_trials=9, schedule=schedule), lambda job, step: job.trial).result
    rows = [(row.resource, row.records, row.cutoff, row.promoted, row.stopped) for row in result.rungs()]
    assert rows == [(1, 9, 6, 3, 6), (3, 3, 8, 1, 2), (9, 1, None, 0, 0)]


def test_failures_are_counted_by_kind():
    tuner = make()
    for kind in ["crash", "timeout", "crash"]:
        tuner.fail(tuner.ask(), kind, "why")
    result = tuner.result()
    assert result.failures == {"crash": 2, "timeout": 1}
    assert result.trials[1].failure == ha.Failure("timeout", "why", "")


def test_a_result_is_a_snapshot():
    tuner = make(n_trials=5)
    tuner.tell(job := tuner.ask(), 1, 0.5)
    result = tuner.result()
    printed = str(result)
    tuner.tell(job, 27, 0.1)
    play(tuner)
    assert (str(result), result.trials[0].curve) == (printed, [(1, 0.5)])


@pytest.mark.parametrize("score", [None, lambda values: values[-1]], ids=["default", "lambda"])
def test_a_result_can_be_pickled(score, tmp_path):
    with make(n_trials=5, retrain=ha.Retrain(), score=score, directory=tmp_path) as tuner:
        result = play(tuner, noisy).result
        assert essence(pickle.loads(pickle.dumps(result))) == essence(result)
