"""What happens to a search when its driver is killed, interrupted or starved of disk."""

import errno
import os
import signal
import subprocess
import time

import psutil
import pytest

import hyperasha as ha
from tests.support.processes import first_time, note, notes, run_script, script, wait_until, wait_until_gone

# Run `stall` hangs, with a child and the GIL held, for as long as the file "stall" exists.
SEARCH = """
import ctypes, os, subprocess, sys
import hyperasha as ha

def objective(trial):
    for step in range(1, 10):
        if trial.id == {stall} and os.path.exists("stall"):
            subprocess.Popen(["sleep", "120"])
            open("stalled", "w").close()
            ctypes.PyDLL(None).sleep(120)
        trial.report(step, trial.config["x"] + 1 / step)
        with open("acknowledged", "a") as file:
            print(trial.id, step, file=file)

def search():
    return ha.tune(
        objective, dict(x=ha.Float(0, 1)), mode="min", max_resource=9, n_trials=20, sampler="random",
        retrain=ha.Retrain(top=2, seeds=2, test_seeds=2), n_jobs=2, directory="run", progress=False,
    )
"""


def runs(result):
    retrained = [run for finalist in result.finalists for run in finalist.runs + finalist.tests]
    return {run.id: run for run in result.trials + retrained}


def assert_finished_without_loss(folder, before):
    result = ha.load(folder / "run")
    after = runs(result)
    assert len({trial.config["x"] for trial in result.trials}) == len(result.trials) == 20
    assert sorted(after) == list(range(26))
    assert {run.status for run in after.values()} <= {"completed", "stopped"}
    for old in runs(before).values():
        new = after[old.id]
        assert (new.config, new.seed, new.curve[: len(old.curve)]) == (old.config, old.seed, old.curve)
    assert result.estimate.seeds == 2


def assert_acknowledged_reports_are_there(folder, result):
    recorded = {(run.id, resource) for run in runs(result).values() for resource, _ in run.curve}
    assert {(int(trial), int(step)) for trial, step in notes(folder / "acknowledged")} <= recorded


@pytest.mark.parametrize(
    ("death", "stall"), [(signal.SIGKILL, 7), (signal.SIGTERM, 21)], ids=["killed", "terminated in retraining"]
)
def test_a_killed_driver_leaves_no_process_and_the_same_call_goes_on(tmp_path, death, stall):
    source = SEARCH.format(stall=stall) + "search()"
    (tmp_path / "stall").touch()
    with script(tmp_path, source) as driver:
        wait_until((tmp_path / "stalled").exists)
        with pytest.raises(ha.FolderInUse):
            ha.tune(print, {"x": [0]}, mode="min", max_resource=9, n_trials=1, directory=tmp_path / "run")
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(death)
        wait_until_gone(family)
    before = ha.load(tmp_path / "run")
    assert runs(before)[stall].status == "running"
    assert_acknowledged_reports_are_there(tmp_path, before)
    (tmp_path / "stall").unlink()
    with (tmp_path / "run" / "journal.jsonl").open("a") as journal:
        journal.write('{"event":"report","tri')  # as if it had died in the middle of a line
    run_script(tmp_path, source)
    assert_finished_without_loss(tmp_path, before)


def test_ctrl_c_prints_the_standing_and_the_same_process_can_go_on(tmp_path):
    source = SEARCH.format(stall=7) + (
        "try:\n    search()\nexcept KeyboardInterrupt:\n    print(flush=True)\n    input()\n    search()"
    )
    (tmp_path / "stall").touch()
    with script(tmp_path, source, stdin=subprocess.PIPE) as driver:
        wait_until((tmp_path / "stalled").exists)
        family = psutil.Process(driver.pid).children(recursive=True)
        family = [process for process in family if "resource_tracker" not in " ".join(process.cmdline())]
        os.killpg(driver.pid, signal.SIGINT)
        driver.stdout.readline()
        wait_until_gone(family)
        before = ha.load(tmp_path / "run")
        (tmp_path / "stall").unlink()
        _, err = driver.communicate("\n", timeout=60)
    standing, advice = err.splitlines()
    assert "leader: trial" in standing and str(tmp_path / "run") in advice
    assert_finished_without_loss(tmp_path, before)


def test_a_fork_of_the_driver_does_not_keep_its_workers_alive(tmp_path):
    forking = """
import threading, time
def fork_when_stalled():
    while not os.path.exists("stalled"):
        time.sleep(0.01)
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        os.read(0, 1)
        os._exit(0)
threading.Thread(target=fork_when_stalled).start()
search()
"""
    (tmp_path / "stall").touch()
    with script(tmp_path, SEARCH.format(stall=0) + forking, stdin=subprocess.PIPE) as driver:
        fork = int(driver.stdout.readline())
        family = psutil.Process(driver.pid).children(recursive=True)
        family = [p for p in family if p.pid != fork and "resource_tracker" not in " ".join(p.cmdline())]
        driver.kill()
        wait_until_gone(family)
        assert psutil.pid_exists(fork)


def test_a_journal_that_cannot_grow_ends_the_search_and_loses_nothing_acknowledged(tmp_path):
    source = SEARCH.format(stall=-1)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)); search()"
    with script(tmp_path, source + limit) as driver:
        _, err = driver.communicate(timeout=60)
    assert "can't write the journal" in err.splitlines()[-1]
    before = ha.load(tmp_path / "run")
    assert before.used > 0
    assert_acknowledged_reports_are_there(tmp_path, before)
    run_script(tmp_path, source + "search()")
    assert_finished_without_loss(tmp_path, before)


def test_a_trial_promoted_while_it_still_saves_waits_for_its_checkpoint(tmp_path):
    def objective(trial):
        def save(folder):
            if trial.id == 0 and step == 1:
                wait_until(lambda: len(ha.load(tmp_path / "run").trials[0].spans) == 2)
                note(tmp_path / "events", "saved")

        if trial.id == 0:
            note(tmp_path / "events", trial.start)
        else:
            wait_until(lambda: ha.load(tmp_path / "run").trials[0].resource)
        for step in range(trial.start + 1, 4):
            trial.report(step, trial.id, save=save)

    options = {"n_jobs": 2, "directory": tmp_path / "run", "progress": False, "sampler": "random"}
    schedule = ha.Schedule(grace_period=1, brackets=1)
    result = ha.tune(
        objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=3, n_trials=5, schedule=schedule, **options
    )
    assert notes(tmp_path / "events") == [["0"], ["saved"], ["1"]]
    assert (result.best.id, result.best.resource) == (0, 3)


@pytest.mark.parametrize("workers", [4, pytest.param(32, marks=pytest.mark.heavy)])
def test_trials_that_start_at_once_are_all_recorded_while_a_reader_looks_on(tmp_path, workers):
    def objective(trial):
        note(tmp_path / "arrived", trial.id)
        while len(notes(tmp_path / "arrived")) < workers:
            time.sleep(0.05)
        for step in range(1, 10):
            seen = ha.load(tmp_path / "run").trials[trial.id]
            assert seen.resource == step - 1
            trial.report(step, trial.config["x"])

    options = {"n_jobs": workers, "directory": tmp_path / "run", "progress": False, "sampler": "random"}
    schedule = ha.Schedule(grace_period=1, brackets=1)
    result = ha.tune(
        objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=9, n_trials=workers, schedule=schedule, **options
    )
    assert not result.failures
    for trial in result.trials:
        passed = {rung for rung in (1, 3, 9) if rung < trial.resource or trial.status == "completed"}
        assert {1, *passed} <= {judgment.rung for judgment in trial.rungs}


def test_a_driver_that_was_suspended_for_longer_than_trial_timeout_fails_no_trial(tmp_path):
    source = """
    import os, signal, subprocess
    import hyperasha as ha

    def objective(trial):
        for step in 1, 2, 3:
            if step == 2:
                subprocess.run(f"kill -STOP {os.getppid()}; sleep 3.5; kill -CONT {os.getppid()}", shell=True)
            trial.report(step, 1 / step)

    print(ha.tune(objective, {"x": [1]}, mode="min", max_resource=3, n_trials=1, trial_timeout=3).best.status)
    """
    assert run_script(tmp_path, source)[0] == "completed\n"


def test_an_objectives_own_write_to_a_full_disk_ends_the_search_and_fails_no_trial(tmp_path):
    def objective(trial):
        try:
            if first_time(tmp_path / "was full"):
                raise OSError(errno.EDQUOT, "Disk quota exceeded")
        except OSError as error:
            raise RuntimeError("could not export") from error
        return 1.0

    options = {"mode": "min", "max_resource": 1, "n_trials": 1, "directory": tmp_path / "run", "progress": False}
    with pytest.raises(OSError, match=r"no room.*could not export"):
        ha.tune(objective, {"x": [1]}, pool=ha.InlinePool(), **options)
    assert ha.tune(objective, {"x": [1]}, pool=ha.InlinePool(), **options).best.status == "completed"
