"""A search's result as scikit-learn's `cv_results_`, and its failures as scikit-learn reports them."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import _yield_masked_array_for_each_param

from hyperasha.records import TrialRecord


def report_failures(trials: Sequence[TrialRecord]) -> None:
    """Raise if every candidate failed, and warn if some did."""
    errors = Counter(trial.failure.traceback or trial.failure.message for trial in trials if trial.failure)
    details = "\n".join(f"\n{count} failed with:\n{error}" for error, count in errors.most_common(5))
    if errors.total() == len(trials):
        raise ValueError(f"All the {len(trials)} candidates failed; error_score='raise' raises the error.\n{details}")
    if errors:
        warnings.warn(f"{errors.total()} of {len(trials)} candidates failed.\n{details}", FitFailedWarning, 4)


def cv_results(
    trials: Sequence[TrialRecord], params: list[dict[str, Any]], n_splits: int, tuned: str, error_score: float
) -> dict[str, Any]:
    """One row a candidate, at the highest rung that it reached. Folds that the rung left out are NaN."""
    rows = [{} if trial.failure else trial.metrics[trial.resource] for trial in trials]
    reached = np.array([round(trial.resource) if row else 0 for trial, row in zip(trials, rows, strict=True)])
    adjusted = np.array([trial.score for trial in trials], dtype=float)
    table: dict[str, Any] = {
        "n_resources": reached,
        "iter": np.array([max(len(trial.rungs) - 1, 0) for trial in trials]),
        "adjusted_test_score": adjusted,
        **dict(_yield_masked_array_for_each_param(params)),
        "params": params,
    }
    for name in next(filter(None, rows)):
        if name == "folds":
            continue
        is_score = name.startswith(("test_", "train_"))
        own = [row[name] if row else [error_score if is_score else np.nan] * n_splits for row in rows]
        means = table[f"mean_{name}"] = np.array([np.mean(values) for values in own])
        table[f"std_{name}"] = np.array([np.std(values) for values in own])
        if is_score:
            by_fold = np.full((n_splits, len(rows)), np.nan)
            for i, (row, values) in enumerate(zip(rows, own, strict=True)):
                by_fold[row.get("folds", slice(None)), i] = values
            table |= {f"split{fold}_{name}": scores for fold, scores in enumerate(by_fold)}
        if name.startswith("test_"):
            table[f"rank_{name}"] = _ranks(reached, adjusted if name == tuned else means)
    return table


def _ranks(reached: Any, scores: Any) -> Any:
    """By resource first, since scores taken at different rungs don't compare."""
    place = rankdata(np.nan_to_num(-scores, nan=np.inf), "dense") - reached * (len(scores) + 1)
    return rankdata(place, "min").astype(np.int32)
