import pytest
from playwright.sync_api import expect

from dryrig.changes.result import Gap
from dryrig.reports.diff.html import diff_html
from support.browser_fixtures import assert_readable
from support.diffs import change, result

pytestmark = pytest.mark.needs("chromium")

HOSTILE = '</pre></details><script>alert(1)</script><img src=x onerror=alert(1)>"'


def test_the_page_of_a_diff(page, tmp_path):
    texts = dict.fromkeys(("component", "file", "when", "plugin"), HOSTILE)
    changes = [
        change(old=f"Rules\nNever push to {'main ' * 20}", new=f"Rules\nAlways push to {'main ' * 20}", tokens=(9, 12)),
        change(**texts, new=f"x\n{HOSTILE}", input={"prompt": HOSTILE}, others=(HOSTILE,)),
        change(component="the guard", kind="decision", old="deny", new="allow", loosens=True, when="x" * 400),
    ]
    diff = result(changes, [Gap(file=HOSTILE, reason=HOSTILE)], old=HOSTILE, inert_files=[HOSTILE])
    (tmp_path / "diff.html").write_text(diff_html(diff))
    page.goto(address := (tmp_path / "diff.html").as_uri())

    expect(page.locator("h1")).to_have_text("3 changes, 1 loosens a guard or adds a host, 1 undecided")
    expect(page.locator("h2")).to_have_text(["Loosens a guard or adds a host", "Other changes", "Undecided"])
    expect(page.locator("mark")).to_have_text(["Never", "Always"])
    expect(page.get_by_text("+3 tokens (9 → 12)")).to_be_visible()
    expect(page.locator(".added").last).to_have_text(f"+ {HOSTILE}")
    expect(page.locator("main script, main img")).to_have_count(0)
    assert page.urls == [address]
    assert_readable(page)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
