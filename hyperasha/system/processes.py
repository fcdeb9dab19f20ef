"""Find, measure and kill processes.

A family is a process, its leader, and all that it started. The guard imports this file on its own,
so it must import nothing from hyperasha.
"""

import contextlib
import functools
import os
import signal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def require_posix(feature: str, instead: str) -> None:
    """Raise if this is not a POSIX system."""
    if os.name != "posix":
        raise NotImplementedError(f"{feature} needs Linux, macOS or WSL; on Windows, {instead}")


def private_memory() -> int:
    """Return the bytes that this process holds. On Linux that leaves out mapped files."""
    memory = _process(os.getpid()).memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def count_descendants() -> int:
    """Count this process's children, their children and so on. It takes a microsecond if there are none."""
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return len(_process(os.getpid()).children(recursive=True))


@functools.cache
def _process(pid: int) -> "psutil.Process":
    import psutil

    return psutil.Process(pid)


def offspring(leader: int, mark: str) -> set[int]:
    """Return the processes that `leader` started, directly or not, orphans included.

    They are its process group, and those that left the group but still have the variable `mark`,
    which is unique to the leader, in their environment.
    """
    return _members({leader: mark}) - {leader}


def _members(marks: dict[int, str]) -> set[int]:
    import psutil

    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):  # it has ended, or is another user's
            if os.getpgid(pid) in marks or psutil.Process(pid).environ().keys() & marks.values():
                found.add(pid)
    return found


def kill_family(leader: int, mark: str) -> None:
    """Kill a process and everything that it started."""
    kill_families({leader: mark})


def kill_families(marks: dict[int, str]) -> None:
    """Kill several leaders, given with their marks, and everything that they started."""
    killed: set[int] = set()
    alive = {-leader for leader in marks} | set(marks)  # a negative pid is a process group
    while alive:  # one of them may fork while we work through the list
        for pid in alive:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= alive
        alive = _members(marks) - killed


def describe_exit(code: int) -> str:
    """Put a process's exit code into words."""
    if code >= 0:
        return f"exited with code {code}"
    hint = ", which is also how the system ends a process when memory runs out"
    return f"died of signal {-code} ({signal.strsignal(-code)}){hint if -code == signal.SIGKILL else ''}"
