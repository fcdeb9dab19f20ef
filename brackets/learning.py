"""Learns from a search's own trials how to read each rung, and how far to trust it.

The evidence is pairs of trials that both went on from a rung. The furthest rung that both reached says which was the
better one. Patient brackets supply the most telling pairs, since their trials go on however they began.

The constants were fitted to the regret of simulated searches, as docs/benchmarks.md describes.
"""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from brackets.ladder import quota
from brackets.lessons import Lesson
from brackets.rung import Rung
from brackets.schedule import ETA
from brackets.standings import Standings

MOST_TRIALS = 32  # compared for each rung: the furthest, and of those the latest
PRIOR_EVIDENCE = 3.8  # the usual agreement is believed with the weight of about seven fully trained trials
# The weights that a trend may get, each with the log of its prior probability.
WEIGHTS = {0: -1.0, 0.5: -0.3, 1: 0.0, 2: -0.5, 4: -1.5}
WEIGHT_EVIDENCE = 2.7  # the log likelihood that a pair's whole evidence gives to a weight that orders it rightly
# A steep and poor curve would overshoot. So a trend gains at most this many times the way from the rung's median to
# the best loss so far.
MOST_GAIN = 4.0
USUAL_ETA, LEAST_ETA, MOST_ETA = 4.15, 1.8, 20.0
ETA_PER_TRUST = 0.7  # in logs
ETA_PER_RESOURCE = 0.36  # in logs: later rungs pass fewer
USUAL_RESOURCE = 0.135  # of max_resource
SMALL_SEARCH = 1000  # a volume of scores


class _Pair(NamedTuple):
    better: int
    worse: int
    evidence: float


def learn(standings: Standings, known: int, sets_eta: bool) -> tuple[int, list[Lesson]] | None:
    """As `Manager.learn`."""
    # Each lesson ranks whole tables anew, so they come ever more seldom.
    volume = standings.volume
    if known >= SMALL_SEARCH:
        is_due = volume >= (1 + len(standings.groups)) * known  # each group of tables costs as much again
    else:
        has_vacancy = sets_eta and any(len(rung.failed) != rung.lesson.failed for rung in standings.top_down)
        is_due = has_vacancy or volume >= max(6, 3 + 1.2 * known)
    if not (is_due and standings.top_down):
        return None
    return volume, [lesson for group, path in standings.groups.items() for lesson in _lessons(group, path, sets_eta)]


def _lessons(group: int, path: Sequence[Rung], sets_eta: bool) -> list[Lesson]:
    """A lesson for each rung of a path but the last. Each is judged by the rungs above it, so those come first."""
    end = path[-1].level
    keys = {end: {trial: entry[0] for trial, entry in path[-1].entries.items()}}
    best = min((min(rung.losses()) for rung in [rung for rung in path if rung.entries][-2:]), default=0)
    lessons: list[Lesson] = []
    for place in reversed(range(len(path) - 1)):
        rung = path[place]
        pairs = _pairs(rung, [(later.level, keys[later.level]) for later in path[:place:-1]], end)
        trials = {trial for pair in pairs for trial in pair[:2]}
        lesson = Lesson(group, rung.level, trials=len(trials))
        if rung.trends:
            if len(rung.entries) >= 3:
                most_gain = MOST_GAIN * max(0, statistics.median_high(rung.losses()) - best)
                lesson = replace(lesson, most_gain=most_gain if math.isfinite(most_gain) else None)
            lesson = replace(lesson, weight=_weight(rung, lesson, trials, pairs))
        keys[rung.level] = rung.keys_under(lesson)
        lessons.insert(0, replace(lesson, agreement=_agreement(keys[rung.level], trials, pairs, rung.prior[0])))
    for place, (rung, following) in enumerate(pairwise(path) if sets_eta else ()):
        # Where the rungs below mislead, curves are still crossing, whatever the few pairs of this rung say.
        eta = _eta(statistics.fmean(lesson.trust for lesson in lessons[: place + 1]), rung.level, following.level, end)
        spare_places = _spare_places(keys[rung.level], rung.failed, eta)
        lessons[place] = replace(lessons[place], eta=eta, failed=len(rung.failed), spare_places=spare_places)
    return lessons


def _pairs(rung: Rung, later: list[tuple[float, dict[int, float]]], end: float) -> list[_Pair]:
    """Pairs of a rung's trials, each in the order that it had at the first of the `later` tables that holds both."""
    pairs: list[_Pair] = []
    chosen: dict[int, None] = {}
    for level, keys in later:
        # Neighbouring rungs agree even when neither foretells the end, so a near one counts for less. The divisor
        # makes the evidence grow with the trials, and not with the pairs.
        evidence = (math.log(level / rung.level) / math.log(end / rung.level)) ** 0.6
        evidence /= max(1, min(len(keys), MOST_TRIALS) - 1)
        newcomers = (trial for trial in reversed(keys) if trial in rung.entries and trial not in chosen)
        for trial in islice(newcomers, MOST_TRIALS - len(chosen)):
            key = keys[trial]
            pairs += [
                _Pair(trial, rival, evidence) if key < keys[rival] else _Pair(rival, trial, evidence)
                for rival in chosen
                if keys.get(rival, key) != key
            ]
            chosen[trial] = None
    return pairs


def _weight(rung: Rung, lesson: Lesson, trials: set[int], pairs: list[_Pair]) -> float:
    """The weight whose forecasts put the pairs in order best, moved towards its neighbours as far as they do too."""
    if not pairs:
        return rung.prior[1]
    log_odds = {}
    for weight, prior in WEIGHTS.items():
        keys = rung.keys_under(replace(lesson, weight=weight), trials)
        balance = sum([evidence if keys[better] < keys[worse] else -evidence for better, worse, evidence in pairs])
        nearer = abs(weight - 1) - abs(weight - rung.prior[1])  # to an earlier search's weight than to the usual one
        log_odds[weight] = prior + nearer + WEIGHT_EVIDENCE * balance
    # Both ends can be likely, since the bound levels large trends. The mean of the two would be the worst of all.
    weights, best = list(WEIGHTS), max(log_odds, key=log_odds.__getitem__)
    near = weights[max(0, weights.index(best) - 1) : weights.index(best) + 2]
    return round(statistics.fmean(near, [math.exp(log_odds[weight] - log_odds[best]) for weight in near]), 2)


def _agreement(keys: dict[int, float], trials: set[int], pairs: list[_Pair], expected: float) -> float:
    """The pairs that the rung had in order, less those that it had reversed, as a share of all.

    A pair counts by how far apart the rung had it, so that an upset by an outsider outweighs a swap of neighbours.
    A tie counts as a guess.
    """
    ordered, quantile = sorted(keys.values()), statistics.NormalDist().inv_cdf
    places = {
        trial: quantile((bisect_left(ordered, keys[trial]) + bisect_right(ordered, keys[trial])) / 2 / len(ordered))
        for trial in trials
    }
    balance, total = expected * PRIOR_EVIDENCE, PRIOR_EVIDENCE
    for better, worse, evidence in pairs:
        gap = places[worse] - places[better]
        balance += evidence * gap
        total += evidence * (abs(gap) or 1)
    return round(balance / total, 3)


def _spare_places(keys: dict[int, float], failed: set[int], eta: float) -> int:
    """The failed trials ahead of the last that should pass. Where all leaders fail late, no other ever would."""
    if not failed:
        return 0
    alive = sorted(key for trial, key in keys.items() if trial not in failed)
    cutoff = max(alive[: quota(len(keys), eta) or 1], default=math.inf)
    return sum(keys[trial] <= cutoff for trial in failed)


def _eta(trust: float, level: float, next_level: float, end: float) -> float:
    """Fewer pass a rung that is trusted, and a last rung that lies so near the end that little can change."""
    eta = USUAL_ETA * math.exp(ETA_PER_TRUST * trust) * (level / end / USUAL_RESOURCE) ** ETA_PER_RESOURCE
    return round(min(max(eta * ETA * level / next_level, LEAST_ETA), MOST_ETA), 2)
