"""How Claude Code starts hooks and reads their output. Nothing here needs the CLI itself."""

from dryrig.agents.clis.claude.hooks.dialect import HOOKS

__all__ = ["HOOKS"]
