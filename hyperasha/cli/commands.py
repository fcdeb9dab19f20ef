"""The keys of a search file that describe a command, checked and turned into its settings."""

import itertools
import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, cast

from brackets.checks import hint, number, positive
from hyperasha.cli.tables import Table, keyword, typed, within
from hyperasha.execution.command.arguments import (
    BUILT_IN,
    Booleans,
    CommandLine,
    Group,
    as_word,
    is_placeholder,
    mentioned,
)
from hyperasha.execution.command.reports import Reporting, compile_pattern
from hyperasha.execution.command.sources import scripts_mention

_SHELL_SYNTAX = re.compile(r"[|&;]+|\d?[<>].*|.*;")


def command_line(
    keys: Table, folder: Path, options: Mapping[str, list[Any]], always: Set[str], tasks: Sequence[Any] = ()
) -> CommandLine:
    """`options` has every parameter, with the values of those that are choices. No configuration lacks `always`."""
    if tasks and "task" in options:
        raise ValueError("{task} stands for the task of [across], so give the parameter 'task' another name")
    known, optional = {*options, *BUILT_IN, *(["task"] if tasks else [])}, options.keys() - always
    env = _env(keys.get("env", {}), known)
    with within("command"):
        groups = _groups(keys["command"], known, optional)
        _check_program(groups[0][0], folder, env)
    with within("resume"):
        resume = keys.get("resume", False)
        resuming = [] if isinstance(resume, bool) else _groups(resume, known, optional)
    choices = {name: values for name, values in options.items() if values}
    line = CommandLine(
        groups, resuming, _argument(keys), booleans(keys), env, folder, keys["max_resource"], choices, tasks
    )
    words = [*itertools.chain(*groups), *env.values()]
    if len(tasks) > 1 and "task" not in mentioned(words) and not scripts_mention(line, "HYPERASHA_TASK"):
        raise ValueError("[across] has tasks, so the command must be told which to train: put {task} in it")
    if line.booleans == "flag" and "booleans" not in keys:
        for name in filter(line.appends, choices):
            if any(value is False for value in choices[name]):
                raise ValueError(
                    f'{name} can be false, so say how the command takes that: booleans = "flag" (--{name} or nothing, '
                    f'if its default is off), "no" (--{name} or --no-{name}) or "value" (true or false)'
                )
    return line


def booleans(keys: Table) -> Booleans:
    """How true and false are passed."""
    first = _argument(keys)[:1]
    default = "flag" if "name" in mentioned(first) and first[0].startswith("-") else "value"
    return cast(Booleans, keyword("booleans", keys.get("booleans", default), ["flag", "no", "value"]))


def resumes(keys: Table) -> bool:
    """Whether the command goes on from its checkpoint."""
    return keys.get("resume", False) is not False


def reporting(keys: Table) -> Reporting:
    """How the command reports."""
    pattern = typed("pattern", keys["pattern"], str) if "pattern" in keys else None
    if pattern is not None:
        try:
            groups = compile_pattern(pattern).groupindex
        except re.error as error:
            raise ValueError(f"pattern is no regular expression ({error.msg}), got {pattern!r}") from None
        if "value" not in groups:
            example = "epoch {resource} .*loss={value}"
            raise ValueError(f"pattern must hold {{value}}, as in {example!r}, got {pattern!r}")
        if "resource" not in groups and resumes(keys):  # counting lines can't tell from where it goes on
            raise ValueError(f"resume needs a pattern with {{resource}}, got {pattern!r}")
        if "resource" in groups and "resource_step" in keys:
            raise ValueError("resource_step is for lines without a resource, but the pattern has one")
    offset = number("resource_offset", keys.get("resource_offset", 0))
    every = positive("report_every", keys["report_every"]) if "report_every" in keys else None
    return Reporting(pattern, offset, positive("resource_step", keys.get("resource_step", 1)), resumes(keys), every)


def _argument(keys: Table) -> list[str]:
    argument = typed("argument", keys.get("argument", "--{name}={value}"), str).split()
    with within("argument"):
        _check_placeholders(argument, ["name", "value"])
        if argument and "value" not in mentioned(argument):
            raise ValueError(f'must hold {{value}}, as in "--{{name}} {{value}}", got {keys["argument"]!r}')
    return argument


def _env(given: object, known: Set[str]) -> dict[str, str]:
    """No message shows a value, or a part of one, since it may be a secret."""
    if not isinstance(given, dict):
        raise TypeError('env must be a table, such as { NAME = "value" }')
    env = {name: as_word(value) for name, value in given.items()}
    for name, text in env.items():
        if not mentioned([text]) <= known:
            raise ValueError(
                f"env.{name} has a placeholder that is none of {', '.join(sorted(known))}; "
                "write {{text}} for {text} itself"
            )
    return env


def _groups(given: object, known: Set[str], optional: Set[str]) -> list[Group]:
    items = _split(given) if isinstance(given, str) else given
    if not isinstance(items, list) or not items or [] in items:
        raise TypeError(f'must be a list of arguments such as ["python", "train.py"], got {given!r:.80}')
    groups: list[Group] = []
    for before, item in itertools.pairwise([None, *items]):
        group = list(map(as_word, item if isinstance(item, list) else [item]))
        _check_placeholders(group, known)
        if isinstance(item, str) and is_placeholder(item) and item[1:-1] in optional:
            if not isinstance(before, str) or not re.fullmatch(r"-[\w.-]+", before):
                raise ValueError(
                    f"{item} is sometimes absent, which would shift the other arguments: put an option before it, "
                    f"or put it in a list of its own to leave it out all the same"
                )
            groups[-1] += group
        else:
            groups.append(group)
    return groups


def _split(text: str) -> list[str]:
    words = shlex.split(text.replace("\\\n", " "))
    as_typed = text.split()
    shell = [word for word in words if word in as_typed and _SHELL_SYNTAX.fullmatch(word)]
    if shell or re.match(r"\s*\w+=", text):
        word = shell[0] if shell else words[0].partition("=")[0] + "=..."  # a variable's value may be a secret
        raise ValueError(
            f"no shell runs the command, so {word!r} would be an argument; put that in a script, and variables in [env]"
        )
    return words


def _check_placeholders(words: Collection[str], known: Collection[str]) -> None:
    for name in sorted(mentioned(words) - set(known)):
        advice = hint(name, known) or f"; write {{{{{name}}}}} for the text itself"
        raise ValueError(f"{{{name}}} is none of {', '.join(sorted(known))}{advice}")


def _check_program(program: str, folder: Path, env: Table) -> None:
    if mentioned([program]) or "PATH" in env:
        return
    local = folder / os.path.expanduser(program)
    if shutil.which(local if "/" in program else program):
        return
    if not local.is_file():
        advice = "; make each argument an item of the list" if " " in program else ""
        raise ValueError(f"there is no program {program!r} {f'in {folder}' if '/' in program else 'on PATH'}{advice}")
    if not os.access(local, os.X_OK):
        raise ValueError(f"{program!r} is not executable: put its interpreter before it, or chmod +x it")
    raise ValueError(f"there is no program {program!r} on PATH; did you mean './{program}'?")
