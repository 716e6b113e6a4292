"""Builders for pipeline responses, and the same answer in every dialect."""

import json

import msgspec

from dryrig.core.events import Card, StreamEvent
from dryrig.pipelines.responses.reader import read_answer
from support import DATA

ADA, BO = {"name": "Ada", "why": "Backs medtech."}, {"name": "Bo", "why": "Led two rounds."}
ROUTE = {"class": "find_investors", "confidence": 0.9}
DONE = "[DONE]"


class Content(msgspec.Struct):
    """The parts of an answer that are saved, with the types that they must have."""

    dialect: str
    text: str
    cards: list[Card]
    fields: dict
    events: list[StreamEvent]
    first_content_ms: float | None
    error: str | None
    error_status: int | None
    notes: list[str]


def content_of(answer):
    return Content(*(getattr(answer, name) for name in Content.__struct_fields__))


def read(body, content_type=None, **options):
    body = body if isinstance(body, str | bytes) else json.dumps(body)
    headers = {"content-type": content_type} if content_type else {}
    return read_answer([(5.0, body.encode() if isinstance(body, str) else body)], headers=headers, **options)


def card(template, props):
    return Card(template=template, props=props)


def sse(*events):
    """A tuple is a named event and anything else an unnamed one. A string is sent as it is."""
    named = [event if isinstance(event, tuple) else (None, event) for event in events]
    return "".join(
        (f"event: {name}\n" if name else "") + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
        for name, data in named
    )


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def typed(kind, **rest):
    return {"type": kind, **rest}


def claude(kind, **rest):
    return kind, typed(kind, **rest)


def chunk(finish=None, index=0, **delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def call(index=0, id=None, **function):
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


def tpl(props, name="contact"):
    return {"name": name, "templateProps": props}


def wrapped(events, encode=lambda data: data):
    return [{"event": name, "data": data if isinstance(data, str) else encode(data)} for name, data in events]


def run(*events, **end):
    return sse(typed("RUN_STARTED"), *events, typed("RUN_FINISHED", **end))


def message(*parts):
    return sse(typed("start"), *parts, typed("finish"), DONE)


# One answer in each dialect: the text "Two found." and the cards ADA and BO.
CRAYON = [("text", "Two"), ("text", " found."), ("tpl", tpl(ADA)), ("tpl", tpl(BO))]
STREAMS = {
    "crayon": CRAYON,
    "openai": [
        chunk(role="assistant", content=""),
        chunk(content="Two"),
        chunk(content=" found."),
        call(0, "a", name="contact", arguments=json.dumps(ADA)[:9]),
        call(1, "b", name="contact", arguments=json.dumps(BO)),
        call(0, arguments=json.dumps(ADA)[9:]),
        chunk("tool_calls"),
    ],
    "openai responses": [
        claude("response.created", response={"status": "in_progress"}),
        claude("response.output_text.delta", item_id="m", delta="Two found."),
        *(
            claude("response.output_item.done", item=typed("function_call", name="contact", arguments=json.dumps(row)))
            for row in (ADA, BO)
        ),
        claude("response.completed", response={"status": "completed", "error": None, "output": []}),
    ],
    "anthropic": [
        claude("message_start", message={"content": [], "usage": {"input_tokens": 7, "output_tokens": 1}}),
        claude("content_block_start", index=0, content_block=typed("text", text="")),
        claude("ping"),
        claude("content_block_delta", index=0, delta=typed("text_delta", text="Two found.")),
        claude("content_block_stop", index=0),
        claude("content_block_start", index=1, content_block=typed("tool_use", id="a", name="contact", input={})),
        claude("content_block_delta", index=1, delta=typed("input_json_delta", partial_json=json.dumps(ADA)[:9])),
        claude("content_block_delta", index=1, delta=typed("input_json_delta", partial_json=json.dumps(ADA)[9:])),
        claude("content_block_stop", index=1),
        claude("content_block_start", index=2, content_block=typed("tool_use", id="b", name="contact", input=BO)),
        claude("content_block_stop", index=2),
        claude("message_delta", delta={"stop_reason": "tool_use"}, usage={"input_tokens": None, "output_tokens": 9}),
        claude("message_stop"),
    ],
    "vercel": [
        typed("start"),
        typed("start-step"),
        typed("text-start", id="t"),
        typed("text-delta", id="t", delta="Two found."),
        typed("text-end", id="t"),
        typed("data-contact", id="1", data={"name": "loading"}),
        typed("tool-input-start", toolCallId="b", toolName="contact"),
        typed("tool-input-available", toolCallId="b", toolName="contact", input={"name": "Bo"}),
        typed("tool-output-available", toolCallId="b", output=BO),
        typed("data-contact", id="1", data=ADA),
        typed("finish-step"),
        typed("finish"),
    ],
    "ag-ui": [
        typed("RUN_STARTED", threadId="t", runId="r"),
        typed("TEXT_MESSAGE_START", messageId="m", role="assistant"),
        typed("TEXT_MESSAGE_CONTENT", messageId="m", delta="Two found."),
        typed("TEXT_MESSAGE_END", messageId="m"),
        typed("CUSTOM", name="contact", value=ADA),
        typed("TOOL_CALL_START", toolCallId="b", toolCallName="contact"),
        typed("TOOL_CALL_ARGS", toolCallId="b", delta=json.dumps(BO)),
        typed("TOOL_CALL_END", toolCallId="b"),
        typed("RUN_FINISHED", threadId="t", runId="r"),
    ],
}
ROUTED = [("classification", ROUTE), *CRAYON]
CALLS = [{"id": row["name"], "function": {"name": "contact", "arguments": json.dumps(row)}} for row in (ADA, BO)]
JSON_BODIES = {
    "events": {"classification": ROUTE, "events": wrapped(CRAYON)},
    "events as strings": {"events": wrapped(ROUTED, json.dumps)},
    "events alone": wrapped(ROUTED),
    "json": {"classification": ROUTE, "error": None, "answer": "Two found.", "ui": [tpl(ADA), tpl(BO)]},
    "openai reply": {"classification": ROUTE, "choices": [{"message": {"content": "Two found.", "tool_calls": CALLS}}]},
    "anthropic reply": typed(
        "message",
        classification=ROUTE,
        content=[typed("text", text="Two found."), *(typed("tool_use", name="contact", input=r) for r in (ADA, BO))],
    ),
}
BODIES = {
    **{name: ": hello\n\n" + sse(("classification", ROUTE), *events) for name, events in STREAMS.items()},
    **{name: json.dumps(body, indent=1) for name, body in JSON_BODIES.items()},
    "crayon from Xano": sse(*wrapped(ROUTED)),
    "crayon from Xano, encoded twice": sse(*(json.dumps(json.dumps(item)) for item in wrapped(ROUTED, json.dumps))),
    "ndjson": lines(*wrapped(ROUTED)),
    "ndjson of plain objects": lines(
        {"classification": ROUTE}, {"text": "Two"}, {"text": " found."}, tpl(ADA), tpl(BO)
    ),
    "ndjson with types": lines(
        typed("classification", **ROUTE),
        typed("text", text="Two found."),
        typed("tpl", data=tpl(ADA)),
        typed("template", **tpl(BO)),
    ),
    "ag-ui in lines": lines({"classification": ROUTE}, *STREAMS["ag-ui"]),
}


# Bodies recorded from the servers of real frameworks.
RECORDED = DATA / "streams"
# Model-labelled.
EXPECTED = json.loads((RECORDED / "expected.json").read_text())


def body_of(name):
    return (RECORDED / f"{name}.raw").read_text()


def text(words, id="t"):
    return typed("text-start", id=id), typed("text-delta", id=id, delta=words), typed("text-end", id=id)


def tool(name="refund", id="a", then=None, **arguments):
    asked = typed("tool-input-available", toolCallId=id, toolName=name, input=arguments)
    return (asked, {**then, "toolCallId": id}) if then else (asked,)


def output(value):
    return typed("tool-output-available", output=value)


def agui_call(name="refund", id="a", **arguments):
    start = typed("TOOL_CALL_START", toolCallId=id, toolCallName=name)
    return (
        start,
        typed("TOOL_CALL_ARGS", toolCallId=id, delta=json.dumps(arguments)),
        typed("TOOL_CALL_END", toolCallId=id),
    )


def snapshot(*messages):
    earlier = {"id": "old", "role": "assistant", "content": "Earlier.", "toolCalls": [function("z", "refund", n=1)]}
    return typed("MESSAGES_SNAPSHOT", messages=[earlier, {"id": "u", "role": "user", "content": "hi"}, *messages])


def function(id, name, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
