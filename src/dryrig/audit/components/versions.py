"""Compares the versions that a plugin's manifest, its marketplace entry and its manifests for other tools state."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.loader.common_format import MANIFEST_DECODING
from dryrig.agents.loader.folder import Folder, listed
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.marketplaces import MarketplaceEntry
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Replace
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.rules import plugins

_MANIFESTS = (".*-plugin/plugin.json", ".plugin/plugin.json", "gemini-extension.json", "package.json")


class _Version(NamedTuple):
    text: str
    stated_by: str
    place: Place

    @property
    def release(self) -> str:
        """The version without what does not tell releases apart."""
        return self.text.removeprefix("v").partition("+")[0]


def version_faults(plugin: Plugin, root: Path, entry: MarketplaceEntry | None) -> Iterator[Diagnostic]:
    """Yield one finding if the version that is installed is not the one that every other place states."""
    own_path = profile_for(plugin.cli).load_layout().find_manifest(root)
    paths = dict.fromkeys(path for pattern in _MANIFESTS for path in sorted(root.glob(pattern)))
    stated = {path: version for path in paths if (version := _stated_in(root, path, plugin.name))}
    own = stated.pop(own_path, None) if own_path else None
    others = list(stated.values())
    in_entry = None
    if entry and entry.version_place and isinstance(text := entry.written.get("version"), str):
        others.insert(0, in_entry := _Version(text, "its marketplace entry", entry.version_place))
    different = [other for other in others if own and other.release != own.release]
    if not own or not different:
        return
    is_listed_wrongly = different[0] is in_entry
    latest = max([own, *different], key=lambda version: [int(part) for part in re.findall(r"\d{1,9}", version.release)])
    said = listed([f"{other.stated_by} says {other.text}" for other in different])
    message = f"{plugin.name} is installed as {shorten(own.text, 40)}, its manifest's version, but {said}"
    if is_listed_wrongly and latest is not own:
        message += ", so an update brings users nothing"
    # Without a marketplace that contradicts the manifest, the versions for other tools may be counted separately.
    is_fault = is_listed_wrongly or (latest is not own and latest.stated_by != "package.json")
    behind = [item for item in (own, *different) if item.text != latest.text]
    yield plugins.VERSION_MISMATCH.report(
        message,
        behind[0].place,
        severity="warning" if is_fault else "note",
        fix=f"write {shorten(latest.text, 40)} in each",
        edits=[Replace(item.place.file, item.place.line, item.text, latest.text) for item in behind if is_fault],
    )


def _stated_in(root: Path, path: Path, name: str) -> _Version | None:
    """Return the version in a manifest, if that is one of the same plugin."""
    with contextlib.suppress(InvalidInput):
        folder = Folder(root)
        document = folder.read_object(path, MANIFEST_DECODING)
        version, is_same = document.data.get("version"), str(document.data.get("name")).rpartition("/")[2] == name
        if isinstance(version, str) and is_same and folder.contains(path):
            return _Version(version, folder.relative(path), document.place(("version",)))
    return None
