"""Reads one function: a digest of its own code, and how it uses the names that it gets from outside."""

import __future__

import ast
import dis
import functools
import itertools
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from hyperasha.storage.fingerprints.syntax import digest, parse, plain
from hyperasha.storage.fingerprints.uses import Use, UseFinder

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# Instructions that depend on the layout of the source, or on what surrounds the function.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
_STEPS = ("_ATTR", "_METHOD", "_SUBSCR", "_SLICE")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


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
            return _from_source(node, outside, _class_around(code))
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
    header = f"class {_class_around(code)}" if _class_around(code) else "if 1"
    free = ", ".join(name for name in code.co_freevars if name != code.co_name)
    declared = "pass" if code.co_name in (*code.co_freevars, "<lambda>") else f"global {code.co_name}"
    module: Any = ast.parse(f"{header}:\n def _enclosure({free}): {declared}")
    statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module.body[0].body[0].body.append(statement)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, "", "exec", code.co_flags & __future__.annotations.compiler_flag, True)
    except SyntaxError:
        return False
    # The function is the last code in its enclosure: lambdas among its defaults come before it.
    enclosure = next(inner for inner in _nested(compiled) if inner.co_name == "_enclosure")
    twin = [inner for inner in enclosure.co_consts if isinstance(inner, CodeType)][-1]
    return _operations(_instructions(twin)) == _operations(instructions)


def _class_around(code: CodeType) -> str:
    scopes = itertools.pairwise(code.co_qualname.split("."))
    return ["", *(name for name, inner in scopes if "<" not in name and inner != "<locals>")][-1]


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
        elif isinstance(value, str) and "<locals>" in value:  # the qualified name of a class defined inside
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


def _from_source(function: Function, outside: set[str], class_name: str) -> Outline:
    body: list[ast.stmt] = function.body if isinstance(function.body, list) else [ast.Return(function.body)]
    found = UseFinder(body, class_name)
    names = [name for name in dict.fromkeys(use.path[0] for use in found.uses) if name in outside]
    # A path such as `helpers.train` becomes two numbers, so that renaming `train` changes nothing.
    paths = {node: path for node, path in found.paths.items() if path[0] in outside and ... not in path}
    numbers = {path: (names.index(path[0]), number) for number, path in enumerate(dict.fromkeys(paths.values()))}
    replaced: dict[ast.AST, object] = {node: numbers[path] for node, path in paths.items()}
    # Defaults and decorators are left out here, since the function's object holds their values.
    replaced |= {node: "default" for node in [*function.args.defaults, *function.args.kw_defaults] if node}
    own_digest = digest(plain([function.args, *body], replaced))
    return Outline(own_digest, found.uses, names, found.imports)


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
