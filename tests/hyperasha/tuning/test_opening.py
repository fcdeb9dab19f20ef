"""Resuming a run folder, and extending it."""

import pytest

import hyperasha as ha
from tests.support.searches import LINE, essence, make, noisy, play, unreliable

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
        ({"space": {"x": ha.Float(0, 2)}}, r"space\.x\.high was 1\.0 and is now 2\.0"),
        ({"space": LINE | {"y": [1]}}, r"space\.y is new"),
        ({"space": {"y": [1]}}, r"space\.x is missing"),
        ({"space": ha.Space(LINE, constraint=bool)}, "constraint was False and is now True"),
        ({"schedule": ha.Schedule(reduction_factor=2)}, r"schedule\.reduction_factor was 3 and is now 2"),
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
