"""The JSON that the CLI writes to a hook's stdin."""

from __future__ import annotations

import json
import posixpath
import re
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.tools import ALIASES, PATH_KEYS, SAMPLE_INPUTS, input_fault, sample_response
from dryrig.core.errors import InvalidInput, nearest, unknown
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace

_compact = json.JSONEncoder(separators=(",", ":")).encode

_MODEL = "claude-opus-5-6"
_MODE = {"permission_mode": "default"}
_MODEL_STATE = {"effort": {"level": "medium"}, "model": _MODEL, "context_window": {"context_window_size": 1_000_000}}
_TURN = {**_MODE, **_MODEL_STATE}
_CALL = {**_TURN, "tool_name": "Bash", "tool_input": {}}
_USE = {**_CALL, "tool_use_id": "toolu_01dryrig0000000000000000"}
_AGENT = {"agent_id": "a0123456789abcdef", "agent_type": "general-purpose"}
_STOP = {
    **_TURN,
    "stop_hook_active": False,
    "last_assistant_message": "done",
    "background_tasks": [],
    "session_crons": [],
}
_TASK = {"task_id": "1", "task_subject": "Example task", "task_description": "Do the task"}
_QUESTION = {"mcp_server_name": "example", "mode": "form"}
_SWITCH = {
    "from_model": _MODEL,
    "to_model": "claude-sonnet-5-6",
    "requested_model": "sonnet",
    "source": "command",
    "context_tokens": 0,
    "prompt_cache_warm": False,
    "cache_ttl": "5m",
    "estimated_cache_write_usd": 0,
    "pricing": "catalog",
}

# Each event's own fields, with the values that stand in for those that a test leaves out.
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "Setup": {"trigger": "init"},
    "SessionStart": {"source": "startup"},
    "InstructionsLoaded": {"file_path": "CLAUDE.md", "memory_type": "Project", "load_reason": "session_start"},
    "UserPromptSubmit": {**_MODE, "prompt": "hello"},
    "UserPromptExpansion": {
        **_MODE,
        "expansion_type": "slash_command",
        "command_name": "example",
        "command_args": "",
        "command_source": "projectSettings",
        "prompt": "/example",
    },
    "PreSkillShellCommand": {
        **_USE,
        "command_name": "example",
        "command_source": "projectSettings",
        "invoked_by": "user",
    },
    "PreToolUse": _USE,
    "PermissionRequest": {**_CALL, "permission_suggestions": []},
    "PermissionDenied": {**_USE, "permission_mode": "auto", "reason": "Classifier unavailable"},
    "PostToolUse": {**_USE, "tool_response": {}, "duration_ms": 1},
    "PostToolUseFailure": {**_USE, "error": "Exit code 1", "is_interrupt": False, "duration_ms": 1},
    "PostToolBatch": {
        **_TURN,
        "tool_calls": [
            {"tool_name": "Bash", "tool_input": {"command": "true"}, "tool_use_id": "toolu_01", "tool_response": ""}
        ],
    },
    "MessageDisplay": {
        "turn_id": str(uuid.UUID(int=1)),
        "message_id": str(uuid.UUID(int=2)),
        "index": 0,
        "final": True,
        "delta": "done",
    },
    "Stop": _STOP,
    "StopFailure": {**_MODEL_STATE, "error": "server_error", "last_assistant_message": "API Error: 500"},
    "Interrupt": {**_TURN, "source": "user", "reason": "stop", "via": "client"},
    "SubagentStart": _AGENT,
    "SubagentStop": {**_STOP, **_AGENT, "agent_transcript_path": ""},
    "TeammateIdle": {**_MODE, "teammate_name": "example", "team_name": "example"},
    "PreCompact": {"trigger": "manual", "custom_instructions": None},
    "PostCompact": {"trigger": "manual", "compact_summary": "<summary>The user said hello.</summary>"},
    "Notification": {"message": "Claude needs your permission to use Bash", "notification_type": "permission_prompt"},
    "Elicitation": {**_QUESTION, "message": "Continue?", "requested_schema": {"type": "object", "properties": {}}},
    "ElicitationResult": {**_QUESTION, "action": "accept"},
    "TaskCreated": _TASK,
    "TaskCompleted": _TASK,
    "PreModelSwitch": _SWITCH,
    "PostModelSwitch": _SWITCH,
    "CwdChanged": {"old_cwd": ".", "new_cwd": "."},
    "FileChanged": {"file_path": "example.txt", "event": "change"},
    "ConfigChange": {"source": "project_settings", "file_path": ".claude/settings.json"},
    "DirectoryAdded": {"directory": ".", "source": "register_repo_root"},
    "WorktreeCreate": {"name": "example"},
    "WorktreeRemove": {"worktree_path": ".claude/worktrees/example"},
    "SessionEnd": {"reason": "other"},
}
_BEFORE_ANY_PROMPT = ("Setup", "SessionStart", "InstructionsLoaded")
_PATH_FIELDS = ("file_path", "old_cwd", "new_cwd", "directory", "worktree_path", "transcript_path")
_COMMON = {"session_id", "transcript_path", "cwd", "prompt_id", "hook_event_name", *_TURN, *_AGENT}
_OCCASIONAL = {"mcp_server", "title", "content", "url", "elicitation_id", "error_details", "globs", "session_title"}
_TEXT_FIELDS = ("cwd", "session_id", "prompt", "agent_transcript_path", *_PATH_FIELDS)


def own_fields(event: str) -> set[str]:
    """The fields that say what happened, as against those of the session."""
    return _DEFAULTS[event].keys() - (_COMMON - _AGENT.keys()) - {"tool_use_id"}


def possible_fields(event: str) -> set[str]:
    return _DEFAULTS[event].keys() | _COMMON | _OCCASIONAL


def check_event(event: Mapping[str, Any]) -> list[str]:
    """A misspelt field is refused: its default would stand in, and the hook would be tested on something else."""
    name = event["hook_event_name"]
    if name not in EVENTS:
        raise InvalidInput(unknown("hook event", name, EVENTS), path=("hook_event_name",))
    rules, notes = EVENTS[name], []
    for key, value in event.items():
        if key == "tool_input" or key == rules.subject or key in _TEXT_FIELDS:
            with inside(key):
                convert(value, dict if key == "tool_input" else str, f"event.{key}")
        if key in _DEFAULTS[name] or key in _COMMON or key in _OCCASIONAL:
            continue
        meant = nearest(key, _DEFAULTS[name].keys() - event.keys() - _COMMON)
        if meant and not any(key in fields for fields in _DEFAULTS.values()):
            raise InvalidInput(unknown(f"{name} field", key, [meant]), path=(key,))
        if rules.about_tool and "tool_input" not in event and any(key in sample for sample in SAMPLE_INPUTS.values()):
            raise InvalidInput(f"{key!r} belongs inside tool_input", path=(key,))
        notes.append(f"the CLI is not known to send {key!r} with {name}, so a hook should not rely on it")
    if rules.subjects and event.get(rules.subject or "", rules.subjects[0]) not in rules.subjects:
        field = rules.subject or ""
        raise InvalidInput(unknown(f"{name} {field}", event[field], rules.subjects), path=(field,))
    if rules.about_tool and "tool_input" in event:
        if "tool_name" not in event and "command" not in event["tool_input"]:
            raise InvalidInput("the event has a tool_input but no tool_name; add it", path=("tool_input",))
        if fault := input_fault(event.get("tool_name", "Bash"), event["tool_input"]):
            notes.append(f"the CLI would reject this tool_input before any hook saw it: {fault}")
    return notes


def build_payload(event: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    name = event["hook_event_name"]
    session = str(uuid.uuid4())
    transcript = f"projects/{re.sub('[^A-Za-z0-9]', '-', workspace.inner_project)[:200]}/{session}"
    payload: dict[str, Any] = {
        "session_id": session,
        "transcript_path": f"{workspace.inner_state}/{transcript}.jsonl",
        "cwd": workspace.inner_project,
        **({} if name in _BEFORE_ANY_PROMPT else {"prompt_id": str(uuid.uuid4())}),
        "hook_event_name": name,
        **msgspec.to_builtins(_DEFAULTS[name]),  # A deep copy.
        **event,
    }
    for key in payload.keys() & _PATH_FIELDS:
        payload[key] = _absolute(payload[key], payload["cwd"], workspace.inner_home)
    if EVENTS[name].about_tool:
        _complete_call(payload, event, workspace.inner_home)
    if name == "UserPromptExpansion":
        _complete_expansion(payload, event)
    workspace.write_state(f"{transcript}.jsonl", _transcript(payload))
    if name == "SubagentStop" and "agent_transcript_path" not in event:
        inner = f"{transcript}/subagents/agent-{_AGENT['agent_id']}.jsonl"
        payload["agent_transcript_path"] = f"{workspace.inner_state}/{inner}"
        workspace.write_state(inner, _transcript(payload))
    return payload


def _absolute(path: str, cwd: str, home: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return posixpath.normpath(posixpath.join(cwd, path)) if path else path


def _complete_call(payload: dict[str, Any], event: Mapping[str, Any], home: str) -> None:
    tool = payload["tool_name"] = ALIASES.get(payload["tool_name"], payload["tool_name"])
    tool_input = payload["tool_input"] = dict(event.get("tool_input", SAMPLE_INPUTS.get(tool, {})))
    if tool in PATH_KEYS and isinstance(tool_input.get(PATH_KEYS[tool]), str):
        tool_input[PATH_KEYS[tool]] = _absolute(tool_input[PATH_KEYS[tool]], payload["cwd"], home)
    if tool == "Edit":
        tool_input.setdefault("replace_all", False)
    if "tool_response" in payload and "tool_response" not in event:
        payload["tool_response"] = sample_response(tool, tool_input)


def _complete_expansion(payload: dict[str, Any], event: Mapping[str, Any]) -> None:
    """The prompt and the command's name and arguments say the same, so either gives the other."""
    if "prompt" in event:
        name, _, arguments = event["prompt"].removeprefix("/").partition(" ")
        payload.update({"command_name": name, "command_args": arguments, **event})
    else:
        payload["prompt"] = f"/{payload['command_name']} {payload['command_args']}".rstrip()


def _transcript(payload: Mapping[str, Any]) -> bytes:
    """The shortest conversation that leads to the event, since Stop hooks often read the last answer from it."""
    messages: list[dict[str, Any]] = []
    if "prompt_id" in payload and "prompt" not in payload:
        messages.append({"role": "user", "content": "hello"})
    if "last_assistant_message" in payload:
        messages.append({"role": "assistant", "content": [{"type": "text", "text": payload["last_assistant_message"]}]})
    common = {"sessionId": payload["session_id"], "cwd": payload["cwd"]}
    entries = [{"type": message["role"], "message": message, **common} for message in messages]
    return "".join([f"{_compact(entry)}\n" for entry in entries]).encode()
