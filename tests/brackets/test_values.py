import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from brackets.values import plain, plain_resource


@pytest.mark.parametrize("value", [2, 2.0, np.float32(2), np.int64(2), np.array(2.0), Decimal(2), Fraction(2)])
def test_any_scalar_becomes_a_float(value):
    assert plain(value) == 2
    assert type(plain(value)) is float


@pytest.mark.parametrize("value", [[1, 2], (1.0, np.float32(2)), np.array([1, 2]), np.array([[1], [2]]), range(1, 3)])
def test_any_sequence_becomes_a_flat_list(value):
    assert plain(value) == [1.0, 2.0]


def test_a_missing_sample_is_not_dropped():
    assert math.isnan(plain([1, None])[1])


@pytest.mark.parametrize("value", ["0.5", b"1", {"loss": 1}, object(), ["a"], 1j])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(TypeError, match="a number or a sequence of numbers"):
        plain(value)


def test_a_whole_resource_stays_whole():
    assert [type(plain_resource(r)) for r in (3, np.int32(3), np.float32(3))] == [int, int, float]


@pytest.mark.parametrize("resource", [-1, math.nan, math.inf, "3", None, True, np.arange(3)])
def test_a_bad_resource_is_refused_by_name(resource):
    with pytest.raises((TypeError, ValueError), match="resource must be"):
        plain_resource(resource)


@pytest.mark.heavy
def test_torch_tensors_are_accepted_also_with_gradients():
    torch = pytest.importorskip("torch")
    assert plain(torch.tensor(1.0, requires_grad=True) * 2) == 2.0
    assert plain(torch.tensor([1, 2], dtype=torch.bfloat16)) == [1.0, 2.0]
    assert plain_resource(torch.tensor(3)) == 3
