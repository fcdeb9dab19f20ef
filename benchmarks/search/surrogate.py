"""Tasks that take their curves from the YAHPO Gym surrogate of LCBench (Pfisterer et al., 2022)."""

from __future__ import annotations

import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import onnxruntime
from scipy.optimize import differential_evolution

from benchmarks.search import cache as results
from benchmarks.search.task import MEDIAN_POINTS, Array, Repeat, Task, unit_cube

DATASETS = ("167168", "189873", "189906", "7593", "168908", "126025")
STEPS = 50

# Batch size, learning rate, momentum, weight decay, layers, units, dropout.
# The layers' range is half a unit wider at each end, so that rounding makes 1 to 5 equally likely.
LOW = np.array([16, 1e-4, 0.1, 1e-5, 0.501, 64, 0])
HIGH = np.array([512, 0.1, 0.99, 0.1, 5.499, 1024, 1])
LOG = [0, 1, 5]
INTEGER = [0, 4, 5]


class SurrogateTask(Task):
    """Validation accuracy on one data set, over the 50 epochs from `first_epoch`."""

    def __init__(self, family: str, folder: Path, dataset: str, *, first_epoch: int = 2) -> None:
        super().__init__(family, dataset, "max", STEPS, unit_cube(len(LOW)))
        self.model = folder.resolve() / "model.onnx"
        self.code = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"][dataset]
        self.epochs = np.arange(first_epoch, first_epoch + STEPS, dtype=float)

    @cached_property
    def best_and_median(self) -> tuple[float, float]:
        on_disk = joblib.Memory(results.FOLDER, verbose=0).cache(_best_and_median)
        best, median = on_disk(self.model, self.code, int(self.epochs[-1]))
        return best, median

    def start(self, repeat: int) -> Repeat:
        return Repeat(
            lambda config: _accuracy(self.model, self.code, self.point(config)[None], self.epochs),
            lambda config: _accuracy(self.model, self.code, self.point(config)[None], self.epochs[-1:]).item(),
        )


@cache
def _session(model: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _accuracy(model: Path, code: int, points: Array, epochs: Array) -> Array:
    """Evaluate many points at one epoch, or one point at many, in one call."""
    values = LOW + points * (HIGH - LOW)
    values[:, LOG] = LOW[LOG] * (HIGH[LOG] / LOW[LOG]) ** points[:, LOG]
    values[:, INTEGER] = values[:, INTEGER].round()
    inputs = np.empty((max(len(points), len(epochs)), 1 + len(LOW)), dtype=np.float32)
    inputs[:, 0], inputs[:, 1:] = epochs, values
    codes = np.full((len(inputs), 1), code, dtype=np.int32)
    outputs = _session(model).run(None, {"x_cat": codes, "x_cont": inputs})[0]
    return np.asarray(outputs[:, 1], dtype=float)


def _best_and_median(model: Path, code: int, epoch: int) -> tuple[float, float]:
    def accuracy(points: Array) -> Array:
        return _accuracy(model, code, points, np.array([epoch]))

    points = np.random.default_rng(0).random((MEDIAN_POINTS, len(LOW)))
    scores = accuracy(points)
    # The stubs know only the form that is not vectorised.
    minimise: Any = differential_evolution
    optimum = minimise(
        lambda columns: -accuracy(columns.T),
        [(0, 1)] * len(LOW),
        init=points[scores.argsort()[-100:]],
        strategy="rand1bin",
        maxiter=200,
        tol=1e-5,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=0,
    )
    return -float(optimum.fun), float(np.median(scores))
