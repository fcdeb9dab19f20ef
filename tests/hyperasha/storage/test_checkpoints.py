import errno

import pytest

from hyperasha.storage import checkpoints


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
