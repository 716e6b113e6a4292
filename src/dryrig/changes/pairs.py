"""The plugins of two sources, paired by name. A source that is not a marketplace is its own only plugin."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import NamedTuple

from dryrig.audit.components import MarketplaceEntry, read_marketplace
from dryrig.changes.contents import EMPTY_FILE, Copier
from dryrig.changes.trees import LINK, Tree
from dryrig.core.errors import Place
from dryrig.rules import plugins

_CATALOGUES = ("marketplace.json", "plugin.json")


class Listed(NamedTuple):
    """One version of a plugin. `folder` is relative to the source, and None if the plugin is remote or invalid."""

    entry: MarketplaceEntry
    folder: str | None


class Pair(NamedTuple):
    """Both versions of a plugin. One that was added or removed has None on the other side."""

    old: Listed | None
    new: Listed | None

    @property
    def latest(self) -> Listed:
        latest = self.new or self.old
        assert latest
        return latest


class Catalogue(NamedTuple):
    """What one source holds.

    Attributes:
        plugins: Its plugins.
        is_marketplace: Whether it lists or holds plugins, and is not only one itself.
        file: Its marketplace file, or "".
        fault: Why the CLI cannot add that marketplace, or "".
    """

    plugins: list[Listed]
    is_marketplace: bool
    file: str = ""
    fault: str = ""


def read_catalogue(tree: Tree, outline: Path, cli: str) -> Catalogue:
    """Return the plugins of a tree. The few files that say so are written to the new folder `outline`."""
    itself = [Listed(MarketplaceEntry(outline.name, outline, Place(str(outline))), "")] if tree.files else []
    catalogues = [name for name in tree.files if posixpath.basename(name) in _CATALOGUES]
    if not any(name.endswith(_CATALOGUES[0]) or not name.startswith((".", "plugin.json")) for name in catalogues):
        return Catalogue(itself, is_marketplace=False)
    # Of the other files it only matters that they, or their folders, exist.
    files = {name: tree.files[name] for name in catalogues}
    for name, file in tree.files.items():
        if file.mode == LINK:
            files[name] = file
        elif name.count("/") < 3 and name.endswith((".md", ".json", ".toml")):
            files.setdefault(name, EMPTY_FILE)
        else:
            files.setdefault(posixpath.join(posixpath.dirname(name), ".keep"), EMPTY_FILE)
    Copier().write(files, outline)
    market = read_marketplace(outline, cli)
    if market is None:
        return Catalogue(itself, is_marketplace=False)
    listed = [
        Listed(entry, "/".join(entry.source.relative_to(outline).parts) if isinstance(entry.source, Path) else None)
        for entry in market.entries
    ]
    faults = [found for found in market.diagnostics if found.code == plugins.MARKETPLACE_INVALID.code]
    places = [*(found.file for found in faults), *(entry.place.file for entry in market.entries if entry.place.line)]
    listing = str(Path(places[0]).absolute().relative_to(outline)) if places else ""
    return Catalogue(listed, True, listing, faults[0].message if faults else "")


def pair_plugins(old: Catalogue, new: Catalogue) -> list[Pair]:
    """Pair plugins by name, and those that are then left by their folder, since they were renamed."""
    unpaired = {one.entry.name: one for one in old.plugins}
    partners = [unpaired.pop(one.entry.name, None) for one in new.plugins]
    pairs = []
    for partner, one in zip(partners, new.plugins, strict=True):
        same_folder = [other for other in unpaired.values() if one.folder is not None and other.folder == one.folder]
        if not partner and (len(old.plugins) == len(new.plugins) == 1 and not old.is_marketplace & new.is_marketplace):
            same_folder = old.plugins
        pairs.append(Pair(partner or (unpaired.pop(same_folder[0].entry.name) if same_folder else None), one))
    return [*pairs, *(Pair(one, None) for one in unpaired.values())]
