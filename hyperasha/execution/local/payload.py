"""Send the objective to workers once, as one file whose large arrays they all map read-only.

The file holds the arrays' bytes, then the pickle and the arrays' places, then where that begins.
"""

import io
import linecache
import marshal
import mmap
import os
import pickle
import sys
from types import CodeType, FunctionType
from typing import IO, Any, cast

import cloudpickle
import numpy as np

from hyperasha.trial import Objective

_LARGE = 2**20


def dump(objective: Objective, file: IO[bytes], *, same_disk: bool = True) -> None:
    """Write the objective into an empty file. With `same_disk`, a `numpy.memmap` goes by its name."""
    places = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes > _LARGE:
            file.write(bytes(-file.tell() % mmap.PAGESIZE))
            places.append((file.tell(), data.nbytes))
            file.write(data)
        return data.nbytes <= _LARGE

    code = io.BytesIO()
    pickler = _Pickler(code, protocol=5, buffer_callback=is_small)
    pickler.same_disk, pickler.from_script, pickler.sources = same_disk, {}, {}
    try:
        # The two dicts fill while the objective is pickled, and are only read after that.
        pickler.dump((objective, pickler.from_script, pickler.sources))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"objective must be picklable to reach a worker process, got {objective!r:.80} ({error}); "
            "create open files, locks and connections inside it, or pass pool=InlinePool()"
        ) from error
    index = file.tell()
    pickle.dump((code.getvalue(), places), file)
    file.write(index.to_bytes(8))
    file.flush()


def load(fd: int) -> Objective:
    """Read an objective from a file that `dump` wrote. Only a worker process should call this."""
    data = memoryview(mmap.mmap(fd, 0, access=mmap.ACCESS_READ))
    code, places = pickle.loads(data[int.from_bytes(data[-8:]) : -8])
    buffers = [data[at : at + size] for at, size in places]
    objective, from_script, sources = pickle.loads(code, buffers=buffers)
    for name, lines in sources.items():
        linecache.cache[name] = len(lines), None, lines, name
    # pickle and torch.save look a class up by name, so a checkpoint needs the script's names here.
    vars(sys.modules["__main__"]).update(from_script)
    return cast(Objective, objective)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    same_disk: bool
    from_script: dict[str, Any]
    sources: dict[str, list[str]]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # For tracebacks: cloudpickle drops the file's name, and a notebook cell has no file.
            self.sources[obj.co_filename] = linecache.getlines(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, type | FunctionType):
            name = obj.__name__
            if vars(sys.modules["__main__"]).get(name) is obj and obj.__module__ == "__main__":
                self.from_script[name] = obj
        elif type(obj) in (np.ndarray, np.memmap) and obj.nbytes > _LARGE and not obj.dtype.hasobject:
            return self._reduce_array(obj)
        return super().reducer_override(obj)

    def _reduce_array(self, array: np.ndarray) -> Any:
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        # A copy-on-write map may differ from its file, and a temporary file may have no name.
        named = isinstance(root, np.memmap) and root.mode != "c" and os.path.exists(root.filename or "")
        if self.same_disk and named:
            assert isinstance(root, np.memmap)
            at = root.offset + array.ctypes.data - root.ctypes.data
            mode = "r" if root.mode == "r" else "r+"
            return _map_again, (root.filename, mode, array.shape, array.dtype, at, array.strides)
        # numpy hands over its bytes without a copy only for a plain, contiguous array.
        return (np.asarray(array) if array.flags.forc else np.ascontiguousarray(array)).__reduce_ex__(5)


def _map_again(name: str, mode: Any, shape: Any, dtype: Any, at: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(name, np.uint8, mode), at, strides)
