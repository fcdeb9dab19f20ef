"""Digests of files, and which files are the user's own."""

import ast
import functools
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from hyperasha.storage.fingerprints import SHELL_SUFFIXES
from hyperasha.storage.fingerprints.syntax import digest, parse, plain

_ROOT = Path(__file__).parents[3]
_NOT_OWN = (
    "<frozen ",
    *(f"{path}{os.sep}" for path in (Path(os.__file__).parent, _ROOT / "hyperasha", _ROOT / "brackets")),
)


def is_own(filename: str) -> bool:
    """Whether a file belongs to the user, and not to Python, an installed library or hyperasha."""
    if filename.startswith(_NOT_OWN) or "site-packages" in filename or "dist-packages" in filename:
        return False
    return not any(filename.startswith(_installed_in(folder)) for folder in sys.path if isinstance(folder, str))


@functools.cache
def _installed_in(folder: str) -> tuple[str, ...]:
    """The packages and modules that an installer put into a folder on the path, as `pip install --target` does."""
    records = Path(folder).glob("*.dist-info/RECORD") if "site-packages" not in folder else ()
    lines = (line for record in records for line in record.read_text(errors="replace").splitlines())
    return tuple({os.path.join(folder, re.split(r"(?<=/)|,", line)[0]) for line in lines if line})


def file_parts(path: Path, root: Path | None = None) -> Iterator[tuple[str, str]]:
    """The name and digest of a file, and of each module under `root` (by default, beside it) that it imports."""
    paths = [path.resolve()]
    root = root or paths[0].parent
    for path in paths:
        content = path.read_bytes().replace(b"\r\n", b"\n")
        first_line = content.partition(b"\n")[0]
        interpreter = first_line if first_line.startswith(b"#!") else b""
        tree = parse(content) if path.suffix == ".py" or b"python" in interpreter else None
        if tree:
            imported = {file for node in ast.walk(tree) for file in _imported_files(node, path, root)}
            paths += sorted(imported.difference(paths))
            yield path.name, digest(plain(tree, {}))
        elif path.suffix in SHELL_SUFFIXES or any(word.endswith(b"sh") for word in interpreter.split()):
            lines = [line for line in content.split(b"\n") if line.strip() and not line.lstrip().startswith(b"#")]
            yield path.name, digest(interpreter, lines)
        else:
            yield path.name, hashlib.sha256(content).hexdigest()[:12]


def module_parts(name: str) -> Iterator[tuple[str, str]]:
    """The parts of one of the user's modules, or of the module that holds `name`. Nothing is imported."""
    spec = importlib.util.find_spec(name.partition(".")[0])
    places = [*(spec.submodule_search_locations or []), spec.origin] if spec else []
    if places and places[0] and os.path.isabs(places[0]) and is_own(places[0] + os.sep):
        root = Path(places[0]).parent
        for path in _module_files(root, name):
            yield from file_parts(path, root)


def _imported_files(node: ast.AST, importer: Path, root: Path) -> Iterator[Path]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield from _module_files(root, alias.name)
    elif isinstance(node, ast.ImportFrom):
        folder = importer.parents[node.level - 1] if node.level else root
        for alias in node.names:
            yield from _module_files(folder, f"{node.module or ''}.{alias.name}")


def _module_files(folder: Path, name: str) -> Iterator[Path]:
    """The files that importing the dotted `name` from `folder` would run."""
    for word in filter(None, name.split(".")):
        folder /= word
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_suffix(".py")))
