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
import sys
import time
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from hyperasha.storage.fingerprints import OPTIONAL
from hyperasha.storage.fingerprints.changes import Changes, settings_read
from hyperasha.storage.fingerprints.data import bulk_digest, content, file_digest, is_data
from hyperasha.storage.fingerprints.files import module_parts
from hyperasha.storage.fingerprints.functions import Outline, outline
from hyperasha.storage.fingerprints.inputs import file_named_by, name_digest
from hyperasha.storage.fingerprints.objects import (
    MISSING,
    NAMESPACES,
    SCALARS,
    function_in,
    is_dict,
    is_own_class,
    is_own_function,
    is_own_module,
    library_name,
    look_up,
    own_methods,
    setting_names,
)
from hyperasha.storage.fingerprints.syntax import digest
from hyperasha.storage.fingerprints.uses import Use

# A captured library object may be a lock, a logger or a connection, so only the numbers among its settings count.
# Objects from these modules are models, scorers and data sets, and all of their settings count.
_MODULES_WITH_SETTINGS = ("sklearn.", "torch.nn.", "torch.utils.data.", "torchvision.")
_MODULES_WITH_STABLE_TEXT = ("decimal", "fractions", "operator", "re")
# Base classes from these modules keep no state of their own in an instance.
_PLAIN_BASES = ("builtins", "abc", "typing", "pydantic.main")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__setstate__")
# Past these bounds, only data is compared: following each object's code would take too long.
_MOST_ITEMS = 1000
_DEEPEST = 60
_MOST_OBJECTS = 20_000
_PARTS_PER_NAME = 8


def value_parts(value: object) -> list[tuple[str, str]]:
    """The name and digest of each part of a value, in the order in which they are reached."""
    changes = Changes()
    _Walk(changes, is_final=False).start(value)
    return _Walk(changes, is_final=True).start(value)


class _Walk:
    def __init__(self, changes: Changes, is_final: bool) -> None:
        self._changes = changes
        self._is_final = is_final  # the first walk spares itself the reading of arrays and files
        self._parts: list[tuple[str, str]] = []
        self._places: dict[str, list[int]] = {}
        # These are keyed by id. Each entry holds its object, so that no other object can take over that id.
        self._described: dict[int, tuple[str, object]] = {}
        self._followed: dict[object, object] = {}
        self._depth = self._code_count = 0
        self._is_captured = False  # whether the value in hand was reached through the user's code
        self._is_frozen = False  # whether it is inside a scikit-learn FrozenEstimator

    def start(self, value: Any) -> list[tuple[str, str]]:
        is_named = type(value) is dict and all(type(key) is str for key in value)
        for name, item in sorted(value.items()) if is_named else [("value", value)]:
            self._add(name, name, self._describe(item))
        return self._parts

    def _add(self, name: str, *content: object) -> None:
        """Add a part. A list of many instances repeats the same names, and the later ones share one part."""
        places = self._places.setdefault(name, [])
        if len(places) < _PARTS_PER_NAME:
            places.append(len(self._parts))
            self._parts.append((name, digest(*content)))
        else:
            self._parts[places[-1]] = name, digest(self._parts[places[-1]][1], *content)

    def _describe(self, value: Any) -> Any:
        """Plain data that stands for a value. The user's code becomes a number, and parts of its own."""
        if type(value) in SCALARS and type(value) is not bytes:
            return _describe_scalar(value)
        if self._changes.has_object(value):
            return "changes"
        if id(value) in self._described:
            return self._described[id(value)][0]
        if self._depth > _DEEPEST or (len(self._described) > _MOST_OBJECTS and not callable(value)):
            return self._is_final and bulk_digest(value)
        self._described[id(value)] = f"cycle to {self._depth}", value
        outer = self._depth, self._is_captured, self._is_frozen
        self._depth += 1
        try:
            described = digest(self._describe_object(value))
        except Exception:
            # An object may raise from any attribute, and must not keep the search from starting.
            described = library_name(type(value))
        self._depth, self._is_captured, self._is_frozen = outer
        self._described[id(value)] = described, value
        return described

    def _describe_object(self, value: Any) -> Any:
        kind = type(value)
        if callable(getattr(kind, "_fingerprint", None)):
            for name, item in value._fingerprint().items():
                self._add(name, self._describe(item))
            return "parts"
        if isinstance(value, os.PathLike) and self._is_final:
            found = name_digest(value)
            self._parts.append((f"the path {found and Path(value).name}", OPTIONAL + found))
        if isinstance(value, os.PathLike) or value is os.environ:
            return "path"
        if isinstance(value, np.generic):
            return repr(value.item())
        if is_data(value) or isinstance(value, bytes | bytearray):
            return self._is_final and self._describe(content(value))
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
        if is_dict(value):
            keys = list(value)
            if len(keys) < _MOST_OBJECTS:
                keys = sorted((key for key in keys if not self._changes.has_member(value, (key,))), key=_sort_key)
            return self._describe_all([(key, value[key]) for key in keys])
        if isinstance(value, list | tuple | set | frozenset):
            return self._describe_all(value if isinstance(value, list | tuple) else sorted(value, key=_sort_key))
        kind = type(value)
        has_stable_text = kind.__module__ in _MODULES_WITH_STABLE_TEXT or kind.__name__.lower().endswith("dtype")
        is_text = has_stable_text or isinstance(value, str | int | float) or kind in (date, timedelta)
        return str(value) if is_text else None

    def _describe_all(self, items: Sequence[Any]) -> Any:
        if len(items) > _MOST_ITEMS and (whole := not self._is_final or bulk_digest(items)):
            return whole, [self._describe(item) for item in items[:: len(items) // 50]]
        return [self._describe(item) for item in items]

    def _describe_attributes(self, value: Any) -> Any:
        kind: type = type(value)
        is_own = is_own_class(kind)
        if kind.__module__ == "builtins" and not is_own:
            return None
        if kind.__name__ == "FrozenEstimator" or self._is_frozen:
            # What such a model has learnt is a constant, and not the state of a training.
            self._is_frozen = True
            return self._describe(value.__getstate__())
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
        stored = {name for name in [*getattr(value, "__dict__", ()), *slots] if not name.startswith("__")}
        names = stored if isinstance(value, NAMESPACES) else set()
        if is_own:
            self._is_captured = True
            read, initialized = self._follow_methods(kind, value)
            is_plain = all(is_own_class(base) or base.__module__ in _PLAIN_BASES for base in kind.__mro__)
            # What the methods read is described there, and no more of it than they read.
            names = (stored if is_plain else stored & initialized) - read
        has_settings = any(base.__module__.startswith(_MODULES_WITH_SETTINGS) for base in kind.__mro__)
        if has_settings or hasattr(kind, "get_params") or not self._is_captured:
            names |= stored & {*setting_names(kind), "_modules", "kwargs"}
        elif not is_own and kind.__module__.partition(".")[0] not in sys.stdlib_module_names:
            names |= {name for name in stored & {*setting_names(kind)} if type(getattr(value, name)) in (int, float)}
        constants = sorted(name for name in names if not self._changes.has_member(value, name))
        return [(name, self._describe(getattr(value, name, None))) for name in constants]

    def _describe_module(self, module: ModuleType) -> str:
        if not is_own_module(module):
            return module.__name__
        self._import(module.__name__)
        return "module"

    def _import(self, name: str) -> None:
        if name not in self._followed and self._is_final:
            self._followed[name] = None
            with contextlib.suppress(ImportError, OSError, ValueError):
                self._parts += module_parts(name)

    def _describe_code(self, code: Any) -> int:
        self._is_captured, self._is_frozen = True, False
        number = self._code_count = self._code_count + 1
        name = code.__qualname__.rpartition("<locals>.")[2]
        self._add(name, self._read_class(code) if isinstance(code, type) else self._read_function(code))
        return number

    def _read_class(self, kind: type) -> Any:
        members = {name: value for name, value in vars(kind).items() if not name.startswith("_")} | own_methods(kind)
        if dataclasses.is_dataclass(kind):
            members |= {field.name: (field.default, field.default_factory) for field in dataclasses.fields(kind)}
        members |= getattr(kind, "_field_defaults", {})
        kept = sorted(name for name in members if not self._changes.has_member(kind, name))
        described = [self._describe(kind.__bases__), [(name, self._describe(members[name])) for name in kept]]
        self._follow_methods(kind, kind)
        return described

    def _read_function(self, function: FunctionType) -> Any:
        found = _outline(function)
        for name in found.imports:
            with contextlib.suppress(ImportError):
                self._import(importlib.util.resolve_name(name, function.__globals__.get("__package__")))
        named_code = []
        for name in found.outside:
            owner, value = look_up(function, name)
            if any(use.path == (name,) and use.action != "read" for use in found.uses if not use.aliased):
                self._changes.add_member(owner, name)
            # One odd object must not hide the function's own digest.
            with contextlib.suppress(Exception):
                is_constant = not self._changes.has_member(owner, name)
                named_code.append(self._follow(function, name, value if is_constant else MISSING))
        code, defaults = function.__code__, function.__defaults__ or ()
        positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
        for name, value in [*positional, *(function.__kwdefaults__ or {}).items()]:
            named_code.append(self._follow(function, name, value))
        if self._is_final:
            constants = {name: look_up(function, name)[1] for name in found.outside}
            for path in (file_named_by(expression, constants) for expression in found.loaded_paths):
                self._parts.append((f"the file {path and path.name}", OPTIONAL + (file_digest(path) if path else "")))
        if {"globals", "eval"} & {*found.outside}:
            # Any class or function of the module may be meant, but not the one that starts the search and sets limits.
            for name, value in sorted(function.__globals__.items()):
                is_helper = is_own_function(value) and not {"tune", "Tuner"} & {*value.__code__.co_names}
                if is_helper or (isinstance(value, type) and is_own_class(value)):
                    named_code.append((name, self._describe(value)))
        return found.digest, named_code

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
        if not isinstance(name, str) or name not in names or type(value) in SCALARS:
            return False
        if (id(callee), name, id(value)) not in self._followed:
            self._followed[id(callee), name, id(value)] = callee, value
            self._add(f"{name} in {callee.__name__}", self._follow(callee, name, value))
        return True

    def _follow(self, function: FunctionType, name: str, root: object) -> list[Any]:
        """Go through a function's uses of one name. Constants become parts; the code that it names is returned."""
        named_code: list[Any] = []
        was_captured, self._is_captured = self._is_captured, True
        is_being_built = function.__name__ in _CONSTRUCTORS and name == function.__code__.co_varnames[0]
        for use in dict.fromkeys(use for use in _outline(function).uses if use.path[0] == name):
            if not (self._is_final or (is_being_built and len(use.path) <= 2)):
                self._changes.note(use, root)
            if self._is_final and self._changes.has_object(root) and (settings := settings_read(function, use, root)):
                self._add(_spelled(use.path[:2]), self._describe(settings))
            value, rest = self._changes.resolve(root, use.path[1:])
            if use.callee and not rest and self._pass(self._callee(function, use, root), use.argument, value):
                continue
            if use.aliased:
                continue
            if value is MISSING or (use.action == "store" and not rest):
                named_code.append(use.path[1:])
            elif callable(value) or issubclass(type(value), ModuleType):
                named_code.append((self._describe(value), rest))
            else:
                self._add(_spelled(use.path[: len(use.path) - len(rest)]), self._describe(value), rest)
        self._is_captured = was_captured
        return named_code

    def _callee(self, function: FunctionType, use: Use, root: object) -> object:
        start = root if use.callee[0] == use.path[0] else look_up(function, use.callee[0])[1]
        callee, rest = self._changes.resolve(start, use.callee[1:])
        return None if rest else callee


def _describe_scalar(value: Any) -> Any:
    if type(value) is int:
        return hex(value)  # Python refuses to print a very long number in decimal.
    # A recent reading of the clock, as in `RUN_ID = time.time()`, differs in every run.
    return "clock" if type(value) is float and 0 <= time.time() - value < 1e7 and value % 1 else value


def _sort_key(value: object) -> str:
    """An order for keys and set members that is the same in every process."""
    has_stable_text = isinstance(value, (*SCALARS, tuple, enum.Enum, np.generic))
    return repr(value) if has_stable_text else getattr(value, "__name__", "")


def _spelled(path: tuple[Any, ...]) -> str:
    return str(path[0]) + "".join(f".{step}" if isinstance(step, str) else f"[{step[0]!r}]" for step in path[1:])


def _outline(function: FunctionType) -> Outline:
    return outline(function.__code__, function.__code__.co_filename)
