"""The effect of one hook of a mod: how what it passed down and returned differs from what it got."""

from __future__ import annotations

from typing import Any

from dryrig.agents.clis.claude.driver.mod_recorder import Link
from dryrig.agents.clis.claude.hooks.event_specs import EVENTS
from dryrig.agents.clis.claude.hooks.mod_events import AROUND_CALL, HOOK_EVENTS
from dryrig.core.events import HookEffect
from dryrig.rules.hook_output import TOO_LATE

Answer = dict[str, Any]

# What a call's event holds beside the tool's own arguments.
_CALL_KEYS = ("tool", "tool_use_id", "agentId", "requestMeta", "consent")
_TELL_THE_MODEL = ("agent.spawn", "classic.PermissionRequest")
_REFUSAL_KEYS = ("deny", "drop", "block", "skip")


def effect_of(event: str, link: Link, beneath: Link | None) -> HookEffect:
    """Return a hook's own effect. `beneath` is the link that its `next` ran, or None if it never called `next`."""
    answer, below = link.returned, beneath.returned if beneath else {}
    # What a hook merely hands up is the doing of a link beneath it.
    own = {key: value for key, value in answer.items() if below.get(key) != value}
    decision, reason = _decision(answer)
    if (decision, reason) == _decision(below) or not own:
        decision, reason = "", ""
    if not decision and beneath is None and _replaces_action(event, link):
        decision = "deny"
    context = _added_context(answer, below)
    if event == "prompt.submit":
        context = _added_context(beneath.received, link.received) if beneath else []
    if decision == "deny" and event in AROUND_CALL and beneath:
        late = TOO_LATE.report("it refused after next(), which undoes nothing", fix="refuse before calling next()")
        return HookEffect(model_text=reason).with_diagnostics(late)

    spec = EVENTS.get(HOOK_EVENTS.get(event, ""))
    is_told_to_model = decision == "deny" and (event in _TELL_THE_MODEL or bool(spec and spec.delivers_reason))
    output = own.get("text") if event == "command.run" else None
    shown = ["" if is_told_to_model else reason, own.get("stopReason"), output]
    effect = HookEffect(
        blocked=decision == "deny",
        asked=decision == "ask",
        approved=decision == "allow",
        halted=bool(own.get("preventContinuation") or own.get("isEnd")),
        model_text=_lines([reason if is_told_to_model else "", *context]),
        user_text=_lines(shown),
        updated_input=own.get("updatedInput") or _rewritten_input(event, link, beneath),
    )
    if effect.blocked and "block" in own and spec and not spec.can_block:
        late = TOO_LATE.report(f"`block` stops nothing on {event}", fix="to stop a call, return deny from tool.call")
        return effect.with_diagnostics(late, blocked=False)
    return effect


def _decision(answer: Answer) -> tuple[str, str]:
    """Return `deny`, `ask`, `allow` or "" with its reason, from any of the forms that events take."""
    for key in _REFUSAL_KEYS:
        if isinstance(answer.get(key), str):
            return "deny", answer[key]
    if isinstance(answer.get("ask"), str):
        return "ask", answer["ask"]
    decision = answer.get("decision") or answer.get("permissionDecision")
    if isinstance(decision, dict):
        return str(decision.get("behavior", "")), str(decision.get("message", ""))
    if isinstance(decision, str):
        return decision, str(answer.get("reason") or answer.get("permissionDecisionReason") or "")
    return "allow" if answer.get("allow") else "", ""


def _replaces_action(event: str, link: Link) -> bool:
    """Return whether an answer without `next` keeps the action from happening. A mod's own tool has no other body."""
    is_own_tool = str(link.received.get("tool")).startswith(f"mcp__{link.plugin}__")
    answers = link.outcome in ("returned", "caught")
    return answers and (event == "prompt.submit" or (event in AROUND_CALL and not is_own_tool))


def _added_context(new: Answer, old: Answer) -> list[Any]:
    keys = ("context", "additionalContext")
    return [text for key in keys for text in new.get(key) or () if text not in (old.get(key) or ())]


def _rewritten_input(event: str, link: Link, beneath: Link | None) -> Answer | None:
    if beneath is None or event not in ("tool.call", "classic.PreToolUse", "prompt.submit"):
        return None
    before, after = _input(event, link.received), _input(event, beneath.received)
    return None if before == after else after


def _input(event: str, received: Answer) -> Answer:
    if event == "prompt.submit":
        return {"text": received.get("text")}
    return {key: value for key, value in received.items() if key not in _CALL_KEYS}


def _lines(texts: list[Any]) -> str:
    return "\n".join(text for text in texts if text and isinstance(text, str))
