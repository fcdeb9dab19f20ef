import collections
import enum
import functools
import sys
import types

import numpy as np
import pandas as pd
import pytest
from optuna import distributions as optuna
from scipy import stats

import hyperasha as ha


def stand_in(module):
    """An object of another tuner, which the tests don't install."""
    return type("Range", (), {"__module__": module})()


@pytest.mark.parametrize(
    ("given", "param"),
    [
        (optuna.FloatDistribution(1e-3, 1, log=True), ha.Float(1e-3, 1, log=True)),
        (optuna.FloatDistribution(0, 1, step=0.5), ha.Float(0, 1, step=0.5)),
        (optuna.IntDistribution(2, 8, step=2), ha.Int(2, 8, step=2)),
        (optuna.CategoricalDistribution(["a", None]), ha.Choice(["a", None])),
        *[
            (options, ha.Choice([1, 2]))
            for options in ({1: 0, 2: 0}.keys(), {"a": 1, "b": 2}.values(), collections.deque([1, 2]), pd.Index([1, 2]))
        ],
    ],
)
def test_what_has_one_clear_meaning_is_searched(given, param):
    assert ha.Space({"a": given}).params["a"] == param


@pytest.mark.parametrize(
    ("given", "mend"),
    [
        ({"width": [64, 128]}, "give 'width' a name of its own"),
        ({"model": {"width": np.array([64, 128])}}, "give 'width' a name of its own"),
        ({"lr": stats.uniform()}, "give 'lr' a name of its own"),
        ({"lr": optuna.FloatDistribution(0, 1)}, "give 'lr' a name of its own"),
        ({"values": [16, 32]}, "the list itself: [16, 32]"),
        ({"grid_search": (16, 32)}, "the list itself: [16, 32]"),
        ({"value": 3}, "the constant itself: 3"),
        ({"min": 1, "max": 8}, "Int(1, 8)"),
        ({"min": 0, "max": 1, "distribution": "q_uniform", "q": 0.1}, "Float(0, 1, step=0.1)"),
        ({"min": 0.01, "max": 1, "distribution": "log_uniform_values"}, "Float(0.01, 1, log=True)"),
        ({"min": -9, "max": -2, "distribution": "log_uniform"}, "Float(low, high, log=True)"),
        ({"distribution": "normal", "mu": 0, "sigma": 1}, "Float(low, high)"),
        ({"parameters": {"lr": {"low": 0.1, "high": 1}}}, "Float(0.1, 1)"),
        ((0.01, 1, "log-uniform"), "Float(0.01, 1, log=True)"),
        ((2**i for i in range(3)), "list(...)"),
        (enum.Enum("Activation", "RELU TANH"), "list(...)"),
        (functools.partial(dict, lr=ha.Float(0, 1)), "a name of its own"),
        (types.SimpleNamespace(lr=ha.Float(0, 1)), "a name of its own"),
        (ha.Space({"b": [1, 2]}), "a list of options"),
        ([stand_in("ray.tune.search.sample")], "options must be values"),
        *[
            (stand_in(module), "Float(low, high)")
            for module in ("ray.tune.search.sample", "hyperopt.pyll.base", "skopt.space.space", "ConfigSpace.types")
        ],
    ],
)
def test_another_spelling_is_refused_with_the_right_one(given, mend):
    with pytest.raises(TypeError, match=r"space\['a'\]") as error:
        ha.Space({"a": given})
    assert mend in str(error.value)


@pytest.mark.parametrize(
    "value", [{"name": "adam", "betas": (0.9, 0.99), "more": {"tags": []}}, {}, np.eye(2), sys.__stderr__, np, b"ab"]
)
def test_a_constant_stays_one(value):
    assert ha.Space({"a": value}).at([0.5])["a"] is value


def test_a_list_of_one_passes_any_dict():
    assert ha.Space({"a": [{"values": [1, 2]}]}).at([0.5]) == {"a": {"values": [1, 2]}}
