"""Linear algebra in pieces so small that BLAS does each on the calling thread.

The workers keep every core busy, and a BLAS thread that has to wait for one makes a model's proposal thirty
times slower. Limiting BLAS's threads instead would change them for the user's whole process.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Below the sizes at which OpenBLAS starts threads.
_MULTIPLICATIONS = 2**18
_BLOCK = 48


def product(a: Array, b: Array) -> Array:
    """`a @ b`, for a matrix `a` and a matrix or vector `b`."""
    if b.ndim == 1:
        return np.asarray(np.einsum("ij,j->i", a, b))
    rows = max(1, _MULTIPLICATIONS // max(1, b.size))
    result = np.empty((len(a), b.shape[1]), dtype=np.result_type(a, b))
    b = np.ascontiguousarray(b)
    for start in range(0, len(a), rows):
        np.matmul(a[start : start + rows], b, out=result[start : start + rows])
    return result


def inverse_cholesky(covariance: Array) -> Array:
    """The inverse of the lower Cholesky factor. A large matrix is split in halves, to keep BLAS on one thread."""
    if len(covariance) <= _BLOCK:
        return np.linalg.inv(np.linalg.cholesky(covariance))
    half = len(covariance) // 2
    result = np.zeros_like(covariance)
    first = result[:half, :half] = inverse_cholesky(covariance[:half, :half])
    link = product(covariance[half:, :half], first.T)
    second = result[half:, half:] = inverse_cholesky(covariance[half:, half:] - product(link, link.T))
    result[half:, :half] = -product(second, product(link, first))
    return result
