import ast
from pathlib import Path

import pytest

import brackets

PURE = {
    *("abc", "bisect", "brackets", "collections", "dataclasses", "difflib", "enum", "fractions", "functools"),
    *("heapq", "itertools", "math", "msgspec", "numbers", "operator", "re", "statistics", "typing"),
}
SOURCES = sorted(Path(brackets.__file__).parent.rglob("*.py"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_core_reaches_no_clock_file_process_or_random_state_and_not_hyperasha(source):
    nodes = list(ast.walk(ast.parse(source.read_text())))
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module or "brackets" for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in imported} <= PURE
    assert not {node.id for node in nodes if isinstance(node, ast.Name)} & {"open", "print", "eval", "__import__"}
