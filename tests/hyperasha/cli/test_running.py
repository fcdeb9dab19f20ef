import json
import shutil
import signal
import tomllib
from pathlib import Path

import pytest

import hyperasha as ha
from tests.support.processes import notes, wait_until, wait_until_gone

EXAMPLES = Path(__file__).parents[3] / "examples" / "shell"
SETTINGS = 'mode = "min"\nmax_resource = 3\nn_trials = 4\nseed = 0\n[space]\nx = { low = 0.0, high = 1.0 }\n'


@pytest.fixture
def project(write):
    write("project/data.txt", "2")
    write("project/neighbour.py", "print('imported')\nopen('imports', 'a').write('x')")
    write(
        "project/test.py",
        """
        import argparse
        import neighbour

        argparse.ArgumentParser().parse_args()

        def objective(trial):
            for step in 1, 2, 3:
                trial.report(step, trial.config["x"] + int(open("data.txt").read()))

        def lowest(values):
            return min(values)
        """,
    )
    return write("project/search.toml", f'objective = "test.py:objective"\nscore = "test.py:lowest"\n{SETTINGS}')


def test_a_function_is_tuned_viewed_without_its_code_and_retrained_after_a_move(cli, launch, project, tmp_path):
    process = launch("run", "project/search.toml", "-d", "project/run", "--json")
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert out.startswith("{")
    shutil.move(tmp_path / "project", tmp_path / "moved")
    (tmp_path / "moved/imports").unlink()
    for command in "status", "best", "diagnose", "export":
        cli(command, "moved/run")
    assert not list(tmp_path.rglob("imports"))

    retrained = cli("retrain", "moved/run", "--top", 2, "--seeds", 2, "--json").json
    assert retrained["estimate"]["mean"] == pytest.approx(2 + retrained["best"]["config"]["x"])
    assert [len(finalist.runs) for finalist in ha.load("moved/run").finalists] == [2, 2]


def test_a_run_that_python_started_is_retrained_with_a_named_objective(cli, write):
    write("train.py", "def objective(trial):\n    return trial.config['x']")
    settings = {"mode": "min", "max_resource": 1, "n_trials": 2, "pool": ha.InlinePool(), "directory": "run"}
    ha.tune(lambda trial: trial.config["x"], {"x": [1, 2]}, **settings)
    assert "--objective" in cli("retrain", "run", code=2).err
    retrained = cli("retrain", "run", "--objective", "train.py:objective", "--json")
    assert retrained.json["estimate"]["mean"] == 1
    assert "all test seeds gave one score" in retrained.err


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("def objective(trial): pass", "train.py:objectiv", "did you mean 'objective'"),
        ("", "trian.py:objective", "did you mean 'train.py'"),
        ("", "train.py", 'must be like "train.py:function"'),
        ("1 / 0", "train.py:objective", "ZeroDivisionError"),
        ("raise SystemExit", "train.py:objective", "exits when imported"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_explained(cli, write, source, reference, message):
    write("train.py", source)
    write("search.toml", f'objective = "{reference}"\n{SETTINGS}')
    assert message in cli("run", "search.toml", code=2).err


def test_a_dry_run_shows_the_command_and_writes_nothing(cli, write, tmp_path):
    write("search.toml", f'command = "touch made"\n{SETTINGS}')
    shown = cli("run", "search.toml", "--dry-run", "--json").json
    assert shown["command"] == ["touch", "made", f"--x={shown['config']['x']}"]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_failing_command_shows_its_own_output_as_text_and_may_then_be_mended(cli, write):
    write("train.sh", r"printf 'no \007 such dataset\n' >&2; exit 1")
    write("search.toml", f'command = "sh train.sh"\n{SETTINGS}')
    failed = cli("run", "search.toml", "-d", "run", "--json", code=1)
    assert r"no \x07 such dataset" in failed.err
    assert "Traceback" not in failed.err
    assert failed.json["exit_code"] == 1
    write("search.toml", f'command = "echo hyperasha: resource=3 value={{x}}"\n{SETTINGS}')
    assert cli("run", "search.toml", "-d", "run", "--n-trials", 5, "--json").json["statuses"] == {"completed": 5}

    write("search.toml", f'command = "echo hyperasha: resource=3 value=-{{x}}"\n{SETTINGS}')
    assert "has changed (command)" in cli("run", "search.toml", "-d", "run", code=2).err
    cli("run", "search.toml", "-d", "run", "--allow-changes")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_search_leaves_no_process_and_goes_on_from_its_folder(
    cli, launch, write, tmp_path, number, code
):
    script = "[ -e go ] || { sleep 100 & echo $$ $! > pids; wait; }; echo hyperasha: resource=3 value=$1"
    write("train.sh", script)
    write("search.toml", f'command = "sh train.sh {{x}}"\n{SETTINGS}')
    process = launch("run", "search.toml", "-d", "run", "--n-trials", "2")
    [pids] = wait_until(lambda: notes(tmp_path / "pids"))
    assert cli("status", "run", "--json").json["state"] == "running"
    assert "another search" in cli("run", "search.toml", "-d", "run", code=3).err

    process.send_signal(number)
    _, err = process.communicate()
    assert process.returncode == code
    assert number == signal.SIGKILL or f"to go on: hyperasha run {tmp_path / 'run'}" in err
    wait_until_gone(list(map(int, pids)))
    assert cli("status", "run", "--json").json["state"] == "interrupted"
    write("go", "")
    assert cli("run", "run", "--json").json["statuses"] == {"completed": 2}


def test_the_shell_example_runs_beside_its_baseline(cli):
    cli("run", EXAMPLES / "search.toml", "-d", "run", "--budget", 220, "--seed", 0)
    cli("run", "run", "--baseline")
    search, baseline = ha.load("run"), ha.load("run-baseline")
    assert not search.failures.keys() - {"non_finite"}
    assert search.estimate.mean < 1 / 3
    assert any(trial.status == "stopped" for trial in search.trials)
    assert all(trial.status in ("completed", "failed") for trial in baseline.trials)
    assert len(cli("compare", "run", "run-baseline", "--json").json["runs"]) == 2


def test_the_python_example_runs_in_a_new_folder_beside_its_file(cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "example", ignore=shutil.ignore_patterns("hyperasha_runs"))
    result = cli("run", "example/search-python.toml", "--seed", 0, "--json").json
    assert Path(result["directory"]).parent == tmp_path / "example" / "hyperasha_runs"
    assert result["estimate"]["mean"] < 25


def test_a_dry_run_exposes_a_pair_meant_as_a_range_and_a_budget_meant_as_trials(cli, write):
    space = "lr = [1e-5, 1e-2]\nwidth = [64, 128]\nbias = [false, true]\ndecay = { options = [0.9, 0.99] }"
    search = write(
        "search.toml",
        f'command = ["true"]\nbooleans = "no"\nmode = "min"\nmax_resource = 20\nbudget = 50\n[space]\n{space}',
    )
    outcome = cli("run", search, "--dry-run")
    (line,) = outcome.err.splitlines()
    assert "lr takes only the two values" in line
    assert "2.5 full trainings" in outcome.out


@pytest.mark.parametrize("training", ['command = "{python} train.py {x}"', 'objective = "train.py:objective"'])
def test_an_edited_script_is_refused_on_resume_unless_changes_are_allowed(launch, write, training):
    def run(source, n_trials, keys=""):
        main = "if __name__ == '__main__':\n    print('hyperasha: resource=3 value=%s' % objective(None))"
        write("train.py", f"def objective(trial):\n    return {source}\n{main}")
        write("search.toml", f"{training}\n{keys}\n{SETTINGS}")
        process = launch("run", "search.toml", "-d", "run", "--n-trials", str(n_trials))
        return process.communicate()[1], process.returncode

    assert run("1", 1)[1] == 0
    assert run("(1)  # a comment", 1)[1] == 0
    error, code = run("20", 2)
    assert (code, "--allow-changes" in error) == (2, True)
    assert run("20", 2, "allow_changes = true")[1] == 0


def test_a_commands_data_files_are_compared_and_its_outputs_are_not(cli, write):
    write("train.sh", 'echo 1 >> tally.txt; echo hyperasha: resource=3 value=$(cat "$1" test.csv | wc -c)')
    write("search.toml", f'command = "sh train.sh train.csv"\n{SETTINGS}')
    for name in "train.csv", "test.csv", "tally.txt":
        write(name, "1")
    cli("run", "search.toml", "-d", "run", "--n-trials", "1")
    write("tally.txt", "20")
    cli("run", "search.toml", "-d", "run", "--n-trials", "2")
    for name in "train.csv", "test.csv":
        write(name, "2")
    assert "has changed (test.csv, train.csv)" in cli("run", "run", "--n-trials", "3", code=2).err


def test_a_secret_is_never_printed_and_only_private_files_hold_it(cli, write, tmp_path):
    head = f'command = "echo hyperasha: resource=3 value={{x}}"\n{SETTINGS}[env]\n'
    write("search.toml", head + 'TOKEN = "hunter1"')
    cli("run", "search.toml", "-d", "run")
    cli("best", "run", "-f", "command", "-o", "run/final.sh")
    for line in 'TOKEN = "hunter2"', "TOKEN = hunter2", 'TOKEN = "a{hunter2}"':
        write("search.toml", head + line)
        error = cli("run", "search.toml", "-d", "run", code=2).err
        assert "TOKEN" in error
        assert "hunter" not in error
    holders = [path for path in (tmp_path / "run").rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]
    assert [path.stat().st_mode & 0o077 for path in holders] == [0, 0]


def test_a_search_file_that_version_0_1_stored_goes_on_and_is_still_compared(cli, write, tmp_path):
    text = f'command = "sh train.sh"\nenv.TOKEN = "hunter1"\n{SETTINGS}bias = [true, false]'
    write("train.sh", "echo hyperasha: resource=3 value=1")
    cli("run", write("search.toml", f'booleans = "flag"\n{text}'), "-d", "run")
    path = tmp_path / "run/search-file.json"
    record = json.loads(path.read_text()) | {"text": text}
    del record["format"]
    path.write_text(json.dumps(record))
    write("search.toml", f'booleans = "flag"\n{text.replace("hunter1", "hunter2")}')
    assert "differently: env.TOKEN changed." in cli("run", "search.toml", "-d", "run", code=2).err
    for n_trials in 5, 6:
        cli("run", "run", "--n-trials", n_trials)


RL = """
command = ["{python}", "-S", "train.py", "{task}", "{seed}"]
pattern = "global_step={resource}, episodic_return={value}"
report_every = 100
mode = "max"
max_resource = 900
budget = 14400
score = "auc"

[across]
tasks = [1, 1000]
normalize = { 1 = [0, 1], 1000 = [0, 1000] }

[retrain]
test_seeds = [11, 12]
statistic = "IQM"
baselines.default = { x = 0.0 }

[space]
x = { low = 0.5, high = 1.0 }
"""


def test_an_rl_script_is_tuned_across_tasks_against_a_baseline(cli, write):
    write(
        "train.py",
        """
        import sys
        for step in range(7, 900, 7):
            value = int(sys.argv[1]) * (float(sys.argv[3][4:]) + int(sys.argv[2]) % 7 / 100)
            print(f"global_step={step}, episodic_return={value}")
        """,
    )
    shown = cli("run", write("search.toml", RL), "-d", "run", "--json").json
    assert shown["comparisons"]["default"]["mean"] == pytest.approx(shown["best"]["config"]["x"])
    assert (shown["estimate"]["statistic"], shown["used"] <= 14400) == ("iqm", True)
    reports = cli("export", "run", "--table", "reports", "--json").json
    assert {(row["task"], row["resource"] % 100) for row in reports} == {(1, 0), (1000, 0)}
    top = cli("best", "run", "--top", "3").json
    assert top == [row["config"] for row in shown["shortlist"][:3]]
    assert tomllib.loads(cli("best", "run", "--top", "3", "-f", "toml").out) == {"configs": top}
    assert ["train.py 1000 " in line for line in cli("best", "run", "-f", "command").out.splitlines()] == [False, True]
    assert "By task" in cli("status", "run").out


def test_a_command_that_is_not_told_its_task_is_refused(cli, write):
    assert "put {task} in it" in cli("run", write("search.toml", RL.replace('"{task}", ', "")), code=2).err
