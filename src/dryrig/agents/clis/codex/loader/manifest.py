"""How Codex reads a plugin's manifest and a marketplace. It takes the first manifest that it finds."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from dryrig.agents.loader import common_format
from dryrig.agents.loader.common_format import has_any
from dryrig.agents.loader.fields import as_list, check_fields
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.layout import MarketplaceFormat
from dryrig.agents.loader.manifest import InlineTable, Manifest, ManifestFormat
from dryrig.agents.plugin import Scope
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.rules import layout

OWN_MANIFEST = ".codex-plugin/plugin.json"
_MANIFESTS = (OWN_MANIFEST, common_format.MANIFEST, ".cursor-plugin/plugin.json")
_OPEN_SCHEMAS = "https://agent-plugins.org/schemas/"
_TYPES = {
    "name": str,
    "version": str | None,
    "description": str | None,
    "keywords": list[str],
    "apps": str | None,
    "interface": dict | None,
}
_PATH_SEGMENT = re.compile(r"(?!\.+$)[A-Za-z0-9._+-]+")


def has_open_manifest(root: Path) -> bool:
    """Return whether a folder has a manifest in the Agent Plugins format."""
    try:
        schema = Folder(root).read_object(root / "plugin.json", Decoding()).data.get("$schema")
    except InvalidInput:
        return False
    return str(schema).startswith(_OPEN_SCHEMAS)


def _find(root: Path) -> Path | None:
    if has_open_manifest(root):
        return root / "plugin.json"
    return next((root / name for name in _MANIFESTS if has_any(root, name)), None)


def kind_of(root: Path) -> Scope:
    """Return whether a folder is a plugin or a project."""
    if _find(root) or has_any(root, common_format.HOOKS_FILE):
        return "plugin"
    return "project" if has_any(root, ".codex", ".agents/skills", "AGENTS.override.md") else common_format.kind_of(root)


def _check(manifest: Manifest) -> None:
    check_fields(manifest.data, _TYPES)
    # Only a version may contain a plus sign.
    for key, value in (("name", manifest.name.replace("+", " ")), ("version", manifest.data.get("version"))):
        if value is not None and not _PATH_SEGMENT.fullmatch(value.strip()):
            raise InvalidInput(f"its {key} may contain only letters, digits, `.`, `_` and `-`", path=(key,))


def _resolve(manifest: Manifest, key: str) -> list[Path | InlineTable]:
    """Return the inline tables or the paths under a key. Codex takes a path even if it does not exist."""
    value, place = manifest.data[key], manifest.document.place((key,))
    takes_list, items = key != "mcpServers", as_list(value)

    def report_ignored(what: str, fix: str) -> None:
        manifest.folder.report(layout.IGNORED_VALUE, f"Codex ignores {what}", place, fix=fix)

    has_right_shape = takes_list or not isinstance(value, list)
    if has_right_shape and key in ("hooks", "mcpServers") and all(isinstance(item, dict) for item in items):
        return [InlineTable(at, table) for at, table in manifest.values(key)]
    if not has_right_shape or not all(isinstance(item, str) for item in items):
        alternative = ", or a list of them" if takes_list else ""
        report_ignored(f"`{key}` in this form", f"use a path that starts with ./{alternative}")
        return []
    paths: list[Path | InlineTable] = []
    for written in items:
        if written.startswith("./") and written != "./" and ".." not in Path(written).parts and "\0" not in written:
            paths.append(manifest.folder.root / written)
            if not os.path.exists(manifest.folder.root / written):
                message = (
                    f"`{key}` names {shorten(written, 80)}, which does not exist, and Codex then looks nowhere else"
                )
                manifest.folder.report(layout.MISSING_PATH, message, place)
        elif not (key == "skills" and os.path.normpath(written) == "skills"):
            fix = "write a path below the plugin's root that starts with ./"
            report_ignored(f"the path {shorten(written, 80)!r} in `{key}`", fix)
    return paths


def _local_source(source: dict[str, Any]) -> Any:
    if source.get("source") == "local":
        return source.get("path")
    # A repository may list itself by a relative URL.
    is_relative_url = source.get("source") == "url" and str(source.get("url")).startswith("./")
    return source["url"] if is_relative_url else None


MANIFEST_FORMAT = ManifestFormat(
    find=_find, decoding=Decoding(), check=_check, resolve=_resolve, installs_links=False, other_parts=("apps",)
)
MARKETPLACE_FORMAT = MarketplaceFormat(
    files=(".agents/plugins/marketplace.json", common_format.MARKETPLACE),
    is_project=lambda root: has_any(root, ".codex", ".agents/skills"),
    required={"name": str, "plugins": list},
    local_source=_local_source,
    manifest_wins=True,
)
