"""How Codex starts hooks and reads their output. Nothing here needs the CLI itself."""

from dryrig.agents.clis.codex.hooks.dialect import HOOKS

__all__ = ["HOOKS"]
