"""Each worker's share of the cores and the GPUs, as environment variables."""

import os
from collections.abc import Sequence
from numbers import Integral, Real

from brackets.checks import whole

Gpus = int | float | Sequence[int | str] | None

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",  # caps a nested n_jobs=-1
)


def cores() -> int:
    """Return the cores that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def environments(workers: int, threads: int | None, gpus: Gpus) -> list[dict[str, str]]:
    """Return the variables for each of this machine's workers."""
    limits = thread_limits(threads, workers)
    return [{**limits, "CUDA_VISIBLE_DEVICES": device} for device in devices(gpus, workers) or ()] or [limits] * workers


def thread_limits(threads: int | None, workers: int) -> dict[str, str]:
    """Give a worker `threads`, or else its share of the cores, within limits that are set already."""
    if threads is not None:
        return dict.fromkeys(THREAD_VARIABLES, str(threads))
    share = _within("OMP_NUM_THREADS", max(1, cores() // workers))
    return {name: str(_within(name, share)) for name in THREAD_VARIABLES}


def _within(variable: str, share: int) -> int:
    limit = os.environ.get(variable, "")
    return min(share, int(limit) or share) if limit.isdecimal() else share


def devices(gpus: Gpus, workers: int) -> list[str] | None:
    """Return each worker's ``CUDA_VISIBLE_DEVICES``, or None to leave it as it is."""
    if gpus is None:
        return None
    names = [_device(device, gpus) for device in wanted_devices(gpus, workers)] or [""]
    return [names[worker % len(names)] for worker in range(workers)]


def wanted_devices(gpus: Gpus, workers: int) -> list[int | str]:
    """Check `gpus` as far as that needs no machine, and return the devices to deal out."""
    wanted: Sequence[int | str] = ()
    if isinstance(gpus, Real) and not isinstance(gpus, Integral) and 0 < float(gpus) <= 1:
        sharing = int(1 / float(gpus) + 1e-9)
        wanted = [worker // sharing for worker in range(workers)]
    elif isinstance(gpus, Integral):
        wanted = range(whole("gpus", gpus, 0))
    elif isinstance(gpus, Sequence) and not isinstance(gpus, str | bytes):
        wanted = gpus
    elif gpus is not None:
        allowed = "a number of devices, a list of devices, or a worker's share of one device such as 0.5"
        raise TypeError(f"gpus must be {allowed}, got {gpus!r}")
    return [device if isinstance(device, str) else whole("each device in gpus", device, 0) for device in wanted]


def _device(device: int | str, gpus: Gpus) -> str:
    """A number counts among the visible devices, as it does in "cuda:1"; a string is a device's name."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return str(device)
    visible = [name for name in setting.replace(" ", "").split(",") if name not in ("", "-1")]
    if isinstance(device, int) and device < len(visible):
        return visible[device]
    if device in visible:
        return str(device)
    raise ValueError(
        f"gpus must stay within the {len(visible)} devices of CUDA_VISIBLE_DEVICES={setting!r}, "
        f"counted from 0, got {gpus!r}"
    )
