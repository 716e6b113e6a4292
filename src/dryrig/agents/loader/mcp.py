"""`ServerReader`, which reads MCP servers from a servers file, a manifest or settings."""

import re
from pathlib import Path
from typing import Any

from dryrig.agents.loader.fields import edits_of, fix_of, located_in
from dryrig.agents.loader.folder import UTF8, Decoding
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import McpServer, Scope
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import plugins, startup

WRAPPER = "mcpServers"


class ServerReader:
    """Adds the servers of one scope to the plugin. A CLI overrides `check`, and any other method that it needs to."""

    # The name that the CLI lists a plugin's server under, and what the names of a server's tools start with.
    PLUGIN_SERVER_NAME = "{name}"
    TOOL_PREFIX = "mcp__{name}__"
    # These become `_` in the prefix.
    UNSAFE_CHARACTERS = r"[^A-Za-z0-9_-]"

    def __init__(self, loader: Loader, scope: Scope) -> None:
        self.loader, self.scope = loader, scope

    def read_path(self, path: Path, decoding: Decoding = UTF8) -> None:
        """Read the servers in a file, or report that it is void."""
        try:
            document = self.loader.read_object(path, decoding)
            with located_in(document):
                self.check_file(document)
        except InvalidInput as error:
            self.loader.report_error(plugins.MCP_FILE_VOID, "no MCP server in this file loads", error, path)
        else:
            self.read_table(document, *unwrapped((), document.data))

    def read_table(self, document: Document, at: KeyPath, table: dict[str, Any]) -> None:
        """Read a mapping from the names of servers to their settings."""
        plugin = self.loader.plugin
        for name, config in table.items():
            here = (*at, name)
            try:
                self.check(config)
            except InvalidInput as error:
                cause = f"did you mean {WRAPPER!r}?" if not at and _is_table_of_servers(config) else error.cause
                message, place = f"{server_subject(name)} does not load: {cause}", document.place(here + error.path)
                self.loader.report(startup.MCP_SERVER_DROPPED, message, place, fix=fix_of(error), edits=edits_of(error))
                continue
            listed_as = name
            if self.scope == "plugin":
                listed_as = self.PLUGIN_SERVER_NAME.format(plugin=plugin.name, name=name)
            server = McpServer(
                name=name,
                config=config,
                registered_name=listed_as,
                tool_prefix=self.TOOL_PREFIX.format(name=re.sub(self.UNSAFE_CHARACTERS, "_", listed_as)),
                scope=self.scope,
                place=document.place(here),
            )
            if finished := self.finish(server, document, here):
                plugin.mcp_servers.append(finished)

    def check_file(self, document: Document) -> None:
        """Raise InvalidInput if the CLI loads no server from a file."""

    def check(self, config: Any) -> None:
        """Raise InvalidInput if the CLI drops a server with these settings."""
        raise NotImplementedError

    def finish(self, server: McpServer, document: Document, at: KeyPath) -> McpServer | None:
        """Report what will not work, and return the server as the CLI starts it, or None if it is disabled."""
        return server


def server_subject(name: str) -> str:
    return f"the MCP server {shorten(name, 80)!r}"


def unwrapped(at: KeyPath, table: dict[str, Any]) -> tuple[KeyPath, dict[str, Any]]:
    """Return the key path and the content of a table of servers, which may be inside `mcpServers`."""
    return ((*at, WRAPPER), table[WRAPPER]) if isinstance(table.get(WRAPPER), dict) else (at, table)


def expanded(value: Any, variable: str, text: str) -> Any:
    """Return a server's settings with `text` in place of a variable, at any depth."""
    if isinstance(value, dict):
        return {key: expanded(inner, variable, text) for key, inner in value.items()}
    if isinstance(value, list):
        return [expanded(inner, variable, text) for inner in value]
    return value.replace(variable, text) if isinstance(value, str) else value


def _is_table_of_servers(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(isinstance(inner, dict) for inner in value.values())
