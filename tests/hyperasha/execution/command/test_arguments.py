from pathlib import Path

import pytest

from hyperasha import Trial
from hyperasha.cli.commands import command_line

CONFIG = {"lr": 1e-05, "bias": True, "norm": False, "hidden": [64, 32]}


def line(config, **keys):
    keys = {"command": ["sh"], "max_resource": 1e6} | keys
    return command_line(keys, Path(), {name: [] for name in (*config, "momentum")}, set(config))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "--lr=1e-05 --bias --hidden=[64,32]"),
        ({"argument": "--{name} {value}", "booleans": "no"}, "--lr 1e-05 --bias --no-norm --hidden 64 32"),
        ({"argument": "{name}={value}"}, "lr=1e-05 bias=true norm=false hidden=[64,32]"),
        ({"argument": "-v {name}={value}"}, "-v lr=1e-05 -v bias=true -v norm=false -v hidden=[64,32]"),
        ({"command": "sh {lr} \\\n -n {max_resource} -s {seed}"}, "1e-05 -n 1000000 -s 7 --bias --hidden=[64,32]"),
        ({"env": {"LR": "{lr}"}}, "--bias --hidden=[64,32]"),
        (
            {"argument": "", "command": ["sh", "-m", "{momentum}", "-v", "m={momentum}", ["-s", "{momentum}"], 3]},
            "-v 3",
        ),
        ({"argument": "", "command": ["sh", "{{lr}}", "${HOME}", '{"a":{"b":1}}']}, '{lr} ${HOME} {"a":{"b":1}}'),
    ],
)
def test_parameters_become_arguments_in_the_style_of_the_script(keys, expected):
    assert line(CONFIG, **keys).arguments(Trial(CONFIG, 7), Path("/c")) == ["sh", *expected.split()]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a,b", '"a,b"'),
        ("k=v", '"k=v"'),
        ('f(x) "é"\\', r'"f(x) \"é\"\\"'),
        ({"a": [1, "x,y"], "b": True}, '{a:[1,"x,y"],b:true}'),
        *((text, text) for text in ["adam", "null", "data/x-1.csv", "[1,2]", "'a,b'", r"a\,b", "${oc.env:A,1}"]),
    ],
)
def test_hydra_gets_quotes_where_it_needs_them(value, expected):
    config = {"x": value}
    assert line(config, argument="+{name}={value}").arguments(Trial(config), Path()) == ["sh", f"+x={expected}"]


def test_a_small_negative_number_does_not_look_like_an_option():
    config = {"x": -1.5e-07}
    assert line(config, argument="--{name} {value}").arguments(Trial(config), Path())[1:] == ["--x", "-0.00000015"]


def test_a_value_is_one_argument_and_is_not_filled_in_again():
    config = {"text": "a b; $(touch x) {seed}"}
    assert line(config, command=["sh", "{text}"]).arguments(Trial(config), Path()) == ["sh", config["text"]]


def test_the_arguments_for_resuming_are_added_only_then():
    command = line({}, resume=["--from", "{checkpoint}/last"])
    assert command.arguments(Trial({}), Path("/c")) == ["sh"]
    assert command.arguments(Trial({}), Path("/c"), resuming=True) == ["sh", "--from", "/c/last"]


def test_a_variable_for_an_absent_parameter_is_not_set():
    env = line(CONFIG, env={"LR": "{lr}", "M": "{momentum}", "N": 4}).environment(Trial(CONFIG, 7), Path("/c"))
    assert (env["LR"], env["N"], env["HYPERASHA_SEED"], env["HYPERASHA_CHECKPOINT"]) == ("1e-05", "4", "7", "/c")
    assert "M" not in env


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "{lrr}"], "did you mean 'lr'"),
        (["sh", "x", "{momentum}"], "sometimes absent"),
        ("sh x | tee log", "no shell"),
        ("sh x >log 2>&1", "no shell"),
        ("A=1 sh x", "no shell"),
        (["sh train.sh"], "each argument an item"),
        (["./absent.sh"], "no program"),
        ([], "must be a list"),
    ],
)
def test_a_command_that_would_not_do_what_it_seems_to_is_rejected(command, message):
    with pytest.raises(ValueError, match=message):
        line(CONFIG, command=command)
