"""Open files: locking them, forcing them onto the disk, and keeping them out of child processes."""

import contextlib
import errno
import os
import sys
import warnings

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

# How a file system says that it lacks an operation. 524 is Linux's internal ENOTSUPP, which NFS and Lustre let out.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, 524}

_kept_from_children: dict[int, os.stat_result] = {}


def lock(fd: int, shared: bool = False) -> bool:
    """Lock an open file without waiting; return False if it is locked already.

    Closing the file or the death of this process frees the lock. Readers are not blocked.
    """
    try:
        if sys.platform == "win32":
            # Windows locks block readers, so take a byte far past the end of the file.
            position = os.lseek(fd, 0, os.SEEK_CUR)
            os.lseek(fd, 2**31 - 2, os.SEEK_SET)
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
            os.lseek(fd, position, os.SEEK_SET)
        else:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in {*_UNSUPPORTED, errno.ENOLCK}:  # ENOLCK is NFS without its lock daemon
            raise
        if not shared:
            warnings.warn("this file system has no locks: run only one search in this folder", stacklevel=2)
    keep_from_children(fd)
    return True


def sync_file(fd: int) -> None:
    """Force an open file onto the disk, if its file system can. A failed write, as on a full disk, raises."""
    if sys.platform == "darwin":
        # On macOS, fsync leaves the data in the drive's cache. Network volumes refuse the full kind.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in {*_UNSUPPORTED, errno.EBADF}:  # some sync only what is open for writing
            raise


def sync(path: str | os.PathLike[str]) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "posix":
        fd = os.open(path, os.O_RDONLY)
        try:
            sync_file(fd)
        finally:
            os.close(fd)


def keep_from_children(fd: int) -> None:
    """Keep an open file out of child processes, forked ones included, so that it closes with us."""
    os.set_inheritable(fd, False)
    _kept_from_children[fd] = os.fstat(fd)


def _close_in_forked_child() -> None:
    # A file object in the child still owns each number, so point it at nothing and leave it open.
    null = os.open(os.devnull, os.O_RDONLY)
    for fd, opened in _kept_from_children.items():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(fd), opened):
                os.dup2(null, fd, inheritable=False)
    os.close(null)
    _kept_from_children.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_in_forked_child)
