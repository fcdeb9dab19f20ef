"""The subcommands that train: `run` and `retrain`."""

import contextlib
import shlex
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from brackets import Retrain
from hyperasha.analysis import export
from hyperasha.analysis.text import config_text, number
from hyperasha.api import load
from hyperasha.cli import stored, tables
from hyperasha.cli.console import note, show, show_json, stdout_reserved, winner
from hyperasha.cli.functions import Function
from hyperasha.cli.searchfile import LIMITS, SearchFile
from hyperasha.cli.tables import typed, within
from hyperasha.execution.command.objective import Command
from hyperasha.execution.driver import Runner
from hyperasha.records import completed_scores
from hyperasha.result import Result
from hyperasha.storage import paths
from hyperasha.trial import Trial
from hyperasha.tuning.tuner import Tuner


def run(args: Namespace) -> None:
    """Run the search in a file, or go on with the one in a run folder."""
    search, directory = _search_to_run(args)
    with stdout_reserved(), _beside(search):
        with within(args.search):
            runner = search.runner(directory, progress=not args.quiet)
            settings = search.search()
            allow_changes = search.allows_changes() or args.allow_changes
            if args.dry_run:
                tuner = Tuner(**settings)
            else:
                if not allow_changes:
                    _check_old_folder(search, directory)
                settings["callbacks"] = search.callbacks()
                tuner = Tuner(**settings, directory=directory, allow_changes=allow_changes, _objective=runner.objective)
        _note_pairs(search)
        if not args.dry_run:
            with tuner, _resumed_by("run", directory):
                stored.store(search, directory)
                result = runner.run(tuner)
                _tidy(runner)
    if args.dry_run:
        _show_first_trial(tuner, runner, args.json)
    else:
        _show_result(result, args.json)


def retrain(args: Namespace) -> None:
    """Retrain the shortlist of a run folder with the command or objective that searched."""
    directory = args.directory.resolve()
    given = _given(args, "top", "seeds", "test_seeds")
    plan = Retrain(**given)
    if not (directory / paths.JOURNAL).is_file():
        load(directory)  # says what is wrong with it
    search, allow_changes = _search_to_retrain(args, directory), args.allow_changes
    with stdout_reserved(), _beside(search) if search else contextlib.nullcontext():
        if search:
            search.overrides |= _given(args, "n_jobs")
            with within(search.path):
                keys, allow_changes = search.keys, search.allows_changes() or allow_changes
                note(f"retraining with {keys.get('objective') or keys['command']} in {search.folder}")
                runner, score = search.runner(directory, progress=not args.quiet), search.score()
                plan = replace(tables.retrain(keys.get("retrain", False)) or plan, **given)
        else:
            with within("--objective"):
                objective, score = Function(args.objective, Path.cwd()), None
            runner = Runner.checked(objective, 1 if args.n_jobs is None else args.n_jobs, None, None, not args.quiet)
        # A built-in score comes from the journal.
        result = load(directory, score=score if callable(score) else None)
        winner(result)
        options = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
        options += [f"--{name}={value}" for name, value in _given(args, "search", "objective").items()]
        options += ["--allow-changes"] if args.allow_changes else []
        limit = None if runner.trial_timeout == float("inf") else runner.trial_timeout
        with _resumed_by("retrain", directory, *options):
            result = result.retrain(
                runner.objective,
                plan,
                pool=runner.pool,
                trial_timeout=limit,
                progress=runner.progress,
                allow_changes=allow_changes,
            )
        _tidy(runner)
    _show_result(result, args.json)
    if not any(finalist.scores for finalist in result.finalists):
        runs = [run for finalist in result.finalists for run in finalist.runs]
        if failure := next((run.failure for run in runs if run.failure), None):
            raise RuntimeError(f"every retraining run failed: {failure.message}\n{failure.traceback}".strip())


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _search_to_run(args: Namespace) -> tuple[SearchFile, Path]:
    directory: Path | None = args.directory
    if not args.search.is_dir():
        search = SearchFile.read(args.search)
        search.baseline = args.baseline
    elif (recalled := stored.recall(args.search)) is None:
        raise ValueError(f"{str(args.search)!r} is no folder that `hyperasha run` made; give a search file")
    else:
        search = recalled
        if args.baseline and not search.baseline:
            search.baseline, directory = True, directory or _for_baseline(args.search.resolve())
        directory = directory or args.search
    search.overrides |= _given(args, *LIMITS, "seed", "n_jobs")
    with within(args.search):
        named = typed("directory", search.keys.get("directory", ""), str)
    if directory is None:
        directory = search.folder / (Path(named).expanduser() if named else paths.new_folder_name())
        directory = _for_baseline(directory.resolve()) if args.baseline else directory
    return search, directory.expanduser().resolve()


def _search_to_retrain(args: Namespace, directory: Path) -> SearchFile | None:
    if args.search:
        return SearchFile.read(args.search)
    if args.objective:
        return None
    if search := stored.recall(directory):
        return search
    raise ValueError(
        f"Python started the search in {str(directory)!r}, so name what to run: "
        "--objective train.py:objective, or --search search.toml"
    )


def _for_baseline(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}-baseline")


def _beside(search: SearchFile) -> contextlib.AbstractContextManager[None]:
    if not search.folder.is_dir():
        raise FileNotFoundError(
            f"the search file's folder {str(search.folder)!r} is gone; name the file where it is now"
        )
    return contextlib.chdir(search.folder)


def _note_pairs(search: SearchFile) -> None:
    """Other tuners read a list of two numbers as a range."""
    for name, given in search.keys.get("space", {}).items():
        match given:
            case [int() | float() as low, float() as high] if low < high:
                note(
                    f"{name} takes only the two values {low} and {high}. A range is {{ low = {low}, high = {high} }}; "
                    f"{{ options = [{low}, {high}] }} means the two without this note."
                )


def _check_old_folder(search: SearchFile, directory: Path) -> None:
    """Scores of two different trainings must not meet at a rung. With no score yet, there is nothing to mix."""
    if (changes := stored.changed_without_fingerprints(search, directory)) and load(directory).best is not None:
        raise ValueError(
            f"the trials in {str(directory)!r} were trained differently: {', '.join(changes)} changed. "
            "Use another directory, or --allow-changes if their scores still compare."
        )


def _tidy(runner: Runner) -> None:
    if isinstance(runner.objective, Command):
        runner.objective.delete_workspaces()


@contextlib.contextmanager
def _resumed_by(command: str, directory: Path, *options: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"to go on: {shlex.join(['hyperasha', command, str(directory), *options])}")
        raise


def _show_result(result: Result, as_json: bool) -> None:
    winner(result)
    if result.estimate and result.estimate.seeds > 1 and len(set(completed_scores(result.finalists[0].tests))) == 1:
        note("all test seeds gave one score; unless training is deterministic, make it use {seed} or trial.seed")
    if as_json:
        show_json(export.overview(result))
    else:
        show(str(result))


def _show_first_trial(tuner: Tuner, runner: Runner, as_json: bool) -> None:
    job, command = tuner.ask(), runner.objective
    assert job is not None
    arguments = None
    if isinstance(command, Command):
        arguments = command.line.arguments(
            Trial(job.config, job.seed, job.trial, task=job.task), command.workspace(job.trial)
        )
    if as_json:
        show_json({"config": job.config, "seed": job.seed, "command": arguments, "settings": tuner.result().settings})
    else:
        show(f"The search file is valid. A first trial: {config_text(job.config)}")
        if arguments:
            show(shlex.join(arguments))
        if budget := tuner.result().settings["budget"]:
            show(f"The budget of {number(budget)} is the cost of {budget / tuner.max_resource:.1f} full trainings.")
