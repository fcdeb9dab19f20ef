"""Walks from a value through the user's code and the constants that this code reads.

Not all that a function captures is constant: it may count its calls, fill a cache or train a buffer in place. So the
walk is made twice. The first finds everything that the code changes, and the second leaves that out.
"""

import contextlib
import dataclasses
import enum
import functools
import importlib.util
import inspect
import os
import time
from collections.abc import Mapping
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from hyperasha.storage.fingerprints.data import Sampler, is_data
from hyperasha.storage.fingerprints.files import module_parts
from hyperasha.storage.fingerprints.functions import NAMED_ITEM, Outline, Path, Use, outline
from hyperasha.storage.fingerprints.objects import (
    MISSING,
    NAMESPACES,
    function_in,
    is_own_class,
    is_own_function,
    is_own_module,
    library_name,
    look_up,
    own_methods,
    setting_names,
    take_step,
)
from hyperasha.storage.fingerprints.syntax import digest

_SCALARS = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_CHANGING_METHODS = {
    *("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "add", "discard", "update"),
    *("setdefault", "popitem", "move_to_end", "subtract", "fill", "put", "resize", "set_params"),
    *("difference_update", "intersection_update", "__setitem__"),
}
# Library functions that change their first argument.
_CHANGING_FUNCTIONS = {"shuffle", "heappush", "heappop", "heapreplace", "insort", "copyto", "setattr", "at", "put"}
# A captured library object may be a lock, a logger or a connection, so it is known by its class alone. Objects from
# these modules are models, scorers and data sets, and their settings count too.
_MODULES_WITH_SETTINGS = ("sklearn.", "torch.nn.", "torch.utils.data.", "torchvision.")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__setstate__")
# Other mappings than these may read from a disk or a network.
_MAPPING_MODULES = ("omegaconf.", "builtins", "collections")
_PRINTABLE = ("decimal", "fractions", "operator")
_PLAIN_BASES = ("builtins", "abc", "typing")
_STATE = "state"


def value_parts(value: object) -> list[tuple[str, str]]:
    """The name and digest of each part of a value, in the order in which they are reached."""
    state: dict[object, object] = {}
    _Walk(state, reads_data=False).start(value)
    return _Walk(state, reads_data=True).start(value)


class _Walk:
    def __init__(self, state: dict[object, object], reads_data: bool) -> None:
        # Keys are `id(value)` for a value that changes and `(id(owner), step)` for one attribute or item.
        # Each entry holds its object, so that no other can take its id. So do `_seen` and `_followed`.
        self._state = state
        self._reads_data = reads_data
        self._seen: dict[int, tuple[int, object]] = {}
        self._followed: dict[object, object] = {}
        self._open: set[int] = set()
        self._depth_in_code = 0
        self._in_frozen_estimator = False
        self._sampler = Sampler()
        self._parts: list[tuple[str, str]] = []

    def start(self, value: object) -> list[tuple[str, str]]:
        named = type(value) is dict and all(type(key) is str for key in value)
        for name, item in sorted(value.items()) if isinstance(value, dict) and named else [("value", value)]:
            self._add(name, name, self._describe(item))
        return self._parts

    def _add(self, name: str, *content: object) -> None:
        self._parts.append((name, digest(*content)))

    def _describe(self, value: Any) -> Any:
        """Plain data that stands for a value. The user's code becomes a number, and parts of its own."""
        if type(value) in _SCALARS:
            if type(value) is bytes:
                return self._describe(np.frombuffer(value, np.uint8))
            if type(value) is int:
                return hex(value)  # Python refuses to print a very long number in decimal.
            # A recent reading of the clock, as in `START = time.time()`, differs in every run.
            return "clock" if type(value) is float and 0 <= time.time() - value < 1e7 and value % 1 else value
        if id(value) in self._open:
            return "cycle"
        if id(value) in self._state and not isinstance(value, tuple | frozenset | np.generic):
            return _STATE
        self._open.add(id(value))
        try:
            return self._describe_object(value)
        except Exception:
            # An object may raise from any attribute, and must not keep the search from starting.
            return library_name(type(value))
        finally:
            self._open.discard(id(value))

    def _describe_object(self, value: Any) -> Any:
        kind = type(value)
        if callable(getattr(kind, "_fingerprint", None)):
            for name, item in value._fingerprint().items():
                self._add(name, self._describe(item))
            return "parts"
        if isinstance(value, os.PathLike) or value is os.environ:
            return "path"
        if isinstance(value, np.generic):
            return repr(value.item())
        if is_data(value):
            return self._reads_data and self._describe(self._sampler.content(value))
        if isinstance(value, enum.Enum):
            return [value.name, self._describe(value.value)]
        if isinstance(value, ModuleType):
            return self._describe_module(value)
        if isinstance(value, functools.partial):
            arguments: list[tuple[Any, Any]] = [*enumerate(value.args), *sorted(value.keywords.items())]
            passed = [(place, self._pass(value.func, place, item) or self._describe(item)) for place, item in arguments]
            return [self._describe(value.func), passed]
        if isinstance(value, MethodType):
            bound = self._pass(value.__func__, 0, value.__self__) or self._describe(value.__self__)
            return [self._describe(value.__func__), bound]
        if isinstance(value, property | functools.cached_property):
            return self._describe(function_in(value))
        if is_own_function(value) or (isinstance(value, type) and is_own_class(value)):
            return self._describe_code(value)
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) and not isinstance(value, type):
            return self._describe(value.__wrapped__ if isinstance(wrapped, MemberDescriptorType) else wrapped)
        if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
            return [library_name(value), self._describe([cell.cell_contents for cell in value.__closure__ or ()])]
        if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
            return library_name(value)
        return [self._describe(kind), self._describe_items(value), self._describe_attributes(value)]

    def _describe_items(self, value: Any) -> Any:
        if isinstance(value, dict) or (
            isinstance(value, Mapping) and type(value).__module__.startswith(_MAPPING_MODULES)
        ):
            keys = [key for key in value if (id(value), (key,)) not in self._state]
            keys = keys if len(keys) > 10_000 else sorted(keys, key=_sort_key)
            return len(keys), [(self._describe(key), self._describe(value[key])) for key in self._sampler.items(keys)]
        if isinstance(value, list | tuple | set | frozenset):
            items = value if isinstance(value, list | tuple) else sorted(value, key=_sort_key)
            return len(items), [self._describe(item) for item in self._sampler.items(items)]
        printable = isinstance(value, str | int | float) or type(value).__module__ in _PRINTABLE
        return str(value) if printable or type(value).__name__.lower().endswith("dtype") else None

    def _describe_attributes(self, value: Any) -> Any:
        kind: type = type(value)
        if kind.__module__ == "builtins" and not is_own_class(kind):
            return None
        names: set[str] = set()
        stored = {
            *getattr(value, "__dict__", ()),
            *(n for base in kind.__mro__ for n in vars(base).get("__slots__", ())),
        }
        if isinstance(value, NAMESPACES):
            names = stored
        elif is_own_class(kind):
            read, initialized = self._follow_methods(kind, value)
            is_plain = all(is_own_class(base) or base.__module__ in _PLAIN_BASES for base in kind.__mro__)
            # What the methods read is described there, and no more of it than they read.
            names = (stored if is_plain else stored & initialized) - read
        has_settings = hasattr(kind, "get_params") or any(
            base.__module__.startswith(_MODULES_WITH_SETTINGS) for base in kind.__mro__
        )
        if has_settings or not (self._depth_in_code or is_own_class(kind)):
            names |= stored & {*setting_names(kind), "_modules", "kwargs"}
        if kind.__name__ == "FrozenEstimator" or self._in_frozen_estimator:
            # What such a model has learnt is a constant, and not the state of a training.
            outside, self._in_frozen_estimator = self._in_frozen_estimator, True
            described = self._describe(value.__getstate__())
            self._in_frozen_estimator = outside
            return described
        kept = sorted(name for name in names if (id(value), name) not in self._state)
        return [(name, self._describe(getattr(value, name, None))) for name in kept]

    def _describe_module(self, module: ModuleType) -> str:
        if not is_own_module(module):
            return module.__name__
        self._import(module.__name__)
        return "module"

    def _import(self, name: str) -> None:
        if name not in self._followed and self._reads_data:
            self._followed[name] = None
            with contextlib.suppress(ImportError, OSError, ValueError):
                self._parts += module_parts(name)

    def _describe_code(self, code: Any) -> int:
        if id(code) not in self._seen:
            self._seen[id(code)] = len(self._seen), code
            name = code.__qualname__.rpartition("<locals>.")[2]
            self._add(name, self._read_class(code) if isinstance(code, type) else self._read_function(code))
        return self._seen[id(code)][0]

    def _read_class(self, kind: type) -> Any:
        members = {name: value for name, value in vars(kind).items() if not name.startswith("_")} | own_methods(kind)
        if dataclasses.is_dataclass(kind):
            members |= {field.name: (field.default, field.default_factory) for field in dataclasses.fields(kind)}
        members |= getattr(kind, "_field_defaults", {})
        kept = sorted(name for name in members if (id(kind), name) not in self._state)
        described = [self._describe(kind.__bases__), [(name, self._describe(members[name])) for name in kept]]
        self._follow_methods(kind, kind)
        return described

    def _read_function(self, function: FunctionType) -> Any:
        found = _outline(function)
        for name in found.imports:
            with contextlib.suppress(ImportError):
                self._import(importlib.util.resolve_name(name, function.__globals__.get("__package__")))
        libraries = []
        for name in found.outside:
            owner, value = look_up(function, name)
            if any(use.path == (name,) and use.action != "read" for use in found.uses if not use.aliased):
                self._state[id(owner), name] = owner
            libraries.append(self._follow(function, name, MISSING if (id(owner), name) in self._state else value))
        code, defaults = function.__code__, function.__defaults__ or ()
        positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
        for name, value in [*positional, *(function.__kwdefaults__ or {}).items()]:
            libraries.append(self._follow(function, name, value))
        return found.digest, libraries

    def _follow_methods(self, kind: type, instance: object) -> tuple[set[str], set[str]]:
        """Follow `self` through a class's methods. Gives the attributes that they use, and those only set up."""
        read: set[str] = set()
        initialized: set[str] = set()
        for base in filter(is_own_class, kind.__mro__):
            for name, method in sorted(own_methods(base).items()):
                function = inspect.unwrap(function_in(method))
                if function.__code__.co_argcount and not isinstance(method, staticmethod):
                    first = function.__code__.co_varnames[0]
                    used = {use.path[1] for use in _outline(function).uses if use.path[0] == first and use.path[1:]}
                    (initialized if name in _CONSTRUCTORS else read).update(used)
                    if name not in _CONSTRUCTORS or instance is kind:
                        self._pass(function, 0, instance)
        return read, initialized

    def _pass(self, callee: Any, argument: int | str, value: object) -> bool:
        """Follow an argument into a function of the user's. False if it can't be followed."""
        if isinstance(callee, MethodType):
            callee, argument = callee.__func__, argument + 1 if isinstance(argument, int) else argument
        callee = inspect.unwrap(callee) if isinstance(callee, FunctionType) else callee
        if not is_own_function(callee):
            return False
        code = callee.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        name = dict(enumerate(names[: code.co_argcount])).get(argument) if isinstance(argument, int) else argument
        if not isinstance(name, str) or name not in names or type(value) in _SCALARS:
            return False
        if (id(callee), name, id(value)) not in self._followed:
            self._followed[id(callee), name, id(value)] = callee, value
            self._add(f"{name} in {callee.__name__}", self._follow(callee, name, value))
        return True

    def _follow(self, function: FunctionType, name: str, root: object) -> list[Any]:
        """Go through a function's uses of one name. Constants become parts; the code that it names is returned."""
        code: list[Any] = []
        self._depth_in_code += 1
        try:
            for use in dict.fromkeys(use for use in _outline(function).uses if use.path[0] == name):
                value, rest = self._resolve(root, use.path[1:])
                self._note_changes(function, use, root, value, rest)
                if use.callee and not rest and self._pass(self._callee(function, use, root), use.argument, value):
                    continue
                if use.aliased or (use.action == "store" and not rest):
                    continue
                # A key or attribute that is missing now may be one that the code sets later.
                described = [self._describe(value) if value is not MISSING else _STATE, rest]
                if value is MISSING or callable(value) or isinstance(value, ModuleType):
                    code.append(described if value is not MISSING else _STATE)
                else:
                    self._add(_spelled(use.path[: len(use.path) - len(rest)]), described)
        finally:
            self._depth_in_code -= 1
        return code

    def _callee(self, function: FunctionType, use: Use, root: object) -> object:
        start = root if use.callee[0] == use.path[0] else look_up(function, use.callee[0])[1]
        callee, rest = self._resolve(start, use.callee[1:])
        return None if rest else callee

    def _resolve(self, value: Any, steps: Path) -> tuple[Any, Path]:
        """Take as many steps as is possible without running code. Gives the value reached and the steps left."""
        for index, step in enumerate(steps):
            if value is MISSING or {(id(value), step), (id(type(value)), step)} & self._state.keys():
                return MISSING, ()
            if id(value) in self._state and type(value) not in (*_SCALARS, tuple):
                return MISSING, ()
            following = MISSING
            with contextlib.suppress(Exception):
                following = take_step(value, step)
            if following is MISSING:
                is_absent = isinstance(value, type) and is_own_class(value) and not hasattr(value, str(step))
                return (MISSING, ()) if is_absent else (value, steps[index:])
            value = following
        return value, ()

    def _note_changes(self, function: FunctionType, use: Use, root: object, value: Any, rest: Path) -> None:
        if is_data(value) and (use.rebound or rest[:1] == (NAMED_ITEM,)):
            return
        if use.action != "read" and use.path[1:] and not (use.aliased and use.action == "augment" and not rest):
            if function.__name__ in _CONSTRUCTORS and use.path[0] == function.__code__.co_varnames[0]:
                return
            owner, left = self._resolve(root, use.path[1:-1])
            step = use.path[-1]
            by_key = isinstance(step, tuple) and isinstance(owner, dict)
            if not left and (by_key or (isinstance(step, str) and not is_data(owner))):
                self._state[id(owner), step] = owner
            else:
                self._state[id(owner)] = owner
        in_place = [
            step for step in rest if isinstance(step, str) and (step in _CHANGING_METHODS or _torch(step, value))
        ]
        by_library = use.callee and (
            use.argument == "out" or (use.argument == 0 and use.callee[-1] in _CHANGING_FUNCTIONS)
        )
        if (in_place or by_library or use.action == "augment") and not isinstance(value, ModuleType | type):
            self._state[id(value)] = value


def _torch(method: str, value: object) -> bool:
    """Whether this is one of a tensor's in-place methods, such as `add_`."""
    return method.endswith("_") and is_data(value)


def _sort_key(value: object) -> str:
    return (
        repr(value) if isinstance(value, (*_SCALARS, tuple, enum.Enum, np.generic)) else getattr(value, "__name__", "")
    )


def _spelled(path: Path) -> str:
    return str(path[0]) + "".join(f".{step}" if isinstance(step, str) else f"[{step[0]!r}]" for step in path[1:])


def _outline(function: FunctionType) -> Outline:
    return outline(function.__code__, function.__code__.co_filename)
