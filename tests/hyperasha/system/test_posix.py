import os
import subprocess

from hyperasha.system import posix
from tests.support.processes import SLEEPER, alive, script, wait_until_gone


def test_a_lock_is_exclusive_even_within_a_process_and_survives_a_readers_close(tmp_path):
    path = tmp_path / "file"
    with path.open("w") as second:
        with path.open("w") as first:
            assert posix.lock(first.fileno())
            path.read_text()
            assert not posix.lock(second.fileno())
        assert posix.lock(second.fileno())


def test_a_lock_dies_with_its_process_although_a_forked_child_lives(tmp_path):
    source = """
        import os, sys, time
        from hyperasha.system import posix
        file = open("file", "w")
        assert posix.lock(file.fileno())
        if os.fork() == 0:
            print(os.getpid(), flush=True)
        sys.stdin.read()
    """
    with script(tmp_path, source, stdin=subprocess.PIPE) as owner:
        child = int(owner.stdout.readline())
        with (tmp_path / "file").open() as file:
            assert not posix.lock(file.fileno())
            owner.kill()
            owner.wait()
            assert alive(child)
            assert posix.lock(file.fileno())


def test_killing_a_family_spares_strangers():
    mark = f"MARK_{os.urandom(4).hex()}"
    marked = {**os.environ, mark: "1"}
    leader = subprocess.Popen(SLEEPER, process_group=0)
    in_group = subprocess.Popen(SLEEPER, process_group=leader.pid)
    escaped = subprocess.Popen(SLEEPER, env=marked, start_new_session=True)
    stranger = subprocess.Popen(SLEEPER, start_new_session=True)
    try:
        posix.kill_family(leader.pid, mark)
        wait_until_gone([leader.pid, in_group.pid, *([escaped.pid] if os.path.exists("/proc") else [])])
        assert alive(stranger.pid)
    finally:
        for process in leader, in_group, escaped, stranger:
            process.kill()
            process.wait()
