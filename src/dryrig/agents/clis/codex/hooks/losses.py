"""Answers that fit the schema and that Codex discards all the same, and words for how to get through to it."""

from __future__ import annotations

import re

from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.reply import Reply, trim

_MEANS_SOMETHING = re.compile(
    r"""(?i)(?:context|message|text|reason|feedback|updated\w+)["']\s*:\s*(?!null|"")[^\s]"""
    r"""|["'](?:block|den[yi]|ask|defer|reject)|["'](?:continue|allow\w*|approved?|ok)["']\s*:\s*false"""
)


def how_to_add_context(event: str) -> str:
    if EVENTS[event].context_lands:
        return f'print {{"hookSpecificOutput": {{"hookEventName": "{event}", "additionalContext": "..."}}}}'
    if EVENTS[event].refuses == "the stop":
        return 'to send the agent on with it, print {"decision": "block", "reason": "..."}'
    return f"{event} cannot add context in Codex, so use an event that can, such as SessionStart or UserPromptSubmit"


def how_to_block(event: str) -> str:
    rules = EVENTS[event]
    if rules.refuses:
        return "to block, print the reason on stderr and exit with status 2"
    if rules.reason_lands:
        return "to tell the model, print on stderr and exit with status 2; to stop a call, use PreToolUse"
    if rules.on_halt == "refuses":
        return 'to block, print {"continue": false} and exit with status 0'
    return f"{event} cannot block, so use an event that can, such as PreToolUse or UserPromptSubmit"


def means_something(reply: Reply) -> bool:
    """Whether a discarded answer held a refusal, a rewrite or text, as `{"suppressOutput": true}` does not."""
    return bool(_MEANS_SOMETHING.search(reply.text[:100_000]))


def why_unsupported(event: str, reply: Reply) -> tuple[str, str] | None:
    """The code, and the cause with its fix, if Codex counts a well-formed answer as a failure of the hook."""
    rules, top, specific = EVENTS[event], reply.data, reply.specific
    if rules.on_halt == "voids" and top.get("continue") is False:
        return "halt-voids", f'Codex does not support "continue": false on {event}; remove it; {how_to_block(event)}'
    answer = specific.get("decision", {})
    unsupported = {
        "stopReason": rules.on_halt == "voids" and "stopReason" in top,
        "suppressOutput": rules.about_tool and top.get("suppressOutput"),
        "updatedMCPToolOutput": "updatedMCPToolOutput" in specific,
        "updatedInput": "updatedInput" in answer,
        "updatedPermissions": "updatedPermissions" in answer,
        "interrupt": answer.get("interrupt"),
    }
    for key in (key for key, is_given in unsupported.items() if is_given):
        return "invalid-output", f'Codex does not support the key "{key}" on {event}; remove it'
    if specific.keys() & {"permissionDecision", "permissionDecisionReason", "updatedInput"}:
        return _about_verdict(reply)
    if top.get("decision") == "approve":
        return "approval-ignored", 'Codex does not support "decision": "approve"; leave it out to let the call go on'
    if top.get("decision") == "block" and not trim(top.get("reason")):
        return "block-without-reason", 'Codex takes no block without a reason; add a "reason" that is not empty'
    if rules.about_tool and "reason" in top and "decision" not in top and top.get("continue") is not False:
        return "invalid-output", 'Codex takes the key "reason" only beside "decision": "block"; add that, or remove it'
    return None


def _about_verdict(reply: Reply) -> tuple[str, str] | None:
    specific = reply.specific
    decision = specific.get("permissionDecision")
    if decision == "ask":
        return "ask-ignored", 'Codex does not support "ask", and runs the call without asking; use "deny" with a reason'
    if decision == "deny" and not trim(specific.get("permissionDecisionReason")):
        return "block-without-reason", 'Codex takes no "deny" without a reason; add a "permissionDecisionReason"'
    if "updatedInput" in specific and decision != "allow":
        fix = "remove it" if decision else "add that"
        return "invalid-output", f'Codex takes the key "updatedInput" only beside "permissionDecision": "allow"; {fix}'
    if decision == "allow" and "updatedInput" not in specific:
        return "approval-ignored", 'Codex takes "allow" only beside "updatedInput"; leave it out to let the call go on'
    if decision is None:
        return "invalid-output", 'Codex takes the key "permissionDecisionReason" only beside a decision; add one'
    return None
