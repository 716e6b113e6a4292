"""Assembling a plugin or project by the rules of Codex."""

from dryrig.agents.clis.codex.loader.assembly import load
from dryrig.agents.clis.codex.loader.manifest import layout_kind

__all__ = ["layout_kind", "load"]
