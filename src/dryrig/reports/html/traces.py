"""Traces condensed to what the HTML timeline shows.

A full trace is too large to embed, mostly because each model request repeats the system prompt and all earlier turns.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import Any

import msgspec

from dryrig.core.events import FileState, HookFiring, ModelRequest, Part, StreamEvent, ToolCall
from dryrig.core.trace import Trace
from dryrig.reports.hook_deliveries import find_deliveries, is_unobserved
from dryrig.reports.steps import notable_permission

_MAX_TEXT_LENGTH = 2000
_MAX_SYSTEM_TEXT_LENGTH = 300
_MAX_ITEMS = 60
_MAX_EVENTS = 500
_MAX_DEPTH = 12


def condense_trial(line: bytes) -> bytes:
    """Return the JSON of a saved trial with its trace condensed."""
    saved = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    try:
        trace = msgspec.json.decode(saved.get("trace", b"null"), type=Trace | None)
    except (msgspec.MsgspecError, RecursionError):
        trace = None  # It may hold an event type from a newer dryrig. The trial's result is still shown.
    return msgspec.json.encode({"result": saved["result"], "trace": trace and condense_trace(trace)})


def condense_trace(trace: Trace) -> dict[str, Any]:
    """Return the trace as JSON data within the size limits.

    A model request keeps only its new parts. A hook firing gains the keys `delivery` and `unobserved`, and a tool
    call `decision`. The files that changed in the home become events.
    """
    relevant = [
        (position, event)
        for position, event in enumerate([*trace.events, *(trace.home.files if trace.home else ())])
        if not (isinstance(event, FileState) and event.change == "unchanged")
    ]
    kept = relevant
    if len(relevant) > _MAX_EVENTS:
        # Stream events are dropped first, since the stream's text and cards are also stored whole.
        streamed = [position for position, event in relevant if isinstance(event, StreamEvent)]
        dropped = set(streamed[_MAX_EVENTS // 2 :])
        kept = [(position, event) for position, event in relevant if position not in dropped][:_MAX_EVENTS]

    deliveries = find_deliveries(trace)
    request_numbers = itertools.count(1)
    sent_parts: dict[str | None, Counter[Part]] = defaultdict(Counter)
    events = []
    for position, event in kept:
        if isinstance(event, ModelRequest):
            data = _condense_request(event, next(request_numbers), sent_parts[event.agent_id])
        else:
            data = _truncate(msgspec.to_builtins(event))
        if isinstance(event, HookFiring):
            data["delivery"] = deliveries.get(position)
            data["unobserved"] = is_unobserved(event)
        elif isinstance(event, ToolCall):
            data["decision"] = notable_permission(event)
        events.append(data)
    rest = _truncate(
        msgspec.to_builtins(msgspec.structs.replace(trace, events=(), hook_events=(), home=None, earlier=()))
    )
    return {**rest, "events": events, "events_left_out": len(relevant) - len(kept)}


def _condense_request(request: ModelRequest, number: int, sent_parts: Counter[Part]) -> dict[str, Any]:
    """Return a request's sizes and the parts that are not in `sent_parts`, which is updated."""
    new_parts = []
    seen: Counter[Part] = Counter()
    for part in request.parts:
        seen[part] += 1
        if seen[part] > sent_parts[part] and part.role != "tool_definition":
            limit = _MAX_SYSTEM_TEXT_LENGTH if part.role == "system" else _MAX_TEXT_LENGTH
            new_parts.append({"role": part.role, "text": _truncate_text(part.text, limit)})
    sent_parts |= seen
    return {
        **msgspec.to_builtins(msgspec.structs.replace(request, parts=(), tools=(), skills={})),
        "number": number,
        "characters": sum(len(part.text) for part in request.parts),
        "tools": len(request.tools),
        "skills": _truncate(list(request.skills)),
        "new": new_parts[-_MAX_ITEMS:],
    }


def _truncate(value: Any, depth: int = 0) -> Any:
    """Return JSON data with long texts, long collections and deep nesting cut, and each cut marked."""
    if isinstance(value, str):
        return _truncate_text(value, _MAX_TEXT_LENGTH)
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > _MAX_DEPTH:
        return "[deeper values left out]"
    markers = [f"[{len(value) - _MAX_ITEMS:,} more left out]"] if len(value) > _MAX_ITEMS else []
    if isinstance(value, dict):
        entries = itertools.islice(value.items(), _MAX_ITEMS)
        return {_truncate(key): _truncate(item, depth + 1) for key, item in entries} | dict.fromkeys(markers, "...")
    return [_truncate(item, depth + 1) for item in value[:_MAX_ITEMS]] + markers


def _truncate_text(text: str, limit: int) -> str:
    if len(text) <= limit + 50:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]} [{len(text) - limit:,} characters left out] {text[-tail:]}"
