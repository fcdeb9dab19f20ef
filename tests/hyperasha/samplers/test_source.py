import pytest

import hyperasha as ha
from tests.support.searches import RAISE, falling, make, play

each_sampler = pytest.mark.parametrize("sampler", ["random", "sobol", "grid", "model"])
CONDITIONAL = {"optimizer": ["sgd", "adam"], "momentum": ha.Float(0, 1, when={"optimizer": "sgd"}), "x": ha.Float(0, 1)}


def configs_of(tuner):
    return [job.config for job in iter(tuner.ask, None)]


class Suggests:
    def __init__(self, function):
        self.suggest = function


@each_sampler
@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("limit", [{"n_trials": 100}, {"budget": 10_000}, {}])
def test_a_space_of_four_ends_the_search_with_one_fully_trained(sampler, promotion, limit):
    tuner = make({"x": [1, 2], "y": [1, 2]}, sampler=sampler, schedule=ha.Schedule(promotion=promotion), **limit)
    result = play(tuner, workers=2, resumable=True).result
    assert (len(result.trials), result.best.resource) == (4, 27)


@each_sampler
def test_twenty_trials_in_a_space_of_24_are_all_different(sampler):
    result = play(make({"x": ha.Int(1, 6), "y": list("abcd")}, sampler=sampler, n_trials=20), workers=3).result
    assert len({tuple(trial.config.values()) for trial in result.trials}) == 20


@each_sampler
def test_a_finite_space_is_used_up_to_its_rarest_allowed_value(sampler):
    space = ha.Space({"x": ha.Int(1, 150, log=True)}, constraint=lambda config: config["x"] % 3)
    assert sorted(c["x"] for c in configs_of(make(space, sampler=sampler))) == [x for x in range(1, 151) if x % 3]


def test_an_option_listed_twice_is_one_configuration():
    assert len(configs_of(make({"x": [0.5, float("0.5"), 1.0]}))) == 2


def test_given_configurations_come_first_in_order_and_are_filled_in():
    given = [{"optimizer": "adam", "x": 1}, {"momentum": 0.5}, {"x": 0.25}]
    first, second, third, _ = configs_of(make(CONDITIONAL, configs=iter(given), n_trials=4))
    assert (first, type(first["x"])) == (given[0], float)
    assert (second["optimizer"], second["momentum"], third["x"]) == ("sgd", 0.5, 0.25)


@each_sampler
def test_a_finite_space_does_not_repeat_a_given_configuration(sampler):
    configs = configs_of(make({"x": [1, 2, 3]}, sampler=sampler, configs=[{"x": 2}, {"x": 2}]))
    assert (configs[0], len(configs)) == ({"x": 2}, 3)


@each_sampler
def test_with_an_empty_space_the_given_configurations_are_the_whole_queue(sampler):
    given = [{"x": 1}, {"y": [2]}, {"x": 1}]
    assert configs_of(make({}, sampler=sampler, configs=given, n_trials=10)) == given


def test_a_resumed_search_tries_only_the_given_configurations_that_it_has_not_had(tmp_path):
    for given in ([3, 1], [3, 1, 1, 2], [4, 2, 1, 1, 3]):
        with make({}, configs=[{"x": x} for x in given], directory=tmp_path) as tuner:
            result = play(tuner).result
    assert [trial.config["x"] for trial in result.trials] == [3, 1, 1, 2, 4]


@pytest.mark.parametrize(
    ("space", "config", "message"),
    [
        (CONDITIONAL, {"optimizer": "adam", "momentum": 0.5}, "sets 'momentum', which is present only when"),
        (ha.Space({"x": [1, 2]}, constraint=lambda c: c["x"] > 1), {"x": 1}, "breaks the space's constraint"),
        (ha.Space({"x": [1, 2], "y": [1, 2]}, constraint=lambda c: c["x"] > 1), {"x": 1}, "breaks the space's"),
        ({"x": ha.Int(1, 3)}, {"x": 1.5}, "must be a whole number, got 1.5"),
    ],
)
def test_a_given_configuration_that_the_space_lacks_is_refused(space, config, message):
    with pytest.raises(ValueError, match=message):
        make(space, configs=[config])


def test_a_users_sampler_sees_the_scores_and_failures_and_may_end_the_search():
    seen = []

    def suggest(search):
        seen[:] = search.observations
        return {"x": search.trial / 10} if len(search.configs) < 3 else None

    tuner = make(CONDITIONAL, sampler=Suggests(suggest), schedule=ha.Schedule(27))
    result = play(tuner, lambda job, step: RAISE if job.trial == 1 else falling(job, step)).result
    assert [(trial.config["x"], "optimizer" in trial.config) for trial in result.trials] == [
        (i / 10, True) for i in range(3)
    ]
    assert seen == [(0, 27, 1 / 27), (1, 0, None), (2, 27, 0.2 + 1 / 27)]


def test_a_users_sampler_cannot_repeat_in_a_finite_space():
    assert len(configs_of(make({"x": [1, 2, 3]}, sampler=Suggests(lambda search: {"x": 1})))) == 3


def test_a_suggestion_outside_the_space_is_named():
    with pytest.raises(ValueError, match="'x' in the sampler's suggestion must be a number from"):
        make(sampler=Suggests(lambda search: {"x": 7})).ask()
