"""What the CLI makes of a hook that fails, with and without `"onFailure": "block"` in its entry."""

from __future__ import annotations

import json

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.reply import Reply
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect

_INVALID = ("malformed", "misfit", "misnamed")


def blocks_on_failure(hook: Hook) -> bool:
    if hook.is_async or EVENTS[hook.event].ignores_on_failure:
        return False
    return bool(hook.entry.get("onFailure", "continue") != "continue")


def timeout_effect(hook: Hook, crash: str) -> HookEffect:
    rules = EVENTS[hook.event]
    can_refuse = bool(rules.refuses) or hook.event == "PermissionRequest"
    fails_closed = blocks_on_failure(hook)
    return HookEffect(
        blocked=rules.timeout_refuses or (fails_closed and can_refuse),
        halted=fails_closed and hook.event == "PostToolBatch",
        crash=crash,
    )


def is_failure(hook: Hook, reply: Reply, exit_code: int | None) -> bool:
    """Whether an ending is one that `onFailure` applies to. A refusal in valid JSON stands as it is."""
    if exit_code == 2 or _refuses(hook.event, reply):
        return False
    return exit_code != 0 or bool(why_invalid(hook, reply))


def why_invalid(hook: Hook, reply: Reply) -> str:
    """A block for output that the CLI cannot read is no decision of the hook's."""
    if hook.kind == "http" and reply.kind == "text":
        return "its response is not JSON"
    if reply.data.get("async") is True:
        return ""
    return f"its output is invalid ({reply.fault})" if reply.kind in _INVALID else ""


def as_block(event: str, reply: Reply, reason: str) -> tuple[int, str, str]:
    """The exit status, stdout and stderr of a hook that would have the effect which the CLI gives to a failure."""
    if event == "PermissionRequest":
        answer = {"hookEventName": event, "decision": {"behavior": "deny", "message": reason}}
        return 0, json.dumps({"hookSpecificOutput": answer}), ""
    halt = {key: reply.fields[key] for key in ("continue", "stopReason") if key in reply.fields}
    return 2, json.dumps(halt) if halt.get("continue") is False else "", reason


def _refuses(event: str, reply: Reply) -> bool:
    specific = reply.fields.get("hookSpecificOutput", {})
    if event == "PermissionRequest":
        return bool(specific.get("decision", {}).get("behavior") == "deny")
    denies = "permissionDecision" in (EVENTS[event].fields or ()) and specific.get("permissionDecision") == "deny"
    return denies or reply.fields.get("decision") == "block"
