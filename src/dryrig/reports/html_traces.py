"""Traces cut down to what a timeline shows. An agent's requests repeat a long system prompt and all earlier turns."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any

import msgspec

from dryrig.core.events import FileState, HookFiring, ModelRequest, Part, StreamEvent
from dryrig.core.trace import Trace
from dryrig.reports.html_landings import is_unobserved, landings

_LONGEST_TEXT, _LONGEST_SYSTEM_TEXT = 2000, 300
_MOST_ITEMS, _MOST_EVENTS, _DEEPEST = 60, 500, 12


def condensed_trial(line: bytes) -> bytes:
    saved = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    try:
        trace = msgspec.json.decode(saved.get("trace", b"null"), type=Trace | None)
    except (msgspec.MsgspecError, RecursionError):
        trace = None  # A kind of event from a newer dryrig; the trial's result is still shown.
    return msgspec.json.encode({"result": saved["result"], "trace": trace and condensed(trace)})


def condensed(trace: Trace) -> dict[str, Any]:
    """A request keeps only the parts that are new in it, and a hook's firing gains `landed` and `unobserved`."""
    landed, numbers = landings(trace), itertools.count(1)
    sent: dict[str | None, Counter[Part]] = {}
    shown = [
        (position, event)
        for position, event in enumerate(trace.events)
        if not (isinstance(event, FileState) and event.change == "unchanged")
    ]
    if len(shown) > _MOST_EVENTS:
        # The pieces of a stream go first, since its text and its cards are kept whole elsewhere.
        pieces = [position for position, event in shown if isinstance(event, StreamEvent)]
        dropped = set(pieces[_MOST_EVENTS // 2 :])
        kept = [(position, event) for position, event in shown if position not in dropped][:_MOST_EVENTS]
    else:
        kept = shown
    events = []
    for position, event in kept:
        if isinstance(event, ModelRequest):
            row = _request(event, next(numbers), sent.setdefault(event.agent_id, Counter()))
        else:
            row = _cut(msgspec.to_builtins(event))
        if isinstance(event, HookFiring):
            row |= {"landed": landed.get(position), "unobserved": is_unobserved(event)}
        events.append(row)
    rest = _cut(msgspec.to_builtins(msgspec.structs.replace(trace, events=(), hook_events=())))
    return {**rest, "events": events, "events_left_out": len(shown) - len(kept)}


def _request(request: ModelRequest, number: int, sent: Counter[Part]) -> dict[str, Any]:
    new, here = [], Counter[Part]()
    for part in request.parts:
        here[part] += 1
        if here[part] > sent[part] and part.role != "tool_definition":
            limit = _LONGEST_SYSTEM_TEXT if part.role == "system" else _LONGEST_TEXT
            new.append({"role": part.role, "text": _cut_text(part.text, limit)})
    sent |= here
    return {
        **msgspec.to_builtins(msgspec.structs.replace(request, parts=(), tools=(), skills={})),
        "number": number,
        "characters": sum(len(part.text) for part in request.parts),
        "tools": len(request.tools),
        "skills": _cut(list(request.skills)),
        "new": new[-_MOST_ITEMS:],
    }


def _cut(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return _cut_text(value, _LONGEST_TEXT)
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > _DEEPEST:
        return "[deeper values left out]"
    more = f"[{len(value) - _MOST_ITEMS:,} more left out]" if len(value) > _MOST_ITEMS else ""
    if isinstance(value, dict):
        entries = itertools.islice(value.items(), _MOST_ITEMS)
        return {_cut(key): _cut(item, depth + 1) for key, item in entries} | ({more: "..."} if more else {})
    return [_cut(item, depth + 1) for item in value[:_MOST_ITEMS]] + ([more] if more else [])


def _cut_text(text: str, limit: int) -> str:
    if len(text) <= limit + 50:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]} [{len(text) - limit:,} characters left out] {text[-tail:]}"
