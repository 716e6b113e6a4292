"""How Claude Code reads MCP servers."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from dryrig.agents.loader.common_format import PLUGIN_ROOT, SERVERS_FILE
from dryrig.agents.loader.fields import check_fields
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.manifest import Location
from dryrig.agents.loader.mcp import McpFormat
from dryrig.agents.loader.scripts import check_server_command
from dryrig.agents.plugin import McpServer
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import layout

_COMMON: dict[str, Any] = {"type": str, "timeout": float, "alwaysLoad": Any}
_LOCAL = _COMMON | {"command": str, "args": list[str], "env": dict[str, str]}
_REMOTE = _COMMON | {"url": str, "headers": dict[str, str], "headersHelper": str, "oauth": dict}
_TYPES = {"stdio": _LOCAL, "http": _REMOTE, "streamable-http": _REMOTE, "sse": _REMOTE, "ws": _REMOTE}


def check_server(config: Any) -> None:
    """Raise InvalidInput if Claude Code does not load a server with these settings."""
    check_fields(config, {"type": str})
    kind = config.get("type", "stdio")
    if kind not in _TYPES:
        raise InvalidInput(unknown("server type", kind, _TYPES), path=("type",))
    if "url" in config and "type" not in config and "command" not in config:
        raise InvalidInput('a server with a `url` needs "type": "http" (or "sse")', path=("url",))
    check_fields(config, _TYPES[kind], required=["command" if kind == "stdio" else "url"])
    if kind == "stdio" and not config["command"]:
        raise InvalidInput("`command` is empty", path=("command",))


def is_local(server: McpServer) -> bool:
    """Return whether Claude Code starts a program for the server."""
    return bool(server.config.get("type", "stdio") == "stdio")


def _finish(folder: Folder, server: McpServer, document: Document, at: KeyPath) -> McpServer:
    folder.report_unknown_keys(document, at, server.config, _LOCAL if is_local(server) else _REMOTE)
    if is_local(server):
        check_server_command(folder, server)
    return replace(server, config=_with_root(server.config, str(folder.root))) if server.scope == "plugin" else server


def _with_root(value: Any, root: str) -> Any:
    if isinstance(value, dict):
        return {key: _with_root(inner, root) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_root(inner, root) for inner in value]
    return value.replace(PLUGIN_ROOT, root) if isinstance(value, str) else value


def _deduplicate(folder: Folder, servers: list[McpServer]) -> list[McpServer]:
    """Keep the last server of each name, and then the first of those that start the same program or URL."""
    by_target: dict[str, McpServer] = {}
    for server in {server.name: server for server in servers}.values():
        config = server.config
        target = (
            [config["command"], config.get("args", []), config.get("env", {})] if is_local(server) else config["url"]
        )
        first = by_target.setdefault(json.dumps(target, sort_keys=True), server)
        if first is not server:
            message = f"the MCP server {server.name!r} does not load: it is the same server as {first.name!r}"
            folder.report(layout.SHADOWED, message, server.place, severity="warning")
    return list(by_target.values())


MCP_FORMAT = McpFormat(
    plugin_servers=Location((SERVERS_FILE,), "mcpServers"),
    project_file=SERVERS_FILE,
    decoding=Decoding(invalid_bytes=True),
    check=check_server,
    finish=_finish,
    plugin_server_name="plugin:{plugin}:{name}",
    unsafe_characters=r"[^A-Za-z0-9_-]",
    deduplicate=_deduplicate,
)
