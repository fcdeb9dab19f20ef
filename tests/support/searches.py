"""Drives a `Tuner` as a pool would, with workers whose reports interleave at random."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import hyperasha as ha

LINE = {"x": ha.Float(0, 1)}
RAISE = object()  # in place of a value: the objective raises here
RETURN = object()  # in place of a value: the objective returns here


def make(space=LINE, **settings) -> ha.Tuner:
    """A seeded tuner that minimises over 27 steps, with the plainest sampler and score."""
    defaults = {"mode": "min", "max_resource": 27, "sampler": "random", "score": ha.Last(), "seed": 0}
    return ha.Tuner(space, **defaults | settings)


def noise(*key) -> float:
    """A standard normal number that depends on `key` alone."""
    return random.Random(repr(key)).gauss(0, 1)


def falling(job, step):
    """A loss that falls towards x."""
    return job.config["x"] + 1 / step


def noisy(job, step):
    """A falling loss with noise from the seed, so that curves cross."""
    return falling(job, step) + 0.2 * noise(job.seed, step)


def unreliable(job, step):
    """A noisy loss whose trials sometimes raise, diverge or return early."""
    fate = random.Random(repr((job.seed, step, "fate"))).random()
    if job.trial and fate < 0.06:  # the first trial is sound, so that a winner is always possible
        return RAISE if fate < 0.02 else float("nan") if fate < 0.04 else RETURN
    return noisy(job, step)


@dataclass
class Played:
    """What the workers saw. `spent` is the resource that they really trained for."""

    result: ha.Result | None = None
    jobs: list[ha.Job] = field(default_factory=list)
    answers: list[tuple[int, int, ha.Decision]] = field(default_factory=list)  # trial, step from 1, decision
    spent: float = 0


def play(
    tuner: ha.Tuner,
    value: Callable = falling,
    *,
    steps: Sequence[float] | Callable | None = None,
    workers: int = 1,
    resumable: bool | Callable = False,
    order: int = 0,
) -> Played:
    """Run a search to its end. `value(job, step)` is the report at `steps[step - 1]`."""
    played, rng, running = Played(), random.Random(order), []
    steps = steps or range(1, int(tuner.max_resource) + 1)
    for _ in range(1_000_000):
        while len(running) < workers and (job := tuner.ask()):
            played.jobs.append(job)
            own = steps(job) if callable(steps) else steps
            running.append([job, job.start, iter([pair for pair in enumerate(own, 1) if pair[1] > job.start])])
        if not running:
            assert tuner.finished
            played.result = tuner.result()
            return played
        job, reached, ahead = worker = rng.choice(running)
        step, resource = next(ahead, (None, None))
        reported = RETURN if step is None else value(job, step)
        if reported is RAISE:
            tuner.fail(job, "error", "boom", "Traceback: boom")
        elif reported is RETURN:
            tuner.done(job)
        else:
            can_save = resumable(job) if callable(resumable) else resumable
            decision = tuner.tell(job, resource, reported, resumable=can_save)
            played.answers.append((job.trial, step, decision))
            played.spent += resource - reached
            worker[1] = resource
            if decision is ha.Decision.CONTINUE:
                continue
        running.remove(worker)
    raise AssertionError("the search does not end")


def all_runs(result: ha.Result) -> list[ha.TrialRecord]:
    """The search's trials and the finalists' runs."""
    return [*result.trials, *(run for finalist in result.finalists for run in (*finalist.runs, *finalist.tests))]


def essence(result: ha.Result) -> dict:
    """All that a result says, less its times and its folder."""
    names = ("best", "trials", "finalists", "tied", "estimate", "ladders", "failures", "seed")
    return {name: getattr(result, name) for name in names} | {
        "used": round(result.used / result.max_resource, 6),
        "rungs": result.rungs(),
        "shortlist": result.shortlist(1000),
    }
