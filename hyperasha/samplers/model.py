"""The model sampler: proposes where the score at the highest rung has the best upper confidence bound."""

from collections import deque
from itertools import islice

import numpy as np

from hyperasha.samplers.base import SearchView
from hyperasha.samplers.evidence import merits
from hyperasha.samplers.features import Features
from hyperasha.samplers.gaussian_process import Array, GaussianProcess, Posterior
from hyperasha.samplers.simple import RandomSampler
from hyperasha.space import Config

WARM_UP = 16
RANDOM_SHARE = 0.15  # keeps the evidence honest where the model is misled
OPTIMISM = 3.5  # the mean width of the confidence bound, which is drawn afresh for each proposal
CANDIDATES = 120  # of each kind: anywhere, near the best trials, and near the best candidates
TRIALS_PER_PROPOSAL = 15  # one posterior serves a proposal for this many trials seen
LARGEST_BATCH = 16
MODELLED = 128  # trials in the model, and four times as many are ranked: this keeps the cost flat
RUNNING = 32


class ModelSampler:
    """One Gaussian process over all rungs and brackets."""

    def __init__(self) -> None:
        self._points: dict[int, list[float]] = {}
        self._losses: dict[int, dict[float, float] | None] = {}
        self._read = 0
        self._seen = 0
        self._refit_at = 0.0
        self._proposals: deque[Config] = deque()
        self._model: tuple[Features, GaussianProcess] | None = None

    def suggest(self, search: SearchView) -> Config:
        if not self._proposals and len(search.configs) >= WARM_UP and search.space.size > 1:
            self._proposals.extend(self._propose(search))
        if not self._proposals or search.rng.random() < RANDOM_SHARE:
            return RandomSampler().suggest(search)
        return self._proposals.popleft()

    def _propose(self, search: SearchView) -> list[Config]:
        if self._model is None:
            self._model = (features := Features(search.space)), GaussianProcess(features.owners)
        features, process = self._model
        self._learn(search)
        if len(self._losses) < WARM_UP:
            return []
        trials, merit, depths = self._evidence()
        self._points = {t: self._points.get(t) or features.point(search.configs[t]) for t in trials}
        points = np.array(list(self._points.values()))
        known = features.of(points)
        targets = (merit - merit.mean()) / (merit.std() or 1)
        if self._seen >= self._refit_at:
            self._refit_at = min(1.25 * self._seen, self._seen + MODELLED)
            process.fit(known, depths, targets)
        recent = islice(reversed(search.configs.items()), RUNNING)
        running = [features.point(config) for trial, config in recent if trial not in self._losses]
        everything = np.vstack([known, features.of(np.array(running))]) if running else known
        posterior = process.posterior(everything, np.r_[depths, np.zeros(len(running))], targets)
        leaders = points[np.argsort(-posterior.predict(known)[0], kind="stable")[:5]]
        candidates = _candidates(leaders, posterior, features, process.lengths, search.rng)
        count = min(1 + self._seen // TRIALS_PER_PROPOSAL, LARGEST_BATCH)
        # Where every candidate was tried or forbidden, a spell of random draws is cheaper than asking again.
        return _choose(count, candidates, posterior, features, search) or [
            RandomSampler().suggest(search) for _ in range(LARGEST_BATCH)
        ]

    def _learn(self, search: SearchView) -> None:
        sign = 1 if search.mode == "min" else -1
        for trial, resource, score in search.observations[self._read :]:
            self._seen += trial not in self._losses
            own = self._losses.setdefault(trial, {})
            if score is None:
                self._losses[trial] = None
            elif own is not None:
                own[resource] = sign * score
        self._read = len(search.observations)

    def _evidence(self) -> tuple[list[int], Array, Array]:
        """The trials to model, with their merits and depths: the best established and the newest, one to two."""
        trials = list(self._losses)
        merit, depths = merits(list(self._losses.values()))
        standing = np.argsort(np.argsort(depths / 3 - merit, kind="stable"))
        order = np.argsort(np.minimum(2 * standing, np.arange(len(trials))[::-1]), kind="stable")
        for forgotten in order[4 * MODELLED :].tolist():
            del self._losses[trials[forgotten]]
        kept = np.sort(order[:MODELLED])
        return [trials[i] for i in kept.tolist()], merit[kept], depths[kept]


def _candidates(
    leaders: Array, posterior: Posterior, features: Features, lengths: Array, rng: np.random.Generator
) -> Array:
    first = np.vstack([rng.random((CANDIDATES, leaders.shape[1])), _neighbours(leaders, lengths, rng)])
    means, variances, _ = posterior.predict(features.of(first))
    best = first[np.argsort(-_bounds(means, variances, OPTIMISM), kind="stable")[:10]]
    return np.vstack([first, _neighbours(best, lengths, rng)])


def _neighbours(centres: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """Half take a small step in every parameter, and half draw a few parameters afresh. Both reach the edges."""
    shape = (CANDIDATES, centres.shape[1])
    starts = centres[rng.integers(len(centres), size=CANDIDATES)]
    stepped = starts + rng.normal(size=shape) * np.minimum(lengths, 1) * rng.uniform(0.1, 0.6, (CANDIDATES, 1))
    redrawn = np.where(rng.random(shape) < max(1.5 / shape[1], 0.15), rng.uniform(-0.15, 1.15, shape), starts)
    return np.asarray(np.clip(np.where(rng.random((CANDIDATES, 1)) < 0.5, stepped, redrawn), 0, 1))


def _choose(
    count: int, candidates: Array, posterior: Posterior, features: Features, search: SearchView
) -> list[Config]:
    """The candidates with the best bounds. Each choice narrows the bounds around it, which spreads the batch."""
    rows = features.of(candidates)
    means, variances, loadings = posterior.predict(rows)
    chosen: list[Config] = []
    for optimism in search.rng.exponential(OPTIMISM, count).tolist():
        for index in np.argsort(-_bounds(means, variances, optimism), kind="stable").tolist():
            if means[index] == -np.inf:
                return chosen
            means[index] = -np.inf
            if search.is_new(config := features.config(candidates[index])):
                chosen.append(config)
                variances, loadings = posterior.narrow(rows, variances, loadings, index)
                break
    return chosen


def _bounds(means: Array, variances: Array, optimism: float) -> Array:
    return np.asarray(means + optimism * np.sqrt(np.maximum(variances, 0)))
