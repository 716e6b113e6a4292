"""Checks for files that were written for Claude Code, and that Codex does not read."""

import contextlib
import os
from pathlib import Path

from dryrig.agents.clis.codex.layout.components import SKILL_FOLDERS
from dryrig.agents.clis.codex.layout.manifest import OWN_MANIFEST, is_open_format
from dryrig.agents.clis.codex.layout.project import CONFIG
from dryrig.agents.loader.common_format import HOOKS_FILE, MANIFEST, SERVERS_FILE, SKILL_FILE
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.folder import Folder, listed
from dryrig.agents.loader.layout import Loader
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.rules import layout, notes, portability, startup

# Where users put files by mistake, each with the right place.
_PLUGIN_PLACES = {
    **dict.fromkeys(("hooks.json", ".codex-plugin/hooks.json", ".claude-plugin/hooks.json"), HOOKS_FILE),
    "mcp.json": SERVERS_FILE,
}
_PROJECT_PLACES = {
    ".codex/hooks/hooks.json": ".codex/hooks.json",
    **dict.fromkeys((".codex/settings.json", ".codex/mcp.json"), CONFIG),
    **dict.fromkeys((".codex/AGENTS.md", "agents.md"), "AGENTS.md"),
}
# The files that each key of the manifest replaces.
_DEFAULT_FILES = {
    "hooks": HOOKS_FILE,
    "mcpServers": SERVERS_FILE,
    "skills": f"skills/*/{SKILL_FILE}",
    "commands": "commands/*.md",
}


def lint_plugin_files(loader: Loader) -> None:
    """Report the parts of a plugin that Codex does not install or read."""
    plugin, root = loader.plugin, loader.root
    if plugin.kind != "plugin":
        return
    if not is_open_format(loader):
        loader.report_misplaced(_PLUGIN_PLACES)
    if loader.manifest_path is None:
        message = "Codex installs a plugin without a manifest only if its entry in a marketplace describes it"
        loader.report(notes.NO_MANIFEST, message, fix=f"add {MANIFEST}, which both CLIs read")
    for name in ["agents", *as_list(loader.manifest.data.get("agents", []))]:
        if isinstance(name, str) and "\0" not in name:
            for path in _markdown_files(loader, Path(os.path.normpath(root / name))):
                message = "this agent never reaches the model: a Codex plugin cannot bring agents"
                loader.report(portability.UNSUPPORTED, message, path, fix="write it as a skill", unloads="by-path")
    if os.path.isfile(root / SKILL_FILE) and root / SKILL_FILE not in loader.seen:
        severity: Severity = "warning" if any(skill.scope == "plugin" for skill in plugin.skills) else "error"
        message, fix = "Codex finds no skill at a plugin's root", f"move it to skills/NAME/{SKILL_FILE}"
        loader.report(layout.MISPLACED, message, root / SKILL_FILE, severity=severity, fix=fix)
    for key, pattern in _DEFAULT_FILES.items():
        for path in sorted(root.glob(pattern)):
            if os.path.isfile(path) and not os.path.islink(path) and path not in loader.seen and path.stem != "README":
                _report_replaced(loader, key, path)


def _report_replaced(loader: Loader, key: str, path: Path) -> None:
    if is_open_format(loader):
        message = "Codex takes only skills/ and mcp.json from a plugin with an Agent Plugins manifest"
        loader.report(portability.UNSUPPORTED, message, path, unloads="by-path")
    elif key in loader.manifest.data:
        # A manifest for Codex alone has chosen its parts. A shared one was written to add to the defaults.
        severity: Severity = "note" if loader.manifest_path == loader.root / OWN_MANIFEST else "warning"
        message = f"Codex does not read {loader.relative(path)}, since the manifest's `{key}` replaces the usual place"
        loader.report(layout.NOT_LISTED, message, path, severity=severity, fix="list it there", unloads="by-path")


def lint_project_files(loader: Loader) -> None:
    """Report a project's files that Codex does not read. One that has a counterpart for Codex is only noted."""
    plugin, root = loader.plugin, loader.root
    loader.report_misplaced(_PROJECT_PLACES)
    if plugin.kind != "project":
        return

    def report(path: Path, has_counterpart: object, fix: str) -> None:
        message = f"Codex does not read {loader.relative(path)}"
        if has_counterpart:
            loader.report(portability.UNSUPPORTED, message, path, severity="note")
        else:
            loader.report(portability.UNSUPPORTED, message, path, fix=fix, unloads="by-path")

    for path in (root / ".claude/settings.json", root / ".claude/settings.local.json"):
        with contextlib.suppress(InvalidInput):
            data = Folder(root).read_object(path).data
            if data.get("hooks") and not plugin.hooks:
                message, fix = f"Codex does not read {loader.relative(path)}", "copy its hooks to .codex/hooks.json"
                loader.report(startup.HOOK_DROPPED, message, path, severity="warning", fix=fix)
            elif data:
                report(path, True, "")
    for path in (root / "CLAUDE.md", root / ".claude/CLAUDE.md"):
        if os.path.isfile(path) and path not in loader.seen:
            report(path, plugin.instructions, "move its text to AGENTS.md, and write @AGENTS.md in its place")
    if os.path.isfile(root / SERVERS_FILE):
        report(root / SERVERS_FILE, plugin.mcp_servers, f"add its servers to {CONFIG} as [mcp_servers.NAME]")
    skills = {name for skill in plugin.skills for name in (skill.name, skill.path.parent.name)}
    for path in sorted(root.glob(f".claude/skills/*/{SKILL_FILE}")):
        if path.parent.name not in skills:
            report(path, False, f"copy or link the skill into {SKILL_FOLDERS[0]}")
    for path in _markdown_files(loader, root / ".claude/commands"):
        report(path, path.stem in skills, f"write the command as a skill in {SKILL_FOLDERS[0]}")
    agents = {agent.name for agent in plugin.agents}
    for path in _markdown_files(loader, root / ".claude/agents"):
        report(path, path.stem in agents, f"write .codex/agents/{path.stem}.toml")


def note_what_runs_hide(loader: Loader) -> None:
    """Note what a scripted run cannot show."""
    if loader.plugin.hooks:
        message = "Codex silently skips each hook until the user has trusted it; dryrig's runs trust them all"
        loader.report(notes.NEEDS_TRUST, message)
    if offered := [skill.name for skill in loader.plugin.skills if skill.offered]:
        question = f"the description of each skill triggers it when it should: {listed(offered)}"
        loader.report(notes.NEEDS_MODEL, f"only a real model can show whether {question}")


def _markdown_files(loader: Loader, top: Path) -> list[Path]:
    if not loader.contains(top):
        return []
    paths = [top] if os.path.isfile(top) else loader.walk(top)
    return [path for path in paths if path.suffix == ".md" and path.stem != "README"]
