"""The contract with joblib: these fail first if a release of it changes what we reach into."""

import os

import joblib
import pytest
from joblib.externals.loky import get_reusable_executor

from hyperasha.execution.local import joblib_internals
from tests.support.processes import run_script


def test_a_loky_process_takes_a_closure_a_pipe_and_variables_and_does_not_run_the_script(tmp_path):
    source = """
        import multiprocessing, os
        from hyperasha.execution.local.joblib_internals import loky_process

        print("script")
        ours, theirs = multiprocessing.Pipe()
        process = loky_process(lambda pipe: pipe.send(os.environ["GIVEN"]), (theirs,), {"GIVEN": "yes"})
        process.start()
        print(ours.recv())
        process.join()
        print(process.exitcode)
    """
    assert run_script(tmp_path, source) == ("script\nyes\n0\n", "")


def test_the_dask_backend_is_found_only_while_it_is_active(monkeypatch):
    class Backend(joblib.ParallelBackendBase):
        client = "the client"

        def effective_n_jobs(self, n_jobs):
            return 1

    monkeypatch.setitem(joblib_internals.BACKENDS, "dask", Backend)
    with joblib.parallel_config(backend="dask", n_jobs=3):
        assert joblib_internals.active_dask_backend() == ("the client", 3)
    assert joblib_internals.active_dask_backend() is None


@pytest.mark.parametrize(("config", "expected"), [({}, ["4", "1"]), ({"inner_max_num_threads": 3}, ["3", "3"])])
def test_nested_processes_divide_the_threads_unless_the_user_chose_a_number(monkeypatch, config, expected):
    monkeypatch.setitem(joblib_internals.BACKENDS, "loky", joblib_internals.BACKENDS["loky"])
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    joblib_internals.divide_threads_among_nested_workers()
    with joblib.parallel_config(backend="loky", **config):
        seen = joblib.Parallel(2)(joblib.delayed(os.getenv)(f"{name}_NUM_THREADS") for name in ("OMP", "MKL"))
    get_reusable_executor(reuse=True).shutdown()
    assert seen == expected
