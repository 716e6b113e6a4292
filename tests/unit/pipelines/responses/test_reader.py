"""Reading a response in each dialect."""

import codecs
import itertools
import json
import re

import msgspec
import pytest

from dryrig.pipelines.responses import reader
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.reader import DIALECT_NAMES, read_answer
from support import DATA
from support.responses import (
    ADA,
    BO,
    BODIES,
    CALLS,
    CRAYON,
    DONE,
    JSON_BODIES,
    ROUTE,
    STREAMS,
    call,
    card,
    chunk,
    claude,
    content_of,
    lines,
    message,
    read,
    run,
    sse,
    tpl,
    typed,
    wrapped,
)


@pytest.mark.parametrize("name", BODIES)
def test_each_dialect_gives_the_same_answer_whatever_its_label(name):
    labels = [None, "text/event-stream", "application/json; charset=utf-8", "application/x-ndjson", "text/html"]
    for label, mark, line_end in itertools.product(labels, [b"", codecs.BOM_UTF8, b"\n: wait\n\n"], ["\n", "\r\n"]):
        body = mark + BODIES[name].replace("\n", line_end).encode()
        answer = read(body, label)
        assert (answer.dialect, answer.error, answer.text) == (name.split()[0], None, "Two found.")
        assert answer.cards == [card("contact", ADA), card("contact", BO)]
        assert answer.fields["classification"].items() >= ROUTE.items()
    assert content_of(read_answer([(5.0, bytes([byte])) for byte in body], headers={})) == content_of(answer)
    assert content_of(read(body, dialect=answer.dialect)) == content_of(answer)


def test_the_crayon_sample_reads_as_the_real_client_reads_it():
    expected = json.loads((DATA / "crayon-sample.expected.json").read_bytes())
    answer = read((DATA / "crayon-sample.sse").read_bytes())
    parts = expected["message"]
    assert (answer.error, answer.notes) == (None, [])
    assert answer.text == "".join(part["text"] for part in parts if part["type"] == "text")
    assert answer.cards == [card(part["name"], part["templateProps"]) for part in parts if part["type"] == "template"]
    assert answer.fields["classification"] == expected["context"][0]["classification"]
    assert answer.fields["message_update"]["id"] == expected["id"]


@pytest.mark.parametrize("name", sorted(STREAMS.keys() - {"crayon"}))
def test_a_stream_with_an_end_marker_is_an_error_wherever_it_is_cut(name):
    body = sse(*STREAMS[name])
    assert [cut for cut in range(len(body)) if read(body[:cut]).error is None] == []


@pytest.mark.parametrize("name", JSON_BODIES)
def test_a_json_body_is_an_error_wherever_it_is_cut(name):
    assert [cut for cut in range(len(BODIES[name])) if read(BODIES[name][:cut]).error is None] == []


def test_without_an_end_marker_only_a_cut_between_events_goes_unseen():
    body = sse(*CRAYON)
    assert all(read(body[:cut]).error or body[:cut].endswith("\n\n") for cut in range(len(body)))
    body = lines(*wrapped(CRAYON))
    assert all(read(body[:cut]).error or "\n" in body[cut - 1 : cut + 1] for cut in range(len(body)))


HI = chunk(content="Hi")
ERRORS = [
    ("", "empty", None),
    (" \r\n", "empty", None),
    (": ping\n\n" + sse(("ping", "1"), DONE), "before its first event", None),
    ("<!DOCTYPE html>\n<title>Sign in</title>\ndata: x\n\n", "HTML", None),
    ("Service Unavailable", "not JSON", None),
    ("upstream: timed out\n", "not JSON", None),
    ("null", "not JSON", None),
    (b"\x1f\x8b\x08\x00\xff", "not JSON", None),
    ('{"a": NaN}', "invalid JSON", None),
    (b'{"a": "\xff"}', "invalid JSON", None),
    ('{"a": "\\ud800 and more"}', "invalid JSON", None),
    ('{"a": 1e999}', "out of range", None),
    ('{"a": ' + "9" * 400 + "}", "out of range", None),
    ("[" * 150 + "]" * 150, "deeper", None),
    ("[" * 100_000, "deeper", None),
    (sse(("note", "[" * 100_000)), "deeper", None),
    (sse(("classification", '{"confidence": NaN}')), "invalid JSON", None),
    ({"error": "no rows"}, "no rows", None),
    ({"error": {"code": 402, "message": "no credit"}}, "no credit", 402),
    ({"error": {"type": "invalid_request_error", "code": "invalid_api_key"}}, "invalid_api_key", 401),
    ({"errors": [{"message": "bad query"}]}, "bad query", None),
    ({"success": False, "message": "nope"}, "nope", None),
    ({"code": "ERROR_CODE_TOO_MANY_REQUESTS", "message": "slow down"}, "slow down", 429),
    (typed("error", message="boom"), "boom", None),
    ({"error": "boom", "events": wrapped(CRAYON)}, "boom", None),
    ({"events": wrapped([*CRAYON, ("error", "boom")])}, "boom", None),
    ({"events": [{"event": "error"}]}, "no details", None),
    ({"events": [*wrapped(CRAYON), 7]}, "events[4]", None),
    ({"events": [{"event": "text", "data": 7}]}, "event 1", None),
    ({"object": "chat.completion", "choices": []}, "no choices", None),
    (sse(*CRAYON, ("error", "boom"), ("text", "carrying on")), "boom", None),
    (sse(*CRAYON, ("error", '{"cut')), "cut", None),
    (sse(*CRAYON) + "event: error\n\n", "no details", None),
    (sse(*CRAYON) + '{"error": "boom"}\n\n', "boom", None),
    (sse(*CRAYON) + "Traceback (most recent call last):\n", "Traceback", None),
    (sse(*CRAYON, {"event": "error", "data": {"status": 503}}), "503", 503),
    (sse(*CRAYON, ("done", {"error": "boom"})), "boom", None),
    (sse(*CRAYON, ("context_append", {"error": "boom"})), "boom", None),
    (sse(("tpl", "Ada")), "invalid JSON", None),
    (sse(("tpl", {"templateProps": ADA})), "needs a `name`", None),
    (sse(("tpl", tpl([ADA]))), "must be an object", None),
    (sse(("context_append", "hello")), "invalid JSON", None),
    (sse(("tpl", tpl(ADA)), ("text", "a"), ("tpl_props_chunk", "b")), "does not follow a template", None),
    (lines({"text": "a"}, {"error": "boom"}), "boom", None),
    (lines({"text": "a"}, 7), "line 2", None),
    (lines({"model": "m", "response": "a", "done": False}), "cut", None),
    (lines(HI), "cut", None),
    (sse(HI, {**chunk("error"), "error": {"code": 429, "message": "busy"}}, DONE), "busy", 429),
    (sse(HI, chunk("error"), DONE), "reason error", None),
    (sse(HI, "oops", chunk("stop"), DONE), "oops", None),
    (sse(HI, chunk("stop"), DONE, HI), "cut", None),
    (sse(HI, chunk(index=1, content="Ho"), chunk("stop")), "cut", None),
    (sse(HI, chunk("stop")) + 'data: {"usa', "cut", None),
    (sse(call(0, "a", name="contact", arguments='{"name": "A'), chunk("length"), DONE), "invalid JSON", None),
    (sse(*STREAMS["anthropic"][:4], claude("error", error=typed("overloaded_error", message="full"))), "full", 529),
    (sse(*STREAMS["anthropic"][:4], *STREAMS["anthropic"]), "cut", None),
    (sse(claude("response.failed", response={"error": {"code": "server_error", "message": "down"}})), "down", 500),
    (message(typed("text-delta", id="t", delta="Hi"), typed("error", errorText="boom")), "boom", None),
    (message(typed("text-delta", id="t", delta="Hi"), typed("abort")), "abort", None),
    (sse(*STREAMS["vercel"][:4], DONE), "inside a step", None),
    (sse(*STREAMS["vercel"][:4], typed("finish-step"), typed("finish", finishReason="other"), DONE), "cut", None),
    (message(typed("tool-input-start", toolCallId="a", toolName="contact")), "inside a tool call", None),
    (sse(typed("RUN_STARTED"), typed("RUN_ERROR", message="boom", code="429")), "boom", 429),
    (run(outcome=typed("cancelled")), "cancelled", None),
    (run(typed("TOOL_CALL_START", toolCallId="a", toolCallName="contact")), "inside a tool call", None),
    (run(typed("CUSTOM", name="error", value="boom")), "boom", None),
    (run(typed("STATE_DELTA", delta=[{"op": "replace", "path": "/a", "value": 1}])), 'does not apply at "/a"', None),
]


@pytest.mark.parametrize(("body", "words", "status"), ERRORS, ids=[row[1] for row in ERRORS])
def test_errors(body, words, status):
    answer = read(body)
    assert words in (answer.error or "")
    assert answer.error_status == status


USAGE = {**chunk(role="assistant", content=""), "usage": {"cost": 0.01}}


@pytest.mark.parametrize(
    ("body", "note"),
    [
        (sse(HI, DONE), "without a finish_reason"),
        (sse(HI, chunk("stop"), ("ping", "x"), "", DONE) + ": bye\n", None),
        (sse(HI, chunk("stop"), USAGE), "without [DONE]"),
        (sse(HI, chunk("stop")) + "data: [DONE]", "blank line"),
        (sse(HI, chunk("length"), DONE), "length"),
        (sse(HI, chunk("stop", index=1, content="Ho"), chunk("stop"), DONE), "first of several"),
        (sse(typed("text-delta", id="t", delta="Hi"), DONE), None),
        (sse(typed("text-delta", id="t", delta="Hi"), typed("finish"), typed("data-x", data=1)), "without [DONE]"),
        (run(typed("TEXT_MESSAGE_CHUNK", delta="Hi"), outcome=typed("interrupt")), "wait for a person"),
        (sse(typed("start"), typed("token", content="Hi"), typed("end")), None),
        (sse("H", "i", DONE), None),
        (sse(typed("STEP_ONE"), typed("source-list"), typed("token", content="Hi")), None),
        ({"event": "text", "data": "Hi", "id": 1}, None),
        ({"text": "Hi", "events": [{"event": "message", "data": {"text": "Hi"}}]}, None),
        (sse(("text", "Hi"), ("clarify", {"choices": ["a", "b"], "error": None})), None),
        (sse(("text", "Hi\nthere")), "would ignore 1 line"),
        (lines(*({"model": "m", "message": {"content": c}, "done": c == "i"} for c in "Hi")).strip(), None),
        ({"text": "Hi", "error": "", "errors": [], "events": [{"event": "Web Summit"}], "id": "9" * 400}, None),
    ],
)
def test_a_complete_answer_is_not_called_cut(body, note):
    answer = read(body)
    assert (answer.error, answer.text) == (None, "Hi")
    assert [note in found for found in answer.notes] == [True] if note else answer.notes == []


def test_an_answer_with_no_results_is_left_to_the_checks():
    answer = read({"classification": ROUTE, "events": []})
    assert (answer.dialect, answer.error, answer.cards) == ("events", None, [])


def test_text_that_looks_like_json_stays_text():
    assert read(sse(("text", "42"), ("text", '{"a'), ("text", DONE))).text == '42{"a[DONE]'
    assert read(sse("1.50", "null", "[1]", "{")).text == "1.50null[1]{"


def test_words_on_both_sides_of_a_card_do_not_run_together():
    assert read(sse(("text", "See"), ("tpl", tpl(ADA)), ("text", "syn"), ("text", "ergy"))).text == "See\nsynergy"


def test_interleaved_messages_are_put_together():
    deltas = [typed("text-delta", id=id, delta=delta) for id, delta in zip("abab", ["o", "t", "ne", "wo"], strict=True)]
    assert read(message(*deltas)).text == "one\ntwo"


def test_a_repeated_field_is_replaced_unless_it_only_adds():
    answer = read(
        sse(
            ("classification", ROUTE),
            ("classification", {"class": "find_talent"}),
            ("context_append", [{"memory": {"context_used": True}}, "x", {"memory": {"facts": 2}}]),
            ("stage", "searching"),
        )
    )
    assert answer.fields["classification"] == {"class": "find_talent"}
    assert answer.fields["memory"] == {"context_used": True, "facts": 2}
    assert answer.fields["stage"] == "searching"
    assert answer.events[2].data[0] == {"memory": {"context_used": True}}


def test_the_keys_of_a_body_win_over_its_events():
    body = {"classification": ROUTE, "text": "Bye", "events": wrapped([("classification", {"class": "x"}), *CRAYON])}
    answer = read(body)
    assert (answer.fields["classification"], answer.text) == (ROUTE, "Two found.\nBye")


def test_usage():
    assert read(sse(HI, chunk("stop"), USAGE, {**chunk(), "usage": None}, DONE)).fields["usage"] == {"cost": 0.01}
    assert read(sse(*STREAMS["anthropic"])).fields["usage"] == {"input_tokens": 7, "output_tokens": 9}
    assert read(sse(("error", "boom"), ("usage", {"cost": 0.02}))).fields["usage"] == {"cost": 0.02}


def test_a_model_that_answers_in_json():
    assert read(sse(chunk(content=json.dumps(ROUTE)), DONE)).fields["json"] == ROUTE


def test_metadata_and_transient_parts_are_fields_and_not_cards():
    body = message(
        typed("data-classification", data=ROUTE),
        typed("data-route", data=ROUTE),
        typed("data-contact", data=ADA, transient=True),
        typed("message-metadata", messageMetadata={"memory": {"context_used": True}}),
    )
    answer = read(body, metadata=["route"])
    assert (answer.cards, answer.first_content_ms) == ([], None)
    assert answer.fields == {"classification": ROUTE, "route": ROUTE, "contact": ADA, "memory": {"context_used": True}}


@pytest.mark.parametrize(
    ("result", "props"),
    [
        (typed("tool-output-available", output=[ADA, BO]), [ADA, BO]),
        (typed("tool-output-available", output=[]), []),
        (typed("tool-output-available", output=ADA), [{"q": 1, **ADA}]),
        (typed("tool-output-available", output="shown"), [{"q": 1, "output": "shown"}]),
        (typed("tool-output-error", errorText="boom"), []),
        (typed("tool-output-denied"), []),
    ],
)
def test_a_tool_call_and_its_output_count_once(result, props):
    asked = typed("tool-input-available", toolCallId="a", toolName="find", input={"q": 1})
    assert read(message(asked, {**result, "toolCallId": "a"})).cards == [card("find", each) for each in props]


def test_calls_that_share_an_index_are_told_apart_by_id():
    body = sse(*(call(0, each["id"], **each["function"]) for each in CALLS), DONE)
    assert read(body).cards == [card("contact", ADA), card("contact", BO)]


def test_ag_ui_state_and_activities():
    patch = [
        {"op": "replace", "path": "/classification/class", "value": "find_talent"},
        {"op": "add", "path": "/rows/-", "value": 3},
        {"op": "add", "path": "/rows/0", "value": 0},
        {"op": "remove", "path": "/rows/1"},
        {"op": "copy", "from": "/rows", "path": "/a~1b"},
        {"op": "move", "from": "/rows/0", "path": "/first"},
        {"op": "test", "path": "/first", "value": 0},
    ]
    answer = read(
        run(
            typed("STATE_SNAPSHOT", snapshot={"classification": ROUTE, "rows": [1, 2]}),
            typed("STATE_DELTA", delta=patch),
            typed("ACTIVITY_SNAPSHOT", messageId="a", activityType="contact", content={"name": "Ada"}),
            typed("ACTIVITY_DELTA", messageId="a", patch=[{"op": "add", "path": "/why", "value": ADA["why"]}]),
        )
    )
    state = {"classification": {**ROUTE, "class": "find_talent"}, "rows": [2, 3], "a/b": [0, 2, 3], "first": 0}
    assert answer.fields == {**state, "state": state, "contact": ADA}
    assert answer.cards == [card("contact", ADA)]
    assert answer.events[1].data["snapshot"]["classification"] == ROUTE


@pytest.mark.parametrize(("kind", "key"), [("STATE_DELTA", "delta"), ("ACTIVITY_DELTA", "patch")])
def test_patches_cannot_nest_past_the_limit(kind, key):
    deepen = [
        {"op": "add", "path": "/b", "value": {}},
        {"op": "move", "from": "/a", "path": "/b/a"},
        {"op": "move", "from": "/b", "path": "/a"},
    ]
    start = typed("ACTIVITY_SNAPSHOT", messageId="a", activityType="x", content={})
    answer = read(
        run(start, typed(kind, messageId="a", **{key: [{"op": "add", "path": "/a", "value": 1}, *deepen * 2000]}))
    )
    assert "deeper" in answer.error
    assert msgspec.json.encode(content_of(answer))


def test_rows_of_a_plain_body_are_cards():
    assert read({"results": [ADA, BO], "items": [ADA]}).cards == [card("results", ADA), card("results", BO)]
    assert read({"cards": [{"template": "contact", "props": ADA}]}).cards == [card("contact", ADA)]
    assert read({"events": [], "results": [ADA]}).cards == [card("results", ADA)]
    assert read([ADA]).cards == [card("items", ADA)]
    assert read({"sources": [ADA]}).cards == []


@pytest.mark.parametrize("name", STREAMS)
def test_first_content_is_the_first_text(name):
    parts = [": wait\n\n", sse(("classification", ROUTE)), *map(sse, STREAMS[name])]
    answer = read_answer([(float(ms), part.encode()) for ms, part in enumerate(parts)], headers={})
    assert answer.first_content_ms == next(ms for ms, part in enumerate(parts) if "Two" in part)
    assert [event.at_ms for event in answer.events] == list(range(1, len(parts)))


def test_an_override_beats_detection():
    mixed = sse(*CRAYON, typed("data-source", data={}))
    assert "cut" in read(mixed).error
    assert read(mixed, dialect="crayon").error is None
    assert read(sse(("classification", ROUTE)), dialect="crayon").error is None
    assert read(sse(("classification", ROUTE)), dialect="anthropic").error
    assert read(JSON_BODIES["events"], dialect="json").cards == []
    assert read({"events": 3}, dialect="events").error


@pytest.mark.parametrize("dialect", sorted(set(DIALECT_NAMES) - {"sse", "openai", "openrouter"}))
def test_a_wrong_override_is_an_error(dialect):
    assert read(sse(*STREAMS["openai"], DONE), dialect=dialect).error


def test_a_registered_dialect_is_detected_and_needs_its_end_marker(monkeypatch):
    class Morse(Dialect):
        name, end_marker, own_events = "morse", "over", re.compile("dash|over")

        def read(self, name, data):
            self.answer.add_text(data.get("sign", ""))
            self.ended = name == "over"
            return True

    monkeypatch.setattr(reader, "DIALECTS", (*reader.DIALECTS, Morse))
    answer = read(sse(typed("dash", sign="-"), typed("over")))
    assert (answer.dialect, answer.text, answer.error) == ("morse", "-", None)
    assert read(sse(typed("dash", sign="-"))).error == "the stream was cut: it ends without over"


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "replace", "path": "/rows/-1", "value": 0},
        {"op": "remove", "path": "/rows/01"},
        {"op": "add", "path": "/rows/3", "value": 0},
        {"op": "add", "path": "rows", "value": 0},
        {"op": "add", "path": "/new"},
        {"op": "remove", "path": "/#rows"},
        {"op": "replace", "path": "/~0rows", "value": 0},
        {"op": "copy", "from": "/rows/#1", "path": "/new"},
        {"op": "addne", "path": "/new", "value": 0},
        {"op": "copy", "from": "/none", "path": "/new"},
        {"op": "test", "path": "/rows/0", "value": 2},
    ],
    ids=str,
)
def test_a_patch_that_a_client_would_reject_is_an_error(operation):
    body = run(typed("STATE_SNAPSHOT", snapshot={"rows": [1, 2]}), typed("STATE_DELTA", delta=[operation]))
    assert read(body).error.startswith('event 3 ("STATE_DELTA"): ')
