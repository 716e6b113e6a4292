"""The JSON that Codex writes to a hook's stdin."""

from __future__ import annotations

import copy
import json
import posixpath
import uuid
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks import payloads as claude_payloads
from dryrig.agents.clis.claude.hooks.events import EVENTS as CLAUDE_EVENTS
from dryrig.agents.clis.codex.hooks import tools
from dryrig.agents.clis.codex.hooks.events import ABSENT, EVENTS
from dryrig.core.errors import InvalidInput, nearest, unknown
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace

_MODEL = {"model": "gpt-5.5"}
_MODE = {**_MODEL, "permission_mode": "default"}
_CALL = {**_MODE, "tool_name": "Bash", "tool_input": {}}
_USE = {"tool_use_id": "call_dryrig000000000000000000"}
_AGENT = {"agent_id": str(uuid.UUID(int=1)), "agent_type": "default"}
_STOP = {**_MODE, "stop_hook_active": False, "last_assistant_message": "done"}
_TOKENS = ("input", "cached_input", "cache_write_input", "output", "reasoning_output", "total")

# Each event's own fields, with the values that stand in for those that a test leaves out.
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "SessionStart": {**_MODE, "source": "startup"},
    "UserPromptSubmit": {**_MODE, "prompt": "hello"},
    "PreModelRequest": _MODEL,
    "PostModelRequest": {
        **_MODEL,
        "status": "completed",
        "error": None,
        "token_usage": {f"{kind}_tokens": 0 for kind in _TOKENS},
    },
    "PreToolUse": {**_CALL, **_USE},
    "PermissionRequest": _CALL,
    "PostToolUse": {**_CALL, "tool_response": None, **_USE},
    "PreCompact": {**_MODEL, "trigger": "manual"},
    "PostCompact": {**_MODEL, "trigger": "manual"},
    "SubagentStart": {**_MODE, **_AGENT},
    "SubagentStop": {**_STOP, **_AGENT, "agent_transcript_path": ""},
    "Stop": _STOP,
    "Interrupt": _MODE,
    "SessionEnd": {"reason": "other"},
}
_OUTSIDE_A_TURN = ("SessionStart", "SessionEnd")
_COMMON = {"session_id", "turn_id", "transcript_path", "cwd", "hook_event_name", *_AGENT}
_TEXT_FIELDS = ("cwd", "session_id", "prompt", "transcript_path")


def possible_fields(event: str) -> set[str]:
    return _DEFAULTS[event].keys() | _COMMON


def only_in_claude(event: str) -> set[str]:
    """The fields that a test may give for Claude Code's sake. They are left out, as Codex never sends them."""
    return claude_payloads.possible_fields(event) - possible_fields(event) if event in CLAUDE_EVENTS else set()


def check_event(event: Mapping[str, Any]) -> list[str]:
    """A misspelt field is refused: its default would stand in, and the hook would be tested on something else."""
    name = event["hook_event_name"]
    if name in ABSENT:
        return []
    if name not in EVENTS:
        raise InvalidInput(unknown("hook event", name, EVENTS), path=("hook_event_name",))
    rules, notes = EVENTS[name], []
    for key, value in event.items():
        if key == "tool_input" or key == rules.subject or key in _TEXT_FIELDS:
            with inside(key):
                convert(value, dict if key == "tool_input" else str, f"event.{key}")
        if key in only_in_claude(name):
            notes.append(f"Codex does not send {key!r} with {name}, so the hook did not get it")
        elif key not in possible_fields(name):
            if meant := nearest(key, _DEFAULTS[name].keys() - event.keys()):
                raise InvalidInput(unknown(f"{name} field", key, [meant]), path=(key,))
            if rules.about_tool and "tool_input" not in event and key in ("command", "file_path", "content"):
                raise InvalidInput(f"{key!r} belongs inside tool_input", path=(key,))
            notes.append(f"the CLI is not known to send {key!r} with {name}, so a hook should not rely on it")
    field = rules.subject or ""
    if rules.subjects and event.get(field, rules.subjects[0]) not in rules.subjects:
        if name != "SessionEnd":
            raise InvalidInput(unknown(f"{name} {field}", event[field], rules.subjects), path=(field,))
        notes.append('Codex gives every SessionEnd the reason "other", so the hook got that')
    return notes + (_check_call(event) if rules.about_tool else [])


def _check_call(event: Mapping[str, Any]) -> list[str]:
    given, tool = event.get("tool_input"), event.get("tool_name", "Bash")
    if given is not None and "tool_name" not in event and "command" not in given:
        raise InvalidInput("the event has a tool_input but no tool_name; add it", path=("tool_input",))
    needed = {
        **dict.fromkeys(("Bash", "exec_command"), ("command", "cmd")),
        **dict.fromkeys(tools.EDITS, ("file_path",)),
        tools.PATCH: ("command", "input", "file_path"),
    }.get(tool)
    if given is not None and needed and not any(isinstance(given.get(key), str) for key in needed):
        raise InvalidInput(f"{tool} needs {needed[0]!r}, as text, in its tool_input", path=("tool_input",))
    if tool in tools.EDITS:
        return [f"Codex sends {tool} as apply_patch, with the patch in tool_input.command and no file_path"]
    return []


def build_payload(event: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    name = event["hook_event_name"]
    if name not in EVENTS:
        return dict(event)
    session, dropped = str(uuid.uuid4()), only_in_claude(name) | ({"reason"} if name == "SessionEnd" else set())
    transcript = f"sessions/rollout-{session}.jsonl"
    payload: dict[str, Any] = {
        "session_id": session,
        **({} if name in _OUTSIDE_A_TURN else {"turn_id": str(uuid.uuid4())}),
        "transcript_path": f"{workspace.inner_state}/{transcript}",
        "cwd": workspace.inner_project,
        "hook_event_name": name,
        **copy.deepcopy(dict(_DEFAULTS[name])),
        **{key: value for key, value in event.items() if key not in dropped},
    }
    if payload["transcript_path"]:
        payload["transcript_path"] = posixpath.normpath(posixpath.join(payload["cwd"], payload["transcript_path"]))
    if isinstance(kind := payload.get("agent_type"), str):
        payload["agent_type"] = tools.AGENT_TYPES.get(kind, kind)
    if name == "SubagentStop" and "agent_transcript_path" not in event:
        payload["agent_transcript_path"] = f"{workspace.inner_state}/{transcript}"
    if EVENTS[name].about_tool:
        tool, given = tools.as_hooks_see(payload["tool_name"], event.get("tool_input"))
        payload.update(tool_name=tool, tool_input=given)
        if name == "PostToolUse":
            payload["tool_response"] = tools.response(tool, given, payload["tool_response"])
    workspace.write_state(transcript, _rollout(payload).encode())
    return payload


def _rollout(payload: Mapping[str, Any]) -> str:
    """The shortest conversation that leads to the event, in Codex's own layout, which is not Claude Code's."""
    said = [("user", "input_text", "hello")] if "turn_id" in payload and "prompt" not in payload else []
    if payload.get("last_assistant_message"):
        said.append(("assistant", "output_text", payload["last_assistant_message"]))
    records: list[tuple[str, Any]] = [("session_meta", {"id": payload["session_id"], "cwd": payload["cwd"]})]
    for role, kind, text in said:
        records.append(("response_item", {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}))
    return "".join(json.dumps({"type": kind, "payload": body}, separators=(",", ":")) + "\n" for kind, body in records)
