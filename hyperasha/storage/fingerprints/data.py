"""Digests of arrays and tables. Large ones are sampled, since the first trial waits for this."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

# Reading a Python object, or getting at a table's column, takes about as long as hashing this many bytes.
_OBJECT_COST = 1000
_COLUMN_COST = 50_000
_FEWEST_ITEMS = 64


class Sampler:
    """Shares an allowance of bytes among the data of one fingerprint. Each takes at most half of what is left."""

    def __init__(self) -> None:
        self._left = 2**24

    def positions(self, length: int, cost: int) -> Any:
        """Which of `length` items to read: all if they are affordable, else runs of them from first to last."""
        count = max(_FEWEST_ITEMS, self._left // 2 // max(cost, 1))
        self._left -= min(count, length) * cost
        if length <= count:
            return slice(None)
        # Runs of neighbours touch few pages of a memory-mapped file. A large item is a run in itself.
        run = min(count // _FEWEST_ITEMS, max(1, 4096 // cost), 256)
        starts = np.linspace(0, length - run, min(count // run, 2048)).astype(np.intp)
        return (starts[:, None] + np.arange(run)).ravel()

    def items(self, items: Sequence[Any]) -> Sequence[Any]:
        """The items of a list that are to be read."""
        holds_objects = bool(items) and type(items[0]) not in (str, int, float)
        positions = self.positions(len(items), _OBJECT_COST * (20 if holds_objects else 1))
        return items if isinstance(positions, slice) else [items[position] for position in positions]

    def content(self, value: Any) -> Any:
        """What stands for an array, tensor, sparse matrix or table: plain data, or smaller arrays."""
        if hasattr(value, "iloc"):
            table = value if value.ndim == 2 else value.to_frame()
            numbers = np.arange(table.shape[1])[self.positions(table.shape[1], _COLUMN_COST)]
            columns = [np.asarray(self._rows(table.iloc[:, number])) for number in numbers]
            return [table.shape, list(table.columns), columns]
        if hasattr(value, "tocsr"):
            matrix = value.tocsr()
            return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
        if hasattr(value, "requires_grad"):
            trained = value.requires_grad or type(value).__name__ == "Parameter"
            return [tuple(value.shape), None if trained else self._rows(value.reshape(-1)).cpu().double().numpy()]
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray) else np.asarray(value)
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        sample = flat[self.positions(array.size, _OBJECT_COST if array.dtype.hasobject else array.itemsize)]
        content = sample.tolist() if array.dtype.hasobject else hashlib.sha256(sample.tobytes()).hexdigest()
        return [array.shape, str(array.dtype), content]

    def _rows(self, column: Any) -> Any:
        # The sample is charged again when it is hashed, which only makes later samples smaller.
        return getattr(column, "iloc", column)[self.positions(len(column), 16)]


def is_data(value: object) -> bool:
    """Whether `Sampler.content` can read a value. Arrays that are loaded or computed on demand are left alone."""
    package = type(value).__module__.partition(".")[0]
    readable = package in ("pandas", "polars", "scipy", "torch", "jaxlib", "pyarrow") and hasattr(type(value), "shape")
    return readable or issubclass(type(value), np.ndarray)
