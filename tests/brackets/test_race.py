import math
import random

import pytest

from brackets.race import Retrain, ranking


def run_race(race, means, spread, rng):
    losses = [[] for _ in means]
    while (wanted := race.wanted(losses)) != list(map(len, losses)):
        for own, count, mean in zip(losses, wanted, means, strict=True):
            assert count >= len(own)
            own += [[rng.gauss(mean, spread)] for _ in range(count - len(own))]
    return losses


def on_one_task(*finalists):
    return [[None if loss is None else [loss] for loss in losses] for losses in finalists]


def test_top_and_seeds_give_every_finalist_that_many_seeds():
    assert Retrain(top=4, seeds=5).race(math.inf).wanted([[], [], [], []]) == [5] * 4


@pytest.mark.parametrize("trainings", [12, 30, 100, 1000, math.inf])
def test_a_race_ends_within_its_runs(trainings):
    race = Retrain().race(trainings)
    losses = run_race(race, [0] * race.top, 1, random.Random(0))
    assert sum(map(len, losses)) <= race.runs <= trainings - 4


def test_a_race_spends_its_seeds_where_the_winner_is_in_doubt():
    losses = run_race(Retrain(top=4).race(100), [50, 0, 60, 0.01], 1, random.Random(0))
    assert min(len(losses[1]), len(losses[3])) > max(len(losses[0]), len(losses[2]))
    assert set(ranking(losses)[:2]) == {1, 3}


def test_a_failed_seed_counts_against_a_finalist():
    assert ranking(on_one_task([0.0, None, 0.0], [1.0, 1.0, 1.0], [None, None, None])) == [1, 0, 2]


def test_finalists_with_fewer_seeds_compare_on_the_seeds_that_they_share():
    assert ranking(on_one_task([5.0, 0.0, 0.0], [6.0], [4.0, 0.5], [])) == [2, 0, 1, 3]
    # The second left the race behind the first, and does not win by beating the one that overtook that.
    assert ranking(on_one_task([1.0, 9.0], [2.0], [3.0, 0.0])) == [2, 0, 1]


@pytest.mark.parametrize("settings", [{"top": 0}, {"seeds": 1.5}, {"test_seeds": -1}, {"test_seeds": None}])
def test_a_bad_argument_is_named(settings):
    ((name, value),) = settings.items()
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be .* got {value}"):
        Retrain(**settings)


def test_the_statistic_decides_the_race():
    losses = on_one_task([0, 0, 0, 100], [1, 1, 1, 1])
    assert [ranking(losses, statistic)[0] for statistic in ("mean", "median", "iqm")] == [1, 0, 0]
