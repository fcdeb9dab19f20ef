"""Drive a real `Tuner` over recorded learning curves, on a virtual clock."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brackets import Decision
from hyperasha.records import Job
from hyperasha.result import Result
from hyperasha.tuning.tuner import Tuner

Curve = Sequence[Any] | NDArray[Any]


@dataclass
class VirtualClock:
    """Simulated time."""

    now: float = 0.0

    def __call__(self) -> float:
        return self.now


@dataclass(frozen=True)
class Simulation:
    """The outcome of `simulate`.

    Attributes
    ----------
    result : Result
        What the search found.
    wall_time : float
        Virtual time from the start to the last report, in the unit of `step_time`.
    busy_share : float
        The share of the workers' time that went into training, from 0 to 1.
    """

    result: Result
    wall_time: float
    busy_share: float


def simulate(
    tuner: Tuner,
    curve: Callable[[Job], Curve],
    *,
    steps: int | Sequence[float],
    workers: int = 4,
    step_time: Callable[[Job], ArrayLike] | None = None,
    resumable: bool = True,
    clock: VirtualClock | None = None,
) -> Simulation:
    """Run a search to its end, with curves in place of training.

    Parameters
    ----------
    tuner : Tuner
        The search to run.
    curve : callable
        Takes a job and returns its run's value at every step. It is called once per trial, so a promoted trial
        goes on along the same curve. NaN fails the trial, unless it comes before the first value and rung.
    steps : int or sequence of float
        The resource at each report, up to the tuner's `max_resource`. A count n means 1, 2, ..., n.
    workers : int, default 4
        How many trials train at once.
    step_time : callable, optional
        Takes a job and returns how long a step takes: one number, or one for each step. It is called once per
        trial. By default every step takes 1. Saving and resuming take no time.
    resumable : bool, default True
        Whether trials save checkpoints, so that the tuner can pause them.
    clock : VirtualClock, optional
        Advanced to the time of each report. The tuner goes by it too, so its `timeout` is in simulated time.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> import hyperasha as ha
    >>> tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=9, budget=180, seed=0)
    >>> run = ha.simulate(tuner, lambda job: [job.config["x"] + 1 / s for s in range(1, 10)], steps=9)
    >>> run.result.best.resource == 9
    True
    """
    resources = _resources(steps)
    if not isinstance(workers, Integral) or workers < 1:
        raise ValueError(f"workers must be a whole number of at least 1, got {workers!r}")
    clock = clock or VirtualClock()
    tuner.use_clock(clock)
    began, busy = clock.now, 0.0
    deadline = began + (tuner.timeout or math.inf) - tuner.elapsed
    unit_times = [1.0] * len(resources)
    runs: dict[int, tuple[Curve, list[float]]] = {}
    # One entry per busy worker: when its step ends, a count that keeps ties in order, the job and the step.
    reports: list[tuple[float, int, Job, int]] = []
    order = count()

    def train(job: Job, step: int) -> float:
        values, times = runs[job.trial]
        if step >= len(values) or step >= len(times):
            raise ValueError(
                f"steps and curve must reach the tuner's max_resource, but trial {job.trial} was to go on "
                f"after {step} steps; got {len(resources)} steps and a curve of {len(values)} values"
            )
        heapq.heappush(reports, (clock.now + times[step], next(order), job, step))
        return times[step]

    while True:
        while len(reports) < workers and (job := tuner.ask()) is not None:
            if job.trial not in runs:
                times = unit_times if step_time is None else _step_times(step_time(job), len(resources))
                runs[job.trial] = curve(job), times
            busy += train(job, bisect_right(resources, job.start))
        if not reports:
            break
        if reports[0][0] > deadline:
            clock.now = deadline
            for ends, _, job, _ in reports:
                busy -= ends - deadline
                tuner.requeue(job)
            break
        clock.now, _, job, step = heapq.heappop(reports)
        decision = tuner.tell(job, resources[step], runs[job.trial][0][step], resumable=resumable)
        if decision is Decision.CONTINUE:
            busy += train(job, step + 1)
        elif decision is Decision.PAUSE:
            tuner.trim_paused()

    wall_time = clock.now - began
    return Simulation(tuner.result(), wall_time, min(1.0, busy / (workers * wall_time)) if wall_time else 0.0)


def _resources(steps: int | Sequence[float]) -> list[float]:
    resources: list[float] = []
    if isinstance(steps, int | np.integer):
        resources = list(range(1, steps + 1))
    elif np.ndim(steps) == 1:
        resources = np.asarray(steps).tolist()
    if not resources or not all(before < after for before, after in pairwise([0, *resources])):
        raise ValueError(f"steps must be a count of at least 1, or increasing resources above 0, got {steps!r}")
    return resources


def _step_times(given: ArrayLike, steps: int) -> list[float]:
    times = np.asarray(given, dtype=float)
    if times.shape not in ((), (steps,)) or not np.all((times >= 0) & (times < math.inf)):
        raise ValueError(f"step_time must return a finite time of at least 0, or {steps} of them, got {given!r}")
    return list(np.broadcast_to(times, steps).tolist())
