import re
from pathlib import Path

import pytest

import hyperasha as ha
from hyperasha.cli.searchfile import KEYS, SearchFile

ROOT = Path(__file__).parents[3]
HEAD = 'command = ["true"]\nmode = "min"\nmax_resource = 9\nbudget = 900\n'
SPACE = "[space]\nlr = { low = 0.1, high = 1 }\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "n_job = 2\n" + SPACE, "unknown key 'n_job'; did you mean 'n_jobs'"),
        (HEAD + "workers = 2\n" + SPACE, "did you mean 'n_jobs'"),
        (HEAD.replace('"min"', '"minimize"') + SPACE, "got 'minimize'; did you mean 'min'"),
        (HEAD.replace('mode = "min"', "") + SPACE, "'mode' is missing"),
        (HEAD.replace("budget = 900", "") + SPACE, "at least one of budget"),
        (HEAD.replace("900", '"900"') + SPACE, "budget must be a finite number"),
        (HEAD + 'objective = "a.py:f"\n' + SPACE, "got both"),
        (HEAD + 'sampler = "sobel"\n' + SPACE, "did you mean 'sobol'"),
        (HEAD + 'score = "meanstd"\n' + SPACE, "did you mean 'mean_std'"),
        (HEAD + SPACE + "n_jobs = 4", "n_jobs stands below [space]"),
        (HEAD + SPACE + "[schedule]\ngrace = 1", "schedule: unknown key 'grace'; did you mean 'grace_period'"),
        (HEAD + SPACE + "[schedule]\nbrackets = [{ share = 1 }]", "'grace_period' is missing"),
        (HEAD + SPACE + "[retrain]\nseed = 1", "did you mean 'seeds'"),
        (HEAD + SPACE + "[[configs]]\nlrr = 1", "did you mean 'lr'"),
        (HEAD + SPACE + "p = { low = 0, high = 1 }", 'space.p: say whether 0 to 1 has type = "int"'),
        (HEAD + SPACE + "p = { min = 0.0, max = 1.0 }", "did you mean 'low'"),
        (HEAD + SPACE + 'p = { type = "flaot", low = 0, high = 1 }', "did you mean 'float'"),
        (HEAD + SPACE + 'p = { low = 0.1, high = 1, log = "false" }', "log must be true or false"),
        (HEAD + SPACE + "p = { low = 2.0, high = 1.0 }", "space.p: low must be at most high"),
        (HEAD + SPACE + "model.p = { low = 0.0, high = 1.0 }", 'quote it: "model.p"'),
        (HEAD + "seed =\xa01\n" + SPACE, r"seed =\xa01"),
        (HEAD + SPACE + "anneal = [true, false]", "anneal can be false, so say how"),
        (HEAD + "[[configs]]\nanneal = false", "anneal can be false, so say how"),
        (HEAD + 'allow_changes = "yes"\n' + SPACE, "allow_changes must be true or false"),
        (HEAD + SPACE + "day = 2024-01-02", "put it in quotes"),
        (HEAD + 'pattern = "loss (\\d+)"\n' + SPACE, "single quotes"),
        (HEAD + "pattern = 'loss (\\d+)'\n" + SPACE, "must hold {value}"),
        (HEAD + "pattern = '({value}'\n" + SPACE, "no regular expression"),
        (HEAD + "pattern = '{value}'\nresume = true\n" + SPACE, "resume needs a pattern with {resource}"),
    ],
)
def test_a_mistake_is_named_before_any_folder_is_made(cli, write, tmp_path, text, message):
    write("search.toml", text)
    error = cli("run", "search.toml", code=2).err
    assert message in error
    assert "search.toml" in error
    assert [path.name for path in tmp_path.iterdir()] == ["search.toml"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them_read_alike(tmp_path, encoding, newline):
    path = tmp_path / "search.toml"
    path.write_text(HEAD + '[space]\nname = "café"', encoding, newline=newline)
    assert SearchFile.read(path).keys["space"] == {"name": "café"}


def test_a_legacy_encoding_is_not_guessed_at(cli, tmp_path):
    (tmp_path / "search.toml").write_text(HEAD + '[space]\nname = "café"', "cp1252")
    assert "save this file as UTF-8" in cli("run", "search.toml", code=2).err


def test_tables_become_the_arguments_of_tune(write):
    text = """
        score = { type = "mean_std", c = 2 }
        retrain = { top = 2 }
        schedule = { brackets = [1, { grace_period = 3, share = 0.2 }] }
    """
    search = SearchFile.read(write("search.toml", HEAD + text + SPACE)).search()
    assert search["score"] == ha.MeanStd(c=2)
    assert search["retrain"] == ha.Retrain(top=2)
    assert search["schedule"] == ha.Schedule(brackets=[1, ha.Bracket(3, share=0.2)])
    assert search["space"].params == {"lr": ha.Float(0.1, 1)}


def test_keywords_are_read_in_any_case(cli, write):
    text = """
        sampler = "Random"
        booleans = "NO"
        score = "Mean_Std"
        schedule = { promotion = "STOP", allocation = "Hyperband" }
        space.depth = { type = "INT", low = 1, high = 4 }
    """
    cli("run", write("search.toml", HEAD.replace('"min"', '"MIN"') + text), "--dry-run")


def test_the_manual_lists_every_key_and_its_files_are_valid(write):
    manual = (ROOT / "docs" / "command-line.md").read_text()
    assert [key for key in KEYS if not re.search(rf"`\[*{key}\]*`", manual)] == []
    whole, space, _ = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert len(SearchFile.read(write("a.toml", whole)).search()["space"].params) == 3
    assert len(SearchFile.read(write("b.toml", HEAD + space)).search()["space"].params) == 8
