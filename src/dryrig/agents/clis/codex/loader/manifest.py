"""A plugin's manifest. Codex reads the first that it finds, and a path in it replaces the usual place."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dryrig.agents.clis.claude.loader import layout as claude_layout
from dryrig.agents.clis.codex.loader.files import read_object
from dryrig.agents.loader.folder import Folder, check_fields, place_of
from dryrig.agents.plugin import InvalidManifest
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, display_path

MANIFESTS = tuple(f".{tool}-plugin/plugin.json" for tool in ("codex", "claude", "cursor"))
_OPEN_FORMAT = "https://agent-plugins.org/schemas/"
_KINDS = {
    "name": str,
    "version": str | None,
    "description": str | None,
    "keywords": list[str],
    "apps": str | None,
    "interface": dict | None,
}
_SEGMENT = re.compile(r"(?!\.+$)[A-Za-z0-9._+-]+")


@dataclass(frozen=True)
class Manifest:
    """`is_open_format` is set for an Agent Plugins manifest, which brings only skills/ and mcp.json."""

    folder: Folder
    document: Document
    name: str
    is_open_format: bool = False

    @property
    def data(self) -> dict[str, Any]:
        return dict(self.document.data)

    def paths(self, key: str, *, several: bool = True) -> list[Path]:
        """The paths under `key` that Codex takes, whether or not they exist."""
        value = None if self.is_open_format else self.data.get(key)
        written = [value] if isinstance(value, str) else value if several and isinstance(value, list) else None
        if written is None or not all(isinstance(one, str) for one in written):
            if value is not None:
                self.ignores(key, "use a path that starts with ./" + ", or a list of them" * several)
            return []
        found = []
        for one in written:
            if not one.startswith("./") or one == "./" or ".." in Path(one).parts or "\0" in one:
                if not (key == "skills" and os.path.normpath(one) == "skills"):
                    self.ignores(key, "write a path below the plugin's root that starts with ./", shorten(one, 80))
                continue
            found.append(self.folder.root / one)
            if not os.path.exists(found[-1]):
                message = f"`{key}` names {shorten(one, 80)}, which does not exist, and Codex then looks nowhere else"
                self.folder.warn("missing-path", "error", message, self.document.place((key,)))
        return found

    def ignores(self, key: str, fix: str, value: str = "") -> None:
        what = f"the path {value!r} in `{key}`" if value else f"`{key}` in this form"
        self.folder.warn("ignored-value", "warning", f"Codex ignores {what}; {fix}", self.document.place((key,)))


def manifest_file(root: Path) -> Path | None:
    with contextlib.suppress(InvalidInput):
        if str(read_object(Folder(root), root / "plugin.json").data.get("$schema")).startswith(_OPEN_FORMAT):
            return root / "plugin.json"
    return next((root / name for name in MANIFESTS if os.path.lexists(root / name)), None)


def layout_kind(root: Path) -> Literal["plugin", "project"]:
    if manifest_file(root) or os.path.lexists(root / "hooks/hooks.json"):
        return "plugin"
    is_project = any(os.path.lexists(root / name) for name in (".codex", ".agents/skills", "AGENTS.override.md"))
    return "project" if is_project else claude_layout.layout_kind(root)


def read_manifest(folder: Folder) -> Manifest:
    path = manifest_file(folder.root)
    if path is None:
        message = (
            "Codex installs a plugin without a manifest only if its entry in a marketplace describes it; "
            f"add {MANIFESTS[1]}, which both CLIs read"
        )
        folder.warn("no-manifest", "note", message, folder.root)
        return Manifest(folder, Document(display_path(folder.root), {}, dict), folder.root.name)
    try:
        document = read_object(folder, path)
        with document.blame():
            check_fields(document.data, _KINDS)
            name = document.data.get("name", "").strip() or folder.root.name
            for key, value in (("name", name.replace("+", " ")), ("version", document.data.get("version"))):
                if value is not None and not _SEGMENT.fullmatch(value.strip()):
                    raise InvalidInput(f"its {key} may hold only letters, digits, `.`, `_` and `-`", path=(key,))
    except InvalidInput as error:
        raise InvalidManifest(f"Codex rejects the whole plugin: {error.cause}", error.place or place_of(path)) from None
    return Manifest(folder, document, name, is_open_format=path.parent == folder.root)
