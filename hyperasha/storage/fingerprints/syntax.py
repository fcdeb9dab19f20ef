"""Digests of syntax trees that comments, docstrings, formatting and the Python version don't disturb."""

import ast
import hashlib
import warnings
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores", "type_params", "annotation", "returns", "simple"}


def digest(*content: object) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:12]


def parse(source: str | bytes) -> ast.Module | None:
    """The syntax tree of `source`, or None if it isn't valid Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def plain(node: Any, replaced: Mapping[ast.AST, object]) -> Any:
    """A tree as nested lists, with a stand-in in place of each node in `replaced`.

    `ast.dump` won't do: newer versions of Python add fields, and leave out empty ones.
    """
    if isinstance(node, list):
        return [plain(item, replaced) for item in node if not _does_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    if node in replaced:
        return replaced[node]
    if isinstance(node, ast.JoinedStr):
        # Versions differ in whether an f-string holds empty pieces of text.
        return ["f", *(plain(piece, replaced) for piece in node.values if getattr(piece, "value", None) != "")]
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS]
    return [type(node).__name__, *((name, plain(value, replaced)) for name, value in fields if value not in (None, []))]


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def literals(constant: object) -> Iterator[str]:
    """The strings that are written out in compiled code."""
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for item in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from literals(item)
