"""Plot regret against budget."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.search.peers import PEERS
from benchmarks.search.summary import MEAN, Summary

PEER_COLOURS = (
    "#888888",
    "#56b4e9",
    "#009e73",
    "#8c6d31",
    "#0072b2",
    "#17becf",
    "#b5a800",
    "#cc79a7",
    "#6a3d9a",
    "#33a02c",
    "#1b3a57",
)
OUR_COLOURS = ("#d5400b", "#f0a000", "#000000", "#a50f4d")
COLUMNS = 3


def plot(summary: Summary, families: Sequence[str], workers: int, budgets: Sequence[int], path: Path) -> None:
    """Save one panel a family, with a band of one standard error around hyperasha's lines."""
    rows = len(families) // COLUMNS + 1
    figure = Figure(figsize=(11, 3.2 * rows), layout="constrained")
    panels = figure.subplots(rows, COLUMNS).ravel()
    ours = [tuner for tuner in summary.tuners if tuner not in PEERS]
    colours = dict(zip(PEERS, cycle(PEER_COLOURS))) | dict(zip(ours, cycle(OUR_COLOURS)))
    lines = {}
    for panel, family in zip(panels, families, strict=False):
        for tuner in summary.tuners:
            points = [(b, r.mean, r.error) for b in budgets if (r := summary.regret(tuner, family, workers, b))]
            if not points:
                continue
            x, mean, error = np.array(points).T
            width, layer = (2.4, 3) if tuner in ours else (1.1, 2)
            (lines[tuner],) = panel.plot(
                x, mean, "o-", color=colours[tuner], linewidth=width, markersize=2 * width, zorder=layer
            )
            if tuner in ours:
                panel.fill_between(x, mean - error, mean + error, color=colours[tuner], alpha=0.15, linewidth=0)
        panel.set(xscale="log", xlabel="Budget (full trainings)", ylabel="Regret", ylim=(0, None))
        panel.set_title("Mean of the four families" if family == MEAN else family, loc="left", weight="bold")
        panel.set_xticks(budgets, map(str, budgets))
        panel.minorticks_off()
        panel.grid(color="#e8e8e8")
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(families) :]:
        panel.set_axis_off()
    panels[len(families)].legend(lines.values(), lines, loc="center", frameon=False, title="Lower is better")
    figure.savefig(path, dpi=130)
