"""How far a search scales: python -m benchmarks.cluster [feeding | scaling]

feeding: the CPU time that the driver and the Dask scheduler spend on each report and each job, on a real
cluster on this machine. scaling: the simulated time to a good winner, from 1 to 500 workers.
"""

import argparse
import contextlib
import math
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import hyperasha as ha
from benchmarks.search.synthetic import STEPS, Bowl
from hyperasha.execution.driver import Runner

CROWD = 500

# How many workers one driver can feed


class Cost(NamedTuple):
    """Seconds for each report, between the first report that counts and the last."""

    driver: float  # CPU
    scheduler: float  # CPU
    wall: float


class Metered(ha.Tuner):
    """Reads the clocks at two reports, which leaves out the workers' start and the search's end."""

    def meter(self, scheduler: psutil.Process, first: int, last: int) -> None:
        self._scheduler, self._marks, self._reports = scheduler, (first, last), 0
        self._readings: list[np.ndarray] = []

    def tell(self, *arguments: Any, **options: Any) -> ha.Decision:
        self._reports += 1
        if self._reports in self._marks:
            clocks = time.process_time(), sum(self._scheduler.cpu_times()[:2]), time.monotonic()
            self._readings.append(np.array(clocks))
        return super().tell(*arguments, **options)

    def cost(self) -> Cost:
        (first, last), (before, after) = self._marks, self._readings
        return Cost(*((after - before) / (last - first)).tolist())


def report_cost(
    cluster: Any, trials: int, steps: int, checkpoint: int | None = None, pause: float = 0, **options: Any
) -> Cost:
    """The cost of a report when steps take `pause` seconds, and each trial ends by saving `checkpoint` bytes."""

    def objective(trial: ha.Trial) -> None:
        save = None if checkpoint is None else lambda folder: (folder / "weights").write_bytes(bytes(checkpoint))
        for step in range(1, steps + 1):
            time.sleep(pause)
            trial.report(step, sum(trial.config.values()), save=save)

    space = {name: ha.Float(0, 1) for name in "uvwxyz"}
    options |= {"mode": "min", "max_resource": steps, "n_trials": trials, "schedule": ha.Schedule(brackets=[steps])}
    with tempfile.TemporaryDirectory() as folder, Metered(space, directory=folder, seed=0, **options) as tuner:
        tuner.meter(psutil.Process(cluster.scheduler.pid), trials * steps // 4, trials * steps * 9 // 10)
        Runner.checked(objective, 1, ha.DaskPool(cluster.client), None, progress=False).run(tuner)
        return tuner.cost()


def without_processes() -> None:
    """Have this Dask worker's relays call the objective in their own threads, so that hundreds fit in memory."""
    from hyperasha.execution.dask import relay
    from hyperasha.execution.local import payload

    relay.Slots = lambda fd, folder, shares, handler, **_: ha.InlinePool().open(payload.load(fd)[0], folder, handler)


def feeding(slots: int, scale: float) -> Iterator[str]:
    from benchmarks.loopback import Loopback

    def row(what: str, cost: Cost) -> str:
        limit = 1 / max(cost.driver, cost.scheduler)  # each is a Python process, so one core at most
        return f"{what:<40} {cost.driver * 1e3:8.2f} {cost.scheduler * 1e3:10.2f} {limit:17.0f} {1 / cost.wall:13.0f}"

    yield f"{slots} trials at once on two Dask workers; milliseconds of CPU"
    yield f"{'for each':<40} {'driver':>8} {'scheduler':>10} {'a second, by CPU':>17} {'by the clock':>13}"
    with tempfile.TemporaryDirectory() as folder, Loopback(Path(folder)) as cluster:
        names = [cluster.add_worker(slots // 2) for _ in range(2)]
        for what, trials, steps, checkpoint, options in [
            ("report", 80, 100, None, {"sampler": "random"}),
            ("one-report trial, random sampler", 1200, 1, None, {"sampler": "random"}),
            ("one-report trial, default sampler", 1200, 1, None, {}),
            ("one-report trial, 1 kB checkpoint", 400, 1, 1000, {"sampler": "random"}),
            ("one-report trial, 10 MB checkpoint", 80, 1, 10**7, {"sampler": "random"}),
        ]:
            yield row(what, report_cost(cluster, max(8, round(trials * scale)), steps, checkpoint, **options))
        for name in names:
            cluster.remove_worker(name)
        crowd = 2 * math.ceil(CROWD * scale / 2)
        cluster.add_worker(crowd // 2), cluster.add_worker(crowd // 2)
        cluster.client.run(without_processes)
        cost = report_cost(cluster, crowd, 16, pause=min(scale, 1), sampler="random")
        yield row(f"report of {crowd} threads, {min(scale, 1):g} s a step", cost)


# Time to a good winner


class _Over(Exception):
    pass


def times_to_regret(workers: int, repeat: int, targets: Sequence[float], limit: float) -> list[float]:
    """When the leader is first a completed trial with a true regret within each target, in full trainings' time.

    It is infinite if that takes more than `limit` trainings of compute. A trial's steps take between half and
    twice the unit, as if configurations differed in size.
    """
    task, clock = Bowl("bowl", repeat), ha.VirtualClock()
    runs, rng = task.start(repeat), np.random.default_rng(repeat)
    times = dict.fromkeys(targets, math.inf)

    class Watched(ha.Tuner):
        def tell(self, *arguments: Any, **options: Any) -> ha.Decision:
            decision = super().tell(*arguments, **options)
            if decision is ha.Decision.COMPLETE and (leader := self.progress().leader):
                regret = task.regret(runs.true_score(leader.config))
                times.update({t: min(times[t], clock.now / STEPS) for t in targets if regret <= t})
            if max(times.values()) < math.inf or clock.now * workers > limit * STEPS:
                raise _Over
            return decision

    space = {parameter.name: ha.Float(0, 1) for parameter in task.space}
    tuner = Watched(space, mode=task.mode, max_resource=STEPS, seed=task.seed(repeat), clock=clock)
    with contextlib.suppress(_Over):
        ha.simulate(
            tuner,
            lambda job: runs.train(job.config),
            steps=STEPS,
            workers=workers,
            step_time=lambda job: 2 ** rng.uniform(-1, 1),
            clock=clock,
        )
    return list(times.values())


def scaling(repeats: int, sizes: Sequence[int] = (1, 4, 16, 64, 128, 500)) -> Iterator[str]:
    targets = 0.4, 0.2
    yield f"Median time over {repeats} searches, in full trainings (quartiles), and the speed-up"
    yield f"{'workers':>7}" + "".join(f"{f'to regret {target}':>36}" for target in targets)
    alone = None
    for workers in sizes:
        times = [times_to_regret(workers, repeat, targets, 200 + 4 * workers) for repeat in range(repeats)]
        columns = [sorted(column) for column in zip(*times, strict=True)]
        alone = alone or [statistics.median(column) for column in columns]
        cells = []
        for column, base in zip(columns, alone, strict=True):
            median, low, high = statistics.median(column), column[repeats // 4], column[-1 - repeats // 4]
            cells.append(f"{median:.2f} ({low:.2f}-{high:.2f})  x{base / median:.1f}".rjust(36))
        yield f"{workers:>7}" + "".join(cells)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["feeding", "scaling"], help="default: both")
    parser.add_argument("--slots", type=int, default=16, help="feeding: trials at once, an even number")
    parser.add_argument("--scale", type=float, default=1.0, help="feeding: multiplies the numbers of trials")
    parser.add_argument("--repeats", type=int, default=41, help="scaling: searches for each number of workers")
    options = parser.parse_args(arguments)
    parts = {"feeding": feeding(options.slots, options.scale), "scaling": scaling(options.repeats)}
    with threadpool_limits(1):
        for name in [options.part] if options.part else parts:
            for line in parts[name]:
                print(line, flush=True)


if __name__ == "__main__":
    main()
