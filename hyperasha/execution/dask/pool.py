"""The settings of a search on a Dask cluster."""

from pathlib import Path

from distributed import Client

from brackets.checks import whole
from hyperasha.execution.dask.session import DaskSession
from hyperasha.execution.local import hardware
from hyperasha.execution.pool import Handler, Pool, Session
from hyperasha.trial import Objective


class DaskPool(Pool):
    """Run trials on a Dask cluster, whose workers may join and leave and need no shared disk.

    Each trial runs in a child process of a Dask worker, so its crash or timeout harms nothing else.

    Parameters
    ----------
    client : distributed.Client
        An open, synchronous client. It stays open.
    n_jobs : int, default -1
        The most trials at once. -1 means as many as the cluster has room for.
    threads : int, default 1
        BLAS and OpenMP threads per trial. A Dask worker runs ``nthreads // threads`` trials at
        once, and at least one.
    gpus : list, int or float, optional
        As in `LocalPool`, on each host. By default its trials are spread over the devices that their Dask workers see.

    Examples
    --------
    >>> pool = ha.DaskPool(distributed.Client("tcp://127.0.0.1:8786"))  # doctest: +SKIP
    >>> ha.tune(objective, space, mode="min", max_resource=81, n_trials=500, pool=pool)  # doctest: +SKIP
    """

    def __init__(self, client: Client, *, n_jobs: int = -1, threads: int = 1, gpus: hardware.Gpus = None) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client must be a distributed.Client, such as Client(cluster), got {client!r:.80}")
        self.client = client
        self._check_client()
        self.n_jobs = whole("n_jobs", n_jobs, None)
        if self.n_jobs < 1 and self.n_jobs != -1:
            raise ValueError(f"n_jobs must be a number of trials at once, or -1 for the whole cluster, got {n_jobs}")
        self.threads = whole("threads", threads, 1)
        hardware.device_groups(gpus, 1)  # which of them exist, only a Dask worker can tell
        self.gpus = gpus

    def __repr__(self) -> str:
        return f"DaskPool(client, n_jobs={self.n_jobs}, threads={self.threads}, gpus={self.gpus!r})"

    def open(self, objective: Objective, directory: Path, handler: Handler) -> Session:
        self._check_client()
        return DaskSession(self, objective, directory, handler)

    def _check_client(self) -> None:
        if self.client.asynchronous:
            raise ValueError("client must be synchronous, got one made with asynchronous=True")
        if self.client.status != "running":
            raise ValueError(f"client must be connected to a scheduler, got one that is {self.client.status}")
