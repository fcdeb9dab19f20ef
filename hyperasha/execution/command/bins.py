"""Joins a command's many reports, such as one for each episode, into one for each stretch of resource."""

import math
from typing import Any, NamedTuple

from brackets.ladder import REACH, reached
from brackets.values import is_missing


class Reading(NamedTuple):
    """One report."""

    resource: float
    value: float | list[float]
    metrics: dict[str, Any]


class Bins:
    """A stretch is reported at its end, with all its values, once a report lies beyond it."""

    def __init__(self, every: float, max_resource: float) -> None:
        self._every, self._max_resource = every, max_resource
        self._held: list[Reading] = []
        self._has_measured = False

    def add(self, reading: Reading) -> list[Reading]:
        """Take a report, and return those that are now complete."""
        self._has_measured |= not is_missing(reading.value)
        ready = self._flush(self._end()) if self._held and not reached(self._end(), reading.resource) else []
        if not reading.resource or not reached(self._max_resource, reading.resource):
            return [*ready, reading]
        if self._has_measured:  # NaN before the first episode has ended would spoil its whole stretch
            self._held.append(reading)
        return ready

    def finish(self) -> list[Reading]:
        """The last stretch of a command that has ended well. Its last episode seldom ends on its last step."""
        if not self._held:
            return []
        return self._flush(self._end() if reached(self._end(), self._max_resource) else self._held[-1].resource)

    def _end(self) -> float:
        return min(math.ceil(self._held[0].resource / self._every * REACH) * self._every, self._max_resource)

    def _flush(self, resource: float) -> list[Reading]:
        held, self._held = self._held, []
        values = [value for one in held for value in (one.value if isinstance(one.value, list) else [one.value])]
        return [Reading(resource, values, {name: value for one in held for name, value in one.metrics.items()})]
