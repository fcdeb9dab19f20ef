"""The model sampler: proposes where the score at the highest rung has the best upper confidence bound."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from hyperasha.models.gaussian_process import GaussianProcess
from hyperasha.models.linear import Array
from hyperasha.samplers.base import SearchView
from hyperasha.samplers.choice import candidates_near, choose, neighbours
from hyperasha.samplers.costs import TOO_SLOW, Costs
from hyperasha.samplers.earlier import EarlierSearch, Guide
from hyperasha.samplers.feasibility import Feasibility
from hyperasha.samplers.features import Features
from hyperasha.samplers.training_set import TrainingSet, standardised
from hyperasha.space import Config

RANDOM_START = 15  # trials that must have a score before the model is used
# A model that is misled would only confirm itself, so a share of all trials is drawn at random.
RANDOM_SHARE = 0.2
PATIENT_RANDOM_SHARE = 0.1  # less, since the first of those are all random anyway
HYPERCUBE = 8  # random trials are drawn this many at a time
FEWEST_SCORES = 11  # at or past a bracket's grace period, before the model proposes for that bracket
# One new score changes little in a large search, so proposals come in batches: one more for this many trials seen.
TRIALS_PER_PROPOSAL = 15
LARGEST_BATCH = 16
TRAINING_SET_SIZE = 128  # trials in the model, which keeps the cost of a proposal flat
RECENT_TRIALS = 32  # those of them without a score are taken to be running, and proposals keep away from them
DOUBT = 1.0  # in standard deviations: how far outside the bounds a random trial may be expected
# After earlier searches, a share of the proposals follows them: this times the belief in them, up to a limit.
GUIDED_SHARE, MOST_GUIDED, UNTESTED_GUIDED = 1.3, 0.95, 0.6
GUIDED_TRIALS = 10  # after this many, the share fades: they crowd together, and the search must see the rest too
LEADERS_FIRST = 8  # trials; at first the earlier leaders themselves are tried, and ever fewer of them later
GUIDED_OPTIMISM = 0.05  # of the usual
GUIDED_PRIOR_TRIALS = 15  # with this many scores, the search's own model counts half in a guided proposal


class ModelSampler:
    """One Gaussian process over all rungs and brackets.

    Early scores can mislead, and a patient bracket (one with a longer grace period) exists to guard against that.
    So its trials are proposed only from scores at or past its own grace period.
    """

    def __init__(self, earlier: Sequence[EarlierSearch] = ()) -> None:
        self._earlier = earlier
        self._guide: Guide | None = None
        self._feasibility: Feasibility | None = None
        self._guided_count = 0
        self._guided: deque[Config] = deque()
        self._training_set = TrainingSet()
        self._points: dict[int, list[float]] = {}
        self._refit_at: float = RANDOM_START
        self._proposals: defaultdict[float, deque[Config]] = defaultdict(deque)  # by grace period
        self._hypercubes: dict[bool, list[list[float]]] = {False: [], True: []}  # patient trials have their own
        self._costs: Costs | None = None
        self._model: tuple[Features, GaussianProcess] | None = None

    def suggest(self, search: SearchView) -> Config:
        self._training_set.read(search)
        if search.bounds and search.space.size > 1:
            self._feasibility = self._feasibility or Feasibility(self._model_for(search)[0])
            self._feasibility.learn(search)
        if self._earlier and (guided := self._follow_earlier(search)):
            self._guided_count += 1
            return guided
        patient = search.grace_period > self._training_set.lowest_rung
        proposals = self._proposals[search.grace_period]
        random_share = PATIENT_RANDOM_SHARE if patient else RANDOM_SHARE
        if (
            self._training_set.seen >= RANDOM_START + min(self._guided_count, GUIDED_TRIALS)
            and search.rng.random() >= random_share
        ):
            if not proposals:
                # With nothing to propose, a batch of random draws is cheaper than asking the model again each time.
                proposals += self._propose(search) or [self._draw(search, patient) for _ in range(self._batch_size())]
            return proposals.popleft()
        return self._draw(search, patient)

    def _draw(self, search: SearchView, patient: bool) -> Config:
        """A random configuration, from a Latin hypercube, so that even a few cover each parameter's whole range."""
        if not (points := self._hypercubes[patient]):
            strata = search.rng.random((HYPERCUBE, len(search.space.params))).argsort(axis=0)
            points += ((strata + search.rng.random(strata.shape)) / HYPERCUBE).tolist()
        config = search.space.at(points.pop())
        # One that is slow or outside the bounds is drawn again, but never for long: the models may be wrong.
        return self._draw(search, patient) if points and self._is_ruled_out(config, search) else config

    def _is_ruled_out(self, config: Config, search: SearchView) -> bool:
        if not (self._model and (self._feasibility or (search.time and self._costs))):
            return False
        return bool(self._penalties(np.array([self._model[0].point(config)]), search, -DOUBT)[0] >= TOO_SLOW)

    def _penalties(self, points: Array, search: SearchView, least_room: float) -> Array:
        """What to take from each point's merit for its cost, and for being outside the bounds."""
        penalties = self._outside(points, least_room)
        if self._costs and search.time:
            penalties += self._costs.penalties(self._model_for(search)[0].of(points), search.time)
        return penalties

    def _outside(self, points: Array, least_room: float) -> Array:
        lacking = least_room - self._feasibility.room(points) if self._feasibility else np.zeros(len(points))
        return np.where(lacking > 0, TOO_SLOW * (2 + lacking), 0.0)

    def _follow_earlier(self, search: SearchView) -> Config | None:
        """Now and then: where the earlier searches, as far as they are believed, and this one together expect most."""
        features, process = self._model_for(search)
        guide = self._guide = self._guide or Guide(self._earlier, features)
        # Only trials that the earlier searches expect little of can show them wrong, and impatient ones are cheap.
        is_test = not guide.is_tested and search.grace_period <= self._training_set.lowest_rung < math.inf
        share = min(GUIDED_SHARE * guide.belief, UNTESTED_GUIDED if is_test else MOST_GUIDED)
        is_drawn = search.rng.random() < share * min(1, (GUIDED_TRIALS / (self._guided_count + 1)) ** 2)
        is_due = len(search.configs) % HYPERCUBE == 0  # a belief that is lost may yet return
        if self._guided or not (is_drawn or is_due):
            return self._guided.popleft() if self._guided and is_drawn else None
        points, depths, merit, _ = self._known(search)
        if len(points):
            guide.learn(points, merit)
        if not is_drawn:
            return None
        if search.rng.random() < min(1, LEADERS_FIRST / (len(search.configs) + 1)) ** 2:
            untried = filter(search.is_new, map(features.config, guide.leaders(search.rng)))
            if config := next(untried, None):
                return config
        expected, own_share = guide.merit(points), len(points) / (len(points) + GUIDED_PRIOR_TRIALS)
        surprises = own_share * (merit - expected + (expected.mean() if len(points) else 0))
        posterior = process.posterior(*self._with_running(features.of(points), depths, search), surprises)

        def merit_of(candidates: Array) -> Array:
            return np.asarray(guide.merit(candidates) + posterior.predict(features.of(candidates))[0])

        leaders = np.vstack([guide.leaders(search.rng), points])
        leaders = leaders[np.argsort(-merit_of(leaders), kind="stable")]
        candidates = np.vstack([leaders, neighbours(leaders[:10], process.lengths, search.rng)])
        bonus = guide.merit(candidates) - self._penalties(candidates, search, 0)
        self._guided += choose(self._batch_size(), candidates, posterior, features, search, bonus, GUIDED_OPTIMISM)
        return self._guided.popleft() if self._guided else None

    def _propose(self, search: SearchView) -> list[Config]:
        if search.space.size == 1:
            return []
        features, process = self._model_for(search)
        points, depths, merit, reached = self._known(search)
        used = reached >= search.grace_period
        if used.sum() < FEWEST_SCORES:
            return []
        known = features.of(points[used])
        posterior = process.posterior(*self._with_running(known, depths[used], search), standardised(merit[used]))
        # The best trials lie on the boundary, so the room that is asked for varies around none.
        least_room = search.rng.uniform(-DOUBT, DOUBT) if self._feasibility else 0
        outside = partial(self._outside, least_room=least_room)
        leaders = points[used][np.argsort(outside(points[used]) - posterior.predict(known)[0], kind="stable")[:5]]
        candidates = candidates_near(leaders, posterior, features, process.lengths, search, outside)
        bonus = -self._penalties(candidates, search, least_room)
        return choose(self._batch_size(used.mean()), candidates, posterior, features, search, bonus)

    def _model_for(self, search: SearchView) -> tuple[Features, GaussianProcess]:
        if self._model is None:
            self._model = (features := Features(search.space)), GaussianProcess(features.owners)
        return self._model

    def _known(self, search: SearchView) -> tuple[Array, Array, Array, Array]:
        """The points, depths, merits and highest rungs of the trials to learn from. It refits what is due."""
        features, process = self._model_for(search)
        if not self._training_set.losses:
            return np.zeros((0, len(features.names))), np.zeros(0), np.zeros(0), np.zeros(0)
        trials, merit, depths, reached = self._training_set.select(TRAINING_SET_SIZE)
        self._points = {t: self._points.get(t) or features.point(search.configs[t]) for t in trials}
        points, seen = np.array(list(self._points.values())), self._training_set.seen
        self._costs = Costs(features.of(points), list(map(search.time.seconds_of, trials))) if search.time else None
        if seen >= self._refit_at:
            self._refit_at = min(1.2 * seen, seen + TRAINING_SET_SIZE)
            process.fit(features.of(points), depths, standardised(merit))
        return points, depths, standardised(merit), reached

    def _with_running(self, known: Array, depths: Array, search: SearchView) -> tuple[Array, Array]:
        """These rows and depths, followed by those of the trials that have yet to report."""
        features, recent = self._model_for(search)[0], islice(reversed(search.configs.items()), RECENT_TRIALS)
        running = [features.point(config) for trial, config in recent if trial not in self._training_set.losses]
        rows = np.vstack([known, features.of(np.array(running))]) if running else known
        return rows, np.r_[depths, np.zeros(len(running))]

    def _batch_size(self, share: float = 1) -> int:
        return min(1 + int(share * self._training_set.seen) // TRIALS_PER_PROPOSAL, LARGEST_BATCH)
