import pytest

import hyperasha as ha
from tests.support.browser import chromium
from tests.support.problems import awkward_searches, healthy, marked_up

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report offline. Any error in the page, or request from it, fails the test."""
    context, problems = browser.new_context(offline=True), []

    def opened(result, width=1300):
        url = result.report(tmp_path / "report.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda r: r.url.startswith((url, "blob:", "data:")) or problems.append(r.url))
        page.goto(url)
        return page

    yield opened
    context.close()
    assert problems == []


def column(page, name):
    index = page.locator("#table th").all_text_contents().index(name)
    return page.locator(f"#table tbody td:nth-child({index + 1})").all_text_contents()


def sort_by(page, name):
    page.get_by_role("button", name=name, exact=False).and_(page.locator("#table th button")).first.click()


def test_every_picture_is_drawn_as_it_comes_into_view(show):
    page = show(healthy(retrain=ha.Retrain()))
    assert page.locator("#timeline .main-svg").count() == 0
    for name in ("progress", "finalists", "curves", "parameters", "survival", "shares", "timeline"):
        page.locator(f"#{name}").scroll_into_view_if_needed()
        page.wait_for_selector(f"#{name} .scatterlayer .trace", state="attached")


def test_the_table_sorts_filters_and_pages(show):
    result = healthy()
    page = show(result)
    assert column(page, "trial")[0] == str(result.best.id)
    values = sorted(trial.config["x0"] for trial in result.trials)
    sort_by(page, "x0")
    assert list(map(float, column(page, "x0"))) == pytest.approx(values[:25], rel=1e-4)
    page.click("#next")
    assert list(map(float, column(page, "x0"))) == pytest.approx(values[25:50], rel=1e-4)
    sort_by(page, "x0")
    assert float(column(page, "x0")[0]) == pytest.approx(values[-1], rel=1e-4)
    page.locator("#table tbody tr").first.click()
    assert f"x0 = {values[-1]!r}" in page.inner_text("#table .detail")
    page.fill("#filter", "completed")
    assert column(page, "status") == ["completed"] * sum(trial.status == "completed" for trial in result.trials)


def test_users_text_stays_text(show, tmp_path):
    page = show(marked_up(directory=tmp_path / "<b id=injected>"))
    page.evaluate("boxes.forEach(draw)")
    page.fill("#filter", "failed")
    page.locator("#table tbody tr").first.click()
    assert page.locator("#injected").count() == 0
    for place in ("#winner", "#findings", "#parameters figcaption", "#table thead", "#table .detail", "#settings"):
        assert '</script><!--<b id="injected">bold</b> &amp; $x$' in page.locator(place).first.text_content()
    assert page.locator("#parameters .xtick").first.text_content().startswith("</script><!--<b")
    assert page.inner_text("h1") == "<b id=injected>"


@pytest.mark.parametrize("name", ["empty", "running", "all failed", "in mid-retraining", "huge", "odd values"])
def test_an_awkward_search_draws_without_an_error(show, name):
    page = show(awkward_searches[name]())
    page.evaluate("boxes.forEach(draw)")
    assert page.locator(".js-plotly-plot").count() == page.locator(".panel").count()
    assert page.inner_text("#count")


def test_a_phone_needs_no_sideways_scrolling(show):
    page = show(healthy(retrain=ha.Retrain()), width=390)
    page.evaluate("boxes.forEach(draw)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_ten_thousand_trials_keep_the_page_small_and_the_table_whole(show):
    result = healthy(budget=None, n_trials=10_000, resumable=False)
    page = show(result)
    page.evaluate("boxes.forEach(draw)")
    assert page.evaluate("document.querySelectorAll('*').length") < 15_000
    sort_by(page, "trial")
    sort_by(page, "trial")
    assert column(page, "trial")[0] == "9999"
    assert page.inner_text("#count").endswith("of 10,000")
