"""The subcommands that only read a run folder: `best`, `diagnose`, `report` and `export`."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from brackets import Status
from brackets.checks import whole
from hyperasha.analysis import export as tables
from hyperasha.api import load
from hyperasha.cli import stored
from hyperasha.cli.console import harmless, note, show, show_json, winner
from hyperasha.cli.status import was_cut_off
from hyperasha.records import TrialRecord
from hyperasha.storage import journal, paths
from hyperasha.storage.codec import holds_opaque
from hyperasha.trial import Trial


def best(args: Namespace) -> None:
    """Print the winner's configuration, or the command that trains it, and nothing else. With --top, a list."""
    form = _format(args, "json", "toml")
    result = load(args.directory)
    trial = winner(result)
    if trial.status is not Status.COMPLETED and not result.finalists:
        note(f"trial {trial.id} leads, but has trained for only {trial.resource} of {result.max_resource}")
    elif journal.in_use(args.directory):
        note("the search is still running, so the winner may change")
    elif was_cut_off(result):
        note("the search was interrupted, so the winner may change when it goes on")
    trials = result.shortlist(whole("--top", args.top, 1)) if args.top is not None else [trial]
    if form == "command":
        lines = (line for one in trials for line in _commands(args.directory.resolve(), one))
        _deliver(args, "".join(f"{line}\n" for line in lines), private=True)  # [env] may hold secrets
        return
    configs = [one.config for one in trials]
    if holds_opaque(configs):
        note("the configuration holds Python objects, which are written as their names")
    if form == "toml":  # a list is written as a search file takes it
        _deliver(args, _toml(trial.config) if args.top is None else _toml({"configs": configs}))
    else:
        _deliver(args, tables.dumps(trial.config if args.top is None else configs, indent=2) + "\n")


def diagnose(args: Namespace) -> None:
    """Print the findings."""
    findings = load(args.directory).diagnose()
    if args.json:
        show_json([asdict(finding) for finding in findings])
    else:
        show(str(findings))


def report(args: Namespace) -> None:
    """Write the HTML report, and print its path."""
    result = load(args.directory)
    path = _ready(args.output or args.directory / paths.REPORT)
    result.report(path)
    if args.json:
        show_json({"output": path.absolute()})
    else:
        show(str(path))


def export(args: Namespace) -> None:
    """Write a table as CSV, or the result as JSON."""
    form = _format(args, "csv", "json")
    result = load(args.directory)
    if form == "csv":
        _deliver(args, tables.to_csv(result, args.table or "trials"))
    else:
        _deliver(args, tables.to_json(result, args.table) + "\n")


def _format(args: Namespace, default: str, other: str) -> str:
    suffix = args.output.suffix.lower()[1:] if args.output else ""
    if args.json and args.format not in (None, "json") and not args.output:
        raise ValueError(f"--json contradicts --format {args.format}")
    return args.format or (suffix if suffix in (default, other) else "json" if args.json else default)


def _commands(directory: Path, trial: TrialRecord) -> list[str]:
    """A line for each task."""
    search = stored.recall(directory)
    if search is None or "command" not in search.keys:
        raise ValueError(f"--format command needs a search that ran a command, but {str(directory)!r} ran a function")
    # A folder for each winner, so that a command which resumes by itself never finds another's weights.
    checkpoint, line = directory / paths.FINAL / str(trial.id), search.command_line()
    seeds = {part.task: part.seed for part in reversed(trial.parts)}
    folders = {task: checkpoint / str(place) for place, task in enumerate(line.tasks)} or {None: checkpoint}
    return [
        line.for_shell(Trial(trial.config, seeds.get(task, trial.seed), trial.id, task=task), own)
        for task, own in folders.items()
    ]


def _toml(config: dict[str, Any]) -> str:
    plain = json.loads(json.dumps(config, default=tables.as_text))
    for name, value in plain.items():
        try:
            tomli_w.dumps({name: value})
        except TypeError:
            raise ValueError(f"TOML has no null, so it can't hold {name}={value!r:.80}; use --format json") from None
    return tomli_w.dumps(plain)


def _ready(output: Path) -> Path:
    output = output.expanduser()
    real = output.resolve()
    if real.name in (paths.JOURNAL, paths.SEARCH_FILE) and (real.parent / paths.JOURNAL).exists():
        raise ValueError(f"--output must not be one of a run folder's own files, got {str(output)!r}")
    output.parent.mkdir(parents=True, exist_ok=True)
    return output


def _deliver(args: Namespace, text: str, private: bool = False) -> None:
    if args.output is None and sys.stdout.isatty():
        print(harmless(text), end="")
        return
    data = text.encode(errors="backslashreplace")
    if args.output is None:
        sys.stdout.buffer.write(data)
        return
    path = _ready(args.output)
    with open(path, "wb") as file:
        if private and path.is_file():
            os.chmod(path, path.stat().st_mode & 0o700)
        file.write(data)
    if args.json:
        show_json({"output": path.absolute()})
