"""A trace as text, with one line for each event."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator

from dryrig.core import events
from dryrig.core.text import printable, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import format_value
from dryrig.reports.hook_deliveries import HookDelivery, find_deliveries, is_unobserved

_MAX_LINES = 200


def timeline(trace: Trace) -> str:
    """Return the trace's events in order, followed by its notes."""
    deliveries = find_deliveries(trace)
    request_numbers = itertools.count(1)
    lines = []
    for position, event in enumerate(trace.events):
        if isinstance(event, events.HookFiring):
            effects = "; ".join(_describe_firing(event, deliveries.get(position), trace))
            description = f"hook {event.event} [{shorten(event.command, 60)}]: {effects or 'no effect'}"
        elif isinstance(event, events.ModelRequest):
            description = f"request {next(request_numbers)} ({event.kind})"
        else:
            description = _describe_event(event)
        if description:
            time = "" if isinstance(event, events.FileState) else f"{event.at_ms:.0f} ms"
            agent = f"[{event.agent}] " if event.agent else ""
            lines.append(f"{time:>9}  {agent}{description}")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"and {len(lines) - _MAX_LINES} more"]
    return printable("\n".join([*lines, *(f"note: {note}" for note in trace.notes)]))


def _describe_event(event: events.Event) -> str:
    match event:
        case events.Prompt():
            return f"prompt {quote(event.text, 100)}"
        case events.Reply():
            return f"reply {quote(event.text, 100)}"
        case events.ToolCall():
            return f"tool {event.name} {shorten(json.dumps(event.input, ensure_ascii=False), 80)}: {event.status}"
        case events.SkillLoad():
            return f"skill {event.name} loaded"
        case events.SubagentStart():
            return "subagent started"
        case events.HookSkip():
            return f"hook {event.event} not started: {event.reason}"
        case events.Exchange():
            return f"{event.method} {format_value(event.body, 100)}: {event.status or 'no response'}"
        case events.StreamEvent():
            return f"event {shorten(event.name, 40)} {format_value(event.data, 100)}"
        case events.FileState() if event.change != "unchanged":
            return f"file {event.path} {event.change}"
    return ""


def _describe_firing(firing: events.HookFiring, delivery: HookDelivery | None, trace: Trace) -> Iterator[str]:
    effect = firing.effect
    if firing.exit_code is not None:
        yield f"exit {firing.exit_code}"
    decisions = {
        "blocked": effect.blocked,
        "asks the user": effect.asked,
        "approved": effect.approved,
        "halted": effect.halted,
        "rewrote the input": effect.updated_input is not None,
    }
    yield from (decision for decision, was_made in decisions.items() if was_made)
    if text := effect.model_text or effect.later_text:
        quoted = quote(text, 80)
        if delivery and delivery.whole:
            yield f"the model gets {quoted} in request {delivery.request}"
        elif delivery:
            yield f"the model gets the start of {quoted} in request {delivery.request}"
        elif "requests" in trace.observed:
            yield f"no later request contains {quoted}"
        elif effect.model_text:
            yield f"the model gets {quoted}"
        else:
            yield f"the model gets {quoted} in a later turn"
    if effect.user_text:
        yield f"the user is shown {quote(effect.user_text, 80)}"
    yield from filter(None, (effect.crash, *effect.lost))
    if is_unobserved(firing):
        yield "its output was not observed"
