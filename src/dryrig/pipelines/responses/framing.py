"""The framings that turn bytes into named events: server-sent events, JSON lines and the `{event, data}` wrapper."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.checks.evidence.response.tree import IGNORED_LINES
from dryrig.core.events import StreamEvent
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import count, quote
from dryrig.http.sse import parse_sse
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.responses.failures import ERROR_EVENTS
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, NotJson, decode, excerpt, expect, required

Chunks = Sequence[tuple[float, bytes]]

DONE = "[DONE]"
UNNAMED = "message"
# Names under which custom streams send their text.
TEXT_EVENTS = frozenset({UNNAMED, "token", "delta", "chunk", "content", "answer"}).union(
    f"{what}{joint}{piece}" for what in ("text", "content", "answer") for joint in "_-." for piece in ("delta", "chunk")
)

_RAW_EVENTS = frozenset({"text", "tpl_props_chunk"})
_JSON_EVENTS = frozenset({"tpl", "context_append", "message_update"})
_WRAPPER_KEYS = frozenset({"event", "type", "data", "id"})
# What a server or a proxy writes into a stream when it fails.
_CRASH = lazy_pattern(
    r'\s*+(?:\{.*"(?:error|errors|detail|code)"|<(?:!doctype|html|br|h1)\b'
    r"|traceback \(|(?:fatal |internal server )?error\b)",
    re.IGNORECASE,
)


def read_sse(chunks: Chunks, answer: Answer) -> None:
    """Add the server-sent events of a response to the answer."""
    stream = parse_sse(chunks)
    for number, (name, raw, at_ms) in enumerate(stream.events, start=1):
        try:
            data = _decode_data(name, raw)
            if name == UNNAMED:
                add_unnamed(data, at_ms, answer)
            else:
                answer.events.append(StreamEvent(name=name, data=data, at_ms=at_ms))
        except Malformed as error:
            answer.mark_damaged(f"event {number} ({quote(name)}): {error}")

    if not ERROR_EVENTS.isdisjoint(stream.dataless):
        answer.report_failure(None)
    if not stream.events and stream.stray_lines:
        answer.mark_damaged(f"the body is not JSON, NDJSON or an event stream: {excerpt(stream.stray_lines[0])}")
    elif crash := next(filter(_CRASH.match, stream.stray_lines), None):
        answer.mark_damaged(f"the stream is interrupted by {excerpt(crash)}")
    elif stream.stray_lines:
        lines, first = count(len(stream.stray_lines), "line"), excerpt(stream.stray_lines[0])
        answer.fields[IGNORED_LINES] = list(stream.stray_lines)
        answer.note(f"a client would ignore {lines} without `data:`, starting with {first}")

    if stream.unfinished == DONE:
        answer.events.append(StreamEvent(name=DONE, at_ms=chunks[-1][0]))
        answer.note(f"no blank line follows {DONE}")
    elif stream.unfinished is not None:
        tail = f": {excerpt(stream.unfinished)}" if stream.unfinished else ""
        answer.mark_damaged(f"the stream was cut, or its last event lacks the closing blank line{tail}")


def read_ndjson(chunks: Chunks, answer: Answer) -> None:
    """Add each line of a response to the answer as an event."""
    for number, (line, at_ms, whole) in enumerate(_lines(chunks), start=1):
        line = (line.removeprefix(codecs.BOM_UTF8) if number == 1 else line).strip()
        if not line or line.startswith(b":"):
            continue
        try:
            data = DONE if line == b"[DONE]" else decode(line)
            add_unnamed(data if type(data) is str else expect(data, dict, "a line"), at_ms, answer)
        except Malformed as error:
            answer.mark_damaged(f"line {number}: {error}" if whole else f"the stream was cut in line {number}: {error}")


def is_lone_wrapper(body: JsonObject) -> bool:
    """Return whether the body is a single `{event, data}` wrapper and nothing else."""
    return _is_wrapper(body) and body.keys() <= _WRAPPER_KEYS


def is_event_list(items: Any) -> bool:
    """Return whether this is a list of `{event, data}`, rather than other data that happens to be called events."""
    return type(items) is list and (not items or any(map(_is_wrapper, items)))


def add_event_list(items: list[Any], at_ms: float, answer: Answer) -> None:
    """Add each `{event, data}` wrapper of a list to the answer."""
    for index, item in enumerate(items):
        try:
            _unwrap(required(expect(item, dict, "an event"), "event", str), item, at_ms, answer)
        except Malformed as error:
            answer.mark_damaged(f"events[{index}]: {error}")


def add_unnamed(data: Any, at_ms: float, answer: Answer) -> None:
    """Add an event that takes its name, if it has one, from its own `event` or `type`."""
    if type(data) is str and data.startswith('{"'):
        data = decode(data)
    if type(data) is dict:
        if type(data.get("event")) is str and ("data" in data or "type" not in data):
            return _unwrap(data["event"], data, at_ms, answer)
        if data.get("events") and is_event_list(data["events"]):
            add_event_list(data["events"], at_ms, answer)
            return answer.set_fields(data)
        kind = data.get("type")
        if type(kind) is str and "data" in data and data.keys() <= _WRAPPER_KEYS and not kind.startswith("data-"):
            return _unwrap(kind, data, at_ms, answer)
    return _add_by_type(data, at_ms, answer)


def _add_by_type(data: Any, at_ms: float, answer: Answer) -> None:
    kind = data.get("type") if type(data) is dict else None
    if data == DONE:
        answer.events.append(StreamEvent(name=DONE, at_ms=at_ms))
    else:
        answer.events.append(StreamEvent(name=kind if kind and type(kind) is str else UNNAMED, data=data, at_ms=at_ms))


def _is_wrapper(item: Any) -> bool:
    name = item.get("event") if type(item) is dict else None
    return type(name) is str and ("data" in item or name in ERROR_EVENTS or name in _RAW_EVENTS or name in _JSON_EVENTS)


def _unwrap(name: str, wrapper: JsonObject, at_ms: float, answer: Answer) -> None:
    """Add the event in a wrapper. Its extra keys are the data if it has no `data`, and are fields otherwise."""
    if "data" not in wrapper:
        data: Any = {key: value for key, value in wrapper.items() if key != "event"}
    else:
        data = wrapper["data"]
        if len(wrapper) > 2:
            answer.set_fields({key: value for key, value in wrapper.items() if key not in _WRAPPER_KEYS})
        if type(data) is str:
            data = _decode_data(name, data)
    if name and name != UNNAMED:
        answer.events.append(StreamEvent(name=name, data=data, at_ms=at_ms))
    else:
        _add_by_type(data, at_ms, answer)


def _decode_data(name: str, raw: str) -> Any:
    if name in _RAW_EVENTS:
        return raw
    if name in _JSON_EVENTS:
        return decode(raw)
    try:
        data = decode(raw)
    except Malformed as error:
        # Text that starts like JSON must be valid.
        starts_like_json = "".join(raw[:200].split()).startswith(('{"', "{'", "[{", '["'))
        if name in ERROR_EVENTS or (isinstance(error, NotJson) and not starts_like_json):
            return raw
        raise
    if name in TEXT_EVENTS and type(data) is not dict and type(data) is not str:
        # A token such as `42` or `[1]` is text, although it is also JSON.
        return data if type(data) is list and data and type(data[0]) is dict else raw
    return data


def _lines(chunks: Chunks) -> Iterator[tuple[bytes, float, bool]]:
    """Yield each line, the time of its last byte, and whether a line feed ended it."""
    partial: list[bytes] = []
    for at_ms, chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            yield b"".join([*partial, line]) if partial else line, at_ms, True
            partial = []
        if rest:
            partial.append(rest)
    if partial:
        yield b"".join(partial), chunks[-1][0], False
