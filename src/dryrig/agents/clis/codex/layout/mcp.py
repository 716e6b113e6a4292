"""How Codex reads MCP servers. It takes their settings literally, and expands no variable."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dryrig.agents.clis.codex.layout.manifest import is_installed, is_open_format, paths_under
from dryrig.agents.loader.common_format import SERVERS_FILE
from dryrig.agents.loader.fields import LoadError, as_list, check_fields
from dryrig.agents.loader.layout import Layout, Loader
from dryrig.agents.loader.mcp import WRAPPER, ServerReader, expanded, server_subject, unwrapped
from dryrig.agents.plugin import McpServer
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import components, layout, startup

_LOCAL: dict[str, Any] = {"command": str, "args": list[str], "env": dict[str, str], "env_vars": list, "cwd": str}
_REMOTE = {"url": str, "http_headers": dict[str, str], "env_http_headers": dict[str, str], "bearer_token_env_var": str}
_COMMON = {"enabled": bool, "required": bool, "startup_timeout_sec": float, "tool_timeout_sec": float}
# The types of server are named by their required key.
SERVER_TYPES = {"command": _LOCAL | _COMMON, "url": _REMOTE | _COMMON}
_VARIABLE = re.compile(r"\$\{([\w.]+)(:?-[^}]*)?\}")
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|py|[cm]?[jt]s|rb|pl|php|jar)")
_ROOT_FIX = 'write a relative path and "cwd": ".", under `mcpServers` in a .codex-plugin/plugin.json'


def check_server(cli: Layout, config: Any) -> None:
    """Raise InvalidInput if Codex does not load a server with these settings."""
    check_fields(config, {})
    config = _without_nulls(config)
    own, other = ("url", "command") if "url" in config and "command" not in config else ("command", "url")
    check_fields(config, cli.server_types[own], required=[own])
    for key in config:
        if key in cli.server_types[other] and key not in cli.server_types[own]:
            raise LoadError(f"`{key}` does not go with `{own}`", path=(key,), fix="remove one")


def _without_nulls(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if value is not None}


class CodexServerReader(ServerReader):
    """Reports each problem at the server as a whole."""

    UNSAFE_CHARACTERS = r"[^A-Za-z0-9_]"

    def check(self, config: Any) -> None:
        try:
            check_server(self.loader.layout, config)
        except InvalidInput as error:
            error.path = ()
            raise

    def finish(self, server: McpServer, document: Document, at: KeyPath) -> McpServer | None:
        loader, config, subject = self.loader, _without_nulls(server.config), server_subject(server.name)
        if config.get("enabled") is False:
            message = f"{subject} is switched off by `enabled`"
            loader.report(startup.MCP_SERVER_DROPPED, message, server.place, severity="note")
            return None
        if self.scope == "plugin" and is_open_format(loader):
            # Such a server starts in the plugin's folder, and gets ${PLUGIN_ROOT}.
            args = expanded(config.get("args", []), "${PLUGIN_ROOT}", str(loader.root))
            return replace(server, config={"cwd": ".", **config, "args": args} if "command" in config else config)
        server = replace(server, config=config)
        _report_variable(loader, server)
        if config.get("headers"):
            fix = "use `http_headers` or `bearer_token_env_var`"
            loader.report(layout.IGNORED_KEY, f"{subject} gets no `headers` from Codex", server.place, fix=fix)
        if config.get("type") in ("sse", "ws"):
            message = f"{subject} is of type {config['type']}, but Codex speaks only streamable HTTP to a URL"
            loader.report(layout.IGNORED_VALUE, message, server.place)
        if "command" in config:
            _check_script(loader, server)
        return server


def read_plugin_servers(loader: Loader) -> None:
    """Add the servers that the manifest holds or names, or else those of the default file."""
    reader, declared = CodexServerReader(loader, "plugin"), loader.manifest.data.get(WRAPPER)
    if is_open_format(loader):
        files = [loader.root / "mcp.json"]
    elif isinstance(declared, dict):
        reader.read_table(loader.manifest, *unwrapped((WRAPPER,), declared))
        return
    else:
        files = paths_under(loader, WRAPPER) or [loader.root / SERVERS_FILE]
    if is_installed(loader, files[0]):
        reader.read_path(files[0])


def _check_script(loader: Loader, server: McpServer) -> None:
    config, subject = server.config, server_subject(server.name)
    words = [config["command"], *config.get("args", [])]
    script = words[0] if words[0].startswith("./") else next(filter(_SCRIPT.fullmatch, words[:3]), None)
    if script is None or os.path.isabs(script) or "$" in config.get("cwd", ""):
        return
    path = loader.root / config.get("cwd", ".").replace("\0", "") / script
    if server.scope == "plugin" and "cwd" not in config:
        if os.path.isfile(path):
            message = f"{subject} looks for {shorten(script, 80)} in the user's project, not in the plugin"
            loader.report(startup.RELATIVE_PATH, message, server.place, fix='add "cwd": "."')
    elif loader.contains(path) and not os.path.exists(path):
        message = f"{subject} runs {shorten(loader.relative(path))}, which does not exist"
        loader.report(startup.MISSING_SCRIPT, message, server.place)


def _report_variable(loader: Loader, server: McpServer) -> None:
    """Report the most harmful of the variables that stay as they are written."""
    key, found = next(_variables(server.config), ("", None))
    if found is None:
        return
    is_root = found[1].endswith("PLUGIN_ROOT")
    is_fatal = key in ("command", "cwd") or (key == "args" and is_root)
    message = f"{server_subject(server.name)} has {shorten(found[0], 80)} in `{key}`, which Codex does not expand"
    if is_fatal:
        message += ", so the server silently goes missing"
    fixes = {"env": f"list {found[1]} in `env_vars` to pass it on", "http_headers": "use `env_http_headers`"}
    fix = _ROOT_FIX if is_root else fixes.get(key, "write the value itself")
    severity: Severity = "error" if is_fatal else "warning"
    loader.report(components.UNEXPANDED_VARIABLE, message, server.place, severity=severity, fix=fix)


def _variables(config: dict[str, Any]) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each variable that nothing expands, with its key, the most harmful keys first."""
    is_shell = os.path.basename(config.get("command", "")) in ("sh", "bash", "zsh") and "-c" in config.get("args", [])
    for key in ("command", "args", "cwd", "url", "env", "http_headers"):
        value = config.get(key, "")
        texts = value.values() if isinstance(value, dict) else as_list(value)
        for found in (found for text in texts for found in _VARIABLE.finditer(text)):
            shell_expands_it = is_shell and key == "args" and (found[2] or not found[1].endswith("PLUGIN_ROOT"))
            if not shell_expands_it:
                yield key, found
