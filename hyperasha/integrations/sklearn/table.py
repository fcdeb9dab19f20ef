"""A search's result as scikit-learn's `cv_results_`, and its failures as scikit-learn reports them."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import _yield_masked_array_for_each_param

from hyperasha.integrations.sklearn.stages import Stage
from hyperasha.records import TrialRecord


def report_failures(trials: Sequence[TrialRecord], scoring_error: str) -> None:
    """Raise if every candidate failed. Warn if some did, or if a score other than the tuned one did."""
    errors = Counter(trial.failure.traceback or trial.failure.message for trial in trials if trial.failure)
    details = "\n".join(f"\n{count} failed with:\n{error}" for error, count in errors.most_common(5))
    if errors.total() == len(trials):
        raise ValueError(f"All the {len(trials)} candidates failed; error_score='raise' raises the error.\n{details}")
    if errors:
        warnings.warn(f"{errors.total()} of {len(trials)} candidates failed.\n{details}", FitFailedWarning, 4)
    if scoring_error:
        warnings.warn(f"Scoring failed on some folds, whose scores are error_score.\n{scoring_error}", UserWarning, 4)


def cv_results(
    trials: Sequence[TrialRecord],
    params: list[dict[str, Any]],
    stages: Mapping[float, Stage],
    tuned: str,
    error_score: float,
) -> dict[str, Any]:
    """One row per candidate, at the highest rung that it reached. Folds that the rung left out are NaN."""
    rows: list[dict[str, Any]] = [{} if trial.failure else trial.metrics[trial.resource] for trial in trials]
    n_splits = len(stages[max(stages)].folds)
    reached = [Stage(0, list(range(n_splits))) if trial.failure else stages[trial.resource] for trial in trials]
    rung = np.array([-1 if trial.failure else list(stages).index(trial.resource) for trial in trials])
    adjusted = np.array([trial.score for trial in trials], dtype=float)
    table: dict[str, Any] = {
        "n_resources": np.array([stage.amount for stage in reached]),
        "iter": rung,
        "adjusted_test_score": adjusted,
        **dict(_yield_masked_array_for_each_param(params)),
        "params": params,
    }
    for name in next(filter(None, rows)):
        is_score = name.startswith(("test_", "train_"))
        by_candidate = [row[name] if row else [error_score if is_score else np.nan] * n_splits for row in rows]
        means = table[f"mean_{name}"] = np.array([np.mean(values) for values in by_candidate])
        table[f"std_{name}"] = np.array([np.std(values) for values in by_candidate])
        if is_score:
            by_fold = np.full((n_splits, len(rows)), np.nan)
            for i, (stage, values) in enumerate(zip(reached, by_candidate, strict=True)):
                by_fold[stage.folds, i] = values
            table |= {f"split{fold}_{name}": scores for fold, scores in enumerate(by_fold)}
        if name.startswith("test_"):
            table[f"rank_{name}"] = _ranks(rung, adjusted if name == tuned else means)
    return table


def _ranks(rung: Any, scores: Any) -> Any:
    """By rung first, since scores taken at different rungs don't compare."""
    place = rankdata(np.where(np.isnan(scores), np.inf, -scores), "dense") - rung * (len(scores) + 1)
    return rankdata(place, "min").astype(np.int32)
