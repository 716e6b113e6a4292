"""`dryrig publish` against stand-ins for GitHub, Slack and Xano."""

import contextlib
import json
import re
import shlex
import shutil
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from dryrig import replay
from dryrig.cli.main import main
from dryrig.demo.pipeline import FIXTURES, serve
from dryrig.http import service
from support import REPOSITORY, write
from support.fake_services import GITHUB_TOKEN, HANG_UP, WEBHOOK_PATH, XANO_TOKEN, Clock, GitHub, Slack, StandIn, Xano

MARKER = "<!-- dryrig:report -->"
SHA = "c0ffee" * 6 + "1234"
HOSTILE = (
    "``` ` @evil #1 [evil](http://evil.test) <img src=evil> </details> <!channel> <@evil> &amp; | \x1b[2J\n"
    f"```\n@evil\n::error::evil ##[error]evil\n{MARKER} {GITHUB_TOKEN}"
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A project with a clean run of twelve fixtures, and then one with a regression."""
    project = tmp_path_factory.mktemp("saved")
    first = json.loads((FIXTURES / "investors.json").read_text())[0]
    alike = [
        {**first, "id": f"find_investors_{n:03}", "input": {**first["input"], "thread_id": f"t{n}"}} for n in range(12)
    ]
    write(project, {"investors.json": alike})
    for faults in ([], ["wrong-class"]):
        with serve(faults) as example, contextlib.chdir(project):
            write(project, {"dryrig.toml": example.config})
            replay("investors.json", concurrency=12)
    return project


@pytest.fixture
def team(saved, tmp_path, monkeypatch):
    """That project in a pull request's job, with every destination set up."""
    project = shutil.copytree(saved, tmp_path / "project")
    monkeypatch.chdir(project)
    monkeypatch.setattr(service, "time", clock := Clock())
    with GitHub(clock) as github, Slack(clock) as slack, Xano(clock) as xano:
        write(project, {"dryrig.toml": xano.config, "event.json": {"pull_request": {"number": 7}}})
        job = {"GITHUB_EVENT_PATH": "event.json", "GITHUB_STEP_SUMMARY": "summary.md", "GITHUB_SHA": SHA}
        for name, value in {**github.variables, **slack.variables, **job, "XANO_TOKEN": XANO_TOKEN}.items():
            monkeypatch.setenv(name, value)
        runs = sorted((project / ".dryrig/runs").iterdir())
        yield SimpleNamespace(github=github, slack=slack, xano=xano, clock=clock, runs=runs, rows=xano.tables[2])


def publish(*arguments, status=0):
    done = CliRunner().invoke(main, ["publish", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    assert not any(secret in done.output for secret in (GITHUB_TOKEN, XANO_TOKEN, WEBHOOK_PATH[-20:]))
    return done.output


def configure(text):
    Path("dryrig.toml").write_text(f"{Path('dryrig.toml').read_text()}[publish]\n{text}\n")


def rewrite(run, change):
    """As if the pipeline had said other things."""
    document = json.loads((run / "results.json").read_text())
    (run / "results.json").write_text(json.dumps({**document, "cases": change(document["cases"])}))


def failing(case, name, text):
    check = {"name": text[:200], "outcome": "fail", "expected": text, "observed": text}
    return {**case, "id": name, "file": text[:200], "outcome": "fail", "checks": [check], "classes": {text[:200]: 1}}


def live_markdown(text):
    """What a reader's browser gets as anything but code."""
    return re.sub(r"<code[^>]*>.*?</code>", "", MarkdownIt().enable("table").render(text), flags=re.S)


def test_a_regression_reaches_every_destination_and_a_rerun_adds_nothing(team):
    before = {path: path.read_bytes() for path in team.runs[1].iterdir()}
    publish(team.runs[0])
    assert team.github.comments[0]["body"].startswith(f"{MARKER}\n## dryrig: 12 passed\n")
    publish("--baseline", "latest")
    (comment,) = team.github.comments
    for text in (comment["body"], Path("summary.md").read_text(), json.dumps(team.slack.messages[1])):
        assert all(
            part in text for part in ("12 failed", "New failures", "find_investors_001", "find_talent", SHA[:12])
        )
    assert "0 added, 0 updated, 12 there already" in publish("--to", "xano")
    rows = {(row["run"], row["case_id"]): row for row in team.rows.values()}
    row = rows[team.runs[1].name, "find_investors_001"]
    assert len(team.rows) == len(rows) == 24
    assert (row["outcome"], row["class_observed"], row["commit"]) == ("fail", "find_talent", SHA)
    assert {path: path.read_bytes() for path in team.runs[1].iterdir()} == before


def test_a_dry_run_shows_what_would_be_sent_and_sends_nothing(team):
    shown = {one["to"]: one["preview"] for one in json.loads(publish("--dry-run", "--json"))["destinations"]}
    assert f"  | {MARKER}" in publish("--dry-run")
    assert not (team.github.requests)
    assert not (team.slack.requests)
    assert not (team.xano.requests)
    assert not (Path("summary.md").exists())
    publish()
    assert (shown["comment"], shown["summary"]) == (team.github.comments[0]["body"], Path("summary.md").read_text())
    assert json.loads(shown["slack"]) == team.slack.messages[0]
    assert len(shown["xano"].splitlines()) == len(team.rows)


@pytest.mark.parametrize("login", ["github-actions[bot]", "a-person", "their-app[bot]"])
def test_only_our_own_comment_is_edited_however_far_down_it_is(team, login):
    team.github.login = login
    others = [("someone", f"{MARKER}\ncopied"), ("other[bot]", MARKER), (login, f"> {MARKER}\n> quoted"), (login, None)]
    others += [(login, "<!-- dryrig:linux -->"), *[("someone", "+1")] * 230]
    for author, body in others:
        team.github.comment(author, body)
    publish("--to", "comment", team.runs[0])
    first = team.github.comments[-1]["id"]
    publish("--to", "comment")
    *rest, ours = team.github.comments
    assert [(comment["user"]["login"], comment["body"]) for comment in rest] == others
    assert ours["id"] == first
    assert "12 failed" in ours["body"]
    publish("--to", "comment", "--name", "linux")
    assert "dryrig linux: 12 failed" in team.github.comments[4]["body"]


def test_a_push_finds_its_pull_request(team, monkeypatch):
    write(Path(), {"event.json": {"after": SHA}})
    monkeypatch.setenv("GITHUB_REF", "refs/heads/mine")
    team.github.pulls[SHA] = [{"number": 3, "state": "closed", "merged_at": None}]
    assert "is in no pull request" in publish("--to", "comment")
    team.github.pulls[SHA] += [
        {"number": 4, "state": "closed", "merged_at": "2026-01-01"},
        *[{"number": 5, "state": "open", "head": {"ref": "stacked-on-mine"}}] * 100,
        {"number": 7, "state": "open", "head": {"ref": "mine"}},
    ]
    assert "#7: added" in publish("--to", "comment")
    assert "#7: updated" in publish("--to", "comment")
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    assert "skipped" in publish("--to", "comment")
    assert len(team.github.comments) == 1


def test_a_models_text_stays_text(team):
    rewrite(team.runs[1], lambda cases: [failing(case, case["id"], HOSTILE) for case in cases])
    rewrite(team.runs[1], lambda cases: [*cases, failing(cases[0], HOSTILE[:190], HOSTILE)])
    assert not re.search(r"^\s*::|##\[|\x1b", publish("--dry-run", "--baseline", "latest"), re.M)
    publish("--baseline", "latest")
    for text in (team.github.comments[0]["body"], Path("summary.md").read_text()):
        assert "@evil" in text
        assert "evil" not in live_markdown(text)
        assert "\x1b" not in text
    sections = [block["text"] for block in team.slack.messages[0]["blocks"][1:]]
    assert all(section["verbatim"] for section in sections)
    text = "\n".join(section["text"] for section in sections)
    assert "&lt;!channel&gt;" in text
    assert "&amp;amp;" in text
    assert not re.search("[<>]", text)
    assert "evil" not in re.sub("```.*?```", "", text, flags=re.S)
    sent = [request.body for server in (team.github, team.slack, team.xano) for request in server.requests]
    assert GITHUB_TOKEN not in json.dumps(sent)


def test_a_huge_run_fits_every_limit(team):
    text = "😀&<`@evil " * 400
    rewrite(
        team.runs[1],
        lambda cases: [failing(cases[0], f"{n} {text[:190]}", text[: 4000 if n < 60 else 9]) for n in range(620)],
    )
    Path("summary.md").write_text("x" * (2**20 - 30_000))
    team.xano.page_limit = 50
    publish("--baseline", "latest")
    for text in (team.github.comments[0]["body"], Path("summary.md").read_text()):
        assert "620 failed" in text
        assert re.search(r"\d{3} more did not pass", live_markdown(text))
        assert "evil" not in live_markdown(text)
    assert Path("summary.md").stat().st_size <= 2**20
    assert len(team.slack.messages) == 1
    # Thirteen pages are more than the free plan serves at once.
    assert len(team.rows) == 620
    assert sum(team.clock.slept) >= 20
    Path("summary.md").write_text("x" * 2**20)
    assert "limit of 1 MiB" in publish("--to", "summary", status=3)


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [(429, {"Retry-After": 7}, 7), (403, {"Retry-After": 9}, 9), (403, {}, 60), (502, {}, 1)],
)
def test_a_rate_limit_or_a_server_error_is_waited_out(team, status, headers, seconds):
    team.github.once("POST", (status, {"message": "secondary rate limit"}, headers))
    publish("--to", "comment")
    assert (team.clock.slept, len(team.github.comments)) == ([seconds], 1)


def test_a_long_limit_is_reported_and_not_waited_for(team):
    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": team.clock.time() + 3000}
    team.github.once("GET", (403, {"message": "exceeded"}, headers))
    team.slack.meddle = lambda _: (429, "rate_limited", {"Retry-After": 0})
    assert publish(status=3).count("max_retry_wait") == 2
    assert len(team.github.requests) == 1
    assert sum(team.clock.slept) <= 90


def test_a_lost_response_makes_no_duplicate(team):
    team.github.once("POST", HANG_UP, served=True)
    team.slack.once("POST", HANG_UP, served=True)
    team.xano.once("POST", (504, "gateway"), served=True, path="/bulk")
    assert re.findall(r"(\w+) +failed", publish(status=3)) == ["slack"]
    assert (len(team.github.comments), len(team.slack.requests), len(team.rows)) == (1, 1, 12)


def test_a_comment_that_is_deleted_meanwhile_is_added_again(team):
    team.github.comment(team.github.login, MARKER)
    team.github.once("PATCH", lambda _: team.github.comments.clear())
    assert "added a comment" in publish("--to", "comment")


def test_a_failure_stops_no_other_destination_and_can_be_retried(team, monkeypatch):
    team.github.may_write = False
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "no/such/folder.md")
    team.xano.once("POST", (401, {"message": f"bad token {XANO_TOKEN}"}))
    output = publish("--baseline", "latest", status=3)
    assert all(part in output for part in ("cannot write no/such", "pull-requests: write", "expires after 7 days"))
    team.github.may_write = True
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    publish(*shlex.split(output.splitlines()[-1])[2:])
    assert "New failures" in team.github.comments[0]["body"]
    assert (len(team.slack.messages), len(team.rows)) == (1, 12)


def test_no_secret_follows_a_redirect_to_another_host(team):
    with StandIn() as other:
        team.github.once("GET", (200, [], {"Link": f'<{other.url}/page/2>; rel="next"'}))
        team.slack.once("POST", (302, "", {"Location": other.url + WEBHOOK_PATH}))
        team.xano.once("POST", (307, "", {"Location": other.url}))
        assert publish(status=3).count("another host") == 3
        assert not other.requests
    team.github.once("GET", (301, "", {"Location": "/repos/acme/app/issues/7/comments"}))
    publish("--to", "comment")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda request: (404, f"Cannot POST {request.path}"), "revoked"),
        (lambda request: (400, "x" * 120 + request.path + "y" * 200), "with 400"),
        ((200, "<html>Log in</html>"), 'did not answer with "ok"'),
        ((200, "o", {"Content-Length": 2}), "cut short"),
    ],
)
def test_an_error_from_slack_is_shown_without_the_webhook(team, answer, words):
    team.slack.once("POST", answer)
    output = publish("--to", "slack", status=3)
    assert words in output
    assert "B0001" not in output


def test_a_service_that_is_down_or_silent_is_given_up_on(team, monkeypatch):
    configure("timeout = 0.1")
    released = threading.Event()
    team.slack.once("POST", lambda _: released.wait(120) and HANG_UP)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        output = publish("--to", "comment", "--to", "slack", status=3)
    released.set()
    assert "could not reach GitHub" in output
    assert "within 0.1 s" in output


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("GITHUB_API_URL", "", "GITHUB_API_URL is not set"),
        ("GITHUB_REPOSITORY", "acme/..", "OWNER/NAME"),
        ("GITHUB_TOKEN", f"{GITHUB_TOKEN}\nX: y", "HTTP header"),
        ("GITHUB_EVENT_PATH", "dryrig.toml", "invalid JSON"),
        ("SLACK_WEBHOOK_URL", f"file://{WEBHOOK_PATH}", "the Slack URL is not valid"),
        ("XANO_TOKEN", "", "token is empty"),
    ],
)
def test_a_wrong_setting_fails_only_its_own_destination(team, monkeypatch, name, value, words):
    monkeypatch.setenv(name, value)
    output = publish(status=3)
    assert words in output
    assert len(re.findall(r"^\w+ +sent", output, re.M)) == 3


def test_with_nowhere_to_publish_it_says_so(saved, monkeypatch):
    monkeypatch.chdir(saved)
    assert "nowhere to publish" in publish(status=2)
    assert "12 failed" in publish("--dry-run")
    assert "no earlier run" in publish("latest~1", "--baseline", "latest", "--dry-run")
    assert "no such run" in publish("--baseline", "typo", status=2)
    assert "--name" in publish("--name", "a --> @b", status=2)


def test_slack_can_be_kept_quiet_but_not_about_a_killed_run(team):
    configure('slack_when = "changes"')
    shutil.copytree(team.runs[1], again := team.runs[1].with_name(team.runs[1].name + "z"))
    assert "nothing changed" in publish("--to", "slack", "--baseline", "latest")
    publish("--to", "slack", team.runs[1], "--baseline", "latest")
    (again / "results.json").unlink()
    publish("--to", "slack", "--baseline", "latest")
    assert ["did not finish" in message["text"] for message in team.slack.messages] == [False, True]


def test_xano_follows_a_resumed_run_and_says_which_columns_it_lacks(team):
    columns = team.xano.columns[2]
    team.xano.columns[2] = {name: value for name, value in columns.items() if name != "outcome"}
    assert "lacks the columns outcome" in publish("--to", "xano", status=3)
    assert not team.rows
    team.xano.columns[2] = columns
    publish("--to", "xano")
    rewrite(team.runs[1], lambda cases: [{**cases[0], "outcome": "pass"}, *cases[1:]])
    team.xano.once("POST", (400, {"message": "unknown form of condition"}), path="/search")
    assert "0 added, 1 updated, 11 there" in publish("--to", "xano")
    assert [row["outcome"] for row in team.rows.values()] == ["pass", *["fail"] * 11]
    documented = (REPOSITORY / "docs/guides/ci.md").read_text()
    assert [name for name in columns if f"`{name}`" not in documented] == []


def test_the_key_in_a_malformed_webhook_is_masked_in_other_reports(team, monkeypatch):
    key = "n0scheme" * 3
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"hooks.example/services/T1/B1/{key}")
    results = team.runs[-1] / "results.json"
    results.write_text(results.read_text().replace("find_talent", key))
    preview = publish("--to", "comment", "--dry-run")
    assert "observed" in preview
    assert key not in preview
