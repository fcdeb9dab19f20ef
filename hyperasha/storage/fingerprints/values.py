"""Describes a value by its content. Where the walk meets the user's code, `following.py` goes on.

Not all that a function captures is constant: it may count its calls, fill a cache or train a buffer in place. So the
walk is made twice. The first finds everything that the code changes, and the second leaves that out.
"""

import enum
import functools
import inspect
import os
import re
import sys
import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from hyperasha.storage.fingerprints import OPTIONAL
from hyperasha.storage.fingerprints.changes import Changes
from hyperasha.storage.fingerprints.data import bulk_digest, content, is_data
from hyperasha.storage.fingerprints.following import CodeWalk
from hyperasha.storage.fingerprints.inputs import name_digest
from hyperasha.storage.fingerprints.objects import (
    NAMESPACES,
    SCALARS,
    function_in,
    is_dict,
    is_own_class,
    is_own_function,
    library_name,
    setting_names,
)
from hyperasha.storage.fingerprints.syntax import digest

# A captured library object may be a lock, a logger or a connection, so only plain settings count.
# Objects from these modules are models, scorers and data sets, and all of their settings count.
_MODULES_WITH_SETTINGS = ("sklearn.", "torch.nn.", "torch.utils.data.", "torchvision.")
_MODULES_WITH_STABLE_TEXT = ("decimal", "fractions", "operator", "re")
# Base classes from these modules keep no state of their own in an instance.
_PLAIN_BASES = ("builtins", "abc", "typing", "pydantic.main")
_RECENT = 1e7  # seconds; a time since then is taken for a reading of the clock
# Past these bounds, only data is compared: following each object's code would take too long.
_MOST_ITEMS = 1000
_DEEPEST = 60
_MOST_OBJECTS = 20_000


def value_parts(value: object) -> list[tuple[str, str]]:
    """The name and digest of each part of a value, in the order in which they are reached."""
    changes = Changes()
    _Walk(changes, is_final=False).start(value)
    return _Walk(changes, is_final=True).start(value)


def texts_in(value: object) -> list[str]:
    """The strings and paths that a value holds, and those in the user's code that it reaches."""
    walk = _Walk(Changes(), is_final=False)
    walk.start(value)
    return list(walk.texts)


class _Walk(CodeWalk):
    def __init__(self, changes: Changes, is_final: bool) -> None:
        super().__init__(changes, is_final)
        # By id. Each entry holds its object, so that no other object can take over that id.
        self._described: dict[int, tuple[str, object]] = {}
        self._depth = 0

    def start(self, value: Any) -> list[tuple[str, str]]:
        is_named = type(value) is dict and all(type(key) is str for key in value)
        for name, item in sorted(value.items()) if is_named else [("value", value)]:
            self._add(name, name, self._describe(item))
        return self._parts

    def _describe(self, value: Any) -> Any:
        if type(value) in SCALARS and type(value) is not bytes:
            if type(value) is str:
                self.texts[value] = None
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
        if isinstance(value, os.PathLike):
            self.texts[os.fsdecode(value)] = None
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
        if isinstance(value, datetime):
            return "clock" if abs(time.time() - value.timestamp()) < _RECENT else value.isoformat()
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
            names |= {name for name in stored & {*setting_names(kind)} if _is_setting(getattr(value, name))}
        constants = sorted(name for name in names if not self._changes.has_member(value, name))
        return [(name, self._describe(getattr(value, name, None))) for name in constants]


def _describe_scalar(value: Any) -> Any:
    if type(value) is int:
        return hex(value)  # Python refuses to print a very long number in decimal.
    # A recent reading of the clock, as in `RUN_ID = time.time()`, differs in every run.
    return "clock" if type(value) is float and 0 <= time.time() - value < _RECENT and value % 1 else value


def _is_setting(value: object) -> bool:
    """A number or a plain word, as opposed to a path, an address or an id that differs in every run."""
    return type(value) in (bool, int, float) or (
        type(value) is str and bool(re.fullmatch(r"[A-Za-z_-]+\d{0,2}", value))
    )


def _sort_key(value: object) -> str:
    """An order for keys and set members that is the same in every process."""
    has_stable_text = isinstance(value, (*SCALARS, tuple, enum.Enum, np.generic))
    return repr(value) if has_stable_text else getattr(value, "__name__", "")
