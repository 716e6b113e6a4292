"""`Layout`: everything that the loader needs to know about one CLI."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.loader.components import Namespace
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.hook_tables import HookFormat
from dryrig.agents.loader.manifest import Manifest, ManifestFormat
from dryrig.agents.loader.mcp import McpFormat
from dryrig.agents.loader.settings import SettingsFormat
from dryrig.agents.plugin import Instructions, Plugin, Scope


@dataclass(frozen=True, kw_only=True)
class MarketplaceFormat:
    """How a CLI reads a marketplace, which is a file that lists plugins. It is encoded like a manifest.

    Args:
        files: The marketplace's possible files, of which the first that exists is read.
        is_project: Returns whether a folder that holds plugins also has a project's parts of its own.
        check: Takes the file's data. Raises InvalidInput if the CLI cannot add the marketplace.
        required: The types of the keys without which the entries are not worth reading.
        local_source: Takes an entry's `source` mapping. Returns the local path that it stands for, or None.
        root_key: The key in `metadata` that names the folder where sources without `./` are.
        manifest_wins: Whether a plugin's own manifest replaces what its entry declares, and must have the same name.
            Otherwise the two are merged.
    """

    files: tuple[str, ...]
    is_project: Callable[[Path], bool]
    check: Callable[[dict[str, Any]], None] = lambda data: None
    required: Mapping[str, Any] = field(default_factory=dict)
    local_source: Callable[[dict[str, Any]], Any] = lambda source: None
    root_key: str = ""
    manifest_wins: bool = False


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How one version of a CLI loads plugins and projects. Make a newer one with `dataclasses.replace`.

    Args:
        title: What messages call the CLI.
        kind_of: Returns whether a folder is a plugin or a project.
        manifest: How it reads a plugin's manifest.
        marketplace: How it reads a marketplace. None if it has none.
        hooks: How it reads hooks.
        mcp: How it reads MCP servers.
        settings: How it reads a project's settings.
        components: Where it finds skills, commands and agents.
        read_instructions: Takes the project's settings, and returns its instruction files.
        apply_settings: Returns the plugin as its settings change it, for example with hooks disabled.
        misplaced: For each scope, paths where users put files by mistake, each with the right path.
        general_files: The right paths that have other uses, so that their presence excuses no misplaced file.
        lints: Further checks of the loaded plugin, which report to `manifest.folder`. A project's manifest is empty.
        variant: Takes this layout and a folder, and returns the layout for it. It serves a CLI that has several
            plugin formats.
    """

    title: str
    kind_of: Callable[[Path], Scope]
    manifest: ManifestFormat
    marketplace: MarketplaceFormat | None = None
    hooks: HookFormat
    mcp: McpFormat
    settings: SettingsFormat
    components: tuple[Namespace, ...]
    read_instructions: Callable[[Folder, dict[str, Any]], list[Instructions]]
    apply_settings: Callable[[Folder, Plugin], Plugin] = lambda folder, plugin: plugin
    misplaced: Mapping[Scope, Mapping[str, str]] = field(default_factory=dict)
    general_files: tuple[str, ...] = ()
    lints: tuple[Callable[[Layout, Manifest, Plugin], None], ...] = ()
    variant: Callable[[Layout, Path], Layout] = lambda layout, root: layout
