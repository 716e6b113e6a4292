import json
import re

import msgspec

from dryrig import replay
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, Part, Prompt, ToolCall
from dryrig.core.trace import Trace
from dryrig.reports import html_report
from dryrig.reports.html_landings import landings
from dryrig.reports.html_traces import condensed
from support import write
from support.mock_pipeline import crayon, event, fixture


def data_of(folder, name):
    (report,) = folder.glob("harness-report-*.html")
    text = re.search(f'id="{name}">(.*?)</script>', report.read_text(), re.DOTALL)[1]
    return [json.loads(line) for line in text.split("\n") if line]


def trace_of(*events):
    return Trace(target="agent", observed=("hooks", "requests"), events=events)


def request(at_ms, *parts, **more):
    parts = tuple(part if isinstance(part, Part) else Part("user", part) for part in parts)
    return ModelRequest(at_ms=at_ms, parts=parts, **more)


def firing(at_ms, text):
    return HookFiring(at_ms=at_ms, event="PostToolUse", effect=HookEffect(model_text=text))


def call(at_ms):
    return ToolCall(at_ms=at_ms, id="", name="Bash", input={}, status="ok")


def requests_of(*events):
    return [landing.request for landing in landings(trace_of(*events)).values()]


def test_each_firing_lands_where_its_own_copy_of_the_text_is_new():
    # The second request is stamped just before the firing whose text it carries, as happens across threads.
    events = (request(1, "be nice"), call(2), request(3, "be nice", "hook: be nice"), firing(4, "be nice"), call(5))
    last = request(7, "be nice", "hook: be nice", "hook: be nice")
    assert requests_of(*events, firing(6, "be nice"), last) == [2, 3]
    assert requests_of(*events, firing(6, "be nice"), request(7, "be nice", "hook: be nice")) == [2]


def test_text_that_is_not_the_hooks_is_no_landing():
    carriers = (
        request(3, Part("user", "[echo be nice] failed", quoted=((0, 14),))),
        request(3, Part("assistant", "be nice")),
        request(3, "please be nice"),
        request(3, "be nice", kind="side"),
        request(3, "maybe nicer"),
    )
    for carrier in carriers:
        assert requests_of(Prompt(text="please be nice"), firing(2, "be nice"), carrier) == []
    (landing,) = landings(trace_of(firing(2, "first\nsecond"), request(3, "a first b"))).values()
    assert (landing.before, landing.text, landing.after, landing.whole) == ("a ", "first", " b", False)


def test_a_long_session_is_condensed_to_what_is_new():
    system = Part("system", "rules " * 10_000)
    trace = trace_of(*(request(turn, system, *(f"turn {n}" for n in range(turn + 1))) for turn in range(50)))
    small = condensed(trace)
    assert len(msgspec.json.encode(small)) < len(msgspec.json.encode(trace)) / 100
    assert "characters left out" in small["events"][0]["new"][0]["text"]
    assert small["events"][49]["new"] == [{"role": "user", "text": "turn 49"}]


def test_passing_traces_cannot_crowd_out_a_failure_and_the_cut_is_stated(mock, tmp_path, monkeypatch):
    monkeypatch.setitem(html_report.ROOM, True, 1)
    monkeypatch.setattr(html_report, "MOST_TRIALS", 2)
    mock.by_query(z=crayon("wrong", more=[event("text", "word " * 20)] * 1000))
    write(tmp_path, {"fixtures/a.json": [fixture("a"), fixture("b"), fixture("z", trials=3)]})
    replay(project=tmp_path, url=mock.url, output=tmp_path / "out", concurrency=1)
    first, *failures = data_of(tmp_path / "out", "trials")
    assert [trial["result"]["case"] for trial in (first, *failures)] == ["a", "z", "z"]
    trace = failures[0]["trace"]
    assert trace["events_left_out"] > 700 and sum(event["type"] == "card" for event in trace["events"]) == 5
    assert "traces: 1 of cases that passed, and 1 of the others" in data_of(tmp_path / "out", "about")[0]["notes"][-1]
    assert len(data_of(tmp_path / "out", "run")[0]["cases"]) == 3
    assert len(json.loads(next((tmp_path / "out").glob("*.json")).read_text())["trials"]) == 5
