"""The response reader. The body's first bytes decide how it is framed, and its events decide the dialect."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dryrig.core.events import StreamEvent
from dryrig.core.text import quote
from dryrig.pipelines.dialects.registry import DIALECTS
from dryrig.pipelines.responses import framing
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.failures import ERROR_EVENTS
from dryrig.pipelines.responses.framing import DONE, UNNAMED, Chunks
from dryrig.pipelines.responses.generic_events import (
    CRAYON_EVENTS,
    GenericEventReader,
    add_body_text,
    is_ping,
    read_plain_body,
)
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, NotJson, decode, excerpt, expect, required

# Each value that `dialect` accepts, and the name that traces use for it. The first five only name a framing.
DIALECT_NAMES = {
    **{name: name for name in ("crayon", "sse", "events", "json", "ndjson")},
    **{name: dialect.name for dialect in DIALECTS for name in (dialect.name, *dialect.aliases)},
}
_MODEL_APIS = {dialect.name for dialect in DIALECTS if dialect.is_model_api}
# Blank lines and comments, which servers send before any kind of body to keep the connection open.
_PADDING = re.compile(rb"(?:\s++|:[^\r\n]*+)*+")


def read_answer(
    chunks: Chunks,
    *,
    headers: Mapping[str, str],
    dialect: str | None = None,
    metadata: Collection[str] = (),
    remaps: Mapping[str, str] = {},
) -> Answer:
    """Read a whole response, by the settings under `[pipeline]`. Anything wrong with it becomes the answer's error."""
    answer, forced = Answer(), dialect and DIALECT_NAMES[dialect]
    try:
        answer.dialect = _ResponseReader(answer, headers, forced, remaps).read(chunks)
    except Malformed as error:
        answer.dialect = forced or "unknown"
        answer.mark_damaged(str(error))
    if answer.dialect in _MODEL_APIS and answer.text.lstrip().startswith("{"):
        with contextlib.suppress(Malformed):
            answer.fields.setdefault("json", decode(answer.text))
    answer.finish(metadata)
    return answer


class _ResponseReader:
    """Reads one response into an answer. Its methods return the name of the dialect that they found."""

    def __init__(
        self, answer: Answer, headers: Mapping[str, str], forced: str | None, remaps: Mapping[str, str]
    ) -> None:
        self._answer, self._headers, self._forced, self._remaps = answer, headers, forced, remaps

    def read(self, chunks: Chunks) -> str:
        whole = b"".join([chunk for _, chunk in chunks]).removeprefix(codecs.BOM_UTF8)
        body = whole if whole[:1].isalpha() else _PADDING.sub(b"", whole, count=1)
        if not body:
            raise Malformed("the body holds only comments" if whole.strip() else "the body is empty")
        if body.startswith(b"<"):
            raise Malformed(f"the body is an HTML or XML page, such as a login or a proxy's error: {excerpt(body)}")

        if self._forced not in ("json", "events", "ndjson") and not body.startswith((b"{", b"[", b'"')):
            if not body.startswith((b"event", b"id", b"retry")) and b"data" not in body:
                raise Malformed(f"the body is not JSON, NDJSON or an event stream: {excerpt(body)}")
            framing.read_sse(chunks, self._answer)
            return self._read_events() or "sse"
        if self._forced != "ndjson":
            try:
                value = decode(body)
            except NotJson:
                if self._forced in ("json", "events") or not _starts_with_a_json_line(body):
                    raise
            else:
                self._answer.now = chunks[-1][0]
                return self._read_json(value)
        framing.read_ndjson(chunks, self._answer)
        return self._read_lines()

    def _read_lines(self) -> str:
        found = self._read_events()
        return found if found and found != "crayon" else "ndjson"

    def _read_json(self, value: Any) -> str:
        """Read a body that is one JSON value."""
        answer, forced = self._answer, self._forced
        answer.first_content_ms = answer.now
        if type(value) is list:
            value = {"events" if value and framing.is_event_list(value) else "items": value}
        elif type(value) is str and value.strip():
            value = decode(value) if value.startswith('{"') else {"text": value}
        body: JsonObject = expect(value, dict, "the body")

        if forced == "events" or (forced != "json" and framing.is_event_list(body.get("events"))):
            self._read_event_list(body)
            return "events"
        for dialect in DIALECTS:
            if forced in (None, dialect.name) and dialect.recognises_body(body):
                dialect(answer).read_body(body)
                return dialect.name
        if forced != "json" and (forced or _is_stream_event(body)):
            answer.first_content_ms = None
            framing.add_unnamed(body, answer.now, answer)
            return self._read_lines()
        if any(type(body.get(key)) is str and body[key] in ERROR_EVENTS for key in ("type", "event")):
            answer.report_failure(body)
        read_plain_body(body, answer, self._remaps)
        return "json"

    def _read_event_list(self, body: JsonObject) -> None:
        """Read a body of the form `{"events": [{event, data}]}`."""
        answer = self._answer
        # The fields are set first so that a reported error explains a missing list, and again so that they win.
        answer.set_fields(body)
        framing.add_event_list(required(body, "events", list), answer.now, answer)
        if not answer.events:
            read_plain_body(body, answer, self._remaps)
            return
        self._read_events()
        for key, value in body.items():
            if value is not None and answer.fields.get(key) is not value:
                answer.set_field(key, value)
        add_body_text(body, answer)

    def _read_events(self) -> str | None:
        """Read the events that framing put in the answer. Returns None if they have no dialect."""
        answer, events = self._answer, self._answer.events
        dialect_class = _detect_dialect(events, self._headers, self._forced)
        dialect = dialect_class(answer) if dialect_class else None
        generic = GenericEventReader(answer)
        for number, event in enumerate(events, start=1):
            answer.now = event.at_ms
            try:
                if dialect is None or not _offer_event(dialect, event.name, event.data):
                    generic.read(event.name, event.data)
            except Malformed as error:
                answer.mark_damaged(f"event {number} ({quote(event.name)}): {error}")
        generic.close()
        if all(event.name == DONE or is_ping(event.name, event.data) for event in events):
            answer.mark_damaged("the stream ends before its first event")
        if dialect is None:
            return "crayon" if self._is_crayon(events) else None
        try:
            dialect.close()
        except Malformed as error:
            answer.mark_damaged(str(error))
        return dialect.name

    def _is_crayon(self, events: Sequence[StreamEvent]) -> bool:
        """Return whether to call the stream Crayon. If that was configured but is clearly wrong, it is an error."""
        has_crayon = any(event.name in CRAYON_EVENTS for event in events)
        if self._forced != "crayon":
            return has_crayon and self._forced != "sse"
        if not has_crayon and (_detect_dialect(events, {}, None) or all(event.name == UNNAMED for event in events)):
            self._answer.mark_damaged("the stream holds no Crayon event")
        return True


def _offer_event(dialect: Dialect, name: str, data: Any) -> bool:
    """Give an event to the dialect, and return whether the dialect took it."""
    if type(data) is dict and dialect.read(name, data):
        return True
    if name == DONE:
        dialect.read_done()
    elif type(data) is not dict and not is_ping(name, data) and (name == UNNAMED or dialect.own_events.fullmatch(name)):
        raise Malformed(f"expected a JSON object, got {excerpt(data)}")
    return False


def _detect_dialect(
    events: Sequence[StreamEvent], headers: Mapping[str, str], forced: str | None
) -> type[Dialect] | None:
    """Return the dialect of the first event that identifies one. Several classes may share a forced name."""
    if forced in ("crayon", "sse"):
        return None
    configured = [dialect for dialect in DIALECTS if dialect.name == forced]
    for event in events:
        if type(event.data) is dict and event.name not in CRAYON_EVENTS:
            for dialect in configured or DIALECTS:
                if dialect.recognises(event.name, event.data):
                    return dialect
    if configured:
        return configured[0]
    return next((dialect for dialect in DIALECTS if dialect.claims_stream(events, headers)), None)


def _starts_with_a_json_line(body: bytes) -> bool:
    try:
        decode(body.partition(b"\n")[0])
    except NotJson:
        return False
    return True


def _is_stream_event(body: JsonObject) -> bool:
    """Return whether this object is the only line of a stream, rather than a whole body."""
    if framing.is_lone_wrapper(body) or (body.get("done") is False and "model" in body):
        return True
    name = body["type"] if type(body.get("type")) is str else UNNAMED
    return _detect_dialect([StreamEvent(name=name, data=body)], {}, None) is not None
