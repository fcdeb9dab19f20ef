"""Tune a neural network on scikit-learn's handwritten digits, on all cores, and retrain the shortlist.

Needs the sklearn extra. Each run gets a new folder under hyperasha_runs/.
"""

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import hyperasha as ha

EPOCHS = 27
TRAININGS = 40  # the budget, in full trainings

images, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(images / 16, digits, test_size=0.2, stratify=digits, random_state=0)
X_train, X_valid, y_train, y_valid = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)


def objective(trial: ha.Trial) -> None:
    if trial.checkpoint:  # the trial was paused at a rung, and has now been promoted
        model = joblib.load(trial.checkpoint / "model.joblib")
    else:
        model = MLPClassifier(**trial.config, random_state=trial.seed)
    for epoch in range(trial.start + 1, EPOCHS + 1):
        model.partial_fit(X_train, y_train, classes=range(10))
        accuracy = model.score(X_valid, y_valid)
        trial.report(epoch, accuracy, save=lambda folder: joblib.dump(model, folder / "model.joblib"))


space = {
    "hidden_layer_sizes": [(32,), (64,), (128,), (64, 64)],
    "activation": ["relu", "tanh"],
    "learning_rate_init": ha.Float(1e-4, 1e-1, log=True),
    "alpha": ha.Float(1e-6, 1, log=True),
    "batch_size": [32, 64, 128],
}
result = ha.tune(
    objective, space, mode="max", max_resource=EPOCHS, budget=TRAININGS * EPOCHS, retrain=ha.Retrain(), n_jobs=-1
)
print(result)

winner = joblib.load(result.best.checkpoint / "model.joblib")
print(f"\nThe winner's saved model gets {winner.score(X_test, y_test):.1%} of {len(y_test)} unseen digits right.")
