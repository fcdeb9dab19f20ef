"""Reads one function: a digest of its own code, and how it uses the names that it gets from outside."""

import __future__

import ast
import dis
import functools
import itertools
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any, Literal

from hyperasha.storage.fingerprints.syntax import digest, parse, plain

# A name and the steps from it. `a.b["c"][i]` is ("a", "b", ("c",), ...).
Path = tuple[Any, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# The step to an item that is first given a name of its own, as in `batch = X[rows]`. It may be a copy.
NAMED_ITEM = None

# Instructions that depend on the layout of the source, or on what surrounds the function.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
_STEPS = ("_ATTR", "_METHOD", "_SUBSCR", "_SLICE")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


@dataclass(frozen=True)
class Use:
    """One place where a function uses a value. `augment` is `+=` and its like."""

    path: Path
    action: Literal["read", "store", "augment"] = "read"
    # If the value is an argument of a call: what is called, and the argument's position or keyword.
    callee: Path = ()
    argument: int | str = 0
    # A use under a second name, after `w = self.weights`, counts only if it changes the value.
    aliased: bool = False
    rebound: bool = False


@dataclass(frozen=True)
class Outline:
    """A function's digest, in which outside names are only numbers, and what it takes from outside."""

    digest: str
    uses: list[Use]
    outside: list[str]
    imports: list[str]


@functools.lru_cache(maxsize=4096)
def outline(code: CodeType, filename: str) -> Outline:
    """Read a function from its source. Without the source that it was compiled from, read its bytecode."""
    instructions = _instructions(code)
    named = [i.argval for i in instructions if i.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    outside = {*named, *code.co_freevars}
    for node in _candidates(code, filename):
        if _compiles_to(node, code, instructions):
            return _from_source(node, outside)
    return _from_bytecode(instructions, outside)


def _candidates(code: CodeType, filename: str) -> Iterator[Function]:
    """The definitions that may be this function's. Its own lines are tried first, as a whole file is slow to parse."""
    linecache.checkcache(filename)
    lines = linecache.getlines(filename)
    last = max((end or 0 for _, end, _, _ in code.co_positions()), default=0)
    own_lines = "".join(lines[code.co_firstlineno - 1 : last])
    for source in (f"if 1:\n{own_lines}" if own_lines[:1].isspace() else own_lines, "".join(lines)):
        for node in ast.walk(parse(source) or ast.Pass()):
            if isinstance(node, Function) and getattr(node, "name", "<lambda>") == code.co_name:
                yield node


def _compiles_to(node: Function, code: CodeType, instructions: list[dis.Instruction]) -> bool:
    """Whether a definition is the code that runs. The file may have been edited, or hold many lambdas on a line."""
    # The enclosing function supplies the closure, and the enclosing class mangles private names.
    scopes = code.co_qualname.split(".")
    classes = [name for name, inner in itertools.pairwise(scopes) if "<" not in name and inner != "<locals>"]
    free = ", ".join(name for name in code.co_freevars if name != code.co_name)
    declared = "pass" if code.co_name in (*code.co_freevars, "<lambda>") else f"global {code.co_name}"
    module: Any = ast.parse(f"{f'class {classes[-1]}' if classes else 'if 1'}:\n def _enclosure({free}): {declared}")
    module.body[0].body[0].body.append(
        ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, "", "exec", code.co_flags & __future__.annotations.compiler_flag, True)
    except SyntaxError:
        return False
    # The function is the last code in its enclosure: lambdas among its defaults come before it.
    enclosure = next(inner for inner in _nested(compiled) if inner.co_name == "_enclosure")
    twin = [inner for inner in enclosure.co_consts if isinstance(inner, CodeType)][-1]
    return _operations(_instructions(twin)) == _operations(instructions)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [i for inner in _nested(code) for i in dis.get_instructions(inner) if i.opname not in _INCIDENTAL]


def _operations(instructions: list[dis.Instruction]) -> list[tuple[str, Any]]:
    """Instructions without what depends on their place. A jump is measured in instructions, not in bytes."""
    found = []
    for index, instruction in enumerate(instructions):
        value = instruction.argval
        if instruction.opcode in _JUMPS:
            value = _jump_length(instructions, index)
        elif isinstance(value, CodeType):
            value = value.co_varnames
        elif isinstance(value, frozenset):
            value = sorted(map(repr, value))
        elif isinstance(value, str) and "<locals>" in value:
            value = value.rpartition(".")[2]
        found.append((instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), repr(value)))
    return found


def _jump_length(instructions: list[dis.Instruction], start: int) -> int:
    target, end = instructions[start].argval, start
    while instructions[end].offset > target:
        end -= 1
    while instructions[end].offset < target:
        end += 1
    return end - start


def _from_source(function: Function, outside: set[str]) -> Outline:
    body = function.body if isinstance(function.body, list) else [ast.Return(function.body)]
    reader = _Reader()
    for statement in body:
        reader.visit(statement)
    uses = reader.all_uses()
    names = [name for name in dict.fromkeys(use.path[0] for use in uses) if name in outside]
    # `helpers.train` becomes a number too, so that renaming `train` changes nothing. Its value is digested later.
    paths = {node: path for node, path in reader.paths.items() if path[0] in outside and ... not in path}
    numbers = {path: number for number, path in enumerate(dict.fromkeys(paths.values()))}
    # Defaults and decorators are left out here, since the function's object holds their values.
    defaults: dict[ast.AST, int] = dict.fromkeys(
        filter(None, [*function.args.defaults, *function.args.kw_defaults]), -1
    )
    tree = plain([function.args, *body], {**defaults, **{node: numbers[path] for node, path in paths.items()}})
    return Outline(digest(tree), uses, names, reader.imports)


class _Reader(ast.NodeVisitor):
    """Collects the uses of names in a function's body."""

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.paths: dict[ast.AST, Path] = {}
        self.imports: list[str] = []
        self._aliases: list[tuple[str, Path]] = []

    def all_uses(self) -> list[Use]:
        """The uses, and each one again under the name that its own name stands for."""
        # After `X = X.copy()`, changes to `X` no longer reach the argument of that name.
        rebound = {use.path[0] for use in self.uses if use.action == "store" and not use.path[1:]}
        uses = [replace(use, rebound=use.path[0] in rebound) for use in self.uses]
        for name, path in reversed(self._aliases):
            uses += [
                replace(use, path=path + use.path[1:], aliased=True, rebound=False)
                for use in uses[:2000]
                if use.path[0] == name and (use.action != "store" or use.path[1:])
            ]
        return uses

    def visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name(ctx=context) | ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
                self._use(node, "read" if isinstance(context, ast.Load) else "store")
            case ast.AugAssign(target=target, value=value):
                self._use(target, "augment")
                self.visit(value)
            case ast.Call(func=function, args=arguments, keywords=keywords):
                self.visit(function)
                callee = _path(function) or ("",)
                for position, value in enumerate(arguments):
                    self._use(value, "read", callee, position)
                for keyword in keywords:
                    self._use(keyword.value, "read", callee, keyword.arg or "**")
            case ast.If(test=test, body=[ast.Raise(exc=ast.expr() as error)], orelse=[]) if _is_interrupt(error):
                # A switch that stands in for Ctrl-C changes no score, and is turned off in order to resume.
                first = len(self.uses)
                self.visit(test)
                self.uses += [Use(use.path, "store") for use in self.uses[first:] if not use.callee]
            case ast.Import(names=names):
                self.imports += [alias.name for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                self.imports += ["." * level + ".".join(filter(None, (module, alias.name))) for alias in names]
            case _:
                if isinstance(node, ast.Assign):
                    self._alias(node.targets[0], node.value)
                elif isinstance(node, ast.For | ast.comprehension):
                    self._alias(node.target, node.iter, NAMED_ITEM)
                for field, value in ast.iter_fields(node):
                    for child in value if isinstance(value, list) else [value]:
                        if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                            self.visit(child)

    def _use(self, node: ast.AST, action: Any, callee: Path = (), argument: int | str = 0) -> None:
        path = _path(node)
        if not path:
            (self.generic_visit if isinstance(node, ast.Attribute | ast.Subscript) else self.visit)(node)
            return
        self.uses.append(Use(path, action, callee, argument))
        while True:
            self.paths[node] = _path(node)
            if isinstance(node, ast.Subscript):
                self.visit(node.slice)
            if not isinstance(node, ast.Attribute | ast.Subscript):
                break
            node = node.value

    def _alias(self, target: ast.expr, value: ast.expr, *steps: Any) -> None:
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
            case (ast.Name(id=name), _) if path := _path(value):
                self._aliases.append((name, (*(NAMED_ITEM if step is ... else step for step in path), *steps)))


def _is_interrupt(error: ast.expr) -> bool:
    return _path(error.func if isinstance(error, ast.Call) else error) == ("KeyboardInterrupt",)


def _path(node: ast.AST) -> Path:
    """The path of an expression such as `a.b[0]`. Empty for any other expression."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Attribute(value=owner, attr=name) if path := _path(owner):
            return (*path, name)
        case ast.Subscript(value=owner, slice=key) if path := _path(owner):
            return (*path, (key.value,) if isinstance(key, ast.Constant) else ...)
    return ()


def _from_bytecode(instructions: list[dis.Instruction], outside: set[str]) -> Outline:
    """A rougher outline, which holds for one version of Python and doesn't follow arguments or aliases."""
    # Bytecode keeps the source position of each step, and all steps of `a.b[i].c` start where `a` does.
    uses: list[Use] = []
    latest_at: dict[object, int] = {}
    for before, instruction, following in zip(instructions, instructions[1:], instructions[2:], strict=False):
        operation, name = instruction.opname, instruction.argval
        if operation.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_NAME")):
            # One instruction may load two locals, and then has the position of the first.
            for loaded, at in zip(name if isinstance(name, tuple) else [name], (instruction, following), strict=False):
                latest_at[_start(at)] = len(uses)
                uses.append(Use((loaded,)))
        elif operation in ("STORE_GLOBAL", "STORE_DEREF"):
            uses.append(Use((name,), "store"))
        elif operation.startswith("CALL"):
            latest_at.pop(_start(instruction), None)
        elif _start(instruction) in latest_at and (operation.endswith(_STEPS) or instruction.argrepr == "[]"):
            index = latest_at[_start(instruction)]
            step = name if isinstance(name, str) else (before.argval,) if before.opname == "LOAD_CONST" else ...
            # `a.b += 1` has loaded `b` already, and stores it after a swap.
            path = uses[index].path if before.opname == "SWAP" else (*uses[index].path, step)
            uses[index] = Use(path, "store" if operation.startswith(("STORE", "DELETE")) else "read")
    names = [name for name in dict.fromkeys(use.path[0] for use in uses) if name in outside]
    numbers = {repr(name): number for number, name in enumerate(names)}
    operations = [
        (operation, numbers.get(value, value) if operation.endswith(("_GLOBAL", "_DEREF")) else value)
        for operation, value in _operations(instructions)
    ]
    return Outline(digest(operations), uses, names, [i.argval for i in instructions if i.opname == "IMPORT_NAME"])


def _start(instruction: dis.Instruction) -> object:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
