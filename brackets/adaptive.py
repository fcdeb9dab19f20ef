"""Adaptive allocation: learn how early this problem can be judged."""

from collections.abc import Sequence

from brackets.ladder import Ladder
from brackets.rung import Rung


class Hedge:
    def __init__(self, ladders: Sequence[Ladder], paths: Sequence[Sequence[Rung]]) -> None:
        self._ladders = ladders

    def weights(self) -> list[float]:
        return [1.0] * len(self._ladders)
