"""Reading a pipeline's response. The body's first bytes tell how it is framed, and its events tell their dialect."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.core.typos import unknown
from dryrig.pipelines.answer import Answer, AnswerEvent
from dryrig.pipelines.dialects import frames, vercel
from dryrig.pipelines.dialects.ag_ui import AgUi
from dryrig.pipelines.dialects.anthropic import Anthropic
from dryrig.pipelines.dialects.crayon import CRAYON_EVENTS, Crayon, is_ping, read_body, text_beside_events
from dryrig.pipelines.dialects.draft import Draft
from dryrig.pipelines.dialects.failures import ERROR_EVENTS
from dryrig.pipelines.dialects.frames import DONE, UNNAMED, Chunks
from dryrig.pipelines.dialects.openai import OpenAIChat, OpenAIResponses
from dryrig.pipelines.dialects.protocol import StreamProtocol
from dryrig.pipelines.dialects.values import Malformed, NotJson, Object, decode, excerpt, expect, required

__all__ = ["DIALECTS", "read_answer"]

DIALECTS = ("crayon", "sse", "events", "json", "ndjson", "openai", "openrouter", "anthropic", "vercel", "ag-ui")

_PROTOCOLS: tuple[type[StreamProtocol], ...] = (OpenAIChat, OpenAIResponses, Anthropic, vercel.Vercel, AgUi)
_REPLIES = (OpenAIChat, OpenAIResponses, Anthropic)
# Blank lines and comments, with which servers keep a connection open before any kind of body.
_PADDING = re.compile(rb"(?:\s++|:[^\r\n]*+)*+")


def read_answer(
    chunks: Sequence[tuple[float, bytes]],
    *,
    headers: Mapping[str, str],
    dialect: str | None = None,
    metadata: Collection[str] = (),
    remaps: Mapping[str, str] = {},
) -> Answer:
    """Read a whole response. Whatever is wrong with the body becomes the answer's `error`.

    A chunk is the milliseconds since the request and the bytes that came then. Header names are in lower case.
    `metadata` names further tool calls, data parts and custom events that are fields and never cards. `remaps`
    say where the pipeline keeps its answer, which tells one that is about a failure from a failure.
    """
    if dialect is not None and dialect not in DIALECTS:
        raise InvalidInput(unknown("dialect", dialect, DIALECTS))
    forced = "openai" if dialect == "openrouter" else dialect
    draft = Draft(metadata, remaps)
    try:
        found = _read(chunks, headers, forced, draft)
    except Malformed as error:
        found = forced or "unknown"
        draft.refuse(str(error))
    if found in ("openai", "anthropic") and draft.text.lstrip().startswith("{"):
        with contextlib.suppress(Malformed):
            draft.fields.setdefault("json", decode(draft.text))
    return draft.finish(found)


def _read(chunks: Chunks, headers: Mapping[str, str], forced: str | None, draft: Draft) -> str:
    whole = b"".join([chunk for _, chunk in chunks]).removeprefix(codecs.BOM_UTF8)
    body = whole if whole[:1].isalpha() else _PADDING.sub(b"", whole, count=1)
    if not body:
        raise Malformed("the body holds only comments" if whole.strip() else "the body is empty")
    if body.startswith(b"<"):
        raise Malformed(f"the body is an HTML or XML page, such as a login or a proxy's error: {excerpt(body)}")

    if forced not in ("json", "events", "ndjson") and not body.startswith((b"{", b"[", b'"')):
        if not body.startswith((b"da", b"ev", b"id", b"re")) and b"data" not in body:
            raise Malformed(f"the body is not JSON, NDJSON or an event stream: {excerpt(body)}")
        frames.read_sse(chunks, draft)
        return _read_events(headers, forced, draft) or "sse"
    if forced != "ndjson":
        try:
            value = decode(body)
        except NotJson:
            if forced in ("json", "events") or not _starts_with_a_json_line(body):
                raise
        else:
            draft.now = chunks[-1][0]
            return _read_body(value, headers, forced, draft)
    frames.read_ndjson(chunks, draft)
    return _read_lines(headers, forced, draft)


def _read_lines(headers: Mapping[str, str], forced: str | None, draft: Draft) -> str:
    found = _read_events(headers, forced, draft)
    return found if found and found != "crayon" else "ndjson"


def _starts_with_a_json_line(body: bytes) -> bool:
    try:
        decode(body.partition(b"\n")[0])
    except NotJson:
        return False
    return True


def _read_body(value: Any, headers: Mapping[str, str], forced: str | None, draft: Draft) -> str:
    draft.first_content_ms = draft.now
    if type(value) is list:
        value = {"events" if value and frames.is_event_list(value) else "items": value}
    elif type(value) is str and value.strip():
        value = decode(value) if value.startswith('{"') else {"text": value}
    body: Object = expect(value, dict, "the body")

    if forced == "events" or (forced != "json" and frames.is_event_list(body.get("events"))):
        # First, so that a reported error explains a missing list; last, so that the body's own keys win.
        draft.set_fields(body)
        frames.add_event_list(required(body, "events", list), draft.now, draft)
        if not draft.events:
            read_body(body, draft)
            return "events"
        _read_events(headers, forced, draft)
        for key, item in body.items():
            if item is not None and draft.fields.get(key) is not item:
                draft.set_field(key, item)
        text_beside_events(body, draft)
        return "events"
    for reply in _REPLIES:
        if forced in (None, reply.dialect) and reply.is_reply(body):
            reply(draft).read_reply(body)
            return reply.dialect
    if forced != "json" and (forced or _is_stream_event(body)):
        draft.first_content_ms = None
        frames.add_unnamed(body, draft.now, draft)
        return _read_lines(headers, forced, draft)
    if any(type(body.get(key)) is str and body[key] in ERROR_EVENTS for key in ("type", "event")):
        draft.report(body)
    read_body(body, draft)
    return "json"


def _is_stream_event(body: Object) -> bool:
    """Whether this object is the only line of a stream, and not a whole body."""
    if frames.is_lone_wrapper(body) or (body.get("done") is False and "model" in body):
        return True
    name = body.get("type")
    return _protocol_of([AnswerEvent(name if type(name) is str else UNNAMED, body, 0)], {}, None) is not None


def _protocol_of(
    events: list[AnswerEvent], headers: Mapping[str, str], forced: str | None
) -> type[StreamProtocol] | None:
    if forced in ("crayon", "sse"):
        return None
    named = [protocol for protocol in _PROTOCOLS if protocol.dialect == forced] if forced else []
    for event in events:
        if type(event.data) is dict and event.name not in CRAYON_EVENTS:
            for protocol in named or _PROTOCOLS:
                if protocol.recognises(event.name, event.data):
                    return protocol
    if named:
        return named[0]
    # A stream that has only begun is cut, whoever sent it.
    only_begun = len(events) == 1 and events[0].name == "start"
    return vercel.Vercel if only_begun or vercel.HEADER in headers else None


def _read_events(headers: Mapping[str, str], forced: str | None, draft: Draft) -> str | None:
    """Read the draft's events and return their dialect, if they have one."""
    events = draft.events
    kind = _protocol_of(events, headers, forced)
    protocol, crayon = kind(draft) if kind else None, Crayon(draft)
    for number, event in enumerate(events, start=1):
        name, data, draft.now = event.name, event.data, event.at_ms
        try:
            if protocol is not None:
                if type(data) is dict and protocol.read(name, data):
                    continue
                if name == DONE:
                    protocol.read_done()
                elif type(data) is not dict and not is_ping(name, data) and _needs_an_object(protocol, name):
                    raise Malformed(f"expected a JSON object, got {excerpt(data)}")
            crayon.read(name, data)
        except Malformed as error:
            draft.refuse(f"event {number} ({quote(name)}): {error}")
    crayon.close()
    if all(event.name == DONE or is_ping(event.name, event.data) for event in events):
        draft.refuse("the stream ends before its first event")
    if protocol is not None:
        try:
            protocol.close()
        except Malformed as error:
            draft.refuse(str(error))
        return protocol.dialect
    has_crayon = not CRAYON_EVENTS.isdisjoint([event.name for event in events])
    if forced == "crayon" and not has_crayon:
        only_custom = _protocol_of(events, {}, None) is None and any(event.name != UNNAMED for event in events)
        if not only_custom:
            draft.refuse("the stream holds no Crayon event")
    return "crayon" if forced == "crayon" or (has_crayon and forced != "sse") else None


def _needs_an_object(protocol: StreamProtocol, name: str) -> bool:
    return name == UNNAMED or protocol.own_names.fullmatch(name) is not None
