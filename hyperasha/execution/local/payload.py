"""Send the objective to workers once, as one file whose large arrays they all map read-only.

The file holds the arrays' bytes, then an `_Index`, then in eight bytes the offset of that index.
"""

import io
import linecache
import marshal
import mmap
import os
import pickle
import sys
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any, NamedTuple, cast

import cloudpickle
import numpy as np

from hyperasha.execution.local import script
from hyperasha.trial import Objective

_LARGE = 2**20  # bytes

_objective_names: set[str] = set()  # what `load` has put into __main__


class _Index(NamedTuple):
    setup: script.Setup
    pickled: bytes
    arrays: list[tuple[int, int]]  # the offset and size of each


def dump(objective: Objective, file: IO[bytes], *, same_disk: bool = True) -> None:
    """Write the objective into an empty file. With `same_disk`, a `numpy.memmap` goes by its name."""
    arrays = []

    def keep_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes > _LARGE:
            file.write(bytes(-file.tell() % mmap.PAGESIZE))
            arrays.append((file.tell(), data.nbytes))
            file.write(data)
        return data.nbytes <= _LARGE

    setup, environments = script.capture()
    pickled = io.BytesIO()
    pickler = _Pickler(pickled, same_disk, buffer_callback=keep_in_pickle)
    try:
        # The two dicts fill while the objective is pickled, and are only read after that.
        pickler.dump((objective, environments, pickler.from_script, pickler.sources))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"objective must be picklable to reach a worker process, got {objective!r:.80} ({error}); "
            "create open files, locks and connections inside it, or pass pool=InlinePool()"
        ) from error
    offset = file.tell()
    setup = setup._replace(objective_modules=sorted(pickler.modules & sys.modules.keys()))
    pickle.dump(_Index(setup, pickled.getvalue(), arrays), file)
    file.write(offset.to_bytes(8))
    file.flush()


def load(fd: int) -> tuple[Objective, script.Setup]:
    """Read a file that `dump` wrote. It changes ``__main__``, so it is for workers and their children."""
    data = memoryview(mmap.mmap(fd, 0, access=mmap.ACCESS_READ))
    index: _Index = pickle.loads(data[int.from_bytes(data[-8:]) : -8])
    index.setup.apply()
    buffers = [data[offset : offset + size] for offset, size in index.arrays]
    objective, environments, from_script, sources = pickle.loads(index.pickled, buffers=buffers)
    for name, lines in sources.items():
        linecache.cache[name] = len(lines), None, lines, name
    # pickle and torch.save look a class up by name, so a checkpoint needs the script's names here.
    vars(sys.modules["__main__"]).update(from_script)
    _objective_names.update(from_script)
    script.register(environments)
    return cast(Objective, objective), index.setup


def with_script_names(pickled: bytes) -> bytes:
    """Pickle a value anew, so that loading it also puts the script's classes and functions in it into ``__main__``."""
    again = io.BytesIO()
    pickler = _Pickler(again, same_disk=True)
    pickler.dump(_Named(pickle.loads(pickled), pickler.from_script))
    return again.getvalue()


class _Named(NamedTuple):
    value: Any
    from_script: dict[str, Any]

    def __reduce__(self) -> Any:
        return _add_names, tuple(self)


def _add_names(value: Any, from_script: dict[str, Any]) -> Any:
    vars(sys.modules["__main__"]).update({name: from_script[name] for name in from_script.keys() - _objective_names})
    return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], same_disk: bool, **options: Any) -> None:
        super().__init__(file, protocol=5, **options)
        self.same_disk = same_disk
        self.from_script: dict[str, Any] = {}
        self.sources: dict[str, list[str]] = {}
        self.modules: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # For tracebacks: cloudpickle drops the file's name, and a notebook cell has no file.
            self.sources[obj.co_filename] = linecache.getlines(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
        elif isinstance(obj, type | FunctionType):
            self.modules.add(obj.__module__)
            name = obj.__name__
            if obj.__module__ == "__main__" and obj.__qualname__ == name:
                # Of two with one name, as after a notebook cell has run twice, the one that has the name wins.
                holds_name = vars(sys.modules["__main__"]).get(name) is obj
                self.from_script[name] = obj if holds_name else self.from_script.get(name, obj)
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
            offset = root.offset + array.ctypes.data - root.ctypes.data
            mode = "r" if root.mode == "r" else "r+"
            return _map_again, (root.filename, mode, array.shape, array.dtype, offset, array.strides)
        # numpy hands over its bytes without a copy only for a plain, contiguous array.
        return (np.asarray(array) if array.flags.forc else np.ascontiguousarray(array)).__reduce_ex__(5)


def _map_again(name: str, mode: Any, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(name, np.uint8, mode), offset, strides)
