"""Telling a plugin from a project by which files exist."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

MANIFEST = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"

_PLUGIN_FILES = (MANIFEST, "hooks/hooks.json", "SKILL.md", "skills/SKILL.md")
_PROJECT_FILES = (".claude", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")


def layout_kind(root: Path) -> Literal["plugin", "project"]:
    """`plugin` if the folder is one to install, with or without a manifest. Reads no file's content."""
    if any(os.path.lexists(root / name) for name in _PLUGIN_FILES) or _has(root, "skills/*/SKILL.md"):
        return "plugin"
    # Ordinary code has such files too, so beside a project's files they prove nothing.
    if any(os.path.lexists(root / name) for name in _PROJECT_FILES):
        return "project"
    if any(
        _has(root, f"{name}/**/*.md") for name in ("agents", "commands", "skills", "output-styles", ".claude-plugin")
    ):
        return "plugin"
    # A lone .mcp.json works either way, but a plugin's may lack its wrapper and name its root.
    has_servers = any(os.path.lexists(root / name) for name in (".mcp.json", ".lsp.json"))
    return "plugin" if has_servers and not os.path.lexists(root / ".git") else "project"


def _has(root: Path, pattern: str) -> bool:
    try:
        return any(root.glob(pattern))
    except (OSError, RecursionError):
        return False
