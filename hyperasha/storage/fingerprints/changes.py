"""Keeps track of what the user's code changes as it runs, which is therefore no constant."""

import contextlib
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from hyperasha.storage.fingerprints.data import is_data
from hyperasha.storage.fingerprints.objects import MISSING, NAMESPACES, SCALARS, is_own_class, take_step
from hyperasha.storage.fingerprints.uses import NAMED_ITEM, Path, Use

_ARRAY_METHODS = {"fill", "put", "resize", "sort", "insert", "pop", "update"}
_CONTAINER_METHODS = _ARRAY_METHODS | {
    *("append", "extend", "remove", "clear", "reverse", "add", "discard", "setdefault", "popitem", "move_to_end"),
    *("subtract", "difference_update", "intersection_update", "set_params", "__setitem__"),
}
# Library functions that change their first argument.
_FUNCTIONS = {"shuffle", "heappush", "heappop", "heapreplace", "insort", "copyto", "setattr", "at"}

_first_seen: WeakKeyDictionary[FunctionType, dict[str, tuple[object, dict[str, object]]]] = WeakKeyDictionary()


def settings_read(function: FunctionType, use: Use, holder: Any) -> dict[str, object]:
    """What a use reads of a dict or namespace of defaults that the code overwrites, as `DEFAULTS.update(config)` does.

    Trials that run in this process change the holder, so it counts as it was when it was first seen.
    """
    if use.action != "read" or use.aliased or not (type(holder) is dict or isinstance(holder, NAMESPACES)):
        return {}
    known, name = _first_seen.setdefault(function, {}), use.path[0]
    if name not in known or known[name][0] is not holder:
        items = holder.items() if type(holder) is dict else vars(holder).items()
        known[name] = holder, {key: value for key, value in items if str(key).isidentifier() and type(value) in SCALARS}
    reads_all = use.path[1:] in (("get",), ("items",), ("copy",)) or (type(holder) is dict and not use.path[1:])
    return {key: value for key, value in known[name][1].items() if reads_all or use.path[1:2] in ((key,), ((key,),))}


class Changes:
    """The objects that change as a whole, and the single attributes, items and variables that do."""

    def __init__(self) -> None:
        # Each entry holds its object, so that no other object can take over its id.
        self._objects: dict[int, object] = {}
        self._members: dict[tuple[int, object], object] = {}

    def has_object(self, value: object) -> bool:
        """Whether the code changes this object in place."""
        return id(value) in self._objects

    def has_member(self, owner: object, step: object) -> bool:
        """Whether the code assigns to this attribute, item or variable."""
        return (id(owner), step) in self._members or (id(type(owner)), step) in self._members

    def add_member(self, owner: object, step: object) -> None:
        """Note that the code assigns to this attribute, item or variable."""
        self._members[id(owner), step] = owner

    def resolve(self, value: Any, steps: Path) -> tuple[Any, Path]:
        """Take as many steps as is possible without running code, and give the value reached and the steps left.

        The value is `MISSING` if the steps lead through something that changes, or that doesn't exist yet.
        """
        for index, step in enumerate(steps):
            if value is MISSING or self.has_object(value) or self.has_member(value, step):
                return MISSING, ()
            following = MISSING
            with contextlib.suppress(Exception):
                following = take_step(value, step)
            if following is MISSING:
                is_own = issubclass(type(value), type) and is_own_class(value)
                return (MISSING, ()) if is_own and not hasattr(value, str(step)) else (value, steps[index:])
            value = following
        return value, ()

    def note(self, use: Use, root: object) -> None:
        """Note what one use changes. `root` is the value of the name that it starts with."""
        value, rest = self.resolve(root, use.path[1:])
        # After `batch = X[rows]`, the batch is a copy. After `n = counts["a"]`, `n += 1` changes only `n`.
        if use.after_copy or (is_data(value) and rest[:1] == (NAMED_ITEM,)):
            return
        if use.action != "read" and use.path[1:] and not (use.aliased and use.action == "augment" and not rest):
            owner, steps_left = self.resolve(root, use.path[1:-1])
            step = use.path[-1]
            is_one_member = isinstance(owner, dict) if isinstance(step, tuple) else isinstance(step, str)
            if is_one_member and not steps_left and not is_data(owner):
                self.add_member(owner, step)
            else:
                self._add_object(owner)
        is_changed_argument = use.argument == "out" or (use.argument == 0 and _FUNCTIONS.intersection(use.callee[-1:]))
        if use.action == "augment" or is_changed_argument or any(_changes_in_place(value, step) for step in rest):
            self._add_object(value)

    def _add_object(self, value: object) -> None:
        if not issubclass(type(value), (*SCALARS, tuple, frozenset, ModuleType, type)):
            self._objects[id(value)] = value


def _changes_in_place(value: object, method: object) -> bool:
    if is_data(value):
        # A tensor's in-place methods end in an underscore.
        return method in _ARRAY_METHODS or str(method).endswith("_")
    return method in _CONTAINER_METHODS
