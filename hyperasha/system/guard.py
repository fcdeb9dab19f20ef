"""A small process that kills a worker's family as soon as we die, however we die."""

import os
import subprocess
import sys

from hyperasha.system import files, signals

# Each worker has a guard, so it must be small and quick to start: it loads nothing until we have died.
_PROGRAM = """
import sys
sys.stdin.buffer.read()
leader, mark, *folders = sys.argv[1:]
sys.path += folders
from processes import kill_family
kill_family(int(leader), mark)
"""


class Guard:
    """Waits for the end of a pipe that only we hold.

    A thread in the worker could not do this while C code holds the GIL, and the kernel's
    parent-death signal misses grandchildren.
    """

    def __init__(self, leader: int, mark: str) -> None:
        their_end, self._our_end = os.pipe()
        files.keep_from_children(self._our_end)
        folders = [os.path.dirname(__file__), *map(str, sys.path)]  # also right inside a zip file
        command = [sys.executable, "-I", "-S", "-c", _PROGRAM, str(leader), mark, *folders]
        try:
            with signals.blocked(signals.STOP_SIGNALS):  # a scheduler may signal every process of a job
                self._process = subprocess.Popen(command, stdin=their_end, start_new_session=True)
        finally:
            os.close(their_end)

    def dismiss(self) -> None:
        """End the guard without setting it off."""
        self._process.kill()
        self._process.wait()
        os.close(self._our_end)
