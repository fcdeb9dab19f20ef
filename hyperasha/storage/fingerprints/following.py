"""Follows the user's functions, classes and modules to the constants and the further code that they use."""

import contextlib
import dataclasses
import importlib.util
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from hyperasha.storage.fingerprints.changes import Changes, settings_read
from hyperasha.storage.fingerprints.files import module_parts
from hyperasha.storage.fingerprints.functions import Outline, outline
from hyperasha.storage.fingerprints.objects import (
    MISSING,
    SCALARS,
    function_in,
    is_own_class,
    is_own_function,
    is_own_module,
    look_up,
    own_methods,
)
from hyperasha.storage.fingerprints.syntax import digest, literals
from hyperasha.storage.fingerprints.uses import Use

_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__setstate__")
_PARTS_PER_NAME = 8


class CodeWalk(ABC):
    """The half of the walk that reads code. It hands each value that it finds to the other half, in `values.py`."""

    def __init__(self, changes: Changes, is_final: bool) -> None:
        self._changes = changes
        self._is_final = is_final  # the first walk spares itself the reading of arrays and files
        self._parts: list[tuple[str, str]] = []
        self._places: dict[str, list[int]] = {}
        self._followed: dict[object, object] = {}  # an entry holds the objects whose ids are in its key
        self.texts: dict[str, None] = {}  # all strings and paths on the way, any of which may name a file
        self._code_count = 0
        self._is_captured = False  # whether the value in hand was reached through the user's code
        self._is_frozen = False  # whether it is inside a scikit-learn FrozenEstimator

    @abstractmethod
    def _describe(self, value: Any) -> Any:
        """Plain data that stands for a value. The user's code becomes a number, and parts of its own."""

    def _add(self, name: str, *content: object) -> None:
        """Add a part. A list of many instances repeats the same names, and the later ones share one part."""
        places = self._places.setdefault(name, [])
        if len(places) < _PARTS_PER_NAME:
            places.append(len(self._parts))
            self._parts.append((name, digest(*content)))
        else:
            self._parts[places[-1]] = name, digest(self._parts[places[-1]][1], *content)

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
        named_code: list[Any] = []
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
        self.texts |= dict.fromkeys([os.path.dirname(code.co_filename), *literals(code)])
        if {"globals", "eval"} & {*found.outside}:
            named_code += [(name, self._describe(value)) for name, value in _helpers_beside(function)]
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


def _helpers_beside(function: FunctionType) -> Iterator[tuple[str, object]]:
    """What `globals()` or `eval` may reach: the module's code, except that which starts the search and sets limits."""
    for name, value in sorted(function.__globals__.items()):
        is_helper = is_own_function(value) and not {"tune", "Tuner"} & {*value.__code__.co_names}
        if is_helper or (isinstance(value, type) and is_own_class(value)):
            yield name, value


def _spelled(path: tuple[Any, ...]) -> str:
    return str(path[0]) + "".join(f".{step}" if isinstance(step, str) else f"[{step[0]!r}]" for step in path[1:])


def _outline(function: FunctionType) -> Outline:
    return outline(function.__code__, function.__code__.co_filename)
