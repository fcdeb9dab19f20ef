"""A resume is refused if the objective's data has changed, and never because of its outputs."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import hyperasha as ha
from hyperasha.execution import inputs


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("FOLD", "1")
    Path("data/fold1.txt").write_text("1")


def search(read, n_trials, **settings):
    def objective(trial):
        offset = read()
        for step in range(1, 4):
            trial.report(step, trial.config["x"] + offset)

    settings = {"pool": ha.InlinePool(), "directory": "run", "progress": False} | settings
    return ha.tune(objective, {"x": ha.Float(0, 1)}, mode="min", max_resource=3, n_trials=n_trials, **settings)


def computed_path():
    return float(Path("data", "fold" + os.environ["FOLD"]).with_suffix(".txt").read_text())


def another_process():
    with os.popen("cat " + "data/fold1.txt".strip()) as output:
        return float(output.read())


def listing():
    return len(os.listdir("data"))


@pytest.mark.parametrize("pool", [ha.InlinePool(), ha.LocalPool(2)], ids=repr)
@pytest.mark.parametrize("read", [computed_path, another_process])
def test_changed_data_is_refused_until_it_is_allowed(read, pool):
    search(read, 2, pool=pool)
    Path("data/fold1.txt").write_text("1")  # saved again, with the same content
    search(read, 3, pool=pool)
    Path("data/fold1.txt").write_text("2")
    with pytest.raises(ValueError, match=r"data that the objective reads has changed \(data/fold1.txt\)"):
        search(read, 4, pool=pool)
    search(read, 4, pool=pool, allow_changes=True)
    assert len(search(read, 5, pool=pool).trials) == 5


def test_a_new_file_in_a_listed_folder_is_a_change_unless_it_is_hidden():
    search(listing, 2)
    Path("data/.DS_Store").touch()
    search(listing, 3)
    Path("data/fold2.txt").touch()
    with pytest.raises(ValueError, match=r"has changed \(data\)"):
        search(listing, 4)


def test_a_folder_stands_for_its_many_files():
    for number in range(300):
        Path(f"data/{number}").write_text("1")

    def read():
        return sum(len(Path("data", str(number)).read_text()) for number in range(300))

    search(read, 2)
    assert Path("run/journal.jsonl").read_text().count("data/") == 50
    Path("data/299").write_text("12")
    with pytest.raises(ValueError, match=r"has changed \(data\)"):
        search(read, 3)


def test_a_database_file_is_compared():
    def run(statement):
        with closing(sqlite3.connect("data/" + os.environ["FOLD"])) as database, database:
            return database.execute(statement).fetchone()

    run("create table t as select 1 as x")
    search(lambda: run("select x from t")[0], 2)
    run("update t set x = 2")
    with pytest.raises(ValueError, match=r"has changed \(data/1\)"):
        search(lambda: run("select x from t")[0], 3)


def test_a_moved_project_resumes_and_is_still_compared(monkeypatch):
    search(computed_path, 2)
    monkeypatch.chdir(shutil.copytree(".", "../moved", copy_function=shutil.copy))
    search(computed_path, 3)
    Path("data/fold1.txt").write_text("2")
    with pytest.raises(ValueError, match="has changed"):
        search(computed_path, 4)


def test_past_the_size_limit_a_file_is_known_by_its_time(monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_FILE", 0)
    search(computed_path, 2)
    search(computed_path, 3)
    os.utime("data/fold1.txt", (0, 0))
    with pytest.raises(ValueError, match="has changed"):
        search(computed_path, 4)


def keeps_a_tally():
    Path("out/tally.json").write_text(str(json.loads(Path("out/tally.json").read_text()) + 1))


def writes_through_another_process():
    os.system("echo 1 >> " + "out/tally.json".strip())


def numbers_its_logs():
    folder = Path("out/logs", str(len(os.listdir("out")) + len(os.listdir("out/logs"))))
    folder.mkdir()
    (folder / "events").write_text("1")


def reads_a_tools_settings():
    Path(".git/HEAD").read_text()
    os.listdir(".")


@pytest.mark.parametrize(
    "habit", [keeps_a_tally, writes_through_another_process, numbers_its_logs, reads_a_tools_settings]
)
def test_outputs_and_the_settings_of_tools_may_change(habit):
    Path("out/logs").mkdir(parents=True)
    Path(".git").mkdir()
    for call in range(1, 4):
        for name in ("out/tally.json", f"out/report{call}.html", ".git/HEAD", f"notes{call}.txt"):
            Path(name).write_text(str(100 * call))
        assert len(search(lambda: habit() or 0, call).trials) == call


def test_importing_a_package_does_not_make_its_folder_an_input(monkeypatch):
    Path("own_helpers").mkdir()
    Path("own_helpers/values.py").write_text("ONE = 1")
    monkeypatch.syspath_prepend(".")

    def read():
        from own_helpers.values import ONE

        del sys.modules["own_helpers.values"], sys.modules["own_helpers"]
        return ONE

    search(read, 1)
    Path("own_helpers/values.py").write_text("ONE = 1  # a comment")
    Path("own_helpers/plots.py").touch()
    assert len(search(read, 2).trials) == 2


def test_a_file_that_is_gone_is_compared_once_it_is_back():
    def read():
        return computed_path() if os.path.exists("data/fold1.txt") else 1

    search(read, 1)
    os.remove("data/fold1.txt")
    search(read, 2)
    Path("data/fold1.txt").write_text("2")
    with pytest.raises(ValueError, match="has changed"):
        search(read, 3)


def test_a_retraining_on_changed_data_starts_afresh_and_binds_no_resume():
    def objective(trial):
        trial.report(3, float(Path("full.txt").read_text()))

    def retrained():
        return ha.load("run").retrain(objective, top=1, seeds=1, test_seeds=2, pool=ha.InlinePool(), progress=False)

    search(computed_path, 2)
    for value in (5, 7):
        Path("full.txt").write_text(str(value))
        assert retrained().estimate.mean == value
    Path("full.txt").write_text("9")
    assert len(search(computed_path, 3).trials) == 3


def test_an_output_that_the_code_names_and_only_the_script_writes_may_change():
    def read(save=False):
        return Path("model.json").write_text("") if save else 0

    for call in range(1, 4):
        assert len(search(read, call).trials) == call
        Path("model.json").write_text(str(call))
