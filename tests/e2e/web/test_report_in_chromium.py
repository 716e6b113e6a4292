import json
import os
import re
import signal
import subprocess

import msgspec
import pytest
from aiohttp import web
from playwright.sync_api import expect

from dryrig import replay
from dryrig.core.outcomes import CheckResult
from dryrig.demo.pipeline import FIXTURES, serve
from dryrig.demo.pipeline.server import serving
from dryrig.reports.html.page import html_chunks
from dryrig.reports.json_report import json_chunks
from dryrig.runs.results import CaseResult, Comparison, Rate, RunResult
from support import REPOSITORY, bash, dryrig, dryrig_command, hooks, write
from support.browser_fixtures import assert_readable
from support.covered_plugin import CASES, KEY, covered_plugin
from support.installs import repository
from support.mock_pipeline import card, crayon, fixture

pytestmark = pytest.mark.needs("chromium")

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\u2028\u202e"
SHOWN = "</script><!--<script><img src=x onerror=alert(1)>"
OPEN_ALL = """async () => {
  for (let closed; (closed = document.querySelectorAll("details:not([open])")).length; ) {
    closed.forEach((one) => { one.open = true; one.dispatchEvent(new Event("toggle")); });
  }
}"""


def test_the_report_of_a_mixed_run(page, mock, tmp_path):
    settings = hooks(
        SessionStart="""echo '{"additionalContext": "misplaced"}'""",
        UserPromptSubmit="printf 'house %s' rule",
        PreToolUse="printf 'off %s' limits >&2; exit 2",
    )
    agent = {"prompt": "tidy up", "settings": settings, "sandbox": False, "script": [bash("true")]}
    hook = {"command": "echo hello", "event": "UserPromptSubmit", "sandbox": False}
    cases = [
        {"id": "agent", "agent": agent, "checks": [{"request_contains": "off limits"}]},
        {"id": "hook", "hook": hook, "checks": ["allowed"]},
        fixture("captured", tags=["unreviewed"]),
        fixture(f"z{HOSTILE}", "bad"),
    ]
    mock.by_query(bad=crayon(HOSTILE, text=HOSTILE, more=[card(HOSTILE, why=HOSTILE)]))
    write(tmp_path, {"fixtures/a.json": cases})
    replay(project=tmp_path, url=mock.url, output=tmp_path / "out")
    (report,) = (tmp_path / "out").glob("harness-report-*.html")
    page.goto(report.as_uri())

    expect(page.locator("h1")).to_have_text("3 passed, 1 failed")
    first = page.locator(".case").first
    for words in (f"z{SHOWN}", "\\u202e", "expectedthe class find_investors", f"observed{SHOWN}", "rerundryrig run"):
        expect(first).to_contain_text(words)
    expect(page.locator(".matrix td.fail")).to_have_attribute("title", re.compile("expected find_investors, obs"))
    assert sum(map(int, page.locator(".histogram .number").all_inner_texts())) == 4
    expect(page.locator("main")).to_contain_text("1 case tagged unreviewed")
    expect(page.locator("#cases summary", has_text="captured")).to_contain_text("unreviewed")

    page.keyboard.press("/")
    page.keyboard.type("agent")
    expect(page.get_by_role("status")).to_have_text("1 of 4 cases")
    steps = page.locator("#cases .step")
    expect(steps.filter(has_text="hook SessionStart")).to_contain_text('Lost:the top-level key "additionalContext"')
    expect(steps.filter(has_text="hook UserPromptSubmit")).to_contain_text("Deliveredin model request 1")
    expect(page.locator("mark")).to_have_text(["house rule", "off limits"])
    steps.filter(has_text="hook PreToolUse").get_by_role("button", name="model request 2").press("Enter")
    expect(page.locator(".step:focus mark")).to_have_text("off limits")

    page.get_by_role("searchbox").fill("")
    page.evaluate(OPEN_ALL)
    expect(page.locator(".step", has_text="echo hello")).to_contain_text("Would be delivered")
    assert page.locator("main img, main script").count() == 0
    assert page.urls == [report.as_uri()]
    assert_readable(page)

    plain = page.context.browser.new_page(java_script_enabled=False)
    plain.goto(report.as_uri())
    assert f"observed: {SHOWN}" in plain.inner_text("main")
    plain.close()


def test_ten_thousand_cases_with_evals_and_two_clis(page, tmp_path):
    passed = CaseResult(
        id="",
        kind="agent",
        file="a.yaml",
        line=None,
        tags=(),
        outcome="pass",
        trials=1,
        passed_trials=1,
        duration_ms=1,
        checks=(CheckResult("allowed", "pass"),),
        notes=(),
    )
    failed = msgspec.structs.replace(passed, outcome="fail", checks=(CheckResult("blocked", "fail", "a", "b", "why"),))
    cases = [msgspec.structs.replace(failed if n % 10 == 9 else passed, id=f"case-{n}") for n in range(9997)]
    cases += [
        msgspec.structs.replace(passed, id="guard[claude]", cli="claude"),
        msgspec.structs.replace(failed, id="guard[codex]", cli="codex"),
        msgspec.structs.replace(
            passed,
            id="picks",
            rates=(Rate(name="recall", hits=3, trials=4, rate=0.75, interval=(0.3, 0.95)),),
            matrix={"notes": {"notes": 3, "constructor": 1}, "(none)": {"(none)": 2}},
            comparisons=(Comparison(name="recall", arm="new", baseline="old", difference=0.25, adjusted_p=0.4),),
        ),
    ]
    run = RunResult(
        run_dir="r", started_at="", duration_ms=1, interrupted=False, cases=tuple(cases), latency_ms={}, cost_usd=None
    )
    (report := tmp_path / "report.html").write_bytes(b"".join(html_chunks(run, json_chunks(run), [])))
    page.goto(f"{report.as_uri()}#case=case-9989")
    expect(page.locator("#cases .case[open]")).to_contain_text("No trace here for 1 of 1 trial")
    page.get_by_role("searchbox").fill("")
    assert page.locator("main *").count() < 2000
    page.get_by_label("Outcome").select_option("fail")
    expect(page.get_by_role("status")).to_have_text("1,000 of 10,000 cases")
    page.get_by_role("button", name="Show 50 more of 950").press("Enter")
    expect(page.locator("#cases summary:focus")).to_contain_text("case-509")

    for words in ("75%30% to 95%", "new against old+25 points", "no difference shown", "Selection matrix"):
        expect(page.locator("#measures")).to_contain_text(words)
    expect(page.locator("#measures .matrix td.fail")).to_have_text(["1"])
    page.locator("#clis summary", has_text="the CLIs differ").press("Enter")
    expect(page.locator(".sides > div")).to_have_count(2)
    left, right = (side.bounding_box() for side in page.locator(".sides > div").all())
    assert left["y"] == right["y"]
    assert left["x"] < right["x"]


def test_a_team_finds_a_regression_and_captures_a_fixture(page, tmp_path):
    write(tmp_path, {"fixtures/investors.json": (FIXTURES / "investors.json").read_text()})
    for faults in ([], ["unstable"], [], ["wrong-class"]):
        with serve(faults) as example:
            memory = {"url": example.memory_url, "key": example.memory_key}
            replay(project=tmp_path, url=example.url, memory=memory, trials=2, concurrency=12)

    async def own_page(_):
        return web.Response(text="<p>our own UI", content_type="text/html")

    own = web.Application()
    own.router.add_get("/", own_page)
    with serve() as example, serving(own) as guest:
        write(tmp_path, {"dryrig.toml": example.config})
        environment = {name: value for name, value in os.environ.items() if name != "DRYRIG_SERVE_TOKEN"}
        command = dryrig_command("serve", "--allow-origin", guest)
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = server.stdout.readline().split()[1]
                origin, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/#token=(.+)", link).groups()
                look_at_the_runs(page, link)
                capture_on_the_page(page, tmp_path)
                assert all(url.startswith(f"{origin}/") for url in page.urls)
                page.goto(guest)
                example_code = re.search(
                    r"```js\n(.*?)```", (REPOSITORY / "docs/guides/web.md").read_text(), re.DOTALL
                )[1]
                code = example_code.replace("http://127.0.0.1:7357", origin)
                file = page.evaluate(f"async (token) => {{ {code}; return saved.file; }}", token)
                assert json.loads((tmp_path / file).read_text())["tags"] == ["unreviewed"]
            finally:
                server.send_signal(signal.SIGINT)
        assert server.returncode == 0
        result = replay(project=tmp_path, filter="unreviewed")
    assert result.counts["pass"] == len(result.cases) == 2


def look_at_the_runs(page, link):
    page.goto(link)
    expect(page.locator("#runs tbody tr")).to_have_count(4)
    expect(page.locator("#trends svg").first.locator("circle")).to_have_count(4)
    expect(page.locator("#flaky")).to_contain_text("find_investors_011")
    expect(page.locator("#regressed")).to_contain_text("find_investors_001")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("new failures")
    expect(page.locator("section", has_text="Class changes")).to_contain_text("find_talent")
    assert_readable(page)
    page.get_by_role("link", name="find_investors_003").first.click()
    expect(page.locator("#cases .case[open]")).to_contain_text("observedfind_talent")
    page.get_by_role("link", name="dryrig").click()


def capture_on_the_page(page, project):
    query = f"find me investors {SHOWN}"
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator("#seen")).to_contain_text("5 cards")
    assert "token" not in page.url
    assert_readable(page)
    page.get_by_label("The fixture's id").fill("find_investors_001")
    page.get_by_role("button", name="Capture").click()
    expect(page.get_by_role("status")).to_contain_text("already used")
    page.get_by_label("The fixture's id").fill("from_the_page")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Captured as fixtures/from_the_page.json")
    assert json.loads((project / "fixtures/from_the_page.json").read_text())["input"]["query"] == query


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_coverage_shows_source_as_text_without_secrets_or_ignored_files(page, tmp_path):
    repository(covered_plugin(tmp_path), {"tests/a.dryrig.json": CASES, ".gitignore": "never.sh\n"})
    assert dryrig("run", "--coverage", "--output", "out", cwd=tmp_path).returncode == 0
    report = next(tmp_path.glob("out/*.html"))
    assert not re.search(f"{KEY}|echo two", report.read_text())
    page.goto(report.as_uri())
    section = page.locator("#report > #coverage")
    expect(section.locator("h2")).to_have_text("Coverage: 62.5% (5 of 9 components, 15 of 23 hook lines)")
    expect(section.get_by_role("row", name="matcher PreToolUse Read")).to_be_visible()
    paths = section.locator("details", has_text="hooks/paths.py")
    paths.locator("summary").click()
    expect(paths.locator("li.fail")).to_have_text("return True")
    expect(paths.locator("li").nth(4)).to_contain_text("# </li></script><img src=x onerror=alert(1)>")
    expect(section.locator("details", has_text="hooks/never.sh")).to_contain_text("The source is left out")
    assert page.locator("img").count() == 0
    page.evaluate(OPEN_ALL)
    assert_readable(page)
