"""Files that were evidently meant to load, but stand where the CLI does not look."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.clis.claude.loader.discovery import SKILL_FILE
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.layout import MANIFEST
from dryrig.agents.plugin import Severity
from dryrig.core.errors import InvalidInput
from dryrig.sandbox.trees import read_regular_file

# Where a file is put by mistake, and where it works.
_IN_A_PLUGIN = {
    "plugin.json": MANIFEST,
    ".claude-plugin/manifest.json": MANIFEST,
    "hooks.json": "hooks/hooks.json",
    "hooks/hook.json": "hooks/hooks.json",
    "hook/hooks.json": "hooks/hooks.json",
    ".claude-plugin/hooks.json": "hooks/hooks.json",
    ".claude-plugin/hooks/hooks.json": "hooks/hooks.json",
    "mcp.json": ".mcp.json",
    ".claude-plugin/.mcp.json": ".mcp.json",
    ".claude-plugin/mcp.json": ".mcp.json",
    ".claude-plugin/agents": "agents",
    ".claude-plugin/commands": "commands",
    "agent": "agents",
    "command": "commands",
}
_IN_A_PROJECT = {
    ".claude/hooks.json": ".claude/settings.json",
    ".claude/hooks/hooks.json": ".claude/settings.json",
    ".claude/setting.json": ".claude/settings.json",
    ".claude/.mcp.json": ".mcp.json",
    ".claude/mcp.json": ".mcp.json",
    ".claude/agent": ".claude/agents",
    ".claude/command": ".claude/commands",
    ".claude/plugin.json": MANIFEST,
    "claude.md": "CLAUDE.md",
    "Claude.md": "CLAUDE.md",
}
_SEARCH_DEPTH = 3
_MOST_READERS, _SMALL_FILE = 100, 100_000


def warn_about_misplaced_files(folder: Folder, *, is_plugin: bool) -> None:
    root = folder.root
    for wrong, right in (_IN_A_PROJECT | (_IN_A_PLUGIN if is_plugin else {})).items():
        path = root / wrong
        # Beside the right file it is likely there for another tool. Settings have other uses, so they excuse nothing.
        excused = os.path.exists(root / right) and right != ".claude/settings.json"
        if os.path.exists(path) and not excused:
            files = (
                [entry for entry in folder.entries(path) if entry.suffix == ".md"] if os.path.isdir(path) else [path]
            )
            if files and folder.seen.isdisjoint(files):
                folder.warn("misplaced", "warning", f"Claude Code does not look here; this belongs in {right}", path)
    _warn_about_skills(folder, root / ".claude/skills", [root / ".claude/skill"])
    if is_plugin:
        _warn_about_plugin_settings(folder)
        _warn_about_skills(folder, root / "skills", [root / "skill", root / ".claude-plugin"])
        for path in [root / SKILL_FILE, *(entry / SKILL_FILE for entry in folder.entries(root))]:
            if os.path.isfile(path) and path not in folder.seen and path.parent.name != "skills":
                _warn_about_skill(folder, path, root / "skills", sure=False)


def _warn_about_plugin_settings(folder: Folder) -> None:
    """A plugin may have a settings.json, but hooks are not among the few settings that it can set."""
    with contextlib.suppress(InvalidInput):
        document = folder.read_json(folder.root / "settings.json", bom=True)
        if document.data.get("hooks"):
            message = "hooks in a plugin's settings.json never run; move them to hooks/hooks.json"
            folder.warn("ignored-in-plugin", "error", message, document.place(("hooks",)))


def _warn_about_skills(folder: Folder, home: Path, wrong_homes: list[Path]) -> None:
    for top in [home, *wrong_homes]:
        for path in _unloaded_skills(folder, top, 0):
            if top != home and path.parent.name in ("commands", "agents"):
                continue  # Reported as a misplaced folder.
            if top == home and home / SKILL_FILE in folder.seen:
                hider = folder.relative(home / SKILL_FILE)
                message = f"this skill never loads: {hider} hides every skill beside it; move that into its own folder"
                folder.warn("shadowed", "error", message, path)
            else:
                _warn_about_skill(folder, path, home, sure=path.name.lower() == SKILL_FILE.lower())


def _warn_about_skill(folder: Folder, path: Path, home: Path, *, sure: bool) -> None:
    name = path.stem if path.parent == home and path.name != SKILL_FILE else path.parent.name
    right = f"{folder.relative(home)}/{'NAME' if name == home.name else name}/{SKILL_FILE}"
    message = f"this skill does not load: Claude Code looks for it at {right}"
    severity: Severity = "note" if _is_read_by_another(folder, path) else "error" if sure else "warning"
    folder.warn("misplaced", severity, message, path)


def _is_read_by_another(folder: Folder, path: Path) -> bool:
    """A skill is sometimes kept out of the list on purpose, and a command sends the model to it."""
    reference = f"/{folder.relative(path)}"
    others = sorted(other for other in folder.seen if other.suffix == ".md" and other != path)[:_MOST_READERS]
    return any(reference in (read_regular_file(other, _SMALL_FILE) or "") for other in others)


def _unloaded_skills(folder: Folder, directory: Path, depth: int) -> Iterator[Path]:
    """What lies inside a skill is that skill's own material, and is not searched."""
    entries = folder.entries(directory)
    skill = next((path for path in entries if path.name.lower() == SKILL_FILE.lower()), None)
    if depth and skill:
        if folder.seen.isdisjoint(entries):
            yield skill
        return
    for path in entries:
        if os.path.isdir(path):
            if depth < _SEARCH_DEPTH and path.name != "node_modules" and folder.holds(path):
                yield from _unloaded_skills(folder, path, depth + 1)
        elif depth < 2 and path not in folder.seen and (path == skill or _has_a_description(folder, path)):
            yield path


def _has_a_description(folder: Folder, path: Path) -> bool:
    if path.suffix.lower() != ".md" or not folder.holds(path):
        return False
    try:
        start = folder.read(path)[:2000]
    except InvalidInput:
        return False
    return start.startswith(b"---") and b"\ndescription:" in start
