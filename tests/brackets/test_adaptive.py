"""Adaptive allocation, seen from where a search's resource goes."""

from collections import Counter

import numpy as np
import pytest

import hyperasha as ha

STEPS = 27


def shares(curve, seed, schedule=ha.Schedule()):  # noqa: B008
    space = {"x": ha.Float(0, 1), "y": ha.Float(0, 1)}
    tuner = ha.Tuner(
        space, mode="min", max_resource=STEPS, budget=60 * STEPS, schedule=schedule, sampler="random", seed=seed
    )
    result = ha.simulate(tuner, lambda job: curve(**job.config), steps=STEPS).result
    used = Counter()
    for trial in result.trials:
        used[result.ladders[trial.bracket].rungs[0]] += trial.resource / result.used
    return used


def decided_at(step):
    """Curves that show only an unrelated `y` before this step."""
    return lambda x, y: [(x if s >= step else y) + 1 / s for s in range(1, STEPS + 1)]


@pytest.mark.parametrize("step", [1, 9])
def test_the_resource_goes_to_the_aggressive_or_the_patient_bracket_as_the_problem_needs(step):
    assert np.mean([shares(decided_at(step), seed)[step] for seed in range(5)]) > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_hedge_stays_when_early_scores_are_perfect(seed):
    assert 0.08 < shares(decided_at(1), seed)[9] < 0.25


def test_a_rung_where_all_tie_is_not_trusted():
    def flat_at_first(x, y):
        return [x if s >= 9 else 1.0 for s in range(1, STEPS + 1)]

    assert np.mean([shares(flat_at_first, seed)[9] for seed in range(5)]) > 0.6


def test_a_bracket_with_tables_of_its_own_keeps_an_equal_share():
    schedule = ha.Schedule(brackets=[1, 9, ha.Bracket(2, reduction_factor=2)])
    assert shares(decided_at(1), 0, schedule)[2] == pytest.approx(1 / 3, abs=0.05)
