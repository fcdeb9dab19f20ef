"""What a sampler is shown of the state."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from brackets import Judgment
from hyperasha.records import Observation


class Observations(Sequence[Observation]):
    """Each trial's first judgment at each rung, and each failure, in order.

    A judgment becomes an `Observation` only when a sampler reads it. Loading a search never does, and in a large
    search the cycle collector's passes over all kept objects are much of the cost.
    """

    def __init__(self) -> None:
        self.unread: list[Judgment | Observation] = []
        self._read: list[Observation] = []

    def __len__(self) -> int:
        return len(self._read) + len(self.unread)

    def __getitem__(self, place: Any) -> Any:
        return self._all()[place]

    def __iter__(self) -> Iterator[Observation]:
        return iter(self._all())

    def forget(self, trials: set[int], scores_too: bool) -> None:
        """Leave out these trials' failures, and perhaps their scores."""
        self._read = [seen for seen in self if seen.trial not in trials or not (scores_too or seen.score is None)]

    def rescore(self, score_at: Callable[[int, float], float]) -> None:
        """Give each observation the score that its trial now has at that rung."""
        self._read = [seen if seen.score is None else seen._replace(score=score_at(*seen[:2])) for seen in self]

    def _all(self) -> list[Observation]:
        for seen in self.unread:
            self._read.append(seen if isinstance(seen, Observation) else Observation(seen.trial, seen.rung, seen.score))
        self.unread.clear()
        return self._read
