"""Tasks that look their curves up in a table of recorded training runs."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from benchmarks.search.task import Array, Config, Repeat, Task, unit_cube

SCORING_SHARE = 0.4


class TableTask(Task):
    """A `.npz` table: `params` [row, parameter], `curves` [row, seed, step], and `meta`, JSON with `mode`.

    A parameter's coordinate is the rank of its value among the distinct values. A new point gets the nearest
    row that the search has not used, and a repeated point gets that row's next seed. Once every row is used,
    all are free again. NaN becomes the table's worst value; with `keep_nan` the tuner still sees the NaN.
    """

    def __init__(self, family: str, path: Path, *, keep_nan: bool = False) -> None:
        with np.load(path) as table:
            params, recorded = table["params"], table["curves"].astype(float)
            mode = json.loads(str(table["meta"]))["mode"]
        super().__init__(family, path.stem, mode, recorded.shape[2], unit_cube(params.shape[1]))
        ranks = rankdata(params, method="dense", axis=0)
        self.points = (ranks - 0.5) / ranks.max(axis=0)
        worst = np.nanmax(recorded) if mode == "min" else np.nanmin(recorded)
        filled = np.nan_to_num(recorded, nan=worst)
        self.curves = recorded if keep_nan else filled
        self.finals = filled[:, :, -1]

    @cached_property
    def best_and_median(self) -> tuple[float, float]:
        means = self.finals.mean(axis=1)
        return float(means.min() if self.mode == "min" else means.max()), float(np.median(means))

    def start(self, repeat: int) -> Repeat:
        seeds = self.rng(repeat).permutation(self.curves.shape[1])
        held_out = int(SCORING_SHARE * len(seeds))
        tuning, scoring = seeds[held_out:], seeds[:held_out] if held_out else seeds
        rows: dict[bytes, int] = {}
        runs = np.zeros(len(self.points), dtype=int)
        # |p - x|^2 / 2 is |p|^2 / 2 - p.x plus a constant: one product a lookup. Used rows are at infinity.
        half_norms = (self.points**2).sum(axis=1) / 2
        offsets = half_norms.copy()

        def row_of(config: Config) -> int:
            point = self.point(config)
            key = point.tobytes()
            if key not in rows:
                if len(rows) % len(offsets) == 0:
                    offsets[:] = half_norms
                rows[key] = int((offsets - self.points @ point).argmin())
                offsets[rows[key]] = np.inf
            return rows[key]

        def train(config: Config) -> Array:
            row = row_of(config)
            curve: Array = self.curves[row, tuning[runs[row] % len(tuning)]]
            runs[row] += 1
            return curve

        def true_score(config: Config) -> float:
            return float(self.finals[rows[self.point(config).tobytes()], scoring].mean())

        def trained_as(config: Config) -> Config:
            return {p.name: x for p, x in zip(self.space, self.points[row_of(config)].tolist(), strict=True)}

        return Repeat(train, true_score, trained_as)
