"""The objective of search-python.toml: ridge regression by SGD, which can be paused and promoted."""

import numpy as np

import hyperasha as ha

data = np.random.default_rng(0)
X = data.normal(size=(400, 60))
y = X @ data.normal(size=60) + 3 * data.normal(size=400)
TRAIN = 150


def objective(trial: ha.Trial) -> None:
    lr, decay, batch = trial.config["lr"], trial.config["decay"], trial.config["batch"]
    weights = np.load(trial.checkpoint / "weights.npy") if trial.checkpoint else np.zeros(X.shape[1])

    def save(folder):
        np.save(folder / "weights.npy", weights)

    for epoch in range(trial.start + 1, 28):
        order = np.random.default_rng([trial.seed, epoch]).permutation(TRAIN)
        for rows in np.array_split(order, TRAIN // batch):
            weights -= lr * (X[rows].T @ (X[rows] @ weights - y[rows]) / len(rows) + decay * weights)
        loss = np.mean((X[TRAIN:] @ weights - y[TRAIN:]) ** 2)
        trial.report(epoch, loss, save=save)
