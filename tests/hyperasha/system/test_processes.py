import os
import subprocess

from hyperasha.system import processes
from tests.support.processes import SLEEPER, alive, wait_until_gone


def test_killing_a_family_spares_strangers():
    mark = f"MARK_{os.urandom(4).hex()}"
    marked = {**os.environ, mark: "1"}
    leader = subprocess.Popen(SLEEPER, process_group=0)
    in_group = subprocess.Popen(SLEEPER, process_group=leader.pid)
    escaped = subprocess.Popen(SLEEPER, env=marked, start_new_session=True)
    stranger = subprocess.Popen(SLEEPER, start_new_session=True)
    try:
        processes.kill_family(leader.pid, mark)
        wait_until_gone([leader.pid, in_group.pid, escaped.pid])
        assert alive(stranger.pid)
    finally:
        for process in leader, in_group, escaped, stranger:
            process.kill()
            process.wait()
