"""CPU time and peak memory of every feature, on a usual search and on much larger ones.

python -m benchmarks.scale [--shapes usual trials ...] [--features tune load ...] [--scale 0.1]

Each measurement is a fork of this process, so imports are not counted. Objectives do no training.
"""

import argparse
import contextlib
import importlib
import itertools
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import hyperasha as ha
from benchmarks.overhead import installed
from hyperasha import cli
from hyperasha.analysis import export


@dataclass(frozen=True)
class Shape:
    """The size of a search. `reports` is that of a fully trained trial."""

    trials: int = 100
    reports: int = 27
    parameters: int = 10
    episodes: int = 1
    workers: int = 2

    @property
    def search(self) -> dict[str, Any]:
        space = {f"p{i}": ha.Float(0, 1) for i in range(self.parameters)}
        return {"space": space, "mode": "min", "max_resource": self.reports, "n_trials": self.trials, "seed": 0}

    def curve(self, config: dict[str, float], seed: int) -> Iterator[tuple[int, Any]]:
        rng = random.Random(seed)
        for step in range(1, self.reports + 1):
            value = (config["p0"] - 0.3) ** 2 + 1 / step + 0.01 * rng.random()
            yield step, value if self.episodes == 1 else [value + i % 3 for i in range(self.episodes)]


SHAPES = {
    "usual": Shape(),
    "trials": Shape(trials=1_000),
    "reports": Shape(trials=20, reports=10_000),
    "parameters": Shape(parameters=100),
    "episodes": Shape(episodes=1_000),
    "workers": Shape(workers=32),
}

# Ways to run a search. Each works in the current folder, and `Tuner` leaves its run there for the views.


def tuner(shape: Shape) -> None:
    running: deque[tuple[ha.Job, Iterator[tuple[int, Any]]]] = deque()
    with ha.Tuner(**shape.search, directory="run") as search:
        while not search.finished:
            while len(running) < shape.workers and (job := search.ask()):
                running.append((job, shape.curve(job.config, job.seed)))
            job, curve = running.popleft()
            if search.tell(job, *next(curve)) is ha.Decision.CONTINUE:
                running.append((job, curve))


def tune(shape: Shape, pool: Any = None) -> None:
    def objective(trial: ha.Trial) -> None:
        for step, value in shape.curve(trial.config, trial.seed):
            trial.report(step, value)

    ha.tune(objective, **shape.search, pool=pool or ha.LocalPool(shape.workers), progress=False)


def command_line(shape: Shape) -> None:
    program = (
        f"BEGIN {{ for (s = 1; s <= {shape.reports}; s++) {{ v = (x - 0.3) ^ 2 + 1 / s; "
        'printf "hyperasha: resource=%d value=[%f", s, v; '
        f'for (e = 1; e < {shape.episodes}; e++) printf ", %f", v + e % 3; print "]" }} }}'
    )
    Path("train.awk").write_text(program)
    space = "\n".join(f"{name} = {{ low = 0.0, high = 1.0 }}" for name in shape.search["space"])
    Path("search.toml").write_text(
        f'command = ["awk", "-v", "x={{p0}}", "-f", "train.awk"]\nargument = ""\nmode = "min"\nseed = 0\n'
        f"max_resource = {shape.reports}\nn_trials = {shape.trials}\nn_jobs = {shape.workers}\n[space]\n{space}\n"
    )
    command("run", "search.toml")


def command(*arguments: str) -> None:
    with open(os.devnull, "w") as null, contextlib.redirect_stdout(null), contextlib.redirect_stderr(null):
        code = cli.main(arguments)
    if code:
        raise RuntimeError(f"hyperasha {' '.join(arguments)} ended with exit code {code}")


def scikit_learn(shape: Shape) -> None:
    import numpy as np
    from sklearn.base import BaseEstimator

    class Idle(BaseEstimator):
        def __init__(self, p0: float = 0.0) -> None:
            self.p0 = p0

        def set_params(self, **params: Any) -> "Idle":
            self.p0 = params.get("p0", self.p0)
            return self

        def fit(self, X: Any, y: Any) -> "Idle":
            return self

        def score(self, X: Any, y: Any) -> float:
            return -((self.p0 - 0.3) ** 2)

    search = ha.HyperASHASearchCV(Idle(), shape.search["space"], n_candidates=shape.trials, random_state=0)
    search.fit(np.zeros((1000, 1)), np.arange(1000.0))


def dask(shape: Shape) -> None:
    from benchmarks.loopback import Loopback

    if shape.reports >= SHAPES["reports"].reports:
        shape = replace(shape, trials=1)  # each report crosses the scheduler, and all 20 trials would take minutes
    with Loopback(Path(tempfile.mkdtemp(dir=Path.cwd()))) as cluster:
        cluster.add_worker(shape.workers)
        tune(shape, ha.DaskPool(cluster.client))


def resume(shape: Shape) -> None:
    with ha.Tuner(**shape.search | {"n_trials": shape.trials + 1}, directory="run") as search:
        search.ask()


RUNS: dict[str, Callable[[Shape], object]] = {
    "Tuner": tuner,
    "tune": tune,
    "run": command_line,
    "scikit-learn": scikit_learn,
    "Dask": dask,
    "load": lambda shape: ha.load("run"),
    "status": lambda shape: command("status", "run"),
}
# These are given the loaded result.
VIEWS: dict[str, Callable[[ha.Result], object]] = {
    "print": str,
    "diagnose": ha.Result.diagnose,
    "plots": ha.Result.plots,
    "report": lambda result: result.report("report.html"),
    "JSON": export.to_json,
    "CSV": lambda result: [export.to_csv(result, table) for table in export.TABLES],
    "pandas": lambda result: [result.to_pandas(table) for table in export.TABLES],
}
FEATURES = [*RUNS, *VIEWS, "resume"]
NEEDS = {"scikit-learn": "sklearn", "Dask": "distributed", "plots": "plotly", "report": "plotly", "pandas": "pandas"}
IMPORTS = {
    "scikit-learn": "hyperasha.integrations.sklearn",
    "plots": "plotly.graph_objects",
    "report": "plotly.offline",
}
# The scikit-learn class sets its own rungs, and reports one score a fold.
SKIPPED = {("scikit-learn", shape) for shape in ("reports", "episodes", "workers")}


def measure(feature: str, shape: Shape, folder: str) -> tuple[float, float]:
    """This process's CPU seconds for a feature, and the megabytes by which its peak memory grew."""
    os.chdir(folder)
    if feature in NEEDS:
        importlib.import_module(IMPORTS.get(feature, NEEDS[feature]))
    before = _peak()
    result = ha.load("run") if feature in VIEWS else None
    began = time.process_time()
    VIEWS[feature](result) if result else (RUNS | {"resume": resume})[feature](shape)
    return time.process_time() - began, _peak() - before


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def column(name: str, features: list[str], scale: float) -> dict[str, tuple[float, float]]:
    """Each feature's cost on one shape. `Tuner` always runs, since the views read its folder."""
    shape = replace(SHAPES[name], trials=max(2, round(SHAPES[name].trials * scale)))
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        for feature in FEATURES:
            if feature in ("Tuner", *features) and (feature, name) not in SKIPPED:
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                    costs[feature] = process.submit(measure, feature, shape, folder).result()
                print(f"{name}, {feature}: {costs[feature][0]:.2f} s, {costs[feature][1]:.0f} MB", file=sys.stderr)
    return costs


def main(arguments: list[str] | None = None) -> None:
    available = [feature for feature in FEATURES if installed(NEEDS.get(feature, "hyperasha"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=available)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of trials")
    options = parser.parse_args(arguments)
    for module in (
        "scipy.stats",
        "hyperasha.analysis.diagnosis.facts",
        "hyperasha.tuning.tuner",
        "joblib",
    ):
        importlib.import_module(module)
    columns = [column(name, options.features, options.scale) for name in options.shapes]
    rows = [["CPU s / MB", *options.shapes], itertools.repeat("---", 1 + len(columns))]
    for feature in options.features:
        rows.append([feature, *("{:.2f} / {:.0f}".format(*c[feature]) if feature in c else "-" for c in columns)])
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
