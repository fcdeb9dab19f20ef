import copy
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hyperasha as ha
from hyperasha.space.parameters import Distribution

UNITS = [(i + 0.5) / 1200 for i in range(1200)]
KINDS = [
    ha.Float(-1, 1),
    ha.Float(1e-8, 1e3, log=True),
    ha.Float(0, 1, step=0.3),
    ha.Float(0.1, 10, log=True, step=0.1),
    ha.Float(2, 2),
    ha.Int(-3, 3),
    ha.Int(1, 1024, log=True),
    ha.Int(8, 100, log=True, step=32),
    ha.Int(0, 2**63),
    ha.Int(5, 5),
]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(KINDS), st.one_of(st.sampled_from([0.0, 1.0]), st.floats(0, 1)))
def test_a_value_is_in_range_of_its_type_and_found_again_where_it_is_located(param, unit):
    value = param.at(unit)
    assert param.low <= value <= param.high
    assert type(value) is (int if isinstance(param, ha.Int) else float)
    assert param.at(param.locate(value)) == pytest.approx(value, abs=param.high * 1e-12)


@pytest.mark.parametrize(
    ("param", "values"),
    [
        (ha.Int(1, 4), [1, 2, 3, 4]),
        (ha.Int(0, 10, step=4), [0, 4, 8]),
        (ha.Float(0.1, 0.3, step=0.1), [0.1, 0.2, 0.3]),
        (ha.Choice(["a", None]), ["a", None]),
        (ha.Choice(np.array([2, 4])), [2, 4]),
        (Distribution(stats.randint(2, 5)), [2, 3, 4]),
    ],
)
def test_both_ends_are_included_and_as_likely_as_the_rest(param, values):
    assert Counter(map(param.at, UNITS)) == dict.fromkeys(values, 1200 / len(values))
    assert [param.nth(i) for i in range(param.count)] == values


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0.1, 0.1 * 7), (0, math.pi), (1e-9, 1e-8), (1 / 3, 2 / 3)])
def test_a_step_that_divides_the_range_ends_on_high(low, high):
    for steps in range(1, 60):
        param = ha.Float(low, high, step=(high - low) / steps)
        values = [param.nth(i) for i in range(param.count)]
        assert (len(values), values[0], values[-1], param.at(1)) == (steps + 1, low, high, high)
        assert [param.at(param.locate(value)) for value in values] == values


def test_a_step_gives_the_numbers_that_one_would_write():
    assert list(map(ha.Float(0, 1, step=1 / 11).nth, range(12))) == [i / 11 for i in range(12)]
    assert ha.Float(-1, 1, step=1 / 3).nth(3) == 0
    assert (ha.Float(0, 1, step=np.float32(0.1)).count, ha.Float(0, 0.999, step=0.1).count) == (11, 10)


def test_a_log_scale_gives_each_decade_the_same_share():
    decades = Counter(math.floor(math.log10(ha.Float(1e-5, 1e-2, log=True).at(unit))) for unit in UNITS)
    assert decades == {-5: 400, -4: 400, -3: 400}
    whole = [ha.Int(1, 1000, log=True).at(unit) for unit in UNITS]
    assert (min(whole), 15 < np.median(whole) < 40) == (1, True)


def test_a_distribution_with_gaps_offers_only_its_own_values():
    param = Distribution(stats.rv_discrete(values=([1, 10, 100], [0.5, 0.25, 0.25]))())
    assert [param.nth(i) for i in range(param.count)] == [1, 10, 100]


def test_a_choice_tells_equal_values_of_different_types_apart_also_once_copied():
    param = copy.deepcopy(ha.Choice([0, False, 0.0, [1], (1,), math.nan, [np.ones(2)], [np.zeros(2)]]))
    values = [0, False, 0.0, [1], (1,), float("nan"), *map(list, param.options[6:])]
    assert [int(param.locate(value) * 8) for value in values] == list(range(8))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ha.Float(1, 0), "low must be at most high"),
        (lambda: ha.Float(-1e308, 1e308), "high - low must be a finite"),
        (lambda: ha.Float(0, 1, log=True), "low must be above 0 with log=True"),
        (lambda: ha.Float(0, math.inf), "high must be a finite number, got inf"),
        (lambda: ha.Float("1e-3", 1), "low must be a finite number, got '1e-3'"),
        (lambda: ha.Float(0, 1, step=0), "step must be .* got 0"),
        (lambda: ha.Float(1, 2, log="false"), "log must be True or False, got 'false'"),
        (lambda: ha.Int(0.5, 3), "low must be a whole number, got 0.5"),
        (lambda: ha.Int(0, 3, log=True), "low must be above 0"),
        (lambda: ha.Int(0, 3, step=0.5), "step must be a whole number"),
        (lambda: ha.Choice([]), "options must hold at least one"),
        (lambda: ha.Choice("abc"), "options must be a list"),
        (lambda: ha.Choice({"a", "b"}), "options must be a list"),
        (lambda: ha.Choice([ha.Int(1, 2)]), "options must be values"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_whole_range_beyond_the_precision_of_floats_holds_both_its_ends():
    param = ha.Int(0, 10**30)
    assert (param.locate(0), param.locate(10**30)) == pytest.approx((0, 1))


def test_a_range_that_floats_cannot_sample_is_refused():
    with pytest.raises(ValueError, match="low and high must be within"):
        ha.Int(0, 10**400)
    with pytest.raises(ValueError, match="step must give at most"):
        ha.Float(0, 1, step=1e-320)
