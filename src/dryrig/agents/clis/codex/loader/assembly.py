"""Putting a folder's parts together, and saying what Codex leaves out."""

from __future__ import annotations

import os
from pathlib import Path

from dryrig.agents.clis.claude.loader.collection import plugins_inside
from dryrig.agents.clis.claude.loader.folder import Folder as ClaudeFolder
from dryrig.agents.clis.codex.loader import mcp
from dryrig.agents.clis.codex.loader.files import is_installed
from dryrig.agents.clis.codex.loader.foreign import warn_about_plugin_files, warn_about_project_files
from dryrig.agents.clis.codex.loader.hook_commands import check_hook
from dryrig.agents.clis.codex.loader.hook_tables import HookReader, read_hooks_file
from dryrig.agents.clis.codex.loader.manifest import Manifest, layout_kind, read_manifest
from dryrig.agents.clis.codex.loader.project import Contents, read_project
from dryrig.agents.clis.codex.loader.skills import read_commands, read_skills
from dryrig.agents.loader.folder import Folder, listed, place_of
from dryrig.agents.plugin import SEVERITIES, Hook, McpServer, Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count


def load(root: Path) -> Plugin:
    """Everything in `root` that Codex would load, as a plugin and as a project. Nothing is run."""
    root = Path(os.path.abspath(root))
    if not os.path.isdir(root):
        raise InvalidInput("not a folder", place_of(root))
    folder = Folder(root)
    folder.leave_out_personal_settings()
    manifest = read_manifest(folder) if layout_kind(root) == "plugin" else None
    own = _plugin_contents(manifest) if manifest else Contents()
    project = read_project(folder)
    plugin = Plugin(
        name=manifest.name if manifest else root.name,
        root=root,
        kind="plugin" if manifest else "project",
        manifest=manifest.data if manifest else {},
        hooks=own.hooks + project.hooks,
        skills=own.skills + project.skills,
        agents=project.agents,
        commands=own.commands,
        mcp_servers=own.servers + project.servers,
        instructions=project.instructions,
        settings=project.settings,
    )
    for hook in plugin.hooks:
        check_hook(folder, hook)
    if manifest:
        warn_about_plugin_files(manifest, own)
    warn_about_project_files(folder, project, is_plugin=manifest is not None)
    _warn_if_empty(folder, plugin)
    _note_what_runs_hide(folder, plugin)
    plugin.warnings.extend(sorted(folder.warnings.values(), key=lambda warning: SEVERITIES.index(warning.severity)))
    return plugin


def _plugin_contents(manifest: Manifest) -> Contents:
    folder, root, name = manifest.folder, manifest.folder.root, manifest.name
    if manifest.is_open_format:
        has_servers = os.path.lexists(root / "mcp.json")
        return Contents(
            skills=read_skills(folder, [root / "skills"], name, depth=1),
            servers=mcp.read_servers_file(folder, root / "mcp.json", fills_root=True) if has_servers else [],
        )
    # Unlike the other keys, `commands` leaves none at all if Codex cannot use its value.
    commands = [root / "commands"] if manifest.data.get("commands") is None else manifest.paths("commands")
    return Contents(
        hooks=_plugin_hooks(manifest),
        skills=read_skills(folder, manifest.paths("skills") or [root / "skills"], name),
        commands=read_commands(folder, commands, name),
        servers=_plugin_servers(manifest),
    )


def _plugin_hooks(manifest: Manifest) -> list[Hook]:
    folder, value = manifest.folder, manifest.data.get("hooks")
    inline = value if isinstance(value, list) else [value]
    files = []
    if inline and all(isinstance(one, dict) for one in inline):
        reader = HookReader(folder, manifest.document, folder.root)
        places = [("hooks", index) if isinstance(value, list) else ("hooks",) for index in range(len(inline))]
        try:
            return [hook for one, at in zip(inline, places, strict=True) for hook in reader.file(one, at)]
        except InvalidInput as error:
            message = f"no hook in the manifest loads: {error.cause}"
            folder.warn("hooks-file-void", "error", message, error.place or folder.root)
    else:
        files = manifest.paths("hooks")
    files = [path for path in files or [folder.root / "hooks/hooks.json"] if _is_there(folder, path)]
    return [hook for path in files for hook in read_hooks_file(folder, path, folder.root)]


def _plugin_servers(manifest: Manifest) -> list[McpServer]:
    folder, value = manifest.folder, manifest.data.get("mcpServers")
    if isinstance(value, dict):
        return mcp.read_servers(folder, manifest.document, ("mcpServers",), value, "plugin")
    path, *_ = manifest.paths("mcpServers", several=False) or [folder.root / ".mcp.json"]
    return mcp.read_servers_file(folder, path) if _is_there(folder, path) else []


def _is_there(folder: Folder, path: Path) -> bool:
    return folder.has(path) and is_installed(folder, path)


def _warn_if_empty(folder: Folder, plugin: Plugin) -> None:
    has_any = plugin.hooks or plugin.skills or plugin.agents or plugin.commands or plugin.mcp_servers
    if not has_any and not plugin.manifest and (inside := plugins_inside(ClaudeFolder(folder.root))):
        message = (
            f"this folder is not a plugin, but holds or lists {count(len(inside), 'plugin')}; "
            f"load one by its folder (after # in a remote source): {listed(inside, 200)}"
        )
        folder.warn("marketplace", "error", message, folder.root)
    elif not has_any and not (plugin.kind == "project" and (plugin.instructions or plugin.settings)):
        message = f"Codex loads nothing from this {plugin.kind}: no hooks, skills, agents, commands or MCP servers"
        folder.warn("empty", "note" if plugin.manifest.get("apps") else "error", message, folder.root)


def _note_what_runs_hide(folder: Folder, plugin: Plugin) -> None:
    if plugin.hooks:
        message = "Codex silently skips each hook until the user has trusted it; dryrig's runs trust them all"
        folder.warn("needs-trust", "note", message, folder.root)
    if offered := [skill.name for skill in plugin.skills if skill.offered]:
        question = f"the description of each skill triggers it when it should: {listed(offered)}"
        folder.warn("needs-model", "note", f"only a real model can show whether {question}", folder.root)
