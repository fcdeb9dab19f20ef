"""The subcommands that steer a running search: `add` and `stop`."""

import json
import re
import time
from argparse import Namespace
from typing import Any

from brackets import Status
from brackets.checks import hint
from hyperasha.analysis.text import config_text, value_text
from hyperasha.api import load
from hyperasha.cli.console import show, show_json
from hyperasha.space import Space
from hyperasha.space.parameters import Choice, Float, Int, Parameter
from hyperasha.storage import journal, requests
from hyperasha.storage.codec import Codec
from hyperasha.storage.events import Steered

_PATIENCE = 3.0  # seconds to wait for a running search to take a request


def add(args: Namespace) -> None:
    """Queue a configuration."""
    space, config = load(args.directory).settings["space"], {}
    for word in args.values:
        name, equals, text = word.partition("=")
        if not equals or (space and name not in space) or name in config:
            raise ValueError(f"give each parameter once, as name=value, got {word!r}{hint(name, space)}")
        config[name] = _value(name, text, space.get(name, {}))
    _send(args, Steered(config=Codec().encode(config)), f"{config_text(config)} is next, as far as the limits allow")


def _value(name: str, text: str, described: dict[str, Any]) -> Any:
    """A typed value as the parameter has it."""
    try:
        value = json.loads(text.lower() if text in ("True", "False") else "null" if text == "None" else text)
    except ValueError:
        value = text
    if named := [option for option in described.get("options", ()) if value_text(option) == text]:
        return named[0]
    if "options" in described:
        param: Parameter = Choice(described["options"])
    elif "low" in described:
        param = (Int if described["kind"] == "int" else Float)(described["low"], described["high"])
        value = float(text) if re.fullmatch(r"[+-]?\.\d+", text) else value  # JSON wants a digit before the point
    else:
        return value
    return Space({name: param}).checked({name: value}, "the request")[name]


def stop(args: Namespace) -> None:
    """End one trial, or wind the search down."""
    if args.trial is None:
        load(args.directory)
        _send(args, Steered(), "the search starts nothing new, and goes on to its retraining")
        return
    result = load(args.directory)
    trial = next((t for t in result.trials if args.trial in (t.id, *(part.id for part in t.parts))), None)
    if trial is None or trial.status not in (Status.RUNNING, Status.PAUSED):
        raise ValueError(
            f"trial {args.trial} is {trial.status if trial else 'no trial of the search'}, so it can't be stopped"
        )
    _send(args, Steered(trial=trial.id), f"trial {trial.id} is stopped")


def _send(args: Namespace, request: Steered, effect: str) -> None:
    path, deadline = requests.leave(args.directory, request), time.monotonic() + _PATIENCE
    while path.exists() and journal.in_use(args.directory) and time.monotonic() < deadline:
        time.sleep(0.05)
    is_taken = not path.exists()
    if is_taken and (refusal := load(args.directory).requests.get(path.stem)):
        raise ValueError(refusal)
    if args.json:
        show_json({"taken": is_taken})
    else:
        show(f"Done: {effect}." if is_taken else f"Queued. Once the search reads it, {effect}.")
