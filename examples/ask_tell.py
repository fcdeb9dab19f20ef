"""Ask and tell: your own loop runs the training, and keeps paused models wherever it likes. Nothing is written.

The learner is ridge regression by gradient descent, on made-up data.
"""

import numpy as np

import hyperasha as ha

STEPS = 81
TRAININGS = 20  # the budget, in full trainings

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 60))
y = X @ rng.normal(size=60) + rng.normal(scale=4, size=300)
X_train, X_valid, y_train, y_valid = X[:100], X[100:], y[:100], y[100:]

space = {"rate": ha.Float(1e-3, 0.3, log=True), "decay": ha.Float(1e-3, 3, log=True)}
tuner = ha.Tuner(space, mode="min", max_resource=STEPS, budget=TRAININGS * STEPS, seed=0)
models = {}

while job := tuner.ask():
    weights = models[job.trial] if job.start else np.zeros(60)
    for step in range(job.start + 1, STEPS + 1):
        gradient = X_train.T @ (X_train @ weights - y_train) / len(y_train) + job.config["decay"] * weights
        weights = weights - job.config["rate"] * gradient
        error = np.mean((X_valid @ weights - y_valid) ** 2)
        if tuner.tell(job, step, error, resumable=True) is not ha.Decision.CONTINUE:
            break
    models[job.trial] = weights  # a paused trial may come back from ask()

print(tuner.result())
