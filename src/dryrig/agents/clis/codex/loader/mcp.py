"""How Codex reads MCP servers. It takes their settings literally, and expands no variable."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dryrig.agents.loader.common_format import SERVERS_FILE
from dryrig.agents.loader.fields import LoadError, as_list, check_fields, fix_of
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.manifest import Location
from dryrig.agents.loader.mcp import McpFormat
from dryrig.agents.plugin import McpServer
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import components, layout, startup

_LOCAL: dict[str, Any] = {"command": str, "args": list[str], "env": dict[str, str], "env_vars": list, "cwd": str}
_REMOTE = {"url": str, "http_headers": dict[str, str], "env_http_headers": dict[str, str], "bearer_token_env_var": str}
_COMMON = {"enabled": bool, "required": bool, "startup_timeout_sec": float, "tool_timeout_sec": float}
_VARIABLE = re.compile(r"\$\{([\w.]+)(:?-[^}]*)?\}")
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|py|[cm]?[jt]s|rb|pl|php|jar)")
_ROOT_FIX = 'write a relative path and "cwd": ".", under `mcpServers` in a .codex-plugin/plugin.json'


def check_server(config: Any) -> None:
    """Raise InvalidInput if Codex does not load a server with these settings."""
    check_fields(config, {})
    config = _without_nulls(config)
    is_remote = "url" in config and "command" not in config
    required, own, other = ("url", _REMOTE, _LOCAL) if is_remote else ("command", _LOCAL, _REMOTE)
    check_fields(config, own | _COMMON, required=[required])
    for key in config:
        if key in other:
            raise LoadError(f"`{key}` does not go with `{required}`", path=(key,), fix="remove one")


def _check_entry(config: Any) -> None:
    """Check a server, and point any error to the server as a whole."""
    try:
        check_server(config)
    except InvalidInput as error:
        raise LoadError(error.cause, fix=fix_of(error)) from None


def _without_nulls(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if value is not None}


def _subject(server: McpServer) -> str:
    return f"the MCP server {shorten(server.name, 80)!r}"


def _if_enabled(folder: Folder, server: McpServer) -> McpServer | None:
    if server.config.get("enabled") is False:
        message = f"{_subject(server)} is switched off by `enabled`"
        folder.report(startup.MCP_SERVER_DROPPED, message, server.place, severity="note")
        return None
    return replace(server, config=_without_nulls(server.config))


def _finish(folder: Folder, declared: McpServer, document: Document, at: KeyPath) -> McpServer | None:
    server = _if_enabled(folder, declared)
    if server is None:
        return None
    _report_variable(folder, server)
    if server.config.get("headers"):
        message, fix = (
            f"{_subject(server)} gets no `headers` from Codex",
            "use `http_headers` or `bearer_token_env_var`",
        )
        folder.report(layout.IGNORED_KEY, message, server.place, fix=fix)
    if (kind := server.config.get("type")) in ("sse", "ws"):
        message = f"{_subject(server)} is of type {kind}, but Codex speaks only streamable HTTP to a URL"
        folder.report(layout.IGNORED_VALUE, message, server.place)
    if "command" in server.config:
        _check_script(folder, server)
    return server


def finish_open_format(folder: Folder, declared: McpServer, document: Document, at: KeyPath) -> McpServer | None:
    """Finish a server of an Agent Plugins plugin, which starts in the plugin's folder and gets ${PLUGIN_ROOT}."""
    if declared.scope == "project":
        return _finish(folder, declared, document, at)
    server = _if_enabled(folder, declared)
    if server is None or "command" not in server.config:
        return server
    args = [word.replace("${PLUGIN_ROOT}", str(folder.root)) for word in server.config.get("args", [])]
    return replace(server, config={"cwd": ".", **server.config, "args": args})


def _check_script(folder: Folder, server: McpServer) -> None:
    config = server.config
    words = [config["command"], *config.get("args", [])]
    script = words[0] if words[0].startswith("./") else next(filter(_SCRIPT.fullmatch, words[:3]), None)
    if script is None or os.path.isabs(script) or "$" in config.get("cwd", ""):
        return
    path = folder.root / config.get("cwd", ".").replace("\0", "") / script
    if server.scope == "plugin" and "cwd" not in config:
        if os.path.isfile(path):
            message = f"{_subject(server)} looks for {shorten(script, 80)} in the user's project, not in the plugin"
            folder.report(startup.RELATIVE_PATH, message, server.place, fix='add "cwd": "."')
    elif folder.contains(path) and not os.path.exists(path):
        message = f"{_subject(server)} runs {shorten(folder.relative(path))}, which does not exist"
        folder.report(startup.MISSING_SCRIPT, message, server.place)


def _report_variable(folder: Folder, server: McpServer) -> None:
    """Report the most harmful of the variables that stay as they are written."""
    key, found = next(_variables(server.config), ("", None))
    if found is None:
        return
    is_root = found[1].endswith("PLUGIN_ROOT")
    is_fatal = key in ("command", "cwd") or (key == "args" and is_root)
    message = f"{_subject(server)} has {shorten(found[0], 80)} in `{key}`, which Codex does not expand"
    if is_fatal:
        message += ", so the server silently goes missing"
    fixes = {"env": f"list {found[1]} in `env_vars` to pass it on", "http_headers": "use `env_http_headers`"}
    fix = _ROOT_FIX if is_root else fixes.get(key, "write the value itself")
    folder.report(
        components.UNEXPANDED_VARIABLE, message, server.place, severity="error" if is_fatal else None, fix=fix
    )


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


MCP_FORMAT = McpFormat(
    plugin_servers=Location((SERVERS_FILE,), "mcpServers", "replaces-if-usable"),
    decoding=Decoding(),
    checks_wrapper=False,
    check=_check_entry,
    finish=_finish,
    unsafe_characters=r"[^A-Za-z0-9_]",
)
