"""How often each finding is missed or given falsely, and how long the diagnosis and the report take.

python -m benchmarks.diagnosis errors --problems held-out --sampler model
python -m benchmarks.diagnosis speed

Each search tunes an invented problem, either sound or with one fault planted in it, so the right findings are known.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import hyperasha as ha
from benchmarks.search.synthetic import PROGRESS, STEPS, Bowl, Conditional, HeavyTails, Wide
from benchmarks.search.task import Repeat, unit_cube
from tests.support.browser import chromium
from tests.support.problems import healthy

BUDGETS = (15, 40, 100)  # full trainings
IDLE = ("idle0", "idle1")  # parameters that every problem gains; they have no effect, unless a fault gives them one
LATE_START = 5  # steps in which a late bloomer learns nothing


class Basin(Bowl):
    """A basin that is steeper on one side. Each draws its size, noise, speed of learning and the shape of its walls."""

    def __init__(self, family: str, number: int) -> None:
        rng = np.random.default_rng(number)
        self.parameters = unit_cube(rng.integers(2, 7))
        self.noise_level, self.speed = rng.choice([0, 0.01, 0.03]), rng.uniform(5, 12)
        self.steepness, self.power = rng.uniform(1, 3), rng.uniform(1, 2.5)
        self.walls = [np.tanh, np.abs, np.expm1][rng.integers(3)]
        super().__init__(family, number)

    def true_score(self, config):
        gaps = {name: config[name] - best for name, best in self.optimum.items()}
        terms = (
            self.weights[name] * abs(gap) ** self.power * self.steepness ** (gap > 0) for name, gap in gaps.items()
        )
        return self.walls(sum(terms) / 6)

    def start(self, repeat):
        rng = self.rng(repeat)

        def train(config):
            return self.true_score(config) + np.exp(-self.speed * PROGRESS * rng.uniform(0.9, 1.1)) + self.noise(rng)

        return Repeat(train, self.true_score)

    def noise(self, rng):
        return self.noise_level * (rng.normal() + rng.normal(size=STEPS))


#: The checks were developed on "tuning" and on the first 144 seeds of "held-out". Confirm them with --first-seed.
PROBLEMS = {"tuning": [Basin], "held-out": [Bowl, Conditional, Wide, HeavyTails]}


def search(problem: type[Bowl], fault: str, seed: int, sampler: str) -> tuple[ha.Result, str]:
    """One search under the default schedule, and the parameter in which a fault lies if it lies in one."""
    task, rng = problem(problem.__name__, seed), np.random.default_rng([seed, 2])
    space = dict.fromkeys(IDLE, ha.Float(0, 1))
    for parameter in task.space:
        when = dict([parameter.when]) if parameter.when else None
        space[parameter.name] = (
            ha.Choice(parameter.choices, when=when) if parameter.choices else ha.Float(0, 1, when=when)
        )
    always_present = [parameter.name for parameter in task.space if not parameter.choices and not parameter.when]
    culprit = sorted(always_present, key=task.weights.get)[-1 - seed % 2]  # the weightiest or the next
    settings = {"mode": "max" if fault == "wrong mode" else "min", "budget": BUDGETS[seed % 3] * STEPS}
    if fault == "range too narrow":
        task.optimum[culprit] = rng.choice([-0.3, -0.1, 1.1, 1.3])
    elif fault == "late bloomers, one bracket":
        settings["schedule"] = ha.Schedule(brackets=[1])
    elif fault == "equal finalists":
        settings |= {"retrain": ha.Retrain(3, rng.choice([2, 3, 5])), "budget": settings["budget"] + 18 * STEPS}
    train = task.start(0).train

    def curve(job):
        values, in_region = train(job.config), job.config[culprit] > 0.75
        match fault:
            case "unfinished training":
                values -= 0.5 * PROGRESS
            case "late bloomers" | "late bloomers, one bracket" if job.config[IDLE[0]] > 0.6:
                values = np.concatenate([np.full(LATE_START, values[0] + 0.5), values[LATE_START:] - 0.3])
            case "noisy start":
                values[:2] = rng.normal(2, 0.3, 2)
            case "flat start":
                values[:2] = 2
            case "failing region" if in_region and rng.random() < 0.8:
                values[rng.integers(1, 3) :] = np.nan
            case "random failures":
                values[1:][rng.random(STEPS - 1) < 0.03] = np.nan
            case "equal finalists" if job.phase != "search":
                values[:] = rng.normal()
        return values

    tuner = ha.Tuner(space, max_resource=STEPS, sampler=sampler, seed=seed, **settings)
    return ha.simulate(tuner, curve, steps=STEPS).result, culprit


def claims(result: ha.Result, culprit: str) -> set[str]:
    """The codes of a search's warnings, and of the notes that make a claim which can be false."""
    made = set()
    for finding in result.diagnose():
        evidence = finding.evidence
        named = {edge["parameter"] for edge in evidence.get("edges", [evidence]) if "parameter" in edge}
        if named:
            made |= {finding.code if name == culprit else f"{finding.code}, another parameter" for name in named}
        elif finding.code == "grace_period":
            made.add("grace_period, short" if evidence["grace_period"] <= LATE_START else "grace_period, long")
        elif finding.severity != "info" or finding.code in ("seed_noise", "only_survivors"):
            made.add(finding.code)
    return made


#: For each fault, the finding that should name it, and the claims that would be false beside it.
FAULTS: dict[str, tuple[str | None, list[str]]] = {
    "wrong mode": ("curves_worsen", []),
    "unfinished training": ("still_improving", []),
    "range too narrow": ("winner_at_edge", ["winner_at_edge, another parameter"]),
    "late bloomers": ("rung_misleads", ["grace_period, short"]),
    "late bloomers, one bracket": ("only_survivors", ["grace_period, short"]),
    "noisy start": ("rung_misleads", []),
    "flat start": ("rung_tied", []),
    "failing region": ("failure_region", ["failure_region, another parameter"]),
    "random failures": (None, ["failure_region", "failure_region, another parameter"]),
    "equal finalists": (None, ["seed_noise"]),
}


def errors(problems: str, sampler: str, searches: int, first_seed: int) -> None:
    """Count the claims made about sound problems, then each fault's misses and false claims."""
    kinds = PROBLEMS[problems]

    def claims_under(fault: str, count: int) -> list[set[str]]:
        seeds = range(first_seed, first_seed + count)
        return [claims(*search(kinds[seed // 2 % len(kinds)], fault, seed, sampler)) for seed in seeds]

    sound = claims_under("none", 2 * searches)
    # A short grace period is right for these problems, so only advice to lengthen it counts against them.
    false_alarms = [{claim.partition(",")[0] for claim in made - {"grace_period, short"}} for made in sound]
    counts = Counter(code for codes in false_alarms for code in codes)
    print(f"sound problems: {sum(map(bool, false_alarms))} of {len(sound)} get a false alarm: {dict(counts)}")
    for fault, (expected, false) in FAULTS.items():
        made = claims_under(fault, searches)
        cells = [f"{expected} missed in {sum(expected not in own for own in made)}"] if expected else []
        cells += [f"{false[0]} claimed in {sum(not own.isdisjoint(false) for own in made)}"] if false else []
        print(f"{fault}, of {searches}: {'; '.join(cells)}", flush=True)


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
    parser.add_argument("measure", choices=["errors", "speed"])
    parser.add_argument("--problems", default="held-out", choices=PROBLEMS)
    parser.add_argument("--sampler", default="model", choices=["model", "random", "sobol"])
    parser.add_argument("--searches", type=int, default=72, help="for each fault; twice as many are sound")
    parser.add_argument("--first-seed", type=int, default=0, help="to confirm a change on other searches")
    arguments = parser.parse_args()
    if arguments.measure == "errors":
        errors(arguments.problems, arguments.sampler, arguments.searches, arguments.first_seed)
    else:
        speed()
