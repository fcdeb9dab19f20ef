import sys
from itertools import accumulate

import numpy as np
import pytest

import hyperasha as ha
from tests.support.problems import awkward_searches, healthy, marked_up

NAMES = ["progress", "finalists", "curves", "parameters", "survival", "shares", "timeline"]


@pytest.fixture(scope="module")
def result():
    space = {"lr": ha.Float(1e-5, 1, log=True), "act": ["relu", "tanh"], "fixed": 7}
    return healthy(space=space, dimensions=2, retrain=ha.Retrain(3, 4))


def traces(figure, name):
    return [trace for trace in figure.data if trace.name == name]


def test_a_full_search_has_every_picture(result):
    figures = result.plots()
    assert list(figures) == NAMES
    assert all(figure.data for figure in figures.values())


def test_a_mistyped_name_is_answered_with_the_nearest(result):
    with pytest.raises(ValueError, match=r"name must be one of .* did you mean 'curves'"):
        result.plot("curve")


def test_progress_steps_through_the_best_completed_scores(result):
    (line,) = traces(result.plot("progress"), "best so far")
    done = sorted((trial for trial in result.trials if trial.status == "completed"), key=lambda trial: trial.used_after)
    assert list(dict.fromkeys(line.y)) == list(dict.fromkeys(accumulate((trial.score for trial in done), min)))
    assert line.x[-1] == result.used


def test_finalists_show_each_seed_and_the_estimates_interval(result):
    figure = result.plot("finalists")
    assert len(traces(figure, "one seed")[0].y) == 3 * 4 + 3
    (estimate,) = traces(figure, "test estimate")
    assert estimate.y[0] + estimate.error_y.array[0] == pytest.approx(result.estimate.high)


def test_curves_mark_each_brackets_rungs_and_draw_the_winner(result):
    figure = result.plot("curves")
    marks = [[shape.x0 for shape in figure.layout.shapes if shape.xref == axis] for axis in ("x", "x2", "x3")]
    assert marks == [[1, 3, 9, 27], [3, 9, 27], [9, 27]]
    assert traces(figure, "winner")[0].y == result.best.values


def test_each_varying_parameter_has_a_panel_on_its_own_scale(result):
    figure = result.plot("parameters")
    assert [note.text for note in figure.layout.annotations] == ["x0", "x1", "lr", "act"]
    assert figure.layout.xaxis3.type == "log"
    assert figure.layout.xaxis4.ticktext == ("relu", "tanh")
    assert traces(figure, "winner")[2].x == (result.best.config["lr"],)


def test_survival_agrees_with_the_rung_table(result):
    assert [count for trace in result.plot("survival").data for count in trace.y] == [r.records for r in result.rungs()]


def test_shares_add_up_and_end_at_what_each_bracket_used(result):
    shares = np.array([trace.y for trace in result.plot("shares").data])
    used = np.bincount([trial.bracket for trial in result.trials], [trial.resource for trial in result.trials])
    assert shares.sum(axis=0) == pytest.approx(1)
    assert shares[:, -1] == pytest.approx(used / used.sum())


def test_the_timeline_has_a_bar_for_each_job_on_four_workers(result):
    points = [y for trace in result.plot("timeline").data for y in trace.y if y is not None]
    assert set(points) == {1, 2, 3, 4}
    assert len(points) == 3 * sum(len(run.spans) for run in result.runs)


def test_diverged_trials_do_not_flatten_the_good_ones():
    result = healthy(lambda job, curve, progress: curve * (1e12 if job.trial % 5 == 4 else 1))
    for name in ("curves", "parameters"):
        axis = result.plot(name).layout.yaxis
        assert (10 ** axis.range[1] if axis.type == "log" else axis.range[1]) < 100


def test_users_text_is_not_read_as_plotlys_markup():
    layout = marked_up().plot("parameters").layout
    assert layout.annotations[0].text.startswith("&lt;/script&gt;")
    assert not set("<$") & set(layout.annotations[0].text + layout.xaxis.ticktext[0])


@pytest.mark.parametrize("name", awkward_searches)
def test_any_search_gives_every_figure_or_says_why_not(name):
    for figure in awkward_searches[name]().plots().values():
        assert figure.data or figure.layout.annotations[0].text


def test_without_plotly_the_extra_is_named_and_a_notebook_still_works(result, monkeypatch, tmp_path):
    for module in ("plotly", "plotly.graph_objects", "plotly.offline"):
        monkeypatch.setitem(sys.modules, module, None)
    for call in (result.plots, lambda: result.report(tmp_path / "report.html")):
        with pytest.raises(ImportError, match=r"\[plot\]"):
            call()
    assert not list(tmp_path.iterdir())
    assert f"Trial {result.best.id}" in result._repr_html_()
