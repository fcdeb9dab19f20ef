"""The subcommands that read run folders."""

import json
import math
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

import hyperasha as ha

SUBCOMMANDS = ["run", "status", "best", "retrain", "diagnose", "report", "export", "compare"]


def record(directory, configs, mode="min"):
    """A finished search in which each trial costs 10 and scores its `y`."""
    with ha.Tuner({}, mode=mode, max_resource=10, configs=configs, directory=directory) as tuner:
        while job := tuner.ask():
            tuner.tell(job, 10, job.config.get("y"))


@pytest.mark.parametrize(("form", "parse"), [("json", json.loads), ("toml", tomllib.loads)])
def test_best_gives_the_exact_values_and_types(cli, form, parse):
    config = {"y": 0.1 + 0.2, "a.b": 1.0, "n": 2**60, "on": True, "s": '"é\x1b\n NaN', "h": [1, 2.0], "c": math.inf}
    record("run", [{"y": 5}, config])
    assert repr(parse(cli("best", "run", "--format", form).out)) == repr(config)
    cli("best", "run", "-o", f"new/final.{form}")
    assert repr(parse(Path(f"new/final.{form}").read_text("utf-8"))) == repr(config)


def test_best_says_what_a_format_cannot_hold(cli):
    record("run", [{"y": 1, "depth": None, "kind": dict}])
    assert "depth=None" in cli("best", "run", "-f", "toml", code=2).err
    outcome = cli("best", "run")
    assert outcome.json == {"y": 1, "depth": None, "kind": "dict"}
    assert "Python objects" in outcome.err


def test_no_winner_is_exit_code_1_but_the_folder_can_be_viewed(cli):
    record("run", [{"x": 1}])
    assert cli("best", "run", code=1).out == ""
    assert cli("status", "run", "--json").json["failures"] == {"non_finite": 1}
    assert cli("compare", "run", "run", "--json").json["target"] is None


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_each_subcommand_has_help_and_names_a_missing_path(cli, tmp_path, command):
    assert "--json" in cli(command, "--help").out
    paths = ["absent"] * (2 if command == "compare" else 1)
    assert "absent" in cli(command, *paths, "--json", code=2).json["error"]
    assert not list(tmp_path.iterdir())


def test_a_mistyped_subcommand_gets_the_nearest(cli):
    assert "did you mean 'status'" in cli("stats", "run", code=2).err
    assert "did you mean 'run a.toml'" in cli("a.toml", code=2).err
    assert "exit codes" in cli(code=2).err


def test_control_characters_never_reach_the_terminal(cli, launch):
    record("run", [{"y": 1, "\x1b[2J": "\x1b]0;title\x07[bold]"}])
    for command in "status", "diagnose":
        assert "\x1b" not in cli(command, "run").out
    for words in ["export", "run"], ["status", "run", "--live"]:
        ours, theirs = os.openpty()
        assert launch(*words, stdout=theirs, env=os.environ | {"COLUMNS": "200"}).wait() == 0
        shown = os.read(ours, 2**16)
        os.close(ours), os.close(theirs)
        assert b"\x1b]0" not in shown
        assert b"[bold]" in shown


def test_live_status_follows_a_search_to_its_end(launch, tmp_path):
    with ha.Tuner({"x": [1]}, mode="min", max_resource=2, directory=tmp_path / "run") as tuner:
        job = tuner.ask()
        watcher = launch("status", "run", "--live", "--json", "--interval", "0.05")
        assert json.loads(watcher.stdout.readline())["running"][0]["resource"] == 0
        tuner.tell(job, 2, 0.5)
    last = json.loads(watcher.stdout.readlines()[-1])
    assert (last["state"], last["best"]["score"], watcher.wait()) == ("ended", 0.5, 0)


def test_diagnose_and_report_show_what_the_result_gives(cli):
    pytest.importorskip("plotly")
    record("run", [{"y": 1}, {"x": 2}, {"x": 3}])
    codes = [finding.code for finding in ha.load("run").diagnose()]
    assert codes
    assert [finding["code"] for finding in cli("diagnose", "run", "--json").json] == codes
    assert "<html" in Path(cli("report", "run").out.strip()).read_text("utf-8")


def test_export_picks_its_format_and_never_overwrites_the_journal(cli):
    record("run", [{"y": 2}, {"y": 1}])
    assert cli("export", "run").out.startswith("rank,id,")
    cli("export", "run", "-o", "out.json")
    assert len(json.loads(Path("out.json").read_text())["trials"]) == 2
    cli("export", "run", "-o", "run/journal.jsonl", code=2)
    assert len(ha.load("run").trials) == 2


def test_a_closed_pipe_ends_the_output_quietly(launch, tmp_path):
    record(tmp_path / "run", [{"y": 1}])
    process = launch("export", "run")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)
    process.stdout = None


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_compare_cuts_the_longer_run_at_the_resource_of_the_shorter(cli, mode, sign):
    record("short", [{"y": sign * y} for y in (5, 2, 3, 1)], mode)
    record("long", [{"y": sign * y} for y in (9, 8, 7, 4, 0)], mode)
    compared = cli("compare", "short", "long", "--json").json
    assert (compared["resources"], compared["target"]) == ([10, 20, 30, 40], sign * 4)
    assert [[sign * score for score in run["scores"]] for run in compared["runs"]] == [[5, 2, 2, 1], [9, 8, 7, 4]]
    assert [run["resource_to_target"] for run in compared["runs"]] == [20, 40]
    assert "at 40" in cli("compare", "short", "long").out
    assert "at most 40" in cli("compare", "short", "long", "--at", 50, code=2).err


def test_compare_refuses_runs_of_opposite_modes(cli):
    record("a", [{"y": 1}])
    record("b", [{"y": 1}], "max")
    assert "mode is 'min'" in cli("compare", "a", "b", code=2).err


def test_the_winners_command_repeats_its_trial_from_any_folder(cli, write, tmp_path):
    script = """
        printf '%s\\n' "$@" "$MODEL" "$HYPERASHA_CONFIG" > "$HYPERASHA_CHECKPOINT/seen"
        echo "hyperasha: resource=1 value=$1"
        """
    write("my project/train.sh", script)
    search = """
        command = ["sh", "train.sh", "{x}", "{seed}"]
        mode = "min"
        max_resource = 1
        n_trials = 2
        env = { MODEL = "a {x}" }
        space = { x = [2, 1], text = "it's $HOME; `true`" }
        """
    cli("run", write("my project/search.toml", search), "-d", "run")
    cli("best", "run", "-f", "command", "-o", "final.sh")
    subprocess.run(["sh", tmp_path / "final.sh"], cwd=tmp_path / "run", check=True)
    best = ha.load("run").best
    seen = Path(f"run/final/{best.id}/seen").read_text()
    assert seen == (best.checkpoint / "seen").read_text()
    assert seen.startswith(f"1\n{best.seed}\n--text=it's $HOME; `true`\na 1\n")


def test_a_function_has_no_command(cli):
    record("run", [{"y": 1}])
    assert "ran a function" in cli("best", "run", "-f", "command", code=2).err


def test_best_says_that_an_interrupted_search_may_change_its_winner(cli):
    record("run", [{"y": 1}])
    assert cli("best", "run").err == ""
    with ha.Tuner({}, mode="min", max_resource=10, configs=[{"y": 1}, {"y": 0}], directory="run") as tuner:
        tuner.ask()
    assert "interrupted" in cli("best", "run").err
