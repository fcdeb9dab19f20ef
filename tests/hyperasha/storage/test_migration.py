"""Run folders that the first release wrote open whole, and go on."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import hyperasha as ha
from hyperasha.cli import main
from tests.support.oracle import violations

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1-runs"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())

spec = importlib.util.spec_from_file_location("format_1_searches", FIXTURES / "searches.py")
searches = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(searches)


@pytest.fixture
def folders(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "copy")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_folder_gives_the_result_that_the_release_gave_and_reading_changes_nothing(name, folders):
    result = ha.load(folders / name)
    assert searches.described(result) == EXPECTED[name]
    assert not violations(result) and "Best: trial" in str(result)
    assert contents(folders / name) == contents(FIXTURES / name)


@pytest.mark.parametrize("name", ["plain", "retrained", "synchronous"])
def test_repeating_a_finished_search_migrates_it_and_trains_nothing(name, folders):
    budget = {"budget": 110} if name == "retrained" else {}
    live = searches.search(name, folders / name, **budget)
    (*whole, sessions), *rest = searches.described(ha.load(folders / name))
    assert [[*whole, sessions[:-1]], *rest] == EXPECTED[name]
    assert live.runs == ha.load(folders / name, space=searches.SPACE).runs
    assert json.loads((folders / name / "journal.jsonl").read_text().splitlines()[0])["format"] == 2


@pytest.mark.parametrize("name", searches.SETTINGS)
def test_a_folder_resumes_from_its_checkpoints_and_can_be_extended(name, folders):
    before = ha.load(folders / name, space=searches.SPACE)
    result = searches.search(name, folders / name, **{"budget": 200} if name == "retrained" else {"n_trials": 30})
    assert len(result.trials) > len(before.trials) and result.failures == {"non_finite": 1}
    for old, new in zip(before.runs, result.runs, strict=False):
        assert (new.config, new.seed, new.curve[: len(old.curve)]) == (old.config, old.seed, old.curve)
    assert all(run.status != "running" for run in result.runs) and not violations(result)
    assert (result.best.checkpoint / "steps").read_text() == "4" and before.best.checkpoint
    assert ha.load(folders / name, space=searches.SPACE).runs == result.runs


def test_a_folder_of_the_command_line_goes_on(folders):
    assert main(["run", str(folders / "command-line"), "--n-trials", "7", "--quiet"]) == 0
    result = ha.load(folders / "command-line")
    assert (len(result.trials), result.failures) == (7, {})


def test_a_call_that_is_refused_does_not_migrate(folders):
    with pytest.raises(ValueError, match="different search"):
        searches.search("plain", folders / "plain", mode="max")
    assert contents(folders / "plain") == contents(FIXTURES / "plain")


def test_a_kill_at_any_step_of_the_migration_leaves_a_whole_folder(folders):
    def killed_at(step, folder):
        """Migrate in a child that dies, with no clean-up, at this write to the disk. False if there is no such step."""
        if not (child := os.fork()):
            steps = iter(range(step))
            os.fsync = lambda fd: next(steps, None) is None and os._exit(9)
            searches.search("plain", folder)
            os._exit(0)
        return os.waitpid(child, 0)[1] != 0

    step, formats = 0, set()
    while killed_at(step, folder := shutil.copytree(FIXTURES / "plain", folders / str(step))):
        formats.add(json.loads((folder / "journal.jsonl").read_text().splitlines()[0])["format"])
        assert searches.described(ha.load(folder))[1:] == EXPECTED["plain"][1:]
        searches.search("plain", folder)
        assert searches.described(ha.load(folder))[1:] == EXPECTED["plain"][1:]
        assert not (folder / "journal.migrating").exists()
        step += 1
    assert formats == {1, 2}
