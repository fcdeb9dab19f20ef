"""Every honest search satisfies the oracle, and the oracle catches a scheduler or a record that breaks a rule."""

import random
from dataclasses import replace

import pytest
from msgspec import structs

import brackets.asha
import brackets.sync
import hyperasha as ha
from brackets.rung import Rung
from hyperasha import Verdict
from tests.support.oracle import broken_rules, violations
from tests.support.problems import ONE_BRACKET, edit, found, healthy
from tests.support.searches import LINE, make, noisy, play, unreliable


@pytest.mark.parametrize("seed", range(100))
def test_any_honest_search_passes_live_and_loaded(seed, tmp_path):
    rng = random.Random(seed)
    promotion = rng.choice(["auto", "auto", "stop", "sync"])
    schedule = ha.Schedule(
        grace_period=rng.choice([None, 1, 2, 5]),
        reduction_factor=rng.choice([2, 2.5, 3]),
        brackets=rng.choice([None, 1, 2]),
        allocation=rng.choice(["adaptive", "equal", "hyperband"]),
        promotion=promotion,
        ties=rng.choice(["share", "first", "keep"]),
        min_rung_size=None if promotion == "sync" else rng.choice([None, 1, 6]),
    )
    if seed >= 60:  # it is left to the search how many pass
        schedule = replace(schedule, reduction_factor=None, brackets=None, allocation="adaptive")
    limits = rng.choice([{"budget": 40}, {"budget": 400}, {"n_trials": 30}, {"budget": 500, "retrain": ha.Retrain()}])
    space, score = rng.choice([LINE, {"x": ha.Int(0, 20)}]), rng.choice([None, ha.MeanStd(), max])
    with make(
        space, schedule=schedule, score=score, mode=rng.choice(["min", "max"]), directory=tmp_path, **limits
    ) as t:
        live = play(
            t,
            rng.choice([noisy, unreliable, lambda job, step: round(noisy(job, step))]),
            steps=rng.choice([None, range(4, 29, 4), [10, 20, 27]]),
            workers=rng.choice([1, 4, 9]),
            resumable=rng.choice([True, False, lambda job: rng.random() < 0.5]),
            order=seed,
        ).result
    assert violations(live) == []
    assert found(live, "audit_passed")[0].evidence["verdicts"] == len(live.judgments)
    assert ha.load(tmp_path).diagnose() == live.diagnose()


def test_dropped_checkpoints_and_changed_limits_break_no_rule(tmp_path):
    with make(budget=600, schedule=ONE_BRACKET, directory=tmp_path) as tuner:
        play(tuner, noisy, resumable=True, workers=3)
        assert tuner.trim_paused()
    for limits in ({"budget": 1200, "retrain": ha.Retrain()}, {"budget": 2000}, {"budget": 100}):
        with make(schedule=ONE_BRACKET, directory=tmp_path, **limits) as tuner:
            assert violations(play(tuner, noisy, resumable=True, workers=3).result) == []


@pytest.mark.parametrize(
    ("owner", "name", "faulty", "promotion"),
    [
        (brackets.asha, "stop_rule", lambda *given: Verdict.PROMOTED, "stop"),
        (brackets.asha, "stop_rule", lambda *given: Verdict.STOPPED, "stop"),
        (brackets.asha, "stop_rule", lambda *given: Verdict.UNOPPOSED, "stop"),
        (brackets.asha, "pause_rule", lambda *given: Verdict.PROMOTED, "auto"),
        (brackets.asha, "pause_rule", lambda *given: Verdict.PAUSED, "auto"),
        (brackets.asha.AshaManager, "_filled_since", lambda *given: [], "stop"),
        (brackets.sync, "sync_rule", lambda losses, *given: [max(losses, key=losses.get)] if losses else [], "sync"),
        (
            Rung,
            "would_lead",
            lambda rung, key: sum(other < key for other, _, _ in rung.entries.values()) <= (len(rung.entries) + 1) // 3,
            "stop",
        ),
    ],
)
def test_a_scheduler_with_a_faulty_rule_is_caught(monkeypatch, owner, name, faulty, promotion):
    monkeypatch.setattr(owner, name, faulty)
    result = healthy(schedule=replace(ONE_BRACKET, promotion=promotion), budget=400)
    assert "promotion" in broken_rules(result)


def test_a_wildcard_counts_as_judging_an_unopposed_trial_again():
    result = healthy(schedule=ONE_BRACKET, resumable=False, configs=[{"x0": 0.4, "x1": 0.6}])
    assert [j.verdict for j in result.judgments if (j.trial, j.rung) == (0, 1)] == [Verdict.UNOPPOSED, Verdict.PROMOTED]
    result.judgments = [
        structs.replace(j, verdict=Verdict.WILDCARD) if j.verdict is Verdict.PROMOTED else j for j in result.judgments
    ]
    assert violations(result) == []


def wrong_ladder(result):
    result.ladders[0] = replace(result.ladders[0], eta=4)


def skipped_rung(result):
    edit(result, result.best, rungs=result.best.rungs[-1:], bracket=0)


def borrowed_score(result):
    edit(result, result.trials[0], values=tuple(value + 1 for value in result.trials[0].values))


def repeated(result):
    edit(result, result.trials[1], config=result.trials[0].config)


def scored_failure(result):
    edit(result, result.trials[0], status=ha.Status.FAILED)


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (wrong_ladder, "ladders"),
        (skipped_rung, "reports"),
        (borrowed_score, "scores"),
        (repeated, "repeats"),
        (scored_failure, "statuses"),
    ],
)
def test_a_record_that_breaks_a_rule_is_caught(damage, rule):
    grid = ha.Float(0, 1, step=0.01)
    result = healthy(space={"x0": grid, "x1": grid}, dimensions=0)
    assert violations(result) == []
    damage(result)
    assert rule in broken_rules(result)
