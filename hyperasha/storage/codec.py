"""Configuration values as JSON and back, with their exact types and without storing any code."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Opaque:
    """Stands in a loaded configuration for an object, such as a class, that only the space can supply."""

    name: str
    index: int | None

    def __repr__(self) -> str:
        return self.name


class Codec:
    """Encodes values. An object that JSON can't hold is stored as its name and its place among `values`."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._objects: list[Any] = []
        self._indices: dict[int, int] = {}
        self.add(list(values))
        #: How many of its first objects it gives back whatever their names, since the caller compares their content.
        self.renamable = 0
        self.space_objects = 0  # the most that can be

    def add(self, value: Any) -> None:
        """Hold the objects in a further value too."""
        self._collecting = True
        self.encode(value)
        self._collecting = False

    @property
    def object_count(self) -> int:
        """How many objects that JSON can't hold are among its values."""
        return len(self._objects)

    def encode(self, value: Any) -> Any:
        """A value as plain JSON data."""
        if isinstance(value, np.generic):
            value = value.item()
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"$float": repr(value)}
        if kind is str and valid_unicode(value) != value:
            return {"$str": json.dumps(value)}
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"$tuple": [self.encode(item) for item in value]}
        if kind is dict and all(type(k) is str and not k.startswith("$") and valid_unicode(k) == k for k in value):
            return {key: self.encode(item) for key, item in value.items()}
        if kind is dict:
            return {"$dict": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, PurePath):
            return {"$path": self.encode(str(value))}
        if isinstance(value, Opaque):
            return {"$object": value.name, "index": value.index}
        if self._collecting and id(value) not in self._indices:
            self._indices[id(value)] = len(self._objects)
            self._objects.append(value)
        return {"$object": name_of(value), "index": self._indices.get(id(value))}

    def decode(self, data: Any) -> Any:
        """The value that `encode` was given, with an `Opaque` for each object that this codec doesn't hold."""
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        match data if next(iter(data), "").startswith("$") else None:
            case {"$float": text}:
                return float(text)
            case {"$str": text}:
                return str(json.loads(text))
            case {"$tuple": items}:
                return tuple(self.decode(items))
            case {"$dict": pairs}:
                return dict(self.decode(pairs))
            case {"$path": text}:
                return Path(self.decode(text))
            case {"$object": name, "index": index}:
                known = index is not None and index < len(self._objects)
                if known and (index < self.renamable or name_of(self._objects[index]) == name):
                    return self._objects[index]
                return Opaque(name, index)
        return {key: self.decode(item) if type(item) in (list, dict) else item for key, item in data.items()}


def valid_unicode(text: str) -> str:
    """Text with its lone surrogates, which stand for undecodable bytes, spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def name_of(value: Any) -> str:
    """A name for an object that stays the same from one process to the next."""
    if isinstance(name := getattr(value, "__name__", None), str):
        return valid_unicode(name)
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(name_of, value)))[:200] + "}"
    return valid_unicode(" ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())[:200])


def detached(value: Any) -> Any:
    """A copy of nested lists and dicts, so that a caller who changes it changes no other. Objects are shared."""
    if type(value) is dict:
        return {key: detached(item) if type(item) in (list, dict) else item for key, item in value.items()}
    return [detached(item) for item in value] if type(value) is list else value


def holds_opaque(value: Any) -> bool:
    """Whether a decoded value lacks an object."""
    if isinstance(value, dict):
        return any(map(holds_opaque, value.items()))
    return any(map(holds_opaque, value)) if isinstance(value, list | tuple) else isinstance(value, Opaque)
