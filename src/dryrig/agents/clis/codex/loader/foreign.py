"""Files that were written for Claude Code, or that stand in the wrong place, and that Codex passes over."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.clis.codex.loader.files import read_object, walk
from dryrig.agents.clis.codex.loader.manifest import MANIFESTS, Manifest
from dryrig.agents.clis.codex.loader.project import CONFIG, SKILL_FOLDERS, Contents
from dryrig.agents.clis.codex.loader.skills import SKILL_FILE
from dryrig.agents.loader.folder import Folder
from dryrig.agents.plugin import Severity
from dryrig.core.errors import InvalidInput

_MISPLACED = {
    "hooks.json": "hooks/hooks.json",
    ".codex-plugin/hooks.json": "hooks/hooks.json",
    ".claude-plugin/hooks.json": "hooks/hooks.json",
    "mcp.json": ".mcp.json",
}
_MISPLACED_IN_A_PROJECT = {
    ".codex/hooks/hooks.json": ".codex/hooks.json",
    ".codex/settings.json": CONFIG,
    ".codex/mcp.json": CONFIG,
    ".codex/AGENTS.md": "AGENTS.md",
    "agents.md": "AGENTS.md",
}


def warn_about_plugin_files(manifest: Manifest, own: Contents) -> None:
    folder, root = manifest.folder, manifest.folder.root
    declared = manifest.data.get("agents", [])
    homes = ["agents", *(declared if isinstance(declared, list) else [declared])]
    for home in (root / name for name in homes if isinstance(name, str) and "\0" not in name):
        for path in _markdown(folder, Path(os.path.normpath(home))):
            message = "this agent never reaches the model: a Codex plugin cannot bring agents; write it as a skill"
            folder.warn("unsupported", "warning", message, path)
    if os.path.isfile(root / SKILL_FILE) and root / SKILL_FILE not in folder.seen:
        message = f"Codex finds no skill at a plugin's root; move it to skills/NAME/{SKILL_FILE}"
        folder.warn("misplaced", "warning" if own.skills else "error", message, root / SKILL_FILE)
    # A manifest of Codex's own has chosen its parts. One that it shares was written to add to the usual ones.
    is_shared = not manifest.document.file.endswith(MANIFESTS[0])
    usual = {
        "hooks": [root / "hooks/hooks.json"],
        "mcpServers": [root / ".mcp.json"],
        "skills": sorted(root.glob(f"skills/*/{SKILL_FILE}")),
        "commands": sorted(root.glob("commands/*.md")),
    }
    for key, paths in usual.items():
        for path in (path for path in paths if os.path.isfile(path) and not os.path.islink(path)):
            if path in folder.seen or path.stem == "README":
                continue
            if manifest.is_open_format:
                message = "Codex takes only skills/ and mcp.json from a plugin with an Agent Plugins manifest"
                folder.warn("unsupported", "warning", message, path)
            elif key in manifest.data:
                message = (
                    f"Codex does not read {folder.relative(path)}, since the manifest's `{key}` replaces the usual "
                    "place; list it there"
                )
                folder.warn("not-listed", "warning" if is_shared else "note", message, path)
    _warn_about_misplaced(folder, {} if manifest.is_open_format else _MISPLACED)


def warn_about_project_files(folder: Folder, own: Contents, *, is_plugin: bool) -> None:
    """Beside a counterpart for Codex, and in a plugin's folder, such a file is only noted."""
    root = folder.root

    def passed_over(path: Path, has_counterpart: object, fix: str, code: str = "unsupported") -> None:
        severity: Severity = "note" if has_counterpart or is_plugin else "warning"
        if severity == "warning" or not is_plugin:
            message = f"Codex does not read {folder.relative(path)}" + f"; {fix}" * (severity == "warning")
            folder.warn(code if severity == "warning" else "unsupported", severity, message, path)

    for path in (root / ".claude/settings.json", root / ".claude/settings.local.json"):
        with contextlib.suppress(InvalidInput):
            data = read_object(Folder(root), path).data
            if data.get("hooks"):
                passed_over(path, own.hooks, "copy its hooks to .codex/hooks.json", "hook-dropped")
            elif data:
                passed_over(path, True, "")
    for path in (root / "CLAUDE.md", root / ".claude/CLAUDE.md"):
        if os.path.isfile(path) and path not in folder.seen:
            passed_over(path, own.instructions, "move its text to AGENTS.md, and write @AGENTS.md in its place")
    if os.path.isfile(root / ".mcp.json"):
        passed_over(root / ".mcp.json", own.servers, f"add its servers to {CONFIG} as [mcp_servers.NAME]")
    skills = {name for skill in own.skills for name in (skill.name, skill.path.parent.name)}
    for path in sorted(root.glob(f".claude/skills/*/{SKILL_FILE}")):
        if path.parent.name not in skills:
            passed_over(path, False, f"copy or link the skill into {SKILL_FOLDERS[0]}")
    for path in _markdown(folder, root / ".claude/commands"):
        passed_over(path, path.stem in skills, f"write the command as a skill in {SKILL_FOLDERS[0]}")
    for path in _markdown(folder, root / ".claude/agents"):
        passed_over(path, path.stem in [agent.name for agent in own.agents], f"write .codex/agents/{path.stem}.toml")
    _warn_about_misplaced(folder, _MISPLACED_IN_A_PROJECT)


def _markdown(folder: Folder, home: Path) -> Iterator[Path]:
    if folder.holds(home):
        paths = [home] if os.path.isfile(home) else [path for path, _ in walk(folder, home)]
        yield from (path for path in paths if path.suffix == ".md" and path.stem != "README")


def _warn_about_misplaced(folder: Folder, homes: dict[str, str]) -> None:
    for wrong, right in homes.items():
        path = folder.root / wrong
        if os.path.isfile(path) and path not in folder.seen and not os.path.exists(folder.root / right):
            folder.warn("misplaced", "warning", f"Codex does not look here; this belongs in {right}", path)
