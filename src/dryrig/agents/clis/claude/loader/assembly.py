"""Putting a folder's parts together, and saying what a test of it would not show."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from dryrig.agents.clis.claude.hooks.matching import why_never
from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.clis.claude.loader import discovery, mcp
from dryrig.agents.clis.claude.loader.collection import plugins_inside
from dryrig.agents.clis.claude.loader.components import Part
from dryrig.agents.clis.claude.loader.environment import project_environment
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.hook_tables import BrokenGuard, HookReader, read_hooks_file
from dryrig.agents.clis.claude.loader.instructions import read_instructions
from dryrig.agents.clis.claude.loader.layout import MANIFEST, layout_kind
from dryrig.agents.clis.claude.loader.manifest import Manifest, read_manifest, refusal
from dryrig.agents.clis.claude.loader.misplaced import warn_about_misplaced_files
from dryrig.agents.clis.claude.loader.settings import read_settings
from dryrig.agents.loader.folder import listed, place_of
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import SEVERITIES, Hook, McpServer, Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten

_UNINSPECTED_FILES = {
    "lspServers": ".lsp.json",
    "outputStyles": "output-styles",
    "workflows": "workflows",
    "monitors": "monitors/monitors.json",
    "themes": "themes",
}


@dataclass
class _Contents:
    hooks: list[Hook] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)
    rejected: bool = False


def load(root: Path) -> Plugin:
    """Everything in `root` that Claude Code would load, as a plugin and as a project. Nothing is run."""
    root = Path(os.path.abspath(root))
    if not os.path.isdir(root):
        raise InvalidInput("not a folder", place_of(root))
    folder = Folder(root)
    folder.leave_out_personal_settings()
    manifest = read_manifest(folder) if layout_kind(root) == "plugin" else None
    own = _plugin_contents(manifest) if manifest else _Contents()

    settings, settings_hooks = read_settings(folder)
    project_parts = discovery.project_parts(folder)
    if manifest is None and folder.has(root / ".mcp.json"):
        disabled = settings.get("disabledMcpjsonServers", [])
        for server in mcp.read_servers_file(folder, root / ".mcp.json", None):
            if server.name in ([disabled] if isinstance(disabled, str) else disabled):
                message = f"the MCP server {server.name!r} is switched off by disabledMcpjsonServers"
                folder.warn("mcp-server-dropped", "note", message, server.place or root)
            else:
                own.servers.append(server)
    parts = own.parts + project_parts
    project_hooks = settings_hooks + [hook for part in project_parts for hook in part.hooks]
    hooks = own.hooks + ([] if settings.get("disableAllHooks") else project_hooks)
    if env := project_environment(settings):
        hooks = [replace(hook, project_env=env) for hook in hooks]
    plugin = Plugin(
        name=manifest.name if manifest else root.name,
        root=root,
        kind="plugin" if manifest else "project",
        rejected=own.rejected,
        manifest=manifest.data if manifest else {},
        hooks=_without_repeats(hooks),
        skills=[part.component for part in parts if part.kind == "skill"],
        agents=[part.component for part in parts if part.kind == "agent"],
        commands=[part.component for part in parts if part.kind == "command"],
        mcp_servers=own.servers,
        instructions=read_instructions(folder, settings.get("claudeMdExcludes", [])),
        settings=settings,
    )

    for hook in plugin.hooks:
        if reason := why_never(hook):
            folder.warn("never-fires", "error", f"the {hook.event} hook never fires: {reason}", hook.place or root)
        check_hook_command(folder, hook)
        _check_options(folder, hook)
    warn_about_misplaced_files(folder, is_plugin=manifest is not None)
    if manifest:
        _warn_about_project_parts(folder, plugin, project_parts)
    _warn_if_empty(folder, plugin, own)
    _note_what_needs_a_model(folder, plugin)
    plugin.warnings.extend(sorted(folder.warnings.values(), key=lambda warning: SEVERITIES.index(warning.severity)))
    return plugin


def _plugin_contents(manifest: Manifest) -> _Contents:
    folder, document = manifest.folder, manifest.document
    contents = _Contents(parts=discovery.plugin_parts(manifest), servers=_plugin_servers(manifest))
    default = folder.root / "hooks/hooks.json"
    files = [*([default] if os.path.lexists(default) else []), *(path for _, path in manifest.paths("hooks"))]
    for path in {os.path.realpath(path): path for path in files}.values():
        try:
            contents.hooks += read_hooks_file(folder, path)
        except BrokenGuard as error:
            folder.warn("plugin-rejected", "error", refusal(error).cause, error.place or path)
            contents.rejected = True
    try:
        for at, table in manifest.values("hooks"):
            if isinstance(table, dict):
                contents.hooks += HookReader(folder, document, folder.root).table(table, at)
    except BrokenGuard as error:
        raise refusal(error) from None
    contents.hooks += [hook for part in contents.parts for hook in part.hooks]

    experimental = manifest.data.get("experimental")
    for key, default_name in _UNINSPECTED_FILES.items():
        is_declared = manifest.data.get(key) or (isinstance(experimental, dict) and experimental.get(key))
        if list(manifest.paths(key)) or is_declared or os.path.exists(folder.root / default_name):
            at = (key,) if key in manifest.data else ("experimental", key)
            place = document.place(at) if is_declared else folder.root / default_name
            folder.warn("not-inspected", "note", f"dryrig does not list or check a plugin's {key}", place)
    if needed := manifest.data.get("dependencies"):
        names = listed([str(entry.get("name") if isinstance(entry, dict) else entry) for entry in needed])
        message = f"the plugin loads only where the plugins that it depends on are installed too: {names}"
        folder.warn("needs-plugins", "warning", message, document.place(("dependencies",)))
    if manifest.data.get("defaultEnabled") is False:
        message = "defaultEnabled is false, so nothing of the plugin loads until `enabledPlugins` in settings names it"
        folder.warn("disabled-by-default", "warning", message, document.place(("defaultEnabled",)))
    return _Contents(rejected=True) if contents.rejected else contents


def _plugin_servers(manifest: Manifest) -> list[McpServer]:
    folder, default = manifest.folder, manifest.folder.root / ".mcp.json"
    servers = mcp.read_servers_file(folder, default, manifest.name) if folder.has(default) else []
    for at, value in manifest.values("mcpServers"):
        if isinstance(value, dict):
            servers += mcp.read_servers(folder, manifest.document, at, value, manifest.name)
        elif not value.endswith(".json"):
            message = f"dryrig does not open the MCP bundle {shorten(value)}, so its server is not listed"
            folder.warn("not-inspected", "note", message, manifest.document.place(at))
        elif path := manifest.locate(value, at):
            servers += mcp.read_servers_file(folder, path, manifest.name)
    return mcp.distinct_servers(folder, servers)


def _check_options(folder: Folder, hook: Hook) -> None:
    """The CLI fills a plugin's options only into a hook with `args`, and refuses to start any other that names one."""
    named = options_named(hook)
    if named and hook.args is None:
        message = (
            f"the {hook.event} hook never starts: Claude Code refuses ${{user_config...}} in a hook without `args`; "
            f"use $CLAUDE_PLUGIN_OPTION_{shorten(named[0], 80).upper()} in its place"
        )
        folder.warn("unset-variable", "error", message, hook.place or folder.root)


def _without_repeats(hooks: list[Hook]) -> list[Hook]:
    """The CLI runs identical hooks once."""
    distinct: dict[tuple[object, ...], Hook] = {}
    for hook in hooks:
        key = (hook.event, hook.matcher, hook.owner, hook.plugin_root, json.dumps(hook.entry, sort_keys=True))
        distinct.setdefault(key, hook)
    return list(distinct.values())


def _warn_about_project_parts(folder: Folder, plugin: Plugin, parts: list[Part]) -> None:
    files = [folder.relative(file.path) for file in plugin.instructions]
    files += ["the settings and hooks in .claude/"] if plugin.settings else []
    files += dict.fromkeys(f"the {part.kind}s in .claude/" for part in parts)
    if files:
        message = (
            f"an installed plugin does not bring {listed(files)}: "
            "these apply with plugin=, which makes the folder the project too, but not with plugin_dir="
        )
        folder.warn("project-only", "note", message, folder.root)


def _warn_if_empty(folder: Folder, plugin: Plugin, own: _Contents) -> None:
    has_own = own.hooks or own.parts or own.servers or own.rejected
    has_any = has_own or plugin.hooks or plugin.skills or plugin.agents or plugin.commands
    if not has_own and not os.path.lexists(folder.root / MANIFEST) and (inside := plugins_inside(folder)):
        message = (
            f"this folder is not a plugin, but holds or lists {count(len(inside), 'plugin')}; "
            f"load one by its folder (after # in a remote source): {listed(inside, 200)}"
        )
        folder.warn("marketplace", "warning" if has_any else "error", message, folder.root)
    elif not has_any:
        if plugin.kind == "project" and (plugin.instructions or plugin.settings):
            return
        if any(warning.code == "not-inspected" for warning in folder.warnings.values()):
            return
        message = f"nothing loads from this {plugin.kind}: no hooks, skills, agents, commands or MCP servers were found"
        for parent in folder.root.parents[:2]:
            if os.path.isfile(parent / MANIFEST):
                message += f"; did you mean the plugin at {place_of(parent)}?"
        folder.warn("empty", "error", message, folder.root)


def _note_what_needs_a_model(folder: Folder, plugin: Plugin) -> None:
    def note(question: str, place: Path) -> None:
        folder.warn("needs-model", "note", f"only a real model can show whether {question}", place)

    for kind, components in (("skill", plugin.skills), ("agent", plugin.agents)):
        if offered := [component for component in components if component.offered]:
            names = listed([component.name for component in offered])
            place = offered[0].path if len(offered) == 1 else folder.root
            note(f"the description of each {kind} triggers it when it should: {names}", place)
    for file in plugin.instructions[:1]:
        note(f"{listed([folder.relative(each.path) for each in plugin.instructions])} is followed", file.path)
    for hook in plugin.hooks:
        if hook.kind in ("prompt", "agent") and not why_never(hook):
            message = f"only a real model can show what this {hook.kind} hook on {hook.event} decides"
            folder.warn("needs-model", "note", message, hook.place or folder.root)
