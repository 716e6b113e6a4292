"""Checks the event that a test wrote, and completes it into the payload that a CLI would send to a hook."""

from __future__ import annotations

import json
import posixpath
import re
import uuid
from typing import Any

import msgspec

from dryrig.agents.hooks import portable
from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import nearest, unknown
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace

_TEXT_FIELDS = ("cwd", "session_id", "prompt", "agent_transcript_path")
_MAX_FOLDER_NAME = 200


def check_event(dialect: HookDialect, event: Payload) -> list[str]:
    """Check an event that a test wrote, and return notes on anything doubtful in it.

    Raises:
        InvalidInput: The event is surely a mistake. A misspelt field is one: the real field would get its default,
            and the hook would be tested on something else.
    """
    name = event["hook_event_name"]
    if name in dialect.missing_events:
        return []
    if name not in dialect.events:
        raise InvalidInput(unknown("hook event", name, dialect.events), path=("hook_event_name",))
    spec, notes = dialect.events[name], []
    possible, unsent = dialect.possible_fields(name), _unsent_fields(dialect, name)
    for key, value in event.items():
        if key in ("tool_input", spec.subject, *_TEXT_FIELDS, *dialect.payload.path_fields):
            with inside(key):
                convert(value, dict if key == "tool_input" else str, f"event.{key}")
        if key in unsent:
            notes.append(f"{dialect.title} does not send {key!r} with {name}, so the hook did not get it")
        elif key not in possible:
            _reject_typo(dialect, event, key)
            notes.append(f"the CLI is not known to send {key!r} with {name}, so a hook should not rely on it")
    if spec.subject and spec.subjects and event.get(spec.subject, spec.subjects[0]) not in spec.subjects:
        if len(spec.subjects) > 1:
            message = unknown(f"{name} {spec.subject}", event[spec.subject], spec.subjects)
            raise InvalidInput(message, path=(spec.subject,))
        only = spec.subjects[0]
        notes.append(f'{dialect.title} gives every {name} the {spec.subject} "{only}", so the hook got that')
    if spec.about_tool and "tool_input" in event and "tool_name" not in event and "command" not in event["tool_input"]:
        raise InvalidInput("the event has a tool_input but no tool_name; add it", path=("tool_input",))
    return notes + dialect.payload.check(dialect, event)


def _unsent_fields(dialect: HookDialect, event: str) -> set[str]:
    """Return the portable fields that a test may give with `event`, but that this CLI never sends."""
    optional = {*portable.OPTIONAL_FIELDS, *portable.OPTIONAL_FIELDS_BY_EVENT.get(event, ())}
    return optional - dialect.possible_fields(event)


def _reject_typo(dialect: HookDialect, event: Payload, key: str) -> None:
    name = event["hook_event_name"]
    spec = dialect.events[name]
    meant = nearest(key, spec.fields.keys() - event.keys() - set(dialect.payload.optional_fields))
    is_real_field = any(key in other.fields for other in dialect.events.values())
    if meant and not (is_real_field and dialect.payload.accepts_other_events_fields):
        raise InvalidInput(unknown(f"{name} field", key, [meant]), path=(key,))
    is_input_key = any(key in tool.sample_input for tool in dialect.tools.specs.values())
    if spec.about_tool and "tool_input" not in event and is_input_key:
        raise InvalidInput(f"{key!r} belongs inside tool_input", path=(key,))


def build_payload(dialect: HookDialect, event: Payload, workspace: Workspace) -> dict[str, Any]:
    """Return the payload for an event that `check_event` accepts, and write the transcripts that it names.

    Its field names are the portable ones, until `encode_payload`.
    """
    name, rules = event["hook_event_name"], dialect.payload
    if name not in dialect.events:
        return dict(event)
    spec = dialect.events[name]
    path_parts = {
        "session": str(uuid.uuid4()),
        "project": re.sub("[^A-Za-z0-9]", "-", workspace.inner_project)[:_MAX_FOLDER_NAME],
        "agent": spec.fields.get("agent_id"),
    }
    transcripts = {"transcript_path": rules.transcript_path.format_map(path_parts)}
    if "agent_transcript_path" in spec.fields and "agent_transcript_path" not in event:
        transcripts["agent_transcript_path"] = rules.subagent_transcript_path.format_map(path_parts)
    generated = {key: f"{workspace.inner_state}/{path}" for key, path in transcripts.items()}
    generated.update(session_id=str(path_parts["session"]), cwd=workspace.inner_project)
    if spec.in_turn and rules.turn_field:
        generated[rules.turn_field] = str(uuid.uuid4())

    payload: dict[str, Any] = {key: generated[key] for key in rules.header if key in generated}
    payload["hook_event_name"] = name
    for key, default in msgspec.to_builtins(spec.fields).items():  # A deep copy.
        payload[key] = generated.get(key, default)
    unsent = _unsent_fields(dialect, name)
    payload.update((key, value) for key, value in event.items() if key not in unsent)

    if spec.subject and len(spec.subjects) == 1:
        payload[spec.subject] = spec.subjects[0]
    for key in payload.keys() & rules.path_fields:
        payload[key] = _absolute(payload[key], payload["cwd"], workspace.inner_home)
    if isinstance(agent := payload.get("agent_type"), str):
        payload["agent_type"] = dialect.tools.agent_types.get(agent, agent)
    if spec.about_tool:
        _complete_call(dialect, payload, event, workspace.inner_home)
    rules.complete(payload, event)

    lines = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in rules.transcript(payload))
    for path in set(transcripts.values()):
        workspace.write_state(path, lines.encode())
    return payload


def _complete_call(dialect: HookDialect, payload: dict[str, Any], event: Payload, home: str) -> None:
    tools = dialect.tools
    tool, tool_input = tools.native_call(payload["tool_name"], event.get("tool_input"))
    spec = tools.specs.get(payload["tool_name"])
    if tools.absolute_paths and spec and spec.path_key:
        key = spec.native_keys.get(spec.path_key, spec.path_key)
        if isinstance(tool_input.get(key), str):
            tool_input[key] = _absolute(tool_input[key], payload["cwd"], home)
    payload.update(tool_name=tool, tool_input=tool_input)
    if "tool_response" in dialect.events[payload["hook_event_name"]].fields:
        payload["tool_response"] = tools.response(tool, tool_input, event)


def _absolute(path: str, cwd: str, home: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return posixpath.normpath(posixpath.join(cwd, path)) if path else path


def encode_payload(dialect: HookDialect, event: str, payload: Payload) -> bytes:
    """Return the JSON that a hook on `event` receives, with the CLI's own names for the event and its fields."""
    spec = dialect.events[event]
    if spec.native_name:
        payload = {**payload, "hook_event_name": spec.native_name}
    native = {spec.native_fields.get(key, key): value for key, value in payload.items()}
    # The CLIs write compact JSON that is not escaped to ASCII, and hooks that grep their input depend on both.
    return json.dumps(native, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
