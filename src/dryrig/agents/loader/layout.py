"""`Layout`, which says how one CLI loads plugins, and `Loader`, the state that its functions work on."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.loader.fields import located_in
from dryrig.agents.loader.folder import UTF8, Decoding, Folder
from dryrig.agents.plugin import Component, Hook, Kind, Plugin, Scope
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath, display_path
from dryrig.rules import layout

# The type of each key of a mapping, as `check_fields` takes them.
KeyTypes = Mapping[str, Any]


class MarketplaceFormat(NamedTuple):
    """How a CLI reads a marketplace, which is a file that lists plugins. It is encoded like a manifest."""

    # The first of these that exists is read.
    files: tuple[str, ...]
    # Whether a folder that holds plugins also has a project's parts of its own.
    is_project: Callable[[Path], bool]
    # Raises InvalidInput if the CLI cannot add the marketplace.
    check: Callable[[dict[str, Any]], None]
    # Takes the file's data and an entry's `source`, and returns a mapping if it is remote, or else a path.
    normalize_source: Callable[[dict[str, Any], Any], Any]
    # Whether a plugin's manifest replaces what its entry declares, and must have its name. Otherwise they are merged.
    manifest_wins: bool = False


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How one version of a CLI loads plugins and projects. Make a newer one with `dataclasses.replace`."""

    kind_of: Callable[[Path], Scope]
    find_manifest: Callable[[Path], Path | None]
    # Takes the manifest and the plugin's name. Raises InvalidInput if the CLI rejects the plugin.
    check_manifest: Callable[[Layout, dict[str, Any], str], None]
    # These add the parts of one scope to `loader.plugin`. A plugin's folder is also read as a project.
    read_plugin: Callable[[Loader], None]
    read_project: Callable[[Loader], None]
    # Further checks, once everything is read.
    lints: tuple[Callable[[Loader], None], ...] = ()
    marketplace: MarketplaceFormat | None = None
    manifest_decoding: Decoding = UTF8
    hooks_decoding: Decoding = UTF8
    # For each type of hook, its required keys and the types of all its keys.
    hook_types: Mapping[str, tuple[tuple[str, ...], KeyTypes]]
    # The events on which a malformed hook makes the CLI reject the whole plugin or settings file.
    guard_events: tuple[str, ...] = ()
    # The keys of each type of MCP server.
    server_types: Mapping[str, KeyTypes] = field(default_factory=dict)
    # A later file overrides an earlier one.
    settings_files: tuple[str, ...] = ()
    settings_decoding: Decoding = UTF8
    setting_types: KeyTypes = field(default_factory=dict)
    # The manifest's keys for parts that dryrig does not list, but that keep a plugin from being empty.
    unlisted_parts: tuple[str, ...] = ()
    # The base names of a project's instruction files.
    instruction_files: tuple[str, ...] = ()

    def read_manifest(self, folder: Folder, path: Path) -> tuple[str, Document]:
        """Return a plugin's name and manifest. Raises InvalidInput if the CLI rejects the plugin."""
        document = folder.read_object(path, self.manifest_decoding)
        name = str(document.data.get("name", "")).strip() or folder.root.name
        with located_in(document):
            self.check_manifest(self, document.data, name)
        return name, document

    def plugin_name(self, root: Path) -> str | None:
        """Return the name of the plugin in a folder, or None if it has no valid manifest."""
        path = self.find_manifest(root)
        try:
            return self.read_manifest(Folder(root), path)[0] if path else None
        except InvalidInput:
            return None


class LoadedComponent(NamedTuple):
    """A component with the hooks of its front matter, which are lost with it if another takes its name."""

    kind: Kind
    component: Component
    hooks: Iterable[Hook] = ()


class Loader(Folder):
    """A folder that is read for one CLI. `plugin` holds what has loaded so far, and its lists are filled in place."""

    def __init__(self, plugin: Plugin, layout: Layout, dialect: HookDialect) -> None:
        super().__init__(plugin.root, dialect.title)
        self.plugin, self.layout, self.dialect = plugin, layout, dialect
        self.manifest = Document(display_path(plugin.root), {}, dict)
        self.manifest_path: Path | None = None

    def _identity(self, place: Place) -> object:
        # One line of JSON may declare several hooks.
        return id(place) if any(hook.place is place for hook in self.plugin.hooks) else place

    def add(self, loaded: Iterable[LoadedComponent]) -> None:
        lists = {"skill": self.plugin.skills, "command": self.plugin.commands, "agent": self.plugin.agents}
        for kind, component, hooks in loaded:
            lists[kind].append(component)
            self.plugin.hooks.extend(hooks)

    def declared(self, key: str) -> list[tuple[KeyPath, Any]]:
        """Return the key path and the value of each item under a key of the manifest that takes one item or a list."""
        value = self.manifest.data.get(key, [])
        if isinstance(value, list):
            return [((key, index), item) for index, item in enumerate(value)]
        return [((key,), value)]

    def declared_paths(self, key: str) -> Iterator[Path]:
        """Yield the usable paths under a key of the manifest, and report the others."""
        for at, value in self.declared(key):
            if isinstance(value, str) and (path := self.existing_path(value, at)):
                yield path

    def existing_path(self, written: str, at: KeyPath) -> Path | None:
        """Return a path that the manifest has at `at`. If it is missing or outside the plugin, report it instead."""
        path = Path(os.path.normpath(self.root / written))
        if not self.contains(path):
            rule, problem = layout.PATH_OUTSIDE, "leads out of the plugin"
        elif not os.path.exists(path):
            rule, problem = layout.MISSING_PATH, "does not exist"
        else:
            return path
        message = f"nothing loads from {shorten(written)!r} in `{at[0]}`: the path {problem}"
        self.report(rule, message, self.manifest.place(at))
        return None
