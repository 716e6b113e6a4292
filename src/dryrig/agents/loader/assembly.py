"""`load`, which assembles a `Plugin` from a folder by following a `Layout`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dryrig.agents.hooks.matching import diagnose_hook
from dryrig.agents.loader.common_format import report_plugins_inside
from dryrig.agents.loader.components import LoadedComponent, Search, read_namespace
from dryrig.agents.loader.folder import Folder, place_of
from dryrig.agents.loader.hook_tables import read_hooks_file, read_plugin_hooks
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.manifest import Manifest, read_manifest
from dryrig.agents.loader.mcp import ServerReader, read_plugin_servers
from dryrig.agents.loader.misplaced import report_misplaced_files
from dryrig.agents.loader.settings import read_settings
from dryrig.agents.plugin import Hook, McpServer, Plugin, Scope
from dryrig.agents.profile import Profile
from dryrig.core.errors import InvalidInput
from dryrig.rules import notes, plugins, startup


@dataclass
class _Parts:
    """What one scope contributes."""

    hooks: list[Hook] = field(default_factory=list)
    components: list[LoadedComponent] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    rejected: bool = False


def load(root: Path, layout: Layout | Profile) -> Plugin:
    """Return everything in a folder that a CLI would load, both as a plugin and as a project. Nothing is run.

    Args:
        root: The folder.
        layout: The CLI's layout.

    Raises:
        InvalidManifest: The CLI rejects the plugin because of its manifest.
        InvalidInput: `root` is not a folder, or exceeds a limit.
    """
    root = Path(os.path.abspath(root))
    if not os.path.isdir(root):
        raise InvalidInput("not a folder", place_of(root))
    if isinstance(layout, Profile):
        dialect, layout = layout.load_hooks(), layout.load_layout()
        layout = replace(layout, hooks=replace(layout.hooks, dialect=dialect))
    layout = layout.variant(layout, root)
    folder = Folder(root, layout.title)
    folder.hide_personal_settings()
    kind = layout.kind_of(root)
    manifest, own = Manifest.empty(folder, layout.manifest), _Parts()
    if kind == "plugin":
        manifest = read_manifest(folder, layout.manifest)
        own = _read_plugin(manifest, layout)
    project = _read_project(manifest, layout, kind)

    loaded = own.components + project.components
    plugin = Plugin(
        name=manifest.name,
        root=root,
        kind=kind,
        rejected=own.rejected,
        manifest=manifest.data,
        hooks=own.hooks + project.hooks,
        skills=[item.component for item in loaded if item.kind == "skill"],
        agents=[item.component for item in loaded if item.kind == "agent"],
        commands=[item.component for item in loaded if item.kind == "command"],
        mcp_servers=own.servers + project.servers,
        instructions=layout.read_instructions(folder, project.settings),
        settings=project.settings,
    )
    plugin = layout.apply_settings(folder, plugin)
    _lint(manifest, layout, plugin)
    return replace(plugin, diagnostics=sorted(folder.diagnostics, key=lambda diagnostic: diagnostic.rank))


def _read_plugin(manifest: Manifest, layout: Layout) -> _Parts:
    parts = _Parts()
    _add_components(parts, manifest, layout, "plugin")
    parts.servers = read_plugin_servers(manifest, layout.mcp)
    hooks = read_plugin_hooks(manifest, layout.hooks)
    return _Parts(rejected=True) if hooks is None else replace(parts, hooks=hooks + parts.hooks)


def _read_project(manifest: Manifest, layout: Layout, kind: Scope) -> _Parts:
    folder, parts = manifest.folder, _Parts()
    for path in filter(folder.has, (folder.root / name for name in layout.hooks.project_files)):
        parts.hooks += read_hooks_file(folder, layout.hooks, path, None)
    settings = read_settings(folder, layout.settings, layout.hooks, layout.mcp)
    parts.hooks += settings.hooks
    parts.servers, parts.settings = settings.servers, settings.data
    _add_components(parts, manifest, layout, "project")
    servers_file = layout.mcp.project_file
    if kind == "project" and servers_file and folder.has(folder.root / servers_file):
        parts.servers += ServerReader(folder, layout.mcp).read_file(folder.root / servers_file)
    return parts


def _add_components(parts: _Parts, manifest: Manifest, layout: Layout, scope: Scope) -> None:
    search = Search(manifest.folder, manifest, layout.hooks, parts.settings, scope)
    for namespace in layout.components:
        if namespace.scope == scope:
            parts.components += read_namespace(search, namespace)
    parts.hooks += [hook for item in parts.components for hook in item.hooks]


def _lint(manifest: Manifest, layout: Layout, plugin: Plugin) -> None:
    folder = manifest.folder
    for hook in plugin.hooks:
        if cause := diagnose_hook(layout.hooks.dialect, hook):
            message = f"the {hook.event} hook never fires: {cause.message}"
            folder.report(startup.NEVER_FIRES, message, hook.place, fix=cause.fix)
    for scope, right_places in layout.misplaced.items():
        if scope in ("project", plugin.kind):
            report_misplaced_files(folder, right_places, layout.general_files)
    for lint in layout.lints:
        lint(layout, manifest, plugin)
    if not (plugin.rejected or plugin.hooks or plugin.mcp_servers or any(plugin.components())):
        _report_empty(folder, layout, plugin)


def _report_empty(folder: Folder, layout: Layout, plugin: Plugin) -> None:
    if not plugin.manifest and report_plugins_inside(folder, "error"):
        return
    if plugin.kind == "project" and (plugin.instructions or plugin.settings):
        return
    if any(diagnostic.code == notes.NOT_INSPECTED.code for diagnostic in folder.diagnostics):
        return
    message = f"nothing loads from this {plugin.kind}: no hooks, skills, agents, commands or MCP servers were found"
    for parent in folder.root.parents[:2]:
        if layout.manifest.find(parent):
            message += f"; did you mean the plugin at {place_of(parent)}?"
    has_other_parts = any(map(plugin.manifest.get, layout.manifest.other_parts))
    folder.report(plugins.EMPTY, message, severity="note" if has_other_parts else "error")
