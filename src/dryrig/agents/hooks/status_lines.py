"""Status lines, which `run_hook` runs as hooks on events of their own, and whose text is the trace's output."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping

from msgspec.structs import replace

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventKind
from dryrig.core.events import HookFiring, HookSkip
from dryrig.core.hook_trace import HookTrace


def dialect_for(dialect: HookDialect, written: object) -> HookDialect:
    """Return the dialect for the event or events that a test wrote: with status lines if one is no hook event."""
    events = written if isinstance(written, list | tuple) else [written]
    names = (event.get("hook_event_name") if isinstance(event, Mapping) else event for event in events)
    if dialect.status_lines and any(isinstance(name, str) and name not in dialect.events for name in names):
        with_status_lines: HookDialect = pkgutil.resolve_name(dialect.status_lines)
        return with_status_lines
    return dialect


def with_output(trace: HookTrace, dialect: HookDialect) -> HookTrace:
    """Return the trace with the text of its last status line as its output. One that did not work has none."""
    runs = [
        event
        for event in trace.events
        if isinstance(event, HookFiring | HookSkip) and event.event in dialect.events
        if dialect.events[event.event].kind is EventKind.STATUS_LINE
    ]
    if not runs:
        return trace
    last = runs[-1]
    if isinstance(last, HookSkip):
        gap = last.reason
    elif last.effect.crash or last.effect.misread:
        gap = f"the status line is broken: {last.effect.crash or last.effect.misread[0]}"
    else:
        return replace(trace, final_text=last.effect.user_text, observed=(*trace.observed, "output"))
    return replace(trace, unobserved=trace.unobserved | {"output": gap})
