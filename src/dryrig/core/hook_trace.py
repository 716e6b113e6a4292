"""`HookTrace`, the trace of a hook that ran by itself."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any, TypeVar

from dryrig.core.errors import MissingEvidence
from dryrig.core.events import HookEffect, HookSkip
from dryrig.core.trace import Trace

_T = TypeVar("_T")


def _of_every_event(view: Callable[[HookTrace], _T]) -> Callable[[HookTrace], _T]:
    """Make a view of one event serve a session too, provided that all its events give the same value."""

    @functools.wraps(view)
    def agreed(trace: HookTrace) -> _T:
        if trace.turn_count == 1:
            return view(trace)
        first, *others = (view(trace.turn(number)) for number in range(1, trace.turn_count + 1))
        if any(other != first for other in others):
            name = view.__name__
            raise MissingEvidence(f"`{name}` differs between the events; choose one, as in trace.turn(-1).{name}")
        return first

    return agreed


class HookTrace(Trace, frozen=True, kw_only=True):
    """The trace that `run_hook` returns. Its views say what the real CLI would do with the hook's output.

    After several events, `model_text` and `lost` cover them all. Any other view raises `MissingEvidence` unless it is
    the same for each event, so read it from `turn(number)`.
    """

    def __repr__(self) -> str:
        if self.turn_count > 1:
            return f"<HookTrace of {self.turn_count} events>"
        return f"<HookTrace fired={self.fired} exit_code={self.exit_code} blocked={self._is_blocked}>"

    @property
    @_of_every_event
    def fired(self) -> bool:
        """Whether any hook started. If none did, `lost` says why."""
        return bool(self.hooks)

    @property
    @_of_every_event
    def blocked(self) -> bool:
        """Whether the call, prompt, stop or other action is blocked. Raises MissingEvidence if that is up to a mod."""
        if not self._is_blocked:
            self.require_ability("feature:mods")
        return self._is_blocked

    @property
    def _is_blocked(self) -> bool:
        return any(firing.blocked for firing in self.hooks)

    @property
    @_of_every_event
    def asked(self) -> bool:
        """Whether the decision is left to the user. That is not a block. Raises MissingEvidence beside a mod."""
        self.require_ability("feature:mods")
        return any(firing.effect.asked for firing in self.hooks)

    @property
    @_of_every_event
    def effect(self) -> HookEffect:
        """The effect of the first hook, such as `approved`, `halted`, `user_text`, `updated_input` and `crash`."""
        return self.hooks[0].effect if self.fired else HookEffect()

    @property
    def model_text(self) -> str:
        """The hook's text that reaches the model in this turn; empty if none does."""
        return "\n".join(firing.effect.model_text for firing in self.hooks if firing.effect.model_text)

    @property
    def lost(self) -> list[str]:
        """One sentence for each hook that did not start, and for each part of the output that has no effect."""
        skipped = [skip.reason for skip in self.of_type(HookSkip)]
        return skipped + [reason for firing in self.hooks for reason in firing.effect.lost]

    @property
    @_of_every_event
    def exit_code(self) -> int | None:
        """The exit status of the first hook, or None if none fired."""
        return self.hooks[0].exit_code if self.fired else None

    @property
    @_of_every_event
    def stdout(self) -> str:
        """What the first hook wrote to stdout."""
        return (self.hooks[0].stdout or "") if self.fired else ""

    @property
    @_of_every_event
    def stderr(self) -> str:
        """What the first hook wrote to stderr."""
        return (self.hooks[0].stderr or "") if self.fired else ""

    @property
    @_of_every_event
    def json(self) -> Any:
        """`stdout` parsed as JSON, or None if it is not JSON."""
        try:
            return json.loads(self.stdout.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return None
