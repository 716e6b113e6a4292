"""How Claude Code starts hooks and reads their output. Nothing here needs the CLI itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dryrig.agents.clis.claude.hooks.dialect import HOOKS

if TYPE_CHECKING:
    from dryrig.agents.clis.claude.hooks.rules import ClaudeHooks

__all__ = ["HOOKS", "ClaudeHooks"]


def __getattr__(name: str) -> Any:
    # Loading a plugin needs only the table of events, so the rest is imported on demand.
    if name == "ClaudeHooks":
        from dryrig.agents.clis.claude.hooks.rules import ClaudeHooks

        return ClaudeHooks
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
