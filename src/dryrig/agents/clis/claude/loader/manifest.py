"""How Claude Code reads a plugin's manifest and a marketplace: what it rejects, and what it only ignores."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.loader import manifest_entries as entries
from dryrig.agents.clis.claude.loader.mcp import check_server
from dryrig.agents.loader.common_format import MANIFEST, MANIFEST_DECODING, MARKETPLACE, PLUGIN_ROOT, has_any, kind_of
from dryrig.agents.loader.fields import LoadError, check_fields, did_you_mean, is_url
from dryrig.agents.loader.folder import listed
from dryrig.agents.loader.layout import Layout, MarketplaceFormat
from dryrig.agents.loader.manifest import InlineTable, Manifest, ManifestFormat
from dryrig.agents.plugin import Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.validation import inside
from dryrig.rules import layout, notes

_STRICT: dict[str, Any] = {
    "name": str,
    "version": str,
    "defaultEnabled": bool,
    "dependencies": list[str | dict[str, Any]],
    "userConfig": dict,
    "channels": list[dict[str, Any]],
    "settings": dict,
    "types": str,
}
# A wrong value for one of these keys is ignored, and the plugin loads.
_DESCRIPTIVE: dict[str, Any] = {
    **dict.fromkeys(("$schema", "displayName", "description", "homepage", "repository", "license"), str),
    **dict.fromkeys(("experimental", "metadata", "engines", "binaries", "network"), dict),
    "author": {"name": str, "email": str, "url": str},
    "keywords": list[str],
    "icon": Any,
}
# The keys that take paths, and how such a path must end.
_PATH_ENDINGS = {
    "skills": ("",),
    "commands": ("",),
    "agents": (".md",),
    "hooks": (".json",),
    "mcpServers": (".json", ".mcpb", ".dxt"),
    "lspServers": (".json",),
    "monitors": (".json",),
    "outputStyles": ("",),
    "themes": ("",),
    "workflows": ("",),
    "types": (".d.ts",),
}
_COMMAND: dict[str, Any] = {
    **dict.fromkeys(("source", "content", "description", "argumentHint", "model"), str),
    "allowedTools": list[str],
}
# The parts that dryrig does not read, by their key in the manifest, each with its default path.
_UNINSPECTED = {
    "lspServers": ".lsp.json",
    "outputStyles": "output-styles",
    "workflows": "workflows",
    "monitors": "monitors/monitors.json",
    "themes": "themes",
}
_PROJECT_PARTS = (".mcp.json", ".claude/settings.json", ".claude/skills", ".claude/commands", ".claude/agents")


def _check(manifest: Manifest) -> None:
    data = manifest.data
    check_fields(data, _STRICT, required=["name"])
    if not re.fullmatch(r"[^\s@:/\\]+", data["name"]) or not data["name"].isprintable():
        cause = f"name: {shorten(data['name'], 80)!r} must not be empty or contain spaces, '@', ':' or slashes"
        raise InvalidInput(cause, path=("name",))
    _check_parts(data, _PATH_ENDINGS)
    if isinstance(experimental := data.get("experimental"), dict):
        with inside("experimental"):
            check_fields(experimental, {"evals": str | list[str]})
            _check_parts(experimental, ("monitors", "themes", "outputStyles"))
    for at, channel in manifest.values("channels"):
        with inside(*at):
            entries.check_channel(channel)
    for name, option in data.get("userConfig", {}).items():
        with inside("userConfig", name):
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InvalidInput(f"userConfig: {shorten(name, 80)!r} may contain only letters, digits and '_'")
            entries.check_option(option)


def _check_parts(data: dict[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        value = data.get(key, [])
        with inside(key):
            if key == "monitors" and not isinstance(value, str):
                entries.check_monitors(value)
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    with inside(index):
                        _check_part(key, item, in_list=True)
            else:
                _check_part(key, value, in_list=False)


def _check_part(key: str, value: Any, *, in_list: bool) -> None:
    takes_table = key in ("hooks", "mcpServers", "lspServers") or (key == "commands" and not in_list)
    if isinstance(value, str):
        _check_path(key, value)
    elif not isinstance(value, dict) or not takes_table:
        raise InvalidInput(f"{key}: expected a path such as './{key}', or a list of paths")
    elif key != "hooks":
        for name, entry in value.items():
            with inside(name):
                _check_named_entry(key, name, entry)


def _check_named_entry(key: str, name: str, entry: Any) -> None:
    if key == "lspServers":
        entries.check_lsp_server(entry)
    elif key == "mcpServers":
        if name == "mcpServers" and isinstance(entry, dict) and not {"command", "url"} & entry.keys():
            raise InvalidInput("the servers go directly in `mcpServers`, without a second `mcpServers` around them")
        check_server(entry)
    else:
        check_fields(entry, _COMMAND)
        if bool(entry.get("source")) == bool(entry.get("content")):
            raise InvalidInput(f"the command {shorten(name, 80)!r} needs either `source` or `content`")
        if "source" in entry:
            _check_path(key, entry["source"])


def _check_path(key: str, path: str) -> None:
    is_bundle = key == "mcpServers" and path.endswith((".mcpb", ".dxt"))
    if not (path.startswith("./") or (key == "skills" and path == ".") or (is_bundle and is_url(path))):
        guess = None if path.startswith(("..", "/")) else shorten("./" + path.removeprefix(PLUGIN_ROOT).lstrip("/"))
        raise InvalidInput(f"{key}: the path {shorten(path)!r} must start with './'{did_you_mean(guess)}")
    if not path.endswith(_PATH_ENDINGS[key]):
        fix = "list each file, or remove the key to load the agents/ folder" if key == "agents" else ""
        raise LoadError(f"{key}: {shorten(path)!r} must be a file that ends in {_PATH_ENDINGS[key][0]}", fix=fix)


def _resolve(manifest: Manifest, key: str) -> list[Path | InlineTable]:
    folder = manifest.folder
    found: list[Path | InlineTable] = []
    for at, value in manifest.values(key):
        if isinstance(value, dict):
            found.append(InlineTable(at, value))
        elif key == "mcpServers" and not value.endswith(".json"):
            message = f"dryrig does not open the MCP bundle {shorten(value)}, so its server is not listed"
            folder.report(notes.NOT_INSPECTED, message, manifest.document.place(at))
        elif path := manifest.existing_path(value, at):
            if key == "skills" and not os.path.isdir(path):
                message = f"no skill loads from {folder.relative(path)}: `skills` takes folders, not files"
                folder.report(layout.MISSING_PATH, message, manifest.document.place(at))
            else:
                found.append(path)
    return found


MANIFEST_FORMAT = ManifestFormat(
    find=lambda root: root / MANIFEST if has_any(root, MANIFEST) else None,
    decoding=MANIFEST_DECODING,
    check=_check,
    resolve=_resolve,
)


def lint_manifest(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report what a valid manifest leaves without effect, and the parts that dryrig does not read."""
    if plugin.kind != "plugin":
        return
    folder, document, data = manifest.folder, manifest.document, manifest.data
    folder.report_unknown_keys(document, (), data, {*_STRICT, *_DESCRIPTIVE, *_PATH_ENDINGS})
    for key in filter(_DESCRIPTIVE.__contains__, data):
        try:
            _check_descriptive(key, data[key])
        except InvalidInput as error:
            effect = "Claude Code ignores this value, and earlier versions reject the plugin"
            folder.report_error(layout.IGNORED_VALUE, effect, error, document.place((key,)))
    for key in filter(data.__contains__, ("commands", "agents")):
        unread = [path for path in folder.walk(folder.root / key) if path not in folder.seen]
        if names := [folder.relative(path) for path in unread if path.name.lower().endswith(".md")]:
            message = f"`{key}` replaces the folder {key}/, so these do not load: {listed(names)}"
            folder.report(layout.NOT_LISTED, message, document.place((key,)))
    _note_uninspected(manifest)
    if data.get("dependencies"):
        message = f"the plugin loads only if the plugins that it depends on are installed: {listed(dependencies(data))}"
        folder.report(notes.NEEDS_PLUGINS, message, document.place(("dependencies",)), severity="warning")
    if data.get("defaultEnabled") is False:
        message = "defaultEnabled is false, so nothing in the plugin loads until `enabledPlugins` in settings names it"
        folder.report(notes.DISABLED_BY_DEFAULT, message, document.place(("defaultEnabled",)), severity="warning")


def dependencies(manifest: dict[str, Any]) -> list[str]:
    """Return the names of the plugins that a manifest depends on."""
    return [str(entry.get("name") if isinstance(entry, dict) else entry) for entry in manifest.get("dependencies", ())]


def _check_descriptive(key: str, value: Any) -> None:
    check_fields({key: value}, _DESCRIPTIVE)
    if key == "author" and not value.get("name"):
        raise InvalidInput("author: it needs a `name`")
    if key == "homepage" and not is_url(value):
        raise InvalidInput("homepage: not a URL")


def _note_uninspected(manifest: Manifest) -> None:
    folder, experimental = manifest.folder, manifest.data.get("experimental")
    for key, default in _UNINSPECTED.items():
        _resolve(manifest, key)  # This reports paths that are missing.
        message = f"dryrig does not list or check a plugin's {key}"
        if manifest.data.get(key) or (isinstance(experimental, dict) and experimental.get(key)):
            at = (key,) if key in manifest.data else ("experimental", key)
            folder.report(notes.NOT_INSPECTED, message, manifest.document.place(at))
        elif os.path.exists(folder.root / default):
            folder.report(notes.NOT_INSPECTED, message, folder.root / default)


def _check_marketplace(data: dict[str, Any]) -> None:
    owner = dict.fromkeys(("name", "email", "url"), str)
    types = {"name": str, "owner": owner, "plugins": list, "metadata": dict, "description": str, "version": str}
    check_fields(data, types, required=["name", "owner", "plugins"])
    if not data["owner"].get("name"):
        raise InvalidInput("its owner needs a `name`", path=("owner",))
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", data["name"]) or ".." in data["name"]:
        cause = "its name must start with a letter or digit, and contain only a-z, A-Z, digits, - _ and single dots"
        raise InvalidInput(f"{cause}, as in my-marketplace", path=("name",))


MARKETPLACE_FORMAT = MarketplaceFormat(
    files=(MARKETPLACE,),
    is_project=lambda root: kind_of(root) == "project" and has_any(root, *_PROJECT_PARTS),
    check=_check_marketplace,
    root_key="pluginRoot",
)
