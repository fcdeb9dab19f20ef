"""The tables of a search file as the objects that `tune` takes. Each error names its key."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

from brackets import Across, Bracket, Retrain, Schedule, Stop
from brackets.checks import hint, one_of
from brackets.scores import BUILT_IN, Score
from hyperasha.space.parameters import Choice, Float, Int

Table = dict[str, Any]
T = TypeVar("T")

_TYPE_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}
_PARAMETERS: dict[str, type[Float | Int | Choice]] = {"float": Float, "int": Int, "choice": Choice}
_PARAMETER_KEYS = ["type", "low", "high", "log", "step", "options", "when"]
_SCORES = {re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): kind for name, kind in BUILT_IN.items()}
# What other tuners call the same things.
_SYNONYMS = {
    "min": "low",
    "max": "high",
    "values": "options",
    "choices": "options",
    "direction": "mode",
    "goal": "mode",
    "parameters": "space",
    "params": "space",
    "workers": "n_jobs",
    "eta": "reduction_factor",
    "regex": "pattern",
    "epochs": "max_resource",
}


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Say where an error in the settings lies."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from error


def typed(name: str, value: object, kind: type[T]) -> T:
    """Return `value` if it is a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {_TYPE_NAMES[kind]}, got {value!r:.80}")
    return value


def folded(value: Any) -> Any:
    """A keyword as the library spells it, whatever its case and the spaces around it."""
    return value.strip().lower() if isinstance(value, str) else value


def keyword(name: str, value: object, options: Iterable[str]) -> str:
    """The one of `options` that `value` names."""
    return one_of(name, folded(value), options)


def check_keys(table: Table, allowed: Collection[str], required: Collection[str] = ()) -> None:
    """Reject a table with an unknown key, or without a required one."""
    for key in table:
        if key not in allowed:
            meant = (name for name in allowed if name == _SYNONYMS.get(key) or name.startswith(key))
            nearest = hint(next(meant, key), allowed)
            raise ValueError(f"unknown key {key!r}{nearest or '; the keys here are ' + ', '.join(allowed)}")
    for key in required:
        if key not in table:
            raise ValueError(f"the key {key!r} is missing")


def build(kind: type[T], table: Table, without: Collection[str] = ()) -> T:
    """A dataclass from a table of its fields."""
    fields = [field for field in dataclasses.fields(kind) if field.name not in without]  # type: ignore[arg-type]
    check_keys(table, [f.name for f in fields], [f.name for f in fields if f.default is dataclasses.MISSING])
    for field in fields:
        if isinstance(field.default, bool) and field.name in table:
            typed(field.name, table[field.name], bool)
    return kind(**table)


def parameter(name: str, given: Any) -> Any:
    """An entry of [space]. Lists and constants mean what they mean in Python."""
    if not isinstance(given, dict):
        return given
    with within(f"space.{name}"):
        if nested := next((key for key in given if key != "when" and isinstance(given[key], dict)), None):
            raise ValueError(f'parameters do not nest; for a name with a dot, quote it: "{name}.{nested}"')
        check_keys(given, _PARAMETER_KEYS)
        table = dict(given)
        kind = keyword("type", table.pop("type", None) or _evident_type(table), _PARAMETERS)
        return build(_PARAMETERS[kind], table)


def _evident_type(table: Table) -> str:
    if "options" in table:
        return "choice"
    if all(isinstance(table.get(key, 0), int) for key in ("low", "high", "step")) and {"low", "high"} <= set(table):
        # A dropout from 0 to 1 and a depth from 1 to 4 look alike.
        raise ValueError(f'say whether {table["low"]} to {table["high"]} has type = "int" or type = "float"')
    return "float"


def schedule(given: object) -> Schedule:
    """The table [schedule]."""
    table = {key: folded(value) for key, value in typed("schedule", given, dict).items()}
    with within("schedule"):
        if isinstance(table.get("brackets"), list):
            with within("brackets"):
                table["brackets"] = [
                    build(Bracket, bracket, without=["when"]) if isinstance(bracket, dict) else bracket
                    for bracket in table["brackets"]
                ]
        return build(Schedule, table)


def retrain(given: object) -> Retrain | None:
    """The table [retrain], or true for its defaults."""
    if isinstance(given, bool):
        return Retrain() if given else None
    if not isinstance(given, dict):
        raise TypeError(f"retrain must be true, false or a table, got {given!r:.80}")
    with within("retrain"):
        return build(Retrain, {key: folded(value) for key, value in given.items()})


def across(given: object) -> Across | None:
    """The table [across], or a list of tasks."""
    if given is None:
        return None
    table = dict(typed("across", {"tasks": given} if isinstance(given, list) else given, dict))
    with within("across"):
        if "aggregate" in table:
            table["aggregate"] = folded(table["aggregate"])
        if isinstance(ends := table.get("normalize"), dict) and isinstance(table.get("tasks"), list):
            # TOML's keys are all strings.
            table["normalize"] = ends | {task: ends[str(task)] for task in table["tasks"] if str(task) in ends}
        return build(Across, table)


def require(given: object) -> Table:
    """The table [require]. TOML has no None, so a bound is a table of `low` and `high`, or a pair that may hold inf."""
    bounds = dict(typed("require", given, dict))
    for name, ends in bounds.items():
        if not isinstance(ends, list):
            with within(f"require.{name}"):
                check_keys(typed("a bound, as in { high = 5 },", ends, dict), ["low", "high"])
            bounds[name] = ends.get("low"), ends.get("high")
    return bounds


def stop(given: object) -> Stop | None:
    """The table [stop]."""
    with within("stop"):
        return None if given is None else build(Stop, typed("it", given, dict))


def logger(given: object) -> Any:
    """A table with the `type` of a logger, and its arguments."""
    from hyperasha.integrations.trackers import MLflowLogger, TensorBoardLogger

    table = dict(typed("each", given, dict))
    if keyword("type", table.pop("type", None), ["tensorboard", "mlflow"]) == "mlflow":
        check_keys(table, ["experiment", "tracking_uri"])
        return MLflowLogger(**table)
    check_keys(table, ["folder"], ["folder"])
    return TensorBoardLogger(**table)


def score(given: object) -> Score:
    """A built-in score's name, or a table of its `type` and options."""
    table = dict(given) if isinstance(given, dict) else {"type": given}
    with within("score"):
        check_keys(table, ["type", "c", "window", "detrend"], ["type"])
        return build(_SCORES[keyword("type", table.pop("type"), _SCORES)], table)
