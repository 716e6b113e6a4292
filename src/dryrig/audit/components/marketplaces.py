"""Marketplaces, and folders that hold several plugins without a marketplace file."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dryrig.agents.loader.common_format import COMPONENT_KEYS, has_any
from dryrig.agents.loader.fields import check_fields, located_in
from dryrig.agents.loader.folder import Folder, place_of
from dryrig.agents.loader.layout import Layout, MarketplaceFormat
from dryrig.agents.registry import profile_for
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import printable, shorten
from dryrig.core.typos import unknown
from dryrig.files.documents import Document
from dryrig.files.git import repository_root
from dryrig.rules import plugins

MAX_ENTRIES = 5000

# For each kind of remote source, the key that says where it is.
_REMOTE_KEYS = {"github": "repo", "url": "url", "git-subdir": "url", "npm": "package"}
_NOT_FETCHED = ("pip", "archive", "command")


@dataclass(frozen=True)
class MarketplaceEntry:
    """One plugin of a marketplace."""

    name: str
    # A folder or a pinned remote source. If it is None, `reason` says why the plugin cannot be audited.
    source: Path | str | None
    place: Place
    reason: str = ""
    # The components that the entry declares on the plugin's behalf, by their key in a manifest.
    declared: dict[str, Any] = field(default_factory=dict)
    # Why nobody can install the plugin.
    diagnostic: Diagnostic | None = None
    # For an entry of a marketplace file: the entry as written, its version's place, and the marketplace's folder.
    written: dict[str, Any] = field(default_factory=dict)
    version_place: Place | None = None
    base: Path | None = None
    # The content of that file, if it is valid.
    catalogue: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Marketplace:
    """The plugins that a folder lists or holds, and the problems of its marketplace file as a whole."""

    name: str
    entries: list[MarketplaceEntry]
    diagnostics: list[Diagnostic]


def read_marketplace(root: Path, cli: str) -> Marketplace | None:
    """Return the plugins that a folder lists or holds, or None if it is only one plugin or project."""
    profile = profile_for(cli)
    layout = profile.load_layout()
    format, folder = layout.marketplace, Folder(root, profile.title)
    if format is None:
        return None
    itself = [_entry_for(root)]
    path = next((root / name for name in format.files if has_any(root, name)), None)
    if path is None:
        below = [] if layout.kind_of(root) == "plugin" else [*folder.entries(root), *folder.entries(root / "plugins")]
        entries = [_entry_for(child) for child in below if folder.contains(child) and layout.find_manifest(child)]
        if entries and format.is_project(root):
            entries = itself + entries
        return Marketplace(root.name, entries, []) if entries else None

    name, entries = root.name, []
    try:
        document = folder.read_object(path, layout.manifest_decoding)
        with located_in(document):
            name = str(document.data.get("name") or name)
            entries = _read_entries(folder, format, document)
            if format.manifest_wins:
                entries = [_with_own_manifest(entry, layout, profile.title) for entry in entries]
            format.check(document.data)
            entries = [replace(entry, catalogue=document.data) for entry in entries]
    except InvalidInput as error:
        folder.report_error(plugins.MARKETPLACE_INVALID, f"{profile.title} cannot add this marketplace", error, path)
    if (format.is_project(root) or layout.find_manifest(root)) and root not in [entry.source for entry in entries]:
        entries = itself + entries
    if not entries and not folder.diagnostics:
        folder.report(plugins.EMPTY, "this marketplace lists no plugins", path)
    return Marketplace(name, entries, folder.diagnostics)


def entry_above(folder: Path, cli: str) -> MarketplaceEntry | None:
    """Return the entry for a plugin in the marketplace that holds its folder, if there is one in its repository."""
    layout, real = profile_for(cli).load_layout(), Path(os.path.realpath(folder))
    top, name = repository_root(real), layout.plugin_name(real)
    for base in (real, *real.parents):
        if layout.marketplace and has_any(base, *layout.marketplace.files) and (market := read_marketplace(base, cli)):
            entries = [entry for entry in market.entries if entry.written]
            # A remote entry of the plugin's own name is for a copy that is published elsewhere.
            found = [entry for entry in entries if entry.source == real]
            found += [entry for entry in entries if entry.name == name and not isinstance(entry.source, Path)]
            if found:
                return found[0]
        if base == top:
            break
    return None


def _entry_for(folder: Path) -> MarketplaceEntry:
    return MarketplaceEntry(folder.name, folder, place_of(folder))


def _invalid_entry(name: str, message: str, place: Place, fix: str = "") -> MarketplaceEntry:
    diagnostic = plugins.BAD_LISTING.report(printable(message), place, fix=fix)
    return MarketplaceEntry(name, None, place, "its entry is invalid", diagnostic=diagnostic)


def _read_entries(folder: Folder, format: MarketplaceFormat, document: Document) -> list[MarketplaceEntry]:
    items = document.data.get("plugins")
    if not isinstance(items, list):
        return []
    if len(items) > MAX_ENTRIES:
        raise InvalidInput(f"it lists more than dryrig's limit of {MAX_ENTRIES:,} plugins")
    entries: dict[str, MarketplaceEntry] = {}
    for index, item in enumerate(items):
        place = document.place(("plugins", index))
        written_name = item.get("name") if isinstance(item, dict) else None
        name = shorten(str(written_name or ""), 100) or f"entry {index + 1}"
        try:
            check_fields(item, {"name": str, "source": str | dict}, required=["name", "source"])
            place = document.place(("plugins", index, "source"))
            if name in entries:
                raise InvalidInput("an earlier entry has the same name")
            source, reason = _source_of(folder, format.normalize_source(document.data, item["source"]))
            version_place = document.place(("plugins", index, "version"))
            declared = {key: item[key] for key in COMPONENT_KEYS if item.get(key)}
            entries[name] = MarketplaceEntry(
                name, source, place, reason, declared, written=item, version_place=version_place, base=folder.root
            )
        except InvalidInput as error:
            message = f"the plugin {name!r} cannot be installed: {error.cause}"
            if name in entries:
                name += f" (entry {index + 1})"
            entries[name] = _invalid_entry(name, message, place)
    return list(entries.values())


def _source_of(folder: Folder, source: Any) -> tuple[Path | str | None, str]:
    """Return an entry's folder or pinned remote source, or None and the reason. Raises InvalidInput if invalid."""
    if isinstance(source, dict):
        return _pinned(source)
    subject = f"its source {shorten(str(source), 100)!r}"
    if not (isinstance(source, Path) or source == "." or str(source).startswith("./")):
        raise InvalidInput(f"{subject} must be a path that starts with './', or a mapping")
    path = Path(os.path.normpath(folder.root / source))
    if not folder.contains(path):
        raise InvalidInput(f"{subject} leads out of the marketplace")
    if not os.path.isdir(path):
        raise InvalidInput(f"{subject} is not a folder that exists")
    return path, ""


def _pinned(source: dict[str, Any]) -> tuple[str | None, str]:
    kind = str(source.get("source"))
    if kind in _NOT_FETCHED:
        return None, f"dryrig does not fetch a source of the kind {kind!r}"
    if kind not in _REMOTE_KEYS:
        raise InvalidInput(unknown("kind of source", kind, _REMOTE_KEYS))
    key = _REMOTE_KEYS[kind]
    check_fields(source, dict.fromkeys((key, "path", "sha", "version"), str), required=[key])
    address = source[key]
    if kind == "npm":
        if "registry" in source or not re.fullmatch(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", source.get("version", "")):
            return None, "it is remote, at no exact version"
        return f"npm:{address}@{source['version']}", ""
    if not re.fullmatch(r"[0-9a-f]{40}", source.get("sha", "")):
        return None, "it is remote, and no `sha` pins it"
    url = f"https://github.com/{address}" if re.fullmatch(r"[\w.-]+/[\w.-]+", address) else address
    subfolder = f"#{source['path']}" if source.get("path") else ""
    return f"git+{url}@{source['sha']}{subfolder}", ""


def _with_own_manifest(entry: MarketplaceEntry, layout: Layout, title: str) -> MarketplaceEntry:
    """Return the entry for a CLI that ignores what it declares if the plugin has a manifest."""
    if not isinstance(entry.source, Path) or not layout.find_manifest(entry.source):
        return entry
    name = layout.plugin_name(entry.source) or entry.name
    if name == entry.name:
        return replace(entry, declared={})
    message = f"{title} cannot install {entry.name!r}, whose manifest calls it {name!r}"
    return _invalid_entry(entry.name, message, entry.place, "use one name in both")
