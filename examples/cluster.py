"""A search on a Dask cluster. The data, the checkpoints and the logs travel, so no disk need be shared.

Needs the dask extra. Give a scheduler's address as the argument, or none for a small cluster on this machine.
"""

import sys

import numpy as np
from distributed import Client, LocalCluster

import hyperasha as ha

STEPS = 27
TRAININGS = 20  # the budget, in full trainings

rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 300))  # 12 MB, sent once to each Dask worker
y = X @ rng.normal(size=300) + rng.normal(scale=10, size=5000)


def objective(trial: ha.Trial) -> None:
    weights = np.load(trial.checkpoint / "weights.npy") if trial.checkpoint else np.zeros(300)

    def save(folder):
        np.save(folder / "weights.npy", weights)

    for step in range(trial.start + 1, STEPS + 1):
        gradient = X[:500].T @ (X[:500] @ weights - y[:500]) / 500 + trial.config["decay"] * weights
        weights -= trial.config["rate"] * gradient
        trial.report(step, np.mean((X[500:] @ weights - y[500:]) ** 2), save=save)


if __name__ == "__main__":  # LocalCluster's processes import this file
    if len(sys.argv) > 1:
        cluster = sys.argv[1]
    else:
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)

    with Client(cluster) as client:
        space = {"rate": ha.Float(1e-3, 0.3, log=True), "decay": ha.Float(1e-3, 3, log=True)}
        pool = ha.DaskPool(client)
        result = ha.tune(objective, space, mode="min", max_resource=STEPS, budget=TRAININGS * STEPS, pool=pool)

    print(result)
    print("The winner's weights, on this machine:", np.load(result.best.checkpoint / "weights.npy")[:3], "...")
