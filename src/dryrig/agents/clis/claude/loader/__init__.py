"""Assembling a plugin or project by the rules of Claude Code."""

from dryrig.agents.clis.claude.loader.assembly import load
from dryrig.agents.clis.claude.loader.layout import layout_kind

__all__ = ["layout_kind", "load"]
