"""How Codex reads a plugin's manifest and a marketplace. It takes the first manifest that it finds."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from dryrig.agents.loader import common_format
from dryrig.agents.loader.common_format import has_any
from dryrig.agents.loader.fields import as_list, check_fields
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.layout import Layout, Loader, MarketplaceFormat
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


def find_manifest(root: Path) -> Path | None:
    """Return the manifest that Codex reads. One in the Agent Plugins format comes first."""
    with contextlib.suppress(InvalidInput):
        schema = Folder(root).read_object(root / "plugin.json").data.get("$schema")
        if str(schema).startswith(_OPEN_SCHEMAS):
            return root / "plugin.json"
    return next((root / name for name in _MANIFESTS if has_any(root, name)), None)


def is_open_format(loader: Loader) -> bool:
    """Return whether the plugin has an Agent Plugins manifest, and so brings only skills/ and mcp.json."""
    return loader.manifest_path == loader.root / "plugin.json"


def kind_of(root: Path) -> Scope:
    if find_manifest(root) or has_any(root, common_format.HOOKS_FILE):
        return "plugin"
    return "project" if has_any(root, ".codex", ".agents/skills", "AGENTS.override.md") else common_format.kind_of(root)


def check_manifest(cli: Layout, data: dict[str, Any], name: str) -> None:
    """Raise InvalidInput if Codex rejects the plugin."""
    check_fields(data, _TYPES)
    # Only a version may contain a plus sign.
    for key, value in (("name", name.replace("+", " ")), ("version", data.get("version"))):
        if value is not None and not _PATH_SEGMENT.fullmatch(value.strip()):
            raise InvalidInput(f"its {key} may contain only letters, digits, `.`, `_` and `-`", path=(key,))


def paths_under(loader: Loader, key: str) -> list[Path]:
    """Return the paths under a key of the manifest. Codex takes a path even if it does not exist."""
    value, place = loader.manifest.data.get(key), loader.manifest.place((key,))
    if value is None:
        return []
    takes_list = key != "mcpServers"
    if not all(isinstance(item, str) for item in (as_list(value) if takes_list else [value])):
        fix = "use a path that starts with ./" + (", or a list of them" if takes_list else "")
        loader.report(layout.IGNORED_VALUE, f"Codex ignores `{key}` in this form", place, fix=fix)
        return []
    paths = []
    for written in as_list(value):
        if written.startswith("./") and written != "./" and ".." not in Path(written).parts and "\0" not in written:
            paths.append(loader.root / written)
            if not os.path.exists(paths[-1]):
                problem = f"`{key}` names {shorten(written, 80)}, which does not exist"
                loader.report(layout.MISSING_PATH, f"{problem}, and Codex then looks nowhere else", place)
        elif not (key == "skills" and os.path.normpath(written) == "skills"):
            message = f"Codex ignores the path {shorten(written, 80)!r} in `{key}`"
            fix = "write a path below the plugin's root that starts with ./"
            loader.report(layout.IGNORED_VALUE, message, place, fix=fix)
    return paths


def is_installed(loader: Loader, path: Path) -> bool:
    """Return whether the installed plugin has this file. Codex leaves links out, and they are reported."""
    if not loader.has(path):
        return False
    relative = Path(loader.relative(path))
    for step in (relative, *relative.parents[:-1]):
        if os.path.islink(loader.root / step):
            message = "this link does not load: Codex leaves links out when it installs a plugin"
            loader.report(layout.LINK_SKIPPED, message, loader.root / step, fix="copy its target here")
            return False
    return True


def _normalize_source(data: dict[str, Any], source: Any) -> Any:
    if isinstance(source, dict) and source.get("source") == "local":
        return source.get("path")
    # A repository may list itself by a relative URL.
    if isinstance(source, dict) and source.get("source") == "url" and str(source.get("url")).startswith("./"):
        return source["url"]
    return source


MARKETPLACE_FORMAT = MarketplaceFormat(
    files=(".agents/plugins/marketplace.json", common_format.MARKETPLACE),
    is_project=lambda root: has_any(root, ".codex", ".agents/skills"),
    check=lambda data: check_fields(data, {"name": str, "plugins": list}, required=["name", "plugins"]),
    normalize_source=_normalize_source,
    manifest_wins=True,
)
