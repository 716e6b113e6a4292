"""Status lines, which `run_hook` runs as hooks on events of their own, and whose text is the trace's output."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.plugin import Hook
from dryrig.agents.world.home import parse_settings
from dryrig.core.events import HookFiring, HookSkip, SentEvent
from dryrig.core.hook_trace import HookTrace


def dialect_for(dialect: HookDialect, written: object) -> HookDialect:
    """Return the dialect for the event or events that a test wrote: with status lines if one is no hook event."""
    events = written if isinstance(written, list | tuple) else [written]
    names = (event.get("hook_event_name") if isinstance(event, Mapping) else event for event in events)
    if dialect.status_lines and any(isinstance(name, str) and name not in dialect.events for name in names):
        with_status_lines: HookDialect = pkgutil.resolve_name(dialect.status_lines)
        return with_status_lines
    return dialect


def status_lines_in_home(home: Mapping[str, Any], events: Iterable[str], dialect: HookDialect) -> Iterator[Hook]:
    """Yield the status line that the user's settings in `home` have for each of these events, if any."""
    path = f"~/{dialect.config_folder.name}/settings.json"
    for event in events:
        if is_status_line(event, dialect) and (given := home.get(path)):
            text = given.encode() if isinstance(given, str) else given
            settings = parse_settings(path, text) if isinstance(text, bytes) else text
            entry = isinstance(settings, Mapping) and settings.get(event[0].lower() + event[1:])
            if isinstance(entry, Mapping) and entry.get("type") == "command" and isinstance(entry.get("command"), str):
                yield Hook(event=event, command=entry["command"])


def with_output(trace: HookTrace, dialect: HookDialect) -> HookTrace:
    """Return the trace with the text of its last status line as its output. One that did not work has none."""
    events, sent_at, output, gap = list(trace.events), None, None, ""
    for position, event in enumerate(trace.events):
        if isinstance(event, SentEvent):
            sent_at = position
        elif isinstance(event, HookFiring | HookSkip) and is_status_line(event.event, dialect):
            if isinstance(event, HookSkip):
                output, gap = None, event.reason
            elif event.effect.crash or event.effect.misread:
                output, gap = None, f"the status line is broken: {event.effect.crash or event.effect.misread[0]}"
            else:
                output, gap = event.effect.user_text, ""
            if sent_at is not None:
                events[sent_at] = replace(events[sent_at], output=output)
    if gap:
        return replace(trace, events=tuple(events), unobserved=trace.unobserved | {"output": gap})
    if output is None:
        return trace
    return replace(trace, events=tuple(events), final_text=output, observed=(*trace.observed, "output"))


def is_status_line(event: str, dialect: HookDialect) -> bool:
    return event in dialect.events and dialect.events[event].kind is EventKind.STATUS_LINE
