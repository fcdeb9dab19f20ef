"""Everything that depends on the operating system: locks, process families and the guard.

Run as a script, this file is the guard, so it imports only the standard library.
"""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator

_private: dict[int, os.stat_result] = {}


def require(feature: str, instead: str) -> None:
    """Raise if this is not a POSIX system."""
    if os.name != "posix":
        raise NotImplementedError(f"{feature} needs Linux, macOS or WSL; on Windows, {instead}")


def keep_from_children(fd: int) -> None:
    """Keep an open file out of child processes, forked ones included, so that it closes with us."""
    os.set_inheritable(fd, False)
    _private[fd] = os.fstat(fd)


def _drop_private_files() -> None:
    # A file object in the child still owns each number, so point it at nothing and leave it open.
    null = os.open(os.devnull, os.O_RDONLY)
    for fd, opened in _private.items():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(fd), opened):
                os.dup2(null, fd, inheritable=False)
    os.close(null)
    _private.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_private_files)


def lock(fd: int, shared: bool = False) -> bool:
    """Lock an open file without waiting; return False if it is locked already.

    Closing the file or the death of this process frees the lock. Readers are not blocked.
    """
    try:
        if sys.platform == "win32":
            import msvcrt

            # Windows locks block readers, so take a byte far past the end of the file.
            position = os.lseek(fd, 0, os.SEEK_CUR)
            os.lseek(fd, 2**31 - 2, os.SEEK_SET)
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
            os.lseek(fd, position, os.SEEK_SET)
        else:
            import fcntl

            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        warnings.warn("this file system has no locks: run only one search in this folder", stacklevel=2)
    keep_from_children(fd)
    return True


def sync(path: str | os.PathLike[str]) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "posix":
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Hold Ctrl-C back, also from processes started meanwhile, until they call `detach`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def detach() -> None:
    """Lead a new process group, out of reach of the terminal's Ctrl-C."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # discards one that is pending
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, signal.default_int_handler)


def private_memory() -> int:
    """Return the bytes that this process holds, leaving out mapped files (on macOS: its peak)."""
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb") as file:
            _, resident, shared, *_ = file.read().split()
        return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def has_children() -> bool:
    """Tell in a microsecond, and without reaping any, whether this process may have children."""
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def offspring(leader: int, mark: str) -> set[int]:
    """Return the processes that `leader` started, directly or not.

    They are its process group and, on Linux, those that left the group but still have the
    variable `mark`, which is unique to the leader, in their environment.
    """
    return _members({leader: mark}) - {leader}


def _members(marks: dict[int, str]) -> set[int]:
    if sys.platform == "linux":
        names = os.listdir("/proc")
    else:
        names = subprocess.check_output(["ps", "-Ao", "pid="], text=True, start_new_session=True).split()
    signs = [f"{mark}=".encode() for mark in marks.values()]
    found = set()
    for pid in map(int, filter(str.isdigit, names)):
        with contextlib.suppress(OSError):
            if os.getpgid(pid) not in marks:
                with open(f"/proc/{pid}/environ", "rb") as file:
                    if not any(map(file.read().__contains__, signs)):
                        continue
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


class Guard:
    """A small process that kills a worker's family as soon as we die, however we die.

    It waits for the end of a pipe that only we hold. A thread in the worker could not do this
    while C code holds the GIL, and the kernel's parent-death signal misses grandchildren.
    """

    def __init__(self, leader: int, mark: str) -> None:
        watched, self._lifeline = os.pipe()
        keep_from_children(self._lifeline)
        try:
            command = [sys.executable, "-I", "-S", __file__, str(leader), mark]
            self._process = subprocess.Popen(command, stdin=watched, start_new_session=True)
        finally:
            os.close(watched)

    def dismiss(self) -> None:
        """End the guard without setting it off."""
        self._process.kill()
        self._process.wait()
        os.close(self._lifeline)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler may send it to every process of a job
    os.read(0, 1)
    kill_family(int(sys.argv[1]), sys.argv[2])
