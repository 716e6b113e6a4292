"""Claude Code's hook events: what each one sends, and what a hook can do on it."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from dryrig.agents.hooks.events import EventKind, EventSpec, Halt, Schema

SPECIFIC = "hookSpecificOutput"


class Trait(Enum):
    """The special cases among Claude Code's events."""

    # The event runs beside the conversation: `hookEventName` is not compared, and only a block survives a failure.
    ASIDE = auto()
    # Exit status 2 is ignored when stdout is empty and stderr reports a missing file.
    FORGIVES_MISSING_SCRIPT = auto()
    # `"onFailure": "block"` is ignored, so that a broken hook cannot keep the agent going for ever.
    IGNORES_ON_FAILURE = auto()
    TIMEOUT_BLOCKS = auto()


_TOP_LEVEL: Schema = {
    "continue": bool,
    "suppressOutput": bool,
    "stopReason": str,
    "decision": ("approve", "block"),
    "reason": str,
    "systemMessage": str,
    "terminalSequence": str,
}


def answer_with(**specific: Any) -> Schema:
    """Return the schema of an answer that has these keys in `hookSpecificOutput`."""
    return {**_TOP_LEVEL, SPECIFIC: {"hookEventName": str, **specific}}


_CONTEXT = answer_with(additionalContext=str)
_VERDICT = {"permissionDecision": ("allow", "deny", "ask", "defer"), "permissionDecisionReason": str}

# The default values of payload fields.
_MODEL = "claude-opus-5-6"
_MODE = {"permission_mode": "default"}
_MODEL_STATE = {"effort": {"level": "medium"}, "model": _MODEL, "context_window": {"context_window_size": 1_000_000}}
_TURN = {**_MODE, **_MODEL_STATE}
_CALL = {**_TURN, "tool_name": "Bash", "tool_input": {}}
_USE = {**_CALL, "tool_use_id": "toolu_01dryrig0000000000000000"}
_AGENT = {"agent_id": "a0123456789abcdef", "agent_type": "general-purpose"}
_PENDING_WORK: dict[str, Any] = {"background_tasks": [], "session_crons": []}
_QUESTION = {"mcp_server_name": "example", "mode": "form"}

# Hooks that ask a model need a conversation to show it.
_WITHOUT_MODEL = ("command", "http", "mcp_tool")
_ALL_TYPES = (*_WITHOUT_MODEL, "prompt", "agent")
_KEEPS_WORKING = (Trait.FORGIVES_MISSING_SCRIPT, Trait.IGNORES_ON_FAILURE)

_BASE = EventSpec(answer=_TOP_LEVEL, hook_types=_WITHOUT_MODEL)
_ASIDE = replace(_BASE, traits=(Trait.ASIDE,))
_WITH_CONTEXT = replace(_BASE, answer=_CONTEXT, delivers_context=True)
_FEEDBACK = replace(_WITH_CONTEXT, hook_types=_ALL_TYPES, delivers_reason=True)
_GATE = replace(_BASE, hook_types=_ALL_TYPES, can_block=True, delivers_reason=True)
_PROMPT = replace(_WITH_CONTEXT, hook_types=_ALL_TYPES, delivers_stdout=True, can_block=True, on_halt=Halt.BLOCKS)
_STOP = replace(
    _FEEDBACK,
    kind=EventKind.STOP,
    fields={**_TURN, "stop_hook_active": False, "last_assistant_message": "done", **_PENDING_WORK},
    text_field="last_assistant_message",
    can_block=True,
    on_halt=Halt.ALLOWS_STOP,
    traits=_KEEPS_WORKING,
)
_COMPACTION = replace(_ASIDE, subject="trigger", subjects=("auto", "manual"))
_ELICITATION = replace(
    _ASIDE,
    subject="mcp_server_name",
    answer=answer_with(action=("accept", "decline", "cancel"), content=dict),
    can_block=True,
)
_TASK = replace(
    _GATE,
    fields={"task_id": "1", "task_subject": "Example task", "task_description": "Do the task"},
    text_field="task_subject",
)
_MODEL_SWITCH = replace(
    _BASE,
    subject="to_model",
    fields={
        "from_model": _MODEL,
        "to_model": "claude-sonnet-5-6",
        "requested_model": "sonnet",
        "source": "command",
        "context_tokens": 0,
        "prompt_cache_warm": False,
        "cache_ttl": "5m",
        "estimated_cache_write_usd": 0,
        "pricing": "catalog",
    },
)
_WORKTREE = replace(_BASE, can_block=True, traits=(Trait.ASIDE, Trait.TIMEOUT_BLOCKS))
_WATCH = replace(_ASIDE, answer=answer_with(watchPaths=list))
_WITH_ENV_FILE = ("Setup", "SessionStart", "CwdChanged", "FileChanged")

_SPECS = {
    "Setup": replace(
        _BASE,
        fields={"trigger": "init"},
        in_turn=False,
        hook_types=("command",),
        subject="trigger",
        subjects=("init", "maintenance"),
        answer=_CONTEXT,
    ),
    "SessionStart": replace(
        _WITH_CONTEXT,
        kind=EventKind.SESSION_START,
        fields={"source": "startup"},
        in_turn=False,
        hook_types=("command", "mcp_tool"),
        subject="source",
        subjects=("startup", "resume", "clear", "compact", "fork"),
        answer=answer_with(
            additionalContext=str, initialUserMessage=str, sessionTitle=str, watchPaths=list, reloadSkills=bool
        ),
        delivers_stdout=True,
    ),
    "InstructionsLoaded": replace(
        _ASIDE,
        fields={"file_path": "CLAUDE.md", "memory_type": "Project", "load_reason": "session_start"},
        in_turn=False,
        subject="load_reason",
    ),
    "UserPromptSubmit": replace(
        _PROMPT,
        kind=EventKind.PROMPT,
        fields={**_MODE, "prompt": "hello"},
        text_field="prompt",
        answer=answer_with(additionalContext=str, sessionTitle=str, suppressOriginalPrompt=bool),
        default_timeout=30.0,
    ),
    "UserPromptExpansion": replace(
        _PROMPT,
        kind=EventKind.SLASH_COMMAND,
        fields={
            **_MODE,
            "expansion_type": "slash_command",
            "command_name": "example",
            "command_args": "",
            "command_source": "projectSettings",
            "prompt": "/example",
        },
        text_field="command_args",
        subject="command_name",
        answer=answer_with(additionalContext=str, suppressOriginalPrompt=bool),
    ),
    "PreSkillShellCommand": replace(
        _GATE,
        kind=EventKind.INLINE_COMMAND,
        fields={**_USE, "command_name": "example", "command_source": "projectSettings", "invoked_by": "user"},
        hook_types=_WITHOUT_MODEL,
        answer=answer_with(**_VERDICT, updatedInput=dict),
        on_halt=Halt.BLOCKS,
    ),
    "PreToolUse": replace(
        _FEEDBACK,
        kind=EventKind.BEFORE_TOOL,
        fields=_USE,
        answer=answer_with(**_VERDICT, updatedInput=dict, additionalContext=str),
        can_block=True,
        on_halt=Halt.ENDS_TURN,
        how_to_block=f'to block, exit with status 2 or put "permissionDecision": "deny" in {SPECIFIC}',
    ),
    "PermissionRequest": replace(
        _BASE,
        kind=EventKind.PERMISSION,
        fields={**_CALL, "permission_suggestions": []},
        hook_types=(*_WITHOUT_MODEL, "prompt"),
        answer=answer_with(decision=dict),
        how_to_block=f'to block, put "decision": {{"behavior": "deny", "message": "..."}} in {SPECIFIC}',
    ),
    "PermissionDenied": replace(
        _BASE,
        fields={**_USE, "permission_mode": "auto", "reason": "Classifier unavailable"},
        hook_types=_ALL_TYPES,
        answer=answer_with(retry=bool),
    ),
    "PostToolUse": replace(
        _FEEDBACK,
        kind=EventKind.AFTER_TOOL,
        fields={**_USE, "tool_response": {}, "duration_ms": 1},
        answer=answer_with(
            additionalContext=str, classifierContext=str, updatedToolOutput=object, updatedMCPToolOutput=object
        ),
        on_halt=Halt.ENDS_TURN,
    ),
    "PostToolUseFailure": replace(
        _FEEDBACK,
        kind=EventKind.AFTER_TOOL_FAILURE,
        fields={**_USE, "error": "Exit code 1", "is_interrupt": False, "duration_ms": 1},
    ),
    "PostToolBatch": replace(
        _FEEDBACK,
        kind=EventKind.AFTER_TOOL_BATCH,
        fields={
            **_TURN,
            "tool_calls": [
                {"tool_name": "Bash", "tool_input": {"command": "true"}, "tool_use_id": "toolu_01", "tool_response": ""}
            ],
        },
        on_halt=Halt.ENDS_TURN,
    ),
    "MessageDisplay": replace(
        _BASE,
        fields={
            "turn_id": str(uuid.UUID(int=1)),
            "message_id": str(uuid.UUID(int=2)),
            "index": 0,
            "final": True,
            "delta": "done",
        },
        answer=answer_with(displayContent=str),
        default_timeout=10.0,
    ),
    "Stop": _STOP,
    "StopFailure": replace(
        _ASIDE,
        fields={**_MODEL_STATE, "error": "server_error", "last_assistant_message": "API Error: 500"},
        subject="error",
    ),
    "Interrupt": replace(
        _ASIDE, fields={**_TURN, "source": "user", "reason": "stop", "via": "client"}, subject="source"
    ),
    "SubagentStart": replace(_WITH_CONTEXT, kind=EventKind.SUBAGENT_START, fields=_AGENT, subject="agent_type"),
    "SubagentStop": replace(
        _STOP,
        kind=EventKind.SUBAGENT_STOP,
        fields={**_STOP.fields, **_AGENT, "agent_transcript_path": ""},
        subject="agent_type",
    ),
    "TeammateIdle": replace(
        _GATE, fields={**_MODE, "teammate_name": "example", "team_name": "example"}, traits=_KEEPS_WORKING
    ),
    "PreCompact": replace(
        _COMPACTION,
        kind=EventKind.BEFORE_COMPACTION,
        fields={"trigger": "manual", "custom_instructions": None},
        can_block=True,
        how_to_add_context="print plain text to add it to the summary's instructions",
    ),
    "PostCompact": replace(
        _COMPACTION,
        fields={"trigger": "manual", "compact_summary": "<summary>The user said hello.</summary>"},
    ),
    "Notification": replace(
        _ASIDE,
        fields={"message": "Claude needs your permission to use Bash", "notification_type": "permission_prompt"},
        text_field="message",
        subject="notification_type",
        answer=_CONTEXT,
    ),
    "Elicitation": replace(
        _ELICITATION,
        fields={**_QUESTION, "message": "Continue?", "requested_schema": {"type": "object", "properties": {}}},
    ),
    "ElicitationResult": replace(_ELICITATION, fields={**_QUESTION, "action": "accept"}),
    "TaskCreated": _TASK,
    "TaskCompleted": replace(_TASK, traits=_KEEPS_WORKING),
    "PreModelSwitch": replace(
        _MODEL_SWITCH,
        answer=answer_with(permissionDecision=("allow", "deny", "ask"), permissionDecisionReason=str),
        can_block=True,
        delivers_reason=True,
        traits=(Trait.TIMEOUT_BLOCKS,),
    ),
    "PostModelSwitch": replace(_MODEL_SWITCH, answer=_CONTEXT, delivers_stdout=True, delivers_context=True),
    "CwdChanged": replace(_WATCH, fields={"old_cwd": ".", "new_cwd": "."}),
    "FileChanged": replace(_WATCH, fields={"file_path": "example.txt", "event": "change"}, subject="file_path"),
    "ConfigChange": replace(
        _ASIDE,
        fields={"source": "project_settings", "file_path": ".claude/settings.json"},
        subject="source",
        can_block=True,
    ),
    "DirectoryAdded": replace(_ASIDE, fields={"directory": ".", "source": "register_repo_root"}, subject="source"),
    "WorktreeCreate": replace(_WORKTREE, fields={"name": "example"}, answer=answer_with(worktreePath=str)),
    "WorktreeRemove": replace(_WORKTREE, fields={"worktree_path": ".claude/worktrees/example"}),
    "SessionEnd": replace(_ASIDE, fields={"reason": "other"}, subject="reason", default_timeout=1.5),
}


def _completed(event: str, spec: EventSpec) -> EventSpec:
    """Return `spec` with what follows from its name, its fields and its abilities."""
    if spec.can_block:
        to_block = 'to block, exit with status 2 or print {"decision": "block", "reason": "..."}'
    elif spec.delivers_reason:
        to_block = "to tell the model, exit with status 2; to stop a call, use PreToolUse"
    else:
        to_block = f"{event} cannot block, so use an event that can, such as PreToolUse or UserPromptSubmit"
    if spec.delivers_context:
        to_add = f'print {{"{SPECIFIC}": {{"hookEventName": "{event}", "additionalContext": "..."}}}}'
    else:
        to_add = f"{event} cannot add context, so use an event that can, such as SessionStart or UserPromptSubmit"
    env_file = {"CLAUDE_ENV_FILE": f"{{state}}/session-env/{event.lower()}-hook-0.sh"}
    return replace(
        spec,
        subject="tool_name" if "tool_name" in spec.fields else spec.subject,
        variables=env_file if event in _WITH_ENV_FILE else {},
        how_to_block=spec.how_to_block or to_block,
        how_to_add_context=spec.how_to_add_context or to_add,
    )


EVENTS: Mapping[str, EventSpec] = {event: _completed(event, spec) for event, spec in _SPECS.items()}
