import pytest
from scipy import stats

import hyperasha as ha
from tests.support.searches import make

CONDITIONAL = {
    "nesterov": ha.Choice([False, True], when={"momentum": [0.5, 0.9]}),
    "momentum": ha.Choice([0.0, 0.5, 0.9], when={"optimizer": "sgd"}),
    "optimizer": ["sgd", "adam"],
}


def drawn(space, count=200, **settings):
    tuner = make(space, n_trials=count, **settings)
    return [job.config for job in iter(tuner.ask, None)]


def test_lists_distributions_and_constants_are_parameters():
    space = {"list": [1, 2], "range": range(0, 6, 2), "scipy": stats.loguniform(1, 100), "name": "a", "shape": (3, 4)}
    configs = drawn(space | {"poisson": stats.poisson(3), "none": None})
    assert {(c["name"], c["shape"], c["none"]) for c in configs} == {("a", (3, 4), None)}
    assert ({c["list"] for c in configs}, {c["range"] for c in configs}) == ({1, 2}, {0, 2, 4})
    assert 70 < sum(c["scipy"] < 10 for c in configs) < 130
    assert {(type(c["scipy"]), type(c["poisson"])) for c in configs} == {(float, int)}


@pytest.mark.parametrize("sampler", ["random", "sobol", "grid", "model"])
def test_an_inactive_parameter_is_absent_and_so_are_those_that_depend_on_it(sampler):
    expected = [{"optimizer": "adam"}, {"optimizer": "sgd", "momentum": 0.0}]
    expected += [{"optimizer": "sgd", "momentum": m, "nesterov": n} for m in (0.5, 0.9) for n in (False, True)]
    assert sorted(drawn(CONDITIONAL, sampler=sampler), key=repr) == sorted(expected, key=repr)


def test_a_condition_may_name_an_option_that_is_itself_a_list_or_several_parents():
    space = {"shape": [[1, 2], [3]], "n": ha.Int(1, 2), "extra": ha.Choice([0], when={"shape": [1, 2], "n": 2})}
    assert [c for c in drawn(space) if "extra" in c] == [{"shape": [1, 2], "n": 2, "extra": 0}]


@pytest.mark.parametrize("sampler", ["random", "sobol", "model"])
def test_a_constraint_rejects_combinations_without_using_up_trials(sampler):
    space = ha.Space({"a": ha.Float(0, 1), "b": ha.Float(0, 1)}, constraint=lambda c: c["a"] + c["b"] < 0.2)
    configs = drawn(space, 40, sampler=sampler)
    assert len(configs) == 40
    assert all(c["a"] + c["b"] < 0.2 for c in configs)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({1: [1, 2]}, "space must be a Space or a dict from names"),
        ({"a": []}, r"space\['a'\]: options must hold at least one"),
        ({"a": {1, 2}}, r"space\['a'\]: options must be a list"),
        ({"a": stats.norm}, r"space\['a'\] .* Write a frozen"),
        ({"a": stats.uniform(0, -1)}, r"space\['a'\].* uniform"),
        ({"a": {"b": ha.Int(1, 2)}}, r"space\['a'\] .* no parameter nested"),
        ({"a": {"b": ({"c": ha.Int(1, 2)},)}}, r"space\['a'\] .* no parameter nested"),
        ({"a": [{"b": ha.Int(1, 2)}]}, r"space\['a'\]: options must be values"),
        ({"a": ha.Int(1, 2, when="b")}, "when= of 'a' must be a dict"),
        ({"a": ha.Int(1, 2, when={"opt": 1}), "opts": [1]}, "names 'opt', .* did you mean 'opts'"),
        ({"a": ha.Int(1, 2, when={"b": "z"}), "b": ["x"]}, r"'b' in when= of 'a' must be one of \['x'\], got 'z'"),
        ({"a": ha.Int(1, 2, when={"b": 3}), "b": ha.Int(0, 8, step=4)}, "'b' in when= of 'a' .* got 3"),
        ({"a": ha.Int(1, 2, when={"b": []}), "b": [1]}, "'b' in when= of 'a' must"),
        ({"a": ha.Int(1, 2, when={"b": 0.5}), "b": ha.Float(0, 1)}, "'b' is continuous"),
        ({"a": ha.Int(1, 2, when={"b": 1}), "b": ha.Int(1, 2, when={"a": 1})}, "form a circle"),
    ],
)
def test_a_bad_space_is_named(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ha.Space(params)


def test_a_constraint_must_be_a_function():
    with pytest.raises(TypeError, match="constraint must be a function"):
        ha.Space({"a": [1]}, constraint="a > 0")


def test_a_grid_may_have_thousands_of_constants():
    space = ha.Space({f"c{i}": 1 for i in range(1500)} | {"x": [1, 2]})
    assert [config["x"] for config in space.grid()] == [1, 2]
