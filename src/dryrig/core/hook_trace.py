"""`HookTrace`, the trace of a hook that ran by itself."""

from __future__ import annotations

import json
from typing import Any

from dryrig.core.events import HookEffect, HookSkip
from dryrig.core.trace import Trace


class HookTrace(Trace, frozen=True, kw_only=True):
    """The trace that `run_hook` returns. Its views say what the real CLI would do with the hook's output."""

    def __repr__(self) -> str:
        return f"<HookTrace fired={self.fired} exit_code={self.exit_code} blocked={self.blocked}>"

    @property
    def fired(self) -> bool:
        """Whether any hook started. If none did, `lost` says why."""
        return bool(self.hooks)

    @property
    def blocked(self) -> bool:
        """Whether the call, prompt, stop or other action is blocked."""
        return any(firing.blocked for firing in self.hooks)

    @property
    def asked(self) -> bool:
        """Whether the decision is left to the user. That is not a block."""
        return any(firing.effect.asked for firing in self.hooks)

    @property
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
    def exit_code(self) -> int | None:
        """The exit status of the first hook, or None if none fired."""
        return self.hooks[0].exit_code if self.fired else None

    @property
    def stdout(self) -> str:
        """What the first hook wrote to stdout."""
        return (self.hooks[0].stdout or "") if self.fired else ""

    @property
    def stderr(self) -> str:
        """What the first hook wrote to stderr."""
        return (self.hooks[0].stderr or "") if self.fired else ""

    @property
    def json(self) -> Any:
        """`stdout` parsed as JSON, or None if it is not JSON."""
        try:
            return json.loads(self.stdout.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return None
