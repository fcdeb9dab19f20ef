"""The scikit-learn search class: its arguments, and the order of a fit."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import _fit_context, is_classifier
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel
from sklearn.utils.validation import _check_method_params, _num_samples

from brackets import MeanStd, Schedule
from brackets.checks import hint
from hyperasha.integrations.sklearn import table
from hyperasha.integrations.sklearn.distributions import Distributions
from hyperasha.integrations.sklearn.folds import Problem, as_arguments
from hyperasha.integrations.sklearn.identity import folder_name
from hyperasha.integrations.sklearn.loop import CrossValidation
from hyperasha.integrations.sklearn.resources import Epochs, EstimatorParameter, Resource, Samples
from hyperasha.integrations.sklearn.stages import Stage, stages
from hyperasha.records import TrialRecord
from hyperasha.samplers import Sampler
from hyperasha.space import Space
from hyperasha.tuning.tuner import Tuner

DEFAULT_CANDIDATES = 30
FULLY_TRAINED = 3  # the automatic ladder leaves about this many candidates for the full resource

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
        One row per candidate, at the highest rung that it reached, which is under "n_resources".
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
        # A splitter may give boolean masks or negative numbers, and subsampling needs plain row numbers.
        rows = np.arange(_num_samples(X))
        splits = [(rows[train], rows[test]) for train, test in cv.split(X, y, **routed.splitter.split)]
        if not splits:
            raise ValueError(f"cv must give at least one split, got none from {self.cv!r:.80}")
        labels = self._labels(y)
        max_amount = self._max_amount(len(rows), distributions.names)
        # As in HalvingRandomSearchCV: two samples for each fold and class.
        fewest_samples = 2 * len(splits) * (1 if labels is None else int(labels.max()) + 1)
        smallest = fewest_samples if self.resource == "n_samples" else 1
        first, count = self._first_rung_and_count(smallest, max_amount, distributions.space)
        ladder = stages(first, max_amount, self.factor, splits, self.all_folds)
        folder = None
        if self.directory is not None:
            folder = Path(self.directory, folder_name(self, (X, y, splits, ladder), params)).expanduser()

        with Tuner(
            distributions.space,
            mode="max",
            max_resource=max(ladder),
            n_trials=count,
            schedule=Schedule(first, self.factor, min(self.brackets, len(ladder))),
            score=MeanStd(self.std_penalty, window=1),
            sampler=self.sampler,
            seed=self._seed(folder),
            directory=folder,
        ) as tuner:
            problem = Problem(
                estimator=self.estimator,
                X=X,
                y=y,
                fit_params=routed.estimator.fit,
                scorer=scorer,
                score_params=routed.scorer.score,
                refit=self.refit if isinstance(self.refit, str) else None,
                train_scores=self.return_train_score,
                error_score=self.error_score,
                resource=self._resource(len(rows), y, labels, tuner.result().seed),
                max_amount=max_amount,
            )
            validation = CrossValidation(tuner, problem, distributions.params, splits, ladder, self.verbose)
            # joblib hands large arrays to its workers read-only, but partial_fit writes into a model's arrays.
            validation.run(Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, mmap_mode="c"))
            result = tuner.result()
        table.report_failures(result.trials, validation.scoring_error)
        if self.verbose:
            print(result)
        self._pick_winner(problem, self._tabulate(result.trials, problem, distributions, ladder))
        return self

    def _tabulate(
        self, trials: Sequence[TrialRecord], problem: Problem, distributions: Distributions, ladder: dict[float, Stage]
    ) -> str:
        """Set `cv_results_` and the attributes that describe the search. Returns the name of the tuned score."""
        numbers = next(list(trial.metrics[trial.resource]) for trial in trials if not trial.failure)
        tuned = problem.tuned_score(numbers)
        self.multimetric_ = hasattr(problem.scorer, "_scorers") or "test_score" not in numbers
        if self.multimetric_:
            self._check_refit_for_multimetric([name.removeprefix("test_") for name in numbers])
        candidates = [
            distributions.params(trial.config)
            | problem.resource.params(problem.max_amount if trial.failure else ladder[trial.resource].amount)
            for trial in trials
        ]
        error_score = np.nan if isinstance(self.error_score, str) else self.error_score
        self.cv_results_ = table.cv_results(trials, candidates, ladder, tuned, error_score)
        self.n_splits_ = len(ladder[max(ladder)].folds)
        self.scorer_ = getattr(problem.scorer, "_scorers", problem.scorer)
        self.n_resources_ = [stage.amount for stage in ladder.values()]
        self.n_candidates_ = [sum(trial.resource >= level for trial in trials) for level in ladder]
        self.min_resources_, self.max_resources_ = self.n_resources_[0], problem.max_amount
        return tuned

    def _pick_winner(self, problem: Problem, tuned: str) -> None:
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, tuned.removeprefix("test_"), self.cv_results_)
            full_resource = problem.resource.params(problem.max_amount)
            self.best_params_ = self.cv_results_["params"][self.best_index_] | full_resource
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_{tuned}"][self.best_index_]
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = problem.build(self.best_params_)
            data = as_arguments(problem.X, problem.y)
            problem.resource.train(self.best_estimator_, data, problem.fit_params, 0, problem.max_amount)
            self.refit_time_ = time.perf_counter() - began
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def _labels(self, y: Any) -> Any:
        """Each sample's class as a number, if the problem has classes."""
        if y is not None and is_classifier(self.estimator) and type_of_target(y) in ("binary", "multiclass"):
            return np.unique(np.ravel(y), return_inverse=True)[1]
        return None

    def _max_amount(self, n_samples: int, searched: set[str]) -> int:
        """Check `resource`, and return `max_resources` as a number."""
        resource, given, own = self.resource, self.max_resources, self.estimator.get_params()
        if resource == "n_samples":
            if given != "auto" and int(given) > n_samples:
                raise ValueError(f"max_resources must be at most the {n_samples} samples given, got {given}")
            return n_samples if given == "auto" else int(given)
        if resource in searched:
            raise ValueError(f"resource={resource!r} can't also be in param_distributions: the search sets it")
        # A searched pipeline step or inner estimator may bring what the estimator as given lacks.
        if resource == "partial_fit":
            if not Epochs.suits(self.estimator) and not searched & {"estimator", *dict(own.get("steps", ()))}:
                raise ValueError(f"resource='partial_fit' needs an estimator that has it, got {self.estimator!r}")
        elif resource not in own and not any(resource.startswith(f"{name}__") for name in searched):
            raise ValueError(
                "resource must be 'n_samples', 'partial_fit' or a parameter of the estimator, "
                f"got {resource!r}{hint(resource, ['n_samples', 'partial_fit', *own])}"
            )
        amount = own.get(resource) if given == "auto" else given
        if not isinstance(amount, Integral) or int(amount) < 1:
            raise ValueError(f"max_resources must be a whole number with resource={resource!r}, got 'auto'")
        return int(amount)

    def _first_rung_and_count(self, smallest: int, max_amount: int, space: Space) -> tuple[float, int]:
        """The resource of the first rung, and the number of candidates to try."""
        if self.n_candidates and self.n_iter:
            raise ValueError(f"give n_candidates or n_iter, not both: got {self.n_candidates!r} and {self.n_iter}")
        if not isinstance(self.min_resources, str):
            if self.min_resources > max_amount:
                raise ValueError(f"min_resources must be at most max_resources={max_amount}, got {self.min_resources}")
            smallest = int(self.min_resources)
        wanted = self.n_candidates or self.n_iter or DEFAULT_CANDIDATES
        count = max(1, max_amount // smallest) if wanted == "exhaust" else int(wanted)
        if self.min_resources not in ("auto", "exhaust"):
            return min(smallest, max_amount), count
        # `space.size` is only an upper bound when there are conditions, as in a list of dicts.
        available = count if space.size == np.inf else sum(1 for _ in islice(space.grid(), count))
        # Each rung added below the full resource divides the candidates that will reach it by `factor`.
        surplus = available / (FULLY_TRAINED if self.min_resources == "auto" else 1)
        first: float = max_amount
        while surplus >= self.factor and first / self.factor >= smallest:
            surplus, first = surplus / self.factor, first / self.factor
        return first, count

    def _resource(self, n_samples: int, y: Any, labels: Any, seed: int) -> Resource:
        if self.resource == "n_samples":
            return Samples(n_samples, labels, seed)
        return Epochs(y) if self.resource == "partial_fit" else EstimatorParameter(self.resource)

    def _seed(self, folder: Path | None) -> int | None:
        """As in scikit-learn, None draws from NumPy's global generator. A resumed search keeps the seed it drew."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return None if folder and folder.exists() else seed
