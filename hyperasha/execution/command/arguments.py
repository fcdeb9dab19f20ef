"""From a configuration to a command's arguments and environment. No shell is involved."""

import itertools
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brackets.checks import hint, one_of
from hyperasha.analysis.export import dumps
from hyperasha.execution.command.keys import Table, typed, within
from hyperasha.trial import Trial

# {name}, or {{name}} for the text itself. A shell's ${name} and all other braces are left alone.
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w./-]*\})\}|(?<!\$)\{([^\W\d][\w./-]*)\}")
_BUILT_IN = ("seed", "checkpoint", "trial", "max_resource", "python")
_SHELL_SYNTAX = re.compile(r"[|&;]+|\d?[<>].*|.*;")

Group = list[str]
"""Words that are left out together when a parameter that they mention is absent."""


@dataclass(frozen=True)
class CommandLine:
    """The keys `command`, `resume`, `argument`, `booleans` and `env` of a search file."""

    groups: list[Group]
    resuming: list[Group]
    argument: list[str]
    booleans: str
    env: dict[str, str]
    folder: Path
    max_resource: float

    @classmethod
    def checked(cls, keys: Table, folder: Path, names: Set[str], always: Set[str]) -> "CommandLine":
        """`names` are all the parameters, and `always` those that no configuration lacks."""
        known, optional = {*names, *_BUILT_IN}, names - always
        with within("command"):
            groups = _groups(keys["command"], known, optional)
            _check_program(groups[0][0], folder, keys.get("env"))
        with within("resume"):
            resume = keys.get("resume", False)
            resuming = [] if isinstance(resume, bool) else _groups(resume, known, optional)
        argument = typed("argument", keys.get("argument", "--{name}={value}"), str).split()
        with within("argument"):
            _check_placeholders(argument, ["name", "value"])
            if argument and "value" not in _mentioned(argument):
                raise ValueError(f'must hold {{value}}, as in "--{{name}} {{value}}", got {keys["argument"]!r}')
        options = bool(argument) and argument[0].startswith("-") and "name" in _mentioned(argument[:1])
        booleans = one_of("booleans", keys.get("booleans", "flag" if options else "value"), ["flag", "no", "value"])
        env = {name: _text(value) for name, value in typed("env", keys.get("env", {}), dict).items()}
        with within("env"):
            _check_placeholders(env.values(), known)
        return cls(groups, resuming, argument, booleans, env, folder, keys["max_resource"])

    def arguments(self, trial: Trial, checkpoint: Path, resuming: bool = False) -> list[str]:
        """The program and its arguments. Parameters that have no placeholder come last."""
        values, groups = self._values(trial, checkpoint), self.groups + (self.resuming if resuming else [])
        words = [word for group in groups for word in _filled(group, values)]
        placed = _mentioned([*itertools.chain(*self.groups), *self.env.values()])
        for name, value in trial.config.items():
            if name not in placed and self.argument:
                words += self._option(name, value)
        return [os.path.expanduser(words[0]), *words[1:]]

    def environment(self, trial: Trial, checkpoint: Path) -> dict[str, str]:
        """The variables that the command gets beside the inherited ones."""
        values = self._values(trial, checkpoint)
        return {
            "PYTHONUNBUFFERED": "1",  # for a Python whose output a wrapper script pipes on
            "HYPERASHA_CONFIG": dumps(trial.config),
            "HYPERASHA_SEED": str(trial.seed),
            "HYPERASHA_TRIAL": str(trial.id),
            "HYPERASHA_CHECKPOINT": str(checkpoint),
            "HYPERASHA_MAX_RESOURCE": _text(values["max_resource"]),
        } | {name: _fill(text, values) for name, text in self.env.items() if _mentioned([text]) <= values.keys()}

    def for_shell(self, trial: Trial, checkpoint: Path) -> str:
        """One line for a POSIX shell, which runs the command as a trial would."""
        variables = [f"{name}={value}" for name, value in self.environment(trial, checkpoint).items()]
        steps = [["mkdir", "-p", str(checkpoint)], ["cd", str(self.folder)]]
        return " && ".join(map(shlex.join, [*steps, ["env", *variables, *self.arguments(trial, checkpoint)]]))

    def _values(self, trial: Trial, checkpoint: Path) -> dict[str, Any]:
        full = int(self.max_resource) if self.max_resource % 1 == 0 else self.max_resource  # TOML's 1e6 is a float
        given = (trial.seed, str(checkpoint), trial.id, full, sys.executable)
        return dict(zip(_BUILT_IN, given, strict=True)) | trial.config

    def _option(self, name: str, value: Any) -> list[str]:
        if not isinstance(value, bool) or self.booleans == "value":
            return _filled(self.argument, {"name": name, "value": value})
        if not value and self.booleans == "flag":
            return []
        return [_fill(self.argument[0].partition("=")[0], {"name": name if value else f"no-{name}", "value": ""})]


def _text(value: Any) -> str:
    """Strings as they are, and the rest as JSON: floats keep every digit, and booleans are true and false."""
    return str(value) if type(value) in (str, float) else json.dumps(value, separators=(",", ":"), default=str)


def _mentioned(words: Collection[str]) -> set[str]:
    return {found[2] for word in words for found in _PLACEHOLDER.finditer(word) if found[2]}


def _is_placeholder(word: str) -> bool:
    return bool((found := _PLACEHOLDER.fullmatch(word)) and found[2])


def _fill(word: str, values: Mapping[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda found: found[1] or _text(values[found[2]]), word)


def _filled(group: Group, values: Mapping[str, Any]) -> list[str]:
    words: list[str] = []
    for word in group if _mentioned(group) <= values.keys() else ():
        if _is_placeholder(word) and isinstance(values[word[1:-1]], list):
            words += map(_text, values[word[1:-1]])
        else:
            words.append(_fill(word, values))
    return words


def _groups(given: object, known: Set[str], optional: Set[str]) -> list[Group]:
    items = _split(given) if isinstance(given, str) else given
    if not isinstance(items, list) or not items or [] in items:
        raise TypeError(f'must be a list of arguments such as ["python", "train.py"], got {given!r:.80}')
    groups: list[Group] = []
    for before, item in itertools.pairwise([None, *items]):
        group = list(map(_text, item if isinstance(item, list) else [item]))
        _check_placeholders(group, known)
        if isinstance(item, str) and _is_placeholder(item) and item[1:-1] in optional:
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
        raise ValueError(
            f"no shell runs the command, so {(shell or words)[0]!r} would be an argument; "
            "put that in a script, and variables in [env]"
        )
    return words


def _check_placeholders(words: Collection[str], known: Collection[str]) -> None:
    for name in sorted(_mentioned(words) - set(known)):
        advice = hint(name, known) or f"; write {{{{{name}}}}} for the text itself"
        raise ValueError(f"{{{name}}} is none of {', '.join(sorted(known))}{advice}")


def _check_program(program: str, folder: Path, env: object) -> None:
    if _mentioned([program]) or (isinstance(env, dict) and "PATH" in env):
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
