"""`Result.importances` against Optuna's default evaluator, on the same trials of problems with known answers.

python -m benchmarks.importances --first-seed 200 --seeds 4
python -m benchmarks.importances --speed

Optuna reads only completed trials. So it is asked twice: with those, and with every trial's last score as if final.
"""

import argparse
import time
import warnings
from collections import defaultdict
from itertools import permutations

import numpy as np

import hyperasha as ha

STEPS = 27
SEARCHES = [("model", 40), ("model", 200), ("random", 200)]


def cube(names):
    return {name: ha.Float(0, 1) for name in names.split()}


def bowl(c):
    return 4 * (c["a"] - 0.3) ** 2 + 2 * (c["b"] - 0.7) ** 2 + (c["c"] - 0.3) ** 2


def mixed(c):
    return np.tanh((np.log10(c["lr"]) + 3) ** 2 / 2) + 0.4 * (c["act"] == "tanh") + 0.3 / c["layers"]


def branches(c):
    own = 1.5 * (c["momentum"] - 0.8) ** 2 + 0.1 if c["opt"] == "sgd" else 0
    return 3 * (c["a"] - 0.3) ** 2 + own


def usual(c):
    return 1


MIXED = {"lr": ha.Float(1e-5, 1e-1, log=True), "act": ["relu", "gelu", "tanh"], "layers": ha.Int(1, 6)}
BRANCHES = {
    "opt": ["adam", "sgd"],
    "momentum": ha.Float(0, 1, when={"opt": "sgd"}),
    "beta": ha.Float(0, 1, when={"opt": "adam"}),
}
#: The space, the final loss, and the size of a handicap that fades in training.
PROBLEMS = {
    "bowl": (cube("a b c idle"), bowl, usual),
    "mixed": (MIXED | {"idle": ["x", "y", "z"]}, mixed, usual),
    "interaction": (cube("a b c idle"), lambda c: 4 * (c["a"] - 0.5) * (c["b"] - 0.5) + 0.5 * c["c"], usual),
    "wide": (cube("a b c d e f g h i j k l"), bowl, usual),
    "conditional": (BRANCHES | cube("a idle"), branches, usual),
    "plateau": (cube("a b c idle"), lambda c: min(bowl(c), 0.4), usual),
    "shrinking gaps": (cube("a b c idle"), bowl, lambda c: 4 * bowl(c)),
    "early effect": (cube("a b c idle"), bowl, lambda c: 4 * c["idle"]),
    "late bloomers": (cube("a b c idle"), bowl, lambda c: 6 - 2 * bowl(c) + c["idle"]),
    "noise alone": (cube("a b c idle"), lambda c: 0, usual),
}


def search(problem, sampler, n_trials, seed, **settings):
    space, final, handicap = PROBLEMS[problem]
    fading = np.linspace(1, 0, STEPS) ** 3

    def curve(job):
        noise = 0.02 * np.random.default_rng(job.seed).normal(size=STEPS + 1)
        return final(job.config) + handicap(job.config) * fading + noise[0] + noise[1:]

    tuner = ha.Tuner(space, mode="min", max_resource=STEPS, n_trials=n_trials, sampler=sampler, seed=seed, **settings)
    return ha.simulate(tuner, curve, steps=STEPS).result


def true_shares(problem, count=4000):
    """Total effects, by drawing one parameter anew (Jansen's estimator). A parent's children are averaged out."""
    params, final, _ = PROBLEMS[problem]
    space, effects = ha.Space(params), {}
    first, second = np.random.default_rng(0).random((2, count, len(params)))

    def losses(anew):
        points = np.where([name in anew for name in space.params], second, first)
        return np.array([final(space.at(point)) for point in points])

    for name in space.params:
        children = [child for child, parents in space.conditions.items() if name in parents]
        # The second change is made with other values of the children, so their effects cancel in the product.
        effects[name] = np.mean((losses([]) - losses([name])) * (losses(children) - losses([name, *children])))
    return {name: effect / (sum(effects.values()) or 1) for name, effect in effects.items()}


def optuna_shares(result, problem, trials):
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def distribution(param):
        if isinstance(param, list):
            return CategoricalDistribution(param)
        return (IntDistribution if isinstance(param, ha.Int) else FloatDistribution)(param.low, param.high, param.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    for trial in trials:
        distributions = {name: distribution(PROBLEMS[problem][0][name]) for name in trial.config}
        study.add_trial(optuna.trial.create_trial(params=trial.config, distributions=distributions, value=trial.score))
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(study)


METHODS = {
    "ours": lambda result, problem: result.importances(),
    "Optuna, completed": lambda r, problem: optuna_shares(r, problem, [t for t in r.trials if t.status == "completed"]),
    "Optuna, all": lambda result, problem: optuna_shares(result, problem, result.trials),
}


def marks(shares, truth):
    """The share of clearly unequal pairs that are in order, the idle parameters' sum, and the share misplaced."""
    shares = defaultdict(float, shares)
    pairs = [shares[a] > shares[b] for a, b in permutations(truth, 2) if truth[a] > 1.5 * truth[b] + 0.01]
    idle = sum(shares[name] for name in truth if not truth[name])
    return np.mean(pairs or [np.nan]), idle, sum(abs(shares[name] - truth[name]) for name in truth) / 2


def compare(seeds, search=search, methods=METHODS):
    print("pairs in order / idle share / misplaced share, on the searches that we answer:", ", ".join(methods))
    for problem in PROBLEMS:
        truth = true_shares(problem)
        for sampler, n_trials in SEARCHES:
            rows = []
            for seed in seeds:
                result = search(problem, sampler, n_trials, seed)
                try:
                    rows.append([marks(method(result, problem), truth) for method in methods.values()])
                except ValueError as error:
                    if "too few trials" not in str(error):
                        raise
            cells = [" / ".join(f"{mark:.2f}" for mark in row) for row in (np.mean(rows, axis=0) if rows else [])]
            cells += [f"our most misplaced {max(row[0][2] for row in rows):.2f}"] if rows else []
            print(f"{problem:15}{sampler:7}{n_trials:4} | answered {len(rows):2}", *cells, sep=" | ", flush=True)


def speed():
    for problem in ("bowl", "wide"):
        result = search(problem, "random", 10_000, 0)
        began = time.process_time()
        result.importances()
        print(f"{problem}: {time.process_time() - began:.2f} CPU s for {len(result.trials)} trials")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=200, help="the method was developed on seeds below 200")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    speed() if args.speed else compare(range(args.first_seed, args.first_seed + args.seeds))
