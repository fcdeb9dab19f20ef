import json
import warnings
from dataclasses import asdict

import pytest

import hyperasha as ha
from tests.support.oracle import violations
from tests.support.problems import awkward_searches, healthy, warned
from tests.support.searches import falling, make, play


def test_print_shows_the_warnings_and_leaves_the_notes_to_diagnose():
    result = healthy(mode="max")
    diagnosis, printed = result.diagnose(), str(result)
    assert diagnosis.important and len(diagnosis) > len(diagnosis.important)
    assert diagnosis[: len(diagnosis.important)] == diagnosis.important
    assert [finding for finding in diagnosis if finding.message in printed] == list(diagnosis.important)
    assert str(diagnosis).splitlines() == list(map(str, diagnosis))


def test_healthy_searches_seldom_get_a_warning():
    assert sum(bool(warned(healthy(seed=seed, noise=0.02, budget=600))) for seed in range(40)) <= 2


@pytest.mark.parametrize("name", awkward_searches)
def test_any_search_can_be_diagnosed_into_strict_json(name):
    result = awkward_searches[name]()
    with warnings.catch_warnings(action="error"):
        diagnosis = result.diagnose()
    data = [asdict(finding) for finding in diagnosis]
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert violations(result) == []
    assert str(diagnosis).replace("\n", "").isprintable()


def test_the_unit_of_resource_changes_no_finding():
    schedule = ha.Schedule()
    plain, scaled = (healthy(steps=[unit * i for i in range(1, 28)], schedule=schedule) for unit in (1, 100_000))
    assert [(f.code, f.severity) for f in plain.diagnose()] == [(f.code, f.severity) for f in scaled.diagnose()]


def test_a_diagnosis_never_calls_the_users_score():
    calls = []
    result = play(make(budget=600, score=lambda values: calls.append(1) or values[-1]), falling).result
    calls.clear()
    assert result.diagnose()
    assert not calls
