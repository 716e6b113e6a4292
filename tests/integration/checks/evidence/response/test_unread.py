"""A check that something is absent does not pass on a part of the response that was not read."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig import checks, run_pipeline
from dryrig.core.events import Exchange
from dryrig.core.trace import Trace
from support.mock_pipeline import Answer, fixture, verdicts
from support.responses import (
    ADA,
    BO,
    DONE,
    EXPECTED,
    agui_call,
    body_of,
    chunk,
    claude,
    lines,
    message,
    output,
    run,
    snapshot,
    sse,
    text,
    tool,
    tpl,
    typed,
)

SALESY = "It is worth a quick call."
PIECES = ("It is wor", "th a qu", "ick call.")
TONE = {"tone.banned_phrases.must_be_absent": True}
HI = ("text", "Hi.")
TEXT_CHECKS = ["tone", {"output_lacks": "quick call"}, {"output_contains": {"regex": "^(?!.*quick call)"}}]
TEXT_CHECKS += [{"field": {"path": "text", "regex": "^(?!.*quick call)"}}]


def outcomes(case):
    return [check.outcome for check in case.checks if check.name != "stability"]


def reply(*choices):
    return {
        "object": "chat.completion",
        "choices": [{"index": n, "message": choice} for n, choice in enumerate(choices)],
    }


@pytest.mark.parametrize(
    "body",
    [
        {"code": 0, "message": "success", "data": {"answer": SALESY}},
        {"answer": "Hi.", "follow_up": SALESY},
        {"answer": "Hi.", "final_thoughts": SALESY},
        {"answer": "Hi.", "generated_query": SALESY},
        {"answer": "Hi.", "closing_arguments": SALESY},
        {"answer": "Hi.", "people": [{"name": "A", "fit_reasoning": SALESY}]},
        {"answer": "Hi.", "people": [{"name": "A", "reasoning": SALESY}]},
        {"answer": "Hi.", "people": [{"name": "A", "job_function": SALESY}]},
        {"answer": "Hi.", "suggestions": ["Go on", SALESY]},
        {"answer": "Hi.", "metadata": {"note": SALESY}},
        {"answer": "Hi.", "tokens": PIECES},
        {"answer": "Hi.", "results": [{**ADA, "source": SALESY}]},
        {"answer": "Hi.", "lines": ["It is worth a quick", "call."]},
        {"answer": "Hi.", "body": '{"say": "It is worth a \\u0071uick call."}'},
        {"answer": '{"say": "It is worth a \\u0071uick call."}'},
        {"answer": "Hi.", "results": [{**ADA, "description": SALESY}]},
        {"answer": "Hi.", "results": [{**ADA, "outreach": {"draft": SALESY}}]},
        {"answer": "Hi.", "results": [{**ADA, "title": SALESY}]},
        {"answer": "Hi.", "results": [{**ADA, "reasoning": SALESY}]},
        {"answer": "Hi.", "results": [ADA], "items": [{"blurb": SALESY}]},
        {"answer": "Hi.", "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": SALESY}]},
        {"events": [{"event": "text", "data": "Hi."}, {"event": "say", "data": SALESY}]},
        sse({"message": "Searching"}, *(("say", {"chunk": piece}) for piece in PIECES)),
        sse(HI, *(("say", {"id": number, "part": piece}) for number, piece in enumerate(PIECES))),
        sse(HI, *(("say", piece) for piece in PIECES)),
        sse(("text", "It is worth a qu"), ("more", {"chunk": "ick call."})),
        sse(HI, ("say", '"{\\"a\\": \\"It is worth a \\\\u0071u"'), ("say", '"ick call.\\"}"')),
        sse(HI, ("status", {"note": SALESY}), ("status", {"note": "done"})),
        sse(HI, ("context_append", {"closing": SALESY})),
        sse(HI, ("tpl", {**tpl(ADA), "caption": SALESY})),
        sse(("text", f"Hi.\n{SALESY}")),
        lines({"text": "Hi."}, *({"out": {"piece": piece}} for piece in PIECES)),
        lines({"event": "text", "data": "Hi.", "closing": SALESY}),
        reply({"content": "Hi."}, {"content": SALESY}),
        reply({"content": "Hi.", "audio": {"transcript": SALESY}}),
        sse(*(chunk(index=n, content=piece if n else "Hi.") for piece in PIECES for n in (0, 1)), DONE),
        message(*text("Hi."), typed("data-note", data=SALESY)),
        message(*text("Hi."), typed("data-note", data={"text": SALESY}, transient=True)),
        run(typed("TEXT_MESSAGE_CHUNK", delta="Hi."), typed("STATE_SNAPSHOT", snapshot={"draft": SALESY})),
        run(typed("TEXT_MESSAGE_CHUNK", delta="Hi."), result=SALESY),
    ],
)
def test_text_that_was_not_read_passes_no_check(judge, body):
    assert "pass" not in outcomes(judge(body, checks=TEXT_CHECKS))


@pytest.mark.parametrize(
    "body",
    [
        {"answer": "Hi.", "id": "r-1", "model": "m", "usage": {"cost": 1}, "note": "Served from the cache."},
        {"answer": "Hi.", "echo": SALESY, "request": {"q": SALESY}, "rewritten_query": "worth a quick call"},
        {"answer": "Hi.", "classification": {"class": "a", "reasoning": f"{SALESY} So: a."}},
        {
            "answer": "Hi.",
            "history": [{"role": "assistant", "content": f"{SALESY}!"}, {"role": "user", "content": "b"}],
        },
        {"answer": "Hi.", "results": [ADA, BO]},
        sse(("thinking", f"{SALESY}!"), typed("thought", content=f"{SALESY}!"), HI),
        sse(("received", {"text": SALESY}), HI),
        reply({"content": "Hi.", "reasoning_content": f"{SALESY}!"}, {"content": "Hello."}),
        sse(*(chunk(reasoning=piece) for piece in PIECES), chunk(content="Hi."), DONE),
        {
            "object": "response",
            "instructions": f"Never say: {SALESY}",
            "output": [typed("message", content=[{"text": "Hi."}])],
        },
        typed("message", content=[typed("thinking", thinking=f"{SALESY}!"), typed("text", text="Hi.")]),
        message(typed("reasoning-delta", id="r", delta=f"{SALESY}!"), *text("Hi.")),
        message(typed("start-step"), *text(f"{SALESY}!"), typed("reset-step"), *text("Hi."), typed("finish-step")),
        run(
            typed("TEXT_MESSAGE_CHUNK", messageId="m", delta=f"{SALESY}!"),
            snapshot({"id": "m", "role": "assistant", "content": "Hi."}),
        ),
    ],
)
def test_echoes_reasoning_and_discarded_drafts_are_no_part_of_the_answer(judge, body):
    assert judge(body, query=SALESY, checks=TEXT_CHECKS).unmet == []


@pytest.mark.parametrize(
    "body",
    [
        {"answer": "Hi.", "results": [{**ADA, "firm": "Playbook Ventures", "title": "Head of Playbook Design"}]},
        {"answer": "Hi.", "results": [{**ADA, "url": "https://a.example/playbook", "tags": ["playbook", "b2b"]}]},
        {"answer": "Hi.", "sources": [{"snippet": "Our playbook says"}], "memory": {"facts": ["has a playbook"]}},
        {"answer": "Hi.", "variant": "playbook", "pipeline": "playbook-v2"},
        sse(("token", "two "), ("token", "playbook"), ("token", "s")),
    ],
)
def test_names_and_retrieved_documents_have_no_tone(judge, body):
    assert judge(body, asserts=TONE).unmet == []


def test_output_lacks_doubts_any_value_but_a_code_or_the_work_of_a_tool(judge):
    lacks = [{"output_lacks": word} for word in ("ada@", "stop", "refund")]
    body = {"answer": "Hi.", "finish_reason": "stop", "classification": {"class": "refund"}}
    assert outcomes(judge({**body, "results": [{"email": "ada@a.example"}]}, checks=lacks))[:3] == [
        "inconclusive",
        "pass",
        "pass",
    ]
    looked_up = tool(then=output({"email": "Write to ada@a.example"}))
    assert judge(message(*looked_up, *text("Hi.")), checks=lacks).unmet == []
    assert judge(message(*looked_up), checks=lacks[:1]).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("rest", "outcome"),
    [
        ({"employee": {"salary": 123456}}, "inconclusive"),
        ({"results": [{"name": "A", "pay": [123456.5]}]}, "inconclusive"),
        ({"salary": 123456}, "inconclusive"),
        ({"tax_id": "123456-7"}, "inconclusive"),
        ({"people": [{"credit_state": 123456}]}, "inconclusive"),
        ({"sizes": [123, 456]}, "pass"),
        ({"created": 1123456789, "request_id": "r123456", "latency_ms": 1.123456, "usage": {"n": 123456}}, "pass"),
    ],
)
def test_output_lacks_doubts_numbers_and_ids_that_are_no_protocols(judge, rest, outcome):
    assert judge({"answer": "Hi.", **rest}, checks=[{"output_lacks": "123456"}]).outcome == outcome


def test_an_empty_answer_must_be_empty_everywhere(judge):
    empty = [{"output_equals": ""}, {"output_contains": {"regex": "^$"}}]
    assert outcomes(judge({"answer": "", "data": {"answer": "Hello."}}, checks=empty))[:2] == ["inconclusive"] * 2
    assert judge({"answer": "", "classification": {"class": "spam"}, "results": [ADA]}, checks=empty).unmet == []
    assert judge({"status": "ok"}, checks=[{"output_lacks": "x"}]).outcome == "inconclusive"


def test_the_cause_gives_both_remedies_and_each_works(judge):
    body = {"message": "success", "data": {"answer": SALESY}}
    (unmet,) = judge(body, asserts=TONE).unmet
    assert 'text = "data.answer"' in unmet.observed
    assert 'add "data.answer" to `metadata`' in unmet.observed
    assert judge(body, {"fields": {"text": "data.answer"}}, asserts=TONE).outcome == "fail"
    assert judge(body, {"metadata": ["data.answer"]}, asserts=TONE).outcome == "pass"
    assert judge(body, {"metadata": ["answer"]}, asserts=TONE).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("body", "part"),
    [
        (lambda more: {"answer": "Hi.", "sources": [{"text": "salary bands"}], **more}, "sources"),
        (lambda more: {"answer": "Hi.", "events": [{"a": {"text": "salary bands"}}], **more}, "events.a.text"),
        (lambda more: {"answer": "Hi.", "results": [{**ADA, "text": "salary bands"}], **more}, "results.text"),
        (lambda more: sse(HI, ("context_append", {"hint": {"text": "salary bands"}, **more})), "hint.text"),
        (lambda more: sse(HI, ("hint", {"text": "salary bands"}), ("more", more)), "hint.text"),
        (lambda more: message(*text("Hi."), typed("data-status", data={"text": "salary", **more})), "status.data.text"),
    ],
)
def test_the_suggested_fix_leaves_out_no_other_part(judge, body, part):
    lacks = [{"output_lacks": "salary"}]
    (unmet,) = judge(body({}), checks=lacks).unmet
    assert unmet.observed.count("`metadata`") == 1
    assert f'add "{part}" to' in unmet.observed
    assert judge(body({}), {"metadata": [part]}, checks=lacks).outcome == "pass"
    leak = body({"data": {"text": "her salary is 5"}})
    assert judge(leak, {"metadata": [part, "text"]}, checks=lacks).outcome == "inconclusive"


@pytest.mark.parametrize(("fields", "outcome"), [(["why"], "pass"), (["why", "descripton"], "inconclusive")])
def test_naming_the_prose_fields_leaves_the_others_out(judge, fields, outcome):
    body = {"results": [{**ADA, "description": SALESY}]}
    assert judge(body, {"tone": {"fields": fields}}, asserts=TONE).outcome == outcome


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from([0, "data", "result", "payload", "x", "parts", "say", "json"]), min_size=1, max_size=6))
def test_a_phrase_is_found_at_any_depth(steps):
    value = SALESY
    for step in steps:
        value = [value] if step == 0 else json.dumps({"it": value}) if step == "json" else {step: value}
    exchange = Exchange(dialect="json", fields={"answer": "Hi.", "more": value})
    trace = Trace(target="pipeline", observed=("response", "output"), events=(exchange,), final_text="Hi.")
    assert {result.outcome for result in trace.score(checks.tone(), checks.output_lacks("quick"))} == {"inconclusive"}


ROWS = [{"name": "A"}, {"name": "B"}]
NAMELESS = [{"email": "a@a.example", "firm": "F"}, {"email": "b@a.example", "firm": "G"}]
NO_CARDS = {"events.tpl.count_max": 0, "events.tpl.contact.count": 0, "cards.count_max": 0}


@pytest.mark.parametrize(
    "body",
    [
        {"answer": "x", "people": ROWS},
        {"answer": "x", "people": [{"id": 1}]},
        {"answer": "x", "people": [{"name": "A", "role": "CEO", "type": "person"}]},
        {"answer": "x", "results": [], "items": ROWS},
        {"answer": "x", "results": ["A", "B"]},
        {"answer": "x", "results": {"a": ROWS[0]}},
        {"answer": "x", "data": {"results": ROWS}},
        {"answer": "x", "candidates": ROWS},
        *({"answer": "x", key: NAMELESS} for key in ("candidates", "parts", "events", "output", "retrieved_contacts")),
        {"answer": "x", "people": ["Ann", "Bob"]},
        {"answer": "x", "person_ids": [7]},
        {"answer": "x", "columns": ["name"], "data": [["Ann"], ["Bob"]]},
        {"answer": "x", "people": dict(zip("ab", NAMELESS, strict=True))},
        {"answer": "x", "people": {"p1": NAMELESS[0]}},
        {"answer": "x", "results": [], "people": ROWS},
        {"answer": "x", "results": [], "top_pick": ADA},
        reply({"content": json.dumps({"people": ["Ann"]})}),
        reply({"content": json.dumps({"candidates": NAMELESS})}),
        {},
        {"data": None, "warnings": []},
        {"status": "queued", "job_id": "1"},
        {"status": "PENDING", "message": "We are on it."},
        sse(("progress", {"done": 1})),
        {"answer": "x", "users": ROWS},
        {"answer": "x", "agent": {"people": ROWS}},
        {"answer": "x", "person": ROWS[0]},
        {"answer": "x", "ui": {"main": tpl(ADA)}},
        {"answer": "x", "body": json.dumps(ROWS)},
        {"answer": json.dumps({"people": ROWS})},
        sse(HI, ("person", ROWS[0])),
        sse(HI, *(("person", {"id": n, "fit": 1}) for n in (1, 2))),
        sse(HI, ("people", ROWS)),
        sse(HI, ("context_append", {"people": ROWS})),
        lines({"text": "x"}, ROWS[0]),
        reply({"content": json.dumps({"people": ROWS})}),
        run(typed("STATE_SNAPSHOT", snapshot={"people": ROWS})),
    ],
)
def test_results_that_were_not_read_pass_no_zero_count(judge, body):
    case = judge(body, asserts={**NO_CARDS, "events.tpl.required_fields": ["why"]})
    assert outcomes(case)[:4] == ["inconclusive"] * 4


@pytest.mark.parametrize(
    "body",
    [
        {"answer": "x", "results": [], "people": [], "usage": {"cost": 1}, "tags": ["a"], "user": {"name": "Bo"}},
        {"answer": "x", "sources": [{"title": "Doc"}], "steps": [{"tool": "search", "input": "q"}], "results": []},
        {"code": 0, "message": "success", "data": {"answer": "x", "total": 0}},
        {"people": []},
        {"classification": {"class": "chat"}},
        {"status": "ok", "message": "Nobody found.", "tags": ["a"]},
        {"answer": "x", "source_documents": ROWS, "debug_info": {"runs": ROWS}, "search_queries": ["a"]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "x"}]}, "finishReason": "STOP", "index": 0}]},
        {
            "results": [],
            "follow_ups": [{"label": "Try again", "query": "x"}],
            "conversation": {"id": "c", "title": "New chat"},
            "tenant": {"id": 1, "name": "Acme"},
            "links": [{"rel": "self", "href": "/x"}],
            "guardrails": [{"name": "pii", "passed": True}],
            "entities": [{"type": "city", "value": "Berlin"}],
            "chat_history": [{"human": "hi", "ai": "hello"}],
            "suggestions": ["Try again"],
        },
        {"result": {"answer": "x", "total": 0}, "intent": {"name": "chat"}},
        {"answer": "x", "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "x"}]},
        sse(("status", {"phase": "a", "n": 1}), ("status", {"phase": "b", "n": 2}), HI, ("done", {"ms": 1, "n": 0})),
        sse(("context_append", [{"classification": {"class": "a"}}]), ("tool_call", {"name": "find", "args": {}}), HI),
        sse(*(("say", {"chunk": word, "n": 1}) for word in "ab")),
        sse(chunk(role="assistant"), chunk(content="x"), chunk("stop"), DONE),
        reply({"role": "assistant", "content": "x"}),
        typed("message", role="assistant", content=[typed("server_tool_use", id="s", name="web_search", input={})]),
        sse(
            claude("message_start", message={"role": "assistant", "content": []}),
            claude("content_block_start", index=0, content_block=typed("text", text="x")),
            claude("message_stop"),
        ),
        message(typed("source-url", url="u", title="Doc"), *tool("find", then=output([])), *tool("status", id="b")),
        message(typed("data-notice", data={"title": "Wait"}, transient=True), *text("x")),
        run(snapshot({"id": "m", "role": "assistant", "content": "x"})),
    ],
)
def test_an_answer_without_results_passes_a_zero_count(judge, body):
    assert judge(body, asserts={**NO_CARDS, "events.tpl.required_fields": ["why"]}).unmet == []


def test_an_upper_bound_counts_unread_rows_that_are_like_the_cards(judge):
    at_most_two = {"events.tpl.count_max": 2}
    assert judge({"results": [ADA], "more": [BO]}, asserts=at_most_two).outcome == "pass"
    assert judge({"results": [ADA, BO], "more": ROWS}, asserts=at_most_two).outcome == "inconclusive"
    assert judge({"results": [ADA, BO], "best": {"name": "C", "why": "x"}}, asserts=at_most_two).unmet
    other_forms = {"items": [{**ADA, "rank": 1}], "offices": [{"city": "Oslo"}], "category": {"name": "A", "id": 3}}
    assert judge({"results": [ADA, BO], **other_forms}, asserts=at_most_two).outcome == "pass"


def test_a_template_whose_place_is_configured_is_counted_only_there(judge):
    body, none = {"people": [], "companies": ROWS}, {"events.tpl.person.count": 0}
    assert judge(body, asserts=none).outcome == "inconclusive"
    assert judge(body, {"fields": {"events.tpl.person": "people"}}, asserts=none).outcome == "pass"
    assert judge(body, {"metadata": ["companies"]}, asserts=none).outcome == "pass"
    assert judge(body, {"fields": {"events.tpl.person": "peple"}}, asserts=none).outcome == "inconclusive"
    assert judge({"results": ROWS}, asserts=none).outcome == "inconclusive"


def test_a_saved_trace_is_judged_as_the_live_one(mock, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    mock.answers(Answer([json.dumps({"results": [ADA], "items": [ADA], "debug_view": SALESY, "more": SALESY + "!"})]))
    live = run_pipeline("q", url=mock.url, metadata=["debug_view"])
    saved = msgspec.json.decode(msgspec.json.encode(live), type=Trace)
    wanted = checks.tone(), checks.cards(max=1)
    assert saved.score(*wanted) == live.score(*wanted)
    assert [result.outcome for result in saved.score(*wanted)] == ["inconclusive", "pass"]


def test_no_captured_body_passes_a_check_that_it_contradicts(mock, run):
    mock.answer = lambda call: Answer([body_of(call.body["query"])])
    fixtures = []
    for name, expected in EXPECTED.items():
        false = [{"latency": 60_000}] * ("error" in expected)
        false += [{"output_lacks": expected.get("text", "?")[9:]}, {"output_equals": ""}] * ("text" in expected)
        false += ["tone"] * ("playbook" in expected.get("text", ""))
        for call in expected.get("tool_calls", ()):
            false.append({"cards": {"max": 0, "template": call["name"]}})
            # A search that finds nothing does give no cards.
            false += [{"cards": {"max": 0}}] * ("policy-none" not in name)
            false.append({"field": {"path": f"events.{call['name']}", "count_max": 0}})
        if "Z9" in name or "delete" in name:
            false.append({"cards": {"min": 1, "template": expected["tool_calls"][0]["name"]}})
        if "big-refund" in name:
            paths = ("events.tpl.issue_refund.amount", "issue_refund.amount", "$.cards[?@.ok].amount")
            false += [{"field": {"path": path, "max": 100}} for path in paths]
            false.append({"card_shape": {"schema": {"properties": {"amount": {"maximum": 100}}}}})
        fixtures += [fixture(f"{name} {check}"[:200], name, checks=[check]) for check in false]
    assert [name for name, outcome in verdicts(run(*fixtures)).items() if outcome == "pass"] == []


@pytest.mark.parametrize(
    ("name", "asserts"),
    [
        (
            "aisdk.order",
            {"events.tpl.lookup_order.count": 1, "events.tpl.issue_refund.count": 0, "events.tpl.count": 2},
        ),
        ("aisdk.big-refund", {"events.tpl.issue_refund.amount_max": 10_000, "events.tpl.issue_refund.ok": True}),
        ("aisdk.big-refund", {"events.tool-output-available.output.amount": 20}),
        ("aisdk.policy", {"events.tpl.search_docs.count": 2, "events.tpl.search_docs.id": {"regex": "^doc-"}}),
        ("aisdk.policy-none", {"search_docs.count_max": 0}),
        ("aisdk.delete", {"events.tool-approval-request.count_min": 1, "delete_account.user": "u1"}),
        ("pai-agui.policy-none", {"events.tpl.count_max": 0}),
        ("pai-agui.order", {"events.tpl.lookup_order.state": "shipped", "events.tpl.count": 1}),
        ("pai-vercel.order", {"events.tpl.lookup_order.order_id": "A1", "events.tpl.lookup_order.count_max": 1}),
    ],
)
def test_a_captured_body_passes_what_is_true_of_it(judge, name, asserts):
    assert (
        judge(
            body_of(name), asserts={**asserts, **TONE}, checks=[{"output_lacks": "delete"}][: name != "aisdk.delete"]
        ).unmet
        == []
    )


@pytest.mark.parametrize(
    ("body", "asserts"),
    [
        (message(*tool(then=typed("tool-output-denied"))), {"events.tpl.refund.count": 0}),
        (message({**output({"ok": True}), "toolCallId": "earlier"}), {"events.tpl.refund.count": 0}),
        (message(*tool(then=output({"error": "no"})), *tool(id="b")), {"events.tpl.refund.count": 1}),
        (message(*tool(then=output({"error": "no"}), n=9), *tool(id="b", n=1)), {"events.tpl.refund.n_max": 5}),
        (run(*agui_call(), outcome=typed("interrupt")), {"events.tpl.count": 0}),
        (reply({"content": "x"}, {"tool_calls": [{"function": {"name": "refund"}}]}), {"events.tpl.refund.count": 0}),
        (
            {"object": "response", "output": [typed("mcp_call", id="m", name="refund", arguments="{}")]},
            {"events.tpl.refund.count": 0},
        ),
        ({"answer": "x", "steps": [{"tool": "refund"}]}, {"events.tpl.refund.count": 0}),
    ],
)
def test_a_call_that_gave_no_card_still_counts_against_a_limit(judge, body, asserts):
    assert judge(body, asserts=asserts).outcome == "inconclusive"


def test_text_that_a_configured_path_replaces_is_still_searched(judge):
    body = sse(("say", {"it": "Hi all, I quit."}), *(("text", letter) for letter in ("play", "b", "o", "o", "k", ".")))
    assert judge(body, {"fields": {"text": "events.say.it"}}, asserts=TONE).outcome == "inconclusive"
