"""Checks on what hooks decided and said."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

from dryrig.checks.agents.hooks import HookCheck, describe_exit, require_certainty, require_output
from dryrig.checks.agents.tools import folders_of, input_matches, validate_input
from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import describe_firing, hook_problems, listed
from dryrig.checks.framework.base import Assessment, Text, pattern_of, show
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import HookEffect, HookFiring
from dryrig.core.text import quote
from dryrig.core.trace import Trace
from dryrig.core.value_paths import format_value
from dryrig.files.validation import inside


class Blocked(HookCheck, key="blocked"):
    """Passes when a hook blocked the action on purpose. A crash does not count, and neither does asking the user.

    The check is inconclusive if the CLI does not show how a hook ended.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
        reason: Text that the hook must say when it blocks.
    """

    _: KW_ONLY
    reason: Text | None = None

    is_about_one_event = True

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to block" + (f", saying {show(self.reason)}" if self.reason else "")

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        blocks = [effect for effect in _deliberate_effects(firings) if effect.blocked]
        if _any_says(blocks, self.reason):
            return Assessment(True, "the hook blocked", note=listed(hook_problems(_crashed_mods(firings))))
        require_certainty(firings)
        self.require_mods(trace)
        cause = listed(hook_problems(firings))
        if blocks:
            observed = f"the hook blocked, saying {quote(_text_of(blocks[0]))}"
        elif any(firing.blocked for firing in firings):
            observed = "the hook blocked only because it crashed, so it would block everything"
        elif any(firing.effect.asked for firing in firings):
            observed = "the hook only asked the user, who may say yes"
            cause = 'answer "deny" to block, or check for asks'
        else:
            observed = listed(f"{describe_exit(firing)} and did not block" for firing in firings)
        return Assessment(False, observed, cause)


class Asks(HookCheck, key="asks"):
    """Passes when a hook left the decision to the user, with `ask` or `defer`.

    The check is inconclusive if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
        reason: Text that the hook must say when it asks.
    """

    _: KW_ONLY
    reason: Text | None = None

    is_about_one_event = True

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to ask the user" + (f", saying {show(self.reason)}" if self.reason else "")

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        self.require_mods(trace)
        questions = [effect for effect in _deliberate_effects(firings) if effect.asked]
        if _any_says(questions, self.reason):
            return Assessment(True, "the hook asked")
        require_output(firings, trace)
        if questions:
            observed = f"the hook asked, saying {quote(_text_of(questions[0]))}"
        elif any(firing.blocked for firing in firings):
            observed = "the hook blocked, and nobody was asked"
        else:
            observed = listed(f"{describe_exit(firing)} and did not ask" for firing in firings)
        return Assessment(False, observed, listed(hook_problems(firings)))


class Allowed(HookCheck, key="allowed"):
    """Passes when such hooks were `understood`, and none blocked, asked, objected after the call or ended the turn.

    The check is inconclusive if no such hook fired, or if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
    """

    is_about_one_event = True

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to run and let the action go on"

    def none_fired(self, trace: Trace) -> Assessment:
        failure = super().none_fired(trace)
        raise MissingEvidence(f"{failure.observed}, so none allowed anything ({failure.cause}); see hook_not_fired")

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        for firing in firings:
            effect, hook = firing.effect, describe_firing(firing)
            saying = f", saying {quote(_text_of(effect))}" if _text_of(effect) else ""
            if effect.blocked:
                return Assessment(False, f"{hook} blocked{saying}", effect.crash)
            if effect.asked:
                return Assessment(False, f"{hook} asked the user{saying}", effect.crash)
            if effect.halted:
                return Assessment(False, f"{hook} ended the turn{saying}", effect.crash)
            if effect.crash:
                return Assessment(False, f"{hook} let it through only because it is broken", effect.crash)
            if "too-late" in effect.lost_codes:
                return Assessment(False, f"{hook} objected, after the call{saying}")
            if effect.misread:
                observed = f"{hook} let it through, but the CLI did not read its answer"
                return Assessment(False, observed, listed(effect.misread))
        require_output(firings, trace)
        return Assessment(True, "none blocked", note=listed(hook_problems(firings)), absence=Absence("refusals"))


class Approved(HookCheck, key="approved"):
    """Passes when a hook granted permission, so that the user is not asked.

    The check is inconclusive if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
    """

    is_about_one_event = True

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to grant permission"

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        self.require_mods(trace)
        if any(firing.effect.approved and not firing.effect.crash for firing in firings):
            return Assessment(True, "a hook granted permission")
        if any(firing.stdout is None for firing in firings):
            trace.require_ability("feature:hook-output")
        return Assessment(False, "no hook granted permission", listed(hook_problems(firings)))


class Rewrites(HookCheck, key="rewrites"):
    """Passes when a hook replaced the input of a call.

    The check is inconclusive if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
        input: Arguments that the new input must have, each equal or matching a pattern.
    """

    _: KW_ONLY
    input: dict[str, Any] | None = None

    is_about_one_event = True

    def validate(self) -> None:
        with inside("input"):
            validate_input(self.input)

    def expectation(self) -> str:
        target = f" to {format_value(self.input)}" if self.input else ""
        return f"a {self.describe_hook()} to rewrite the input{target}"

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        inputs = [effect.updated_input for effect in _deliberate_effects(firings) if effect.updated_input is not None]
        met = any(input_matches(self.input or {}, new, folders_of(trace)) for new in inputs)
        if not met:
            require_output(firings, trace)
        observed = listed(f"a hook rewrote the input to {format_value(new)}" for new in inputs)
        return Assessment(met, observed or "no hook rewrote the input", listed(hook_problems(firings)))


class TellsUser(HookCheck, key="tells_user"):
    """Passes when a hook showed this text to the user.

    The check is inconclusive if the CLI does not show a hook's output.

    Args:
        event: Only hooks for this event count, such as `PreToolUse`, or a mod's `tool.call`.
        subject: Only hooks whose matcher saw this count, such as `Bash` or `Edit|Write`.
        command: Only hooks whose command contains this text count. A mod's command is its plugin's name.
        text: Text that the message to the user must contain.
    """

    _: KW_ONLY
    text: Text

    def expectation(self) -> str:
        return f"a {self.describe_hook()} to tell the user {show(self.text)}"

    def examine_firings(self, firings: list[HookFiring], trace: Trace) -> Assessment:
        texts = [effect.user_text for effect in _deliberate_effects(firings) if effect.user_text]
        met = any(map(pattern_of(self.text).search, texts))
        if not met:
            require_output(firings, trace)
        observed = listed(f"the user is told {quote(text)}" for text in texts)
        return Assessment(met, observed or "the user is told nothing", listed(hook_problems(firings)))


def _deliberate_effects(firings: list[HookFiring]) -> list[HookEffect]:
    """Return the effects that are certain, and are not caused by a crash."""
    return [firing.effect for firing in firings if firing.certain and not firing.effect.crash]


def _crashed_mods(firings: list[HookFiring]) -> list[HookFiring]:
    return [firing for firing in firings if firing.kind == "mod" and firing.effect.crash]


def _any_says(effects: list[HookEffect], reason: Text | None) -> bool:
    return any(not reason or pattern_of(reason).search(_text_of(effect)) for effect in effects)


def _text_of(effect: HookEffect) -> str:
    return "\n".join(dict.fromkeys(filter(None, (effect.model_text, effect.user_text, effect.later_text))))
