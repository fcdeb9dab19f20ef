import pytest
from msgspec import structs

import hyperasha as ha
from hyperasha import Verdict
from tests.support.problems import edit, found, healthy


def broken_rules(result):
    return {row["rule"] for finding in found(result, "audit_failed") for row in finding.evidence["first"]}


def second_score(result):
    result.judgments.append(structs.replace(result.judgments[0], score=99))


def promoted_after_a_stop(result):
    result.judgments += [structs.replace(result.judgments[0], verdict=v) for v in (Verdict.STOPPED, Verdict.PROMOTED)]


def went_on_unpromoted(result):
    edit(
        result,
        result.best,
        rungs=(structs.replace(result.best.rungs[0], verdict=Verdict.PAUSED), *result.best.rungs[1:]),
    )


def completed_without_a_verdict(result):
    edit(result, result.best, rungs=result.best.rungs[:-1])


def wrong_winner(result):
    result.finalists.reverse()


def wrong_estimate(result):
    result.estimate = result.finalists[0].interval


def reused_seed(result):
    edit(result, result.trials[0], seed=result.finalists[0].tests[0].seed)


def overspent(result):
    result.used += 27


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (second_score, "verdicts"),
        (promoted_after_a_stop, "verdicts"),
        (went_on_unpromoted, "verdicts"),
        (completed_without_a_verdict, "statuses"),
        (wrong_winner, "winner"),
        (wrong_estimate, "winner"),
        (reused_seed, "seeds"),
        (overspent, "limits"),
    ],
)
def test_records_that_contradict_each_other_are_an_error(damage, rule):
    result = healthy(retrain=ha.Retrain(3, 2))
    assert found(result, "audit_passed")
    result.used = result.settings["budget"]
    damage(result)
    assert rule in broken_rules(result)
    assert result.diagnose()[0].severity == "error"
    assert "The audit found" in str(result)


def test_a_winner_that_another_completed_trial_beats_is_caught():
    result = healthy()
    result.best = result.shortlist(2)[1]
    assert broken_rules(result) == {"winner"}
