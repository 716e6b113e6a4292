"""Checks on the parts of a hook's answer that no request shows."""

from __future__ import annotations

import json
from dataclasses import KW_ONLY
from typing import Any

from dryrig.checks.base import Finding, Text, pattern_of, show
from dryrig.checks.causes import hook_troubles, listed
from dryrig.checks.hooks import OnHooks, require_output
from dryrig.checks.tools import check_patterns, holds
from dryrig.core.events import HookEffect, HookFiring
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.validation import inside


class Rewrites(OnHooks, key="rewrites"):
    """A hook replaced a call's input. `input` holds arguments that must be in the new one, equal or matching."""

    _: KW_ONLY
    input: dict[str, Any] | None = None

    def validate(self) -> None:
        with inside("input"):
            check_patterns(self.input)

    def expectation(self) -> str:
        return f"a {self.which()} to rewrite the input" + (f" to {_as_text(self.input)}" if self.input else "")

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        effects = _effects_without_crash(firings)
        inputs = [effect.updated_input for effect in effects if effect.updated_input is not None]
        met = any(holds(self.input or {}, new, trace.cwd) for new in inputs)
        if not met:
            require_output(firings, trace)
        observed = listed(f"it rewrote it to {_as_text(new)}" for new in inputs) or "no hook rewrote it"
        return Finding(met, observed, listed(hook_troubles(firings)))


class TellsUser(OnHooks, key="tells_user"):
    """A hook showed this text to the user."""

    _: KW_ONLY
    text: Text

    def expectation(self) -> str:
        return f"a {self.which()} to tell the user {show(self.text)}"

    def examine(self, trace: Trace) -> Finding:
        firings = self.firings(trace)
        if not firings:
            return self.none_fired(trace)
        texts = [effect.user_text for effect in _effects_without_crash(firings) if effect.user_text]
        met = any(map(pattern_of(self.text).search, texts))
        if not met:
            require_output(firings, trace)
        observed = listed(f"the user is told {quote(text)}" for text in texts) or "the user is told nothing"
        return Finding(met, observed, listed(hook_troubles(firings)))


def _effects_without_crash(firings: list[HookFiring]) -> list[HookEffect]:
    return [firing.effect for firing in firings if firing.certain and not firing.effect.crash]


def _as_text(arguments: object) -> str:
    return shorten(json.dumps(arguments, ensure_ascii=False))
