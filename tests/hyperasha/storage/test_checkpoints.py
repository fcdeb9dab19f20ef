import errno
import os
import signal
from pathlib import Path

import pytest

import hyperasha as ha
from hyperasha.storage import checkpoints
from tests.support.processes import run_script


def saving(text):
    return lambda folder: (folder / "weights").write_text(text)


def test_latest_orders_by_number_and_keeps_the_resources_type(tmp_path):
    for resource in 9, 10, 0.25, 1e-05:
        checkpoints.write(tmp_path, 3, resource, saving(str(resource)))
    for at_most, expected in [(99, 10), (9.5, 9), (1, 0.25), (0.1, 1e-05)]:
        resource, path = checkpoints.latest(tmp_path, 3, at_most)
        assert (resource, type(resource)) == (expected, type(expected))
        assert (path / "weights").read_text() == str(expected)
    assert checkpoints.latest(tmp_path, 3, 0) is None
    assert checkpoints.latest(tmp_path, 4) is None


def test_a_checkpoint_is_invisible_until_whole_and_a_failed_one_leaves_the_last(tmp_path):
    checkpoints.write(tmp_path, 0, 1, saving("one"))

    def half(folder):
        (folder / "weights").write_text("tw")
        assert checkpoints.latest(tmp_path, 0)[0] == 1
        raise RuntimeError("halfway")

    with pytest.raises(RuntimeError, match="halfway"):
        checkpoints.write(tmp_path, 0, 2, half)
    assert [path.name for path in checkpoints.folder(tmp_path, 0).iterdir()] == ["1"]


def test_saving_again_at_one_resource_replaces_the_checkpoint(tmp_path):
    checkpoints.write(tmp_path, 0, 1, saving("old"))
    assert (checkpoints.write(tmp_path, 0, 1, saving("new")) / "weights").read_text() == "new"


def test_no_room_is_not_the_trials_error(tmp_path):
    def full(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(checkpoints.DiskFull):
        checkpoints.write(tmp_path, 0, 1, full)


def test_pruning_keeps_what_it_is_told_to(tmp_path):
    paths = [checkpoints.write(tmp_path, 0, resource, saving("x")) for resource in (1, 2, 3)]
    checkpoints.prune(tmp_path, 0, keep=[paths[1]])
    assert list(checkpoints.folder(tmp_path, 0).iterdir()) == [paths[1]]
    checkpoints.prune(tmp_path, 0)
    assert checkpoints.trials(tmp_path) == set()


def test_a_file_that_the_user_adds_to_a_checkpoint_is_not_deleted_with_it(tmp_path):
    path = checkpoints.write(tmp_path, 0, 1, lambda folder: (folder / "a" / "b").mkdir(parents=True))
    (path / "a" / "exported").write_text("mine")
    checkpoints.prune(tmp_path, 0)
    assert [found.name for found in path.rglob("*")] == ["a", "exported"]
    assert checkpoints.latest(tmp_path, 0) is None


def test_a_deletion_that_a_kill_cut_short_leaves_no_checkpoint_and_is_finished_later(tmp_path, monkeypatch):
    path = checkpoints.write(tmp_path, 0, 1, saving("x"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rmdir", lambda path: signal.raise_signal(signal.SIGINT))
        checkpoints.prune(tmp_path, 0)
    assert path.exists() and checkpoints.latest(tmp_path, 0) is None
    checkpoints.prune(tmp_path, 0)
    assert not path.parent.exists()


def test_a_search_in_the_users_own_folder_deletes_and_resumes_from_only_what_it_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    theirs = set()

    def objective(trial):
        assert not trial.checkpoint or os.listdir(trial.checkpoint) == ["weights"]
        for step in range(trial.start + 1, 4):
            for folder in f"{50000 * step}", f"{trial.id}", f"{trial.id}/{step}", f"{trial.id}/partial":
                theirs.add(path := Path("checkpoints", folder, "model.pt"))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            trial.report(step, trial.config["x"], save=saving(str(step)))

    options = {"n_trials": 150, "sampler": "random", "pool": ha.InlinePool(), "progress": False, "directory": "."}
    result = ha.tune(objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=3, **options)
    assert not result.failures and (result.best.checkpoint / "weights").read_text() == "3"
    assert all(path.exists() for path in theirs)
    assert len(list(tmp_path.glob("checkpoints/*/*/weights"))) < 95


def test_a_limit_on_file_size_that_the_writer_hides_ends_the_search_and_fails_no_trial(tmp_path):
    source = """
    import resource, signal
    import hyperasha as ha

    def save(folder):
        try:
            with open(folder / "weights", "wb") as file:
                file.write(bytes(5_000_000))
        except OSError:
            written = False
        else:
            written = True
        if not written:  # as torch.save words it
            raise RuntimeError("unexpected pos 64 vs 0")

    def search():
        options = dict(mode="min", max_resource=1, directory="run", pool=ha.InlinePool(), progress=False)
        return ha.tune(lambda trial: trial.report(1, 0.0, save=save), {"x": [1, 2]}, n_trials=2, **options)

    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, hard))
    try:
        search()
    except OSError as error:
        print("no room" in str(error), ha.load("run").failures)
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
    print(*(trial.status for trial in search().trials))
    """
    assert run_script(tmp_path, source)[0] == "True {}\ncompleted completed\n"
