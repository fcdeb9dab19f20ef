"""The settings of hyperasha that the benchmark can run."""

from __future__ import annotations

from typing import Any

import hyperasha as ha

# Keyword arguments of `Tuner`, and `resumable` (default True): whether trials can save and resume.
# `timed` limits the time in place of the resource.
# `bracket` keeps only one of the default brackets, by its place; the last serves where there are too few.
VARIANTS: dict[str, dict[str, Any]] = {
    "hyperasha": {},
    "hyperasha-stop": {"resumable": False},
    "hyperasha-timed": {"timed": True},
    "classic-rule": {"schedule": ha.Schedule(reduction_factor=3)},
    "random-sampler": {"sampler": "random"},
    "equal-allocation": {"schedule": ha.Schedule(allocation="equal")},
    "no-forecast": {"score": ha.TailMean()},
    "no-retraining": {"retrain": None},
    **{f"bracket-{place}": {"bracket": place} for place in range(4)},
}

# The only switch between families: these run with `retrain=Retrain(test_seeds=0)`, unless a variant sets it.
RETRAINED = ("noisy", "heavy-tails")
