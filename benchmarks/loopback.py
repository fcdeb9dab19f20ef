"""A real ``dask scheduler`` and ``dask worker`` processes that listen on this machine only."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

from distributed import Client

from benchmarks.chaos import wait_until

ROOT = Path(__file__).parents[1]
# With no dashboard Dask still serves HTTP, by default on every interface.
LOCAL_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Loopback:
    """A cluster that starts with no workers. Each process has a folder of its own under `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self._numbers = itertools.count()
        self._stack = contextlib.ExitStack()
        self.scheduler_file = folder / "scheduler.json"

    def __enter__(self) -> "Loopback":
        with contextlib.ExitStack() as self._stack:
            self.scheduler = self._start("scheduler", "scheduler", "--port", "0")
            wait_until(self.scheduler_file.exists)
            client = Client(scheduler_file=str(self.scheduler_file), set_as_default=False, timeout=120)
            self.client = self._stack.enter_context(contextlib.closing(client))
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    def add_worker(self, threads: int = 1, *options: str, nanny: bool = False, wait: bool = True) -> str:
        """Start a worker and return its name, which is also that of its folder."""
        name = f"worker-{next(self._numbers)}"
        options += ("--name", name, "--nthreads", str(threads), "--local-directory", str(self.folder / name))
        self.workers[name] = self._start(name, "worker", *options, "--nanny" if nanny else "--no-nanny")
        if wait:
            wait_until(lambda: name in self.addresses())
        return name

    def addresses(self) -> dict[str, str]:
        """The workers that the scheduler knows, by name."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {worker["name"]: address for address, worker in workers.items()}

    def remove_worker(self, name: str) -> None:
        """Kill a worker, and wait until the scheduler knows."""
        _kill(self.workers.pop(name))
        wait_until(lambda: name not in self.addresses())

    def _start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        home = self.folder / name
        home.mkdir()
        command = [sys.executable, "-m", "dask", *arguments, *LOCAL_ONLY, "--scheduler-file", str(self.scheduler_file)]
        env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(home), "OMP_NUM_THREADS": "1"}
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log, start_new_session=True)
        self._stack.callback(_kill, process)
        return process


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
