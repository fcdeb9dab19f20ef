"""Every Python block of the manual runs, those of one page in order in one script, and so do its search files."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hyperasha as ha
from hyperasha.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|heavy) -->\s*)?```python\n(.*?)```", re.DOTALL)


def scripts():
    for page in PAGES:
        blocks = [(mark, code) for mark, code in BLOCK.findall(page.read_text()) if mark != "not run"]
        if blocks:
            marks = [pytest.mark.heavy] if any(mark for mark, _ in blocks) else []
            yield pytest.param("\n".join(code for _, code in blocks), id=page.name, marks=marks)


@pytest.mark.parametrize("script", list(scripts()))
def test_the_snippets_of_a_page_run(script, tmp_path):
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in ha.__all__ if not re.search(rf"\b{name}\b", text)] == []


TRAIN = """
import sys
for epoch in range(1, int(sys.argv[sys.argv.index("--epochs") + 1]) + 1 if "--epochs" in sys.argv else 1):
    print(f"epoch {epoch} val_loss={1 / epoch}")
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with a train.py, in which `python` and `hyperasha` are those under test."""
    (tmp_path / "train.py").write_text(TRAIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def test_the_search_files_are_valid(project):
    whole, *parts = blocks("command-line.md", "toml")
    head = 'mode = "min"\nmax_resource = 3\nn_trials = 1\n'
    wholes = [f'command = ["python"]\n{p}' if p.startswith("[space]") else f"{p}[space]\nx = [1]" for p in parts]
    for text in [whole, *(head + text for text in wholes)]:
        (project / "search.toml").write_text(text)
        assert main(["run", "search.toml", "--dry-run"]) == 0, text


def test_the_command_line_page_runs_from_top_to_bottom(project):
    search = blocks("command-line.md", "toml")[0]
    (project / "search.toml").write_text(
        re.sub(r"budget = \d+", "budget = 162", search).replace("jobs = 4", "jobs = 1")
    )
    script = "".join(blocks("command-line.md", "sh"))
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "lr = " in (project / "final.toml").read_text()


def test_the_table_of_retraining_budgets_is_current():
    text = (ROOT / "docs" / "noisy-objectives.md").read_text()
    rows = [list(map(int, re.findall(r"\d+", row))) for row in re.findall(r"^(?:\| \d+ ){5}\|$", text, re.MULTILINE)]
    assert rows
    retrain = ha.Retrain()
    for budget, *row in rows:
        race = retrain.race(budget)
        assert row == [budget - race.runs - retrain.test_seeds, race.runs, race.top, retrain.test_seeds]
