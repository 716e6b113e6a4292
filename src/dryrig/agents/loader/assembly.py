"""`load`, which assembles a `Plugin` from a folder by following the `Layout` in a CLI's profile."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.hooks.matching import diagnose_hook
from dryrig.agents.loader.common_format import report_plugins_inside
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.folder import place_of
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Plugin
from dryrig.agents.profile import Profile
from dryrig.core.errors import InvalidInput
from dryrig.rules import notes, plugins, startup


def load(root: Path, profile: Profile, *, declared: Mapping[str, Any] | None = None) -> Plugin:
    """Return everything in a folder that a CLI would load, both as a plugin and as a project. Nothing is run.

    `declared` is given for an installed plugin. It is what the marketplace's entry adds to the manifest.
    """
    root, layout = Path(os.path.abspath(root)), profile.load_layout()
    if not os.path.isdir(root):
        raise InvalidInput("not a folder", place_of(root))
    kind = layout.kind_of(root) if declared is None else "plugin"
    loader = Loader(Plugin(name=root.name, root=root, kind=kind), layout, profile.load_hooks())
    loader.hide_personal_settings()
    if loader.plugin.kind == "plugin":
        _read_manifest(loader)
        if declared:
            _extend_manifest(loader, declared)
        layout.read_plugin(loader)
    layout.read_project(loader)

    plugin = loader.plugin
    for hook in plugin.hooks:
        if cause := diagnose_hook(loader.dialect, hook):
            message = f"the {hook.event} hook never fires: {cause.message}"
            loader.report(startup.NEVER_FIRES, message, hook.place, fix=cause.fix, edits=cause.edits)
    for lint in layout.lints:
        lint(loader)
    has_hooks = plugin.hooks or plugin.mods or plugin.status_lines
    if not (plugin.rejected or has_hooks or plugin.mcp_servers or plugin.output_styles or any(plugin.components())):
        _report_empty(loader)
    return replace(plugin, diagnostics=sorted(loader.diagnostics, key=lambda diagnostic: diagnostic.rank))


def _read_manifest(loader: Loader) -> None:
    path = loader.manifest_path = loader.layout.find_manifest(loader.root)
    if path:
        try:
            name, loader.manifest = loader.layout.read_manifest(loader, path)
        except InvalidInput as error:
            raise loader.rejection(error, path) from None
        loader.plugin = replace(loader.plugin, name=name, manifest=loader.manifest.data)


def _extend_manifest(loader: Loader, declared: Mapping[str, Any]) -> None:
    data = dict(loader.manifest.data)
    for key, value in declared.items():
        data[key] = as_list(data[key]) + as_list(value) if key in data else value
    loader.manifest = msgspec.structs.replace(loader.manifest, data=data)
    loader.plugin = replace(loader.plugin, name=data.get("name", loader.plugin.name), manifest=data)


def _report_empty(loader: Loader) -> None:
    plugin = loader.plugin
    if not plugin.manifest and report_plugins_inside(loader, "error"):
        return
    is_uninspected = any(diagnostic.code == notes.NOT_INSPECTED.code for diagnostic in loader.diagnostics)
    if is_uninspected or (plugin.kind == "project" and (plugin.instructions or plugin.settings)):
        return
    message = f"nothing loads from this {plugin.kind}: no hooks, skills, agents, commands or MCP servers were found"
    for parent in filter(loader.layout.find_manifest, loader.root.parents[:2]):
        message += f"; did you mean the plugin at {place_of(parent)}?"
    has_other_parts = any(map(plugin.manifest.get, loader.layout.unlisted_parts))
    loader.report(plugins.EMPTY, message, severity="note" if has_other_parts else "error")
