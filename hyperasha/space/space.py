"""The search space: parameters, the conditions between them, and a constraint."""

import graphlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from brackets.checks import hint
from hyperasha.space.parameters import Choice, Float, Int, Parameter, same
from hyperasha.space.spellings import as_parameter

Config = dict[str, Any]


class Space:
    """A search space.

    Parameters
    ----------
    params
        Names, each with a `Float`, `Int`, `Choice`, list, frozen `scipy.stats` distribution or constant.
    constraint
        A function of the configuration. Those for which it is false are never tried.

    Examples
    --------
    >>> space = Space({"width": [48, 64], "heads": [3, 4]}, constraint=lambda c: c["width"] % c["heads"] == 0)
    >>> space.allows({"width": 64, "heads": 3})
    False
    """

    def __init__(self, params: Mapping[str, Any], constraint: Callable[[Config], object] | None = None) -> None:
        if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
            raise TypeError(f"space must be a Space or a dict from names to parameters, got {params!r}")
        if constraint is not None and not callable(constraint):
            raise TypeError(f"constraint must be a function of the configuration, got {constraint!r}")
        self.constraint = constraint
        given = {name: as_parameter(name, value) for name, value in params.items()}
        self.conditions = {name: _conditions(name, p, given) for name, p in given.items() if p.when is not None}
        try:
            graphlib.TopologicalSorter(self.conditions).prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"the space's when= conditions form a circle: {' -> '.join(error.args[1])}") from None
        self.params: dict[str, Parameter] = {}  # in the order given, but each after those it depends on

        def place(name: str) -> None:
            for parent in self.conditions.get(name, ()):
                place(parent)
            self.params.setdefault(name, given[name])

        for name in given:
            place(name)
        counts = [p.count for p in self.params.values()]
        #: An upper bound on the number of configurations.
        self.size: float = math.inf if None in counts else math.prod(count or 1 for count in counts)

    def __repr__(self) -> str:
        return f"Space({self.params!r})"

    def active(self, name: str, config: Mapping[str, Any]) -> bool:
        """Whether a parameter is present, given the values of those that it depends on."""
        return name not in self.conditions or all(
            parent in config and any(same(config[parent], value) for value in values)
            for parent, values in self.conditions[name].items()
        )

    def allows(self, config: Config) -> bool:
        """Whether the constraint accepts a configuration."""
        return self.constraint is None or bool(self.constraint(dict(config)))

    def at(self, point: Sequence[float], fixed: Mapping[str, Any] | None = None) -> Config:
        """The configuration at a point of the unit cube, which has one coordinate per parameter."""
        config: Config = {}
        for (name, param), unit in zip(self.params.items(), point, strict=True):
            if self.active(name, config):
                config[name] = fixed[name] if fixed and name in fixed else param.at(unit)
        return config

    def locate(self, config: Mapping[str, Any]) -> list[float | None]:
        """A configuration's point in the unit cube, with None for absent parameters."""
        return [param.locate(config[name]) if name in config else None for name, param in self.params.items()]

    def checked(self, config: object, source: str) -> Config:
        """A configuration from outside, with each value in the space's own type. It may be partial."""
        if not isinstance(config, Mapping) or not all(isinstance(name, str) for name in config):
            raise TypeError(f"{source} must be a dict from parameter names to values, got {config!r}")
        result = dict(config)
        for name, value in config.items() if self.params else ():
            if name not in self.params:
                raise ValueError(f"{source} has {name!r}, which is not in the space{hint(name, self.params)}")
            param = self.params[name]
            try:
                unit = param.locate(value)
            except ValueError as error:
                raise ValueError(f"{name!r} in {source} {error}") from None
            if isinstance(param, Choice):
                result[name] = param.at(unit)
            elif isinstance(param, Int | Float):
                result[name] = int(value) if isinstance(param, Int) else float(value)
        return result

    def grid(self) -> Iterator[Config]:
        """Every configuration of a finite space, allowed or not."""
        names = list(self.params)
        # A stack and no recursion, which a thousand parameters would exhaust.
        stack: list[Iterator[Config]] = [iter([{}])]
        while stack:
            if (config := next(stack[-1], None)) is None:
                stack.pop()
            elif len(stack) > len(names):
                yield config
            else:
                stack.append(self._extended(config, names[len(stack) - 1]))

    def _extended(self, config: Config, name: str) -> Iterator[Config]:
        if not self.active(name, config):
            return iter([config])
        param = self.params[name]
        return ({**config, name: param.nth(index)} for index in range(param.count or 0))

    def describe(self) -> dict[str, dict[str, Any]]:
        """Each parameter's settings, for the journal."""
        return {
            name: param.describe() | ({"when": self.conditions[name]} if name in self.conditions else {})
            for name, param in self.params.items()
        }


def _conditions(name: str, param: Parameter, params: Mapping[str, Parameter]) -> dict[str, list[Any]]:
    """A parameter's `when`, as the values that each parent may take."""
    if not isinstance(param.when, Mapping):
        raise TypeError(f"when= of {name!r} must be a dict such as {{'optimizer': 'sgd'}}, got {param.when!r}")
    conditions = {}
    for parent, wanted in param.when.items():
        if parent not in params:
            raise ValueError(f"when= of {name!r} names {parent!r}, which is not in the space{hint(parent, params)}")
        source = params[parent]
        if source.count is None:
            raise ValueError(
                f"when= of {name!r} must name a parameter with distinct values, but {parent!r} is continuous"
            )
        is_option = isinstance(source, Choice) and any(same(option, wanted) for option in source.options)
        values = list(wanted) if isinstance(wanted, list | tuple | set | range) and not is_option else [wanted]
        try:
            conditions[parent] = [source.at(unit) for unit in sorted(map(source.locate, values))]
            if not values or not (isinstance(source, Choice) or conditions[parent] == sorted(values)):
                raise ValueError(f"must have values that it can take, got {wanted!r}")
        except ValueError as error:
            raise ValueError(f"{parent!r} in when= of {name!r} {error}") from None
    return conditions
