"""Kill workers and the driver at random, and check the run folder after each kill.

python -m benchmarks.chaos --kills 200 --seed 0

The seed fixes the searches and the order of the kills; where exactly each lands is up to the machine.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import hyperasha as ha

STEPS, WORKERS = 9, 2
SEARCHES: list[dict[str, Any]] = [
    {"n_trials": 40, "retrain": ha.Retrain(top=3, seeds=3)},
    {"budget": 400, "retrain": ha.Retrain(), "schedule": ha.Schedule(promotion="stop"), "sampler": "model"},
    {"n_trials": 50, "schedule": ha.Schedule(grace_period=1, promotion="sync"), "sampler": "sobol"},
    {"budget": 250, "schedule": ha.Schedule(grace_period=1, brackets=2), "retrain": ha.Retrain(2, 4)},
]
KILLS = ["worker", "worker", "worker", "SIGKILL", "SIGKILL", "SIGTERM", "SIGINT", "SIGKILL at start-up"]


def loss(config: dict[str, Any], seed: int, step: float) -> float:
    return config["x"] + random.Random(seed + step).random() / step


def search(folder: Path, number: int) -> None:
    """The driver process: the same call every time."""

    def objective(trial: ha.Trial) -> None:
        state = json.loads((trial.checkpoint / "state").read_text()) if trial.checkpoint else [trial.id, 0]
        assert state == [trial.id, trial.start]

        def save(checkpoint: Path) -> None:
            with (checkpoint / "state").open("w") as file:
                time.sleep(0.005)  # so that kills land inside a save too
                json.dump([trial.id, step], file)

        with (folder / "acknowledged").open("a", buffering=1) as acknowledged:
            for step in range(trial.start + 1, STEPS + 1):
                subprocess.run(["sleep", "0.01"], check=True)  # so that there are children to leave behind
                try:
                    trial.report(step, loss(trial.config, trial.seed, step), save=save)
                except ha.StopTrial:
                    acknowledged.write(f"{trial.id} {step} {os.getpid()}\n")
                    raise
                acknowledged.write(f"{trial.id} {step} {os.getpid()}\n")

    options = {"sampler": "random", "n_jobs": WORKERS, "progress": False} | SEARCHES[number % len(SEARCHES)]
    space = {"x": ha.Float(0, 1)}
    ha.tune(objective, space, mode="min", max_resource=STEPS, seed=number, directory=folder / "run", **options)


class Watched:
    """One search, run in a process of its own as often as it takes."""

    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        self.worker_kills = 0
        self.runs: dict[int, ha.TrialRecord] = {}
        folder.mkdir()
        (folder / "acknowledged").touch()
        self.start()

    def start(self) -> None:
        self.seen = len(self.acknowledged())
        code = "import sys, pathlib, benchmarks.chaos as c; c.search(pathlib.Path(sys.argv[1]), int(sys.argv[2]))"
        with (self.folder / "stderr").open("w") as stderr:
            self.driver = subprocess.Popen(
                [sys.executable, "-c", code, self.folder, str(self.number)],
                cwd=Path(__file__).parents[1],
                stdout=stderr,
                stderr=stderr,
                # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                start_new_session=True,
            )

    def acknowledged(self) -> list[list[int]]:
        whole_lines = (self.folder / "acknowledged").read_text().split("\n")[:-1]
        return [list(map(int, line.split())) for line in whole_lines]

    def family(self) -> list[psutil.Process]:
        return psutil.Process(self.driver.pid).children(recursive=True)

    def await_reports(self, count: int) -> bool:
        """Wait for `count` more reports; False if the search finishes first."""
        wait_until(lambda: self.driver.poll() is not None or len(self.acknowledged()) >= self.seen + count)
        self.seen = len(self.acknowledged())
        return self.driver.poll() is None

    def kill_worker(self) -> bool:
        pid = self.acknowledged()[-1][2]
        for worker in self.family():
            if worker.pid == pid:
                with contextlib.suppress(psutil.NoSuchProcess):
                    victims = [worker, *worker.children(recursive=True)]
                    worker.kill()
                    self.worker_kills += 1
                    wait_until(lambda victims=victims: not any(map(alive, victims)))
                    return True
        return False

    def kill_driver(self, death: signal.Signals) -> None:
        family = self.family()
        os.killpg(self.driver.pid, death) if death is signal.SIGINT else self.driver.send_signal(death)
        self.driver.wait(60)
        wait_until(lambda: not any(map(alive, family)))

    def check(self) -> ha.Result | None:
        """The invariants that hold at any moment."""
        acknowledged = self.acknowledged()
        try:
            result = ha.load(self.folder / "run")
        except (FileNotFoundError, ha.JournalError):
            if acknowledged or self.runs:
                raise
            return None  # killed before the search had begun
        listed = [*result.trials, *(run for finalist in result.finalists for run in finalist.runs + finalist.tests)]
        runs = {run.id: run for run in listed}
        assert sorted(run.id for run in listed) == list(range(len(listed))), "ids repeat or are missing"
        assert len({trial.config["x"] for trial in result.trials}) == len(result.trials), "a configuration repeats"
        for trial, step, _ in acknowledged:
            assert step <= runs[trial].resource, f"acknowledged report {step} of trial {trial} is lost"
        for run in listed:
            steps = range(1, int(run.resource) + 1)
            assert run.curve == [(step, loss(run.config, run.seed, step)) for step in steps], f"wrong curve: {run}"
            assert not run.failure or run.failure.kind == "crash", run
            if old := self.runs.get(run.id):
                assert (run.config, run.seed) == (old.config, old.seed) and run.resource >= old.resource, run
                assert old.status in ("running", "paused") or run.status == old.status, f"{old} became {run}"
        crashed = sum(run.failure is not None for run in listed)
        assert 2 * crashed <= self.worker_kills, "a trial failed without its retry"
        self.runs = runs
        return result

    def check_finished(self) -> None:
        assert self.driver.wait(120) == 0, (self.folder / "stderr").read_text()
        result, limits = self.check(), SEARCHES[self.number % len(SEARCHES)]
        assert result and result.best and result.best.checkpoint
        assert all(run.status != "running" for run in self.runs.values())
        assert json.loads((result.best.checkpoint / "state").read_text()) == [result.models[0].id, STEPS]
        assert len(result.trials) == limits.get("n_trials", len(result.trials))
        assert result.used <= limits.get("budget", result.used) + WORKERS
        assert (result.estimate is not None) == ("retrain" in limits)


def alive(process: psutil.Process | int) -> bool:
    """Whether a process still runs. A zombie does not."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition: Callable[[], Any], seconds: float = 120) -> Any:
    """Poll until `condition()` is true, and return it. The limit only turns a hang into an error."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


def torment(watched: Watched, rng: random.Random, kills: int) -> Counter[str]:
    """Kill up to `kills` times, fewer if the search finishes first, then let it finish."""
    done: Counter[str] = Counter()
    while done.total() < kills and watched.await_reports(rng.randint(1, 40)):
        kill = rng.choice(KILLS)
        time.sleep(rng.uniform(0, 0.02))
        if kill == "worker":
            if not watched.kill_worker():
                continue
        else:
            watched.kill_driver(signal.Signals[kill.split()[0]])
        result = watched.check()
        done[f"{kill.split()[0]} in {'retraining' if result and result.finalists else 'the search'}"] += 1
        if kill.endswith("start-up") and done.total() < kills:
            watched.start()
            time.sleep(rng.uniform(0, 1))
            if watched.driver.poll() is None:
                watched.kill_driver(signal.SIGKILL)
                done[kill] += 1
            watched.check()
        if kill != "worker":
            watched.start()
    watched.check_finished()
    return done


def chaos(folder: Path, kills: int, seed: int) -> tuple[Counter[str], int]:
    """Return the kills by kind, and the number of searches that they were spread over."""
    rng, done, searches = random.Random(seed), Counter[str](), 0
    while done.total() < kills:
        watched = Watched(folder / str(searches), seed + searches)
        try:
            done += torment(watched, rng, kills - done.total())
        finally:
            watched.driver.kill()
            watched.driver.wait()
        searches += 1
    return done, searches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        done, searches = chaos((options.keep or Path(temporary)).absolute(), options.kills, options.seed)
    for kind, count in sorted(done.items()):
        print(f"{count:5} {kind}")
    print(f"{done.total():5} kills over {searches} searches; every invariant held")


if __name__ == "__main__":
    main()
