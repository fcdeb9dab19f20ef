"""The settings of hyperasha that the benchmark can run."""

from __future__ import annotations

from typing import Any

# Keyword arguments of `Tuner`, and `resumable` (default True): whether trials can save and resume.
VARIANTS: dict[str, dict[str, Any]] = {
    "hyperasha": {},
    "hyperasha-stop": {"resumable": False},
}

# The only switch between families: these run with `retrain=Retrain(test_seeds=0)`, unless a variant sets it.
RETRAINED = ("noisy", "heavy-tails")
