"""Points of the unit cube as the features that a model compares."""

from numbers import Real

import numpy as np

from hyperasha.models.linear import Array
from hyperasha.space import Config, Space
from hyperasha.space.parameters import Choice, Parameter

MOST_TABULATED = 1024  # a range with more values is treated as continuous
WIDEST_CODE = 16  # a choice with more options gets random codes of this width, in place of one column per option


class Features:
    """Turns points into rows whose distances mean something to a model.

    A number is one column. A choice has no order, so it gets several columns that put all its options equally far
    apart. A parameter that is absent under its condition is 0. Constants are left out.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self.names = [name for name, param in space.params.items() if param.count != 1]
        self._tables = {name: table for name in self.names if (table := _table(space.params[name]))}
        widths = [self._tables[name][1].shape[1] if name in self._tables else 1 for name in self.names]
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self._allowed = {
            name: {parent: [space.params[parent].locate(v) for v in values] for parent, values in parents.items()}
            for name, parents in space.conditions.items()
        }

    def point(self, config: Config) -> list[float]:
        """Where a configuration lies. Absent parameters sit in the middle."""
        return [self._space.params[name].locate(config[name]) if name in config else 0.5 for name in self.names]

    def config(self, point: Array) -> Config:
        """The configuration at a point."""
        units = dict(zip(self.names, point.tolist(), strict=True))
        return self._space.at([units.get(name, 0.5) for name in self._space.params])

    def of(self, points: Array) -> Array:
        """One row of features per point."""
        if not self._tables and not self._allowed:
            return points - 0.5
        given = dict(zip(self.names, points.T, strict=True))
        units: dict[str, Array] = {}  # NaN where absent
        columns = []
        for name, param in self._space.params.items():
            unit = given[name] if name in given else np.full(len(points), param.locate(param.at(0.5)))
            column = unit[:, None] - 0.5
            if name in self._tables:
                places, codes = self._tables[name]
                index = np.searchsorted((places[1:] + places[:-1]) / 2, unit)
                unit, column = places[index], codes[index]
            for parent, allowed in self._allowed.get(name, {}).items():
                present = np.isin(units[parent], allowed)
                unit, column = np.where(present, unit, np.nan), column * present[:, None]
            units[name] = unit
            if name in given:
                columns.append(column)
        return np.hstack(columns)


def _table(param: Parameter) -> tuple[Array, Array] | None:
    """A discrete parameter's places on the unit interval, and the features of each."""
    if isinstance(param, Choice):
        count = param.count
        places = (np.arange(count) + 0.5) / count
        if all(isinstance(option, Real) for option in param.options):  # such as batch sizes, which have an order
            return places, places[np.argsort(np.argsort(np.array(param.options, dtype=float)))][:, None] - 0.5
        if count <= WIDEST_CODE:
            return places, np.eye(count) / np.sqrt(2)
        return places, np.random.default_rng(0).normal(size=(count, WIDEST_CODE)) / np.sqrt(2 * WIDEST_CODE)
    if param.count is None or param.count > MOST_TABULATED:
        return None
    places = np.array([param.locate(param.nth(i)) for i in range(param.count)])
    return places, places[:, None] - 0.5
