"""Several hooks answer one event. The strictest answer wins, except where the CLI lets them race."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.output import context_preview
from dryrig.agents.clis.claude.hooks.reply import read_reply
from dryrig.agents.hooks.finish_order import in_finish_order
from dryrig.core.events import HookEffect, HookFiring

_ASKS, _DEFERS, _BLOCKS = 1, 2, 3


def combine(firings: Sequence[HookFiring]) -> list[HookFiring]:
    if len(firings) < 2:
        return list(firings)
    by_finish = in_finish_order(firings)
    return [replace(firing, effect=_beside(firing, by_finish)) for firing in firings]


def _beside(firing: HookFiring, by_finish: Sequence[HookFiring]) -> HookEffect:
    rules, effect = EVENTS[firing.event], firing.effect
    others = [other for other in by_finish if other is not firing]
    if firing.event == "PermissionRequest":
        answers = [other for other in by_finish if other.blocked or other.effect.approved]
        if (effect.blocked or effect.approved) and answers[0] is not firing:
            why = "the first hook to answer a permission request decides, and that was another; use one hook"
            return _overruled(HookEffect(crash=effect.crash, lost=effect.lost, lost_codes=effect.lost_codes), why)
        return effect
    if any(other.effect.stops for other in others):
        is_refused = any(other.blocked for other in others)
        if is_refused and (effect.approved or effect.updated_input is not None):
            why = "another hook blocks the call, which outweighs this one's approval or rewrite"
            effect = _overruled(effect, why, approved=False, updated_input=None)
        elif effect.approved:
            effect = _overruled(effect, "another hook asks, which outweighs this one's approval", approved=False)
        if rules.refuses in ("the prompt", "the compaction") and effect.model_text and not effect.blocked:
            effect = _overruled(
                effect, f"the text is dropped because another hook blocks {rules.refuses}", model_text=""
            )
        if firing.event == "PreToolUse" and effect.stops and _spokesman(by_finish) is not firing:
            why = "of several refusals the model gets one reason, from the strictest hook and then the last to finish"
            context = context_preview(_specific(firing).get("additionalContext", ""))
            effect = _overruled(effect, why, halted=False, model_text=context if effect.model_text else "")
        if effect.asked and is_refused:
            effect = _overruled(effect, "another hook blocks the action, so nobody is asked", asked=False)
    if rules.refuses != "the prompt" and any(_ends_turn(other, by_finish) for other in others):
        if rules.on_halt == "allows_stop" and effect.blocked:
            effect = _overruled(effect, 'another hook\'s "continue": false lets the agent stop', blocked=False)
        if effect.model_text:
            why = "another hook ends the turn, so no request carries this one's text in it"
            later = effect.model_text if firing.event in ("PreToolUse", "PostToolBatch", "Stop") else ""
            effect = _overruled(effect, why, model_text="", later_text=later)
    return effect


def _spokesman(by_finish: Sequence[HookFiring]) -> HookFiring:
    return max((firing for firing in reversed(by_finish) if firing.effect.stops), key=_strictness)


def _strictness(firing: HookFiring) -> int:
    if firing.blocked:
        return _BLOCKS
    return _DEFERS if _specific(firing).get("permissionDecision") == "defer" else _ASKS


def _ends_turn(firing: HookFiring, by_finish: Sequence[HookFiring]) -> bool:
    """A deferral ends the turn only if no other hook denies the call."""
    defers = firing.event == "PreToolUse" and firing.effect.asked and _strictness(firing) == _DEFERS
    return firing.effect.halted and not (defers and _strictness(_spokesman(by_finish)) > _DEFERS)


def _overruled(effect: HookEffect, why: str, **changes: Any) -> HookEffect:
    return effect.losing("overruled", why, **changes)


def _specific(firing: HookFiring) -> dict[str, Any]:
    return dict(read_reply(firing.event, firing.stdout or "").fields.get("hookSpecificOutput", {}))
