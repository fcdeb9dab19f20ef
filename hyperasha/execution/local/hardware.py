"""Each worker's share of the cores and the GPUs, as environment variables."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

from brackets.checks import whole
from hyperasha.system import gpus as machine

Gpus = int | float | Sequence[int | str | Sequence[int | str]] | None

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


class Share(NamedTuple):
    """What one worker gets. `device` names its GPUs, and is None if it sees those that we see."""

    env: dict[str, str]
    device: str | None


def cores() -> int:
    """Return the cores that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def shares(workers: int, threads: int | None, gpus: Gpus, neighbours: int = 0) -> list[Share]:
    """Return a share for each of `workers`, and of the `neighbours` that other Dask workers run on the same GPUs."""
    limits = thread_limits(threads, workers)
    names = devices(gpus, workers, neighbours)
    if names is None:
        return [Share(limits, None)] * (workers + neighbours)
    return [Share(limits | machine.showing_only(name), name) for name in names]


def thread_limits(threads: int | None, workers: int) -> dict[str, str]:
    """Give each worker `threads`, or else its share of the cores, within limits that are set already."""
    if threads is not None:
        return dict.fromkeys(THREAD_VARIABLES, str(threads))
    share = _within("OMP_NUM_THREADS", max(1, cores() // workers))
    return {name: str(_within(name, share)) for name in THREAD_VARIABLES}


def _within(variable: str, share: int) -> int:
    limit = os.environ.get(variable, "")
    return min(share, int(limit) or share) if limit.isdecimal() else share


def devices(gpus: Gpus, workers: int, neighbours: int = 0) -> list[str] | None:
    """Return each worker's devices, with commas between, or None to leave all visible."""
    everyone = workers + neighbours
    if gpus is None and everyone == 1:
        return None
    visible = machine.visible()
    count = len(visible or ())
    if gpus is None:
        if count < 2:
            return None
        gpus = count
    elif gpus == 1 and everyone > 1 and count != 1:
        if count or not isinstance(gpus, Integral):
            raise ValueError(
                f"gpus must not be {gpus!r} for several workers, since that could mean one device in all or one each. "
                "Leave gpus out to spread them over all devices, or pass gpus=[0] for all to share the first"
            )
    elif isinstance(gpus, Real) and 0 < float(gpus) < 1 and neighbours:
        # Neighbours under Slurm can name their own devices alike, so only our own workers must fit.
        _names(device_groups(gpus, workers), visible, gpus)
        gpus = [int(device) % (count or everyone) for (device,) in device_groups(gpus, everyone)]
    names = _names(device_groups(gpus, workers), visible, gpus) or [""]
    return [names[worker % len(names)] for worker in range(everyone)]


def device_groups(gpus: Gpus, workers: int) -> list[list[int | str]]:
    """Check `gpus` as far as that needs no machine, and return the groups of devices that workers get in turn."""
    if gpus is None:
        return []
    if isinstance(gpus, Integral):
        return [[device] for device in range(whole("gpus", gpus, 0))]
    if gpus == 1:
        return [[0]]
    if isinstance(gpus, Real) and 0 < float(gpus) < 1:
        workers_per_device = int(1 / float(gpus) + 1e-9)
        return [[worker // workers_per_device] for worker in range(workers)]
    if isinstance(gpus, Sequence) and not isinstance(gpus, str | bytes):
        return [_group(entry) for entry in gpus]
    allowed = "a list of devices, a number of devices, or each worker's share of one device such as 0.5"
    raise TypeError(f"gpus must be {allowed}, got {gpus!r}")


def _group(entry: int | str | Sequence[int | str]) -> list[int | str]:
    if isinstance(entry, str):
        return [name for name in entry.replace(" ", "").split(",") if name]
    if isinstance(entry, Sequence):
        return [device for part in entry for device in _group(part)]
    return [whole("each device in gpus", entry, 0)]


def _names(groups: list[list[int | str]], visible: list[str] | None, gpus: Gpus) -> list[str]:
    """A number counts among the visible devices, as it does in "cuda:1". Strings are names if all of them can be."""
    if visible is None:
        return [",".join(map(str, group)) for group in groups]
    setting = machine.preset()
    are_names = all(device in visible for group in groups for device in group if isinstance(device, str))

    def name(device: int | str) -> str:
        if isinstance(device, str) and (are_names or not (setting or device.isdecimal())):  # or else a UUID
            return device
        if str(device).isdecimal() and int(device) < len(visible):
            return visible[int(device)]
        source = "{}={!r}".format(*setting) if setting else "this machine"
        raise ValueError(f"gpus must stay within the {len(visible)} devices of {source}, counted from 0, got {gpus!r}")

    return [",".join(map(name, group)) for group in groups]
