"""Finds where a function's source uses each name, and what it does with the value there."""

import ast
from dataclasses import dataclass, replace
from typing import Any, Literal

# A name and the steps from it. `a.b["c"][i]` is ("a", "b", ("c",), ...).
Path = tuple[Any, ...]
# The step to an item that is first given a name of its own, as in `batch = X[rows]`.
NAMED_ITEM = None
Action = Literal["read", "store", "augment"]

_CLOCKS = {"time", "perf_counter", "monotonic", "time_ns"}
_MOST_USES = 2000  # names that stand for each other could otherwise multiply without bound


@dataclass(frozen=True)
class Use:
    """One place where a function uses a value. "augment" is `+=` and its like."""

    path: Path
    action: Action = "read"
    # If the value is an argument of a call: what is called, and the argument's position or keyword.
    callee: Path = ()
    argument: int | str = 0
    # A use under a second name, after `w = self.weights`, counts only if it changes the value.
    aliased: bool = False
    # After `X = X.copy()`, changes to `X` no longer reach the argument of that name.
    after_copy: bool = False


class UseFinder(ast.NodeVisitor):
    """Reads a function's body. `class_name` is that of the class around it, which private names get as a prefix."""

    def __init__(self, body: list[ast.stmt], class_name: str) -> None:
        self.uses: list[Use] = []
        self.paths: dict[ast.AST, Path] = {}
        self.imports: list[str] = []
        self._class_name = class_name
        self._aliases: list[tuple[str, Path]] = []
        self._copied: set[str] = set()
        for statement in body:
            self.visit(statement)
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() | ast.BinOp() | ast.Dict()):
                    self._copied.add(name)
        for name, path in reversed(self._aliases):
            self.uses += [
                replace(use, path=path + use.path[1:], aliased=True)
                for use in self.uses[:_MOST_USES]
                if use.path[0] == name and (use.action != "store" or use.path[1:])
            ]

    def visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name(ctx=context) | ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
                self._use(node, "read" if isinstance(context, ast.Load) else "store")
            case ast.AugAssign(target=target, value=value):
                self._use(target, "augment")
                self.visit(value)
            case ast.Call():
                self._call(node)
            case ast.If(test=test, body=[ast.Raise(exc=error)], orelse=[]) if self._name(error) == "KeyboardInterrupt":
                # A switch that stands in for Ctrl-C changes no score, and is turned off in order to resume.
                self._visit_as_varying(test)
            case (
                ast.BinOp(left=ast.Call() as clock, op=ast.Sub(), right=moment)
                | ast.Compare(left=ast.Call() as clock, comparators=[moment])
            ) if self._name(clock) in _CLOCKS:
                # What is compared with the clock, as in `time.time() - START`, differs in every run.
                self.visit(clock)
                self._visit_as_varying(moment)
            case ast.Import(names=names):
                self.imports += [alias.name for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                self.imports += ["." * level + ".".join(filter(None, (module, alias.name))) for alias in names]
            case _:
                if isinstance(node, ast.Assign):
                    self._alias(node.targets[0], node.value)
                elif isinstance(node, ast.For | ast.comprehension):
                    self._alias(node.target, node.iter, NAMED_ITEM)
                self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> None:
        # Python 3.14 no longer evaluates annotations, so they are left out on every version.
        annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
        for child in ast.iter_child_nodes(node):
            if child not in annotations:
                self.visit(child)

    def _visit_as_varying(self, node: ast.AST) -> None:
        first = len(self.uses)
        self.visit(node)
        self.uses += [Use(use.path, "store") for use in self.uses[first:] if not use.callee]

    def _call(self, call: ast.Call) -> None:
        self.visit(call.func)
        callee = self._path(call.func) or ("",)
        has_positions = not any(isinstance(value, ast.Starred) for value in call.args)
        for position, value in enumerate(call.args):
            self._use(value, "read", callee, position if has_positions else "*")
        for keyword in call.keywords:
            self._use(keyword.value, "read", callee, keyword.arg or "**")

    def _use(self, node: ast.AST, action: Action, callee: Path = (), argument: int | str = 0) -> None:
        if path := self._path(node):
            self.uses.append(Use(path, action, callee, argument, after_copy=path[0] in self._copied))
            while isinstance(node, ast.Attribute | ast.Subscript):
                self.paths[node] = self._path(node)
                if isinstance(node, ast.Subscript):
                    self.visit(node.slice)
                node = node.value
            self.paths[node] = path[:1]
        elif isinstance(node, ast.Attribute | ast.Subscript):
            self.generic_visit(node)
        else:
            self.visit(node)

    def _alias(self, target: ast.expr, value: ast.expr, *steps: Any) -> None:
        """Note the names that an assignment or a loop makes stand for other values."""
        match target, value:
            case (ast.Tuple(elts=targets), ast.Tuple(elts=values) | ast.Call(func=ast.Name(id="zip"), args=values)):
                for pair in zip(targets, values, strict=False):
                    self._alias(*pair, *steps)
            case (ast.Tuple(elts=[_, item]), ast.Call(func=ast.Name(id="enumerate"), args=[items, *_])):
                self._alias(item, items, *steps)
            case (_, ast.Call(func=ast.Attribute(attr="values" | "items" | "get", value=items))):
                self._alias(target, items, NAMED_ITEM)
            case (ast.Tuple(elts=targets), _):
                for item in targets:
                    self._alias(item, value, NAMED_ITEM)
            case (ast.Name(id=name), _) if path := self._path(value):
                self._aliases.append((name, (*(NAMED_ITEM if step is ... else step for step in path), *steps)))

    def _name(self, node: ast.AST | None) -> object:
        """The last word of what an expression names or calls."""
        path = self._path(node.func if isinstance(node, ast.Call) else node)
        return path[-1] if path else None

    def _path(self, node: ast.AST | None) -> Path:
        """The path of an expression such as `a.b[0]`. Empty for any other expression."""
        match node:
            case ast.Name(id=name):
                return (name,)
            case ast.Attribute(value=owner, attr=name) if path := self._path(owner):
                is_private = self._class_name and name.startswith("__") and not name.endswith("__")
                return (*path, f"_{self._class_name.lstrip('_')}{name}" if is_private else name)
            case ast.Subscript(value=owner, slice=key) if path := self._path(owner):
                return (*path, (key.value,) if isinstance(key, ast.Constant) else ...)
        return ()
