"""The shape of the learning curves: going the wrong way, or not yet level at `max_resource`."""

from collections.abc import Iterator

import numpy as np

from brackets.ladder import reached
from hyperasha.analysis.diagnosis.facts import Facts
from hyperasha.analysis.diagnosis.findings import Finding, Severity
from hyperasha.analysis.diagnosis.stats import Array, evenly, rank_correlation
from hyperasha.analysis.text import counted, number
from hyperasha.records import TrialRecord

MOST_CURVES = 100
BLOCKS = 8  # a curve is averaged over this many stretches, so that noise doesn't hide its trend
STEADY = 0.75  # the rank correlation with time of a steady curve
# A curve has not levelled off if, of its gain since the first quarter of training, this share came in the last
# quarter. For a straight line the share is 1/3, for a logarithm 0.21, and for 1/t it is 0.11.
LATE_GAIN = 0.2
# A steep start can hide a steady tail from that share, the more so the better the trial. So this share of the gain
# since halfway is enough too. For a straight line it is 1/2, for a logarithm 0.42, and for 1/t it is 1/3.
TAIL_GAIN = 0.4


def findings(facts: Facts) -> Iterator[Finding]:
    if facts.score or _score_follows_values(facts):
        yield from _wrong_mode(facts)
        yield from _still_improving(facts)


def _score_follows_values(facts: Facts) -> bool:
    """`mode` applies to the score, and the user's own score function may turn the values around."""
    pairs = [(trial.score, trial.values[-1]) for trial in evenly(facts.ranked, MOST_CURVES) if trial.values]
    return len(pairs) > 1 and bool(np.corrcoef(np.array(pairs).T)[0, 1] > 0)


def _trend(trial: TrialRecord) -> float:
    values = np.array(evenly(trial.values, 50 * BLOCKS))
    blocks = [block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))]
    return rank_correlation(range(len(blocks)), blocks)


def _wrong_mode(facts: Facts) -> Iterator[Finding]:
    # Not only the leaders count: under the wrong mode, those are the trials that never learned.
    trials = evenly([trial for trial in facts.trainings if len(trial.values) >= 3], MOST_CURVES)
    changes = [facts.sign * (trial.values[-1] - trial.values[0]) for trial in trials]
    if sum(change > 0 for change in changes) <= sum(change < 0 for change in changes):
        return  # most curves end better than they began, so their trends need not be worked out
    trends = [(facts.sign * trend, len(trial.values)) for trial in trials if (trend := _trend(trial))]
    worse = [length for trend, length in trends if trend >= STEADY]
    better = sum(trend <= -STEADY for trend, _ in trends)
    # Three noisy values are in order one time in six, so it takes more short curves than long ones to convince.
    if len(worse) < max(2, len(trends) / 2, 4 * better) or sum(min(length, BLOCKS) - 2 for length in worse) < 8:
        return
    mode = facts.result.mode
    other, way = ("max", "rise") if mode == "min" else ("min", "fall")
    yield Finding(
        "curves_worsen",
        Severity.WARNING,
        f"{len(worse)} of {len(trends)} curves get steadily worse under mode={mode!r}: their values {way}.",
        {"worse": len(worse), "better": better, "curves": len(trends), "mode": mode},
        "mode",
        f"If training is meant to make them {way}, this search picked the worst: use mode={other!r}.",
    )


def _still_improving(facts: Facts) -> Iterator[Finding]:
    end = facts.result.max_resource
    first_runs = (trial.parts[0] if trial.parts else trial for trial in facts.leaders)  # tasks have units of their own
    trials = [t for t in first_runs if reached(t.resource, end) and len(t.resources) - (0 in t.resources) >= 4]
    if not trials:
        return
    late_gains, errors, whole_gains, tail_gains, sizes = np.array([_gains(trial, facts.sign) for trial in trials]).T
    gain, error = float(np.median(late_gains)), float(np.sqrt(np.mean(errors**2) / len(trials)))
    # The tail's shares lie close together, so noise must not be able to lift that of 1/t over the mark.
    tail = float(np.median(tail_gains))
    level = min(LATE_GAIN * float(np.median(whole_gains)), max(TAIL_GAIN * tail, tail / 3 + 2 * error))
    # A thousandth of the score is not worth a longer search, however steady.
    if not gain > max(4 * error, level, 1e-3 * float(np.median(sizes))):
        return
    who = f"The {counted(len(trials), 'best trial')} were" if len(trials) > 1 else f"Trial {trials[0].id} was"
    yield Finding(
        "still_improving",
        Severity.WARNING,
        f"{who} still improving at max_resource={number(end)}, by about {gain:.3g} over the last quarter of training.",
        {"trials": [trial.id for trial in trials], "gain": gain, "standard_error": error, "max_resource": end},
        "max_resource",
        "Raise max_resource if you will train for longer: the ranking may change.",
    )


def _gains(trial: TrialRecord, sign: int) -> tuple[float, float, float, float, float]:
    """The last quarter's gain, its standard error, the gains since a quarter and since half, and the score's size."""
    progress: Array = np.array(trial.resources) / trial.resources[-1]
    losses: Array = sign * np.array(trial.values)
    count = max(3, int(np.sum(progress >= 0.75)))
    x, y = progress[-count:] - progress[-count:].mean(), losses[-count:] - losses[-count:].mean()
    slope = np.sum(x * y) / np.sum(x * x)
    # Second differences measure the noise on more points than the fit has, and ignore a smooth trend.
    noise = np.sqrt(np.mean(np.diff(losses[-max(count, len(losses) // 2, 4) :], 2) ** 2) / 6)
    whole_gain, tail_gain = np.interp([0.25, 0.5], progress, losses) - (losses[-count:].mean() + slope * x[-1])
    return -slope / 4, noise / np.sqrt(np.sum(x * x)) / 4, whole_gain, tail_gain, abs(losses[-1])
