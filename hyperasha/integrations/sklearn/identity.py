"""Names a fit's run folder after all that its scores depend on, so that two different fits never share one."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import joblib

from hyperasha.storage.fingerprints import OPTIONAL, fingerprint

# The search's arguments that change a score or a decision. The limits act through the ladder of rungs.
_SETTINGS = (
    *("estimator", "param_distributions", "scoring", "resource", "factor", "brackets", "std_penalty"),
    *("error_score", "return_train_score"),
)


def folder_name(search: Any, data: object, fit_params: Mapping[str, Any]) -> str:
    """A hash of the search's settings and code, of `data`, and of the parameters given to `fit`."""
    estimator_params = search.estimator.get_params()
    code = fingerprint(
        {name: getattr(search, name) for name in _SETTINGS}
        | {
            "refit": search.refit if isinstance(search.refit, str) else None,
            "seed": search.random_state if isinstance(search.random_state, Integral) else None,
            "estimator_params": estimator_params,
            "fit_params": fit_params,
        }
    )
    # The name must stay the same when a cache folder fills up, so paths count by their text.
    paths = [
        os.fspath(value)
        for value in [*estimator_params.values(), *fit_params.values()]
        if isinstance(value, os.PathLike)
    ]
    return str(joblib.hash((data, sorted(paths), sorted(part for part in code.values() if OPTIONAL not in part))))
