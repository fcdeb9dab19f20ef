"""The user's description of the brackets, and the ladders that follow from it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

from brackets.checks import number, one_of, positive, whole
from brackets.ladder import Ladder, reached, rung_levels

# By default no trial is judged on less than this part of a full training, however often it reports.
SHORTEST_GRACE = 1 / 100
LONGEST_GRACE = 1 / 3
ETA = 3


@dataclass(frozen=True)
class Bracket:
    """One successive-halving schedule.

    Parameters
    ----------
    grace_period
        The resource that each of its trials gets before it is first judged.
    reduction_factor
        Its own eta. Default: the schedule's.
    share
        A fixed fraction of new trials. Brackets without one split the rest by `allocation`. If all
        have one, the shares are relative weights.
    when
        A function of the configuration. The bracket takes exactly the trials for which it is true,
        and ranks them apart from all others.
    """

    grace_period: float
    reduction_factor: float | None = None
    share: float | None = None
    when: Callable[[dict[str, Any]], object] | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, grace_period=0, reduction_factor=1, share=0)
        positive("grace_period", self.grace_period)
        if self.when is not None and not callable(self.when):
            raise TypeError(f"when must be a function of the configuration, got {self.when!r}")
        if self.when is not None and self.share is not None:
            raise ValueError(f"share={self.share} contradicts when=: a routed bracket takes what its rule picks")


@dataclass(frozen=True)
class Schedule:
    """The brackets, how trials are spread over them, and how they are promoted.

    Parameters
    ----------
    grace_period
        The shortest grace period. Default: the objective's first report, times eta until it is at
        least 1% of `max_resource`.
    reduction_factor
        eta: each rung lies eta times as far as the one before, and about 1/eta of the trials pass it. By default the
        rungs are threefold apart, and how many pass each is learned, unless `brackets` or `allocation` is set.
    brackets
        A count, a list of grace periods, or a list of `Bracket`. Default: one for each rung up to about
        a third of `max_resource`.
    allocation
        "adaptive", "equal" (resource), "hyperband" (the paper's trial counts) or "round_robin".
    promotion
        "auto" pauses trials that can resume and stops the others; "stop" never pauses; "sync" waits
        for whole cohorts.
    ties
        "first": the earlier report wins. "share": the same, but a trial that ties with the cutoff is not stopped
        while fewer than 1/eta have passed. "keep": only strictly better rivals count.
    min_rung_size
        The scores that a rung needs before it stops a trial. Default: eta, rounded up.
    """

    grace_period: float | None = None
    reduction_factor: float | None = None
    brackets: int | Sequence[float | Bracket] | None = None
    allocation: str = "adaptive"
    promotion: str = "auto"
    ties: str = "share"
    min_rung_size: int | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, grace_period=0, reduction_factor=1)
        one_of("allocation", self.allocation, ["adaptive", "equal", "hyperband", "round_robin"])
        one_of("promotion", self.promotion, ["auto", "stop", "sync"])
        one_of("ties", self.ties, ["share", "first", "keep"])
        if self.min_rung_size is not None:
            object.__setattr__(self, "min_rung_size", whole("min_rung_size", self.min_rung_size, 1))
            if self.promotion == "sync":
                raise ValueError(
                    f"min_rung_size={self.min_rung_size} contradicts promotion='sync', which judges whole cohorts"
                )
        if isinstance(self.brackets, Number):
            object.__setattr__(self, "brackets", whole("brackets", self.brackets, 1))
        elif self.brackets is not None:
            object.__setattr__(self, "brackets", self._checked_brackets(self.brackets))

    def _checked_brackets(self, given: object) -> tuple[Bracket, ...]:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TypeError(f"brackets must be a count, or a list of grace periods or Brackets, got {given!r}")
        listed = tuple(b if isinstance(b, Bracket) else Bracket(positive("each of brackets", b)) for b in given)
        if all(b.when for b in listed):
            raise ValueError(f"brackets must hold at least one bracket without when=, got {given!r}")
        shortest = min(b.grace_period for b in listed)
        if self.grace_period not in (None, shortest):
            raise ValueError(
                f"grace_period={self.grace_period} contradicts brackets, whose shortest grace period is {shortest}"
            )
        shares = [b.share for b in listed if not b.when]
        if None in shares and reached(fixed := sum(s or 0 for s in shares), 1):
            raise ValueError(f"the brackets' shares add up to {fixed}, leaving nothing for those without a share")
        return listed

    @property
    def listed(self) -> list[Bracket]:
        """The brackets that were given one by one, if any."""
        return [b for b in self.brackets if isinstance(b, Bracket)] if isinstance(self.brackets, tuple) else []

    @property
    def learns_eta(self) -> bool:
        """Whether it is left to the search how many trials pass each rung."""
        return self.reduction_factor is None and self.brackets is None and self.allocation == "adaptive"

    @property
    def needs_first_report(self) -> bool:
        """Whether the ladders depend on where the objective first reports."""
        return self.grace_period is None and not self.listed

    def ladders(self, max_resource: float, first_report: float = 0) -> list[Ladder]:
        """One ladder per bracket. Until `first_report` is known, the deepest that it could give."""
        brackets = self.listed or [Bracket(g) for g in self._grace_periods(max_resource, first_report)]
        ladders: list[Ladder] = []
        for bracket in brackets:
            if not reached(max_resource, bracket.grace_period):
                raise ValueError(
                    f"grace_period must be at most max_resource={max_resource}, got {bracket.grace_period}"
                )
            eta = bracket.reduction_factor or self.reduction_factor or ETA
            ladders.append(Ladder(rung_levels(bracket.grace_period, eta, max_resource), eta, len(ladders)))
        if self.allocation != "adaptive" or self.promotion == "sync":
            return ladders
        # Adaptive allocation learns from patient trials' early scores, so nested ladders share tables.
        open_to_all = [lad for lad, b in zip(ladders, brackets, strict=True) if not b.when]
        base = min(open_to_all, key=lambda lad: lad.rungs[0])
        nested = [lad for lad in open_to_all if lad.eta == base.eta and lad.rungs == base.rungs[-len(lad.rungs) :]]
        return [Ladder(lad.rungs, lad.eta, base.group) if lad in nested else lad for lad in ladders]

    def _grace_periods(self, max_resource: float, first_report: float) -> tuple[float, ...]:
        eta, count = self.reduction_factor or ETA, self.brackets
        if self.grace_period is not None:
            if not reached(max_resource, self.grace_period):
                return (self.grace_period,)
            levels = rung_levels(self.grace_period, eta, max_resource)
            if isinstance(count, int) and count > len(levels):
                raise ValueError(
                    f"brackets={count} contradicts grace_period={self.grace_period}, which leaves room for "
                    f"{len(levels)} up to max_resource={max_resource}"
                )
        else:
            shortest = max_resource * SHORTEST_GRACE
            levels = rung_levels(min(first_report, max_resource) or shortest, eta, max_resource)
            too_short = sum(not reached(level, shortest) for level in levels)
            if isinstance(count, int):
                too_short = min(too_short, max(0, len(levels) - count))
            levels = levels[too_short:]
        if not isinstance(count, int):
            distances = [round(abs(math.log(level / max_resource / LONGEST_GRACE)), 9) for level in levels]
            count = distances.index(min(distances)) + 1
        return levels[:count]


def _check_numbers(settings: object, **bounds: float) -> None:
    """Check the named fields that are set, and store them as plain Python numbers."""
    for name, above in bounds.items():
        if (value := getattr(settings, name)) is not None:
            object.__setattr__(settings, name, number(name, value, above))
