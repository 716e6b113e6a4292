"""`.claude-plugin/plugin.json`: what makes the CLI refuse it, and what it merely ignores."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.hook_tables import is_url
from dryrig.agents.clis.claude.loader.layout import MANIFEST
from dryrig.agents.clis.claude.loader.manifest_parts import (
    check_channel,
    check_lsp_server,
    check_monitors,
    check_option,
)
from dryrig.agents.clis.claude.loader.mcp import check_server
from dryrig.agents.loader.folder import check_fields
from dryrig.agents.plugin import InvalidManifest
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath, display_path
from dryrig.files.validation import inside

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
# A wrong value here is dropped, and the plugin loads.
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


@dataclass(frozen=True)
class Manifest:
    folder: Folder
    document: Document
    name: str

    @property
    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = self.document.data
        return data

    def values(self, key: str) -> Iterator[tuple[KeyPath, Any]]:
        """A component field is one value, or a list of them."""
        value = self.data.get(key, [])
        if isinstance(value, list):
            yield from (((key, index), item) for index, item in enumerate(value))
        else:
            yield (key,), value

    def paths(self, key: str) -> Iterator[tuple[KeyPath, Path]]:
        for at, value in self.values(key):
            if isinstance(value, str) and (path := self.locate(value, at)):
                yield at, path

    def locate(self, written: str, at: KeyPath) -> Path | None:
        path = Path(os.path.normpath(self.folder.root / written))
        if not self.folder.holds(path):
            code, problem = "path-outside", "leads out of the plugin"
        elif not os.path.exists(path):
            code, problem = "missing-path", "does not exist"
        else:
            return path
        message = f"nothing loads from {shorten(written)!r} in `{at[0]}`: it {problem}"
        self.folder.warn(code, "error", message, self.document.place(at))
        return None


def read_manifest(folder: Folder) -> Manifest:
    """A plugin without one is named after its folder."""
    path = folder.root / MANIFEST
    if not os.path.lexists(path):
        return Manifest(folder, Document(display_path(path), {}, dict), folder.root.name)
    try:
        document = folder.read_json(path, bom=True)
        manifest = Manifest(folder, document, document.data.get("name"))
        with document.blame():
            _check(manifest)
    except InvalidInput as error:
        raise refusal(error) from None
    folder.warn_unknown_keys(document, (), document.data, {*_STRICT, *_DESCRIPTIVE, *_PATH_ENDINGS})
    for key in [key for key in document.data if key in _DESCRIPTIVE]:
        value = document.data[key]
        try:
            check_fields({key: value}, _DESCRIPTIVE)
            if key == "author" and not value.get("name"):
                raise InvalidInput("author: it needs a `name`")
            if key == "homepage" and not is_url(value):
                raise InvalidInput("homepage: not a URL")
        except InvalidInput as error:
            message = f"Claude Code ignores this value, and earlier versions refuse the plugin: {error.cause}"
            folder.warn("ignored-value", "warning", message, document.place((key,)))
    return manifest


def refusal(error: InvalidInput) -> InvalidInput:
    return InvalidManifest(f"Claude Code rejects the whole plugin: {error.cause}", error.place)


def _check(manifest: Manifest) -> None:
    data = manifest.data
    check_fields(data, _STRICT, required=["name"])
    if not re.fullmatch(r"[^\s@:/\\]+", manifest.name) or not manifest.name.isprintable():
        cause = f"name: {shorten(manifest.name, 80)!r} must not be empty or hold spaces, '@', ':' or slashes"
        raise InvalidInput(cause, path=("name",))
    _check_components(data, _PATH_ENDINGS)
    if isinstance(experimental := data.get("experimental"), dict):
        with inside("experimental"):
            check_fields(experimental, {"evals": str | list[str]})
            _check_components(experimental, ("monitors", "themes", "outputStyles"))
    for at, channel in manifest.values("channels"):
        with inside(*at):
            check_channel(channel)
    for name, option in data.get("userConfig", {}).items():
        with inside("userConfig", name):
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InvalidInput(f"userConfig: {shorten(name, 80)!r} may hold only letters, digits and '_'")
            check_option(option)


def _check_components(data: dict[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        value = data.get(key, [])
        with inside(key):
            if key == "monitors" and not isinstance(value, str):
                check_monitors(value)
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    with inside(index):
                        _check_component(key, item, in_list=True)
            else:
                _check_component(key, value, in_list=False)


def _check_component(key: str, value: Any, *, in_list: bool) -> None:
    if isinstance(value, str):
        _check_path(key, value)
    elif not isinstance(value, dict) or key not in (
        "hooks",
        "mcpServers",
        "lspServers",
        *([] if in_list else ["commands"]),
    ):
        raise InvalidInput(f"{key}: expected a path such as './{key}', or a list of paths")
    elif key != "hooks":
        for name, entry in value.items():
            with inside(name):
                _check_named(key, name, entry)


def _check_named(key: str, name: str, entry: Any) -> None:
    if key == "lspServers":
        check_lsp_server(entry)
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
        meant = "./" + path.removeprefix("${CLAUDE_PLUGIN_ROOT}").lstrip("/")
        advice = "" if path.startswith(("..", "/")) else f"; did you mean {shorten(meant)!r}?"
        raise InvalidInput(f"{key}: the path {shorten(path)!r} must start with './'{advice}")
    if not path.endswith(_PATH_ENDINGS[key]):
        advice = "; list each file, or remove the key to load the agents/ folder" if key == "agents" else ""
        raise InvalidInput(f"{key}: {shorten(path)!r} must be a file that ends in {_PATH_ENDINGS[key][0]}{advice}")
