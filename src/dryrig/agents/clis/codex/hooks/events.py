"""Each hook event's rules, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dryrig.agents.clis.claude.hooks.events import EVENTS as CLAUDE_EVENTS

# Each key of an answer with its JSON type (`object` takes anything), its allowed strings, or a table of its own keys.
Shapes = Mapping[str, Any]

_UNIVERSAL: Shapes = {"continue": bool, "stopReason": str, "suppressOutput": bool, "systemMessage": str}
_BLOCK: Shapes = {"decision": ("block",), "reason": str}
_CONTEXT: Shapes = {"additionalContext": str}
# Any of these will do as hookEventName, whichever event is being answered.
NAMEABLE = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact"),
    *("PostCompact", "SubagentStart", "SubagentStop", "Stop", "Interrupt"),
)


def _specific(shapes: Shapes) -> Shapes:
    return {"hookSpecificOutput": {"hookEventName": NAMEABLE, **shapes}}


@dataclass(frozen=True, kw_only=True)
class EventRules:
    # The payload field that a matcher is compared with, and all its values where they are a closed list.
    subject: str | None = None
    subjects: tuple[str, ...] = ()
    # What an answer may hold; None where the output is not read at all.
    answer: Shapes | None = field(default=None, hash=False)
    plain_lands: bool = False
    # What exit status 2 refuses; empty where it refuses nothing.
    refuses: str = ""
    reason_lands: bool = False
    # What `continue: false` does. It `voids` an answer in which it is not supported.
    on_halt: Literal["ignored", "voids", "refuses", "ends_turn", "allows_stop", "replaces_result"] = "ignored"
    default_timeout: float = 600.0
    max_timeout: float | None = None

    @property
    def about_tool(self) -> bool:
        return self.subject == "tool_name"

    @property
    def context_lands(self) -> bool:
        return "additionalContext" in (self.answer or {}).get("hookSpecificOutput", {})


_START = EventRules(answer={**_UNIVERSAL, **_specific(_CONTEXT)}, plain_lands=True)
_STOP = EventRules(answer={**_UNIVERSAL, **_BLOCK}, refuses="the stop", reason_lands=True, on_halt="allows_stop")
_COMPACT = EventRules(subject="trigger", subjects=("auto", "manual"), answer=_UNIVERSAL)
_VERDICT: Shapes = {"permissionDecision": ("allow", "deny", "ask"), "permissionDecisionReason": str}
_PERMISSION: Shapes = {
    "behavior": ("allow", "deny"),
    "message": str,
    "interrupt": bool,
    "updatedInput": object,
    "updatedPermissions": object,
}

EVENTS: dict[str, EventRules] = {
    "SessionStart": replace(
        _START, subject="source", subjects=("startup", "resume", "clear", "compact", "fork"), on_halt="refuses"
    ),
    "UserPromptSubmit": replace(
        _START, answer={**_UNIVERSAL, **_BLOCK, **_specific(_CONTEXT)}, refuses="the prompt", on_halt="refuses"
    ),
    "PreModelRequest": EventRules(),
    "PostModelRequest": EventRules(),
    "PreToolUse": EventRules(
        subject="tool_name",
        answer={
            **_UNIVERSAL,
            **_BLOCK,
            "decision": ("approve", "block"),
            **_specific({**_VERDICT, "updatedInput": object, **_CONTEXT}),
        },
        refuses="the call",
        reason_lands=True,
        on_halt="voids",
    ),
    "PermissionRequest": EventRules(
        subject="tool_name",
        answer={**_UNIVERSAL, **_specific({"decision": _PERMISSION})},
        refuses="the call",
        reason_lands=True,
        on_halt="voids",
    ),
    "PostToolUse": EventRules(
        subject="tool_name",
        answer={**_UNIVERSAL, **_BLOCK, **_specific({**_CONTEXT, "updatedMCPToolOutput": object})},
        reason_lands=True,
        on_halt="replaces_result",
    ),
    "PreCompact": replace(_COMPACT, on_halt="refuses"),
    "PostCompact": replace(_COMPACT, on_halt="ends_turn"),
    "SubagentStart": replace(_START, subject="agent_type"),
    "SubagentStop": replace(_STOP, subject="agent_type"),
    "Stop": _STOP,
    "Interrupt": EventRules(answer={"systemMessage": str}, default_timeout=1.0, max_timeout=3.0),
    "SessionEnd": EventRules(subject="reason", subjects=("other",), default_timeout=1.0, max_timeout=3.0),
}
# Those of Claude Code, whose layout Codex shares. It skips their hooks without a word.
ABSENT = tuple(event for event in CLAUDE_EVENTS if event not in EVENTS)
_INSTEAD = {
    "PostToolUseFailure": "PostToolUse, which also fires for a command that fails",
    "PostToolBatch": "PostToolUse",
    "UserPromptExpansion": "UserPromptSubmit",
    "Setup": "SessionStart",
}


def why_absent(event: str) -> str:
    return f"Codex has no {event} event" + (f"; use {_INSTEAD[event]}" if event in _INSTEAD else "")
