"""How Claude Code reads MCP servers."""

import json
from dataclasses import replace
from typing import Any

from dryrig.agents.clis.claude.layout.server_folder import check_folder
from dryrig.agents.loader.common_format import PLUGIN_ROOT, SERVERS_FILE
from dryrig.agents.loader.fields import check_fields
from dryrig.agents.loader.folder import Decoding, IgnoredKey
from dryrig.agents.loader.layout import Layout, Loader
from dryrig.agents.loader.mcp import WRAPPER, ServerReader, expanded
from dryrig.agents.loader.scripts import check_server_command
from dryrig.agents.plugin import McpServer
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.typos import unknown
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import layout, notes

_COMMON: dict[str, Any] = {"type": str, "timeout": float, "alwaysLoad": Any}
_LOCAL = _COMMON | {"command": str, "args": list[str], "env": dict[str, str]}
_REMOTE = _COMMON | {"url": str, "headers": dict[str, str], "headersHelper": str, "oauth": dict}
SERVER_TYPES = {"stdio": _LOCAL, "http": _REMOTE, "streamable-http": _REMOTE, "sse": _REMOTE, "ws": _REMOTE}
_KEYS_OF_OTHER_CLIENTS = {
    "disabled": IgnoredKey(", and starts the server", "remove the server, or list it in `disabledMcpjsonServers`"),
    **dict.fromkeys(
        ("envFile", "env_file", "environment"),
        IgnoredKey(", so the server does not get these variables", "give the variables in `env`"),
    ),
}


def check_server(cli: Layout, config: Any) -> None:
    """Raise InvalidInput if Claude Code does not load a server with these settings."""
    check_fields(config, {"type": str})
    kind = config.get("type", "stdio")
    if kind not in cli.server_types:
        raise InvalidInput(unknown("server type", kind, cli.server_types), path=("type",))
    if "url" in config and "type" not in config and "command" not in config:
        raise InvalidInput('a server with a `url` needs "type": "http" (or "sse")', path=("url",))
    check_fields(config, cli.server_types[kind], required=["command" if kind == "stdio" else "url"])
    if kind == "stdio" and not config["command"]:
        raise InvalidInput("`command` is empty", path=("command",))


def is_local(server: McpServer) -> bool:
    """Return whether Claude Code starts a program for the server."""
    return bool(server.config.get("type", "stdio") == "stdio")


class ClaudeServerReader(ServerReader):
    """Only a plugin's file may leave out the `mcpServers` wrapper."""

    PLUGIN_SERVER_NAME = "plugin:{plugin}:{name}"

    def check_file(self, document: Document) -> None:
        if WRAPPER in document.data:
            check_fields(document.data, {WRAPPER: dict})
            self.loader.report_unknown_keys(document, (), document.data, (WRAPPER, "$schema"))
        elif self.scope == "project":
            raise InvalidInput('in a project the servers must be inside {"mcpServers": {...}}')

    def check(self, config: Any) -> None:
        check_server(self.loader.layout, config)

    def finish(self, server: McpServer, document: Document, at: KeyPath) -> McpServer:
        self.report_faults(server, document, at)
        return server

    def report_faults(self, server: McpServer, document: Document, at: KeyPath) -> None:
        loader, config = self.loader, server.config
        needed_key = check_folder(loader, server) if is_local(server) else None
        keys = [key for key in config if key != needed_key and config[key] not in (False, {}, [], "")]
        valid = loader.layout.server_types[config.get("type", "stdio")]
        loader.report_unknown_keys(document, at, keys, valid, _KEYS_OF_OTHER_CLIENTS)
        if is_local(server) and not needed_key:
            check_server_command(loader, server)


class _PluginServerReader(ClaudeServerReader):
    """Only the last server of each name is checked. One that it replaces is often there for another CLI."""

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader, "plugin")
        self.last: dict[str, tuple[McpServer, Document, KeyPath]] = {}

    def finish(self, server: McpServer, document: Document, at: KeyPath) -> McpServer:
        self.last[server.name] = server, document, at
        return replace(server, config=expanded(server.config, PLUGIN_ROOT, str(self.loader.root)))


def read_plugin_servers(loader: Loader) -> None:
    """Add the servers of the plugin's files and manifest."""
    reader, decoding = _PluginServerReader(loader), Decoding(invalid_bytes=True)
    if loader.has(loader.root / SERVERS_FILE):
        reader.read_path(loader.root / SERVERS_FILE, decoding)
    for at, value in loader.declared(WRAPPER):
        if isinstance(value, dict):
            reader.read_table(loader.manifest, at, value)
        elif not value.endswith(".json"):
            message = f"dryrig does not open the MCP bundle {shorten(value)}, so its server is not listed"
            loader.report(notes.NOT_INSPECTED, message, loader.manifest.place(at))
        elif path := loader.existing_path(value, at):
            reader.read_path(path, decoding)
    for declaration in reader.last.values():
        reader.report_faults(*declaration)
    # The last server of each name is kept, and then the first of those that start the same program or URL.
    by_target: dict[str, McpServer] = {}
    for server in {server.name: server for server in loader.plugin.mcp_servers}.values():
        config = server.config
        program = [config.get("command"), config.get("args", []), config.get("env", {})]
        first = by_target.setdefault(json.dumps(program if is_local(server) else config["url"], sort_keys=True), server)
        if first is not server:
            message = f"the MCP server {server.name!r} does not load: it is the same server as {first.name!r}"
            loader.report(layout.SHADOWED, message, server.place, severity="warning")
    loader.plugin.mcp_servers[:] = by_target.values()
