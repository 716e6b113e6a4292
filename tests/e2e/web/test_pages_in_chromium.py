"""The token, the links of a report, capturing, and phones."""

import json
import re

import pytest
from aiohttp import web
from playwright.sync_api import expect

from dryrig import replay
from dryrig.config import find_config
from dryrig.demo.pipeline.server import serving
from dryrig.reports.html.page import TRACE_BUDGET
from dryrig.web.access import AccessPolicy
from dryrig.web.capture import Capturer
from dryrig.web.server import create_app
from support import write
from support.mock_pipeline import crayon, fixture

pytestmark = pytest.mark.needs("chromium")

TOKEN = "token-0123456789abcdef"
ODD = "b & c/#1+ é"
LONG = "a_case_with_a_rather_long_name_that_has_no_gap_in_it_001"


@pytest.fixture
def origin(mock, tmp_path):
    """Two whole runs, in the second of which two cases broke, and then a filtered one."""
    cases = [fixture("a", "who funds kelp farms?"), fixture(ODD, "odd"), fixture(LONG, "long")]
    write(tmp_path, {"dryrig.toml": f'[pipeline]\nurl = "{mock.url}"', "fixtures/all.json": cases})
    replay(project=tmp_path)
    mock.by_query(odd=crayon("find_talent"), long=crayon("find_talent"))
    replay(project=tmp_path)
    replay(project=tmp_path, filter="id=a")
    config = find_config(tmp_path)
    with serving(create_app(config, AccessPolicy(TOKEN), Capturer(config))) as origin:
        yield origin


def test_the_link_signs_a_browser_in_and_no_other_port_gets_the_key(browser, origin):
    seen = []

    async def neighbour(request):
        seen.append(request.headers)
        return web.Response(text="<p>another server", content_type="text/html")

    other = web.Application()
    other.router.add_get("/", neighbour)
    with browser.new_context() as context, serving(other) as elsewhere:
        page = context.new_page()
        page.goto(f"{origin}/runs/latest#case=a")
        page.get_by_label("Token").fill("not-the-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("not the token")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#cases summary:focus .name")).to_have_text("a")

        page.evaluate("localStorage.clear()")
        page.goto(origin)
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(f"{origin}/#token={TOKEN}")
        page.get_by_role("link", name="what changed").last.click()
        expect(page.locator("h1")).to_contain_text("2 new failures")
        page.reload()
        expect(page.locator("h1")).to_contain_text("2 new failures")
        page.go_back()
        expect(page.locator("#runs tbody tr")).to_have_count(3)
        assert page.url == f"{origin}/"
        with context.expect_page() as opened:
            page.locator("#regressed").get_by_role("link", name=ODD).click(button="middle")
        expect(opened.value.locator("#cases .case[open]")).to_contain_text("observedfind_talent")

        page.evaluate("(url) => { location.href = url; }", elsewhere)
        expect(page.locator("p")).to_have_text("another server")
        assert page.evaluate("[localStorage.length, document.cookie, document.referrer]") == [0, "", ""]
        assert not {"Cookie", "Authorization", "Referer"} & seen[0].keys()


def test_the_overview_marks_a_partial_run_and_gives_the_latest_cause(page, origin):
    page.goto(f"{origin}/#token={TOKEN}")
    expect(page.locator("h1")).to_have_text(re.compile(r"1 passed\s+\(partial\)"))
    expect(page.locator("#runs .pill", has_text="partial")).to_have_count(1)
    expect(page.locator("#regressed tr")).to_have_text([re.compile("class_expected: find_talent")] * 2)
    page.locator("#runs tbody a").first.click()
    expect(page.locator("h1")).to_have_text("1 passed (partial)")
    expect(page.locator("main")).to_contain_text("--filter id=a")


def test_every_page_is_readable_on_a_phone(page, origin):
    page.set_viewport_size({"width": 360, "height": 740})
    for path, part in ((f"/#token={TOKEN}", "#runs"), ("/runs/latest~1", "#failures"), ("/compare", ".changes")):
        page.goto(origin + path + ("?before=latest~2&after=latest~1" if path == "/compare" else ""))
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(
        cell.bounding_box()["width"] > 280 for cell in page.locator(".changes tbody th, .changes pre:visible").all()
    )


def test_capture_follows_the_box_and_a_second_enter_does_nothing(page, origin, mock, tmp_path):
    mock.answers(crayon(cards=0))
    calls = len(mock.calls)
    page.goto(f"{origin}/#token={TOKEN}")
    page.get_by_label("Query").fill("hello")
    page.keyboard.press("Enter")
    page.get_by_label("The fixture's id").fill("greeting")
    for is_ticked, key in ((True, "count_max"), (False, "count_min"), (True, "count_max")):
        page.get_by_label("expect no cards").set_checked(is_ticked)
        expect(page.locator("#proposed")).to_contain_text(key)
    page.get_by_label("The fixture's id").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Captured as")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Captured as")
    expect(page.get_by_label("expect no cards")).not_to_be_checked()
    assert page.locator("#live").get_attribute("aria-busy") is None
    assert len(mock.calls) == calls + 1
    assert json.loads((tmp_path / "fixtures/greeting.json").read_text())["asserts"]["events.tpl.count_max"] == 0


def test_each_case_has_a_link_and_queries_are_searched(page, mock, tmp_path, monkeypatch):
    # No trace of a case that passed is kept, and the body has no key `query`.
    monkeypatch.setitem(TRACE_BUDGET, True, 0)
    body = {"messages": [{"role": "user", "content": "{query}"}]}
    write(tmp_path, {"fixtures/a.json": [fixture("a", "who funds kelp farms?"), fixture(ODD), fixture("constructor")]})
    replay(project=tmp_path, url=mock.url, body=body, output=tmp_path / "out")
    page.goto(address := next(tmp_path.glob("out/*.html")).as_uri())
    names, focused = page.locator("#cases .name"), page.locator("#cases .case[open] > summary:focus .name")

    page.get_by_role("searchbox").fill("Kelp who")
    expect(names).to_have_text(["a"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("link", name=f"Link to {ODD}").press("Enter")
    expect(focused).to_have_text(ODD)
    page.reload()
    expect(focused).to_have_text(ODD)
    page.go_back()
    expect(names).to_have_count(3)

    summary = page.locator("#cases summary", has_text="constructor")
    summary.press("Enter")
    expect(page).to_have_url(f"{address}#case=constructor")
    summary.press("Enter")
    expect(page).to_have_url(address)
    summary.press("Enter")
    page.get_by_role("link", name="Link to constructor").click()
    expect(focused).to_have_text("constructor")
    page.get_by_role("searchbox").fill("kelp")
    expect(page).to_have_url(address)
