"""Each parameter's share in the variation of the final score, over the whole space.

The trials are a poor sample of that: they crowd where the sampler went, and most were stopped early. So a Gaussian
process is fitted to the scores at all rungs, and the shares are measured on its final score, at even draws from the
space. A rung's score is modelled as

    the rung's mean + a multiple of the final score + a passing effect + the trial's luck + noise.

The passing effect takes up what holds only early on, such as the speed of learning. The final score's kernel is
`prod(1 + weight * kernel)` over the parameters, each kernel centred on the space. So it splits into main effects and
interactions, and to leave out a parameter's factor is to average over that parameter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from brackets import Status
from hyperasha.analysis.diagnosis.axes import Axis, axes_of
from hyperasha.analysis.snapshot import Snapshot
from hyperasha.analysis.text import value_text
from hyperasha.models.linear import Array, inverse_cholesky, product
from hyperasha.records import TrialRecord

MOST_SCORES = 200  # that the model is fitted to
DRAWS = 1024
FIT_STEPS = 30
LEAST_AGREEMENT = 0.0  # a rung below this has more pairs the wrong way round than the right way
LEAST_NOISE = 1e-3  # as a share of the scores' variance
LEAST_EVIDENCE = 8.0  # the log likelihood that the parameters must add, plus a half for each
PASSING_EVIDENCE = 10.0  # the log posterior that a passing effect must add

Described = dict[str, dict[str, Any]]


def importances(result: Snapshot) -> dict[str, float]:
    """As `Result.importances`."""
    space = result.settings["space"]
    trials = [trial for trial in result.trials if not trial.failure]
    tables, misleading = _rung_tables(result, trials)
    axes = [_with_scale(axis, space) for axis in axes_of(space, trials)]
    count, needed = len(set().union(*tables.values())), 10 + 2 * len(axes or space)
    if count < needed:
        where = f" past the rungs that mislead (at {', '.join(f'{level:g}' for level in misleading)})"
        raise ValueError(
            f"too few trials for importances: {count} have a score{where if misleading else ''}, "
            f"and about {needed} are needed"
        )
    if not axes:
        raise ValueError(f"importances need a parameter that varies, but all {count} trials have the same values")

    rows, rungs, losses = _training_set(tables, axes)
    if losses.any():
        draws = _draws(axes, space)
        known, drawn = zip(*[_features(axis, axis.values[rows], draws[axis.name]) for axis in axes], strict=True)
        depths = np.log(result.max_resource / np.array(list(tables)))
        least = LEAST_EVIDENCE + len(axes) / 2
        model = _fitted((known, rows, rungs, losses / losses.std(), depths / (depths.max() or 1)), least)
        if model.evidence() >= least:
            names = [axis.name for axis in axes]
            children = [[i for i, other in enumerate(names) if name in _ancestors(other, space)] for name in names]
            effects = model.total_effects(drawn, children)
            # A parameter may vary only through the trials that failed.
            shares = {axis.name: 0.0 for axis in axes_of(space, result.trials)} if result.failures else {}
            shares.update(zip(names, (effects / effects.sum()).tolist(), strict=True))
            return dict(sorted(shares.items(), key=lambda pair: -pair[1]))
    raise ValueError(
        f"too few trials for importances, or no parameter matters: the parameters explain no variation in the final "
        f"scores of {count} trials. To show a weak effect, about {4 * count} are needed, or less noisy scores"
    )


def _rung_tables(result: Snapshot, trials: Sequence[TrialRecord]) -> tuple[dict[float, dict[int, float]], list[float]]:
    """By rung, highest first, the loss of each place in `trials`. Then the rungs that were left out as misleading."""
    left_out = {(lesson.group, lesson.level) for lesson in result.lessons if lesson.agreement < LEAST_AGREEMENT}
    tables: dict[float, dict[int, float]] = {}
    for place, trial in enumerate(trials):
        group = result.ladders[trial.bracket or 0].group
        scores = {judgment.rung: judgment.score for judgment in trial.rungs if (group, judgment.rung) not in left_out}
        if trial.status is Status.COMPLETED and trial.score is not None:
            scores.setdefault(result.max_resource, trial.score)  # it may have ended before the last rung
        for level, score in scores.items():
            tables.setdefault(level, {})[place] = result.sign * score
    kept = {level: tables[level] for level in sorted(tables, reverse=True) if len(tables[level]) > 1}
    return kept, sorted({level for _, level in left_out})


def _with_scale(axis: Axis, space: Described) -> Axis:
    """An axis guesses a distribution's scale from the trials, which fails once they crowd at the upper end."""
    return replace(axis, log=True) if space.get(axis.name, {}).get("name") in ("loguniform", "reciprocal") else axis


def _training_set(tables: dict[float, dict[int, float]], axes: Sequence[Axis]) -> tuple[Array, Array, Array]:
    """Up to `MOST_SCORES` scores: their trials, their rungs from the top, and their losses less the rung's median."""
    points = np.nan_to_num(np.array([axis.places for axis in axes], dtype=np.float32).T, nan=0.5)
    # The highest rung is offered three times as many places as another. What a small rung leaves goes to the others.
    sizes, claims = np.array([len(table) for table in tables.values()]), np.array([3] + [1] * (len(tables) - 1))
    offers = (np.minimum(sizes, claims * share) for share in range(MOST_SCORES, 1, -1))
    counts = next((offer for offer in offers if offer.sum() <= MOST_SCORES), np.minimum(sizes, 2))
    parts = []
    for rung, (table, count) in enumerate(zip(tables.values(), counts, strict=True)):
        rows = np.array(list(table))
        rows = rows[_far_apart(points[rows], count)]
        losses = np.clip([table[row] for row in rows], -1e100, 1e100)
        parts.append((rows, np.full(count, rung), losses - np.median(losses)))
    rows, rungs, losses = map(np.concatenate, zip(*parts, strict=True))
    # One run that diverged would be all the variation there is, so the worst losses are capped.
    sizable = np.abs(losses[losses != 0])
    return rows, rungs, np.minimum(losses, 4 * np.quantile(sizable, 0.9, method="lower")) if len(sizable) else losses


def _far_apart(points: Array, count: int) -> list[int]:
    """`count` rows, each the furthest from those before it, so that a crowd does not take all the places."""
    chosen, distances = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(row := int(distances.argmax()))
        gaps = points - points[row]
        distances = np.minimum(distances, np.einsum("ij,ij->i", gaps, gaps))
        distances[row] = -1
    return chosen


def _draws(axes: Sequence[Axis], space: Described) -> dict[str, Array]:
    """Each axis's values in an even sample of the space, with NaN where its condition does not hold."""
    rng, draws, labels = np.random.default_rng(0), {}, {axis.name: axis.labels for axis in axes}
    for axis in axes:
        draws[axis.name] = _values_at(axis, space.get(axis.name, {}), (rng.permutation(DRAWS) + 0.5) / DRAWS)
    for name in sorted(draws, key=lambda name: len(_ancestors(name, space))):
        for parent, wanted in space.get(name, {}).get("when", {}).items():
            if parent in draws:
                texts = set(map(value_text, wanted))
                places = [place for place, label in enumerate(labels[parent]) if label in texts]
                draws[name][~np.isin(draws[parent], places if labels[parent] else wanted)] = np.nan
    return draws


def _values_at(axis: Axis, described: dict[str, Any], units: Array) -> Array:
    """The values that points of [0, 1] stand for."""
    seen = np.unique(axis.values[~np.isnan(axis.values)])
    if axis.labels or described.get("kind") in ("choice", None):
        return np.asarray(seen[(units * len(seen)).astype(int)])  # nothing is known of an option without a score
    low, high = axis.ends or (seen[0], seen[-1])
    step = described.get("step") or 0
    start, end = low - min(step, low if axis.log else math.inf) / 2, high + step / 2
    values = start * (end / start) ** units if axis.log else start + (end - start) * units
    return np.asarray(np.clip(low + np.round((values - low) / step) * step, low, high) if step else values)


def _ancestors(name: str, space: Described) -> set[str]:
    """The parameters that decide whether this one is present."""
    parents = space.get(name, {}).get("when", {})
    return set(parents).union(*(_ancestors(parent, space) for parent in parents))


def _features(axis: Axis, known: Array, drawn: Array) -> tuple[Array, Array]:
    """Features of the known and the drawn values, whose products are the axis's kernel.

    Over the space they have a mean of 0 and a variance of 1 in all. An absent parameter has zeros, and so no effect.
    """
    values = np.concatenate([drawn, known])
    if axis.labels:
        features = (values[:, None] == np.arange(len(axis.labels))).astype(float)
    else:
        # A slope, a bowl, and waves that count for less the shorter they are.
        places, waves = replace(axis, values=values).places[:, None], np.arange(1, 13)
        features = np.hstack([2 * places, 8 * (places - 0.5) ** 2, np.cos(np.pi * waves * places) / waves**1.25])
    present = ~np.isnan(values)
    # A rare condition may hold in no draw. The first known values then stand in for them.
    sample = features[present][: max(present[:DRAWS].sum(), 32)]
    if not len(sample) or not sample.std(axis=0).any():
        return np.zeros((len(known), 1)), np.zeros((DRAWS, 1))
    features = np.where(present[:, None], (features - sample.mean(axis=0)) / math.sqrt(sample.var(axis=0).sum()), 0)
    return features[DRAWS:], features[:DRAWS]


def _fitted(data: tuple[Sequence[Array], Array, Array, Array, Array], least_evidence: float) -> "_Model":
    """The model that suits the scores best, with or without a passing effect."""
    plain, first, second = (_Model(*data, has_passing) for has_passing in (False, True, True))
    plain.fit()
    first.fit()
    # The climb can end with the lasting and the passing effect in each other's places.
    second.start_opposite(first)
    second.fit()
    full = second if second.log_posterior() > first.log_posterior() + 2 else first
    # Gaps that shrink with training look like an effect that passes. So that must fit clearly better, and it takes
    # several completed trials to show that nothing lasts.
    *_, rungs, _, depths = data
    is_credible = (depths[rungs] == 0).sum() >= 10 or full.evidence() >= least_evidence
    return full if is_credible and full.log_posterior() > plain.log_posterior() + PASSING_EVIDENCE else plain


class _Model:
    """The Gaussian process of the module's docstring.

    Rung 0 is the highest that has scores. `depths` gives each rung's distance from the end of training, from 0 to 1.
    """

    def __init__(
        self, features: Sequence[Array], trials: Array, rungs: Array, losses: Array, depths: Array, has_passing: bool
    ) -> None:
        self._features, self._rungs, self._losses, self._depths = features, rungs, losses, depths
        self._kernels = np.array([product(own, own.T) for own in features])
        self._same_trial, self._same_rung = trials[:, None] == trials, rungs[:, None] == rungs
        count, levels = len(features), rungs.max() + 1
        # Normal priors on the logs of the settings, as (median, standard deviation, how many).
        priors = [
            (0.5 / count, 2.5, count),  # each parameter's weight in the final score
            (0.01 / count, 3.0, count) if has_passing else (1e-12, 0.1, count),  # and in the passing effect
            (5.0, 2.0, 1),  # how additive the final score is: the more, the weaker its interactions
            (0.02, 2.0, 1),  # the variance of a trial's luck
            (1.0, 1.0, 1),  # how many times larger all differences are at the lowest rung than at the end
            (1.0, 0.15 if has_passing else 0.5, levels),  # by rung: a further multiple of the final score,
            (1.0, 0.2, levels),  # that of the passing effect, beside its depth,
            (0.02, 2.0, levels),  # and the variance of the noise
        ]
        medians, spreads, sizes = zip(*priors, strict=True)
        self._prior, self._spread = np.repeat(np.log(medians), sizes), np.repeat(spreads, sizes)
        self._theta, self._splits = self._prior.copy(), np.cumsum(sizes)[:-1]

    def start_opposite(self, other: "_Model") -> None:
        """Start from another's weights, with those of the final score and of the passing effect exchanged."""
        weights, passing_weights, *_ = other._settings()
        self._theta[: 2 * len(weights)] = np.log([*passing_weights, *weights])

    def fit(self) -> None:
        """Climb the posterior by its gradient's signs (Rprop)."""
        steps, previous = np.full(len(self._theta), 0.3), np.zeros(len(self._theta))
        for _ in range(FIT_STEPS):
            signs = np.sign(self._gradient())
            steps = np.minimum(steps * np.where(signs * previous < 0, 0.5, 1.2), 1)
            self._theta += steps * signs
            previous = signs

    def log_posterior(self) -> float:
        """Up to a constant."""
        _, final, _, rest = self._covariances()
        return self._log_likelihood(final + rest) - float((((self._theta - self._prior) / self._spread) ** 2).sum()) / 2

    def evidence(self) -> float:
        """The log likelihood that the parameters add through the final score."""
        _, final, _, rest = self._covariances()
        # The fit may have taken luck or noise for an effect, so its rivals get to call that variance luck or noise.
        rivals = [rest, rest + final * self._same_trial, rest + np.diag(final.diagonal())]
        return self._log_likelihood(final + rest) - max(map(self._log_likelihood, rivals))

    def total_effects(self, drawn: Sequence[Array], children: Sequence[list[int]]) -> Array:
        """For each parameter, the variance that the final score loses when that parameter is averaged out.

        Its conditional children are averaged out first, or it would get the credit for their effects as well.
        """
        weights, _, additivity, *_ = self._settings()
        _, final, _, rest = self._covariances()
        inverse_factor = inverse_cholesky(final + rest)
        loadings = product(inverse_factor.T, product(inverse_factor, self._losses)) * self._multiples()[0]

        def factor(i: int) -> Array:
            return np.asarray(1 + weights[i] / additivity * product(drawn[i], self._features[i].T))

        whole, effects = math.prod(map(factor, range(len(drawn)))), []
        for i, own in enumerate(children):
            kernel = whole / math.prod(map(factor, own))
            effects.append(np.mean(product(kernel - kernel / factor(i), loadings) ** 2))
        return np.array(effects)

    def _settings(self) -> list[Array]:
        return np.split(np.exp(self._theta), self._splits)

    def _multiples(self) -> tuple[Array, Array]:
        """How much of the final score and of the passing effect each score holds."""
        *_, stretch, lasting, passing, _ = self._settings()
        return (stretch**self._depths * lasting)[self._rungs], (self._depths * passing)[self._rungs]

    def _covariances(self) -> tuple[Array, Array, Array, Array]:
        """The factors, and the covariance of the final score, the passing effect, and all but the final."""
        weights, passing_weights, additivity, luck, *_, noise = self._settings()
        lasting, fading = self._multiples()
        factors = 1 + (weights / additivity)[:, None, None] * self._kernels
        final = additivity * np.outer(lasting, lasting) * (factors.prod(axis=0) - 1)
        passing = np.outer(fading, fading) * np.einsum("k,kij->ij", passing_weights, self._kernels)
        rest = passing + 10 * self._same_rung + luck * self._same_trial + np.diag(noise[self._rungs] + LEAST_NOISE)
        return factors, final, passing, rest

    def _gradient(self) -> Array:
        """The gradient of the log posterior in the log settings (Rasmussen and Williams, 2006, equation 5.9)."""
        weights, passing_weights, additivity, luck, *_, noise = self._settings()
        lasting, fading = self._multiples()
        factors, final, passing, rest = self._covariances()
        inverse_factor = inverse_cholesky(final + rest)
        inverse = product(inverse_factor.T, inverse_factor)
        loadings = product(inverse, self._losses)
        slopes = (np.outer(loadings, loadings) - inverse) / 2
        by_product = slopes * (final + additivity * np.outer(lasting, lasting))
        by_final = np.bincount(self._rungs, (slopes * final).sum(axis=1))
        by_weight = (
            weights / additivity * np.einsum("ij,kij->k", by_product, np.divide(self._kernels, factors, out=factors))
        )
        likelihood = [
            by_weight,
            passing_weights * np.einsum("ij,kij->k", slopes * np.outer(fading, fading), self._kernels),
            [by_final.sum() - by_weight.sum()],
            luck * slopes[self._same_trial].sum(),
            [2 * (by_final * self._depths).sum()],
            2 * by_final,
            np.bincount(self._rungs, 2 * (slopes * passing).sum(axis=1)),
            noise * np.bincount(self._rungs, slopes.diagonal()),
        ]
        return np.asarray(np.concatenate(likelihood) - (self._theta - self._prior) / self._spread**2)

    def _log_likelihood(self, covariance: Array) -> float:
        """Up to a constant, and with the covariance scaled to fit best."""
        inverse_factor = inverse_cholesky(covariance)
        squares = (product(inverse_factor, self._losses) ** 2).sum()
        return float(np.log(inverse_factor.diagonal()).sum() - len(inverse_factor) / 2 * math.log(squares))
