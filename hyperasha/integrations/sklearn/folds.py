"""Fit and score one candidate on one fold."""

import time
import traceback
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.model_selection._validation import _score
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from hyperasha.integrations.sklearn.resources import Resource, Rows


class Fit(NamedTuple):
    """One fold's outcome. `numbers` has the names of `cv_results_`, such as "test_score" and "fit_time"."""

    amount: int = 0
    numbers: dict[str, float] = {}  # noqa: RUF012 (never changed)
    model: Any = None  # kept only if it can be trained further
    error: str = ""


@dataclass(frozen=True)
class Problem:
    """All that the fits of one search share."""

    estimator: Any
    X: Any
    y: Any
    fit_params: dict[str, Any]
    scorer: Any
    score_params: dict[str, Any]
    train_scores: bool
    resource: Resource
    most: int
    raises: bool

    def build(self, params: dict[str, Any]) -> Any:
        """An unfitted estimator. The values are cloned too, since they may be estimators."""
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def fit(self, params: dict[str, Any], split: tuple[Rows, Rows], amount: int, earlier: Fit) -> Fit:
        """Train up to `amount`, from the `earlier` fit's model if it has one."""
        model, done = (self.build(params), 0) if earlier.model is None else (earlier.model, earlier.amount)
        train, test = self.resource.rows(split[0], amount), split[1]
        try:
            began = time.perf_counter()
            X, y = _safe_split(model, self.X, self.y, train)
            fit_params = _check_method_params(self.X, self.fit_params, train)
            self.resource.train(model, (X,) if y is None else (X, y), fit_params, done, amount)
            trained = time.perf_counter()
            numbers = self._scores("test", model, _safe_split(model, self.X, self.y, test, train), test)
            numbers["score_time"] = time.perf_counter() - trained
            numbers["fit_time"] = trained - began + (earlier.numbers["fit_time"] if done else 0)
            if self.train_scores:
                numbers |= self._scores("train", model, (X, y), train)
        except Exception:
            if self.raises and amount == self.most:
                raise
            return Fit(amount, error=traceback.format_exc())
        return Fit(amount, numbers, model if amount < self.most and self.resource.can_continue(model) else None)

    def _scores(self, part: str, model: Any, data: tuple[Any, Any], rows: Rows) -> dict[str, float]:
        scores = _score(model, *data, self.scorer, _check_method_params(self.X, self.score_params, rows), "raise")
        named = scores if isinstance(scores, dict) else {"score": scores}
        return {f"{part}_{name}": float(score) for name, score in named.items()}
