"""Looks into live objects without running their code, and tells the user's own from those of libraries."""

import argparse
import builtins
import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from hyperasha.storage.fingerprints.files import is_own

MISSING = object()
SCALARS = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
NAMESPACES = (argparse.Namespace, SimpleNamespace)


def is_dict(value: object) -> bool:
    """Whether a value is a mapping held in memory. Others may read from a disk or a network."""
    modules = ("builtins", "collections", "omegaconf.")
    return isinstance(value, dict) or (isinstance(value, Mapping) and type(value).__module__.startswith(modules))


def take_step(value: Any, step: Any) -> Any:
    """An attribute or item that is simply stored, or one of the user's methods. `MISSING` for any other."""
    # A subclass of dict, such as a Bunch, may offer its items as attributes.
    if is_dict(value) and (isinstance(step, tuple) or (type(value) is not dict and step in value)):
        key = step[0] if isinstance(step, tuple) else step
        return value.get(key, MISSING)
    if not isinstance(step, str):
        return MISSING
    if isinstance(value, ModuleType):
        return vars(value).get(step, MISSING) if is_own_module(value) else MISSING
    kind = value if isinstance(value, type) else type(value)
    if not (isinstance(value, NAMESPACES) or is_own_function(value) or is_own_class(kind)):
        return MISSING
    member = inspect.getattr_static(kind, step, None)
    # A cached property is known by its code, whether or not it has stored its result yet.
    found = member if isinstance(member, functools.cached_property) else inspect.getattr_static(value, step, MISSING)
    if isinstance(found, MemberDescriptorType) or type(found).__name__ == "_tuplegetter":
        return getattr(value, step, MISSING)
    if isinstance(found, staticmethod):
        return found.__func__
    if found is member and _is_method(member):
        return MethodType(function_in(member), value) if is_own_function(function_in(member)) else MISSING
    return found


def _is_method(member: object) -> bool:
    kinds = (FunctionType, property, functools.cached_property, classmethod, staticmethod)
    return isinstance(member, kinds) or hasattr(type(member), "cache_info")


def function_in(member: Any) -> Any:
    """The function in a property, a static method, a class method or a library's decorator."""
    for name in ("fget", "func", "__func__"):
        member = getattr(member, name, member)
    return inspect.unwrap(member, stop=is_own_function)


def own_methods(kind: type) -> dict[str, Any]:
    """The methods written in a class's body. Those that Python generates differ between its versions."""
    return {
        name: member
        for name, member in vars(kind).items()
        if _is_method(member) and is_own_function(function_in(member)) and "__annotate" not in name
        if not name.startswith("__") or _written_in(kind, inspect.unwrap(function_in(member)))
    }


def _written_in(kind: type, function: FunctionType) -> bool:
    return f"{kind.__name__}." in function.__code__.co_qualname


def look_up(function: FunctionType, name: str) -> tuple[object, object]:
    """What holds a name that a function takes from outside, and the name's value."""
    if name in function.__code__.co_freevars and function.__closure__:
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        with contextlib.suppress(ValueError):
            return cell, cell.cell_contents
        return cell, MISSING
    return function.__globals__, function.__globals__.get(name, getattr(builtins, name, MISSING))


def is_own_function(value: object) -> bool:
    """Whether a value is a function that the user wrote."""
    return isinstance(value, FunctionType) and is_own(value.__code__.co_filename)


def is_own_module(module: ModuleType) -> bool:
    """Whether the user wrote a module. One without a file is a notebook's, unless it is built in."""
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    if place:
        return is_own(place)
    return vars(module).get("__spec__") is None and module.__name__ not in sys.stdlib_module_names


@functools.lru_cache(maxsize=1024)
def is_own_class(kind: type) -> bool:
    """Whether the user wrote a class."""
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or module is None or is_own_module(module) or bool(own_methods(kind))


def setting_names(kind: Any) -> Iterator[str]:
    """Where an object may keep the arguments of its constructors."""
    for base in kind.__mro__:
        if isinstance(constructor := inspect.unwrap(base.__init__), FunctionType):
            for name in inspect.signature(constructor).parameters:
                yield from (name, f"_{name}")


def library_name(value: Any) -> str:
    """The package and the name. The module between them is often private, and moves between versions."""
    package = str(getattr(value, "__module__", "")).partition(".")[0].lstrip("_")
    return f"{package}.{getattr(value, '__qualname__', None) or value.__name__}"
