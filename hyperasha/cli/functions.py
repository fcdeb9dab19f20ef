"""Python functions that a search file names, as ``train.py:objective`` or ``package.module:objective``."""

import importlib
import importlib.util
import inspect
import itertools
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from brackets.checks import hint


class Function:
    """A function that travels to a worker by name, and is imported there as it was here."""

    def __init__(self, reference: object, folder: Path) -> None:
        where, _, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
        if not where or not name.isidentifier():
            raise ValueError(f'must be like "train.py:function" or "package.module:function", got {reference!r}')
        self._reference, self._folder = reference, folder
        module = _imported(where, folder)
        self.function: Any = getattr(module, name, None)
        if not callable(self.function):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise ValueError(f"{where} has no function {name!r}{hint(name, functions)}")

    def __call__(self, argument: Any) -> Any:
        return self.function(argument)

    def _fingerprint(self) -> dict[str, object]:
        return {"objective": self.function}

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._reference, self._folder)


def _imported(where: str, folder: Path) -> ModuleType:
    path = (folder / Path(where).expanduser()).resolve() if where.endswith(".py") else None
    if path and not path.is_file():
        nearest = hint(path.name, (other.name for other in path.parent.glob("*.py")))
        raise ValueError(f"there is no file {str(path)!r}{nearest}")
    # As `python train.py` would, let it import its neighbours, and show it no arguments of ours.
    places = dict.fromkeys(map(str, [path.parent, folder] if path else [folder]))
    sys.path[:0] = [place for place in places if place not in sys.path]
    arguments, sys.argv = sys.argv, [where]
    try:
        return _from_file(path) if path else importlib.import_module(where)
    except SystemExit as error:
        raise ValueError(f'{where} exits when imported; put its script under `if __name__ == "__main__":`') from error
    except Exception as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [f for f in trace.stack if f.filename != __file__ and "importlib" not in f.filename]
        raise ValueError(f"importing {where} failed:\n{''.join(trace.format()).rstrip()}") from error
    finally:
        sys.argv = arguments


def _from_file(path: Path) -> ModuleType:
    # Checkpoints find its classes by the module's name, so keep that unless another module has it.
    for name in (path.stem.replace(".", "_") + "_" * count for count in itertools.count()):
        if name not in sys.modules and name not in sys.stdlib_module_names:
            break
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
