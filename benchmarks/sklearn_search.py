"""CPU time and test score of HyperASHASearchCV beside scikit-learn's HalvingRandomSearchCV.

All searches run in this process on one thread, with 5 folds and a refit. Each repeat draws a new split and seed.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import loguniform, randint, sem, uniform
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingRandomSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from hyperasha.integrations.sklearn import HyperASHASearchCV


class Task(NamedTuple):
    data: Callable[[int], tuple[Any, Any]]
    train_size: int
    estimator: Any
    distributions: dict[str, Any]
    options: dict[str, Any]


TASKS = {
    "digits": Task(
        lambda seed: datasets.load_digits(return_X_y=True),
        1000,
        SVC(),
        {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-6, 1e-1)},
        {},
    ),
    "cancer": Task(
        lambda seed: datasets.load_breast_cancer(return_X_y=True),
        350,
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": loguniform(1e-4, 1e4), "logisticregression__class_weight": [None, "balanced"]},
        {},
    ),
    "forest": Task(
        lambda seed: datasets.make_classification(5600, n_informative=8, random_state=seed),
        600,
        RandomForestClassifier(random_state=0),
        {"max_features": uniform(0.05, 0.6), "min_samples_leaf": randint(1, 30), "max_depth": randint(2, 16)},
        {"resource": "n_estimators", "max_resources": 54},
    ),
    "boosting": Task(
        lambda seed: datasets.make_friedman1(5800, noise=1, random_state=seed),
        800,
        HistGradientBoostingRegressor(max_bins=32, random_state=0),
        {"learning_rate": loguniform(0.01, 1), "max_leaf_nodes": randint(2, 24), "min_samples_leaf": randint(2, 60)},
        {"resource": "max_iter", "max_resources": 54},
    ),
}


def searches(task: Task, candidates: int, seed: int) -> dict[str, Any]:
    """The first is the baseline. Halving's last round gets the full resource, and it skips training scores."""
    given = task.estimator, task.distributions
    shared = {**task.options, "random_state": seed, "return_train_score": False}
    return {
        "halving": HalvingRandomSearchCV(*given, n_candidates=candidates, min_resources="exhaust", **shared),
        "halving, a third of the candidates": HalvingRandomSearchCV(
            *given, n_candidates=candidates // 3, min_resources="exhaust", **shared
        ),
        "hyperasha": HyperASHASearchCV(*given, n_candidates=candidates, **shared),
        "hyperasha, default": HyperASHASearchCV(*given, **shared),
    }


def measure(task: Task, candidates: int, seed: int) -> dict[str, tuple[float, float]]:
    """Each search's CPU seconds and test score."""
    X, X_test, y, y_test = train_test_split(*task.data(seed), train_size=task.train_size, random_state=seed)
    measured = {}
    for name, search in searches(task, candidates, seed).items():
        began = time.process_time()
        search.fit(X, y)
        measured[name] = time.process_time() - began, search.score(X_test, y_test)
    return measured


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sklearn_search", description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--candidates", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args(argv)

    print("| Task | Search | CPU seconds | Of halving's | Test score | Less halving's |\n|---|---|---|---|---|---|")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for task in args.tasks:
            repeats = [measure(TASKS[task], args.candidates, seed) for seed in range(args.repeats)]
            base_seconds, base_scores = np.transpose([repeat["halving"] for repeat in repeats])
            for name in repeats[0]:
                seconds, scores = np.transpose([repeat[name] for repeat in repeats])
                gaps = scores - base_scores
                gap = "" if name == "halving" else f"{gaps.mean():+.4f} ± {sem(gaps):.4f}"
                print(
                    f"| {task} | {name} | {seconds.mean():.2f} | {seconds.sum() / base_seconds.sum():.2f} "
                    f"| {scores.mean():.4f} ± {sem(scores):.4f} | {gap} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
