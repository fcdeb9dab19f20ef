from collections import Counter

import pytest

import hyperasha as ha
from tests.support.searches import make, noisy, play


def in_batches(schedule, batch, total):
    """Ask for `batch` jobs at once, train them all, and so on. Gives the result and the brackets in order."""
    tuner, brackets = make(schedule=schedule), []
    while len(brackets) < total:
        for job in [tuner.ask() for _ in range(batch)]:
            brackets.append(job.bracket)
            next(s for s in range(1, 28) if tuner.tell(job, s, noisy(job, s)) is not ha.Decision.CONTINUE)
    return tuner.result(), brackets


@pytest.mark.parametrize("batch", [1, 7, 100])
@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"brackets": [1, 3, 9], "allocation": "round_robin"}, [1, 1, 1]),
        ({"brackets": [1, 3, 9, 27], "allocation": "hyperband"}, [27, 12, 6, 4]),
        ({"brackets": [ha.Bracket(1, share=3), ha.Bracket(9, share=1)]}, [3, 1]),
        ({"brackets": [1, 3, ha.Bracket(27, share=0.1)], "allocation": "round_robin"}, [45, 45, 10]),
    ],
)
def test_trial_counts_are_true_to_their_shares_after_any_number_of_asks(batch, settings, weights):
    counts = Counter()
    for asks, bracket in enumerate(in_batches(ha.Schedule(**settings), batch, 200)[1], 1):
        counts[bracket] += 1
        assert [counts[i] for i in range(len(weights))] == pytest.approx(
            [asks * weight / sum(weights) for weight in weights], abs=1.01
        )


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_equal_allocation_gives_each_bracket_the_same_resource(batch):
    result, _ = in_batches(ha.Schedule(brackets=[1, 3, 9], allocation="equal"), batch, 700)
    used = [sum(trial.resource for trial in result.trials if trial.bracket == bracket) for bracket in range(3)]
    assert used == pytest.approx([result.used / 3] * 3, rel=0.1)


@pytest.mark.parametrize("allocation", ["adaptive", "equal", "hyperband", "round_robin"])
def test_with_two_workers_none_of_five_brackets_starves(allocation):
    schedule = ha.Schedule(1, 2, brackets=5, allocation=allocation)
    result = play(make(max_resource=32, n_trials=120, schedule=schedule), noisy, workers=2).result
    assert {trial.bracket for trial in result.trials} == set(range(5))


@pytest.mark.parametrize("promotion", ["auto", "sync"])
def test_a_routed_bracket_takes_exactly_its_configurations_and_ranks_them_apart(promotion):
    def slow(config):
        return config["x"] > 0.7

    def value(job, step):
        return job.config["x"] + (0 if not slow(job.config) else 5 if step < 20 else -5)

    schedule = ha.Schedule(brackets=[1, ha.Bracket(9, when=slow), 3], promotion=promotion)
    result = play(make(n_trials=60, schedule=schedule), value, workers=3).result
    assert all((trial.bracket == 1) == slow(trial.config) for trial in result.trials)
    assert slow(result.best.config)


@pytest.mark.parametrize("resumable", [False, True])
def test_a_bracket_at_max_resource_trains_all_its_trials_in_full(resumable):
    schedule = ha.Schedule(brackets=[1, ha.Bracket(27, share=0.2)])
    trials = play(make(n_trials=50, schedule=schedule), workers=3, resumable=resumable).result.trials
    assert [trial.resource for trial in trials if trial.bracket == 1] == [27] * 10


def test_one_bracket_at_max_resource_is_plain_random_search():
    trials = play(make(budget=270, schedule=ha.Schedule(brackets=[27])), workers=3, resumable=True).result.trials
    assert [trial.resource for trial in trials] == [27] * 10


@pytest.mark.parametrize("max_resource", [81, 100, 242])
@pytest.mark.parametrize(
    ("allocation", "promotion"), [("hyperband", "auto"), ("hyperband", "sync"), ("adaptive", "sync")]
)
def test_hyperbands_counts_hold_where_max_resource_is_no_power_of_eta(max_resource, allocation, promotion):
    schedule = ha.Schedule(1, 3, brackets=5, allocation=allocation, promotion=promotion)
    trials = play(make(max_resource=max_resource, n_trials=143, schedule=schedule), workers=7).result.trials
    assert Counter(trial.bracket for trial in trials) == dict(enumerate([81, 34, 15, 8, 5]))
