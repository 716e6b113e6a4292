"""Runs with a real model's endpoint, through the recording relay."""

import json
import re
import socket

import msgspec
import pytest

from dryrig import InvalidInput, LiveModel, RunError, SetupError, checks, run_agent
from dryrig.agents.trace_to_script import script_of
from dryrig.core.trace import Trace
from dryrig.llm.relay import Relay
from dryrig.llm.remote import ModelRefused, OverBudget
from dryrig.llm.wires.base import HttpRequest
from dryrig.llm.wires.messages import MESSAGES
from support import REPOSITORY, bash, start_agent, write
from support.endpoints import Raw, endpoint, skill, streamed

KEY = "canary-key-0123456789"
PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "demo"},
    "skills/notes/SKILL.md": "---\ndescription: Write release notes\n---\nList the merged changes.",
    "agents/checker.md": "---\nname: checker\ndescription: Checks\n---\nYou are the checker.",
}
LOOK_FOR_THE_KEY = 'env; cat /proc/*/environ | tr "\\0" "\\n"; grep -rh canary-[k]ey "$CLAUDE_CONFIG_DIR"; true'


def ask(relay, path="/v1/messages", model="m"):
    body = {"model": model, "stream": True, "messages": [{"role": "user", "content": "hi"}]}
    return relay.respond(HttpRequest("POST", path, {"x-api-key": "dummy"}, json.dumps(body).encode()))


def relay_to(url, **options):
    return Relay(LiveModel("m", url, **options), MESSAGES, timeout=30)


def usage_of(relay, estimate=None):
    return relay.complete(Trace(target="agent", observed=()), estimate).usage


@pytest.mark.sandbox
def test_the_key_stays_outside_and_the_run_replays_for_free(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def answer(seen):
        if any("You are the checker" in part.text for part in seen.parts if part.role == "system"):
            return "checked"
        cwd = seen.body["messages"][-1]["content"][0].get("content") if seen.turns == 1 else ""
        make = {"tool": "Write", "input": {"file_path": f"{cwd}/made.txt", "content": "made"}}
        return [bash("pwd"), make, bash(LOOK_FOR_THE_KEY), start_agent("demo:checker"), "all done"][seen.turns]

    setup = {"plugin_dir": write(tmp_path, PLUGIN), "permission_mode": "bypassPermissions"}
    with endpoint(answer, cost=0.01) as model:
        real = run_agent("go", live=LiveModel("some-model", model.url), **setup)
    assert {(seen.headers["x-api-key"], seen.body["model"]) for seen in model.seen} == {(KEY, "some-model")}
    assert "dryrig-dummy-key" in real.tool_calls[2].result
    assert KEY.encode() not in msgspec.json.encode(real)
    assert len(real.model_requests) == len(model.seen) == 6
    assert msgspec.structs.astuple(real.usage) == (6000, 60, 0.06, "reported")

    script = script_of(real)
    assert script["script"][1]["input"]["file_path"] == "{cwd}/made.txt"
    for run in (real, run_agent("go", **setup, **script)):
        inside = checks.subagent("demo:checker", [checks.output_equals("checked")])
        run.expect(checks.file_contains("made.txt", "made"), checks.output_equals("all done"), inside)


@pytest.mark.sandbox
def test_a_subscription_token_is_used_and_stop_at_ends_the_requests(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    with endpoint(lambda _: skill("demo:notes")) as model:
        run = run_agent(
            "go",
            plugin_dir=write(tmp_path, PLUGIN),
            allowed_tools=["Skill"],
            live=LiveModel("claude-sonnet-4-5", model.url + "/v1"),
            stop_at=lambda tool, _: tool == "Skill",
        )
    (seen,) = model.seen
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    assert "x-api-key" not in seen.headers
    assert "oauth" in seen.headers["anthropic-beta"]
    assert seen.path == "/v1/messages"
    run.expect(checks.skill_resolved("demo:notes"))
    assert checks.output_lacks("sorry").evaluate(run).outcome == "inconclusive"
    assert run.usage.cost_source == "estimated"
    assert run.usage.cost_usd == pytest.approx(0.00315)


@pytest.mark.parametrize(("status", "kind"), [(401, ModelRefused), (400, RunError)])
def test_a_rejected_request_is_an_error_that_hides_the_key(status, kind):
    with endpoint(lambda _: Raw(status, f"bad {KEY}".encode())) as model, pytest.raises(kind) as caught:
        run_agent("go", live=LiveModel("m", model.url, key=KEY), sandbox=False)
    assert f"HTTP {status}: bad ***" in str(caught.value)
    assert KEY.encode() not in msgspec.json.encode(caught.value.trace)


WHOLE = streamed("hello")
ERROR_EVENT = b'event: error\ndata: {"type":"error","error":{"message":"overloaded"}}\n\n'


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Raw(500, b"down"), "HTTP 500: down"),
        (Raw(200, WHOLE.body[:400], WHOLE.headers), "cut before its end"),
        (Raw(200, WHOLE.body[:400], {**WHOLE.headers, "content-length": 9999}), "cut after 400 bytes"),
        (Raw(200, ERROR_EVENT, WHOLE.headers), "overloaded"),
        (Raw(200, b"<html>"), "not JSON"),
        (Raw(200, b'{"choices": []}'), "not in the form"),
    ],
)
def test_a_broken_answer_ends_the_run_at_an_unknown_cost(answer, cause):
    with endpoint(lambda _: answer) as model:
        relay = relay_to(model.url, price={"input": 1, "output": 1})
        assert [ask(relay).status, ask(relay).status] == [500, 500]
    assert cause in relay.failure[0]
    assert len(model.seen) == 1
    assert usage_of(relay).cost_usd is None


def test_a_429_is_waited_out_within_a_bound():
    answers = [Raw(429, headers={"retry-after-ms": 100}), "fine", Raw(429, headers={"retry-after": 3600})]
    with endpoint(lambda _: answers.pop(0)) as model:
        relay = relay_to(model.url)
        assert ask(relay).status == 200
        assert relay.upstream.waited >= 0.1
        assert len(relay.requests) == 1
        ask(relay)
    assert "over max_retry_wait" in relay.failure[0]


def test_a_401_stops_every_run_that_shares_the_model():
    with endpoint(lambda _: Raw(401)) as model:
        live = LiveModel("m", model.url)
        for _ in range(2):
            ask(Relay(live, MESSAGES, timeout=30))
    assert len(model.seen) == 1
    assert "401" in live.stopped


def test_a_key_follows_no_redirect_and_only_model_requests_are_relayed():
    with endpoint(lambda _: "x") as other, endpoint(lambda _: Raw(307, headers={"location": other.url})) as model:
        relay = relay_to(model.url, key=KEY)
        assert ask(relay, "/v1/files").status == 404
        ask(relay)
    assert "redirects" in relay.failure[0]
    assert (len(model.seen), other.seen) == (1, [])


def test_a_run_that_loops_stops_at_its_limits():
    with endpoint(lambda _: "again", cost=1.0) as model:
        by_count, by_cost = relay_to(model.url, max_requests=2), relay_to(model.url, max_cost=3)
        for _ in range(6):
            ask(by_count), ask(by_cost)
    assert len(model.seen) == 2 + 3
    assert "max_requests" in by_count.failure[0]
    assert isinstance(by_cost.failure[1], OverBudget)


@pytest.mark.parametrize(
    ("usage", "price", "expected"),
    [
        ({"cost": 0.5}, {"input": 1, "output": 1}, (0.5, "reported")),
        ({"cost": 0}, None, (0.0, "reported")),
        ({"cache_read_input_tokens": 1000}, {"input": 2, "output": 100, "cache_read": 1}, (0.004, "priced")),
        ({"cost": -1}, None, (7.0, "estimated")),
        ({"input_tokens": 0, "output_tokens": 0}, {"input": 1, "output": 1}, (None, "")),
    ],
)
def test_cost_is_reported_else_priced_else_estimated_and_never_assumed(usage, price, expected):
    with endpoint(lambda _: "hi", **usage) as model:
        ask(relay := relay_to(model.url, price=price))
    assert msgspec.structs.astuple(usage_of(relay, 7.0))[2:] == expected


@pytest.mark.parametrize(
    ("price", "prices", "expected"),
    [(1, {}, (9, "estimated")), (1, {"big": {"input": 5, "output": 0}}, (0.006, "priced")), (0, {}, (0, "priced"))],
)
def test_one_models_price_is_not_put_on_another(price, prices, expected):
    with endpoint(lambda _: "hello") as model:
        relay = relay_to(model.url, price={"input": price, "output": 0}, prices=prices)
        for name in ("m-spelt-out", "big"):
            ask(relay, model=name)
    trace = relay.complete(Trace(target="agent", observed=()), 9)
    assert (trace.usage.cost_usd, trace.usage.cost_source) == expected
    assert "also asked for big," in trace.notes[0]


def test_a_model_that_says_nothing_has_made_no_choice():
    with endpoint(lambda _: Raw(200, b'{"content": []}', WHOLE.headers)) as model:
        relay = relay_to(model.url)
        assert b"message_stop" in ask(relay).body
    relay.close()
    assert "no text and no call" in relay.failure[0]


def test_an_endpoint_that_is_down_costs_nothing():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        ask(relay := relay_to(f"http://127.0.0.1:{held.getsockname()[1]}"))
    assert isinstance(relay.failure[1], ModelRefused)
    assert usage_of(relay).cost_usd == 0


def test_invalid_arguments_are_rejected_before_anything_is_sent():
    with pytest.raises(SetupError, match="no key"):
        MESSAGES.destination(LiveModel("m"))
    for url in (KEY, "file:///etc/passwd", f"http://me:{KEY}@127.0.0.1", "http://127.0.0.1:port"):
        with pytest.raises(InvalidInput, match="base URL") as caught:
            LiveModel("m", url)
        assert KEY not in str(caught.value)
    with pytest.raises(InvalidInput, match="`script` cannot be used with `live`"):
        run_agent("go", live=LiveModel("m"), script=["hi"])


@pytest.mark.sandbox
def test_the_documented_example(monkeypatch, capsys):
    (code,) = re.findall(r"```python live\n(.*?)```", (REPOSITORY / "docs/guides/real-models.md").read_text(), re.S)
    monkeypatch.chdir(REPOSITORY / "examples")
    with endpoint(lambda seen: "written" if seen.turns else skill("demo:notes"), cost=0.125) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        exec(code, {})
    assert capsys.readouterr().out == "0.25 reported\n"
