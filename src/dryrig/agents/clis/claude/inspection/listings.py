"""`.claude-plugin/marketplace.json`, and folders that hold plugins without one."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.loader.collection import plugins_inside
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.layout import MANIFEST, MARKETPLACE, layout_kind
from dryrig.agents.inspection import Listing, Marketplace
from dryrig.agents.loader.folder import check_fields, place_of
from dryrig.agents.plugin import LoadWarning
from dryrig.core.errors import InvalidInput, Place, SetupError, unknown
from dryrig.core.text import shorten
from dryrig.files.documents import Document

MAX_LISTINGS = 5000

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_COMPONENT_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")
# For each kind of remote source, the key that says where it is.
_REMOTE = {"github": "repo", "url": "url", "git-subdir": "url", "npm": "package"}
_OF_A_PROJECT = (".mcp.json", *(f".claude/{name}" for name in ("settings.json", "skills", "commands", "agents")))
_NOT_FETCHED = ("pip", "archive", "command")


def read_marketplace(root: Path) -> Marketplace | None:
    folder = Folder(root)
    itself = Listing(root.name, root, place_of(root))
    is_project = layout_kind(root) == "project" and any(os.path.lexists(root / name) for name in _OF_A_PROJECT)
    if not os.path.lexists(root / MARKETPLACE):
        inside = [] if layout_kind(root) == "plugin" else plugins_inside(folder)
        listings = [Listing(Path(name).name, root / name, place_of(root / name)) for name in inside]
        listings = [listing for listing in listings if folder.holds(Path(str(listing.source)))]
        return Marketplace(root.name, [itself] * is_project + listings, []) if listings else None
    name, listings = root.name, []
    try:
        document = folder.read_json(root / MARKETPLACE, bom=True)
        name = str(document.data.get("name") or name)
        listings = read_listings(folder, document)
        with document.blame():
            _check_marketplace(document.data)
    except InvalidInput as error:
        message = f"Claude Code cannot add this marketplace: {error.cause}"
        folder.warn("marketplace-invalid", "error", message, error.place or root)
    if (is_project or os.path.lexists(root / MANIFEST)) and root not in [listing.source for listing in listings]:
        listings.insert(0, itself)
    if not listings and not folder.warnings:
        folder.warn("empty", "error", "this marketplace lists no plugins", root / MARKETPLACE)
    return Marketplace(name, listings, list(folder.warnings.values()))


def _check_marketplace(data: dict[str, Any]) -> None:
    owner = dict.fromkeys(("name", "email", "url"), str)
    kinds = {"name": str, "owner": owner, "plugins": list, "metadata": dict, "description": str, "version": str}
    check_fields(data, kinds, ["name", "owner", "plugins"])
    if not data["owner"].get("name"):
        raise InvalidInput("its owner needs a `name`", path=("owner",))
    if not _NAME.fullmatch(data["name"]) or ".." in data["name"]:
        cause = "its name must start with a letter or digit, and hold only a-z, A-Z, digits, - _ and single dots"
        raise InvalidInput(f"{cause}, as in my-marketplace", path=("name",))


def read_listings(folder: Folder, document: Document) -> list[Listing]:
    entries, metadata = document.data.get("plugins"), document.data.get("metadata")
    if not isinstance(entries, list):
        return []
    if len(entries) > MAX_LISTINGS:
        raise InvalidInput(f"it lists more than dryrig's limit of {MAX_LISTINGS:,} plugins", document.place())
    base = metadata.get("pluginRoot") if isinstance(metadata, dict) else None
    listings: dict[str, Listing] = {}
    for index, entry in enumerate(entries):
        place = document.place(("plugins", index))
        name = shorten(str(entry.get("name") or "") if isinstance(entry, dict) else "", 100) or f"entry {index + 1}"
        try:
            check_fields(entry, {"name": str, "source": str | dict}, ["name", "source"])
            place = document.place(("plugins", index, "source"))
            if name in listings:
                raise InvalidInput("an earlier entry has the same name")
            listings[name] = _listing(folder, entry, name, place, base if isinstance(base, str) else None)
        except InvalidInput as error:
            fault = LoadWarning(
                "bad-listing", "error", f"the plugin {name!r} cannot be installed: {error.cause}", place
            )
            name += f" (entry {index + 1})" * (name in listings)
            listings[name] = Listing(name, None, place, "its entry is invalid", fault=fault)
    return list(listings.values())


def _listing(folder: Folder, entry: dict[str, Any], name: str, place: Place, base: str | None) -> Listing:
    source, declared = entry["source"], {key: entry[key] for key in _COMPONENT_KEYS if entry.get(key)}
    if isinstance(source, dict):
        pinned, reason = _remote(source)
        return Listing(name, pinned, place, reason, declared)
    is_bare = not source.startswith("./") and source != "."
    if is_bare and base is None:
        raise InvalidInput(f"its source {shorten(source, 100)!r} must be a path that starts with './', or a mapping")
    path = Path(os.path.normpath(folder.root / (base if base and is_bare else "") / source))
    if not folder.holds(path):
        raise InvalidInput(f"its source {shorten(source, 100)!r} leads out of the marketplace")
    if not os.path.isdir(path):
        raise InvalidInput(f"its source {shorten(source, 100)!r} is not a folder that exists")
    return Listing(name, path, place, declared=declared)


def _remote(source: dict[str, Any]) -> tuple[str | None, str]:
    kind = str(source.get("source"))
    if kind in _NOT_FETCHED:
        return None, f"dryrig does not fetch a source of the kind {kind!r}"
    if kind not in _REMOTE:
        raise InvalidInput(unknown("kind of source", kind, _REMOTE))
    check_fields(source, dict.fromkeys((_REMOTE[kind], "path", "sha", "version"), str), [_REMOTE[kind]])
    where = source[_REMOTE[kind]]
    if kind == "npm":
        exact = re.fullmatch(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", source.get("version", "")) and "registry" not in source
        return (f"npm:{where}@{source['version']}", "") if exact else (None, "it is remote, at no exact version")
    if not re.fullmatch(r"[0-9a-f]{40}", source.get("sha", "")):
        return None, "it is remote, and no `sha` pins it"
    url = f"https://github.com/{where}" if re.fullmatch(r"[\w.-]+/[\w.-]+", where) else where
    return f"git+{url}@{source['sha']}" + (f"#{source['path']}" if source.get("path") else ""), ""


def stage(listing: Listing, root: Path, copy: Path) -> Path:
    manifest: dict[str, Any] = {"name": listing.name}
    if os.path.lexists(root / MANIFEST):
        manifest = Folder(root).read_json(root / MANIFEST, bom=True).data
    for key, value in listing.declared.items():
        both = [item for part in (manifest.get(key, []), value) for item in _as_list(part)]
        manifest[key] = both if key in manifest else value
    # Several plugins may share a marketplace's root, and then each has only the skills that it lists.
    shared = os.path.lexists(root / MARKETPLACE) and "skills" in listing.declared
    chosen = [Path(os.path.normpath(root / str(path))) for path in _as_list(listing.declared.get("skills", []))]

    def left_out(directory: str, names: list[str]) -> list[str]:
        if shared and Path(directory) == root / "skills" and not {root, root / "skills"} & {*chosen}:
            return [name for name in names if not any(path.is_relative_to(Path(directory, name)) for path in chosen)]
        # What is written below must not go through a link.
        if Path(directory) == root / ".claude-plugin":
            return ["plugin.json", "marketplace.json"]
        return [".git", *([".claude-plugin"] if os.path.islink(Path(directory, ".claude-plugin")) else [])]

    try:
        shutil.copytree(root, copy, symlinks=True, ignore=left_out)
        (copy / MANIFEST).parent.mkdir(exist_ok=True)
        (copy / MANIFEST).write_text(json.dumps(manifest))
    except OSError as error:
        raise SetupError(f"cannot copy the plugin: {shorten(str(error))}") from None
    return copy / MANIFEST


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
