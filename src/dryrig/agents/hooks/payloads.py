"""Checks the event that a test wrote, and completes it into the payload that a CLI would send to a hook."""

from __future__ import annotations

import json
import posixpath
import re
import uuid
from typing import TYPE_CHECKING, Any

import msgspec

from dryrig.agents.hooks import portable
from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.transcripts import Said
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import nearest, unknown
from dryrig.files.validation import convert, inside

if TYPE_CHECKING:  # Loading a plugin needs the dialect, but none of the sandbox.
    from dryrig.sandbox.workspace import Workspace

MAX_FOLDER_NAME = 200
# The CLIs write compact JSON that is not escaped to ASCII, and hooks that grep their input depend on both.
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def check_event(dialect: HookDialect, event: Payload) -> list[str]:
    """Return notes on anything doubtful in an event, or raise InvalidInput if it is surely a mistake."""
    name = event["hook_event_name"]
    if name in dialect.missing_events:
        return []
    if name not in dialect.events and "." in name:
        cause = f"{name!r} is no hook event; for a mod's events, use run_agent or an `agent:` case"
        raise InvalidInput(cause, path=("hook_event_name",))
    if name not in dialect.events:
        raise InvalidInput(unknown("hook event", name, dialect.events), path=("hook_event_name",))
    spec, possible, notes = dialect.events[name], dialect.possible_fields(name), []
    for key, value in event.items():
        if key in ("tool_input", spec.subject, "cwd", "session_id", "prompt", *dialect.path_fields):
            with inside(key):
                convert(value, dict if key == "tool_input" else str, f"event.{key}")
        if key not in possible and _is_optional(name, key):
            notes.append(f"{dialect.title} does not send {key!r} with {name}, so the hook did not get it")
        elif key not in possible:
            _reject_typo(dialect, event, key)
            notes.append(f"the CLI is not known to send {key!r} with {name}, so a hook should not rely on it")
    if spec.subject and spec.subjects and (subject := event.get(spec.subject)) not in (None, *spec.subjects):
        if len(spec.subjects) > 1:
            raise InvalidInput(unknown(f"{name} {spec.subject}", subject, spec.subjects), path=(spec.subject,))
        only = spec.subjects[0]
        notes.append(f'{dialect.title} gives every {name} the {spec.subject} "{only}", so the hook got that')
    if not spec.about_tool:
        return notes
    if "tool_input" in event and "tool_name" not in event and "command" not in event["tool_input"]:
        raise InvalidInput("the event has a tool_input but no tool_name; add it", path=("tool_input",))
    return notes + dialect.check_call(event.get("tool_name", "Bash"), event.get("tool_input"))


def _is_optional(event: str, key: str) -> bool:
    return key in portable.OPTIONAL_FIELDS or key in portable.OPTIONAL_FIELDS_BY_EVENT.get(event, ())


def _reject_typo(dialect: HookDialect, event: Payload, key: str) -> None:
    """Reject a misspelt field, since the real one would get its default and the hook be tested on something else."""
    name = event["hook_event_name"]
    spec = dialect.events[name]
    optional = () if spec.kind is EventKind.STATUS_LINE else dialect.optional_fields
    meant = nearest(key, spec.fields.keys() - event.keys() - set(optional))
    if meant and not any(key in other.fields for other in dialect.events.values()):
        raise InvalidInput(unknown(f"{name} field", key, [meant]), path=(key,))
    is_input_key = any(key in tool.sample_input for tool in dialect.tools.specs.values())
    if spec.about_tool and "tool_input" not in event and is_input_key:
        raise InvalidInput(f"{key!r} belongs inside tool_input", path=(key,))


def build_payload(dialect: HookDialect, event: Payload, workspace: Workspace) -> dict[str, Any]:
    """Return the payload for a checked event, with portable field names, and write the transcripts that it names."""
    name, tools = event["hook_event_name"], dialect.tools
    if name not in dialect.events:
        return dict(event)
    spec, session = dialect.events[name], file_name_for(event.get("session_id", ""))
    templates = {"transcript_path": dialect.transcript_path}
    if "agent_transcript_path" in spec.fields:
        templates["agent_transcript_path"] = dialect.subagent_transcript_path
    agent_id = spec.fields.get("agent_id")
    transcripts = {key: state_path(path, workspace, session, agent_id) for key, path in templates.items()}
    generated = {key: f"{workspace.inner_state}/{path}" for key, path in transcripts.items()}
    generated.update(session_id=session, cwd=workspace.inner_project)

    payload: dict[str, Any] = {
        key: generated.get(key) or str(uuid.uuid4()) for key in dialect.header if key in generated or spec.in_turn
    }
    payload["hook_event_name"] = name
    for key, default in msgspec.to_builtins(spec.fields).items():  # A deep copy.
        payload[key] = generated.get(key, default)
    possible = dialect.possible_fields(name)
    payload.update((key, value) for key, value in event.items() if key in possible or not _is_optional(name, key))

    if spec.subject and len(spec.subjects) == 1:
        payload[spec.subject] = spec.subjects[0]
    for key in payload.keys() & dialect.path_fields:
        payload[key] = absolute_path(payload[key], payload["cwd"], workspace.inner_home)
    if isinstance(agent := payload.get("agent_type"), str):
        payload["agent_type"] = tools.agent_types.get(agent, agent)
    if spec.about_tool:
        payload["tool_name"], payload["tool_input"] = tools.native_call(payload["tool_name"], event.get("tool_input"))
    dialect.complete_payload(payload, event, workspace.inner_home)
    if "tool_response" in spec.fields:
        payload["tool_response"] = tools.response(payload["tool_name"], payload["tool_input"], event)

    for path in {path for key, path in transcripts.items() if key not in event}:
        workspace.write_state(path, _shortest_transcript(dialect, payload))
    return payload


def file_name_for(session_id: str) -> str:
    """Return a session's id if it can name its transcript, and otherwise a new id."""
    return session_id if re.fullmatch(r"[\w-]{1,100}", session_id, re.ASCII) else str(uuid.uuid4())


def state_path(template: str, workspace: Workspace, session: str, agent: str | None = None) -> str:
    """Return the path of a transcript inside the CLI's folder, from one of a dialect's templates."""
    return template.format(session=session, project=path_slug(workspace.inner_project)[:MAX_FOLDER_NAME], agent=agent)


def path_slug(path: str) -> str:
    """Return a path as it is spelt in the name of a project's folder of transcripts."""
    return re.sub("[^A-Za-z0-9]", "-", path)


def _shortest_transcript(dialect: HookDialect, payload: Payload) -> bytes:
    """Return the file of the shortest conversation that leads to a payload."""
    messages = []
    if dialect.events[payload["hook_event_name"]].in_turn and "prompt" not in payload:
        messages.append(Said("user", "hello"))
    if isinstance(answer := payload.get("last_assistant_message"), str):
        messages.append(Said("assistant", answer))
    writer = dialect.transcript_writer(payload["session_id"], payload["cwd"])
    writer.add(*messages)
    return writer.content()


def absolute_path(path: str, cwd: str, home: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return posixpath.normpath(posixpath.join(cwd, path)) if path else path


def encode_payload(dialect: HookDialect, event: str, payload: Payload) -> bytes:
    """Return the JSON that a hook on `event` receives, with the CLI's own names for the event and its fields."""
    spec = dialect.events[event]
    native = {spec.native_fields.get(key, key): value for key, value in payload.items()}
    if spec.kind is EventKind.STATUS_LINE:
        del native["hook_event_name"]
    elif spec.native_name:
        native["hook_event_name"] = spec.native_name
    return _ENCODER.encode(native).encode(errors="backslashreplace")
