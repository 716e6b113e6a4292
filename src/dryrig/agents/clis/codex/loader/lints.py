"""Checks for files that were written for Claude Code, and that Codex does not read."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from dryrig.agents.clis.codex.loader.components import SKILL_FOLDERS
from dryrig.agents.clis.codex.loader.manifest import OWN_MANIFEST, has_open_manifest
from dryrig.agents.clis.codex.loader.project import CONFIG
from dryrig.agents.loader.common_format import HOOKS_FILE, MANIFEST, SERVERS_FILE, SKILL_FILE
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.folder import Decoding, Folder, listed
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.manifest import Manifest
from dryrig.agents.plugin import Plugin
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.rules import layout, notes, portability, startup

# The files that each key of the manifest replaces.
_DEFAULT_FILES = {
    "hooks": HOOKS_FILE,
    "mcpServers": SERVERS_FILE,
    "skills": f"skills/*/{SKILL_FILE}",
    "commands": "commands/*.md",
}


def lint_plugin_files(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report the parts of a plugin that Codex does not install or read."""
    if plugin.kind != "plugin":
        return
    folder, root = manifest.folder, plugin.root
    if manifest.path is None:
        message = "Codex installs a plugin without a manifest only if its entry in a marketplace describes it"
        folder.report(notes.NO_MANIFEST, message, fix=f"add {MANIFEST}, which both CLIs read")
    for name in ["agents", *as_list(manifest.data.get("agents", []))]:
        if isinstance(name, str) and "\0" not in name:
            for path in _markdown_files(folder, Path(os.path.normpath(root / name))):
                message = "this agent never reaches the model: a Codex plugin cannot bring agents"
                folder.report(portability.UNSUPPORTED, message, path, fix="write it as a skill", unloads="by-path")
    if os.path.isfile(root / SKILL_FILE) and root / SKILL_FILE not in folder.seen:
        severity: Severity = "warning" if any(skill.scope == "plugin" for skill in plugin.skills) else "error"
        message, fix = "Codex finds no skill at a plugin's root", f"move it to skills/NAME/{SKILL_FILE}"
        folder.report(layout.MISPLACED, message, root / SKILL_FILE, severity=severity, fix=fix)
    for key, pattern in _DEFAULT_FILES.items():
        for path in sorted(root.glob(pattern)):
            if os.path.isfile(path) and not os.path.islink(path) and path not in folder.seen and path.stem != "README":
                _report_replaced(manifest, key, path)


def _report_replaced(manifest: Manifest, key: str, path: Path) -> None:
    folder = manifest.folder
    if has_open_manifest(folder.root):
        message = "Codex takes only skills/ and mcp.json from a plugin with an Agent Plugins manifest"
        folder.report(portability.UNSUPPORTED, message, path, unloads="by-path")
    elif key in manifest.data:
        # A manifest for Codex alone has chosen its parts. A shared one was written to add to the defaults.
        severity: Severity = "note" if manifest.path == folder.root / OWN_MANIFEST else "warning"
        message = f"Codex does not read {folder.relative(path)}, since the manifest's `{key}` replaces the usual place"
        folder.report(layout.NOT_LISTED, message, path, severity=severity, fix="list it there", unloads="by-path")


def lint_project_files(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report a project's files that Codex does not read. One that has a counterpart for Codex is only noted."""
    if plugin.kind != "project":
        return
    folder, root = manifest.folder, plugin.root

    def report(path: Path, has_counterpart: object, fix: str) -> None:
        message = f"Codex does not read {folder.relative(path)}"
        if has_counterpart:
            folder.report(portability.UNSUPPORTED, message, path, severity="note")
        else:
            folder.report(portability.UNSUPPORTED, message, path, fix=fix, unloads="by-path")

    for path in (root / ".claude/settings.json", root / ".claude/settings.local.json"):
        with contextlib.suppress(InvalidInput):
            data = Folder(root).read_object(path, Decoding()).data
            if data.get("hooks") and not plugin.hooks:
                message, fix = f"Codex does not read {folder.relative(path)}", "copy its hooks to .codex/hooks.json"
                folder.report(startup.HOOK_DROPPED, message, path, severity="warning", fix=fix)
            elif data:
                report(path, True, "")
    for path in (root / "CLAUDE.md", root / ".claude/CLAUDE.md"):
        if os.path.isfile(path) and path not in folder.seen:
            report(path, plugin.instructions, "move its text to AGENTS.md, and write @AGENTS.md in its place")
    if os.path.isfile(root / SERVERS_FILE):
        report(root / SERVERS_FILE, plugin.mcp_servers, f"add its servers to {CONFIG} as [mcp_servers.NAME]")
    skills = {name for skill in plugin.skills for name in (skill.name, skill.path.parent.name)}
    for path in sorted(root.glob(f".claude/skills/*/{SKILL_FILE}")):
        if path.parent.name not in skills:
            report(path, False, f"copy or link the skill into {SKILL_FOLDERS[0]}")
    for path in _markdown_files(folder, root / ".claude/commands"):
        report(path, path.stem in skills, f"write the command as a skill in {SKILL_FOLDERS[0]}")
    agents = {agent.name for agent in plugin.agents}
    for path in _markdown_files(folder, root / ".claude/agents"):
        report(path, path.stem in agents, f"write .codex/agents/{path.stem}.toml")


def note_what_runs_hide(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Note what a scripted run cannot show."""
    if plugin.hooks:
        message = "Codex silently skips each hook until the user has trusted it; dryrig's runs trust them all"
        manifest.folder.report(notes.NEEDS_TRUST, message)
    if offered := [skill.name for skill in plugin.skills if skill.offered]:
        question = f"the description of each skill triggers it when it should: {listed(offered)}"
        manifest.folder.report(notes.NEEDS_MODEL, f"only a real model can show whether {question}")


def _markdown_files(folder: Folder, top: Path) -> list[Path]:
    if not folder.contains(top):
        return []
    paths = [top] if os.path.isfile(top) else folder.walk(top)
    return [path for path in paths if path.suffix == ".md" and path.stem != "README"]
