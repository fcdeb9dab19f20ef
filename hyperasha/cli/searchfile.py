"""Reading a search file."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brackets import Across, Schedule
from brackets.checks import positive
from hyperasha.cli import commands, tables
from hyperasha.cli.functions import Function
from hyperasha.cli.tables import Table, check_keys, folded, typed, within
from hyperasha.execution.command.arguments import CommandLine
from hyperasha.execution.command.objective import Command
from hyperasha.execution.driver import Runner
from hyperasha.execution.local.pool import LocalPool
from hyperasha.space import Space
from hyperasha.space.parameters import Choice
from hyperasha.trial import Objective
from hyperasha.tuning.callbacks import Callback

LIMITS = ("budget", "n_trials", "timeout")
_FOR_COMMANDS = ("argument", "booleans", "env", "pattern", "report_every", "resource_offset", "resource_step", "resume")
#: The keys that say what a trial does.
TRAINING = ("objective", "command", *_FOR_COMMANDS)
_SEARCH = ("mode", "max_resource", *LIMITS, "space", "configs", "constraint", "schedule", "score", "sampler", "retrain")
_EXTRAS = ("across", "warm_start", "require", "stop", "callbacks")
KEYS = (
    *TRAINING,
    *_SEARCH,
    *_EXTRAS,
    "seed",
    "n_jobs",
    "gpus",
    "threads",
    "trial_timeout",
    "directory",
    "allow_changes",
)
_COMMON_PARAMETERS = ("env", "mode", "objective", "resume", "sampler", "schedule", "score", "warm_start", "stop")


@dataclass
class SearchFile:
    """A search file's text, its absolute path, and what the command line changes in it."""

    path: Path
    text: str = field(repr=False)  # it may hold secrets
    overrides: Table = field(default_factory=dict)
    baseline: bool = False
    is_old: bool = False  # whether version 0.1 stored it in a run folder

    @classmethod
    def read(cls, path: Path) -> "SearchFile":
        """Read a file. None of the code that it names is run yet."""
        if not path.exists():
            raise FileNotFoundError(f"there is no search file {str(path)!r}")
        try:
            text = path.read_text(json.detect_encoding(path.read_bytes()))
        except UnicodeError as error:
            raise ValueError(f"{path}: save this file as UTF-8 ({error})") from None
        return cls(path.parent.resolve() / path.name, text)

    @property
    def folder(self) -> Path:
        """Where trials run, and what the file's paths are relative to."""
        return self.path.parent

    @property
    def keys(self) -> Table:
        """The file's settings, with their names checked."""
        try:
            keys = tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            advice = "; put text with backslashes in 'single quotes'" if "\\" in str(error) else ""
            place = re.search(r"at line (\d+)", str(error))
            line = f"\n    {_without_secrets(self.text, int(place[1]))[:200]}" if place else ""
            raise ValueError(f"not valid TOML: {error}{advice}{line}") from None
        check_keys(keys, KEYS)
        for name, value in typed("space", keys.get("space", {}), dict).items():
            if name in KEYS and name not in (*keys, *_COMMON_PARAMETERS) and not isinstance(value, list | dict):
                raise ValueError(
                    f"{name} stands below [space], which makes it a parameter: move it above the first table, "
                    f"or, if it is a parameter, write it as a list of one value"
                )
        check_keys(keys, KEYS, required=["mode", "max_resource"])
        if ("objective" in keys) == ("command" in keys):
            given = "both" if "command" in keys else "neither"
            raise ValueError(f'give either objective = "train.py:objective" or command = [...], got {given}')
        if "objective" in keys and (stray := [key for key in _FOR_COMMANDS if key in keys]):
            raise ValueError(f"{stray[0]} belongs with a command, but this file has an objective")
        return keys | self.overrides

    def search(self) -> dict[str, Any]:
        """The arguments of the `Tuner`. This imports the constraint and the score, if they are functions."""
        keys = self.keys
        if not keys.keys() & {*LIMITS, "stop"}:
            raise ValueError("give at least one of budget, n_trials and timeout, got none of them")
        search = {name: keys[name] for name in ("max_resource", "seed", *LIMITS) if name in keys}
        search |= {name: folded(keys[name]) for name in ("mode", "sampler") if name in keys}
        parameters = self._parameters()
        constraint = self._function("constraint").function if "constraint" in keys else None
        search |= {
            "space": Space(parameters, constraint),
            "configs": self._configs(),
            "schedule": tables.schedule(keys.get("schedule", {})),
            "retrain": tables.retrain(keys.get("retrain", False)),
            "across": self.across(),
            "score": self.score(),
            "warm_start": [
                self.folder / Path(typed("warm_start", path, str)).expanduser() for path in self._list("warm_start")
            ],
            "require": tables.require(keys.get("require", {})),
            "stop": tables.stop(keys.get("stop")),
        }
        if self.baseline:
            full = positive("max_resource", keys["max_resource"])
            search |= {"sampler": "random", "warm_start": (), "schedule": Schedule(brackets=[full])}
        return search

    def across(self) -> Across | None:
        """The `across` argument."""
        _check_plain("across", self.keys.get("across"))
        return tables.across(self.keys.get("across"))

    def callbacks(self) -> list[Callback]:
        """The `callbacks` argument: functions by name, and tables for the loggers."""
        with within("callbacks"):
            given = self._list("callbacks")
            return [
                Function(one, self.folder).function if isinstance(one, str) else tables.logger(one) for one in given
            ]

    def _list(self, key: str) -> list[Any]:
        given = self.keys.get(key, [])
        return given if isinstance(given, list) else [given]

    def allows_changes(self) -> bool:
        """Whether scores that other code made may be mixed with new ones."""
        return typed("allow_changes", self.keys.get("allow_changes", False), bool)

    def score(self) -> Any:
        """The `score` argument."""
        given = self.keys.get("score")
        if isinstance(given, str) and ":" in given:
            return self._function("score").function
        return None if given is None else tables.score(given)

    def runner(self, directory: Path, progress: bool) -> Runner:
        """What runs the trials of the run folder `directory`."""
        keys = self.keys
        pool = LocalPool(keys.get("n_jobs", 1), gpus=keys.get("gpus"), threads=keys.get("threads"))
        if "objective" in keys:
            objective: Objective = self._function("objective")
        else:
            objective = Command(self.command_line(), commands.reporting(keys), commands.resumes(keys), directory)
        return Runner.checked(objective, 1, pool, keys.get("trial_timeout"), progress)

    def command_line(self) -> CommandLine:
        """How a trial's command is made. This runs none of the user's code."""
        space, configs = Space(self._parameters()), self._configs()
        options = {name: list(p.options) if isinstance(p, Choice) else [] for name, p in space.params.items()}
        for name, value in (item for config in configs for item in config.items()):
            if name not in space.params or value is False:
                options.setdefault(name, []).append(value)
        always = set(space.params) - set(space.conditions) if space.params else set(options).intersection(*configs)
        tasks = (self.across() or Across()).tasks or ()
        return commands.command_line(self.keys, self.folder, options, always, tasks)

    def _parameters(self) -> Table:
        space = self.keys.get("space", {})
        _check_plain("space", space)
        return {name: tables.parameter(name, given) for name, given in space.items()}

    def _configs(self) -> list[Table]:
        configs = typed("configs", self.keys.get("configs", []), list)
        _check_plain("configs", configs)
        return [typed(f"configs[{i}]", config, dict) for i, config in enumerate(configs)]

    def _function(self, key: str) -> Function:
        with within(key):
            return Function(self.keys[key], self.folder)


def _without_secrets(text: str, number: int) -> str:
    """A line of a search file to show in a message. Of one that may set a variable, only the key."""
    *before, line = text.split("\n")[:number]
    headers = [earlier for earlier in before if re.fullmatch(r"\s*\[+[^,=]*\]\s*(#.*)?", earlier)]
    if any(re.match(r"[\s\[\"']*env\b", start) for start in (line, *headers[-1:])):
        return re.sub(r"^(\s*[\w.]+\s*=)?.*", r"\1 ...", line, count=1)
    return line


def _check_plain(name: str, value: object) -> None:
    def reject(moment: object) -> None:
        raise TypeError(f'{name} holds the date or time {moment}; put it in quotes: "{moment}"')

    json.dumps(value, default=reject)
