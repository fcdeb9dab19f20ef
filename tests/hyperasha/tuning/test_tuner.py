import gc
import math
import random
import subprocess
import sys

import numpy as np
import pytest

import hyperasha as ha
from hyperasha import Decision
from tests.support.oracle import violations
from tests.support.searches import LINE, essence, make, noisy, play

ONE_BRACKET = ha.Schedule(1, brackets=1)


def test_a_stale_or_repeated_report_changes_nothing():
    tuner = make()
    job = tuner.ask()
    tuner.tell(job, 2, 0.5)
    before = essence(tuner.result())
    for resource, value in [(2, 0.1), (1, 0.1), (0, 0.1), (2, math.nan)]:
        assert tuner.tell(job, resource, value) is Decision.CONTINUE
    assert essence(tuner.result()) == before


def test_a_job_that_is_over_gets_its_answer_again_and_changes_nothing():
    tuner = make(schedule=ha.Schedule(1, brackets=1, min_rung_size=1))
    done, stopped = tuner.ask(), tuner.ask()
    assert (tuner.tell(done, 27, 0), tuner.tell(stopped, 1, 5)) == (Decision.COMPLETE, Decision.STOP)
    before = essence(tuner.result())
    assert (tuner.tell(done, 28, -1), tuner.tell(stopped, 27, -1)) == (Decision.COMPLETE, Decision.STOP)
    tuner.fail(done, "crash")
    tuner.done(stopped)
    assert essence(tuner.result()) == before


def test_a_late_report_from_an_earlier_job_of_a_promoted_trial_is_ignored():
    tuner = make(schedule=ONE_BRACKET)
    jobs = [tuner.ask() for _ in range(3)]
    for job in jobs:
        tuner.tell(job, 1, job.trial, resumable=True)
    assert tuner.ask().trial == 0
    assert tuner.tell(jobs[0], 2, 7) is Decision.PAUSE
    assert tuner.result().trials[0].curve == [(1, 0)]


def test_resource_zero_is_recorded_and_never_judged():
    tuner = make(max_resource=9)
    for job in [tuner.ask() for _ in range(9)]:
        assert tuner.tell(job, 0, job.trial, resumable=True) is Decision.CONTINUE
    result = tuner.result()
    assert result.trials[8].curve == [(0, 8)]
    assert (result.best, result.judgments, result.used) == (None, [], 0)


def test_a_sequence_counts_with_its_mean_and_is_kept_with_the_metrics():
    tuner = make()
    tuner.tell(tuner.ask(), np.int64(1), np.array([1, 2, 6]), metrics={"accuracy": 0.5})
    (trial,) = tuner.result().trials
    assert (trial.curve, list(trial.samples[1]), trial.metrics) == ([(1, 3)], [1, 2, 6], {1: {"accuracy": 0.5}})


def test_a_bad_report_is_refused_and_the_job_goes_on():
    tuner = make()
    job = tuner.ask()
    with pytest.raises(TypeError, match="must be a number"):
        tuner.tell(job, 1, "0.5")
    with pytest.raises(ValueError, match="resource must be"):
        tuner.tell(job, -1, 0.5)
    with pytest.raises(TypeError, match="job must be a Job"):
        tuner.tell(job.trial, 1, 0.5)
    with pytest.raises(TypeError, match="metrics must be a dict"):
        tuner.tell(job, 1, 0.5, metrics=[1])
    with pytest.raises(ValueError, match=r"kind must be one of .* got 'oom'"):
        tuner.fail(job, "oom")
    tuner.tell(job, 1, 0.5)
    assert tuner.result().trials[0].curve == [(1, 0.5)]


def test_a_job_of_another_tuner_is_refused():
    tuner, other = make(), make(seed=1)
    tuner.ask()
    with pytest.raises(TypeError, match="from this tuner"):
        tuner.tell(other.ask(), 1, 0.5)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, None, np.float32("nan"), [1, math.nan], []])
def test_a_value_that_is_not_finite_fails_its_trial_and_is_never_a_score(value):
    tuner = make()
    job = tuner.ask()
    tuner.tell(job, 1, -5)
    assert tuner.tell(job, 2, value) is Decision.STOP
    result = tuner.result()
    (trial,) = result.trials
    assert (trial.status, trial.failure.kind, trial.score, trial.curve) == ("failed", "non_finite", None, [(1, -5)])
    assert (result.best, result.used) == (None, 2)


def test_a_trial_that_returns_early_is_completed_and_competes_with_its_last_score():
    tuner = make(schedule=ha.Schedule(27))
    early, full = tuner.ask(), tuner.ask()
    tuner.tell(full, 27, 2)
    tuner.tell(early, 5, 1)
    tuner.done(early)
    best = tuner.result().best
    assert (best.id, best.status, best.resource, best.score) == (0, "completed", 5, 1)


@pytest.mark.parametrize(("returned", "score"), [(0.25, 0.25), (np.array([1, 2]), 1.5), ([4, 3], 3), (True, 3)])
def test_a_number_returned_after_reports_is_the_final_score_and_a_learning_curve_is_none(returned, score):
    tuner = make(schedule=ha.Schedule(27))
    tuner.tell(job := tuner.ask(), 1, 4)
    tuner.tell(job, 2, 3)
    tuner.done(job, returned)
    assert (tuner.result().best.score, tuner.result().best.curve) == (score, [(1, 4), (2, 3)])


@pytest.mark.parametrize("promotion", ["auto", "sync"])
@pytest.mark.parametrize("workers", [1, 4])
def test_a_penalty_returned_before_any_report_does_not_fix_the_rungs(promotion, workers):
    tuner = make(budget=20 * 27, schedule=ha.Schedule(promotion=promotion))
    tuner.done(tuner.ask(), 1e9)
    result = play(tuner, workers=workers).result
    assert result.ladders[0].rungs == (1, 3, 9, 27)
    assert len(result.trials) > 25 and result.best.score < 1 and not violations(result)


def test_a_penalty_reported_at_max_resource_does_not_fix_the_rungs_either():
    tuner = make(n_trials=20)
    tuner.tell(tuner.ask(), 27, 1e9)
    assert play(tuner).result.ladders[0].rungs == (1, 3, 9, 27)


@pytest.mark.parametrize(("returned", "cost"), [(1e9, 1), (0.1, 27)])
def test_among_trials_that_report_only_a_number_that_is_no_penalty_costs_a_full_training(returned, cost):
    tuner = make(schedule=ONE_BRACKET)
    tuner.tell(tuner.ask(), 1, 0.5)
    tuner.done(tuner.ask(), returned)
    assert (tuner.result().trials[1].status, tuner.result().used) == ("completed", 1 + cost)


def test_a_penalty_is_no_winner_so_a_real_trial_is_still_trained_in_full():
    tuner = make(budget=2.2 * 27, schedule=ONE_BRACKET)
    tuner.done(tuner.ask(), 1e9)
    assert play(tuner, resumable=True).result.best.score < 2


@pytest.mark.parametrize("missing", [math.nan, None, [], [math.nan]], ids=repr)
@pytest.mark.parametrize("first_value", [1, 3])
def test_no_measurement_before_the_first_value_is_skipped_and_the_first_value_fixes_the_rungs(missing, first_value):
    def value(job, step):
        return missing if step - 1 < first_value else job.config["x"]

    result = play(make(n_trials=20), value, steps=range(28), workers=3).result
    assert (result.failures, result.ladders[0].rungs[0], result.best.resources[0]) == ({}, first_value, first_value)


def test_a_trial_with_no_value_by_its_first_rung_fails_there():
    tuner = make(schedule=ha.Schedule(3, brackets=1))
    job = tuner.ask()
    assert [tuner.tell(job, step, math.nan) for step in (1, 2, 3)] == [Decision.CONTINUE] * 2 + [Decision.STOP]
    assert (tuner.result().failures, tuner.result().used) == ({"non_finite": 1}, 3)


def test_a_score_function_that_raises_changes_neither_the_result_nor_the_journal(tmp_path):
    faults = iter([ZeroDivisionError])

    def score(values):
        if len(values) == 3 and (fault := next(faults, None)):
            raise fault
        return values[-1]

    with make(score=score, n_trials=1, directory=tmp_path) as tuner:
        job = tuner.ask()
        for step in 1, 2:
            tuner.tell(job, step, 1 / step)
        with pytest.raises(ZeroDivisionError):
            tuner.tell(job, 3, 1 / 3)
        assert essence(tuner.result()) == essence(ha.load(tmp_path))
        for step in range(3, 28):
            tuner.tell(job, step, 1 / step)
        assert essence(tuner.result()) == essence(ha.load(tmp_path))
        assert [judgment.rung for judgment in tuner.result().best.rungs] == [1, 3, 9, 27]


def test_a_report_carries_the_seconds_since_the_one_before_on_a_worker(tmp_path):
    clock = ha.VirtualClock()
    with make(max_resource=3, n_trials=3, directory=tmp_path, clock=clock) as tuner:
        ha.simulate(
            tuner, lambda job: [job.trial] * 3, steps=3, workers=1, step_time=lambda job: [5, 1, 2], clock=clock
        )
    assert list(ha.load(tmp_path).best.durations) == [5, 1, 2]


def test_reading_finished_starts_no_trial_and_changes_no_later_one(tmp_path):
    clock = ha.VirtualClock()
    with make(timeout=10, clock=clock, directory=tmp_path) as tuner:
        journal = (tmp_path / "journal.jsonl").read_bytes()
        assert not tuner.finished
        assert ((tmp_path / "journal.jsonl").read_bytes(), tuner.result().trials) == (journal, [])
        clock.now = 11
        assert (tuner.ask(), tuner.finished) == (None, True)
    plain, watched = (make(budget=500, sampler="model", retrain=ha.Retrain()) for _ in range(2))
    ask = watched.ask
    watched.ask = lambda: (watched.finished, ask())[1]
    assert essence(play(watched, noisy, resumable=True).result) == essence(play(plain, noisy, resumable=True).result)


def test_a_loop_that_counts_from_zero_completes():
    best = play(make(max_resource=10, budget=100), steps=range(10)).result.best
    assert (best.status, best.resource) == ("completed", 9)


def test_a_returned_number_counts_at_max_resource_and_no_number_is_a_failure():
    tuner = make(n_trials=12)
    while job := tuner.ask():
        tuner.done(job, job.trial or None)
    silent, *others = tuner.result().trials
    assert silent.failure.kind == "no_report"
    assert [(trial.status, trial.curve) for trial in others] == [("completed", [(27, i)]) for i in range(1, 12)]


def test_a_crashed_job_is_given_again_once():
    tuner = make(n_trials=1)
    job = tuner.ask()
    tuner.tell(job, 1, 0.5)
    assert tuner.retry(job)
    again = tuner.ask()
    assert (again.trial, again.config, again.seed) == (0, job.config, job.seed)
    assert (again.start, again.reached) == (0, 1)  # it never saved, so it trains afresh
    assert not tuner.retry(again)


def test_an_interrupted_job_starts_again_from_its_last_pause(tmp_path):
    with make(schedule=ONE_BRACKET, directory=tmp_path) as tuner:
        for job in [tuner.ask() for _ in range(3)]:
            tuner.tell(job, 1, job.trial, resumable=True)
        tuner.tell(tuner.ask(), 2, 0, resumable=True)
    with make(schedule=ONE_BRACKET, directory=tmp_path) as tuner:
        job = tuner.ask()
    assert (job.trial, job.start, job.reached) == (0, 1, 2)


def test_a_save_that_fails_after_a_pause_fails_the_trial():
    tuner = make(schedule=ONE_BRACKET, n_trials=3)
    jobs = [tuner.ask() for _ in range(3)]
    for job in jobs:
        tuner.tell(job, 1, job.trial, resumable=True)
    tuner.fail(jobs[0], "error", "disk full")
    assert tuner.progress().leader.id == 1
    result = play(tuner, resumable=True).result
    assert (result.trials[0].status, result.best.id, result.best.status) == ("failed", 1, "completed")


def test_finished_waits_for_running_jobs_and_asking_it_loses_no_job():
    tuner = make(n_trials=2, schedule=ha.Schedule(27))
    assert not tuner.finished
    jobs = [tuner.ask(), tuner.ask()]
    assert ([job.trial for job in jobs], tuner.ask()) == ([0, 1], None)
    for job in jobs:
        assert not tuner.finished
        tuner.tell(job, 27, 1)
    assert tuner.finished


def test_changing_a_configuration_that_was_handed_out_changes_nothing_else():
    tuner = make({"layers": [[8, 8]], "x": ha.Float(0, 1)})
    tuner.ask().config["layers"].append(1)
    tuner.result().trials[0].config["layers"].append(2)
    assert tuner.ask().config["layers"] == tuner.result().trials[0].config["layers"] == [8, 8]


@pytest.mark.parametrize("sampler", ["random", "sobol", "model"])
def test_one_seed_gives_one_history_whatever_the_folder_and_an_unset_seed_is_recorded(sampler, tmp_path):
    def search(seed, directory=None):
        with make(seed=seed, sampler=sampler, budget=500, retrain=ha.Retrain(), directory=directory) as tuner:
            return play(tuner, noisy, resumable=True).result

    drawn = search(None)
    assert essence(search(drawn.seed, tmp_path)) == essence(drawn)
    assert search(None).trials[0].seed != drawn.trials[0].seed


@pytest.mark.parametrize("sampler", ["random", "sobol", "model"])
def test_no_global_random_state_is_read_or_changed(sampler):
    from scipy import stats

    def search(global_seed):
        random.seed(global_seed)
        np.random.seed(global_seed)
        before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        result = play(make(LINE | {"y": stats.norm()}, sampler=sampler, n_trials=30, retrain=ha.Retrain())).result
        assert (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]) == before
        return essence(result)

    assert search(1) == search(2)


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("retrain", [None, ha.Retrain()])
@pytest.mark.parametrize("workers", [1, 4])
def test_a_search_plans_to_end_before_its_timeout_with_a_fully_trained_winner(promotion, retrain, workers):
    clock = ha.VirtualClock()
    tuner = make(timeout=1000, clock=clock, retrain=retrain, schedule=ha.Schedule(promotion=promotion))
    run = ha.simulate(tuner, lambda job: [noisy(job, s) for s in range(1, 28)], steps=27, workers=workers, clock=clock)
    assert 600 <= run.wall_time <= 1000
    assert run.result.estimate.seeds == 3 if retrain else run.result.best.status == "completed"


def test_nothing_starts_after_the_timeout_and_time_adds_up_over_sessions(tmp_path):
    clock = ha.VirtualClock(500)
    with make(timeout=10, clock=clock, directory=tmp_path) as tuner:
        job = tuner.ask()
        clock.now += 11
        tuner.tell(job, 27, 1)
        assert tuner.finished
    with make(timeout=10, directory=tmp_path) as tuner:
        assert tuner.finished
    with make(timeout=100, clock=ha.VirtualClock(), directory=tmp_path) as tuner:
        assert (tuner.elapsed, tuner.ask().trial) == (11, 1)


def test_the_progress_agrees_with_the_result():
    tuner = make(budget=400)
    result, progress = play(tuner, noisy, workers=3, resumable=True).result, tuner.progress()
    assert (progress.leader, progress.used, progress.trials) == (result.best, result.used, len(result.trials))
    assert sum(progress.statuses.values()) == sum(bracket.trials for bracket in progress.brackets) == progress.trials
    assert sum(bracket.used for bracket in progress.brackets) == pytest.approx(result.used)


def test_trimming_stops_the_paused_trials_that_are_furthest_from_promotion():
    tuner = make(n_trials=200, schedule=ONE_BRACKET)
    before = play(tuner, resumable=True).result
    stopped, after = tuner.trim_paused(), tuner.result()
    assert {trial.id for trial in after.trials if trial.status == "stopped"} == set(stopped) != set()
    waiting = [trial for trial in after.trials if trial.status == "paused"]
    assert len(waiting) <= 82 and tuner.trim_paused() == []
    for gone in map(before.trials.__getitem__, stopped):
        assert all(trial.score < gone.score for trial in waiting if trial.resource == gone.resource)
    assert tuner.unwanted(range(200)) <= {t.id for t in after.shortlist(200)[10:] if t.status != "paused"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "minimize"}, "mode must be one of 'min', 'max', got 'minimize'; did you mean 'min'"),
        ({"mode": None}, "mode must be one of 'min', 'max', got None"),
        ({"max_resource": 0}, "max_resource must be a finite number above 0, got 0"),
        ({"max_resource": math.inf}, "max_resource must be .* got inf"),
        ({"max_resource": "27"}, "max_resource must be .* got '27'"),
        ({"budget": -1}, "budget must be .* got -1"),
        ({"budget": math.nan}, "budget must be .* got nan"),
        ({"n_trials": 0}, "n_trials must be a whole number of at least 1, got 0"),
        ({"n_trials": 2.5}, "n_trials must be .* got 2.5"),
        ({"n_trials": True}, "n_trials must be .* got True"),
        ({"timeout": "soon"}, "timeout must be .* got 'soon'"),
        ({"schedule": "asha"}, "schedule must be a Schedule.* got 'asha'"),
        ({"score": "last"}, "score must be .* got 'last'"),
        ({"score": ha.Last}, "score must be Last"),
        ({"sampler": "tpe"}, "sampler must be one of .* got 'tpe'"),
        ({"sampler": len}, "sampler must be .* suggest"),
        ({"sampler": "grid"}, "sampler='grid' needs a finite space, but 'x' is continuous"),
        ({"retrain": True}, "retrain must be a Retrain.* got True"),
        ({"retrain": ha.Retrain(3, 3), "budget": 100}, "budget=100 is too small for retrain=.* at least 351"),
        ({"seed": -1}, "seed must be .* got -1"),
        ({"seed": 0.5}, "seed must be .* got 0.5"),
        ({"configs": {"x": 0.5}}, "configs must be a list of dicts"),
        ({"configs": [0.5]}, r"configs\[0\] must be a dict"),
        ({"configs": [{}, {"x": 2}]}, r"'x' in configs\[1\] must be a number from 0.0 to 1.0, got 2"),
        ({"configs": [{"xx": 1}]}, r"configs\[0\] has 'xx', which is not in the space; did you mean 'x'"),
        ({"space": {}}, "space is empty, so configs must hold"),
        ({"space": [LINE]}, "space must be a Space or a dict"),
        ({"space": ha.Space({"x": [1, 2]}, constraint=lambda config: False)}, "constraint rejects every"),
        ({"directory": 5}, "directory must be a path, got 5"),
        ({"clock": 5}, "clock must be a function"),
    ],
)
def test_a_bad_argument_is_named_before_the_folder_is_made(settings, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**{"directory": tmp_path / "run"} | settings)
    assert not (tmp_path / "run").exists()


def test_mode_has_no_default():
    with pytest.raises(TypeError, match="mode"):
        ha.Tuner(LINE, max_resource=9)


def test_numpy_numbers_serve_as_settings(tmp_path):
    schedule = ha.Schedule(np.int64(1), np.float32(3), np.int8(2))
    with make(
        max_resource=np.int64(9), budget=np.float32(90), seed=np.uint8(1), schedule=schedule, directory=tmp_path
    ) as t:
        assert essence(play(t).result) == essence(ha.load(tmp_path))


@pytest.mark.parametrize("path", ["brackets.py", "brackets/__init__.py"])
def test_importing_names_a_module_of_the_users_that_shadows_brackets(path, tmp_path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("raise SystemExit('it was run')")
    run = subprocess.run([sys.executable, "-c", "import hyperasha"], cwd=tmp_path, capture_output=True, text=True)
    assert f"{path} shadows the `brackets` package" in run.stderr


def test_an_unopposed_trial_is_scored_at_its_rungs_and_not_at_every_report():
    lengths = []
    tuner = make(max_resource=90, schedule=ha.Schedule(10, brackets=1), score=lambda v: lengths.append(len(v)) or v[-1])
    job = tuner.ask()
    for step in range(1, 91):
        tuner.tell(job, step, 1 / step)
    assert lengths == [10, 30, 90]


def test_the_wait_for_a_worker_to_start_is_no_training_time(tmp_path):
    clock = ha.VirtualClock()
    with make(clock=clock, directory=tmp_path) as tuner:
        job, clock.now = tuner.ask(), 3
        tuner.note_delay(job)
        clock.now = 4
        tuner.tell(job, 27, 1.0)
    assert (ha.load(tmp_path).best.spans, list(ha.load(tmp_path).best.durations)) == (((3, 4),), [1])


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="its collector tracks every dict, and works in small steps")
def test_trials_that_have_ended_leave_nothing_for_the_cycle_collector_to_visit():
    tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=9, sampler="random", seed=0)

    def tracked_after(trials):
        for job in (tuner.ask() for _ in range(trials)):
            next(step for step in range(1, 10) if tuner.tell(job, step, job.config["x"]) is not ha.Decision.CONTINUE)
        gc.collect()
        gc.collect()
        return len(gc.get_objects())

    before = tracked_after(100)
    assert tracked_after(1000) - before < 100
