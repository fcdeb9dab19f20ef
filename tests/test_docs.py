"""Every Python block of the manual runs, those of one page in order in one script."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import hyperasha as ha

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
