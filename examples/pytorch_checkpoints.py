"""PyTorch with a data loader and checkpoints: a paused trial goes on from its weights and its optimiser's state.

Needs torch, and scikit-learn for the digits.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import hyperasha as ha

EPOCHS = 9
TRAININGS = 15  # the budget, in full trainings


def objective(trial: ha.Trial) -> None:
    config = trial.config
    images, digits = load_digits(return_X_y=True)
    split = train_test_split(images.astype("float32") / 16, digits, stratify=digits, random_state=0)
    X_train, X_valid, y_train, y_valid = map(torch.tensor, split)
    loader = DataLoader(TensorDataset(X_train, y_train), config["batch_size"], shuffle=True, num_workers=1)

    torch.manual_seed(trial.seed)
    model = nn.Sequential(nn.Linear(64, config["width"]), nn.ReLU(), nn.Linear(config["width"], 10))
    if config["optimizer"] == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), config["lr"], config["momentum"])
    else:
        optimizer = torch.optim.Adam(model.parameters(), config["lr"])

    def save(folder: Path) -> None:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
        torch.save(state, folder / "state.pt")

    if trial.checkpoint:
        state = torch.load(trial.checkpoint / "state.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])  # so that the batches are those of an unbroken training

    for epoch in range(trial.start + 1, EPOCHS + 1):
        for X, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X), y).backward()
            optimizer.step()
        with torch.no_grad():
            logits = model(X_valid)
        accuracy = (logits.argmax(1) == y_valid).float().mean()
        trial.report(epoch, nn.functional.cross_entropy(logits, y_valid), save=save, accuracy=accuracy)


space = {
    "width": ha.Int(16, 256, log=True),
    "batch_size": [32, 64, 128],
    "optimizer": ["adam", "sgd"],
    "lr": ha.Float(1e-4, 0.3, log=True),
    "momentum": ha.Float(0, 0.95, when={"optimizer": "sgd"}),
}
result = ha.tune(objective, space, mode="min", max_resource=EPOCHS, budget=TRAININGS * EPOCHS, n_jobs=-1)
print(result)
print(f"\nThe winner's weights are in {result.best.checkpoint}")
