"""Marketplaces as Codex reads them: its own file if there is one, or else Claude Code's."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.inspection import listings as shared
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.codex.loader.files import read_object
from dryrig.agents.clis.codex.loader.manifest import layout_kind, manifest_file, read_manifest
from dryrig.agents.inspection import Listing, Marketplace
from dryrig.agents.loader.folder import check_fields, place_of
from dryrig.agents.plugin import LoadWarning
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document

_FILES = (".agents/plugins/marketplace.json", ".claude-plugin/marketplace.json")


def read_marketplace(root: Path) -> Marketplace | None:
    folder = Folder(root)
    itself = [Listing(root.name, root, place_of(root))]
    is_project = any(os.path.lexists(root / name) for name in (".codex", ".agents/skills"))
    path = next((root / name for name in _FILES if os.path.lexists(root / name)), None)
    if path is None:
        below = [] if layout_kind(root) == "plugin" else [*folder.entries(root), *folder.entries(root / "plugins")]
        found = [Listing(one.name, one, place_of(one)) for one in below if folder.holds(one) and manifest_file(one)]
        return Marketplace(root.name, itself * is_project + found, []) if found else None
    name, listings = root.name, []
    try:
        document = read_object(folder, path)
        with document.blame():
            check_fields(document.data, {"name": str, "plugins": list}, ["name", "plugins"])
        name, data = document.data["name"], {"plugins": list(map(_with_plain_source, document.data["plugins"]))}
        listings = list(
            map(_as_installed, shared.read_listings(folder, Document(document.file, data, document.find_lines)))
        )
    except InvalidInput as error:
        folder.warn(
            "marketplace-invalid", "error", f"Codex cannot add this marketplace: {error.cause}", error.place or path
        )
    if (is_project or manifest_file(root)) and root not in [listing.source for listing in listings]:
        listings = itself + listings
    if not listings and not folder.warnings:
        folder.warn("empty", "error", "this marketplace lists no plugins", path)
    return Marketplace(name, listings, list(folder.warnings.values()))


def _with_plain_source(entry: Any) -> Any:
    source = entry.get("source") if isinstance(entry, dict) else None
    if isinstance(source, dict) and source.get("source") == "local":
        return {**entry, "source": source.get("path")}
    # A repository may list itself by a relative URL.
    if isinstance(source, dict) and source.get("source") == "url" and str(source.get("url")).startswith("./"):
        return {**entry, "source": source["url"]}
    return entry


def _as_installed(listing: Listing) -> Listing:
    """An entry only stands in for a manifest that is missing, and must have the name of one that is there."""
    if not isinstance(listing.source, Path) or not manifest_file(listing.source):
        return listing
    try:
        name = read_manifest(Folder(listing.source)).name
    except InvalidInput:
        name = listing.name
    if name == listing.name:
        return replace(listing, declared={})
    message = f"Codex cannot install {listing.name!r}, whose manifest calls it {name!r}; use one name in both"
    fault = LoadWarning("bad-listing", "error", message, listing.place)
    return Listing(listing.name, None, listing.place, "its entry is invalid", fault=fault)
