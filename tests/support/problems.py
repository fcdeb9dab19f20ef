"""Simulated searches for the diagnosis and the report: a healthy one, which a test gives one fault."""

import heapq
from dataclasses import replace

import numpy as np

import hyperasha as ha
from tests.support.searches import RAISE, falling, make, play

MARKUP = '</script><!--<b id="injected">bold</b> &amp; $x$ %{x} \x1b[31m\ud800'
ONE_BRACKET = ha.Schedule(grace_period=1, brackets=1)
HEDGED = ha.Schedule(brackets=[1, 3, 9], allocation="equal")


def final_loss(config) -> float:
    """A bowl in x0 and x1, with its bottom well inside the space. Other parameters don't matter."""
    return 0.1 + 2 * (config["x0"] - 0.4) ** 2 + (config["x1"] - 0.6) ** 2


def healthy(
    shape=None, *, space=None, dimensions=4, noise=0.01, steps=27, workers=4, resumable=True, step_time=None, **settings
) -> ha.Result:
    """A search whose curves fall, level off and seldom cross. `shape(job, curve, progress)` returns another curve.

    `noise` is the standard deviation both of a seed's luck and of each report.
    """
    resources = np.arange(1, steps + 1) if isinstance(steps, int) else np.array(steps)
    progress = resources / resources[-1]
    space = {f"x{i}": ha.Float(0, 1) for i in range(dimensions)} | (space or {})

    def curve(job):
        rng = np.random.default_rng(job.seed)
        remaining = np.exp(-7 * progress * rng.uniform(0.9, 1.1))
        values = final_loss(job.config) + remaining + noise * (rng.normal() + rng.normal(size=len(progress)))
        return shape(job, values, progress) if shape else values

    clock = ha.VirtualClock()
    defaults = {"mode": "min", "budget": 40 * resources[-1], "schedule": HEDGED, "sampler": "random", "seed": 0}
    with ha.Tuner(space, max_resource=resources[-1], clock=clock, **defaults | settings) as tuner:
        run = ha.simulate(
            tuner, curve, steps=steps, workers=workers, resumable=resumable, step_time=step_time, clock=clock
        )
    return run.result


class HillClimber:
    """A sampler that crowds around the leaders, and lets the parameters that don't matter wander to their edges."""

    def suggest(self, search):
        names, rng = list(search.space.params), search.rng
        scored = [seen for seen in search.observations if seen.score is not None]
        if len(search.configs) < 10 or not scored or rng.random() < 0.15:
            return dict(zip(names, rng.random(len(names)).tolist(), strict=True))
        leaders = heapq.nsmallest(3, scored, key=lambda seen: (-seen.resource, seen.score))
        parent = search.configs[leaders[rng.integers(len(leaders))].trial]
        moved = {name: parent[name] + rng.normal(0, 0.06 if name in ("x0", "x1") else 0.2) for name in names}
        return {name: min(max(value, 0.0), 1.0) for name, value in moved.items()}


def found(result: ha.Result, code: str) -> list[ha.Finding]:
    """The findings of one kind."""
    return [finding for finding in result.diagnose() if finding.code == code]


def warned(result: ha.Result) -> set[str]:
    """The codes of the errors and warnings."""
    return {finding.code for finding in result.diagnose().important}


def edit(result: ha.Result, trial: ha.TrialRecord, **changes) -> None:
    """Falsify one trial's record."""
    result.trials[trial.id] = result.runs[trial.id] = replace(trial, **changes)


def _unfinished(reports: int) -> ha.Result:
    tuner = make(budget=1000)
    for job in [tuner.ask() for _ in range(3)]:
        for step in range(reports):
            tuner.tell(job, step, falling(job, step + 1))
    return tuner.result()


def _in_mid_retraining() -> ha.Result:
    tuner = make(n_trials=3, max_resource=1, retrain=ha.Retrain(3, 2))
    for _ in range(4):
        job = tuner.ask()
        tuner.tell(job, 1, falling(job, 1))
    tuner.ask()
    return tuner.result()


def marked_up(**settings) -> ha.Result:
    """A search with `MARKUP` in a parameter's name, in its values and in an error."""
    tuner = make({MARKUP: [MARKUP, "plain"], "x": ha.Float(0, 1)}, max_resource=1, n_trials=40, **settings)
    with tuner:
        while job := tuner.ask():
            if job.config[MARKUP] == MARKUP and job.config["x"] > 0.2 and job.trial:
                tuner.fail(job, "error", MARKUP, f"Traceback\n{MARKUP}")
            else:
                tuner.tell(job, 1, job.config["x"] - (job.config[MARKUP] == MARKUP))
        return tuner.result()


_ODD_VALUES = {
    "layers": [(8, 8), (16,), None],
    "activation": [abs, np.tanh, lambda x: x, lambda x: -x],
    "limit": [1, 2.5, float("inf"), float("nan"), 10**400],
    "numpy": list(np.logspace(-3, 0, 4)),
    "flag": [True, False],
    "table": [{1: 2}, {(1, 2): 3}],
    "rank": ha.Int(0, 2**62),
}

#: Searches that a diagnosis or a report might trip over, by name.
awkward_searches = {
    "empty": lambda: make(budget=100).result(),
    "only asked": lambda: _unfinished(0),
    "only resource 0": lambda: _unfinished(1),
    "running": lambda: _unfinished(3),
    "in mid-retraining": _in_mid_retraining,
    "all failed": lambda: play(make(budget=1000), lambda job, step: RAISE).result,
    "finalists all failed": lambda: (
        play(
            make(n_trials=9, retrain=ha.Retrain(2, 2)), lambda job, step: falling(job, step) if job.trial < 9 else RAISE
        ).result
    ),
    "one trial": lambda: play(make(n_trials=1)).result,
    "one report": lambda: play(make(n_trials=20), steps=[27]).result,
    "early endings": lambda: play(make(n_trials=40), steps=lambda job: range(1, 2 + job.trial % 3)).result,
    "constant": lambda: play(make(budget=600, retrain=ha.Retrain()), lambda job, step: 0).result,
    "huge": lambda: healthy(lambda job, curve, progress: 1e307 * curve, retrain=ha.Retrain(3, 3)),
    "diverging": lambda: healthy(lambda job, curve, progress: curve * 1e30 ** (job.trial % 3 * progress)),
    "fractions": lambda: healthy(steps=np.linspace(0.05, 1, 20).tolist(), schedule=ha.Schedule()),
    "sequences": lambda: play(make(budget=600, score=ha.MeanStd()), lambda job, s: [falling(job, s), 1]).result,
    "odd values": lambda: healthy(space=_ODD_VALUES, budget=300),
    "given configs": lambda: play(make({}, configs=[{"x": 1}, {"x": 2, "y": "a"}, {"x": 0.5, "y": 3}])).result,
    "markup": marked_up,
}
