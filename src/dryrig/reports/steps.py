"""A trace's events as text. The short timeline shows each step's summary, and `dryrig show` adds its details."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from dryrig.core import events
from dryrig.core.home_record import is_in_cache
from dryrig.core.new_parts import with_new_parts
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import format_value
from dryrig.reports.hook_deliveries import HookDelivery, find_deliveries, is_unobserved

# Labelled values. A value that is not text is shown as JSON, and an empty one is left out.
Details = Sequence[tuple[str, Any]]

# The first system text of at least this length is the CLI's own system prompt.
_SYSTEM_PROMPT_LENGTH = 4000
_SYSTEM_PROMPT_END = 600
_MAX_SUMMARY_TEXT = 100
_COMMON_FIELDS = ("type", "at_ms", "agent", "agent_id")


class Step(NamedTuple):
    """One event. `summary` is a single line, and is empty if the event has no place in a short timeline."""

    event: events.Event
    summary: str
    details: Details = ()

    @property
    def time(self) -> str:
        return "" if isinstance(self.event, events.FileState | events.Grade) else f"{self.event.at_ms:.0f} ms"


def steps_of(trace: Trace, *, whole_requests: bool = False) -> Iterator[Step]:
    """Yield the trace's steps in order. With `whole_requests`, no system prompt or tool definition is summarised."""
    deliveries = find_deliveries(trace)
    requests = enumerate(with_new_parts(trace.of_type(events.ModelRequest)), start=1)
    system_prompts: set[str] = set()
    session: Details = ()
    home_files = [file for file in (trace.home.files if trace.home else ()) if not is_in_cache(file.path)]
    for is_text, run in itertools.groupby(enumerate([*trace.events, *home_files]), lambda item: _is_text(item[1])):
        if is_text:
            # A stream sends its text one token at a time.
            pieces: list[Any] = [event for _, event in run]
            yield _event_step(msgspec.structs.replace(pieces[0], data="".join(piece.data for piece in pieces)))
            continue
        for position, event in run:
            if isinstance(event, events.HookFiring):
                yield _hook_step(event, deliveries.get(position), trace)
            elif isinstance(event, events.ModelRequest):
                number, (_, parts) = next(requests)
                details = _whole_parts(parts) if whole_requests else _main_parts(event, parts, system_prompts)
                yield Step(event, f"request {number} ({event.kind})", list(details))
            elif isinstance(event, events.Session):
                # The CLI describes itself again in every turn.
                if (step := _event_step(event)).details != session:
                    session = step.details
                    yield step
            elif not (isinstance(event, events.FileState) and event.change == "unchanged"):
                yield _event_step(event)


def _is_text(event: events.Event) -> bool:
    return isinstance(event, events.StreamEvent) and event.name == "text" and isinstance(event.data, str)


def _event_step(event: events.Event) -> Step:
    match event:
        case events.Prompt() | events.Reply():
            return Step(
                event, f"{_name_of(event)} {quote(event.text, _MAX_SUMMARY_TEXT)}", _if_long("text", event.text)
            )
        case events.ToolCall():
            return _tool_step(event)
        case events.SentEvent() if event.row:
            return Step(event, f"sent {event.event} {quote(event.row, _MAX_SUMMARY_TEXT)}", _if_long("row", event.row))
        case events.SentEvent():
            changes = [f"{state.path} {state.change}" for state in event.files if state.change != "unchanged"]
            return Step(event, f"sent {event.event} {event.subject}".rstrip(), [("files", "\n".join(changes))])
        case events.ProgramCall():
            ending = f"exit {event.exit_code}" if event.answered else "no answer matched"
            summary = f"fake {shorten(str(event), _MAX_SUMMARY_TEXT)}: {ending}"
            label = "stdin" if event.stdin_complete else "start of stdin"
            return Step(event, summary, [*_if_long("command", str(event)), (label, event.stdin)])
        case events.SkillLoad():
            return Step(event, f"skill {event.name} loaded")
        case events.SubagentStart():
            return Step(event, "subagent started", [("prompt", event.prompt)])
        case events.HookSkip():
            return Step(event, f"hook {event.event} not started: {event.reason}", [("command", event.command)])
        case events.Exchange():
            summary = f"{event.method} {format_value(event.body, _MAX_SUMMARY_TEXT)}: {event.status or 'no response'}"
            return Step(event, summary, [("body", event.body), ("dialect", event.dialect), ("fields", event.fields)])
        case events.StreamEvent():
            summary = f"event {shorten(event.name, 40)} {format_value(event.data, _MAX_SUMMARY_TEXT)}"
            return Step(event, summary, _if_long("data", event.data))
        case events.FileState():
            return Step(event, f"file {event.path} {event.change}", [("content", event.text)])
        case events.Egress():
            attempts = f", {count(event.attempts, 'attempt')}" if event.attempts > 1 else ""
            return Step(event, f"network {event}: {'allowed' if event.allowed else 'blocked'}{attempts}")
        case events.Session():
            return Step(event, "", [item for item in _fields_of(event) if not item[0].endswith("aliases")])
        case events.ModelReply() | events.Card() | events.Grade():
            return Step(event, "", _fields_of(event))
    return Step(
        event, f"{_name_of(event)} {format_value(dict(_fields_of(event)), _MAX_SUMMARY_TEXT)}", _fields_of(event)
    )


def title_of(step: Step) -> str:
    """Return the step's summary, or the kind of its event if it has none."""
    return step.summary or _name_of(step.event)


def _name_of(event: events.Event) -> str:
    return str(event.__struct_config__.tag).replace("_", " ")


def _fields_of(event: events.Event) -> Details:
    fields = msgspec.to_builtins(event).items()
    return [(name.replace("_", " "), value) for name, value in fields if name not in _COMMON_FIELDS]


def _if_long(label: str, value: Any) -> Details:
    """Return the value as a detail, unless a summary shows it exactly."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return [] if shorten(text, _MAX_SUMMARY_TEXT - 2) == text else [(label, value)]


def _tool_step(call: events.ToolCall) -> Step:
    summary = f"tool {call.name} {format_value(call.input, 80)}: {call.status}"
    if permission := notable_permission(call):
        summary += f"; {permission}"
    details: list[tuple[str, Any]] = [("input", call.input), *(("rewritten to", input) for input in call.rewrites)]
    if call.native_name:
        details.append((f"sent as {call.native_name}", call.native_input))
    if call.permission.decision != "unknown":
        details += [("permission", str(call.permission)), ("reason", call.permission.reason)]
    return Step(call, summary, [*details, ("result", call.result)])


def notable_permission(call: events.ToolCall) -> str:
    """Return the decision on a call and what made it, or "" if that is unknown or the call simply ran."""
    permission = call.permission
    is_routine = call.ran and permission.decision == "allow" and permission.by in ("default", "unknown")
    return "" if is_routine or permission.decision == "unknown" else str(permission)


def _hook_step(firing: events.HookFiring, delivery: HookDelivery | None, trace: Trace) -> Step:
    effects = "; ".join(_hook_effects(firing, delivery, trace))
    effect = firing.effect
    is_stdout = effect.model_text and effect.model_text.strip() == (firing.stdout or "").strip()
    details = [
        ("command", firing.command if shorten(firing.command, 60) != firing.command else ""),
        ("subject", firing.subject),
        ("stdin" if firing.kind == "command" else "input", "(not recorded)" if firing.stdin is None else firing.stdin),
        ("stdout", firing.stdout),
        ("stderr", firing.stderr),
        ("for the model", "(its stdout)" if is_stdout else effect.model_text),
        ("for the model, later", effect.later_text),
        ("for the user", effect.user_text),
        ("new tool input", effect.updated_input),
    ]
    name = f"mod {firing.native_event or firing.event}" if firing.kind == "mod" else f"hook {firing.event}"
    return Step(firing, f"{name} [{shorten(firing.command, 60)}]: {effects or 'no effect'}", details)


def _hook_effects(firing: events.HookFiring, delivery: HookDelivery | None, trace: Trace) -> Iterator[str]:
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
    # A hook that carries on after an error of its own often says so only here.
    stderr = (firing.stderr or "").strip()
    if not effect.crash and not effect.lost and stderr not in f"{text}\n{effect.user_text}":
        yield f"stderr {quote(stderr, 160)}"
    if is_unobserved(firing):
        yield "its output was not observed"


def _whole_parts(parts: Sequence[events.Part]) -> Iterator[tuple[str, str]]:
    for part in parts:
        yield f"new {part.role.replace('_', ' ')}", part.text


def _main_parts(
    request: events.ModelRequest, parts: Sequence[events.Part], system_prompts: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the parts, with the CLI's system prompt and tools summarised. The prompt is added to `system_prompts`."""
    # A subagent's system prompt is its author's text, unless it repeats the main one.
    if request.kind != "subagent":
        leading = itertools.takewhile(lambda part: part.role in ("system", "tool_definition"), request.parts)
        long = (part.text for part in leading if part.role == "system" and len(part.text) >= _SYSTEM_PROMPT_LENGTH)
        system_prompts.update(itertools.islice(long, 1))
    tools = []
    for part in parts:
        if part.role == "system" and part.text in system_prompts:
            # Text that a user appends to the prompt is at its end.
            start, end = shorten(part.text.strip().partition("\n")[0]), part.text[-_SYSTEM_PROMPT_END:]
            yield "new system", f"{start}\n[of {count(len(part.text), 'character')}, --full shows the rest]\n...{end}"
        elif part.role == "tool_definition" and not part.text.startswith("mcp__"):
            tools.append(part.text.partition(":")[0])
        else:
            yield from _whole_parts([part])
    if tools:
        yield "new tools", f"{', '.join(tools)} [--full shows their definitions]"
