"""Resuming a run folder, and extending it."""

import itertools
import random

import pytest

import hyperasha as ha
from tests.support.oracle import violations
from tests.support.searches import LINE, RAISE, essence, make, noisy, play, unreliable

FINITE = {"x": ha.Float(0, 1, step=0.02)}


def run(directory, value=noisy, workers=1, resumable=True, **settings):
    with make(**{"max_resource": 9, "directory": directory} | settings) as tuner:
        return play(tuner, value, workers=workers, resumable=resumable)


def cuts(directory):
    """Leave the journal as a kill after each event would have, and say what it then holds."""
    path = directory / "journal.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        yield ha.load(directory)


@pytest.mark.parametrize(
    ("promotion", "resumable", "workers", "limits"),
    [
        ("auto", True, 1, {"budget": 110, "retrain": ha.Retrain(test_seeds=2)}),
        ("auto", True, 3, {"n_trials": 14}),
        ("stop", False, 1, {"n_trials": 10}),
        ("stop", False, 4, {"budget": 90, "retrain": ha.Retrain(2, 2, 1)}),
        ("sync", True, 3, {"budget": 100}),
        ("sync", False, 1, {"n_trials": 18}),
    ],
)
def test_a_search_cut_at_any_event_goes_on_as_if_nothing_had_happened(promotion, resumable, workers, limits, tmp_path):
    settings = {"space": FINITE, "schedule": ha.Schedule(promotion=promotion), "score": None, **limits}
    whole = run(tmp_path, unreliable, workers, resumable, **settings).result
    for before in cuts(tmp_path):
        after = run(tmp_path, unreliable, workers, resumable, **settings).result
        assert [r.id for r in after.runs] == list(range(len(after.runs)))
        assert (
            len({t.config["x"] for t in after.trials}) == len(after.trials) == limits.get("n_trials", len(after.trials))
        )
        for old, new in zip(before.runs, after.runs, strict=False):
            assert (new.config, new.seed, new.curve[: len(old.curve)]) == (old.config, old.seed, old.curve)
            assert old.status not in ("completed", "failed") or old == new
        assert all(r.status != "running" and list(r.resources) == sorted(set(r.resources)) for r in after.runs)
        assert after.used <= limits.get("budget", after.used) + workers
        assert any(trial.status == "completed" for trial in after.trials)
        assert bool(after.finalists) == ("retrain" in limits)
        if workers == 1 or promotion == "sync":
            assert (after.runs, after.best, after.estimate) == (whole.runs, whole.best, whole.estimate)


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize("retrain", [None, ha.Retrain()])
def test_a_finished_search_has_nothing_more_to_do(promotion, retrain, tmp_path):
    settings = {"budget": 200, "retrain": retrain, "schedule": ha.Schedule(promotion=promotion), "seed": None}
    first, again = run(tmp_path, workers=3, **settings), run(tmp_path, **settings)
    assert (again.jobs, essence(again.result)) == ([], essence(first.result))


@pytest.mark.parametrize("promotion", ["auto", "stop", "sync"])
@pytest.mark.parametrize(("limit", "sizes"), [("n_trials", [5, 12, 40]), ("budget", [40, 100, 300])])
def test_a_larger_limit_extends_a_search(promotion, limit, sizes, tmp_path):
    earlier = []
    for size in sizes:
        result = run(tmp_path, workers=2, schedule=ha.Schedule(promotion=promotion), **{limit: size}).result
        assert [trial.config for trial in result.trials[: len(earlier)]] == earlier
        assert len(result.trials) == size if limit == "n_trials" else size - 2 * 9 < result.used <= size
        earlier = [trial.config for trial in result.trials]


def test_a_smaller_limit_loses_nothing(tmp_path):
    first = run(tmp_path, n_trials=20).result
    assert run(tmp_path, n_trials=5).result.trials == first.trials


def test_returning_to_an_earlier_limit_keeps_the_retraining(tmp_path):
    first = run(tmp_path, budget=200, retrain=ha.Retrain()).result
    run(tmp_path, budget=100, retrain=ha.Retrain())
    assert run(tmp_path, budget=200, retrain=ha.Retrain()).result.finalists == first.finalists


def test_an_extended_search_retrains_again_on_fresh_seeds_and_the_old_winner_defends_its_title(tmp_path):
    first = run(tmp_path, budget=150, retrain=ha.Retrain(2, 2)).result
    second = run(tmp_path, budget=600, retrain=ha.Retrain(2, 2)).result
    assert len(second.trials) > len(first.trials)
    assert first.best.id in [finalist.id for finalist in second.finalists]
    assert not {r.seed for r in first.runs} & {r.seed for r in second.runs[len(first.runs) :]}
    assert (second.used <= 600, second.estimate.seeds) == (True, 3)


def test_an_extension_that_cannot_pay_for_its_retraining_is_refused_and_loses_nothing(tmp_path):
    first = run(tmp_path, budget=150, retrain=ha.Retrain(2, 2)).result
    with pytest.raises(ValueError, match="budget=160 is too small"):
        run(tmp_path, budget=160, retrain=ha.Retrain(2, 2))
    assert essence(ha.load(tmp_path)) == essence(first)


def test_retraining_may_be_added_to_a_finished_search(tmp_path):
    first = run(tmp_path, n_trials=9).result
    second = run(tmp_path, n_trials=9, retrain=ha.Retrain(2, 2)).result
    assert (second.trials, second.estimate.seeds) == (first.trials, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mode": "max"}, "mode was 'min' and is now 'max'"),
        ({"max_resource": 27}, "max_resource was 9 and is now 27"),
        ({"space": {"x": ha.Float(0, 0.5)}}, r"space\.x\.high was 1\.0 and is now 0\.5"),
        ({"space": LINE | {"y": [1]}}, r"space\.y is new"),
        ({"space": {"y": [1]}}, r"space\.x is missing"),
        ({"space": ha.Space(LINE, constraint=bool)}, "constraint was False and is now True"),
        ({"schedule": ha.Schedule(reduction_factor=2)}, r"schedule\.reduction_factor was None and is now 2"),
        ({"schedule": ha.Schedule(brackets=[1, 3])}, r"schedule\.brackets was None"),
        ({"score": ha.MeanStd()}, r"score\.name was 'Last' and is now 'MeanStd'"),
        ({"seed": 1}, "seed was 0 and is now 1"),
    ],
)
def test_another_search_is_refused_by_its_difference_and_the_folder_is_untouched(change, message, tmp_path):
    run(tmp_path, n_trials=3)
    journal = (tmp_path / "journal.jsonl").read_bytes()
    with pytest.raises(ValueError, match=message):
        run(tmp_path, n_trials=3, **change)
    assert (tmp_path / "journal.jsonl").read_bytes() == journal
    assert len(run(tmp_path, n_trials=4).result.trials) == 4


def test_the_sampler_and_the_order_of_the_space_may_change(tmp_path):
    from scipy import stats

    space = LINE | {"y": stats.uniform(0, scale=2), "z": ha.Int(1, 2, when={"w": (1, 2)}), "w": [(1, 2), 3]}
    schedule = ha.Schedule(brackets=[1, ha.Bracket(3, when=lambda config: config["x"] > 0.5)])
    run(tmp_path, n_trials=3, space=space, schedule=schedule)
    reordered = dict(reversed(space.items()))
    assert len(run(tmp_path, n_trials=6, space=reordered, schedule=schedule, sampler="sobol").result.trials) == 6


def tuned(objective, directory, n_trials, **options):
    settings = {"mode": "min", "max_resource": 9, "seed": 0, "pool": ha.InlinePool(), "progress": False}
    return ha.tune(objective, LINE, n_trials=n_trials, directory=directory, **settings, **options)


def test_an_edited_objective_is_refused_unless_changes_are_allowed_and_a_renamed_one_goes_on(tmp_path):
    def first(trial):
        return trial.config["x"] + 1

    def renamed(trial):
        """Only its name and its comments differ."""
        return trial.config["x"] + 1

    def edited(trial):
        return trial.config["x"] + 2

    tuned(first, tmp_path, 2)
    tuned(renamed, tmp_path, 3)
    journal = (tmp_path / "journal.jsonl").read_bytes()
    with pytest.raises(ValueError, match=r"the objective has changed \(.*edited.*allow_changes=True"):
        tuned(edited, tmp_path, 4)
    assert (tmp_path / "journal.jsonl").read_bytes() == journal
    tuned(edited, tmp_path, 4, allow_changes=True)
    assert [int(trial.score) for trial in tuned(edited, tmp_path, 5).trials] == [1, 1, 1, 2, 2]


def test_with_no_scores_yet_an_edited_objective_goes_on_and_keeps_none_of_the_old_reports(tmp_path):
    def broken(trial):
        trial.report(4, 1000.0)
        raise KeyError("typo")

    def mended(trial):
        for step in range(1, 10):
            trial.report(step, trial.config["x"])

    with pytest.raises(ha.SearchFailed):
        tuned(broken, tmp_path, 2)
    result = tuned(mended, tmp_path, 2)
    assert (result.failures, result.ladders[0].rungs) == ({}, (1, 3, 9))
    assert all(set(trial.values) == {trial.config["x"]} for trial in result.trials)


def test_the_trials_that_the_old_code_failed_run_again_with_the_new(tmp_path):
    def before(trial):
        return 1 / (trial.id % 3)

    def after(trial):
        return 1 / max(1, trial.id % 3)

    assert tuned(before, tmp_path, 9).failures == tuned(before, tmp_path, 9).failures == {"error": 3}
    assert tuned(after, tmp_path, 9, allow_changes=True).failures == {}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (lambda function: {"score": function}, "the score function"),
        (lambda function: {"space": ha.Space(LINE, constraint=function)}, "the constraint"),
        (lambda function: {"space": LINE | {"f": [abs, function]}}, "option 1 of 'f'"),
        (lambda function: {"schedule": ha.Schedule(brackets=[1, ha.Bracket(3, when=function)])}, "rule of bracket 1"),
    ],
)
def test_all_other_code_is_compared_by_content_too(settings, named, tmp_path):
    def one(given):
        return 1

    def renamed(given):
        return 1

    run(tmp_path, n_trials=4, **settings(one))
    result = run(tmp_path, n_trials=6, **settings(renamed)).result
    assert {trial.config.get("f", abs) for trial in result.trials} <= {abs, renamed}
    renamed = lambda given: 2  # noqa: E731
    with pytest.raises(ValueError, match=f"{named} has changed"):
        run(tmp_path, n_trials=8, **settings(renamed))
    assert len(run(tmp_path, n_trials=8, allow_changes=True, **settings(renamed)).result.trials) == 8


@pytest.mark.parametrize("seed", range(40))
def test_any_series_of_outages_kills_and_extensions_ends_in_a_sound_result(seed, tmp_path):
    rng = random.Random(seed)
    schedule = ha.Schedule(promotion=rng.choice(["auto", "auto", "stop", "sync"]))
    settings = {"schedule": schedule, "retrain": rng.choice([None, ha.Retrain(), ha.Retrain(2, 2)]), "seed": seed}
    limit, size = rng.choice([("budget", 150), ("n_trials", 15)])
    resumable = rng.random() < 0.6

    for _ in range(4):
        reports, outage = itertools.count(), rng.choice([0, rng.randrange(200), 10**6])
        size *= rng.choice([1, 1, 3]) if size < 500 else 1

        def value(job, step, reports=reports, outage=outage):
            return RAISE if next(reports) >= outage else noisy(job, step)

        with make(max_resource=9, directory=tmp_path, **settings, **{limit: size}) as tuner:
            live = play(tuner, value, workers=rng.choice([1, 3, 8]), resumable=resumable).result
        assert essence(ha.load(tmp_path)) == essence(live)
        if rng.random() < 0.4:
            lines = (tmp_path / "journal.jsonl").read_bytes().splitlines(keepends=True)
            (tmp_path / "journal.jsonl").write_bytes(b"".join(lines[: -rng.randint(1, min(60, len(lines) - 1))]))
    result = run(tmp_path, workers=2, resumable=resumable, **settings, **{limit: size}).result
    assert not result.best.failure and not violations(result)
    assert any(trial.status == "completed" for trial in result.trials)
    assert bool(result.estimate) == bool(settings["retrain"])
    assert result.used <= size + 8 if limit == "budget" else len(result.trials) == size
    assert not run(tmp_path, **settings, **{limit: size}).jobs
