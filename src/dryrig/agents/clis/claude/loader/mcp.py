"""MCP servers, from `.mcp.json` and from a manifest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.loader.folder import check_fields
from dryrig.agents.loader.scripts import check_server_command
from dryrig.agents.plugin import McpServer
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath

_COMMON: dict[str, Any] = {"type": str, "timeout": float, "alwaysLoad": Any}
_LOCAL = _COMMON | {"command": str, "args": list[str], "env": dict[str, str]}
_REMOTE = _COMMON | {"url": str, "headers": dict[str, str], "headersHelper": str, "oauth": dict}
_TYPES = {"stdio": _LOCAL, "http": _REMOTE, "streamable-http": _REMOTE, "sse": _REMOTE, "ws": _REMOTE}


def check_server(config: Any) -> None:
    check_fields(config, {"type": str})
    kind = config.get("type", "stdio")
    if kind not in _TYPES:
        raise InvalidInput(unknown("server type", kind, _TYPES), path=("type",))
    if "url" in config and "type" not in config and "command" not in config:
        raise InvalidInput('a server with a `url` needs "type": "http" (or "sse")', path=("url",))
    check_fields(config, _TYPES[kind], required=["command" if kind == "stdio" else "url"])
    if kind == "stdio" and not config["command"]:
        raise InvalidInput("`command` is empty", path=("command",))


def read_servers_file(folder: Folder, path: Path, plugin: str | None) -> list[McpServer]:
    """Only a plugin's file may leave out the `mcpServers` wrapper, and only a project's may have a BOM."""
    try:
        document = folder.read_json(path, bom=plugin is None)
        with document.blame():
            if plugin is None and "mcpServers" not in document.data:
                raise InvalidInput('in a project the servers must stand inside {"mcpServers": {...}}')
            check_fields(document.data, {"mcpServers": dict})
    except InvalidInput as error:
        folder.warn("mcp-file-void", "error", f"no MCP server in this file loads: {error.cause}", error.place or path)
        return []
    if "mcpServers" not in document.data:
        return read_servers(folder, document, (), document.data, plugin)
    folder.warn_unknown_keys(document, (), document.data, ("mcpServers", "$schema"))
    return read_servers(folder, document, ("mcpServers",), document.data["mcpServers"], plugin)


def read_servers(
    folder: Folder, document: Document, at: KeyPath, table: dict[str, Any], plugin: str | None
) -> list[McpServer]:
    servers = []
    for name, config in table.items():
        here = (*at, name)
        try:
            check_server(config)
        except InvalidInput as error:
            wraps = not at and isinstance(config, dict) and config and all(isinstance(v, dict) for v in config.values())
            cause = "did you mean 'mcpServers'?" if wraps else error.cause
            message = f"the MCP server {shorten(name, 80)!r} does not load: {cause}"
            folder.warn("mcp-server-dropped", "error", message, document.place(here + error.path))
            continue
        kind, place = config.get("type", "stdio"), document.place(here)
        folder.warn_unknown_keys(document, here, config, _TYPES[kind])
        if kind == "stdio":
            words = [config["command"], *config.get("args", [])]
            check_server_command(folder, name, words, place, in_plugin=plugin is not None)
        registered = name if plugin is None else f"plugin:{plugin}:{name}"
        servers.append(
            McpServer(
                name=name,
                config=config if plugin is None else _with_root(config, str(folder.root)),
                registered_name=registered,
                tool_prefix=f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', registered)}__",
                scope="project" if plugin is None else "plugin",
                place=place,
            )
        )
    return servers


def distinct_servers(folder: Folder, servers: Iterable[McpServer]) -> list[McpServer]:
    """Of a plugin's servers with one name the last counts; of those that start the same thing, the first."""
    by_target: dict[str, McpServer] = {}
    for server in {server.name: server for server in servers}.values():
        config = server.config
        is_local = config.get("type", "stdio") == "stdio"
        target = [config["command"], config.get("args", []), config.get("env", {})] if is_local else config["url"]
        first = by_target.setdefault(json.dumps(target, sort_keys=True), server)
        if first is not server:
            message = f"the MCP server {server.name!r} does not load: it is the same server as {first.name!r}"
            folder.warn("shadowed", "warning", message, server.place or folder.root)
    return list(by_target.values())


def _with_root(value: Any, root: str) -> Any:
    if isinstance(value, dict):
        return {key: _with_root(inner, root) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_root(inner, root) for inner in value]
    return value.replace("${CLAUDE_PLUGIN_ROOT}", root) if isinstance(value, str) else value
