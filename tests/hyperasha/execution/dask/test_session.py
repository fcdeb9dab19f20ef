"""What is special to a cluster, on real Dask processes. ../test_pool.py has what all pools share."""

import os
import random
import signal
import socket
import subprocess
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

import hyperasha as ha
from hyperasha.execution import call as execute
from tests.support.processes import first_time, note, notes, script, wait_until, wait_until_gone

pytestmark = pytest.mark.heavy

NINE_STEPS = {"mode": "min", "max_resource": 9, "schedule": ha.Schedule(brackets=[9]), "progress": False}


@pytest.fixture(scope="module")
def spare_scheduler(tmp_path_factory):
    pytest.importorskip("distributed")
    from benchmarks.loopback import Loopback

    with Loopback(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(spare_scheduler):
    """A cluster with no workers, for a test that adds and kills its own."""
    yield spare_scheduler
    for name in list(spare_scheduler.workers):
        spare_scheduler.remove_worker(name)


@pytest.fixture
def search(tmp_path):
    def run(objective, n_trials, pool=None, name="run", **options):
        options = NINE_STEPS | {"n_trials": n_trials, "timeout": 240, "directory": tmp_path / name} | options
        return ha.tune(objective, {"x": ha.Float(0, 1)}, sampler="random", seed=0, pool=pool, **options)

    return run


@pytest.fixture
def background():
    with ThreadPoolExecutor() as executor:
        yield executor.submit


def train(trial, before_step):
    """Nine steps with a checkpoint at each."""
    execute.SAVE_INTERVAL, execute._SAVE_SPACING = 0, 0
    assert trial.start == (int((trial.checkpoint / "step").read_text()) if trial.checkpoint else 0)
    for step in range(trial.start + 1, 10):
        before_step(step)
        trial.report(step, 1 / step, save=lambda folder, step=step: (folder / "step").write_text(str(step)))


def meet(path, count):
    """Return once `count` trials have come here, which they can only do side by side."""
    note(path, os.getpid())
    wait_until(lambda: len(notes(path)) >= count)
    return 1.0


def test_a_killed_worker_and_then_a_killed_driver_cost_no_finished_step(cluster, tmp_path):
    source = f"""
        import os, sys, time
        from pathlib import Path
        from distributed import Client
        import hyperasha as ha

        sys.path.append({str(Path(__file__).parents[4])!r})
        here = Path.cwd()

        def objective(trial):
            from tests.hyperasha.execution.dask.test_session import first_time, note, train

            def before_step(step):
                if step in (4, 7) and first_time(here / f"flag {{step}}"):
                    note(here / "stalls", Path.cwd().name, os.getpid())
                    time.sleep(240)
                note(here / "steps", step, Path.cwd().name)

            assert trial.checkpoint is None or Path.cwd() in trial.checkpoint.parents
            print("from", trial.start)
            train(trial, before_step)

        with Client(scheduler_file={str(cluster.scheduler_file)!r}) as client:
            options = dict(pool=ha.DaskPool(client), schedule=ha.Schedule(brackets=[9]), directory="run")
            ha.tune(objective, dict(x=[0]), mode="min", max_resource=9, n_trials=1, **options)
    """
    log = tmp_path / "run" / "logs" / "0.log"
    cluster.add_worker(), cluster.add_worker()
    with script(tmp_path, source) as driver:
        ((first, pid),) = wait_until(lambda: log.exists() and notes(tmp_path / "stalls"))
        cluster.remove_worker(first)
        wait_until_gone([int(pid)])
        second, pid = wait_until(lambda: len(notes(log)) == 2 and notes(tmp_path / "stalls")[1:])[0]
        driver.kill()
        wait_until_gone([int(pid)])
    wait_until(lambda: not list((cluster.folder / second).glob("*/worker-*/hyperasha-*")))
    assert cluster.workers[second].poll() is None

    with script(tmp_path, source) as driver:
        _, err = driver.communicate(timeout=240)
    assert driver.returncode == 0 and "Traceback" not in err, err
    result = ha.load(tmp_path / "run")
    assert notes(tmp_path / "steps") == [[str(step), first if step < 4 else second] for step in range(1, 10)]
    assert result.best.curve == [(step, 1 / step) for step in range(1, 10)] and result.used == 9
    assert [path.name for path in result.best.checkpoint.parent.iterdir()] == ["9"]
    assert log.read_text() == "from 0\nfrom 3\nfrom 6\n"


def test_a_trial_outlives_any_number_of_workers_that_leave_in_any_way(cluster, search, background, tmp_path):
    def objective(trial):
        def before_step(step):
            if step in range(2, 8) and first_time(tmp_path / f"flag {step}"):
                note(tmp_path / "stalls", os.getpid())
                time.sleep(240)
            note(tmp_path / "steps", step)

        train(trial, before_step)

    def slurm(name, pid):
        os.kill(pid, signal.SIGTERM)
        cluster.workers[name].terminate()

    def retire(name, pid):
        cluster.client.retire_workers([cluster.addresses()[name]])

    def kill(name, pid):
        cluster.workers[name].kill()

    running = background(search, objective, 1, ha.DaskPool(cluster.client))
    for number, leave in enumerate([slurm, slurm, retire, kill, kill, kill]):
        name = cluster.add_worker()
        pid = int(wait_until(lambda number=number: notes(tmp_path / "stalls")[number:])[0][0])
        leave(name, pid)
        wait_until_gone([pid])
    cluster.add_worker()
    assert running.result().best.resource == 9
    assert notes(tmp_path / "steps") == [[str(step)] for step in range(1, 10)]


def test_workers_killed_at_random_leave_a_whole_search_within_its_budget(cluster, search, background, tmp_path):
    def objective(trial):
        train(trial, lambda step: (note(tmp_path / "steps", trial.id), calm.exists() or time.sleep(0.1)))

    rng, calm = random.Random(0), tmp_path / "calm"
    cluster.add_worker(2), cluster.add_worker(2)
    options = {"schedule": ha.Schedule(), "budget": 500, "retrain": ha.Retrain(top=2, seeds=2, test_seeds=2)}
    running = background(search, objective, None, ha.DaskPool(cluster.client), **options)
    for _ in range(4):
        steps = len(notes(tmp_path / "steps")) + rng.randint(5, 30)
        wait_until(lambda steps=steps: running.done() or len(notes(tmp_path / "steps")) >= steps)
        time.sleep(rng.uniform(0, 0.1))
        cluster.remove_worker(rng.choice(list(cluster.workers)))
        cluster.add_worker(2)
    calm.touch()
    result = running.result()
    assert not result.failures and result.estimate.seeds == 2
    assert all(t.curve == [(step, 1 / step) for step in range(1, len(t.curve) + 1)] for t in result.trials)
    # Each kill costs each of its two trials the step in progress, or the one whose checkpoint was on its way.
    assert result.used <= len(notes(tmp_path / "steps")) <= result.used + 4 * 2 and result.used <= 500
    assert not [finding for finding in result.diagnose() if finding.severity == "error"]


def test_ctrl_c_ends_the_trials_and_the_same_client_goes_on(shared_cluster, tmp_path):
    source = f"""
        import os, time
        from pathlib import Path
        from distributed import Client
        import hyperasha as ha

        pid = Path("pid").absolute()

        def objective(trial):
            if not pid.exists():
                print("last words")
                pid.write_text(str(os.getpid()))
                time.sleep(240)
            return 1.0

        client = Client(scheduler_file={str(shared_cluster.scheduler_file)!r})
        options = dict(mode="min", max_resource=9, n_trials=1, pool=ha.DaskPool(client), directory="run")
        try:
            ha.tune(objective, dict(x=[0]), **options)
        except KeyboardInterrupt:
            input()
            print(ha.tune(objective, dict(x=[0]), **options).best.score)
    """
    with script(tmp_path, source, stdin=subprocess.PIPE) as driver:
        ((pid,),) = wait_until(lambda: notes(tmp_path / "pid"))
        driver.send_signal(signal.SIGINT)
        wait_until_gone([int(pid)])
        out, err = driver.communicate("\n", timeout=120)
    assert out == "1.0\n" and "Traceback" not in err, err
    assert (tmp_path / "run" / "logs" / "0.log").read_text() == "last words\n"


def test_a_trial_that_keeps_killing_its_dask_worker_fails_and_the_search_goes_on(cluster, search, tmp_path):
    def objective(trial):
        note(tmp_path / "calls", trial.id)
        if trial.id == 0:
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(240)
        return 1.0

    # The nanny starts each new worker at the same address, where Dask runs the dead one's task again.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cluster.add_worker(1, "--worker-port", str(port), nanny=True)
    killer, other = search(objective, 2, ha.DaskPool(cluster.client)).trials
    assert (killer.failure.kind, other.status) == ("crash", "completed")
    assert f"{port} was lost" in killer.failure.message
    assert notes(tmp_path / "calls") == [["0"]] * 7 + [["1"]]


def test_a_search_waits_for_workers_and_uses_each_thread_that_joins(cluster, search, background, tmp_path, monkeypatch):
    monkeypatch.setattr("hyperasha.execution.dask.session._WARN_AFTER", 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        running = background(search, lambda trial: meet(tmp_path / "met", 4), 4, ha.DaskPool(cluster.client))
        wait_until(lambda: any("has no workers" in str(warning.message) for warning in caught))
        cluster.add_worker()
        wait_until(lambda: notes(tmp_path / "met"))
        cluster.add_worker(3, nanny=True)
        assert [trial.status for trial in running.result().trials] == ["completed"] * 4


def test_threads_and_gpus_are_dealt_out_within_each_dask_worker(cluster, search, tmp_path, monkeypatch):
    def objective(trial):
        note(tmp_path / "seen", os.environ["OMP_NUM_THREADS"], os.environ["CUDA_VISIBLE_DEVICES"], os.getpid())
        return meet(tmp_path / "met", 2)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    cluster.add_worker(5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the driver's machine has none
    search(objective, 8, ha.DaskPool(cluster.client, threads=2, gpus=2))
    assert sorted(seen[:2] for seen in set(map(tuple, notes(tmp_path / "seen")))) == [("2", "4"), ("2", "6")]
    with pytest.raises(RuntimeError, match=r"Dask worker tcp://.*gpus must stay within the 2 devices"):
        search(objective, 1, ha.DaskPool(cluster.client, gpus=3), "other")


def test_a_lost_scheduler_raises_and_leaves_no_trial_running(search, background, tmp_path):
    pytest.importorskip("distributed")
    from benchmarks.loopback import Loopback

    def objective(trial):
        train(trial, lambda step: step == 5 and first_time(tmp_path / "flag") and meet(tmp_path / "pid", 2))

    with Loopback(tmp_path) as cluster:
        cluster.add_worker()
        running = background(search, objective, 1, ha.DaskPool(cluster.client))
        ((pid,),) = wait_until(lambda: notes(tmp_path / "pid"))
        cluster.scheduler.kill()
        with pytest.raises(ConnectionError, match="Dask scheduler"):
            running.result(timeout=120)
        wait_until_gone([int(pid)])
    result = search(objective, 1)  # on this machine
    assert (result.best.resource, result.used) == (9, 9)


def test_a_frozen_worker_is_given_up_and_what_it_says_on_waking_counts_for_nothing(search, background, tmp_path):
    pytest.importorskip("distributed")
    from benchmarks.loopback import Loopback

    def objective(trial):
        if first_time(tmp_path / "flag"):
            meet(tmp_path / "frozen", 2)
            trial.report(9, -1.0)
        meet(tmp_path / "second", 2)
        return 1.0

    async def give_up(address, dask_scheduler):
        await dask_scheduler.remove_worker(address, stimulus_id="worker-ttl")

    with Loopback(tmp_path) as cluster:
        frozen = cluster.add_worker()
        running = background(search, objective, 1, ha.DaskPool(cluster.client))
        ((pid,),) = wait_until(lambda: notes(tmp_path / "frozen"))
        address = cluster.addresses()[frozen]
        cluster.workers[frozen].send_signal(signal.SIGSTOP)
        note(tmp_path / "frozen", "go on")
        # This is what the scheduler does when worker-ttl has passed.
        cluster.client.run_on_scheduler(give_up, address)
        cluster.add_worker()
        wait_until(lambda: notes(tmp_path / "second"))
        cluster.workers[frozen].send_signal(signal.SIGCONT)
        wait_until_gone([int(pid)])
        note(tmp_path / "second", "go on")
        assert running.result().best.curve == [(9, 1.0)]


@pytest.mark.parametrize("size", [0, 2**20, 2**21 + 12_345])
def test_checkpoints_logs_and_mapped_files_travel_whole(shared_cluster, search, tmp_path, size):
    data = np.memmap(tmp_path / "data", mode="w+", shape=3 * 2**20)
    data[:] = 1

    def objective(trial):
        def save(folder):
            (folder / "empty").mkdir()
            (folder / "deep é").mkdir()
            (folder / "deep é" / "weights").write_bytes(blob)
            (folder / "latest").symlink_to("deep é/weights")

        blob = random.Random(size).randbytes(size)
        assert data.sum() == 3 * 2**20
        execute.SAVE_INTERVAL = 0
        if not trial.checkpoint:
            (tmp_path / "data").unlink()  # the next process must do without the driver's file
            os.write(1, blob)
            trial.report(1, 1.0, save=save)
            os._exit(1)
        assert tmp_path not in trial.checkpoint.parents
        assert (trial.checkpoint / "latest").read_bytes() == blob and (trial.checkpoint / "empty").is_dir()
        os.write(1, b"end")
        trial.report(9, 1.0, save=save)

    best = search(objective, 1, ha.DaskPool(shared_cluster.client)).best
    blob = random.Random(size).randbytes(size)
    assert (best.checkpoint / "latest").read_bytes() == blob
    assert (tmp_path / "run" / "logs" / "0.log").read_bytes() == blob + b"end"


def test_a_timeout_cuts_off_a_trial_that_never_stops_talking(shared_cluster, search):
    def objective(trial):
        execute.SAVE_INTERVAL, execute._SAVE_SPACING = 0, 0
        for step in range(1, 10**6 * (trial.id % 2)):
            print(step)
            trial.report(step / 10**6, 0.0, save=lambda folder: (folder / "weights").write_bytes(bytes(2**21)))
        trial.report(9, 1.0)

    result = search(objective, 5, ha.DaskPool(shared_cluster.client, n_jobs=1), trial_timeout=2)
    assert [trial.failure.kind if trial.failure else trial.curve for trial in result.trials] == [
        *[[(9, 1.0)], "timeout"] * 2,
        [(9, 1.0)],
    ]


def test_two_searches_share_a_cluster_under_n_jobs(shared_cluster, search, background, tmp_path):
    pool = ha.DaskPool(shared_cluster.client, n_jobs=1)
    first = background(search, lambda trial: meet(tmp_path / "met", 2) and os.getpid(), 4, pool, "first")
    wait_until(lambda: notes(tmp_path / "met"))
    second = search(lambda trial: meet(tmp_path / "met", 2) and os.getpid(), 4, pool, "second")
    pids = [{trial.score for trial in result.trials} for result in (first.result(), second)]
    assert list(map(len, pids)) == [1, 1] and pids[0] != pids[1]


def test_joblibs_dask_backend_takes_the_search_and_its_retraining_to_the_cluster(shared_cluster, search, tmp_path):
    def objective(trial):
        return meet(tmp_path / "met", 2) * (shared_folder in Path.cwd().parents)

    shared_folder = shared_cluster.folder
    with joblib.parallel_config(backend="dask", client=shared_cluster.client):
        result = search(objective, 2)
        assert [trial.score for trial in result.trials] == [1, 1]
        assert result.retrain(objective, top=1, seeds=1, test_seeds=2, progress=False).estimate.mean == 1
        assert len({trial.score for trial in search(lambda trial: os.getpid(), 6, ha.InlinePool(), "own").trials}) == 1
    assert search(objective, 1, name="after").best.score == 0


def test_a_search_leaves_nothing_on_the_cluster(shared_cluster, search):
    def held(dask_scheduler):
        return set(dask_scheduler.tasks) | set(dask_scheduler.extensions["queues"].queues)

    def objective(trial):
        train(trial, print)

    client = shared_cluster.client
    before = client.run_on_scheduler(held)
    search(objective, 4, ha.DaskPool(client))
    wait_until(lambda: client.run_on_scheduler(held) <= before)
    wait_until(lambda: not list(shared_cluster.folder.glob("*/*/worker-*/hyperasha-*")))
    for worker in shared_cluster.workers.values():
        family = psutil.Process(worker.pid).children(recursive=True)
        assert not [p for p in family if "popen_loky" in " ".join(p.cmdline()) or "_WORKER_" in " ".join(p.cmdline())]
    assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize("processes", [True, False], ids=["processes", "threads of the driver"])
def test_an_adaptive_cluster_grows_from_nothing(search, tmp_path, processes):
    distributed = pytest.importorskip("distributed")
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=processes, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1s")
        result = search(lambda trial: meet(tmp_path / "met", 2), 2, ha.DaskPool(client))
    assert [trial.status for trial in result.trials] == ["completed"] * 2


def test_two_dask_workers_on_a_host_take_different_gpus_unless_each_has_its_own(cluster, search, tmp_path, monkeypatch):
    def objective(trial):
        assert "MALLOC_TRIM_THRESHOLD_" not in os.environ
        note(tmp_path / "seen", os.environ["CUDA_VISIBLE_DEVICES"])
        return meet(tmp_path / "met", 3)

    for devices in "4,6", "4,6", "0,1":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
        cluster.add_worker(nanny=devices == "0,1")
    monkeypatch.setattr("hyperasha.execution.dask.session._NEIGHBOUR_WAIT", 60)
    assert not search(objective, 3, ha.DaskPool(cluster.client)).failures
    assert sorted(notes(tmp_path / "seen")) == [["0,1"], ["4"], ["6"]]


@pytest.mark.parametrize("side", ["driver", "relay"])
def test_a_full_disk_on_either_side_ends_the_search_and_fails_no_trial(cluster, search, tmp_path, side):
    def limit_file_size(size):
        full.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    def objective(trial):
        def save(folder):  # each file fits, and their archive does not
            for name in "abcd":
                (folder / name).write_bytes(bytes(2**21))

        trial.report(9, 1.0, save=save)

    name = cluster.add_worker()
    full = psutil.Process(cluster.workers[name].pid if side == "relay" else None)
    try:
        limit_file_size(2**22)
        with pytest.raises(OSError, match="too large"):
            search(objective, 2, ha.DaskPool(cluster.client))
    finally:
        limit_file_size(psutil.RLIM_INFINITY)
    assert [trial.status for trial in search(objective, 2, ha.DaskPool(cluster.client)).trials] == ["completed"] * 2
