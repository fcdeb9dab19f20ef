"""What defines a search, as the journal's first event holds it, and what a resume may change."""

import math
from dataclasses import fields
from typing import Any

from brackets import Across, Schedule
from brackets.checks import one_of, positive, whole
from brackets.scores import Custom, Score
from hyperasha.space import Config, Space
from hyperasha.space.parameters import Choice
from hyperasha.storage.codec import Codec, name_of
from hyperasha.storage.events import Code
from hyperasha.storage.fingerprints import changed, fingerprint

OBJECTIVE = "the objective"


def codec_for(space: Space, configs: list[Config]) -> Codec:
    """A codec that knows every object that a configuration of this search can hold."""
    choices = [list(p.options) for _, p in sorted(space.params.items()) if isinstance(p, Choice)]
    return Codec([choices, configs])


def definition(
    space: Space, mode: str, max_resource: float, schedule: Schedule, score: Score, seed: int | None, codec: Codec
) -> dict[str, Any]:
    """Check the settings that define a search, and give them as JSON data."""
    mode, max_resource = one_of("mode", mode, ["min", "max"]), positive("max_resource", max_resource)
    if not isinstance(schedule, Schedule):
        raise TypeError(f"schedule must be a Schedule(...), got {schedule!r}")
    schedule.ladders(max_resource)
    plan = {field.name: getattr(schedule, field.name) for field in fields(schedule)}
    if schedule.listed:
        plan["brackets"] = [vars(bracket) | {"when": bracket.when is not None} for bracket in schedule.listed]
    return {
        **({} if seed is None else {"seed": whole("seed", seed, 0)}),
        "mode": mode,
        "max_resource": max_resource,
        "space": codec.encode(space.describe()),
        "constraint": space.constraint is not None,
        "schedule": plan,
        "score": {"name": "function", "function": name_of(score.function)}
        if isinstance(score, Custom)
        else {"name": type(score).__name__, **codec.encode(vars(score))},
    }


def across_settings(across: Across | None, mode: str, schedule: Schedule) -> dict[str, Any] | None:
    """Check `across` against the other settings, and give it as JSON data."""
    if across is None:
        return None
    across.fixed_scales(mode)
    if schedule.promotion == "sync":
        raise ValueError("across lets no worker wait for another, so it can't go with Schedule(promotion='sync')")
    if (codec := Codec([across.tasks])).object_count:
        raise TypeError(f"tasks must be names or numbers that the objective looks up, got {across.tasks!r:.80}")
    return dict(codec.encode(vars(across)))


def code_of(objective: object, space: Space, schedule: Schedule, score: Score) -> Code:
    """The digests of all of the user's code that a search's scores depend on."""
    subjects = {
        OBJECTIVE: objective,
        "the score function": score.function if isinstance(score, Custom) else None,
        "the constraint": space.constraint,
        **{f"the rule of bracket {i}": bracket.when for i, bracket in enumerate(schedule.listed)},
    }
    for name, param in space.params.items():
        for place, option in enumerate(param.options if isinstance(param, Choice) else ()):
            if Codec([option]).object_count:  # the definition holds any other option in full
                subjects[f"option {place} of {name!r}"] = option
    return {subject: fingerprint(value) for subject, value in subjects.items() if value is not None}


def code_changes(recorded: Code, given: Code) -> list[str]:
    """Where the given code departs from the recorded, each as a phrase."""
    parts = {subject: changed(recorded[subject], own) for subject, own in given.items() if subject in recorded}
    return [f"{subject} has changed ({', '.join(names[:5])})" for subject, names in parts.items() if names]


def refusals(recorded: dict[str, Any], given: dict[str, Any], names_matter: bool) -> list[str]:
    """The changes of definition that a resume may not make, each as a phrase.

    Functions and classes are compared by content. Their names matter only in a folder that has no digests.
    """

    def comparable(data: Any) -> Any:
        if isinstance(data, list):
            return list(map(comparable, data))
        if not isinstance(data, dict):
            return data
        if not names_matter and ("$object" in data or data.get("name") == "function"):
            return {key: value for key, value in data.items() if key not in ("$object", "function")}
        return {key: comparable(value) for key, value in data.items()}

    given = given | {"schedule": given["schedule"] | {"ties": recorded["schedule"].get("ties")}}
    before, now = comparable({key: recorded[key] for key in given}), comparable(given)
    for name, old in before["space"].items():
        if isinstance(old, dict) and _is_widened(old, now["space"].get(name, {})):
            now["space"][name] = old
    return differences(before, now)


def _is_widened(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether a parameter still has all its values, so that every trial so far lies in it."""
    if any(old.get(key) != new.get(key) for key in ("kind", "step", "when")) or old.get("kind") == "distribution":
        return False
    if "options" in old:
        return set(map(repr, old["options"])) <= set(map(repr, new["options"]))
    steps_down = (old["low"] - new["low"]) / old["step"] if old["step"] else 0
    is_on_grid = math.isclose(steps_down, round(steps_down), abs_tol=1e-9)
    return bool(new["low"] <= old["low"] and new["high"] >= old["high"] and old["log"] == new["log"] and is_on_grid)


def differences(recorded: Any, given: Any, path: str = "") -> list[str]:
    """Where the given settings depart from the recorded ones, each as a phrase."""
    if isinstance(recorded, dict) and isinstance(given, dict):
        found = []
        for key in {**recorded, **given}:
            place = f"{path}.{key}" if path else key
            if key in recorded and key in given:
                found += differences(recorded[key], given[key], place)
            else:
                found.append(f"{place} {'is new' if key in given else 'is missing'}")
        return found
    return [] if recorded == given else [f"{path} was {recorded!r:.200} and is now {given!r:.200}"]
