"""A trace as text, one line for each thing that happened."""

from __future__ import annotations

import json

from dryrig.core import events
from dryrig.core.paths import shown
from dryrig.core.text import printable, quote, shorten
from dryrig.core.trace import Trace

_MOST_LINES = 200


def timeline(trace: Trace) -> str:
    lines = []
    for event in trace.events:
        if words := _words(event):
            when = "" if isinstance(event, events.FileState) else f"{event.at_ms:.0f} ms"
            lines.append(f"{when:>9}  {f'[{event.agent}] ' if event.agent else ''}{words}")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
    return printable("\n".join([*lines, *(f"note: {note}" for note in trace.notes)]))


def _words(event: events.Event) -> str:
    match event:
        case events.Prompt():
            return f"prompt {quote(event.text, 100)}"
        case events.Reply():
            return f"reply {quote(event.text, 100)}"
        case events.ModelRequest():
            return f"request ({event.kind})"
        case events.ToolCall():
            return f"tool {event.name} {shorten(json.dumps(event.input, ensure_ascii=False), 80)}: {event.status}"
        case events.SkillLoad():
            return f"skill {event.name} loaded"
        case events.SubagentStart():
            return "subagent started"
        case events.HookFiring():
            return f"hook {event.event} [{shorten(event.command, 60)}]: {_effect(event)}"
        case events.HookSkip():
            return f"hook {event.event} not started: {event.reason}"
        case events.Exchange():
            return f"{event.method} {shown(event.body, 100)}: {event.status or 'no answer'}"
        case events.StreamEvent():
            return f"event {shorten(event.name, 40)} {shown(event.data, 100)}"
        case events.FileState() if event.change != "unchanged":
            return f"file {event.path} {event.change}"
    return ""


def _effect(firing: events.HookFiring) -> str:
    effect = firing.effect
    parts = [
        "" if firing.exit_code is None else f"exit {firing.exit_code}",
        "blocked" if effect.blocked else "approved" if effect.approved else "",
        f"the model gets {quote(effect.model_text, 80)}" if effect.model_text else "",
        effect.crash,
        *effect.lost,
    ]
    return "; ".join(filter(None, parts)) or "no effect"
