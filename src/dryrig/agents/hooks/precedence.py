"""Combines the answers of several hooks to one event."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.events import EventKind, Halt
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect, HookFiring
from dryrig.rules.hook_output import BAD_REWRITE, OVERRULED

# Hooks whose durations differ by less than this count as finishing in the order of their declaration.
_TIE_MS = 150
# On these events a block prevents the request that would carry the other hooks' text.
_BEFORE_REQUEST = (EventKind.SESSION_START, EventKind.PROMPT, EventKind.SLASH_COMMAND, EventKind.BEFORE_COMPACTION)
# On these events, text that an ended turn withholds reaches the model in the next turn.
_KEEP_TEXT = (EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL_BATCH, EventKind.STOP)


def combine(dialect: HookDialect, firings: Sequence[HookFiring]) -> list[HookFiring]:
    """Return the firings of one event, in the order of declaration, without the effects that others overrule."""
    if len(firings) < 2:
        return list(firings)
    group = _FiringGroup(dialect, firings)
    return [replace(firing, effect=group.effect_of(firing)) for firing in firings]


def in_finish_order(firings: Sequence[HookFiring]) -> list[HookFiring]:
    """Return the firings in the order in which they would finish if they ran side by side, as they do in a CLI."""
    waiting = list(firings)
    ordered = []
    while waiting:
        durations = [firing.duration_ms or 0 for firing in waiting]
        fastest = min(durations)
        first_tied = next(index for index, duration in enumerate(durations) if duration - fastest < _TIE_MS)
        ordered.append(waiting.pop(first_tied))
    return ordered


class _FiringGroup:
    """The firings of one event, and the rules of precedence between them."""

    def __init__(self, dialect: HookDialect, firings: Sequence[HookFiring]) -> None:
        self.dialect, self.spec, self.firings = dialect, dialect.events[firings[0].event], firings
        self.rewrites = [firing for firing in firings if self.dialect.last_rewrite_wins and _rewrites(firing)]
        # An invalid rewrite blocks the call only if it is the rewrite that is applied.
        self.stoppers = [firing for firing in firings if firing.effect.stops and not _is_among(firing, self.rewrites)]

    def effect_of(self, firing: HookFiring) -> HookEffect:
        if self.spec.kind in self.dialect.first_answer_decides:
            return self._after_first_answer(firing)
        effect = firing.effect
        if _is_among(firing, self.rewrites):
            if self.stoppers:
                return _overruled(effect, "another hook blocks the call", updated_input=None, blocked=False)
            if in_finish_order(self.rewrites)[-1] is not firing:
                message = "of several rewrites only the last to finish counts"
                return _overruled(effect, message, updated_input=None, blocked=False)
        if any(other is not firing for other in self.stoppers):
            effect = self._after_stoppers(firing)
        other_halts = any(other is not firing and self._ends_turn(other) for other in self.firings)
        if other_halts and not self.spec.kind.is_prompt:
            effect = self._after_halt(effect)
        if self.spec.kind in self.dialect.last_context_wins and effect.model_text:
            with_text = [other for other in self.firings if other.effect.model_text]
            if with_text[-1] is not firing:
                effect = _overruled(effect, "of several hooks' context only the last counts", model_text="")
        return effect

    def _after_first_answer(self, firing: HookFiring) -> HookEffect:
        answers = [other for other in in_finish_order(self.firings) if other.blocked or other.effect.approved]
        if not _is_among(firing, answers[1:]):
            return firing.effect
        message = "the first hook to answer a permission request decides, and that was another"
        remainder = HookEffect(crash=firing.effect.crash).with_diagnostics(*firing.effect.diagnostics)
        return remainder.with_diagnostics(OVERRULED.report(message, fix="use one hook"))

    def _after_stoppers(self, firing: HookFiring) -> HookEffect:
        """Return the effect of `firing`, given that another hook blocks or asks."""
        effect, kind = firing.effect, self.spec.kind
        other_blocks = any(other is not firing and other.blocked for other in self.stoppers)
        if other_blocks and (effect.approved or effect.updated_input is not None):
            message = "another hook blocks the call, which overrules this hook's approval or rewrite"
            effect = _overruled(effect, message, approved=False, updated_input=None)
        elif effect.approved:
            effect = _overruled(effect, "another hook asks, which overrules this hook's approval", approved=False)
        if kind in _BEFORE_REQUEST and effect.model_text and not effect.blocked:
            effect = _overruled(effect, "the text is dropped because another hook blocks the request", model_text="")
        if kind in (EventKind.BEFORE_TOOL, EventKind.PERMISSION) and effect.stops and self._decider() is not firing:
            if not self.dialect.last_reason_wins:
                message = "of several blocks the model gets the first one's reason"
            else:
                message = "of several blocks the model gets one reason, from the strictest hook that finishes last"
            context = self._context(firing) if effect.model_text else ""
            effect = _overruled(effect, message, halted=False, model_text=context)
        if effect.asked and other_blocks:
            effect = _overruled(effect, "another hook blocks the action, so nobody is asked", asked=False)
        return effect

    def _after_halt(self, effect: HookEffect) -> HookEffect:
        """Return an effect, given that another hook ends the turn."""
        withholds_text = self.dialect.halt_withholds_text
        if self.spec.on_halt is Halt.ALLOWS_STOP and effect.blocked:
            message = 'another hook\'s "continue": false lets the agent stop'
            effect = _overruled(effect, message, blocked=False, model_text=effect.model_text if withholds_text else "")
        if withholds_text and effect.model_text:
            message = "another hook ends the turn, so no request in it carries this hook's text"
            later_text = effect.model_text if self.spec.kind in _KEEP_TEXT else ""
            effect = _overruled(effect, message, model_text="", later_text=later_text)
        return effect

    def _decider(self) -> HookFiring:
        """Return the firing whose reason the model gets."""
        if not self.dialect.last_reason_wins:
            return max(self.stoppers, key=_strictness)
        by_finish = [firing for firing in in_finish_order(self.firings) if firing.effect.stops]
        return max(reversed(by_finish), key=_strictness)

    def _ends_turn(self, firing: HookFiring) -> bool:
        """Return whether a hook ends the turn. A deferral does so only if no other hook blocks the call."""
        is_overruled_deferral = firing.effect.asked and any(other.blocked for other in self.stoppers)
        return firing.effect.halted and not is_overruled_deferral

    def _context(self, firing: HookFiring) -> str:
        """Return the hook's context without its reason."""
        dialect, hook = self.dialect, Hook(event=firing.event, command=firing.command)
        result = dialect.output(dialect.title, dialect.events, dialect.tools, hook, {"hook_event_name": firing.event})
        result.run(firing.exit_code, firing.stdout or "", "")
        return result.context


def _strictness(firing: HookFiring) -> tuple[bool, bool]:
    """Return a sort key that puts a block above a deferral, and a deferral above an ask."""
    return firing.blocked, firing.effect.asked and firing.effect.halted


def _rewrites(firing: HookFiring) -> bool:
    return firing.effect.updated_input is not None or BAD_REWRITE.code in firing.effect.lost_codes


def _is_among(firing: HookFiring, firings: Sequence[HookFiring]) -> bool:
    """Compare by identity, since identical hooks give equal firings."""
    return any(firing is other for other in firings)


def _overruled(effect: HookEffect, message: str, **changes: Any) -> HookEffect:
    return effect.with_diagnostics(OVERRULED.report(message), **changes)
