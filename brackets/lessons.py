"""What a search has learned about one rung. `learning` works it out, and the rung then goes by it."""

from msgspec import Struct

from brackets.ladder import Resource, quota
from brackets.trials import Judgment

USUAL_AGREEMENT = 0.5  # three pairs in four keep their order


class Lesson(Struct, frozen=True, omit_defaults=True):
    """The defaults stand for a rung about which nothing is known yet.

    Attributes
    ----------
    group, level
        The rung table.
    agreement, trials
        How well its order foretold the order at later rungs: 1 if always, 0 if by chance, -1 if always the wrong way
        round. It rests on this many trials.
    weight, most_gain
        How much a curve's trend counts in its forecast, and the most that the trend can gain it.
    eta
        One trial in this many passes. None where the schedule fixes that.
    failed, spare_places
        How many of its trials have failed since, and how many more pass in place of those that were among the best.
    """

    group: int
    level: Resource
    agreement: float = USUAL_AGREEMENT
    trials: int = 0
    weight: float = 1
    most_gain: float | None = None
    eta: float | None = None
    failed: int = 0
    spare_places: int = 0

    @property
    def trust(self) -> float:
        """The agreement, on a scale where 0 is that of a usual rung."""
        return 3 * (self.agreement - USUAL_AGREEMENT)

    def places(self, count: int, usual_eta: float) -> int:
        """How many pass of this many keys."""
        return quota(count, self.eta or usual_eta) + self.spare_places

    def forecast(self, loss: float, trend: float) -> float:
        """The final loss to expect of a curve."""
        change = self.weight * trend
        return loss + (change if self.most_gain is None or change > -self.most_gain else -self.most_gain)

    def key_of(self, judgment: Judgment) -> float:
        """The key that the rung now ranks a judgment by. A forecast changes as the search learns."""
        return self.forecast(*judgment.basis) if judgment.basis else judgment.key
