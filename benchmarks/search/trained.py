"""Tables of real training runs, made here from data that ships in scikit-learn and statsmodels.

Each table holds the validation loss of 512 Sobol points. The learning rate is always the first parameter.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.search.task import Array

ROWS = 512
ROUNDS, ROUNDS_PER_REPORT = 300, 5
EPOCHS = 30


class Data(NamedTuple):
    train_x: Array
    valid_x: Array
    train_y: Array
    valid_y: Array
    classes: int  # 0 for a regression


def load_data(name: str, most_rows: int) -> Data:
    """Return a data set, standardised, with half of it kept for validation."""
    if name in ("fair", "randhie", "anes96"):
        import statsmodels.datasets

        table = getattr(statsmodels.datasets, name).load_pandas()
        x, y = table.exog.to_numpy(float), table.endog.to_numpy(float)
        y = {"fair": y > 0, "randhie": np.log1p(y), "anes96": y}[name]
    else:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    classes = 0 if name in ("diabetes", "randhie") else len(np.unique(y))
    y = y.astype(int) if classes else (y - y.mean()) / y.std()
    half = min(len(x) // 2, most_rows)
    x = StandardScaler().fit_transform(x)
    return Data._make([*train_test_split(x, y, train_size=half, test_size=half, random_state=0), classes])


def boost(data: Data, point: Array) -> Array:
    """Train LightGBM. Large learning rates lead early, and then overfit."""
    import lightgbm

    settings = {
        "objective": {0: "l2", 2: "binary"}.get(data.classes, "multiclass"),
        "num_class": data.classes if data.classes > 2 else 1,
        "learning_rate": _log_scale(point[0], 0.003, 1),
        "num_leaves": round(_log_scale(point[1], 2, 128)),
        "min_data_in_leaf": round(_log_scale(point[2], 2, 100)),
        "feature_fraction": 0.2 + 0.8 * point[3],
        "lambda_l2": _log_scale(point[4], 1e-3, 100),
    }
    train = lightgbm.Dataset(data.train_x, data.train_y)
    history: dict[str, Any] = {}
    lightgbm.train(
        settings | {"num_threads": 1, "verbose": -1, "seed": 0, "max_bin": 63},
        train,
        ROUNDS,
        valid_sets=[train.create_valid(data.valid_x, data.valid_y)],
        callbacks=[lightgbm.record_evaluation(history)],
    )
    (losses,) = history["valid_0"].values()
    return np.array(losses[ROUNDS_PER_REPORT - 1 :: ROUNDS_PER_REPORT])


def fit_network(data: Data, point: Array) -> Array:
    """Train a network of two hidden layers by SGD, with a linear warm-up and then a cosine schedule."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)
    peak_rate, warm_up = _log_scale(point[0], 1e-3, 1), 0.4 * point[1]
    width, batch_size = round(_log_scale(point[2], 16, 128)), round(_log_scale(point[3], 32, 256))
    x, valid_x = (torch.tensor(part, dtype=torch.float32) for part in data[:2])
    y, valid_y = (torch.tensor(part) if data.classes else torch.tensor(part).float()[:, None] for part in data[2:4])
    model = nn.Sequential(
        *(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Dropout(0.6 * point[4])),
        *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, data.classes or 1)),
    )
    loss = nn.CrossEntropyLoss() if data.classes else nn.MSELoss()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=_log_scale(point[5], 1e-6, 0.1))
    losses = []
    for epoch in range(EPOCHS):
        batches = torch.randperm(len(x)).split(batch_size)  # type: ignore[no-untyped-call]
        model.train()
        for number, batch in enumerate(batches):
            done = (epoch + (number + 0.5) / len(batches)) / EPOCHS
            cooled = (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2
            optimizer.param_groups[0]["lr"] = peak_rate * (done / warm_up if done < warm_up else cooled)
            optimizer.zero_grad()
            loss(model(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(loss(model.eval()(valid_x), valid_y).item())
    return np.array(losses)


class Family(NamedTuple):
    train: Callable[[Data, Array], Array]
    parameters: int
    most_rows: int
    data_sets: tuple[str, ...]


FAMILIES = {
    "boosting": Family(boost, 5, 2000, ("breast_cancer", "diabetes", "fair", "randhie")),
    "networks": Family(fit_network, 6, 500, ("breast_cancer", "digits", "anes96", "randhie")),
}


def make_tables(family: str, folder: Path) -> None:
    """Train the tables that a folder lacks. Each takes a minute or two."""
    train, parameters, most_rows, data_sets = FAMILIES[family]
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(data_sets):
        if not (path := folder / f"{name}.npz").exists():
            data, points = load_data(name, most_rows), qmc.Sobol(parameters, seed=seed).random(ROWS)
            curves = np.array([[train(data, point)] for point in points])
            curves[np.isinf(curves)] = np.nan
            np.savez(path, params=points, curves=curves, meta=json.dumps({"mode": "min"}))


def _log_scale(share: float, low: float, high: float) -> float:
    return float(low * (high / low) ** share)
