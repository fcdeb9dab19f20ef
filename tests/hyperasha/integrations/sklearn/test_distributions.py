import numpy as np
import pytest
from scipy import stats

import hyperasha as ha
from hyperasha.integrations.sklearn.distributions import Distributions


def draws(given, count=300):
    distributions, rng = Distributions(given), np.random.default_rng(0)
    space = distributions.space
    return [distributions.params(space.at(rng.random(len(space.params)))) for _ in range(count)]


class Coin:
    def rvs(self, random_state):
        return ("heads", "tails")[np.random.RandomState(random_state).randint(2)]


@pytest.mark.parametrize(
    "frozen",
    [stats.uniform(2, 3), stats.loguniform(1e-3, 10), stats.loguniform(1e-3, 10, loc=1), stats.expon(scale=2)],
)
def test_values_follow_their_distribution(frozen):
    assert stats.kstest([draw["x"] for draw in draws({"x": frozen})], frozen.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("source", "values"),
    [
        (stats.randint(1, 4), {1, 2, 3}),
        (range(2, 7, 2), {2, 4, 6}),
        (("a", None), {"a", None}),
        (np.array([0.5, 1]), {0.5, 1}),
        ([(8,), (8, 8)], {(8,), (8, 8)}),
        (ha.Int(1, 2), {1, 2}),
        (Coin(), {"heads", "tails"}),
    ],
)
def test_every_kind_of_source_gives_all_its_values(source, values):
    assert {draw["x"] for draw in draws({"x": source}, 40)} == values


def test_a_list_of_dicts_never_mixes_them():
    given = [{"k": ["rbf", "poly"], "degree": ha.Int(2, 3, when={"k": "poly"})}, {"k": ["x"], "c": stats.expon()}, {}]
    shapes = {(draw.get("k"), *sorted(draw)) for draw in draws(given, 60)}
    assert shapes == {("rbf", "k"), ("poly", "degree", "k"), ("x", "c", "k"), (None,)}
    assert draws({}, 1) == [{}]


@pytest.mark.parametrize("given", [{"x": 3}, {"x": "abc"}, {"x": []}, [], [[1]]])
def test_what_is_neither_a_list_nor_a_distribution_is_refused(given):
    with pytest.raises(TypeError, match="param_distributions"):
        Distributions(given)
