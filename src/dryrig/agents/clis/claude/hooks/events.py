"""Each hook event's rules, as data."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

# A JSON type (`object` takes anything, `list` is a list of strings), or the strings that are allowed.
Shape = type | tuple[str, ...]

TOP_LEVEL: Mapping[str, Shape] = {
    "continue": bool,
    "suppressOutput": bool,
    "stopReason": str,
    "decision": ("approve", "block"),
    "reason": str,
    "systemMessage": str,
    "terminalSequence": str,
    "hookSpecificOutput": dict,
}
PERMISSION_ANSWERS: Mapping[str, Mapping[str, Shape]] = {
    "allow": {"updatedInput": dict, "updatedPermissions": object},
    "deny": {"message": str, "interrupt": bool},
}


@dataclass(frozen=True, kw_only=True)
class EventRules:
    # The payload field that a matcher is compared with; None where matchers are ignored.
    subject: str | None = None
    # Every value of that field, where the CLI has a closed list.
    subjects: tuple[str, ...] = ()
    # The keys of `hookSpecificOutput`; None where the event has none, so that giving one voids the output.
    fields: Mapping[str, Shape] | None = field(default=None, hash=False)
    # Whether plain stdout, and `additionalContext`, reach the model.
    plain_lands: bool = False
    context_lands: bool = False
    # What exit status 2 or `decision: "block"` refuses; empty where they refuse nothing.
    refuses: str = ""
    # Whether the reason given with them reaches the model.
    reason_lands: bool = False
    # What `continue: false` does.
    on_halt: Literal["ignored", "ends_turn", "refuses", "allows_stop"] = "ignored"
    # Whether exit status 2 is overlooked when stderr reports a missing file and stdout is empty.
    forgives_missing_script: bool = False
    # Run beside the conversation: `hookEventName` is not compared, and only a block outlives a failing status.
    aside: bool = False
    # Seconds that the CLI waits for a hook with no `timeout` of its own.
    default_timeout: float = 600.0
    # Whether a hook that times out refuses the action, where on other events the action goes ahead.
    timeout_refuses: bool = False
    # Whether `"onFailure": "block"` is ignored, so that a broken hook cannot keep the agent going for ever.
    ignores_on_failure: bool = False

    @property
    def about_tool(self) -> bool:
        """Only these events weigh a hook's `if`."""
        return self.subject == "tool_name"


_CONTEXT: Mapping[str, Shape] = {"additionalContext": str}
_VERDICT: Mapping[str, Shape] = {
    "permissionDecision": ("allow", "deny", "ask", "defer"),
    "permissionDecisionReason": str,
}
_ELICITATION: Mapping[str, Shape] = {"action": ("accept", "decline", "cancel"), "content": dict}
_PROMPT = EventRules(plain_lands=True, context_lands=True, refuses="the prompt", on_halt="refuses")
_STOP = EventRules(
    fields=_CONTEXT,
    context_lands=True,
    refuses="the stop",
    reason_lands=True,
    on_halt="allows_stop",
    forgives_missing_script=True,
    ignores_on_failure=True,
)

EVENTS: dict[str, EventRules] = {
    "Setup": EventRules(subject="trigger", subjects=("init", "maintenance"), fields=_CONTEXT),
    "SessionStart": EventRules(
        subject="source",
        subjects=("startup", "resume", "clear", "compact", "fork"),
        fields={**_CONTEXT, "initialUserMessage": str, "sessionTitle": str, "watchPaths": list, "reloadSkills": bool},
        plain_lands=True,
        context_lands=True,
    ),
    "InstructionsLoaded": EventRules(subject="load_reason", aside=True),
    "UserPromptSubmit": replace(
        _PROMPT, fields={**_CONTEXT, "sessionTitle": str, "suppressOriginalPrompt": bool}, default_timeout=30.0
    ),
    "UserPromptExpansion": replace(
        _PROMPT, subject="command_name", fields={**_CONTEXT, "suppressOriginalPrompt": bool}
    ),
    "PreSkillShellCommand": EventRules(
        subject="tool_name",
        fields={**_VERDICT, "updatedInput": dict},
        refuses="the command",
        reason_lands=True,
        on_halt="refuses",
    ),
    "PreToolUse": EventRules(
        subject="tool_name",
        fields={**_VERDICT, "updatedInput": dict, **_CONTEXT},
        context_lands=True,
        refuses="the call",
        reason_lands=True,
        on_halt="ends_turn",
    ),
    "PermissionRequest": EventRules(subject="tool_name", fields={"decision": dict}),
    "PermissionDenied": EventRules(subject="tool_name", fields={"retry": bool}),
    "PostToolUse": EventRules(
        subject="tool_name",
        fields={**_CONTEXT, "classifierContext": str, "updatedToolOutput": object, "updatedMCPToolOutput": object},
        context_lands=True,
        reason_lands=True,
        on_halt="ends_turn",
    ),
    "PostToolUseFailure": EventRules(subject="tool_name", fields=_CONTEXT, context_lands=True, reason_lands=True),
    "PostToolBatch": EventRules(fields=_CONTEXT, context_lands=True, reason_lands=True, on_halt="ends_turn"),
    "MessageDisplay": EventRules(fields={"displayContent": str}, default_timeout=10.0),
    "Stop": _STOP,
    "StopFailure": EventRules(subject="error", aside=True),
    "Interrupt": EventRules(subject="source", aside=True),
    "SubagentStart": EventRules(subject="agent_type", fields=_CONTEXT, context_lands=True),
    "SubagentStop": replace(_STOP, subject="agent_type"),
    "TeammateIdle": EventRules(
        refuses="going idle", reason_lands=True, forgives_missing_script=True, ignores_on_failure=True
    ),
    "PreCompact": EventRules(subject="trigger", subjects=("manual", "auto"), refuses="the compaction", aside=True),
    "PostCompact": EventRules(subject="trigger", subjects=("manual", "auto"), aside=True),
    "Notification": EventRules(subject="notification_type", fields=_CONTEXT, aside=True),
    "Elicitation": EventRules(subject="mcp_server_name", fields=_ELICITATION, refuses="the question", aside=True),
    "ElicitationResult": EventRules(subject="mcp_server_name", fields=_ELICITATION, refuses="the answer", aside=True),
    "TaskCreated": EventRules(refuses="the new task", reason_lands=True),
    "TaskCompleted": EventRules(
        refuses="completing the task", reason_lands=True, forgives_missing_script=True, ignores_on_failure=True
    ),
    "PreModelSwitch": EventRules(
        subject="to_model",
        fields={**_VERDICT, "permissionDecision": ("allow", "deny", "ask")},
        refuses="the switch",
        timeout_refuses=True,
        reason_lands=True,
    ),
    "PostModelSwitch": EventRules(subject="to_model", fields=_CONTEXT, plain_lands=True, context_lands=True),
    "CwdChanged": EventRules(fields={"watchPaths": list}, aside=True),
    "FileChanged": EventRules(subject="file_path", fields={"watchPaths": list}, aside=True),
    "ConfigChange": EventRules(subject="source", refuses="the change", aside=True),
    "DirectoryAdded": EventRules(subject="source", aside=True),
    "WorktreeCreate": EventRules(
        fields={"worktreePath": str}, refuses="the worktree", aside=True, timeout_refuses=True
    ),
    "WorktreeRemove": EventRules(refuses="the removal", aside=True, timeout_refuses=True),
    "SessionEnd": EventRules(subject="reason", aside=True, default_timeout=1.5),
}
_WITH_A_CONVERSATION = (
    *("UserPromptSubmit", "UserPromptExpansion", "PreToolUse", "PermissionDenied", "PostToolUse"),
    *("PostToolUseFailure", "PostToolBatch", "Stop", "SubagentStop", "TeammateIdle", "TaskCreated", "TaskCompleted"),
)
# The events on which the CLI runs each type of hook.
EVENTS_OF_TYPE: Mapping[str, Collection[str]] = {
    "command": EVENTS.keys(),
    "http": EVENTS.keys() - {"Setup", "SessionStart"},
    "mcp_tool": EVENTS.keys() - {"Setup"},
    "prompt": (*_WITH_A_CONVERSATION, "PermissionRequest"),
    "agent": _WITH_A_CONVERSATION,
}
