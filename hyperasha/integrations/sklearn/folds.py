"""Fit and score one candidate on one fold."""

import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from hyperasha.integrations.sklearn.resources import Resource, Rows


class Fit(NamedTuple):
    """One fold's outcome. `numbers` has the names of `cv_results_`, such as "test_score" and "fit_time"."""

    amount: int = 0
    numbers: dict[str, float] = {}  # noqa: RUF012 (never changed)
    model: Any = None  # kept only if it can be trained further
    error: str = ""  # why the fit or the tuned score failed
    scoring_error: str = ""  # why another score failed


@dataclass(frozen=True)
class Problem:
    """All that the fits of one search share."""

    estimator: Any
    X: Any
    y: Any
    fit_params: dict[str, Any]
    scorer: Any
    score_params: dict[str, Any]
    refit: str | None  # the name of a score, if the search's `refit` is one
    train_scores: bool
    error_score: Any
    resource: Resource
    max_amount: int

    def build(self, params: dict[str, Any]) -> Any:
        """An unfitted estimator. The values are cloned too, since they may be estimators."""
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def tuned_score(self, numbers: Iterable[str]) -> str:
        """The test score that the search maximises: the one that `refit` names, else the first."""
        names = [name for name in numbers if name.startswith("test_")]
        if self.refit is None or names == ["test_score"]:
            return names[0]
        if f"test_{self.refit}" not in names:
            raise ValueError(f"refit must name one of the scores {[name[5:] for name in names]}, got {self.refit!r}")
        return f"test_{self.refit}"

    def fit(self, params: dict[str, Any], split: tuple[Rows, Rows], amount: int, earlier: Fit) -> Fit:
        """Train up to `amount`, from the `earlier` fit's model if it has one."""
        model, done = (self.build(params), 0) if earlier.model is None else (earlier.model, earlier.amount)
        train, test = self.resource.rows(split[0], amount), split[1]
        try:
            began = time.perf_counter()
            X, y = _safe_split(model, self.X, self.y, train)
            fit_params = _check_method_params(self.X, self.fit_params, train)
            self.resource.train(model, as_arguments(X, y), fit_params, done, amount)
            trained = time.perf_counter()
            scores = self._scores(model, _safe_split(model, self.X, self.y, test, train), test)
            numbers = {f"test_{name}": score for name, score in scores.items()}
            numbers["score_time"] = time.perf_counter() - trained
            numbers["fit_time"] = trained - began + (earlier.numbers["fit_time"] if done else 0)
            if self.train_scores:
                scores = self._train_scores(model, (X, y), train, scores)
                numbers |= {f"train_{name}": score for name, score in scores.items()}
        except Exception:
            if self.error_score == "raise" and amount == self.max_amount:
                raise
            return Fit(amount, error=traceback.format_exc())
        # As in scikit-learn, a score that raises spoils no other. Only the tuned one fails the candidate.
        errors = {name: error for name, error in numbers.items() if isinstance(error, str)}
        if error := errors.get(self.tuned_score(numbers)):
            return Fit(amount, error=error)
        numbers |= {name: float(self.error_score) for name in errors}
        model = model if amount < self.max_amount and self.resource.can_continue(model) else None
        return Fit(amount, numbers, model, scoring_error=next(iter(errors.values()), ""))

    def _scores(self, model: Any, data: tuple[Any, Any], rows: Rows) -> dict[str, Any]:
        """The scores by name. A scorer of several metrics gives a traceback for each one that raised."""
        scores = self.scorer(model, *as_arguments(*data), **_check_method_params(self.X, self.score_params, rows))
        named = scores if isinstance(scores, dict) else {"score": scores}
        gives_tracebacks = hasattr(self.scorer, "_scorers")
        return {name: s if gives_tracebacks and isinstance(s, str) else float(s) for name, s in named.items()}

    def _train_scores(self, model: Any, data: tuple[Any, Any], rows: Rows, names: Iterable[str]) -> dict[str, Any]:
        try:
            return self._scores(model, data, rows)
        except Exception:
            if self.error_score == "raise":
                raise
            return dict.fromkeys(names, traceback.format_exc())


def as_arguments(X: Any, y: Any) -> tuple[Any, ...]:
    """The data as it is passed to `fit` or a scorer. Without targets, those may take no `y` at all."""
    return (X,) if y is None else (X, y)
