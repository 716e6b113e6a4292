"""MCP servers, from a servers file, a manifest or settings."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dryrig.agents.loader.fields import check_fields, fix_of, located_in
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.manifest import InlineTable, Location, Manifest
from dryrig.agents.plugin import McpServer
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import plugins, startup

WRAPPER = "mcpServers"


@dataclass(frozen=True, kw_only=True)
class McpFormat:
    """How a CLI reads MCP servers.

    Args:
        plugin_servers: Where a plugin declares servers. Its file may leave out the `mcpServers` wrapper.
        project_file: The file of a project that is not also a plugin. It needs the wrapper, and may have a BOM.
        decoding: The encodings that a plugin's file may have.
        checks_wrapper: Whether a wrapper that is not a mapping voids the file, and keys beside it are reported.
            Otherwise such a wrapper counts as a server, and an inline table may have a wrapper too.
        check: Takes a server's settings. Raises InvalidInput if the CLI drops the server.
        finish: Takes a new server, its document and its key path. Reports what will not work, and returns the server
            as the CLI starts it, or None if it is disabled.
        plugin_server_name: The name that the CLI lists a plugin's server under, with `{plugin}` and `{name}`.
        tool_prefix: What the names of a server's tools start with, with `{name}` for the listed name.
        unsafe_characters: A pattern for the characters of that name that become `_` in the prefix.
        deduplicate: Takes all of a plugin's servers, and returns those that the CLI starts.
    """

    plugin_servers: Location
    project_file: str = ""
    decoding: Decoding
    checks_wrapper: bool = True
    check: Callable[[Any], None]
    finish: Callable[[Folder, McpServer, Document, KeyPath], McpServer | None]
    plugin_server_name: str = "{name}"
    tool_prefix: str = "mcp__{name}__"
    unsafe_characters: str
    deduplicate: Callable[[Folder, list[McpServer]], list[McpServer]] = lambda folder, servers: servers


@dataclass
class ServerReader:
    """Reads the servers of the plugin named `plugin`, or of the project if that is None."""

    folder: Folder
    format: McpFormat
    plugin: str | None = None

    def read_file(self, path: Path) -> list[McpServer]:
        """Return the servers in a file, or report that it is void."""
        format, in_project = self.format, self.plugin is None
        try:
            document = self.folder.read_object(
                path, replace(format.decoding, bom=True) if in_project else format.decoding
            )
            with located_in(document):
                if in_project and WRAPPER not in document.data:
                    raise InvalidInput('in a project the servers must be inside {"mcpServers": {...}}')
                if format.checks_wrapper:
                    check_fields(document.data, {WRAPPER: dict})
        except InvalidInput as error:
            self.folder.report_error(plugins.MCP_FILE_VOID, "no MCP server in this file loads", error, path)
            return []
        if format.checks_wrapper and WRAPPER in document.data:
            self.folder.report_unknown_keys(document, (), document.data, (WRAPPER, "$schema"))
        return self.read_table(document, *_unwrapped((), document.data))

    def read_table(self, document: Document, at: KeyPath, table: dict[str, Any]) -> list[McpServer]:
        """Return the servers in a mapping from names to settings."""
        format = self.format
        servers = []
        for name, config in table.items():
            here = (*at, name)
            try:
                format.check(config)
            except InvalidInput as error:
                cause = f"did you mean {WRAPPER!r}?" if not at and _is_table_of_servers(config) else error.cause
                message = f"the MCP server {shorten(name, 80)!r} does not load: {cause}"
                self.folder.report(
                    startup.MCP_SERVER_DROPPED, message, document.place(here + error.path), fix=fix_of(error)
                )
                continue
            listed_as = format.plugin_server_name.format(plugin=self.plugin, name=name) if self.plugin else name
            server = McpServer(
                name=name,
                config=config,
                registered_name=listed_as,
                tool_prefix=format.tool_prefix.format(name=re.sub(format.unsafe_characters, "_", listed_as)),
                scope="project" if self.plugin is None else "plugin",
                place=document.place(here),
            )
            if finished := format.finish(self.folder, server, document, here):
                servers.append(finished)
        return servers


def read_plugin_servers(manifest: Manifest, format: McpFormat) -> list[McpServer]:
    """Return the servers of a plugin's files and manifest."""
    reader = ServerReader(manifest.folder, format, manifest.name)
    servers = []
    for source in manifest.find(format.plugin_servers):
        if isinstance(source, InlineTable):
            at, table = source if format.checks_wrapper else _unwrapped(*source)
            servers += reader.read_table(manifest.document, at, table)
        elif manifest.installs(source):
            servers += reader.read_file(source)
    return format.deduplicate(manifest.folder, servers)


def _unwrapped(at: KeyPath, table: dict[str, Any]) -> tuple[KeyPath, dict[str, Any]]:
    return ((*at, WRAPPER), table[WRAPPER]) if isinstance(table.get(WRAPPER), dict) else (at, table)


def _is_table_of_servers(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(isinstance(inner, dict) for inner in value.values())
