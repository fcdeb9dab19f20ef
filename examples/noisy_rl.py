"""Noisy reinforcement learning: tabular Q-learning on a slippery corridor, with only numpy.

Each evaluation reports all its episodes' returns, so the score can count their spread against a trial.
"""

import numpy as np

import hyperasha as ha

EPISODES = 270
TRAININGS = 40  # the budget, in full trainings
LENGTH = 6


def play(q: np.ndarray, rng: np.random.Generator, epsilon: float = 0, rate: float = 0, gamma: float = 1) -> float:
    """One episode. The near end pays 1 and the far end 10. A step costs 0.1, and one in five slips."""
    state, total = LENGTH // 2, 0.0
    for _ in range(40):
        action = rng.integers(2) if rng.random() < epsilon else q[state].argmax()
        following = state + (1 if (action == 1) != (rng.random() < 0.2) else -1)
        reward = {0: 1.0, LENGTH: 10.0}.get(following, -0.1)
        q[state, action] += rate * (reward + gamma * q[following].max() - q[state, action])
        state, total = following, total + reward
        if state in (0, LENGTH):
            break
    return total


def objective(trial: ha.Trial) -> None:
    rng, q = np.random.default_rng(trial.seed), np.zeros((LENGTH + 1, 2))
    for episode in range(1, EPISODES + 1):
        play(q, rng, **trial.config)
        if episode % 10 == 0:
            trial.report(episode, [play(q, rng) for _ in range(10)])


result = ha.tune(
    objective,
    {"epsilon": ha.Float(0.01, 1), "rate": ha.Float(0.01, 1, log=True), "gamma": ha.Float(0.5, 1)},
    mode="max",
    max_resource=EPISODES,
    budget=TRAININGS * EPISODES,
    score=ha.MeanStd(c=0.5, window=3),  # the last 30 returns: their mean less half their standard deviation
    retrain=ha.Retrain(),
    n_jobs=-1,
)
print(result)
