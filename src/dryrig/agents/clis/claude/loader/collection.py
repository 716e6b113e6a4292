"""A folder that holds plugins, rather than being one."""

from __future__ import annotations

import os

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.layout import MANIFEST, MARKETPLACE
from dryrig.core.errors import InvalidInput


def plugins_inside(folder: Folder) -> list[str]:
    """The subfolder of each plugin that a marketplace lists, or that has a manifest just below the top."""
    root = folder.root
    found = []
    if os.path.lexists(root / MARKETPLACE):
        try:
            listed = folder.read_json(root / MARKETPLACE, bom=True).data.get("plugins")
        except InvalidInput as error:
            folder.warn("unreadable-file", "warning", error.cause, error.place or root)
            listed = None
        for entry in listed if isinstance(listed, list) else []:
            if isinstance(entry, dict):
                source = entry.get("source")
                found.append(os.path.normpath(source) if isinstance(source, str) else f"{entry.get('name')} (remote)")
    for parent in (root, root / "plugins"):
        found += [folder.relative(path) for path in folder.entries(parent) if os.path.isfile(path / MANIFEST)]
    return [name for name in dict.fromkeys(found) if name != "."]
