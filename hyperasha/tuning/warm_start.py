"""The `warm_start` argument: run folders, results and Optuna studies, each as an `EarlierSearch`."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from brackets.lessons import Lesson
from hyperasha.result import Result
from hyperasha.samplers.earlier import EarlierSearch
from hyperasha.space import Space
from hyperasha.space.parameters import Choice, Float, Int
from hyperasha.storage.codec import Codec, Opaque, name_of
from hyperasha.tuning.opening import read_folder

Losses = dict[float, float] | None
FEWEST_TRIALS = 4  # behind a lesson that is carried over
FARTHEST = 0.5  # outside a range, in its own widths; a trial beyond that says little about it


def earlier_searches(given: object, space: Space) -> list[EarlierSearch]:
    """One search or a list of them. Each must have scores on some parameter of this space."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return [_earlier(source, space) for source in (given if is_list else [given]) if source is not None]  # type: ignore[attr-defined]


def _earlier(source: Any, space: Space) -> EarlierSearch:
    name = f"warm_start={source!r:.80}"
    if isinstance(source, str | os.PathLike):
        source = read_folder(Path(source), Codec(), None)
    lessons: dict[float, Lesson] = {}
    if isinstance(source, Result):
        trials = [(trial.config, _losses(source, trial)) for trial in source.trials if trial.rungs or trial.failure]
        group = min(source.ladders, key=lambda ladder: ladder.rungs[0]).group if source.ladders else None
        lessons = {one.level / source.max_resource: one for one in source.lessons if one.group == group}
    elif hasattr(source, "get_trials") and hasattr(source, "directions"):
        trials = _study_trials(source)
    else:
        raise TypeError(f"warm_start takes run folders, Results and Optuna studies, got {source!r:.80}")
    placed = [(units, losses) for config, losses in trials if (units := _units(config, space))]
    if not any(losses for _, losses in placed):
        names = sorted({name for config, _ in trials for name in config})
        raise ValueError(f"{name} has no scored trial that lies in or near this space; its parameters are {names}")
    return EarlierSearch(
        [units for units, _ in placed],
        [losses for _, losses in placed],
        {share: one.trust for share, one in lessons.items()},
        {share: (one.agreement, one.weight) for share, one in lessons.items() if one.trials >= FEWEST_TRIALS},
    )


def _losses(result: Result, trial: Any) -> Losses:
    ladder = result.ladders[trial.bracket]
    keys = {one.rung / result.max_resource: result.lesson_at(ladder, one.rung).key_of(one) for one in trial.rungs}
    return None if trial.failure else keys


def _study_trials(study: Any) -> list[tuple[dict[str, Any], Losses]]:
    """A pruned trial counts with its values at a few steps, which stand for rungs."""
    if len(study.directions) > 1:
        raise ValueError(f"warm_start takes a study with one objective, got {len(study.directions)}")
    sign = 1 if study.direction.name == "MINIMIZE" else -1
    trials = [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]
    steps = sorted({step for trial in trials for step in trial.intermediate_values})
    shares = (
        {steps[3**i - 1]: 3**i / (len(steps) + 1) for i in range(int(math.log(len(steps), 3)) + 1)} if steps else {}
    )
    found: list[tuple[dict[str, Any], Losses]] = []
    for trial in trials:
        values = {
            share: trial.intermediate_values[step]
            for step, share in shares.items()
            if step in trial.intermediate_values
        }
        if trial.state.name == "COMPLETE":
            values[1] = trial.value
        if trial.state.name == "FAIL" or not all(map(math.isfinite, values.values())):
            found.append((trial.params, None))
        elif values:
            found.append((trial.params, {share: sign * value for share, value in values.items()}))
    return found


def _units(config: Mapping[str, Any], space: Space) -> dict[str, float]:
    """Where an earlier configuration lies. Empty if it has an option that is gone, or is far outside a range."""
    units = {}
    for name, param in space.params.items():
        if name not in config or param.count == 1:
            continue
        value = config[name]
        if isinstance(value, Opaque) and isinstance(param, Choice):  # a run folder knows an object by its name
            value = next((option for option in param.options if name_of(option) == value.name), value)
        try:
            units[name] = param.unit_of(value) if isinstance(param, Float | Int) else param.locate(value)
        except (ValueError, TypeError):
            return {}
    return units if all(-FARTHEST <= unit <= 1 + FARTHEST for unit in units.values()) else {}
