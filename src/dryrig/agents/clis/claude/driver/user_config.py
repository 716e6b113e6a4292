"""Claude Code's `.claude.json`, which dryrig must write and a test's `home` may give too."""

from __future__ import annotations

from typing import Any

from dryrig.agents.world.home import parse_settings, take_settings
from dryrig.files.validation import convert, inside
from dryrig.sandbox.workspace import Workspace

NAME = ".claude.json"


def user_config(workspace: Workspace) -> dict[str, Any]:
    """Return the file's content: what `home` has, and trust in the workspace."""
    # Most users have it in their home. With CLAUDE_CONFIG_DIR set, the CLI reads it only from that folder.
    config = parse_settings(NAME, workspace.home.given.get(f"~/{NAME}", b"{}")) | take_settings(workspace, NAME)
    with inside("home"):
        given = convert(config.get("projects", {}), dict[str, dict[str, Any]], f"home: `projects` in {NAME}")
    projects = {workspace.fill(path): project for path, project in given.items()}
    projects.setdefault(workspace.inner_project, {})["hasTrustDialogAccepted"] = True
    return config | {"projects": projects}
