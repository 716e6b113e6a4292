"""Several hooks answer one event. They run side by side, and a refusal by any of them counts."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.output import CONTEXT_TOKENS, preview
from dryrig.agents.clis.codex.hooks.reply import read_reply
from dryrig.agents.hooks.finish_order import in_finish_order
from dryrig.core.events import HookEffect, HookFiring


def combine(firings: Sequence[HookFiring]) -> list[HookFiring]:
    if len(firings) < 2:
        return list(firings)
    return [replace(firing, effect=_beside(firing, firings)) for firing in firings]


def _beside(firing: HookFiring, firings: Sequence[HookFiring]) -> HookEffect:
    rules, effect = EVENTS[firing.event], firing.effect
    if rules.on_halt == "allows_stop":
        if effect.blocked and any(other.effect.halted for other in firings):
            why = 'another hook\'s "continue": false lets the agent stop'
            return effect.losing("overruled", why, blocked=False, model_text="")
        return effect
    # A rewrite that Codex cannot apply refuses the call only if it is the one that counts.
    rewrites = [
        one for one in firings if one.effect.updated_input is not None or "bad-rewrite" in one.effect.lost_codes
    ]
    refusals = [one for one in firings if one.blocked and not any(one is other for other in rewrites)]
    if any(firing is other for other in rewrites):
        last = in_finish_order(rewrites)[-1]
        if refusals or last is not firing:
            why = "another hook blocks the call" if refusals else "of several rewrites only the last to finish counts"
            return effect.losing("overruled", why, updated_input=None, blocked=False)
    if not refusals or firing is refusals[0]:
        return effect
    if effect.approved:
        return effect.losing("overruled", "another hook refuses, which outweighs this one's approval", approved=False)
    if rules.on_halt == "refuses" and effect.model_text:
        return effect.losing("overruled", "another hook blocks, so no request carries this one's text", model_text="")
    if rules.about_tool and effect.blocked:
        reply = read_reply(firing.event, (firing.stdout or "") if firing.exit_code == 0 else "")
        context = preview(reply.specific.get("additionalContext", ""), CONTEXT_TOKENS)
        return effect.losing(
            "overruled", "of several refusals the model gets the first one's reason", model_text=context
        )
    return effect
