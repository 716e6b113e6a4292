"""Codex's hook events: what each one sends, and what a hook can do on it."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dryrig.agents.hooks.events import EventKind, EventSpec, Halt, Schema

SPECIFIC = "hookSpecificOutput"
# Codex sets its limits in tokens, which it counts as four bytes each.
TOKEN_BYTES = 4
CONTEXT_LIMIT = 2_500 * TOKEN_BYTES
_TOOL_RESULT_LIMIT = 12_000 * TOKEN_BYTES

# Codex accepts any of these as hookEventName, whichever event is being answered.
_EVENT_NAMES = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact"),
    *("PostCompact", "SubagentStart", "SubagentStop", "Stop", "Interrupt"),
)
_UNIVERSAL: Schema = {"continue": bool, "stopReason": str, "suppressOutput": bool, "systemMessage": str}
_BLOCKING: Schema = {**_UNIVERSAL, "decision": ("block",), "reason": str}


def answer_with(top_level: Schema, **specific: Any) -> Schema:
    """Return the schema of an answer that has these keys at its top level and in `hookSpecificOutput`."""
    return {**top_level, SPECIFIC: {"hookEventName": _EVENT_NAMES, **specific}}


# The default values of payload fields.
_MODEL = {"model": "gpt-5.5"}
_MODE = {**_MODEL, "permission_mode": "default"}
_CALL = {**_MODE, "tool_name": "Bash", "tool_input": {}}
_USE = {"tool_use_id": "call_dryrig000000000000000000"}
_AGENT = {"agent_id": str(uuid.UUID(int=1)), "agent_type": "default"}
_TOKEN_KINDS = ("input", "cached_input", "cache_write_input", "output", "reasoning_output", "total")
_USAGE = {f"{kind}_tokens": 0 for kind in _TOKEN_KINDS}

_BASE = EventSpec(hook_types=("command", "mcp_tool"), reason_limit=CONTEXT_LIMIT)
_START = replace(
    _BASE, answer=answer_with(_UNIVERSAL, additionalContext=str), delivers_stdout=True, delivers_context=True
)
_TOOL_GATE = replace(
    _BASE,
    subject="tool_name",
    can_block=True,
    delivers_reason=True,
    reason_limit=_TOOL_RESULT_LIMIT,
    on_halt=Halt.INVALID,
)
_STOP = replace(
    _BASE,
    kind=EventKind.STOP,
    fields={**_MODE, "stop_hook_active": False, "last_assistant_message": "done"},
    text_field="last_assistant_message",
    answer=_BLOCKING,
    can_block=True,
    delivers_reason=True,
    on_halt=Halt.ALLOWS_STOP,
)
_COMPACTION = replace(
    _BASE, fields={**_MODEL, "trigger": "manual"}, subject="trigger", subjects=("auto", "manual"), answer=_UNIVERSAL
)
_BRIEF = replace(_BASE, default_timeout=1.0, max_timeout=3.0)

_SPECS = {
    "SessionStart": replace(
        _START,
        kind=EventKind.SESSION_START,
        fields={**_MODE, "source": "startup"},
        in_turn=False,
        subject="source",
        subjects=("startup", "resume", "clear", "compact", "fork"),
        on_halt=Halt.BLOCKS,
    ),
    "UserPromptSubmit": replace(
        _START,
        kind=EventKind.PROMPT,
        fields={**_MODE, "prompt": "hello"},
        text_field="prompt",
        answer=answer_with(_BLOCKING, additionalContext=str),
        can_block=True,
        on_halt=Halt.BLOCKS,
    ),
    "PreModelRequest": replace(_BASE, fields=_MODEL),
    "PostModelRequest": replace(_BASE, fields={**_MODEL, "status": "completed", "error": None, "token_usage": _USAGE}),
    "PreToolUse": replace(
        _TOOL_GATE,
        kind=EventKind.BEFORE_TOOL,
        fields={**_CALL, **_USE},
        answer=answer_with(
            {**_BLOCKING, "decision": ("approve", "block")},
            permissionDecision=("allow", "deny", "ask"),
            permissionDecisionReason=str,
            updatedInput=object,
            additionalContext=str,
        ),
        delivers_context=True,
    ),
    "PermissionRequest": replace(
        _TOOL_GATE,
        kind=EventKind.PERMISSION,
        fields=_CALL,
        answer=answer_with(
            _UNIVERSAL,
            decision={
                "behavior": ("allow", "deny"),
                "message": str,
                "interrupt": bool,
                "updatedInput": object,
                "updatedPermissions": object,
            },
        ),
    ),
    "PostToolUse": replace(
        _BASE,
        kind=EventKind.AFTER_TOOL,
        fields={**_CALL, "tool_response": None, **_USE},
        subject="tool_name",
        answer=answer_with(_BLOCKING, additionalContext=str, updatedMCPToolOutput=object),
        delivers_context=True,
        delivers_reason=True,
        on_halt=Halt.REPLACES_RESULT,
    ),
    "PreCompact": replace(_COMPACTION, kind=EventKind.BEFORE_COMPACTION, on_halt=Halt.BLOCKS),
    "PostCompact": replace(_COMPACTION, on_halt=Halt.ENDS_TURN),
    "SubagentStart": replace(_START, kind=EventKind.SUBAGENT_START, fields={**_MODE, **_AGENT}, subject="agent_type"),
    "SubagentStop": replace(
        _STOP,
        kind=EventKind.SUBAGENT_STOP,
        fields={**_STOP.fields, **_AGENT, "agent_transcript_path": ""},
        subject="agent_type",
    ),
    "Stop": _STOP,
    "Interrupt": replace(_BRIEF, fields=_MODE, answer={"systemMessage": str}),
    "SessionEnd": replace(
        _BRIEF,
        fields={"reason": "other"},
        in_turn=False,
        allows_async=False,
        subject="reason",
        subjects=("other",),
    ),
}


def _with_advice(event: str, spec: EventSpec) -> EventSpec:
    """Return `spec` with the advice that follows from its abilities."""
    if spec.can_block:
        to_block = "to block, print the reason on stderr and exit with status 2"
    elif spec.delivers_reason:
        to_block = "to tell the model, print on stderr and exit with status 2; to stop a call, use PreToolUse"
    elif spec.on_halt is Halt.BLOCKS:
        to_block = 'to block, print {"continue": false} and exit with status 0'
    else:
        to_block = f"{event} cannot block, so use an event that can, such as PreToolUse or UserPromptSubmit"
    if spec.delivers_context:
        to_add = f'print {{"{SPECIFIC}": {{"hookEventName": "{event}", "additionalContext": "..."}}}}'
    elif spec.kind.is_stop:
        to_add = 'to make the agent continue with it, print {"decision": "block", "reason": "..."}'
    else:
        to_add = (
            f"{event} cannot add context in Codex, so use an event that can, such as SessionStart or UserPromptSubmit"
        )
    return replace(spec, how_to_block=to_block, how_to_add_context=to_add)


EVENTS: Mapping[str, EventSpec] = {event: _with_advice(event, spec) for event, spec in _SPECS.items()}
