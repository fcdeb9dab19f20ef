"""The three kinds of resource: what it means to train an estimator on a given amount."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, get_config
from sklearn.base import is_classifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.multiclass import unique_labels

Rows = NDArray[np.intp]

_FIRST_OF_A_CLASS = 3  # this many rows of each class come before all others, so that a small subsample has every class

# For these, the parameter is the ensemble's total size, so a warm start gives the same model as a fresh fit.
_WARM_STARTABLE = {
    "n_estimators": (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        ensemble.GradientBoostingClassifier,
        ensemble.GradientBoostingRegressor,
        ensemble.BaggingClassifier,
        ensemble.BaggingRegressor,
    ),
    "max_iter": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
}


class Resource:
    """Trains an estimator up to an amount."""

    def params(self, amount: int) -> dict[str, int]:
        """The estimator's parameters that stand for this amount."""
        return {}

    def rows(self, train: Rows, amount: int) -> Rows:
        """The part of a training fold that this amount uses."""
        return train

    def can_continue(self, fitted: Any) -> bool:
        """Whether training this estimator further is as good as training it afresh."""
        return False

    def train(self, estimator: Any, data: tuple[Any, ...], params: dict[str, Any], done: int, amount: int) -> None:
        """Take an estimator that has had `done` to `amount`. `data` is X, and y if there is one."""
        estimator.fit(*data, **params)


class Samples(Resource):
    """A share of each training fold. Subsamples are nested, the same for all candidates, and stratified by `labels`."""

    def __init__(self, n_samples: int, labels: NDArray[np.intp] | None, seed: int) -> None:
        # All rows get one place in a queue, and a subsample takes its fold's rows from the front.
        order = np.random.default_rng(seed).permutation(n_samples)
        if labels is not None:
            # Sorting rows by how far through their class they are spreads each class evenly along the queue.
            order = order[np.argsort(labels[order], kind="stable")]
            sizes = np.bincount(labels)
            place_in_class = np.arange(n_samples) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            share = np.maximum(place_in_class + 1 - _FIRST_OF_A_CLASS, 0) / np.repeat(sizes, sizes)
            order = order[np.argsort(share, kind="stable")]
        self._place_in_queue = np.argsort(order)

    def rows(self, train: Rows, amount: int) -> Rows:
        count = max(1, round(len(train) * amount / len(self._place_in_queue)))
        if count >= len(train):
            return train
        return train[np.sort(np.argpartition(self._place_in_queue[train], count)[:count])]


class EstimatorParameter(Resource):
    """A parameter such as `n_estimators`, warm-started where that gives the same model."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._path, _, self._own_name = name.rpartition("__")

    def params(self, amount: int) -> dict[str, int]:
        return {self._name: amount}

    def can_continue(self, fitted: Any) -> bool:
        last = _last_step(fitted)
        owner = fitted.get_params()[self._path] if self._path else fitted
        if owner is not last or type(last) not in _WARM_STARTABLE.get(self._own_name, ()):
            return False
        stops_early = getattr(last, "do_early_stopping_", getattr(last, "n_iter_no_change", None))
        # scikit-learn warns of, or refuses, a warm start with these two.
        unsupported = getattr(last, "oob_score", False) or isinstance(getattr(last, "class_weight", None), str)
        return not stops_early and not unsupported and _same_input_again(fitted)

    def train(self, estimator: Any, data: tuple[Any, ...], params: dict[str, Any], done: int, amount: int) -> None:
        if done:
            _last_step(estimator).set_params(warm_start=True)
        estimator.set_params(**self.params(amount)).fit(*data, **params)


class Epochs(Resource):
    """Calls of `partial_fit` on the whole fold. In a pipeline, the last step takes them."""

    def __init__(self, y: Any) -> None:
        self._y = y

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Whether an estimator can be trained this way."""
        return hasattr(_last_step(estimator), "partial_fit")

    def can_continue(self, fitted: Any) -> bool:
        return _same_input_again(fitted)

    def train(self, estimator: Any, data: tuple[Any, ...], params: dict[str, Any], done: int, amount: int) -> None:
        while isinstance(estimator, Pipeline):
            head, (name, last) = estimator[:-1], estimator.steps[-1]
            head_params, params = _split_params(estimator, name, params)
            if head.steps:
                data = (head.fit_transform(*data, **head_params), *data[1:])
                estimator.steps[:-1] = head.steps  # a caching pipeline fits clones
            estimator = last
        if is_classifier(estimator) and _takes_classes(estimator):
            params = {"classes": self._classes(estimator), **params}
        for _ in range(amount - done):
            estimator.partial_fit(*data, **params)

    def _classes(self, classifier: Any) -> Any:
        """The classes of the whole data, since a fold may lack one."""
        if isinstance(classifier, MultiOutputClassifier):
            return [unique_labels(column) for column in np.asarray(self._y).T]
        return unique_labels(self._y)


def _takes_classes(classifier: Any) -> bool:
    parameters = inspect.signature(classifier.partial_fit).parameters.values()
    return any(parameter.name == "classes" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _same_input_again(estimator: Any) -> bool:
    """Whether fitting a pipeline again would hand its last step the same features."""
    if not isinstance(estimator, Pipeline):
        return True
    seeds = [value for name, value in estimator[:-1].get_params().items() if name.endswith("random_state")]
    return all(isinstance(seed, int) for seed in seeds) and _same_input_again(estimator.steps[-1][1])


def _split_params(pipeline: Any, last: str, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A pipeline's fit parameters: those of the earlier steps, and those of the last."""
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(pipeline, "fit", **params)
        wanted = pipeline[:-1].get_metadata_routing().consumes("fit_transform", params) if len(pipeline) > 1 else ()
        return {name: params[name] for name in wanted}, dict(routed[last].fit)
    prefix = f"{last}__"
    return (
        {name: value for name, value in params.items() if not name.startswith(prefix)},
        {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)},
    )
