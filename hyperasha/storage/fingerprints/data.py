"""Digests of arrays, tables, long lists and data files. The first trial waits for these, so the hash is a fast one."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from hyperasha.storage.fingerprints.objects import NAMESPACES, is_own_class, library_name

# A file above this many bytes takes too long to read, and is known by its size and the time of its last change.
LARGEST_FILE = 2**30
BY_TIME = " bytes at "


def is_data(value: object) -> bool:
    """Whether `content` can read a value. Arrays that are loaded or computed on demand are left alone."""
    package = type(value).__module__.partition(".")[0]
    readable = package in ("pandas", "polars", "scipy", "torch", "jaxlib", "pyarrow") and hasattr(type(value), "shape")
    return readable or issubclass(type(value), np.ndarray)


def content(value: Any) -> Any:
    """What stands for an array, tensor, sparse matrix or table: plain data, or simpler arrays."""
    if hasattr(value, "iloc"):
        return _table_content(value if value.ndim == 2 else value.to_frame())
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        return [np.asarray(value), value.mask]
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if hasattr(value, "requires_grad"):
        trained = value.requires_grad or type(value).__name__ == "Parameter"
        raw = None if trained else value.cpu().contiguous().view(-1).view(sys.modules["torch"].uint8).numpy()
        return [tuple(value.shape), str(value.dtype), raw]
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray) else np.asarray(value)
    if isinstance(value, np.memmap) and value.filename and value.nbytes > LARGEST_FILE:
        return [array.shape, array.strides, value.offset, _array_digest(array.flat[:1000]), file_digest(value.filename)]
    return [array.shape, str(array.dtype), array.ravel().tolist() if array.dtype.hasobject else _array_digest(array)]


def _table_content(table: Any) -> Any:
    index = table.index
    if hasattr(index, "step"):  # a range, which would take memory if spelled out
        labels = [index.start, index.step]
    else:
        labels = [_column_array(index.get_level_values(level)) for level in range(index.nlevels)]
    is_one_array = table.dtypes.nunique() == 1 and isinstance(table.dtypes.iloc[0], np.dtype)
    columns = [np.asarray(table)] if is_one_array else [_column_array(column) for _, column in table.items()]
    return [list(table.columns), labels, columns]


def _column_array(column: Any) -> Any:
    # Periods and times with a zone would become objects of a library, whose content doesn't count.
    return np.asarray(getattr(column.array, "asi8", column))


def _array_digest(array: Any) -> str:
    # Reading against the order in memory is many times slower.
    found = xxhash.xxh3_64(bytes([array.flags.c_contiguous]))
    array = array.T if array.flags.f_contiguous else array
    for piece in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=2**15):
        found.update(np.asarray(piece).tobytes())
    return found.hexdigest()


def bulk_digest(value: object) -> str | None:
    """A digest of all the data in a value, with no regard to code. None if that can't be had, as of a long chain."""
    seen: dict[int, tuple[int, object]] = {}

    def simpler(item: Any) -> Any:
        if id(item) in seen:
            return seen[id(item)][0]
        seen[id(item)] = len(seen), item
        if is_data(item) or isinstance(item, np.generic):
            return item.item() if isinstance(item, np.generic) else content(item)
        if isinstance(item, Path):
            return item.name
        kind: type = type(item)
        if is_own_class(kind) or issubclass(kind, NAMESPACES):
            return object.__getstate__(item)  # its attributes, also those in slots
        return library_name(kind)

    try:
        return xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(value, enc_hook=simpler, order="deterministic"))
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def file_digest(path: str | os.PathLike[str], largest: int = LARGEST_FILE) -> str:
    """The digest of a data file. Empty if it can't be read."""
    try:
        status = os.stat(path)
        if status.st_size > largest:
            return f"{status.st_size}{BY_TIME}{status.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
    except OSError:
        return ""
