"""What tuning itself costs, beside Optuna, Syne Tune and Ray Tune: python -m benchmarks.overhead [PART ...]

Ray's scheduler class is timed alone, on stub trials; no cluster is started. A peer that is not
installed is left out. Run it on a quiet machine: most figures are wall-clock times.
"""

import argparse
import atexit
import importlib.util
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import hyperasha as ha

Row = tuple[str, str]
Report = Callable[[int, float], bool]  # (step, loss) -> whether the trial goes on

STEPS, ETA, BRACKETS = 81, 3, 5
SPACE = {name: ha.Float(0, 1) for name in "xyz"}
WORKERS = 2


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def python(code: str, *arguments: object) -> float:
    """Run code in a new interpreter, and return the number that it prints."""
    return float(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]))


# A report and its decision. Each scheduler is a generator of trials, a trial being its report function.


def hyperasha_trials() -> Iterator[Report]:
    schedule = ha.Schedule(grace_period=1, reduction_factor=ETA, brackets=BRACKETS, allocation="hyperband")
    tuner = ha.Tuner(SPACE, mode="min", max_resource=STEPS, schedule=schedule, sampler="random", seed=0)
    go_on = ha.Decision.CONTINUE
    while job := tuner.ask():
        yield lambda step, loss, job=job: tuner.tell(job, step, loss) is go_on


def ray_trials() -> Iterator[Report]:
    from ray.tune.schedulers import ASHAScheduler

    class Stub:
        def __init__(self, trial_id: int) -> None:
            self.trial_id = trial_id

    scheduler = ASHAScheduler("step", "loss", "min", STEPS, 1, ETA, BRACKETS)
    for trial in map(Stub, range(sys.maxsize)):
        scheduler.on_trial_add(None, trial)
        yield (
            lambda step, loss, trial=trial: (
                scheduler.on_trial_result(None, trial, {"step": step, "loss": loss}) == "CONTINUE"
            )
        )


def syne_tune_trials() -> Iterator[Report]:
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import uniform
    from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

    space = {name: uniform(0, 1) for name in SPACE}
    scheduler = AsynchronousSuccessiveHalving(
        space, "loss", time_attr="step", max_t=STEPS, reduction_factor=ETA, brackets=BRACKETS, random_seed=0
    )
    for number in range(sys.maxsize):
        trial = Trial(number, scheduler.suggest().config, datetime.min)
        scheduler.on_trial_add(trial)
        yield (
            lambda step, loss, trial=trial: scheduler.on_trial_result(trial, {"step": step, "loss": loss}) == "CONTINUE"
        )


def optuna_study(**options: Any) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.HyperbandPruner(1, STEPS, ETA)
    sampler = optuna.samplers.RandomSampler()
    return optuna.create_study(study_name="s", pruner=pruner, sampler=sampler, load_if_exists=True, **options)


def optuna_trials() -> Iterator[Report]:
    from optuna.trial import TrialState

    study = optuna_study()
    while trial := study.ask():
        yield lambda step, loss, trial=trial: trial.report(loss, step) or not trial.should_prune()
        study.tell(trial, state=TrialState.PRUNED)


def decision_costs(trials: Iterator[Report], sizes: list[int]) -> Iterator[tuple[int, float, float]]:
    """The mean CPU microseconds of a report, alone and with its share of starting and ending trials.

    It is taken over the second half of the trials before each size, so that the cycle collector's rare passes count.
    """
    rng, started = random.Random(0), 0
    for size in sizes:
        asking = telling = reports = 0.0
        for number in range(started, size):
            quality, asked = rng.random(), time.thread_time()
            report, began = next(trials), time.thread_time()
            for step in range(1, STEPS + 1):
                if not report(step, quality + 1 / step):
                    break
            if number >= size / 2:
                asking, telling, reports = asking + began - asked, telling + time.thread_time() - began, reports + step
        started = size
        yield size, 1e6 * telling / reports, 1e6 * (asking + telling) / reports


def decisions(scale: float) -> Iterator[Row]:
    for name, module, trials, sizes in [
        ("hyperasha", "hyperasha", hyperasha_trials, [1_000, 10_000, 100_000]),
        ("Ray Tune", "ray", ray_trials, [1_000, 10_000]),
        ("Syne Tune", "syne_tune", syne_tune_trials, [1_000]),
        ("Optuna", "optuna", optuna_trials, [1_000]),
    ]:
        if installed(module):
            for size, cost, with_asking in decision_costs(trials(), [int(size * scale) for size in sizes]):
                yield (
                    f"{name}: report and decision at {size:,} trials",
                    f"{cost:.1f} µs, {with_asking:.1f} µs with asking",
                )


# A model's suggestion, in a search whose trials are judged at rungs.

SUGGESTED = [f"x{i}" for i in range(8)]


def hyperasha_suggestions() -> Iterator[float]:
    tuner = ha.Tuner({name: ha.Float(0, 1) for name in SUGGESTED}, mode="min", max_resource=9, seed=0)
    while True:
        began = time.process_time()
        job = tuner.ask()
        yield time.process_time() - began
        assert job is not None
        loss, step = sum((x - 0.3) ** 2 for x in job.config.values()), 1
        while tuner.tell(job, step, loss + 1 / step) is ha.Decision.CONTINUE:
            step += 1


def optuna_suggestions() -> Iterator[float]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    while True:
        began = time.process_time()
        trial = study.ask()
        point = [trial.suggest_float(name, 0, 1) for name in SUGGESTED]
        yield time.process_time() - began
        study.tell(trial, sum((x - 0.3) ** 2 for x in point))


def suggestions(scale: float) -> Iterator[Row]:
    """The mean over the third of the trials before each size, so that the model's refits count."""
    for name, module, costs, sizes in [
        ("hyperasha", "hyperasha", hyperasha_suggestions, [100, 1_000, 10_000]),
        ("Optuna TPE", "optuna", optuna_suggestions, [100, 1_000]),
    ]:
        if installed(module):
            seconds = list(islice(costs(), int(sizes[-1] * scale)))
            for size in (int(size * scale) for size in sizes):
                mean = statistics.fmean(seconds[size * 2 // 3 : size])
                yield f"{name}: suggestion at {size:,} trials", f"{1e3 * mean:.2f} ms"


# The share of worker time that goes into training.


class Meter:
    """Takes training steps in one worker, and adds up their time from the first step to the last."""

    def __init__(self, seconds: float, computing: bool) -> None:
        self.seconds, self.computing = seconds, computing
        self.steps, self.inside, self.first, self.last = 0, 0.0, 0.0, 0.0

    def step(self) -> None:
        began = time.perf_counter()
        if self.computing:
            done = time.thread_time() + self.seconds
            while time.thread_time() < done:
                pass
        else:
            time.sleep(self.seconds)
        self.first, self.last = self.first or began, time.perf_counter()
        self.steps += 1
        # While computing, time that the scheduler gave to the driver is not training.
        self.inside += self.seconds if self.computing else self.last - began

    def totals(self) -> list[float]:
        return [self.steps, self.inside, self.last - self.first]


def hyperasha_workers(meter: Meter, seconds: float, folder: Path, sampler: str) -> list[list[float]]:
    def objective(trial: ha.Trial) -> None:
        if not meter.steps:
            atexit.register(lambda: (folder / f"{os.getpid()}.json").write_text(json.dumps(meter.totals())))
        for step in range(1, full + 1):
            meter.step()
            trial.report(step, trial.config["x"] + 1 / step)

    budget = WORKERS * seconds / meter.seconds
    full = STEPS if budget > 20 * STEPS else 9
    options: dict[str, Any] = {"n_jobs": WORKERS, "directory": folder / "run", "progress": False, "seed": 0}
    ha.tune(objective, SPACE, mode="min", max_resource=full, budget=budget, sampler=sampler, **options)
    return [json.loads(path.read_text()) for path in folder.glob("*.json")]


def optuna_workers(meter: Meter, seconds: float, folder: Path) -> list[list[float]]:
    import joblib

    def study() -> Any:
        from optuna.storages.journal import JournalFileBackend, JournalStorage

        return optuna_study(storage=JournalStorage(JournalFileBackend(str(folder / "journal"))))

    def objective(trial: Any) -> float:
        import optuna

        x, *_ = [trial.suggest_float(name, 0, 1) for name in SPACE]
        for step in range(1, STEPS + 1):
            meter.step()
            trial.report(x + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x

    def work() -> list[float]:
        study().optimize(objective, timeout=seconds)
        return meter.totals()

    study()
    return joblib.Parallel(WORKERS)(joblib.delayed(work)() for _ in range(WORKERS))


def workers(scale: float) -> Iterator[Row]:
    ours = partial(hyperasha_workers, sampler="random")
    cases = [("hyperasha", ours), *([("Optuna", optuna_workers)] if installed("optuna") else [])]
    runs = [(name, run, Meter(0.001, computing), 2.5) for computing in (False, True) for name, run in cases]
    runs.append(("hyperasha, model sampler", partial(hyperasha_workers, sampler="model"), Meter(0.1, False), 10))
    for name, run, meter, seconds in runs:
        with tempfile.TemporaryDirectory() as folder:
            totals = run(meter, seconds * scale, Path(folder))
        share = sum(inside for _, inside, _ in totals) / sum(window for _, _, window in totals)
        rate = sum(steps / window for steps, _, window in totals)
        kind = f"{meter.seconds * 1000:g} ms steps that {'compute' if meter.computing else 'wait'}"
        yield f"{name}: {WORKERS} workers, {kind}", f"{share:.1%} in the objective, {rate:,.0f} steps/s"


# Starting.

FIRST_TRIAL = """
import sys, time
import numpy as np
import hyperasha as ha
data, began = np.ones(int(sys.argv[2]) * 10**6 + 1, np.uint8), time.time()
result = ha.tune(lambda trial: time.time() - began * int(data[-1]), {"x": ha.Float(0, 1)}, mode="min",
                 max_resource=1, n_trials=1, directory=sys.argv[1], progress=False)
print(result.best.score)
"""


def starting(scale: float) -> Iterator[Row]:
    repeats = range(max(1, int(5 * scale)))
    for module in filter(installed, ["hyperasha", "optuna"]):
        code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        yield f"import {module}", f"{statistics.median(python(code) for _ in repeats):.3f} s"
    for megabytes, runs in (0, repeats), (int(500 * scale), range(1)):
        with tempfile.TemporaryDirectory() as folder:
            delay = statistics.median(python(FIRST_TRIAL, Path(folder, str(run)), megabytes) for run in runs)
        yield f"hyperasha: from calling tune to the first trial, with {megabytes} MB of data", f"{delay:.2f} s"


# A large search: ten reports for every trial, through the driver's own loop.

LARGE = """
import resource, sys, time
import hyperasha as ha
action, directory, trials = sys.argv[1:]
search = dict(space={name: ha.Float(0, 1) for name in "xyz"}, mode="min", max_resource=10, sampler="random",
              schedule=ha.Schedule(brackets=[10]), directory=directory)
def objective(trial):
    for step in range(1, 11):
        trial.report(step, trial.config["x"] + 1 / step)
began = time.perf_counter()
if action == "run":
    ha.tune(objective, n_trials=int(trials), pool=ha.InlinePool(), progress=False, **search)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
else:
    assert ha.load(directory).best if action == "load" else ha.Tuner(**search).ask()
    print(time.perf_counter() - began)
"""


def large(scale: float) -> Iterator[Row]:
    trials = int(100_000 * scale)
    name = f"hyperasha: {trials:,} trials, {10 * trials:,} reports"
    with tempfile.TemporaryDirectory() as folder:
        yield f"{name}, the driver's peak memory", f"{python(LARGE, 'run', folder, trials):.0f} MB"
        for action in "load", "resume":
            yield f"{name}, {action}", f"{python(LARGE, action, folder, trials):.2f} s"


# Large goes first: on Linux a new process inherits its parent's peak memory.
PARTS = {"large": large, "starting": starting, "workers": workers, "decisions": decisions, "suggestions": suggestions}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies all sizes and durations")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"PART must be one of {', '.join(PARTS)}, got {', '.join(unknown)}")
    for name, part in PARTS.items():
        if name in (options.parts or PARTS):
            for what, figure in part(options.scale):
                print(f"{what:<76} {figure}", flush=True)


if __name__ == "__main__":
    main()
