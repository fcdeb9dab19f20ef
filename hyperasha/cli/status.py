"""The subcommand `status`: where a search stands, once or until it ends."""

import math
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from brackets import Status
from hyperasha.analysis import export
from hyperasha.analysis.text import config_text, number, table
from hyperasha.api import load
from hyperasha.cli.console import harmless, show, show_json
from hyperasha.records import TrialRecord
from hyperasha.result import Result
from hyperasha.storage import journal, paths

_LISTED = 16  # the most running trials that the text shows


def status(args: Namespace) -> None:
    """Print the search's state, its running trials and its result so far."""
    updates = _updates(args.directory, args.interval)
    if not args.live:
        state, result = next(updates)
        if args.json:
            show_json(_data(state, result))
        else:
            show(_text(state, result))
    elif args.json:
        for update in updates:
            print(export.dumps(_data(*update)), flush=True)
    elif sys.stdout.isatty():
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False) as live:
            for update in updates:
                live.update(Text(harmless(_text(*update)), no_wrap=True, overflow="ellipsis"), refresh=True)
    else:
        for state, result in updates:
            show(_headline(state, result) if state == "running" else _text(state, result))


def _updates(directory: Path, interval: float) -> Iterator[tuple[str, Result]]:
    """The search each time that it has changed, and a last time when no process runs it."""
    path, size = directory / paths.JOURNAL, None
    while True:
        began = time.process_time()
        running = path.is_file() and journal.in_use(directory)  # first, so that the last update is complete
        if not running:
            result = load(directory)
            yield ("interrupted" if was_cut_off(result) else "ended"), result
            return
        if (grown := path.stat().st_size) and grown != size:
            size = grown
            yield "running", load(directory)
        # A long journal is read less often, so that watching takes little from the trials.
        time.sleep(max(interval, 4 * (time.process_time() - began)))


def _unfinished(result: Result) -> list[TrialRecord]:
    return [run for run in result.runs if run.status is Status.RUNNING]


def was_cut_off(result: Result) -> bool:
    """Whether a search that no process runs has work left."""
    # The journal's last event may come a moment before the timeout that ended the search.
    out_of_time = result.elapsed >= (result.settings.get("timeout") or math.inf) * 0.999
    return not out_of_time and (not result.trials or bool(_unfinished(result)))


def _data(state: str, result: Result) -> dict[str, Any]:
    running = [
        {"id": run.id, "phase": run.phase, "resource": run.resource, "score": run.score, "config": run.config}
        for run in _unfinished(result)
        if not run.parts
    ]
    return {"state": state, **export.overview(result), "running": running}


def _headline(state: str, result: Result) -> str:
    budget = result.settings.get("budget")
    used = number(result.used) + (f" of {number(budget)} ({result.used / budget:.0%})" if budget else "")
    best = f", best score {number(result.best.score)}" if result.best and state == "running" else ""
    clock = timedelta(seconds=round(result.elapsed))
    return f"Search {state} after {clock}: {len(result.trials)} trials, resource {used}{best}."


def _text(state: str, result: Result) -> str:
    lines, runs = [_headline(state, result)], [run for run in _unfinished(result) if not run.parts]
    if runs and state != "ended":
        rows = [(r.id, r.phase, number(r.resource), number(r.score), config_text(r.config)) for r in runs[:_LISTED]]
        lines += ["", f"{state.capitalize()}: {len(runs)}"]
        lines += table(["trial", "phase", "resource", "score", "config"], rows, 1)
    return "\n".join([*lines, "", str(result)])
