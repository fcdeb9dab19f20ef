"""The settings that define a search, as the journal's first event holds them, and what a resume may change."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from brackets import Retrain, Schedule
from brackets.checks import one_of, positive, whole
from brackets.scores import Custom, Score
from hyperasha.space import Config, Space
from hyperasha.space.parameters import Choice
from hyperasha.storage.codec import Codec, name_of
from hyperasha.storage.journal import Event


@dataclass(frozen=True)
class Limits:
    """What ends a search. Unlike its other settings, these may change when it is resumed."""

    budget: float | None = None
    n_trials: int | None = None
    timeout: float | None = None
    retrain: Retrain | None = None

    def __post_init__(self) -> None:
        for name in ("budget", "timeout"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive(name, getattr(self, name)))
        if self.n_trials is not None:
            object.__setattr__(self, "n_trials", whole("n_trials", self.n_trials, 1))
        if not isinstance(self.retrain, Retrain | None):
            raise TypeError(f"retrain must be a Retrain(...) or None, got {self.retrain!r}")

    def extend(self, earlier: Event) -> bool:
        """Whether these ask for more than an earlier session's limits did."""
        now = asdict(self)
        if self.retrain and now["retrain"] != earlier["retrain"]:
            return True
        return any((now[key] or math.inf) > (earlier[key] or math.inf) for key in ("budget", "n_trials", "timeout"))


def codec_for(space: Space, configs: list[Config]) -> Codec:
    """A codec that knows every object that a configuration of this search can hold."""
    choices = [list(p.options) for _, p in sorted(space.params.items()) if isinstance(p, Choice)]
    return Codec([choices, configs])


def definition(
    space: Space, mode: str, max_resource: float, schedule: Schedule, score: Score, seed: int | None, codec: Codec
) -> Event:
    """Check the settings that a resume may not change, and give them as JSON data."""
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
