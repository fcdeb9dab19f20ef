"""All that we need from joblib and that its public API lacks. A contract test pins each piece."""

from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess
from typing import Any, cast

import joblib
from joblib.externals.loky.backend import get_context
from joblib.parallel import BACKENDS, LokyBackend, get_active_backend


def loky_process(target: Callable[..., None], args: tuple[Any, ...], env: Mapping[str, str]) -> BaseProcess:
    """Return a process that starts with `env` added to ours, and does not run the user's script again.

    `joblib.Parallel` can't serve: it takes jobs ahead of time, and loses all of them with one killed worker.
    loky's executor would add two threads, queues and semaphores per worker, for one task that never returns.
    """
    return cast(BaseProcess, get_context("loky").Process(target=target, args=args, env=dict(env), daemon=False))


def active_dask_backend() -> tuple[Any, int | None] | None:
    """Within ``joblib.parallel_config(backend="dask")``, return its client and its ``n_jobs``."""
    backend, n_jobs = get_active_backend()
    return (backend.client, n_jobs) if isinstance(backend, BACKENDS.get("dask", ())) else None


def divide_threads_among_nested_workers() -> None:
    """Keep the processes of a nested `joblib.Parallel` within this worker's share of the cores, all together.

    joblib divides the cores among its processes only if no limit is set. Ours is, so each would inherit the
    whole share. ``parallel_config(inner_max_num_threads=...)`` would also overrule ``prefer="threads"``.
    """
    joblib.register_parallel_backend("loky", _DividingBackend)


class _DividingBackend(LokyBackend):  # type: ignore[misc]
    def _prepare_worker_env(self, n_jobs: int) -> dict[str, str]:
        env: dict[str, str] = super()._prepare_worker_env(n_jobs)
        if self.inner_max_num_threads is None:
            share = max(1, joblib.cpu_count() // n_jobs)
            for name in self.MAX_NUM_THREADS_VARS:
                env[name] = str(min(share, int(env[name]))) if env[name].isdecimal() else env[name]
            env["LOKY_MAX_CPU_COUNT"] = str(share)
        return env
