import multiprocessing
import os
import signal
import subprocess
import time

import psutil
import pytest

import hyperasha as ha
from tests.support.processes import SLEEPER, first_time, note, notes, run_script, wait_until, wait_until_gone


def search(objective, tmp_path, n_trials, **options):
    space = {"x": ha.Float(0, 1)}
    defaults = {"sampler": "random", "seed": 0, "progress": False, "directory": tmp_path / "run"}
    return ha.tune(objective, space, mode="min", max_resource=1, n_trials=n_trials, **defaults | options)


def test_each_worker_keeps_its_gpu_and_its_threads_also_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")

    def objective(trial):
        import joblib
        import threadpoolctl

        if trial.id == 0 and first_time(tmp_path / "flag"):
            os._exit(1)
        blas = {library["num_threads"] for library in threadpoolctl.threadpool_info()}
        note(tmp_path / "seen", os.environ["CUDA_VISIBLE_DEVICES"], joblib.cpu_count(), *blas)
        wait_until(lambda: len(notes(tmp_path / "seen")) == 2)
        return 0.0

    assert not search(objective, tmp_path, 2, pool=ha.LocalPool(2, gpus=2, threads=1)).failures
    assert sorted(notes(tmp_path / "seen")) == [["4", "1", "1"], ["6", "1", "1"]]


def test_a_worker_is_reused_until_its_memory_has_grown(tmp_path):
    hoard = []

    def objective(trial):
        if trial.id == 2:
            hoard.append(b"x" * 350 * 2**20)
        return os.getpid()

    pids = [trial.score for trial in search(objective, tmp_path, 5).trials]
    assert pids[0] == pids[1] == pids[2] != pids[3] == pids[4]


def test_children_that_trials_forget_do_not_pile_up(tmp_path):
    def objective(trial):
        note(tmp_path / "children", subprocess.Popen(SLEEPER).pid)
        return len(psutil.Process().children())

    assert [trial.score for trial in search(objective, tmp_path, 5).trials] == [1, 2, 3, 1, 2]
    wait_until_gone([int(pid) for (pid,) in notes(tmp_path / "children")])


def test_a_death_is_noticed_although_a_child_forked_by_c_code_holds_the_pipe(tmp_path):
    def objective(trial):
        import ctypes

        if first_time(tmp_path / "flag"):
            libc = ctypes.PyDLL(None)
            if libc.fork() == 0:
                libc.sleep(120)
            os._exit(1)
        return 0.0

    assert search(objective, tmp_path, 1, trial_timeout=60).best.status == "completed"


def test_an_idle_workers_death_costs_no_trial(tmp_path):
    def objective(trial):
        if trial.id == 1:
            note(tmp_path / "idle", os.getpid())
        else:
            wait_until(lambda: ha.load(tmp_path / "run").best)
            time.sleep(0.1)
            idle = int(notes(tmp_path / "idle")[0][0])
            os.kill(idle, signal.SIGKILL)
            wait_until_gone([idle])
        return 0.0

    result = search(objective, tmp_path, 2, n_jobs=2)
    assert [(trial.status, len(trial.spans)) for trial in result.trials] == [("completed", 1)] * 2


def test_workers_run_their_exit_handlers_and_leave_no_process_or_descriptor(tmp_path):
    def objective(trial):
        import atexit

        atexit.register((tmp_path / "flushed").touch)
        return 0.0

    pool, us = ha.LocalPool(1), psutil.Process()
    search(objective, tmp_path, 1, pool=pool)  # starts loky's trackers, which stay for the next pool
    before = us.num_fds(), set(us.children())
    search(objective, tmp_path, 2, pool=pool)
    assert us.num_fds() <= before[0] and set(us.children()) <= before[1]
    assert (tmp_path / "flushed").exists()


def test_a_daemonic_process_can_tune(tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert search(lambda trial: 1.0, tmp_path, 1).best.score == 1.0
    assert multiprocessing.current_process().daemon


def test_a_script_without_a_main_guard_can_pickle_its_own_classes_into_checkpoints(tmp_path):
    out, err = run_script(
        tmp_path,
        """
        import pickle, sys
        import hyperasha as ha

        class Net: ...

        def objective(trial):
            assert not {"scipy", "rich"} & set(sys.modules)
            trial.report(1, 0.0, save=lambda folder: (folder / "net").write_bytes(pickle.dumps(Net())))

        result = ha.tune(objective, {"x": [1]}, mode="min", max_resource=1, n_trials=1, progress=False)
        print(type(pickle.loads((result.best.checkpoint / "net").read_bytes())) is Net)
        """,
    )
    assert (out, err) == ("True\n", "")


def test_a_notebook_cells_source_shows_in_its_traceback(tmp_path, monkeypatch):
    import linecache

    cell, namespace = "def objective(trial):\n    return trial.config['typo']\n", {}
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(cell), None, cell.splitlines(True), "<cell-1>"))
    exec(compile(cell, "<cell-1>", "exec"), namespace)
    with pytest.raises(ha.SearchFailed, match=r'(?s)"<cell-1>", line 2.*return trial.config\[.typo'):
        search(namespace["objective"], tmp_path, 1000)
    assert len(ha.load(tmp_path / "run").trials) < 20


def test_a_nested_pool_stays_within_the_workers_threads_and_does_not_keep_exit_handlers_from_running(tmp_path):
    def objective(trial):
        import atexit

        import joblib

        atexit.register((tmp_path / "flushed").touch)
        threads = joblib.Parallel(-1)(joblib.delayed(os.getenv)("OMP_NUM_THREADS") for _ in range(2))
        return int(threads[0]) * joblib.effective_n_jobs(-1)

    assert search(objective, tmp_path, 1, pool=ha.LocalPool(1, threads=2)).best.score == 2
    assert (tmp_path / "flushed").exists()


def test_a_replaced_worker_runs_its_exit_handlers_and_is_gone_before_the_next_one_starts(tmp_path):
    def objective(trial):
        import atexit

        if trial.id == 0:
            atexit.register(note, tmp_path / "exited", os.getpid())
            raise MemoryError
        return float(psutil.pid_exists(int(notes(tmp_path / "exited")[0][0])))

    assert search(objective, tmp_path, 2).best.score == 0


def test_workers_do_not_inherit_the_malloc_setting_of_dasks_nanny(tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    assert search(lambda trial: float("MALLOC_TRIM_THRESHOLD_" in os.environ), tmp_path, 1).best.score == 0
    assert os.environ["MALLOC_TRIM_THRESHOLD_"] == "65536"


def test_workers_spread_over_the_gpus_and_one_that_does_not_exist_fails_no_trial(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,9")

    def objective(trial):
        if os.environ["CUDA_VISIBLE_DEVICES"] == "9":
            raise RuntimeError("No CUDA GPUs are available")
        return float(os.environ["CUDA_VISIBLE_DEVICES"])

    assert [trial.score for trial in search(objective, tmp_path, 6, n_jobs=2).trials] == [4] * 6


def test_trial_timeout_also_ends_a_trial_that_is_not_its_workers_first(tmp_path):
    result = search(lambda trial: time.sleep(60) if trial.id == 1 else 1.0, tmp_path, 3, trial_timeout=1)
    assert [trial.failure and trial.failure.kind for trial in result.trials] == [None, "timeout", None]
