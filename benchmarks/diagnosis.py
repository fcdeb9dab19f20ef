"""How often the diagnosis warns about a healthy search, and how long it and the report take.

python -m benchmarks.diagnosis alarms
python -m benchmarks.diagnosis speed
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import hyperasha as ha
from tests.support.browser import chromium
from tests.support.problems import HillClimber, healthy

SCHEDULES = [ha.Schedule(), ha.Schedule(brackets=1), ha.Schedule(promotion="stop", allocation="hyperband")]


def alarms(seeds: int, sampler: str) -> None:
    """Count the warnings on searches that have no fault, over budgets, noise levels and schedules."""
    codes: Counter[str] = Counter()
    searches = warned = 0
    for seed, (_, trainings, noise, schedule) in enumerate(
        itertools.product(range(seeds), (15, 40, 120), (0, 0.01, 0.05), SCHEDULES)
    ):
        result = healthy(
            seed=seed,
            noise=noise,
            budget=27 * trainings,
            schedule=schedule,
            sampler=HillClimber() if sampler == "climber" else sampler,
        )
        found = {finding.code for finding in result.diagnose().important}
        codes.update(found)
        searches, warned = searches + 1, warned + bool(found)
    print(f"{warned} of {searches} healthy searches ({warned / searches:.1%}) got a warning: {dict(codes)}")


def speed() -> None:
    """Time the diagnosis, the writing of the report, and its opening with every picture drawn."""
    cases = {
        "10,000 trials": {"n_trials": 10_000},
        "100,000 trials": {"n_trials": 100_000},
        "10,000 trials, 100 parameters": {"n_trials": 10_000, "dimensions": 100},
        "100 trials, 10,000 reports each": {
            "n_trials": 100,
            "steps": 10_000,
            "schedule": ha.Schedule(9999, brackets=1),
        },
    }
    print(f"{'search':32} diagnose (CPU s)  write (CPU s)     MB  open (s)  draw all (s)")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for name, settings in cases.items():
            result = healthy(**{"budget": None, "resumable": False} | settings)
            began = time.process_time()
            result.diagnose()
            diagnosed = time.process_time()
            file = result.report(Path(folder, "report.html"))
            written = time.process_time()
            page = browser.new_page()
            asked = time.perf_counter()
            page.goto(file.as_uri())
            page.wait_for_selector("#progress .main-svg")
            opened = time.perf_counter()
            page.evaluate("boxes.forEach(draw)")
            drawn = time.perf_counter()
            page.close()
            print(
                f"{name:32} {diagnosed - began:16.2f} {written - diagnosed:14.2f} {file.stat().st_size / 1e6:6.1f} "
                f"{opened - asked:9.2f} {drawn - asked:13.2f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["alarms", "speed"])
    parser.add_argument("--seeds", type=int, default=20, help="searches for each of the 27 settings")
    parser.add_argument("--sampler", default="random", choices=["random", "sobol", "model", "climber"])
    arguments = parser.parse_args()
    alarms(arguments.seeds, arguments.sampler) if arguments.measure == "alarms" else speed()
