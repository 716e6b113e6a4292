"""A project's settings files, with the hooks and MCP servers in them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.loader.fields import check_fields, located_in
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.hook_tables import HookFormat, HookReader
from dryrig.agents.loader.mcp import McpFormat, ServerReader
from dryrig.agents.plugin import Hook, McpServer
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document
from dryrig.rules import plugins


@dataclass(frozen=True, kw_only=True)
class SettingsFormat:
    """How a CLI reads a project's settings. One value of the wrong type voids its whole file.

    Args:
        files: The files, of which a later one overrides an earlier one.
        decoding: The encodings that they may have.
        types: The types of the known keys.
        servers_key: The key that holds MCP servers, if any.
        void_effect: What the CLI does about a void file, as a sentence.
        check: Takes a file's data. Raises InvalidInput for a fault that `types` cannot express.
        lint: Reports what the CLI ignores in a valid file.
    """

    files: tuple[str, ...]
    decoding: Decoding
    types: Mapping[str, Any]
    servers_key: str = ""
    void_effect: str
    check: Callable[[dict[str, Any]], None] = lambda data: None
    lint: Callable[[SettingsFormat, HookFormat, Folder, Document], None] = lambda format, hooks, folder, document: None


@dataclass
class ProjectSettings:
    """The merged content of the settings files that the CLI accepts."""

    data: dict[str, Any] = field(default_factory=dict)
    hooks: list[Hook] = field(default_factory=list)
    servers: list[McpServer] = field(default_factory=list)


def read_settings(folder: Folder, format: SettingsFormat, hooks: HookFormat, mcp: McpFormat) -> ProjectSettings:
    """Read a project's settings files, and report those that are void."""
    settings = ProjectSettings()
    for path in filter(folder.has, (folder.root / name for name in format.files)):
        try:
            if not folder.read_bytes(path).strip():
                continue
            document, file_hooks = _read_file(folder, format, hooks, path)
        except InvalidInput as error:
            folder.report_error(plugins.SETTINGS_VOID, format.void_effect, error, path)
            continue
        format.lint(format, hooks, folder, document)
        settings.data = _merge(settings.data, document.data)
        settings.hooks += file_hooks
        if key := format.servers_key:
            settings.servers += ServerReader(folder, mcp).read_table(document, (key,), document.data.get(key, {}))
    return settings


def _read_file(folder: Folder, format: SettingsFormat, hooks: HookFormat, path: Path) -> tuple[Document, list[Hook]]:
    document = folder.read_object(path, format.decoding)
    with located_in(document):
        check_fields(document.data, format.types)
        format.check(document.data)
    reader = HookReader(folder, hooks, document)
    if not hooks.strict:
        reader.check_outside_table(document.data, format.types)
    return document, reader.read_table(document.data.get("hooks") or {}, ("hooks",))


def _merge(earlier: Any, later: Any) -> Any:
    """Merge mappings, and join lists without repeats. For any other value, the later file wins."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return list({json.dumps(item, sort_keys=True): item for item in earlier + later}.values())
    return later
