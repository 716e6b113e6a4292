"""A plugin's manifest, and the places that it points the loader to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dryrig.agents.loader.fields import fix_of, located_in
from dryrig.agents.loader.folder import Decoding, Folder, place_of
from dryrig.agents.plugin import InvalidManifest
from dryrig.core.errors import InvalidInput
from dryrig.core.text import printable, shorten
from dryrig.files.documents import Document, KeyPath, display_path
from dryrig.rules import layout, plugins


class InlineTable(NamedTuple):
    """Hooks, servers or commands that are written in the manifest itself, at the key path `at`."""

    at: KeyPath
    table: dict[str, Any]


@dataclass(frozen=True)
class Location:
    """Where a CLI looks for one kind of part.

    Args:
        defaults: The usual files or folders, relative to the root.
        key: The manifest's key that names others.
        mode: Whether that key adds to the defaults, replaces them, or replaces them only if its value is usable.
    """

    defaults: tuple[str, ...] = ()
    key: str = ""
    mode: Literal["adds", "replaces", "replaces-if-usable"] = "adds"


@dataclass(frozen=True, kw_only=True)
class ManifestFormat:
    """How a CLI finds and reads a plugin's manifest.

    Args:
        find: Returns the manifest's file in a folder, or None.
        decoding: The encodings that the file may have.
        check: Takes the parsed manifest. Raises InvalidInput if the CLI rejects the plugin because of it.
        resolve: Returns the usable paths and inline tables under one key, and reports the unusable ones.
        installs_links: Whether an installed plugin keeps its symbolic links.
        other_parts: The keys of parts that dryrig does not list, but that keep a plugin from being empty.
    """

    find: Callable[[Path], Path | None]
    decoding: Decoding
    check: Callable[[Manifest], None]
    resolve: Callable[[Manifest, str], list[Path | InlineTable]]
    installs_links: bool = True
    other_parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    """A plugin's parsed manifest. A folder that has none gets an empty one, whose `path` is None."""

    folder: Folder
    format: ManifestFormat
    document: Document
    path: Path | None = None

    @classmethod
    def empty(cls, folder: Folder, format: ManifestFormat) -> Manifest:
        return cls(folder, format, Document(display_path(folder.root), {}, dict))

    @property
    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = self.document.data
        return data

    @property
    def name(self) -> str:
        """The plugin's name, which defaults to that of its folder."""
        return str(self.data.get("name", "")).strip() or self.folder.root.name

    def values(self, key: str) -> Iterator[tuple[KeyPath, Any]]:
        """Yield the key path and the value of each item under a key that takes one item or a list."""
        value = self.data.get(key, [])
        if isinstance(value, list):
            yield from (((key, index), item) for index, item in enumerate(value))
        else:
            yield (key,), value

    def find(self, location: Location) -> list[Path | InlineTable]:
        """Return the paths and inline tables that the CLI reads for a location. The paths need not exist."""
        defaults: list[Path | InlineTable] = [self.folder.root / name for name in location.defaults]
        if self.data.get(location.key) is None or not location.key:
            return defaults
        declared = self.format.resolve(self, location.key)
        if location.mode == "adds":
            return defaults + declared
        return declared if declared or location.mode == "replaces" else defaults

    def existing_path(self, written: str, at: KeyPath) -> Path | None:
        """Return the path that is written at `at`. If it is missing or outside the plugin, report it instead."""
        path = Path(os.path.normpath(self.folder.root / written))
        if not self.folder.contains(path):
            rule, problem = layout.PATH_OUTSIDE, "leads out of the plugin"
        elif not os.path.exists(path):
            rule, problem = layout.MISSING_PATH, "does not exist"
        else:
            return path
        message = f"nothing loads from {shorten(written)!r} in `{at[0]}`: the path {problem}"
        self.folder.report(rule, message, self.document.place(at))
        return None

    def installs(self, path: Path) -> bool:
        """Return whether the installed plugin has this file. A link that the CLI leaves out is reported."""
        if not self.folder.has(path):
            return False
        if self.format.installs_links:
            return True
        relative = Path(self.folder.relative(path))
        for step in (relative, *relative.parents[:-1]):
            if os.path.islink(self.folder.root / step):
                message = f"this link does not load: {self.folder.title} leaves links out when it installs a plugin"
                self.folder.report(layout.LINK_SKIPPED, message, self.folder.root / step, fix="copy its target here")
                return False
        return True


def read_manifest(folder: Folder, format: ManifestFormat) -> Manifest:
    """Return the folder's manifest. Raises InvalidManifest if the CLI rejects the plugin because of it."""
    path = format.find(folder.root)
    if path is None:
        return Manifest.empty(folder, format)
    try:
        manifest = Manifest(folder, format, folder.read_object(path, format.decoding), path)
        with located_in(manifest.document):
            format.check(manifest)
    except InvalidInput as error:
        raise rejection(folder, error, path) from None
    return manifest


def rejection(folder: Folder, error: InvalidInput, path: Path) -> InvalidManifest:
    """Return the error for a plugin that the CLI rejects because of `error` in the file at `path`."""
    message = printable(f"{folder.title} rejects the whole plugin: {error.cause}")
    return InvalidManifest(plugins.PLUGIN_REJECTED.report(message, error.place or place_of(path), fix=fix_of(error)))
