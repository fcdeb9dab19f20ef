"""The files and folders that the user's code takes its data from.

A path may as well be an output, which doesn't exist in the first call and does in the next. So a path counts only
between two calls at whose start it held something.
"""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from hyperasha.storage.fingerprints.syntax import digest

_LOADER = re.compile(r"read_(?!text|bytes)\w+|load(txt|mat|_npz)?|genfromtxt|fromfile")
_WRITER = re.compile(r"save\w*|dump|to_\w+|tofile|write\w*")
_PATH_MAKERS = ("join", "Path", "str", "expanduser")


def loaded_paths(body: list[ast.stmt]) -> Iterator[CodeType]:
    """Expressions for the paths that a function gives to a loader such as `read_csv`, and to no writer."""
    calls = [node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call)]
    written = {ast.dump(argument) for call in calls if _WRITER.fullmatch(_name(call)) for argument in call.args}
    for path in (call.args[0] for call in calls if call.args and _LOADER.fullmatch(_name(call))):
        is_plain = all(_name(node) in _PATH_MAKERS for node in ast.walk(path) if isinstance(node, ast.Call))
        if is_plain and ast.dump(path) not in written:
            yield compile(ast.Expression(path), "", "eval")


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def file_named_by(expression: CodeType, constants: dict[str, Any]) -> Path | None:
    """The file that an expression names, if it exists and the expression takes nothing but these constants."""
    with contextlib.suppress(Exception):
        path = Path(eval(expression, {"__builtins__": {}, **constants}))
        return path if path.is_file() else None
    return None


def name_digest(path: os.PathLike[str]) -> str:
    """A digest of a path's last name, which moving the project leaves as it is. Empty if the path holds nothing."""
    place = Path(path).absolute()
    is_project = any(Path(folder).absolute().is_relative_to(place) for folder in ("", *sys.path[:1]))
    with contextlib.suppress(OSError):
        if not is_project and (any(place.iterdir()) if place.is_dir() else place.stat().st_size):
            return digest(place.name)
    return ""
