"""The demo's report in Chromium."""

import pytest

from afterrun.core.nights import JobNight
from afterrun.report.index import write_index
from afterrun.report.page import write_report
from afterrun.simulate.demo import SLOW_RANK
from tests.browser import browser_page
from tests.report.making import MARKUP, append_markup

MARKS = {
    "step": ".barlayer .point",
    "links": ".heatmaplayer image",
    "lateness": ".scatterlayer .point",
    "operators": ".barlayer .point",
    "nights": ".scatterlayer .point",
    "partitions": ".barlayer .point",
}


@pytest.fixture
def visit(tmp_path):
    """Opens a page of `tmp_path`. In the end, it must have logged and fetched nothing."""
    events = []
    with browser_page() as page:
        page.set_default_timeout(120_000)  # other tests may be taking the cores
        page.on("console", lambda it: it.type == "error" and events.append(it.text))
        page.on("pageerror", events.append)
        page.on("dialog", events.append)
        page.on("request", lambda it: it.is_navigation_request() or events.append(it.url))

        def opened(name):
            page.goto((tmp_path / name).as_uri())
            return page

        yield opened
    assert events == []


def drawn(visit, store, run):
    write_report(store, run.run_id, store.with_name("report.html"))
    page = visit("report.html")
    page.wait_for_selector("body.drawn")
    return page


def hovered(page, mark):
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    return mark.locator("xpath=ancestor::figure").locator(".hovertext").text_content()


def test_the_demo_is_drawn_with_no_error_and_no_request(visit, demo):
    page = drawn(visit, *demo)

    assert all(page.locator(f"#{anchor} {marks}").count() for anchor, marks in MARKS.items())
    assert page.locator("#no-charts").count() == 0
    for part in ("#findings", "#coverage"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= page.viewport_size["height"]
    told = hovered(page, page.locator("#step .barlayer .point").nth(SLOW_RANK))
    assert f"rank {SLOW_RANK} (node002, device 5)" in told
    assert "computing: " in told

    rings = page.locator("#links .layer-above .shapelayer path")
    assert rings.count() == 1
    page.get_by_role("button", name="RDMA").click()
    assert rings.count() == 0  # the slow link lies inside a host
    page.get_by_role("button", name="HCCS").click()
    assert rings.count() == 1


def test_names_made_of_markup_show_as_text(visit, demo):
    store, run = demo
    append_markup(store)
    page = drawn(visit, store, run)

    assert page.inner_text("h1") == run.job + MARKUP
    assert page.title().startswith(run.job + MARKUP)
    for anchor in ("findings", "coverage", "links", "lateness", "operators", "launch", "captures"):
        assert MARKUP in page.inner_text(f"#{anchor}")
    for anchor in ("step", "lateness", "operators"):
        assert MARKUP in hovered(page, page.locator(f"#{anchor} {MARKS[anchor]}").first)
    for anchor in ("lateness", "operators"):
        assert "<b>&amp;%{x}" in page.locator(f"#{anchor} .ytick").first.text_content()
    assert page.locator("img").count() == 0

    night = JobNight(MARKUP, f'"{MARKUP}', run.run_id, run.findings, True, MARKUP)
    write_index(store, [night], store.with_name("index.html"))
    assert visit("index.html").inner_text("#jobs").count(MARKUP) == 2
    assert page.locator("img").count() == 0
