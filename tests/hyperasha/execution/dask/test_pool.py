import threading

import joblib
import pytest

import hyperasha as ha
from hyperasha.execution.driver import Runner
from tests.support.processes import run_script


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"client": "tcp://127.0.0.1:8786"}, "client must be a distributed.Client.* got 'tcp"),
        ({"n_jobs": 0}, "n_jobs must be .* got 0"),
        ({"n_jobs": 1.5}, "n_jobs must be .* got 1.5"),
        ({"threads": 0}, "threads must be .* got 0"),
        ({"gpus": "all"}, "gpus must be .* got 'all'"),
    ],
)
def test_a_bad_setting_is_named(shared_cluster, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ha.DaskPool(**{"client": shared_cluster.client} | options)


@pytest.mark.heavy
def test_an_unpicklable_objective_or_a_closed_client_is_refused_at_once(shared_cluster, tmp_path):
    from distributed import Client

    lock = threading.Lock()
    with Client(scheduler_file=str(shared_cluster.scheduler_file), set_as_default=False) as client:
        options = {"mode": "min", "max_resource": 1, "n_trials": 1, "pool": ha.DaskPool(client), "directory": tmp_path}
        with pytest.raises(TypeError, match="objective must be picklable"):
            ha.tune(lambda trial: lock, {"x": [1]}, **options)
    with pytest.raises(ValueError, match=r"client must be connected .* closed"):
        ha.tune(lambda trial: 1.0, {"x": [1]}, **options)


def test_dask_is_imported_on_use_and_its_absence_names_the_extra(tmp_path):
    source = """
        import sys
        import hyperasha as ha

        ha.tune(lambda trial: 1.0, {"x": [1]}, mode="min", max_resource=1, n_trials=1)
        assert not {"dask", "distributed"} & set(sys.modules)
        sys.modules["distributed"] = None
        try:
            ha.DaskPool
        except ImportError as error:
            print(error)
    """
    assert "dask extra" in run_script(tmp_path, source)[0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("given", "configured", "limit"), [(1, {}, -1), (-2, {}, -1), (1, {"n_jobs": 3}, 3), (2, {"n_jobs": 3}, 2)]
)
def test_under_joblibs_dask_backend_n_jobs_limits_the_trials_at_once(shared_cluster, given, configured, limit):
    with joblib.parallel_config(backend="dask", client=shared_cluster.client, **configured):
        pool = Runner.checked(print, given, None, None, False).pool
    assert (pool.client, pool.n_jobs) == (shared_cluster.client, limit)


@pytest.mark.heavy
def test_runs_across_tasks_resume_their_own_checkpoints_on_a_cluster(shared_cluster, tmp_path):
    def objective(trial):
        assert not trial.checkpoint or (trial.checkpoint / "task").read_text() == trial.task
        for step in range(trial.start + 1, 10):
            trial.report(
                step, trial.config["x"] + 1 / step, save=lambda folder: (folder / "task").write_text(trial.task)
            )

    options = {"budget": 120, "across": ["a", "b"], "pool": ha.DaskPool(shared_cluster.client), "directory": tmp_path}
    result = ha.tune(objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=9, **options)
    assert not result.failures
    assert sorted((model.checkpoint / "task").read_text() for model in result.models) == ["a", "b"]
