import numpy as np
import pytest

from hyperasha.models.linear import inverse_cholesky, product


@pytest.mark.parametrize("size", [1, 48, 49, 161])
def test_the_pieces_give_what_whole_operations_would(size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(333, size)), rng.normal(size=(size, 150))
    np.testing.assert_allclose(product(a, b), a @ b, atol=1e-10)
    np.testing.assert_allclose(product(a, b[:, 0]), a @ b[:, 0], atol=1e-10)
    np.testing.assert_allclose(inverse_cholesky(a.T @ a), np.linalg.inv(np.linalg.cholesky(a.T @ a)), atol=1e-10)
