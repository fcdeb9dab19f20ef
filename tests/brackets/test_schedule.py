import pytest

import hyperasha as ha
from tests.support.searches import make, play


def rungs(schedule, max_resource, first_report=1):
    return [ladder.rungs for ladder in schedule.ladders(max_resource, first_report)]


def test_the_default_brackets_run_from_aggressive_to_about_a_third_of_a_training():
    for max_resource in (9, 27, 50, 100, 1000):
        graces = [own[0] for own in rungs(ha.Schedule(), max_resource)]
        assert graces[0] <= max_resource / 9
        assert max_resource / 6 <= graces[-1] <= max_resource / 1.5


def test_brackets_may_be_a_count_or_grace_periods_or_brackets():
    expected = [(5, 15, 45), (15, 45)]
    assert rungs(ha.Schedule(5, brackets=2), 45) == expected
    assert rungs(ha.Schedule(brackets=[5, 15]), 45) == expected
    assert rungs(ha.Schedule(brackets=[ha.Bracket(5), 15]), 45) == expected


def test_a_bracket_may_have_its_own_eta():
    assert rungs(ha.Schedule(brackets=[ha.Bracket(2, reduction_factor=2), 2]), 10) == [(2, 4, 8, 10), (2, 6, 10)]


@pytest.mark.parametrize("first", [1, 7, 40, 100])
def test_without_a_grace_period_no_rung_lies_below_the_first_report(first):
    result = play(make(max_resource=100, n_trials=9), steps=range(first, 101), workers=4).result
    assert min(row.resource for row in result.rungs()) >= first


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grace_period": 0}, "grace_period must be .* above 0, got 0"),
        ({"grace_period": "5"}, "grace_period must be .* got '5'"),
        ({"grace_period": 28}, "grace_period must be at most max_resource=27, got 28"),
        ({"reduction_factor": 1}, "reduction_factor must be .* above 1, got 1"),
        ({"reduction_factor": "3"}, "reduction_factor must be .* got '3'"),
        ({"brackets": 0}, "brackets must be .* at least 1, got 0"),
        ({"brackets": 2.5}, "brackets must be a whole number"),
        ({"brackets": True}, "brackets must be a whole number"),
        ({"brackets": "3"}, "brackets must be a count"),
        ({"brackets": []}, "brackets must hold at least one"),
        ({"brackets": [1, -3]}, "brackets must be .* got -3"),
        ({"brackets": [1, 81]}, "max_resource=27, got 81"),
        ({"brackets": [ha.Bracket(3, when=bool)]}, "at least one bracket without when="),
        ({"brackets": [ha.Bracket(1, share=1), 3]}, "shares add up to 1"),
        ({"allocation": "eqaul"}, "allocation must be one of .* did you mean 'equal'"),
        ({"promotion": "pause"}, "promotion must be one of 'auto', 'stop', 'sync', got 'pause'"),
        ({"ties": None}, "ties must be one of 'share', 'first', 'keep', got None"),
        ({"min_rung_size": 0}, "min_rung_size must be .* at least 1, got 0"),
        ({"grace_period": 9, "brackets": 3}, "brackets=3 contradicts grace_period=9"),
        ({"grace_period": 2, "brackets": [1, 3]}, "grace_period=2 contradicts brackets"),
        ({"min_rung_size": 2, "promotion": "sync"}, "min_rung_size=2 contradicts promotion='sync'"),
    ],
)
def test_bad_or_contradicting_settings_are_named_before_any_trial(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(schedule=ha.Schedule(**settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grace_period": None}, "grace_period must be"),
        ({"reduction_factor": 0.5}, "reduction_factor must be"),
        ({"share": 0}, "share must be"),
        ({"when": {"x": 1}}, "when must be a function"),
        ({"share": 0.5, "when": bool}, "share=0.5 contradicts when="),
    ],
)
def test_a_bad_bracket_is_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ha.Bracket(**{"grace_period": 1} | settings)
