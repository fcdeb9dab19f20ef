"""Gradient boosting, with boosting rounds as the resource. It scores and saves only at the rungs.

Needs the sklearn extra.
"""

import joblib
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import hyperasha as ha

ROUNDS = 270
TRAININGS = 20  # the budget, in full trainings

X_train, X_valid, y_train, y_valid = train_test_split(*make_friedman1(3000, noise=1, random_state=0), random_state=0)


def objective(trial: ha.Trial) -> None:
    if trial.checkpoint:
        model = joblib.load(trial.checkpoint / "model.joblib")
    else:
        model = HistGradientBoostingRegressor(**trial.config, warm_start=True, random_state=trial.seed)
    for rounds in trial.rungs:
        model.set_params(max_iter=rounds).fit(X_train, y_train)  # a warm start adds only the missing rounds
        error = root_mean_squared_error(y_valid, model.predict(X_valid))
        trial.report(rounds, error, save=lambda folder: joblib.dump(model, folder / "model.joblib"))


space = {
    "learning_rate": ha.Float(0.01, 1, log=True),
    "max_leaf_nodes": ha.Int(2, 32, log=True),
    "min_samples_leaf": ha.Int(2, 100, log=True),
    "l2_regularization": ha.Float(1e-3, 100, log=True),
}
result = ha.tune(
    objective,
    space,
    mode="min",
    max_resource=ROUNDS,
    budget=TRAININGS * ROUNDS,
    schedule=ha.Schedule(grace_period=30),  # rungs at 30, 90 and 270 rounds
    score=ha.Last(),
    n_jobs=-1,
)
print(result)
