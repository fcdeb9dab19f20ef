"""The settings of a search on this machine's worker processes."""

import tempfile
from pathlib import Path

from brackets.checks import whole
from hyperasha.execution.local import hardware
from hyperasha.execution.pool import Handler, Pool, Session
from hyperasha.system import processes
from hyperasha.trial import Objective


class LocalPool(Pool):
    """Run trials in joblib's loky processes on this machine, one trial at a time in each.

    Parameters
    ----------
    n_jobs : int, default 1
        The number of workers. -1 means one per core, -2 one fewer, and so on.
    gpus : list, int or float, optional
        By default several workers are spread over all visible devices, and each sees only its own.
        A list names the devices that workers get in turn: ``[2, 3]``, or ``[[0, 1], [2, 3]]`` for two
        per worker. A whole number takes the first so many, and 0 hides all. A fraction is each
        worker's share: 0.5 puts two on a device. Numbers count within ``CUDA_VISIBLE_DEVICES``.
    threads : int, optional
        BLAS and OpenMP threads per worker. By default, its share of the cores.
    """

    def __init__(self, n_jobs: int = 1, *, gpus: hardware.Gpus = None, threads: int | None = None) -> None:
        processes.require_posix("LocalPool", instead="pass pool=InlinePool(), or drive a Tuner yourself")
        n_jobs = whole("n_jobs", n_jobs, None)
        if n_jobs == 0:
            raise ValueError("n_jobs must be a number of workers, or -1 for all cores, got 0")
        self.n_jobs = n_jobs if n_jobs > 0 else max(1, hardware.cores() + 1 + n_jobs)
        self.gpus = gpus
        self.threads = None if threads is None else whole("threads", threads, 1)
        if gpus is not None:
            hardware.devices(gpus, self.n_jobs)  # to refuse a wrong one now

    def __repr__(self) -> str:
        return f"LocalPool({self.n_jobs}, gpus={self.gpus!r}, threads={self.threads!r})"

    def open(self, objective: Objective, directory: Path, handler: Handler) -> Session:
        from hyperasha.execution.local import payload, slots

        shares = hardware.shares(self.n_jobs, self.threads, self.gpus)
        # The file has no name, so not even a killed driver leaves it behind.
        with tempfile.TemporaryFile() as file:
            payload.dump(objective, file)
            return slots.Slots(file.fileno(), directory, shares, handler)
