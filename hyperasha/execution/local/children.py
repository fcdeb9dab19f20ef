"""Let the processes that an objective starts find the script's classes and functions.

Under the start methods "spawn" and "forkserver", the defaults on macOS and from Python 3.14, a child finds
them by running the script again. That would start another search, and a worker may not even have the file.
So a worker's children load the objective instead, which brings those names into their ``__main__``.
"""

import contextlib
import multiprocessing
import pickle
import sys
from importlib.machinery import ModuleSpec
from multiprocessing import reduction
from typing import Any

from hyperasha.execution.local import payload, script
from hyperasha.execution.pool import Task


class InheritedFile:
    """Pickles into a descriptor that the process being started inherits."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def __reduce__(self) -> Any:
        return _detach, (reduction.DupFd(self._fd),)


def _detach(handle: Any) -> Any:
    return handle.detach()


class ScriptNames:
    """Sends the script's names to every process that `multiprocessing` starts from this one."""

    def __init__(self, payload_fd: int, setup: script.Setup, config: bytes | None = None) -> None:
        self._payload_fd, self._setup, self._config = payload_fd, setup, config
        # multiprocessing pickles this dict into each new process, ahead of its target and arguments.
        multiprocessing.current_process()._config["hyperasha"] = self  # type: ignore[attr-defined]
        # A main module of this name is one that it does not try to run again.
        sys.modules["__main__"].__spec__ = ModuleSpec("__main__", None)
        # A fork server would have run the script once, so that no child has to import torch anew.
        multiprocessing.set_forkserver_preload([__name__, *setup.imports, *setup.objective_modules])

    def add_config(self, task: Task) -> Task:
        """A configuration may hold the script's classes too. Return a task that names them as it is loaded."""
        self._config = None
        if b"__main__" in task.config:
            with contextlib.suppress(Exception):  # then it fails to load in the trial too, which reports that
                self._config = payload.with_script_names(task.config)
                return task._replace(config=self._config)
        return task

    def __reduce__(self) -> Any:
        return _arrive, (InheritedFile(self._payload_fd), self._setup, self._config)

    def _load(self) -> None:
        payload.load(self._payload_fd)
        if self._config:
            pickle.loads(self._config)


def _arrive(payload_fd: int, setup: script.Setup, config: bytes | None) -> ScriptNames:
    names, main = ScriptNames(payload_fd, setup, config), sys.modules["__main__"]

    def load_on_first_use(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        del main.__getattr__
        names._load()
        return getattr(main, name)

    setup.apply()
    if setup.has_environments:  # they are looked up by a string, at any time
        names._load()
    else:  # most children need nothing from the script, and the objective may hold much data
        vars(main)["__getattr__"] = load_on_first_use
    return names
