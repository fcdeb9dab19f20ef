"""What the top of the user's script has set up, carried to workers.

A worker never runs the script, which is why a script needs no ``__main__`` guard. The objective brings along
what it refers to. This file finds what it relies on without referring to it.
"""

import ast
import contextlib
import importlib
import linecache
import multiprocessing
import pickle
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle

from hyperasha.execution.pool import Fault

_GYM_MODULES = ("gymnasium.envs.registration", "gym.envs.registration")

_NOT_REGISTERED = re.compile(r"(Name|Namespace|Version)NotFound|\bregist(ry|ered)\b|Unknown model")
_NOT_REGISTERED_ADVICE = (
    "Worker processes do not run the top of your script or notebook. If that is where this name is registered, "
    "register it inside the objective, or in a module that the objective imports."
)


class Setup(NamedTuple):
    """What a worker and its children need to know about the script."""

    imports: list[str]  # to repeat before the objective is loaded
    start_method: str | None  # if the script chose one
    has_environments: bool
    objective_modules: Sequence[str] = ()  # those that the objective refers to

    def apply(self) -> None:
        """Repeat the imports. A cluster's machines may lack a module that only the driver needs."""
        for name in self.imports:
            with contextlib.suppress(Exception):
                importlib.import_module(name)


class Environment(NamedTuple):
    """An entry of a Gym registry."""

    registry: str
    spec: Any  # already pickled, unless it refers to the script, whose globals it must share with the objective
    named_class: Any  # the script's class that an entry point such as "__main__:Maze" names


def capture() -> tuple[Setup, list[Environment]]:
    """Look at the script, in the driver."""
    imports, environments = list(_unused_imports()), []
    for registry in filter(sys.modules.__contains__, _GYM_MODULES):
        specs = getattr(sys.modules[registry], "registry", None)
        for spec in specs.values() if isinstance(specs, dict) else ():
            module, _, name = str(spec.entry_point).partition(":")
            # A package such as ale_py registers its own environments, and would warn if ours were there first.
            if (package := module.partition(".")[0]) in sys.modules:
                imports.append(package)
            with contextlib.suppress(Exception):  # one that can't travel harms only an objective that uses it
                pickled = cloudpickle.dumps(spec)
                named_class = getattr(sys.modules["__main__"], name) if module == "__main__" else None
                cloudpickle.dumps(named_class)
                environments.append(Environment(registry, spec if b"__main__" in pickled else pickled, named_class))
    # Leave the default unset, so that the objective may still choose.
    method = multiprocessing.get_start_method(allow_none=True)
    chosen = method if method in multiprocessing.get_all_start_methods()[1:] else None
    return Setup(list(dict.fromkeys(imports)), chosen, bool(environments)), environments


def _unused_imports() -> Iterator[str]:
    """The modules that the script imports and never mentions again: they are there for what importing does."""
    try:
        tree = ast.parse("".join(linecache.getlines(getattr(sys.modules["__main__"], "__file__", None) or "")))
    except (SyntaxError, ValueError):  # edited since it was started
        return
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name.partition(".")[0]) not in mentioned and alias.name != "*":
                    parent = getattr(node, "module", None)
                    names = [parent, f"{parent}.{alias.name}"] if parent else [alias.name]
                    yield from filter(sys.modules.__contains__, names)


def register(environments: list[Environment]) -> None:
    """Put the driver's Gym environments into this process's registries."""
    for registry, spec, _ in environments:
        with contextlib.suppress(Exception):  # a module that this machine lacks
            loaded = pickle.loads(spec) if isinstance(spec, bytes) else spec
            importlib.import_module(registry).registry[loaded.id] = loaded


def with_advice(fault: Fault) -> Fault:
    """Name the likely cause when a lookup fails in a registry that we don't carry."""
    if not _NOT_REGISTERED.search(fault.message):
        return fault
    return fault._replace(traceback=f"{fault.traceback.rstrip()}\n{_NOT_REGISTERED_ADVICE}\n")
