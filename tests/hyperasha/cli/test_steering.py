"""`add` and `stop` on a search that another process runs, and the search file's keys for a second search."""

import hyperasha as ha
from tests.support.processes import wait_until

SEARCH = """
objective = "train.py:objective"
mode = "min"
max_resource = 3
retrain = { top = 1, seeds = 1, test_seeds = 1 }
seed = 0
timeout = "1h"
constraint = "train.py:allowed"

[space]
x = { low = 0.0, high = 1.0 }
act = ["relu", "1", true]
"""
TRAIN = """
import time

def allowed(config):
    return config["x"] != 0.125

def objective(trial):
    for step in range(1, 4):
        time.sleep(1000 if trial.config["x"] == 0.5 else 0.01)
        trial.report(step, trial.config["x"], size=1 - trial.config["x"])

def heard(event):
    print(event.kind, file=open("heard.log", "a"))
"""


def test_a_running_search_takes_a_configuration_loses_a_hung_trial_and_winds_down(cli, launch, write, tmp_path):
    def trial_with(x):
        return next((trial for trial in ha.load(tmp_path / "run").trials if trial.config["x"] == x), None)

    write("train.py", TRAIN)
    process = launch("run", write("search.toml", SEARCH), "-d", "run", "-q")
    wait_until(lambda: (path := tmp_path / "run/journal.jsonl").exists() and b'"completed"' in path.read_bytes())
    assert "did you mean 'act'" in cli("add", "run", "acts=relu", code=2).err
    assert "from 0.0 to 1.0" in cli("add", "run", "x=2", code=2).err
    cli("add", "run", "x=.5", "act=1")
    hung = wait_until(lambda: trial_with(0.5))
    assert hung.config["act"] == "1"
    cli("add", "run", "x=0", "act=true")
    cli("stop", "run", hung.id)
    wait_until(lambda: (best := trial_with(0)) and best.status == "completed")
    assert "is stopped" in cli("stop", "run", hung.id, code=2).err
    cli("stop", "run")
    assert process.wait(60) == 0
    result = ha.load(tmp_path / "run")
    assert (result.best.config, result.estimate.seeds, result.failures) == ({"x": 0, "act": True}, 1, {})
    assert "as it was asked to" in str(result) and not list((tmp_path / "run/hyperasha-requests").iterdir())
    assert cli("run", "run", "--json").json["used"] == result.used


def test_a_request_waits_for_the_next_call_and_one_that_breaks_the_constraint_is_passed_over(cli, write, tmp_path):
    write("train.py", TRAIN)
    cli("run", write("search.toml", SEARCH), "-d", "run", "--n-trials", "1")
    for x in (0.125, 0.25):
        assert "Queued" in cli("add", "run", f"x={x}", "act=relu").out
    cli("run", "run", "--n-trials", "2", "--timeout", "90m")
    result = ha.load(tmp_path / "run")
    assert result.trials[1].config["x"] == 0.25 and "constraint" in next(iter(result.requests.values()))


def test_the_search_file_has_the_options_of_a_second_search(cli, write, tmp_path):
    write("train.py", TRAIN)
    cli("run", write("search.toml", SEARCH), "-d", "first", "--n-trials", "5")
    more = 'warm_start = "first"\nstop.patience = 3\nrequire.size = { high = 0.7 }\ncallbacks = ["train.py:heard"]'
    shown = cli("run", write("search.toml", more + SEARCH), "-d", "second", "--json").json
    assert shown["best"]["config"]["x"] >= 0.3 and "completed" in (tmp_path / "heard.log").read_text()
