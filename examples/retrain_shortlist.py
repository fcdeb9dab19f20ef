"""A lucky seed can top a search. Retraining the shortlist on fresh seeds finds the configuration that holds.

The scores are made up, so the truth is known: accuracy peaks at dropout 0.3, and low dropout is the most erratic.
"""

import numpy as np

import hyperasha as ha

EPOCHS = 9
TRAININGS = 30  # the search's budget, in full trainings


def true_accuracy(dropout: float) -> float:
    return 0.9 - 0.5 * (dropout - 0.3) ** 2


def objective(trial: ha.Trial) -> None:
    dropout = trial.config["dropout"]
    luck = np.random.default_rng(trial.seed).normal(scale=0.005 + 0.04 * (1 - dropout) ** 6)
    for epoch in range(1, EPOCHS + 1):
        trial.report(epoch, (true_accuracy(dropout) + luck) * (1 - 0.4**epoch))


space = {"dropout": ha.Float(0, 0.8)}
search = ha.tune(objective, space, mode="max", max_resource=EPOCHS, budget=TRAININGS * EPOCHS, sampler="sobol", seed=1)
final = search.retrain(objective, top=8, seeds=5, test_seeds=5)
print(final)

print(f"\nThe search's winner claimed {search.best.score:.3f}; its truth is {true_accuracy(**search.best.config):.3f}.")
print(f"The final winner claims {final.estimate.mean:.3f}; its truth is {true_accuracy(**final.best.config):.3f}.")
