import errno
import fcntl
import os
import subprocess
import sys

import pytest

import hyperasha as ha
from hyperasha.system import files
from tests.support.processes import alive, script


def test_a_lock_is_exclusive_even_within_a_process_and_survives_a_readers_close(tmp_path):
    path = tmp_path / "file"
    with path.open("w") as second:
        with path.open("w") as first:
            assert files.lock(first.fileno())
            path.read_text()
            assert not files.lock(second.fileno())
        assert files.lock(second.fileno())


def test_a_lock_dies_with_its_process_although_a_forked_child_lives(tmp_path):
    source = """
        import os, sys, time
        from hyperasha.system import files
        file = open("file", "w")
        assert files.lock(file.fileno())
        if os.fork() == 0:
            print(os.getpid(), flush=True)
        sys.stdin.read()
    """
    with script(tmp_path, source, stdin=subprocess.PIPE) as owner:
        child = int(owner.stdout.readline())
        with (tmp_path / "file").open() as file:
            assert not files.lock(file.fileno())
            owner.kill()
            owner.wait()
            assert alive(child)
            assert files.lock(file.fileno())


def failing(number):
    def call(*arguments):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize("number", [errno.ENOLCK, 524, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL])
def test_a_file_system_without_locks_warns_the_writer_and_turns_nobody_away(tmp_path, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    with (tmp_path / "file").open("w") as file:
        with pytest.warns(UserWarning, match="no locks"):
            assert files.lock(file.fileno())
        assert files.lock(file.fileno(), shared=True)


@pytest.mark.parametrize("number", [errno.EINVAL, 524, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF])
def test_a_file_system_that_cannot_sync_is_no_error(tmp_path, monkeypatch, number):
    monkeypatch.setattr(os, "fsync", failing(number))
    files.sync(tmp_path)


@pytest.mark.parametrize("number", [errno.EIO, errno.ENOSPC, errno.EDQUOT])
def test_a_write_that_fails_only_at_the_sync_is_an_error(tmp_path, monkeypatch, number):
    monkeypatch.setattr(os, "fsync", failing(number))
    with pytest.raises(OSError):
        files.sync(tmp_path)


def test_macos_flushes_the_drives_cache_where_the_volume_allows_it(monkeypatch):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(os, "fsync", calls.append)
        patch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
        files.sync_file(7)
        patch.setattr(fcntl, "fcntl", failing(errno.ENOTSUP))
        files.sync_file(8)
    assert calls == [(7, 51), 8]


def test_a_search_saves_and_is_read_on_a_file_system_with_neither_locks_nor_syncs(tmp_path, monkeypatch):
    def objective(trial):
        trial.report(1, 0.0, save=lambda folder: (folder / "weights").touch())

    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    with pytest.warns(UserWarning, match="no locks"):
        ha.tune(objective, {"x": [1]}, mode="min", max_resource=1, n_trials=1, pool=ha.InlinePool(), directory=tmp_path)
    assert (ha.load(tmp_path).best.checkpoint / "weights").exists()
