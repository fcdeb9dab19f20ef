"""One suite for every pool.

To add a pool, give it a name in ISOLATED and a fixture `make_<name>`, which returns a function from a
number of workers to a pool. Objectives here use absolute paths, so workers must be on this machine.
"""

import ctypes
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest

import hyperasha as ha
from hyperasha.execution import call as execute
from tests.support.processes import SLEEPER, first_time, note, notes, wait_until_gone

ISOLATED = ["local", pytest.param("dask", marks=pytest.mark.heavy)]
every_pool = pytest.mark.parametrize("make_pool", ["inline", *ISOLATED], indirect=True)
isolated_pools = pytest.mark.parametrize("make_pool", ISOLATED, indirect=True)

ONE_BRACKET = ha.Schedule(grace_period=1, brackets=1)
NO_PRUNING = ha.Schedule(brackets=[9])


@pytest.fixture
def make_inline():
    return lambda workers: ha.InlinePool()


@pytest.fixture
def make_local():
    return ha.LocalPool


@pytest.fixture
def make_dask(shared_cluster):
    return lambda workers: ha.DaskPool(shared_cluster.client, n_jobs=workers)


@pytest.fixture
def make_pool(request):
    return request.getfixturevalue(f"make_{request.param}")


@pytest.fixture
def search(make_pool, tmp_path):
    """Tune over the given values of `x`, in order, with 9 as the full resource."""

    def run(objective, xs, workers=1, **options):
        defaults = {"schedule": NO_PRUNING, "n_trials": len(xs), "seed": 0, "progress": False}
        return ha.tune(
            objective,
            {},
            configs=[{"x": x} for x in xs],
            mode="min",
            max_resource=9,
            pool=make_pool(workers),
            directory=tmp_path / "run",
            **defaults | options,
        )

    return run


def train(trial, step_taken=lambda step: None):
    """Nine steps whose only state is their count, so a resume from the wrong checkpoint shows."""
    steps = int((trial.checkpoint / "steps").read_text()) if trial.checkpoint else 0
    assert steps == trial.start

    def save(folder):
        (folder / "steps").write_text(str(steps))

    while steps < 9:
        steps += 1
        step_taken(steps)
        trial.report(steps, trial.config["x"] + 1 / steps, save=save)


def kinds(result):
    return {t.config["x"]: t.failure.kind if t.failure else t.status for t in result.trials}


@every_pool
def test_a_closure_runs_and_its_reports_arrive_as_plain_values(search):
    offset = np.float32(0.5)

    def objective(trial):
        for step in np.arange(1, 10):
            trial.report(step, offset + trial.config["x"], seed=trial.seed)

    result = search(objective, [2, 1, 3], workers=2)
    assert result.best.curve == [(step, 1.5) for step in range(1, 10)]
    assert result.best.metrics[9] == {"seed": result.best.seed}
    assert result.used == 27


@every_pool
def test_each_way_to_end_gets_its_kind_and_costs_only_that_trial(search):
    def raising(error):
        raise error

    endings = {
        "returns": lambda trial: 1.0,
        "ends early": lambda trial: trial.report(4, 2.0),
        "returns a model": lambda trial: trial.report(4, 3.0) or object(),
        "raises": lambda trial: 1 / 0,
        "exits": lambda trial: sys.exit(1),
        "reports junk": lambda trial: trial.report(1, "good"),
        "rejects": lambda trial: raising(ha.InvalidConfig("too deep")),
        "memory": lambda trial: bytearray(2**60),
        "gpu memory": lambda trial: raising(RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")),
        "nan": lambda trial: trial.report(1, math.nan),
        "-inf": lambda trial: trial.report(1, -math.inf),
        "returns nan": lambda trial: math.nan,
        "silent": lambda trial: None,
    }
    result = search(lambda trial: endings[trial.config["x"]](trial), list(endings))
    assert list(kinds(result).values()) == [
        *["completed"] * 3,
        *["error"] * 3,
        "invalid_config",
        *["out_of_memory"] * 2,
        *["non_finite"] * 3,
        "no_report",
    ]
    assert result.best.curve == [(9, 1.0)]
    failure = result.trials[3].failure
    assert failure.message == "ZeroDivisionError: division by zero"
    assert "1 / 0" in failure.traceback and "call.py" not in failure.traceback


@every_pool
def test_the_stop_signal_passes_except_exception_and_swallowing_it_changes_nothing(search, tmp_path):
    def objective(trial):
        caught = BaseException if trial.config["x"] == 4 else Exception
        try:
            for step in range(1, 10):
                try:
                    trial.report(step, trial.config["x"])
                except caught:
                    continue
        finally:
            note(tmp_path / "cleaned", trial.id)
            if trial.config["x"] == 5:
                raise RuntimeError("in clean-up")

    result = search(objective, range(6), schedule=ONE_BRACKET)
    assert [(t.status, t.resource) for t in result.trials[3:]] == [("stopped", 1)] * 3
    assert len(notes(tmp_path / "cleaned")) == 6


@every_pool
def test_a_promoted_trial_goes_on_from_its_weights_and_the_winners_are_kept(search, tmp_path):
    def objective(trial):
        train(trial, lambda step: note(tmp_path / "steps", trial.id, step))

    result = search(objective, range(27), workers=2, schedule=ONE_BRACKET)
    steps = Counter(map(tuple, notes(tmp_path / "steps")))
    assert set(steps.values()) == {1}
    assert len(steps) == result.used < 27 * 9
    assert any(len(trial.spans) > 1 for trial in result.trials)
    assert not result.failures
    assert [path.name for path in result.best.checkpoint.parent.iterdir()] == ["9"]
    assert (result.best.checkpoint / "steps").read_text() == "9"


@every_pool
def test_save_is_called_only_when_needed_which_includes_an_early_end(search, tmp_path):
    def objective(trial):
        for step in range(1, trial.config["x"] + 1):
            trial.report(step, 0.0, save=lambda _, step=step: note(tmp_path / "saves", trial.id, step))

    result = search(objective, [9, 5])
    assert notes(tmp_path / "saves") == [["0", "9"], ["1", "5"]]
    assert [trial.checkpoint.name for trial in result.trials] == ["9", "5"]


@every_pool
def test_a_broken_save_stops_the_search_with_its_traceback(search):
    def objective(trial):
        for step in range(1, 10):
            trial.report(step, trial.config["x"], save=lambda folder: folder.no_such_method())

    with pytest.raises(ha.SearchFailed, match="no_such_method"):
        search(objective, range(30), schedule=ONE_BRACKET)


@every_pool
def test_a_full_disk_at_a_checkpoint_ends_the_search_and_fails_no_trial(search, tmp_path):
    def objective(trial):
        def save(folder):
            if trial.id == 1 and first_time(tmp_path / "was full"):
                raise OSError(28, "No space left on device")

        trial.report(9, trial.config["x"], save=save)

    with pytest.raises(OSError, match="no room for a checkpoint"):
        search(objective, [1, 2, 3])
    assert set(kinds(search(objective, [1, 2, 3])).values()) == {"completed"}


@every_pool
def test_reports_may_come_from_a_thread(search):
    def objective(trial):
        for step in range(1, 5):
            thread = threading.Thread(target=trial.report, args=(step, 1.0))
            thread.start()
            thread.join()

    assert search(objective, [0]).best.resource == 4


@every_pool
def test_an_objective_cannot_change_the_recorded_configuration(search):
    def objective(trial):
        trial.config["x"].append(10)
        return 0.0

    assert search(objective, [[64, 64]]).best.config == {"x": [64, 64]}


@every_pool
def test_a_timeout_interrupts_a_trial_that_a_later_call_finishes(search, tmp_path):
    def objective(trial):
        step = 0
        while not (tmp_path / "hurry").exists():
            step += 1
            trial.report(step / 1e6, 1.0)
            time.sleep(0.02)
        trial.report(9, 1.0)

    assert kinds(search(objective, [0], timeout=1)) == {0: "running"}
    (tmp_path / "hurry").touch()
    assert kinds(search(objective, [0], timeout=1000)) == {0: "completed"}


@isolated_pools
def test_a_crash_is_retried_once_and_takes_its_children_along(search, tmp_path):
    deaths = {
        "segfault": lambda: ctypes.string_at(0),
        "exit": lambda: os._exit(3),
        "killed once": lambda: first_time(tmp_path / "flag") and os.kill(os.getpid(), signal.SIGKILL),
        "fine": lambda: None,
    }

    def objective(trial):
        name = trial.config["x"]
        trial.report(1, 1.0)
        if name == "exit":
            note(tmp_path / "children", subprocess.Popen(SLEEPER, close_fds=False).pid)
        deaths[name]()
        trial.report(9, 1.0)

    result = search(objective, list(deaths), workers=2)
    assert list(kinds(result).values()) == ["crash", "crash", "completed", "completed"]
    assert [len(trial.spans) for trial in result.trials] == [2, 2, 2, 1]
    assert "signal 11" in result.trials[0].failure.message
    assert "in string_at" in result.trials[0].failure.traceback
    assert "code 3" in result.trials[1].failure.message
    assert result.trials[2].curve == [(1, 1.0), (9, 1.0)]
    wait_until_gone([int(pid) for (pid,) in notes(tmp_path / "children")])


@isolated_pools
@pytest.mark.parametrize("when", ["training", "saving"])
def test_a_crashed_trial_goes_on_from_its_last_whole_checkpoint(search, tmp_path, when):
    def objective(trial):
        execute.SAVE_INTERVAL, execute._SAVE_SPACING = 0, 0  # as if each step took a long time
        if trial.id == 0:
            return 1.0
        note(tmp_path / "starts", trial.start, trial.checkpoint and os.listdir(trial.checkpoint)[0])

        def die(now, step):
            if now == when and step == 6 and first_time(tmp_path / "flag"):
                os._exit(1)

        for step in range(trial.start + 1, 10):
            die("training", step)
            trial.report(step, 1 / step, save=lambda f, n=step: ((f / str(n)).touch(), die("saving", n)))

    result = search(objective, [0, 1])
    assert notes(tmp_path / "starts") == [["0", "None"], ["5", "5"]]
    assert result.trials[1].curve == [(step, 1 / step) for step in range(1, 10)]
    assert result.used == 18


@isolated_pools
def test_a_hang_is_killed_with_its_children_and_the_slot_comes_back(search, tmp_path):
    def objective(trial):
        if trial.config["x"] == "hangs":
            children = [subprocess.Popen(SLEEPER, start_new_session=flag) for flag in (False, True)]
            note(tmp_path / "pids", os.getpid(), *(child.pid for child in children))
            ctypes.PyDLL(None).sleep(120)  # holds the GIL
        wait_until_gone([int(pid) for pid in notes(tmp_path / "pids")[0]])
        return 1.0

    assert kinds(search(objective, ["hangs", "next"], trial_timeout=1.5)) == {
        "hangs": "timeout",
        "next": "completed",
    }


@isolated_pools
def test_a_trial_that_raises_leaves_no_child_to_the_next(search, tmp_path):
    def objective(trial):
        if trial.id == 0:
            note(tmp_path / "pids", subprocess.Popen(SLEEPER).pid)
            raise RuntimeError
        wait_until_gone([int(notes(tmp_path / "pids")[0][0])])
        return 1.0

    assert kinds(search(objective, [0, 1])) == {0: "error", 1: "completed"}


@isolated_pools
def test_what_a_trial_prints_goes_to_its_own_log(search, tmp_path, capfd):
    def objective(trial):
        if trial.config["x"]:
            print("python", trial.id)
            os.write(2, b"c\n")
            subprocess.run(["echo", "child"], check=True)
        return 1.0

    search(objective, [1, 0, 2])
    logs = {path.name: path.read_text() for path in (tmp_path / "run" / "logs").iterdir()}
    assert logs == {"0.log": "python 0\nc\nchild\n", "2.log": "python 2\nc\nchild\n"}
    assert capfd.readouterr() == ("", "")


@isolated_pools
def test_an_objective_that_a_worker_cannot_load_is_named(search):
    class Fragile:
        def __reduce__(self):
            return json.loads, ("{",)

    fragile = Fragile()
    with pytest.raises(RuntimeError, match=r"(?s)could not load the objective.*JSONDecodeError"):
        search(lambda trial: fragile, [0])


@isolated_pools
def test_a_large_array_is_mapped_and_no_trial_can_change_it_for_the_next(search):
    data = np.ones(2_000_000)

    def objective(trial):
        assert not data.flags.owndata
        with pytest.raises(ValueError, match="read-only"):
            data[0] = 2
        return data.sum()

    assert [trial.score for trial in search(objective, [0, 1]).trials] == [2_000_000] * 2


@isolated_pools
def test_objectives_can_start_processes_of_their_own(search):
    def objective(trial):
        import multiprocessing

        import joblib

        if trial.config["x"] == "joblib":
            return sum(joblib.Parallel(2)(joblib.delayed(abs)(-n) for n in range(4)))
        with multiprocessing.get_context(trial.config["x"]).Pool(1) as pool:
            return sum(pool.map(abs, range(-3, 1)))

    result = search(objective, [None, "spawn", "forkserver", "joblib"])
    assert [trial.failure or trial.score for trial in result.trials] == [6] * 4


@pytest.mark.heavy
@isolated_pools
def test_a_torch_data_loader_with_workers_runs_and_tensors_can_be_reported(search):
    pytest.importorskip("torch")

    def objective(trial):
        import torch

        if trial.config["x"] == "too big":
            torch.empty(2**50)
        loader = torch.utils.data.DataLoader(torch.arange(9.0), num_workers=2)
        for step, batch in enumerate(loader, 1):
            loss = batch.sum().requires_grad_()
            trial.report(torch.tensor(step), loss, save=lambda f, t=loss: torch.save(t, f / "loss.pt"))

    result = search(objective, ["first", "second", "too big"])
    assert list(kinds(result).values()) == ["completed", "completed", "out_of_memory"]
    assert result.best.curve == [(step, step - 1.0) for step in range(1, 10)]


@isolated_pools
def test_a_gpu_error_fails_only_a_trial_that_causes_it_again_in_another_process(search):
    poisoned = []

    def objective(trial):
        if poisoned or trial.config["x"] == "asserts":
            poisoned.append(True)
            raise ValueError("training failed") from RuntimeError("HIP error: device-side assert triggered")
        if trial.config["x"] == "hides its error":
            poisoned.append(True)
        return 1.0

    result = search(objective, ["hides its error", "innocent", "asserts", "next"])
    assert list(kinds(result).values()) == ["completed", "completed", "error", "completed"]


@isolated_pools
def test_with_no_usable_gpu_the_search_stops_and_goes_on_once_there_is_one(search, tmp_path):
    def objective(trial):
        if not (tmp_path / "mended").exists():
            raise RuntimeError("CUDA error: invalid device ordinal")
        return 1.0

    with pytest.raises(RuntimeError, match=r"(?s)no worker has a usable GPU.*invalid device ordinal"):
        search(objective, [1, 2])
    (tmp_path / "mended").touch()
    assert kinds(search(objective, [1, 2])) == {1: "completed", 2: "completed"}


@isolated_pools
def test_a_stop_signal_is_no_fault_of_the_trial_whatever_its_library_makes_of_it(search, tmp_path):
    reactions = {
        "dies": (signal.SIGHUP, signal.SIG_DFL),
        "raises": (signal.SIGINT, signal.default_int_handler),
        "exits": (signal.SIGTERM, lambda *_: sys.exit(1)),
        "exits hard": (signal.SIGTERM, lambda *_: os._exit(1)),
        "reports early": (signal.SIGTERM, lambda *_: None),
    }

    def objective(trial):
        number, handler = reactions[trial.config["x"]]
        if any(first_time(tmp_path / f"{trial.id} {attempt}") for attempt in range(2)):  # a crash gets one retry
            signal.signal(number, handler)
            signal.raise_signal(number)
            trial.report(9, -1.0)
        trial.report(9, 1.0)

    assert [trial.failure or trial.curve for trial in search(objective, list(reactions)).trials] == [[(9, 1.0)]] * 5


@isolated_pools
def test_other_signals_and_those_of_a_trials_children_interrupt_nothing(search, tmp_path):
    def objective(trial):
        note(tmp_path / "calls", trial.id)
        for number in signal.SIGTERM, signal.SIGALRM:
            signal.signal(number, lambda *_: None)
        signal.raise_signal(signal.SIGALRM)
        if os.fork() == 0:
            signal.raise_signal(signal.SIGTERM)
            os._exit(0)
        os.wait()
        return 1.0

    assert search(objective, [0]).best.score == 1.0 and len(notes(tmp_path / "calls")) == 1


@isolated_pools
def test_a_trial_that_dies_after_its_last_report_resumes_from_the_checkpoint_before(search, tmp_path):
    def objective(trial):
        execute.SAVE_INTERVAL, execute._SAVE_SPACING = 0, 0
        note(tmp_path / "starts", trial.start)
        train(trial)
        if first_time(tmp_path / "flag"):
            os._exit(1)

    best = search(objective, [0]).best
    assert notes(tmp_path / "starts") == [["0"], ["8"]]
    assert [path.name for path in best.checkpoint.parent.iterdir()] == ["9"]
