"""What hyperasha's defaults must achieve against the best peer."""

from __future__ import annotations

import math
from dataclasses import dataclass

from benchmarks.search.families import CORE, SYNTHETIC, TRAINED
from benchmarks.search.peers import PEERS
from benchmarks.search.summary import MEAN, Summary

BUDGETS = (10, 20, 40)
REPEATS = 30


@dataclass(frozen=True)
class Target:
    """At `budget`, `tuner` trails no peer at `peer_budget` by more than `errors` standard errors."""

    title: str
    budget: int
    peer_budget: int
    tuner: str = "hyperasha"
    family: str = MEAN
    workers: int = 4
    errors: int = 0

    def check(self, summary: Summary) -> str:
        """Return the verdict, with the figures behind it."""
        ours = summary.regret(self.tuner, self.family, self.workers, self.budget)
        peers = {
            name: regret
            for name in PEERS
            if (regret := summary.regret(name, self.family, self.workers, self.peer_budget))
        }
        if not ours or not peers:
            return f"not measured | {self.title} | |"
        name = min(peers, key=lambda name: peers[name].mean)
        best = peers[name]
        allowance = self.errors * math.hypot(ours.error, best.error) if self.errors else 0
        verdict = "met" if ours.mean <= best.mean + allowance else "MISSED"
        if ours.repeats < REPEATS:
            verdict += f", on {ours.repeats} of {REPEATS} repeats"
        return f"{verdict} | {self.title} | {ours} | {best} ({name})"


TARGETS = (
    Target("Mean after 20, against peers after 40", 20, 40),
    Target("boosting after 20, against peers after 40", 20, 40, family="boosting"),
    *(
        Target(f"{family} after {b}, within two standard errors", b, b, family=family, errors=2)
        for b in BUDGETS
        for family in (*CORE, *TRAINED, *SYNTHETIC)
    ),
    *(Target(f"Mean after {b}, without checkpoints", b, b, tuner="hyperasha-stop") for b in BUDGETS),
    Target("Mean after 40, on 1 worker", 40, 40, workers=1),
    Target("Mean after 160, on 32 workers", 160, 160, workers=32),
)


def target_table(summary: Summary) -> str:
    """Return a Markdown table of every target's verdict."""
    rows = ["Verdict | Target | hyperasha | Best peer", "--- | --- | --- | ---"]
    return "\n".join(f"| {row} |" for row in rows + [target.check(summary) for target in TARGETS])
