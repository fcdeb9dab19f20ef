"""The scikit-learn search class: its arguments, and the order of a fit."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import _fit_context, is_classifier
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import get_tags, indexable
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel
from sklearn.utils.validation import _check_method_params, _num_samples

from brackets import MeanStd, Schedule
from brackets.checks import hint
from hyperasha.integrations.sklearn import table
from hyperasha.integrations.sklearn.distributions import Distributions
from hyperasha.integrations.sklearn.folds import Problem
from hyperasha.integrations.sklearn.loop import CrossValidation, tuned_score
from hyperasha.integrations.sklearn.resources import Epochs, EstimatorParameter, Resource, Samples
from hyperasha.integrations.sklearn.stages import stages
from hyperasha.samplers import Sampler
from hyperasha.storage.codec import Codec
from hyperasha.tuning.tuner import Tuner

CANDIDATES = 30
FINISHERS = 3  # the automatic ladder is as deep as leaves about this many candidates for the full resource

_COUNT = Interval(Integral, 1, None, closed="left")


class HyperASHASearchCV(BaseSearchCV):  # type: ignore[misc]
    """Cross-validated search with ASHA. It drops in for `RandomizedSearchCV` and `HalvingRandomSearchCV`.

    Candidates start on a small resource and a few folds. The best are promoted, and only those that reach
    `max_resources`, on all folds, can win. `scoring`, `refit`, `cv`, `n_jobs`, `pre_dispatch`, `random_state`,
    `error_score` and `return_train_score` are as in scikit-learn.

    Parameters
    ----------
    estimator : estimator
        What to tune; it may be a pipeline.
    param_distributions : dict or list of dicts
        Parameter names, each with a list, a distribution, or a `Float`, `Int` or `Choice`.
    n_candidates, n_iter : int, default 30
        Two names for the number of candidates. ``n_candidates="exhaust"`` is `max_resources` / `min_resources`.
    resource : str, default "n_samples"
        "n_samples", "partial_fit" (epochs), or a parameter of the estimator such as "n_estimators".
    max_resources : int or "auto"
        The resource of a full training. "auto" is all samples, or the estimator's own value of the parameter.
    min_resources : int, "auto", "smallest" or "exhaust"
        The first rung. "auto" leaves about three candidates for the full resource.
    factor : float, default 3
        About one candidate in `factor` passes each rung.
    brackets : int, default 1
        How many of the lowest rungs serve as grace periods. More than one hedges for slow starters.
    all_folds : bool, default False
        Use every fold at every rung, instead of more folds at each.
    std_penalty : float, default 0.5
        Candidates are ranked by the mean of their fold scores, less this many standard deviations.
    sampler : {"model", "random", "sobol", "grid"} or object
        As for `tune`.
    aggressive_elimination : bool
        Accepted from `HalvingRandomSearchCV`, and without effect: the winner always gets `max_resources`.
    directory : path, optional
        Keep a journal in a run folder under this one. The same fit, started again, goes on from there.
    verbose : int, default 0
        1 prints the result, and 2 also each evaluation.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, scorer_, n_splits_, refit_time_, multimetric_
        As in scikit-learn. `best_score_` is the winner's plain mean over the folds.
    cv_results_ : dict
        One row a candidate, at the highest rung that it reached, which is under "n_resources".
    min_resources_, max_resources_ : int
        The first rung and the last.
    n_resources_, n_candidates_ : list of int
        Each rung's resource, and how many candidates reached it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = HyperASHASearchCV(SVC(), {"C": [0.001, 1]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_
    {'C': 1}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "param_distributions": [Mapping, list, tuple],
        "n_candidates": [_COUNT, StrOptions({"exhaust"}), None],
        "n_iter": [_COUNT, None],
        "resource": [str],
        "max_resources": [_COUNT, StrOptions({"auto"})],
        "min_resources": [_COUNT, StrOptions({"auto", "smallest", "exhaust"})],
        "factor": [Interval(Real, 1, None, closed="neither")],
        "brackets": [_COUNT],
        "all_folds": ["boolean"],
        "std_penalty": [Interval(Real, 0, None, closed="left")],
        "aggressive_elimination": ["boolean"],
        "random_state": ["random_state"],
        "directory": [str, os.PathLike, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_candidates: int | str | None = None,
        n_iter: int | None = None,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "auto",
        factor: float = 3,
        brackets: int = 1,
        all_folds: bool = False,
        std_penalty: float = 0.5,
        sampler: str | Sampler = "model",
        aggressive_elimination: bool = False,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        directory: str | os.PathLike[str] | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_distributions = param_distributions
        self.n_candidates = n_candidates
        self.n_iter = n_iter
        self.resource = resource
        self.max_resources = max_resources
        self.min_resources = min_resources
        self.factor = factor
        self.brackets = brackets
        self.all_folds = all_folds
        self.std_penalty = std_penalty
        self.sampler = sampler
        self.aggressive_elimination = aggressive_elimination
        self.random_state = random_state
        self.directory = directory

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, and refit the winner on all the data.

        `groups` goes to the splitter and other `params` to the estimator, unless metadata routing is enabled.
        """
        scorer, _ = self._get_scorers()
        distributions = Distributions(self.param_distributions)
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = [(np.asarray(a), np.asarray(b)) for a, b in cv.split(X, y, **routed.splitter.split)]
        if not splits:
            raise ValueError(f"cv must give at least one split, got none from {self.cv!r:.80}")
        labels = self._labels(y)
        most = self._most(_num_samples(X), distributions.names)
        # As in HalvingRandomSearchCV: two samples for each fold and class.
        smallest = 2 * len(splits) * (1 if labels is None else int(labels.max()) + 1)
        first, count = self._start(smallest if self.resource == "n_samples" else 1, most, distributions.space.size)
        ladder = stages(first, most, self.factor, splits, self.all_folds)

        with Tuner(
            distributions.space,
            mode="max",
            max_resource=max(ladder),
            n_trials=count,
            schedule=Schedule(first, self.factor, min(self.brackets, len(ladder))),
            score=MeanStd(self.std_penalty, window=1),
            sampler=self.sampler,
            seed=self._seed(),
            directory=self._run_folder((X, y, splits, params)),
        ) as tuner:
            problem = Problem(
                self.estimator,
                X,
                y,
                routed.estimator.fit,
                scorer,
                routed.scorer.score,
                self.return_train_score,
                self._resource(X, y, labels, tuner.result().seed),
                most,
                raises=self.error_score == "raise",
            )
            # joblib maps large arrays for its workers, and partial_fit writes into a model's: copy on write.
            parallel = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, mmap_mode="c")
            CrossValidation(tuner, problem, distributions.params, splits, ladder, self.refit, self.verbose).run(
                parallel
            )
            result = tuner.result()
        table.report_failures(result.trials)
        if self.verbose:
            print(result)

        numbers = next(list(trial.metrics[trial.resource]) for trial in result.trials if not trial.failure)
        tuned = tuned_score(numbers, self.refit)
        self.multimetric_ = hasattr(scorer, "_scorers") or "test_score" not in numbers
        if self.multimetric_:
            self._check_refit_for_multimetric([name.removeprefix("test_") for name in numbers])
        candidates = [
            distributions.params(trial.config)
            | problem.resource.params(most if trial.failure else ladder[trial.resource].amount)
            for trial in result.trials
        ]
        error_score = np.nan if problem.raises else self.error_score
        self.cv_results_ = table.cv_results(result.trials, candidates, ladder, tuned, error_score)
        self.n_splits_, self.scorer_ = len(splits), getattr(scorer, "_scorers", scorer)
        self.n_resources_ = [stage.amount for stage in ladder.values()]
        self.n_candidates_ = [sum(trial.resource >= level for trial in result.trials) for level in ladder]
        self.min_resources_, self.max_resources_ = self.n_resources_[0], most
        self._pick_winner(problem, tuned)
        return self

    def _pick_winner(self, problem: Problem, tuned: str) -> None:
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, tuned.removeprefix("test_"), self.cv_results_)
            self.best_params_ = self.cv_results_["params"][self.best_index_] | problem.resource.params(problem.most)
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_{tuned}"][self.best_index_]
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = problem.build(self.best_params_)
            data = (problem.X,) if problem.y is None else (problem.X, problem.y)
            problem.resource.train(self.best_estimator_, data, problem.fit_params, 0, problem.most)
            self.refit_time_ = time.perf_counter() - began
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def _labels(self, y: Any) -> Any:
        """Each sample's class as a number, if the problem has classes."""
        if y is not None and is_classifier(self.estimator) and type_of_target(y) in ("binary", "multiclass"):
            return np.unique(np.ravel(y), return_inverse=True)[1]
        return None

    def _most(self, n_samples: int, searched: set[str]) -> int:
        """Check `resource`, and return `max_resources` as a number."""
        resource, own = self.resource, self.estimator.get_params()
        most = self.max_resources
        if resource == "n_samples":
            if most != "auto" and int(most) > n_samples:
                raise ValueError(f"max_resources must be at most the {n_samples} samples given, got {most}")
            return n_samples if most == "auto" else int(most)
        if resource in searched:
            raise ValueError(f"resource={resource!r} can't also be in param_distributions: the search sets it")
        # A searched pipeline step may bring what the estimator as given lacks.
        if resource == "partial_fit":
            if not Epochs.suits(self.estimator) and not searched & dict(own.get("steps", ())).keys():
                raise ValueError(f"resource='partial_fit' needs an estimator that has it, got {self.estimator!r}")
        elif resource not in own and not any(resource.startswith(f"{name}__") for name in searched):
            raise ValueError(
                "resource must be 'n_samples', 'partial_fit' or a parameter of the estimator, "
                f"got {resource!r}{hint(resource, ['n_samples', 'partial_fit', *own])}"
            )
        most = own.get(resource) if most == "auto" else most
        if not isinstance(most, Integral) or int(most) < 1:
            raise ValueError(f"max_resources must be a whole number with resource={resource!r}, got 'auto'")
        return int(most)

    def _start(self, smallest: int, most: int, space_size: float) -> tuple[float, int]:
        """The first rung, and the number of candidates."""
        wanted, least = self.n_candidates or self.n_iter or CANDIDATES, self.min_resources
        if self.n_candidates and self.n_iter:
            raise ValueError(f"give n_candidates or n_iter, not both: got {self.n_candidates!r} and {self.n_iter}")
        if not isinstance(least, str):
            if least > most:
                raise ValueError(f"min_resources must be at most max_resources={most}, got {least}")
            smallest = int(least)
        count = max(1, most // smallest) if wanted == "exhaust" else int(wanted)
        first: float = min(smallest, most)
        if least in ("auto", "exhaust"):
            left, first = min(count, space_size) / (FINISHERS if least == "auto" else 1), most
            while left >= self.factor and first / self.factor >= smallest:
                left, first = left / self.factor, first / self.factor
        return first, count

    def _resource(self, X: Any, y: Any, labels: Any, seed: int) -> Resource:
        if self.resource == "n_samples":
            return Samples(_num_samples(X), labels, seed)
        return Epochs(y) if self.resource == "partial_fit" else EstimatorParameter(self.resource)

    def _seed(self) -> int | None:
        state = self.random_state
        return int(state.randint(2**31 - 1)) if isinstance(state, np.random.RandomState) else state

    def _run_folder(self, data: object) -> Path | None:
        """Named after all that a score depends on, so that clones fitted on other data never share results."""
        if self.directory is None:
            return None
        settings = (self.estimator.get_params(), type(self.estimator), self.scoring, self.refit)
        options = (self.resource, self.all_folds, self.return_train_score)
        return Path(self.directory, joblib.hash((data, Codec().encode(settings), options)))
