"""From a configuration to a command's arguments and environment. No shell is involved."""

import itertools
import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from hyperasha.analysis.export import dumps
from hyperasha.trial import Trial

BUILT_IN = ("seed", "checkpoint", "trial", "max_resource", "python")

# {name}, or {{name}} for the text itself. A shell's ${name} and all other braces are left alone.
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w./-]*\})\}|(?<!\$)\{([^\W\d][\w./-]*)\}")
_HYDRA_OVERRIDE = re.compile(r"\+{0,2}[\w.]*\{name\}=\{value\}")
# What Hydra takes without quotes, and strings that are written in its own syntax: a list, a dict, a quoted text.
_HYDRA_READS = re.compile(r"""(?:\\.|\$\{[^}]*\}|[\w/:+.$%*@?| -])*|\[.*\]|\{.*\}|'.*'|".*\"""", re.ASCII)

Group = list[str]
"""Words that are left out together when a parameter that they mention is absent."""

Booleans = Literal["flag", "no", "value"]


@dataclass(frozen=True)
class CommandLine:
    """How to start a command in `folder`.

    `groups` are its words, and `resuming` those that are added when it has a checkpoint. A parameter that has no
    placeholder is appended as the words of `argument`. `options` has the values of each parameter that is a choice,
    and `tasks` those of `{task}`.
    """

    groups: list[Group]
    resuming: list[Group]
    argument: list[str]
    booleans: Booleans
    env: dict[str, str] = field(repr=False)  # it may hold secrets
    folder: Path
    max_resource: float
    options: Mapping[str, list[Any]]
    tasks: Sequence[Any] = ()

    def arguments(self, trial: Trial, checkpoint: Path, resuming: bool = False) -> list[str]:
        """The program and its arguments. Parameters that have no placeholder come last."""
        values, groups = self._values(trial, checkpoint), self.groups + (self.resuming if resuming else [])
        words = [word for group in groups for word in _filled(group, values)]
        for name, value in trial.config.items():
            if self.appends(name):
                words += self._option(name, value)
        return [os.path.expanduser(words[0]), *words[1:]]

    def appends(self, name: str) -> bool:
        """Whether a parameter is passed by `argument`."""
        return bool(self.argument) and name not in mentioned([*itertools.chain(*self.groups), *self.env.values()])

    def possible_words(self) -> Iterator[str]:
        """The words that any trial can get, as far as they are known beforehand."""
        options = {"task": self.tasks or ["?"], **self.options}
        for word in itertools.chain(*self.groups):
            names = sorted(mentioned([word]))
            choices = itertools.product(*(options.get(name, ["?"]) for name in names))
            yield from (_fill(word, dict(zip(names, values, strict=True))) for values in itertools.islice(choices, 100))
        for name in filter(self.appends, self.options):
            yield from (f"{name}={value}" for value in self.options[name] if isinstance(value, str))

    def environment(self, trial: Trial, checkpoint: Path) -> dict[str, str]:
        """The variables that the command gets beside the inherited ones."""
        values = self._values(trial, checkpoint)
        return {
            "PYTHONUNBUFFERED": "1",  # for a Python whose output a wrapper script pipes on
            "HYPERASHA_CONFIG": dumps(trial.config),
            "HYPERASHA_SEED": str(trial.seed),
            "HYPERASHA_TRIAL": str(trial.id),
            "HYPERASHA_CHECKPOINT": str(checkpoint),
            "HYPERASHA_MAX_RESOURCE": as_word(values["max_resource"]),
            **({} if trial.task is None else {"HYPERASHA_TASK": as_word(trial.task)}),
        } | {name: _fill(text, values) for name, text in self.env.items() if mentioned([text]) <= values.keys()}

    def for_shell(self, trial: Trial, checkpoint: Path) -> str:
        """One line for a POSIX shell, which runs the command as a trial would."""
        variables = [f"{name}={value}" for name, value in self.environment(trial, checkpoint).items()]
        steps = [["mkdir", "-p", str(checkpoint)], ["cd", str(self.folder)]]
        return " && ".join(map(shlex.join, [*steps, ["env", *variables, *self.arguments(trial, checkpoint)]]))

    def _values(self, trial: Trial, checkpoint: Path) -> dict[str, Any]:
        full = int(self.max_resource) if self.max_resource % 1 == 0 else self.max_resource  # TOML's 1e6 is a float
        given = (trial.seed, str(checkpoint), trial.id, full, sys.executable)
        task = {} if trial.task is None else {"task": trial.task}
        return dict(zip(BUILT_IN, given, strict=True)) | task | trial.config

    def _option(self, name: str, value: Any) -> list[str]:
        if len(self.argument) == 1 and _HYDRA_OVERRIDE.fullmatch(self.argument[0]) and not isinstance(value, bool):
            value = _for_hydra(value)
        if not isinstance(value, bool) or self.booleans == "value":
            return _filled(self.argument, {"name": name, "value": value})
        if not value and self.booleans == "flag":
            return []
        return [_fill(self.argument[0].partition("=")[0], {"name": name if value else f"no-{name}", "value": ""})]


def as_word(value: Any) -> str:
    """Strings as they are, and the rest as JSON: floats keep every digit, and booleans are true and false."""
    if type(value) is float and value < 0:
        return format(Decimal(str(value)), "f") if "e" in str(value) else str(value)  # to argparse, -1e-05 is an option
    return str(value) if type(value) in (str, float) else json.dumps(value, separators=(",", ":"), default=str)


def _for_hydra(value: Any) -> str:
    """Hydra reads a comma as a sweep, refuses = and brackets, and wants no quotes around a dict's keys."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_inside_hydra_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inside_hydra_value, value)) + "]"
    needs_quotes = isinstance(value, str) and not _HYDRA_READS.fullmatch(value)
    return _inside_hydra_value(value) if needs_quotes else as_word(value)


def _inside_hydra_value(value: Any) -> str:
    if not isinstance(value, str):
        return _for_hydra(value)
    # Within quotes, only a quote and the backslashes before a quote are escaped.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + (found[2] and '\\"'), value) + '"'


def mentioned(words: Collection[str]) -> set[str]:
    """The names of the placeholders in these words."""
    return {found[2] for word in words for found in _PLACEHOLDER.finditer(word) if found[2]}


def is_placeholder(word: str) -> bool:
    """Whether a word is one placeholder and nothing else."""
    return bool((found := _PLACEHOLDER.fullmatch(word)) and found[2])


def _fill(word: str, values: Mapping[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda found: found[1] or as_word(values[found[2]]), word)


def _filled(group: Group, values: Mapping[str, Any]) -> list[str]:
    words: list[str] = []
    for word in group if mentioned(group) <= values.keys() else ():
        if is_placeholder(word) and isinstance(values[word[1:-1]], list):
            words += map(as_word, values[word[1:-1]])
        else:
            words.append(_fill(word, values))
    return words
