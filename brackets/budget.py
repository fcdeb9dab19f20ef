"""The resource ledger: what is used, what is promised, and what must be left for a winner to finish."""

import math

from brackets.ladder import REACH
from brackets.runs import Run


class Budget:
    """Each running trial holds a claim up to its next rung, so a granted step never overdraws."""

    def __init__(self, max_resource: float) -> None:
        self.max_resource = max_resource
        self.limit = math.inf
        self.trials = math.inf  # the limit in trials
        self.claimed: float = 0  # used, plus the running trials' way to their next rungs
        self.expected: float = 0  # what the running trials will probably need beyond that
        self.overdraft: float = 0  # one report for each worker but the winner's
        self.targets: dict[int, float] = {}  # the next rung of each running trial
        self._accounts: dict[int, tuple[float, float]] = {}
        self.overshoot: float = 0  # the furthest that a report has landed past its rung
        self._most_running = 0

    @property
    def left(self) -> float:
        """The resource that nobody has claimed."""
        return self.limit / REACH - self.claimed

    @property
    def spare(self) -> float:
        """What is left once the running trials have had what they will probably need."""
        return self.left - self.expected

    @property
    def allowance(self) -> float:
        """How far the winner may overdraw, since reports past their rungs eat into its reserve: one a worker."""
        return max(self.overshoot * self._most_running, self.overdraft)

    def claim(self, run: Run) -> float:
        """What a run has used or been promised."""
        return self._accounts[run.id][0]

    def ahead(self, run: Run) -> float:
        """What a run is still expected to use."""
        return sum(self._accounts[run.id]) - run.resource

    def book(self, run: Run, target: float = 0, cost: float = 0) -> float:
        """Update a run's account, and return how much its expected total grew.

        A running trial heads for `target` and is expected to reach `cost`; any other passes neither.
        """
        self.overshoot = max(self.overshoot, run.resource - self.targets.pop(run.id, math.inf))
        claim, beyond = max(run.resource, target), cost - target
        old_claim, old_beyond = self._accounts.get(run.id, (0, 0))
        self._accounts[run.id] = claim, beyond
        self.claimed += claim - old_claim
        self.expected += beyond - old_beyond
        if target:
            self.targets[run.id] = target
            self._most_running = max(self._most_running, len(self.targets))
        return claim + beyond - old_claim - old_beyond

    def allows(self, start: float, target: float, rival: float | None) -> bool:
        """Whether an unbooked trial may go from `start` to `target`.

        It must be able to finish afterwards, and so must the furthest live `rival`, which stands
        for the fully trained winner that the search owes. None: there is no such rival.
        """
        to_finish = self.max_resource - start
        if rival is None or start >= rival:
            return self.left + self.allowance >= to_finish
        return self.left - self.overshoot >= max(to_finish, target - start + self.max_resource - rival)
