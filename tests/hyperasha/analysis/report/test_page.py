import html

import pytest

import hyperasha as ha
from tests.support.problems import awkward_searches, healthy, marked_up
from tests.support.searches import make


def test_the_winner_and_the_findings_come_before_the_pictures(tmp_path):
    result = healthy(mode="max")
    file = result.report(str(tmp_path / "new" / "report.html"))
    page = file.read_text(encoding="utf-8")
    marks = [repr(result.best.config["x0"]), html.escape(result.diagnose()[0].message), 'class="panel"', 'id="table"']
    assert file == tmp_path / "new" / "report.html"
    assert sorted(marks, key=page.index) == marks


@pytest.mark.parametrize("name", awkward_searches)
def test_any_search_has_a_report_and_a_notebook_view(name, tmp_path):
    result = awkward_searches[name]()
    verdict = f"Trial {result.best.id} " if result.best else "No trial has a score."
    assert verdict in result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert verdict in result._repr_html_()


def test_a_running_search_is_reported_from_its_folder_and_marked_so(tmp_path):
    with make(budget=500, directory=tmp_path / "run") as tuner:
        tuner.tell(tuner.ask(), 1, 0.5)
        page = ha.load(tmp_path / "run").report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Unfinished: 1 run in progress" in page


def test_an_earlier_report_is_replaced_but_no_other_file(tmp_path):
    result = healthy(directory=tmp_path, budget=100)
    journal = (tmp_path / "journal.jsonl").read_bytes()
    (tmp_path / "report.html").write_text("old")
    assert result.report(tmp_path / "report.html").stat().st_size > 3
    for path in (tmp_path / "journal.jsonl", tmp_path):
        with pytest.raises(ValueError, match=r"path must be a new file or an \.html file"):
            result.report(path)
    with pytest.raises(TypeError, match=r"path must be .* got None"):
        result.report(None)
    assert (tmp_path / "journal.jsonl").read_bytes() == journal


def test_a_notebook_shows_the_warnings_and_keeps_users_text_as_text():
    result = marked_up()
    view = result._repr_html_()
    assert html.escape(result.diagnose().important[0].message) in view
    assert "&lt;b id=" in view
    assert "<b id=" not in view
    assert "</script>" not in view
