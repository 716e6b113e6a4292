"""A trace as text, one line for each thing that happened."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator

from dryrig.core import events
from dryrig.core.text import printable, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import shown
from dryrig.reports.html_landings import Landing, is_unobserved, landings

_MOST_LINES = 200


def timeline(trace: Trace) -> str:
    lines, landed, numbers = [], landings(trace), itertools.count(1)
    for position, event in enumerate(trace.events):
        if isinstance(event, events.HookFiring):
            effect = "; ".join(_effect(event, landed.get(position), trace))
            words = f"hook {event.event} [{shorten(event.command, 60)}]: {effect or 'no effect'}"
        elif isinstance(event, events.ModelRequest):
            words = f"request {next(numbers)} ({event.kind})"
        else:
            words = _words(event)
        if words:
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
        case events.ToolCall():
            return f"tool {event.name} {shorten(json.dumps(event.input, ensure_ascii=False), 80)}: {event.status}"
        case events.SkillLoad():
            return f"skill {event.name} loaded"
        case events.SubagentStart():
            return "subagent started"
        case events.HookSkip():
            return f"hook {event.event} not started: {event.reason}"
        case events.Exchange():
            return f"{event.method} {shown(event.body, 100)}: {event.status or 'no answer'}"
        case events.StreamEvent():
            return f"event {shorten(event.name, 40)} {shown(event.data, 100)}"
        case events.FileState() if event.change != "unchanged":
            return f"file {event.path} {event.change}"
    return ""


def _effect(firing: events.HookFiring, landing: Landing | None, trace: Trace) -> Iterator[str]:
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
    yield from (words for words, was_made in decisions.items() if was_made)
    if text := effect.model_text or effect.later_text:
        if landing:
            part = "" if landing.whole else "the start of "
            yield f"the model gets {part}{quote(text, 80)} in request {landing.request}"
        elif "requests" in trace.observed:
            yield f"no later request holds {quote(text, 80)}"
        else:
            yield f"the model gets {quote(text, 80)}{'' if effect.model_text else ' in a later turn'}"
    if effect.user_text:
        yield f"the user is shown {quote(effect.user_text, 80)}"
    yield from filter(None, (effect.crash, *effect.lost))
    if is_unobserved(firing):
        yield "its output was not observed"
