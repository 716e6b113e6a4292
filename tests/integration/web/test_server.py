import contextlib
import http.client
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from dryrig import replay
from dryrig.config import find_config
from dryrig.demo.pipeline.server import serving
from dryrig.runs.reader import SavedRun
from dryrig.web import api
from dryrig.web.access import AccessPolicy
from dryrig.web.capture import Capturer
from dryrig.web.server import create_app
from support import wait_until, write
from support.mock_pipeline import Answer, crayon, fixture

TOKEN, KEY, GUEST = "token-0123456789abcdef", "key-0123456789", "http://localhost:3000"


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@contextlib.contextmanager
def client(project, capturer=None):
    config = find_config(project)
    with serving(create_app(config, AccessPolicy(TOKEN, [GUEST + "/"]), capturer or Capturer(config))) as origin:

        def ask(path, body=None, method=None, **headers):
            given = {"Authorization": f"Bearer {TOKEN}"}
            given |= {name.replace("_", "-"): value for name, value in headers.items()}
            with contextlib.closing(http.client.HTTPConnection(origin.removeprefix("http://"), timeout=60)) as link:
                data = json.dumps(body) if isinstance(body, dict) else body
                link.request(method or ("GET" if body is None else "POST"), path, data, given)
                response = link.getresponse()
                reply = Reply(response.status, dict(response.headers), response.read().decode())
            assert KEY not in reply.text
            assert TOKEN not in reply.text
            assert "itself failed" not in reply.text
            return reply

        ask.origin = origin
        yield ask


@pytest.fixture
def ask(mock, tmp_path):
    write(tmp_path, {"dryrig.toml": f'[pipeline]\nurl = "{mock.url}?sig={KEY}"\nheaders = {{ X-Key = "{KEY}" }}'})
    with client(tmp_path) as ask:
        yield ask


def test_capture_saves_the_answer_that_was_seen_and_only_once(ask, mock, tmp_path):
    mock.answers(crayon("first", text=f"echo {KEY}"), crayon("second"))
    seen = ask("/query", {"query": "hello"}).json
    assert (seen["answer"]["class"], len(seen["answer"]["cards"]), seen["outcome"]) == ("first", 5, "pass")
    assert not (tmp_path / "fixtures").exists()
    write(tmp_path, {"fixtures/taken.json": "mine"})
    assert ask("/capture", {"answer_id": seen["answer_id"], "id": "taken"}).status == 409
    saved = ask("/capture", {"answer_id": seen["answer_id"]})
    assert saved.status == 201
    assert json.loads(Path(saved.json["file"]).read_text()) == seen["fixture"]
    assert ask("/capture", {"answer_id": seen["answer_id"], "id": "again"}).status == 410
    assert len(mock.calls) == 1
    assert (tmp_path / "fixtures/taken.json").read_text() == "mine"

    at_once = ask("/capture", {"input": {"query": "hello", "locale": "de"}, "id": "direct"})
    assert at_once.json["fixture"]["class_expected"] == "second"
    assert mock.calls[1].body["locale"] == "de"
    mock.answers(Answer([f"bad {KEY}"], status=500))
    broken = ask("/capture", {"query": "hello"})
    assert broken.status == 502
    assert "HTTP 500" in broken.json["error"]
    assert len(list((tmp_path / "fixtures").iterdir())) == 3


def test_what_is_rejected_costs_nothing_and_writes_nothing(ask, mock, tmp_path):
    query = {"query": "hello"}
    refusals = [
        (401, query, {"Authorization": ""}),
        (401, query, {"Authorization": f"Bearer {TOKEN}x"}),
        (401, query, {"Authorization": "Bearer é"}),
        (401, query, {"Authorization": "", "Origin": GUEST}),
        (403, query, {"Origin": "http://other.example"}),
        (403, query, {"Origin": "http://localhost:3001"}),
        (403, query, {"Origin": "null"}),
        (403, query, {"Host": "other.example", "Origin": "http://other.example"}),
        (403, query, {"Host": "127.0.0.1.other.example"}),
        (413, {"query": "x" * api.MAX_BODY_BYTES}, {}),
        *((400, body, {}) for body in ("", "{", "[]", "[" * 50_000, b"\xff", {}, {"query": 1}, {"querry": "x"})),
        (400, {"query": "\ud800"}, {}),
        (400, {"query": f"use {KEY}"}, {}),
        (400, {"query": "a", "input": {"query": "b"}}, {}),
        (400, {**query, "id": "../../out"}, {}),
        (400, {**query, "answer_id": "a"}, {}),
    ]
    for path in ("/query", "/capture"):
        for status, body, headers in refusals:
            reply = ask(path, body, **headers)
            assert (reply.status, bool(reply.json["error"])) == (status, True), (path, body, headers)
        assert ask(path).status == 405
    assert not mock.calls
    assert [path.name for path in tmp_path.iterdir()] == ["dryrig.toml"]


def test_no_route_shows_anything_of_the_project_without_the_token(ask, tmp_path):
    write(tmp_path, {"fixtures/a.json": fixture("canary")})
    name = Path(replay(project=tmp_path).run_dir).name
    paths = ("/", "/runs/latest", f"/runs/{name}", "/compare?before=latest&after=latest")
    session = ask("/session", "").text
    for path in (*paths, "/runs/lates", "/?target=x", f"/?token={TOKEN}", "/page.js/../runs/latest"):
        for headers in ({}, {"Accept": "text/html"}, {"Cookie": f"token={TOKEN}"}, {"method": "HEAD"}):
            reply = ask(path, Authorization="", **headers)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert not any(words in reply.text for words in ("canary", name, tmp_path.name, session))
    assert {ask(path, Authorization=f"Bearer {key}").status for path in paths for key in (TOKEN, session)} == {200}
    assert ask("/session", "", Authorization="").status == 401
    assert ask("/session", "", Origin=GUEST).status == 403
    with client(tmp_path) as restarted:
        assert restarted("/", Authorization=f"Bearer {session}").status == 401


def test_no_cards_can_be_changed_after_the_query_with_no_second_call(ask, mock):
    kept = {"answer_id": ask("/query", {"query": "q"}).json["answer_id"]}
    assert ask("/query", {**kept, "no_cards": True}).json["outcome"] == "fail"
    assert ask("/query", kept).json["outcome"] == "fail"
    assert ask("/capture", {**kept, "no_cards": False}).json["outcome"] == "pass"
    assert len(mock.calls) == 1


def test_an_allowed_origin_may_capture_but_not_read_runs(ask):
    for reply in (ask("/capture", method="OPTIONS", Origin=GUEST), ask("/capture", {"query": "q"}, Origin=GUEST)):
        assert reply.status < 300
        assert reply.headers["Access-Control-Allow-Origin"] == GUEST
    refused = (
        ask("/capture", method="OPTIONS", Origin="http://other.example"),
        ask("/", Origin=GUEST),
        ask("/", Host="other.example"),
        ask("/page.js", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script"),
    )
    assert all(reply.status == 403 and "Access-Control-Allow-Origin" not in reply.headers for reply in refused)
    assert ask("/query", {"query": "q"}, Origin=ask.origin).status == 200
    assert "No runs yet" in ask("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").text


def test_calls_and_kept_answers_are_bounded(ask, mock, monkeypatch):
    monkeypatch.setattr(api, "MAX_KEPT_ANSWERS", api.MAX_CONCURRENT_QUERIES)
    oldest = ask("/query", {"query": "q"}).json["answer_id"]
    mock.answers(crayon(more=[go := threading.Event()]))
    with ThreadPoolExecutor(api.MAX_CONCURRENT_QUERIES) as pool:
        waiting = [pool.submit(ask, "/query", {"query": "q"}) for _ in range(api.MAX_CONCURRENT_QUERIES)]
        wait_until(lambda: len(mock.calls) > api.MAX_CONCURRENT_QUERIES)
        assert ask("/query", {"query": "q"}).status == 429
        go.set()
    assert {call.result().status for call in waiting} == {200}
    assert ask("/capture", {"answer_id": oldest}).status == 410


def test_pages_show_only_the_projects_runs_and_survive_damage(mock, tmp_path):
    project = write(tmp_path / "project", {"fixtures/a.json": fixture("<b>a</b>"), "not-a-store": "x" * 200})
    good, damaged, bad = (Path(replay(project=project, url=mock.url).run_dir) for _ in range(3))
    mock.answers(crayon("<i>wrong"))
    shutil.move(bad, tmp_path / "outside")
    bad = Path(replay(project=project, url=mock.url).run_dir)
    (damaged / "results.json").write_text("{")
    write(project, {"dryrig.toml": '[store]\nurl = "sqlite:///not-a-store"'})
    with client(project, "there is no pipeline") as ask:
        home = ask("/")
        assert "Only this project" in home.text
        assert "results.json: damaged" in home.text
        assert "Queries are disabled" in home.text
        assert ask("/query", {"query": "q"}).status == 503
        assert "default-src 'none'" in home.headers["Content-Security-Policy"]
        (link,) = re.findall(r'href="(/compare[^"]+)"', home.text)
        changes = ask(link.replace("&amp;", "&")).text
        assert "1 new failure" in changes
        assert "&lt;i&gt;wrong" in changes
        assert "<b>a" not in changes + home.text
        assert "1 failed" in ask(f"/runs/{bad.name}").text == ask("/runs/latest").text
        assert "damaged" in ask(f"/runs/{damaged.name}").text
        outside = ("..%2F..%2F..%2Foutside", str(tmp_path / "outside").replace("/", "%2F"), "..", "%00", "x" * 5000)
        for name in outside:
            assert ask(f"/runs/{name}").status == ask(f"/compare?before={name}&after={good.name}").status == 404
        assert [ask(path).status for path in ("/compare", "/?page=0", "/?page=2", "/dryrig.toml")] == [
            400,
            400,
            200,
            404,
        ]


def test_the_page_shows_one_target_at_a_time(ask, mock, tmp_path):
    write(tmp_path, {"fixtures/a.json": fixture("a")})
    plan = Path(replay(project=tmp_path).run_dir) / "plan.json"
    plan.write_text(plan.read_text().replace(SavedRun(plan.parent).plan.target, "<b>.example#1"))
    mock.answers(crayon("wrong"))
    replay(project=tmp_path)
    home = ask("/").text
    (link,) = re.findall(r'href="(/\?target[^"]+)"', home)
    assert "<b>.example" not in home
    assert "/compare?" not in home
    assert [re.search(r"Latest run: <.*?>(.*?)<", text)[1] for text in (home, ask(link).text)] == [
        "1 failed",
        "1 passed",
    ]
    assert ask("/?target=other").status == 400
