"""MCP servers. Codex takes their settings literally: it fills in no variable."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.loader.files import read_object
from dryrig.agents.loader.folder import Folder, check_fields
from dryrig.agents.plugin import McpServer, Scope, Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath

_LOCAL: dict[str, Any] = {"command": str, "args": list[str], "env": dict[str, str], "env_vars": list, "cwd": str}
_REMOTE = {"url": str, "http_headers": dict[str, str], "env_http_headers": dict[str, str], "bearer_token_env_var": str}
_COMMON = {"enabled": bool, "required": bool, "startup_timeout_sec": float, "tool_timeout_sec": float}
_VARIABLE = re.compile(r"\$\{([\w.]+)(:?-[^}]*)?\}")
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|py|[cm]?[jt]s|rb|pl|php|jar)")
_OWN_SERVERS = 'write a relative path and "cwd": ".", under `mcpServers` in a .codex-plugin/plugin.json'


def check_server(config: Any) -> None:
    check_fields(config, {})
    given = {key: value for key, value in config.items() if value is not None}
    own, other = (_REMOTE, _LOCAL) if "url" in given and "command" not in given else (_LOCAL, _REMOTE)
    check_fields(given, own | _COMMON, required=[next(iter(own))])
    for key in given.keys() & other.keys():
        raise InvalidInput(f"`{key}` does not go with `{next(iter(own))}`; remove one", path=(key,))


def read_servers_file(folder: Folder, path: Path, *, fills_root: bool = False) -> list[McpServer]:
    try:
        document = read_object(folder, path)
    except InvalidInput as error:
        folder.warn("mcp-file-void", "error", f"no MCP server in this file loads: {error.cause}", error.place or path)
        return []
    return read_servers(folder, document, (), document.data, "plugin", fills_root=fills_root)


def read_servers(
    folder: Folder, document: Document, at: KeyPath, table: dict[str, Any], scope: Scope, *, fills_root: bool = False
) -> list[McpServer]:
    """With `fills_root`, as for an Agent Plugins manifest, a server starts in the plugin and gets ${PLUGIN_ROOT}."""
    if scope == "plugin" and isinstance(table.get("mcpServers"), dict):
        at, table = (*at, "mcpServers"), table["mcpServers"]
    servers = []
    for name, config in table.items():
        place, subject = document.place((*at, name)), f"the MCP server {shorten(name, 80)!r}"
        try:
            check_server(config)
        except InvalidInput as error:
            folder.warn("mcp-server-dropped", "error", f"{subject} does not load: {error.cause}", place)
            continue
        if config.get("enabled") is False:
            folder.warn("mcp-server-dropped", "note", f"{subject} is switched off by `enabled`", place)
            continue
        config = {key: value for key, value in config.items() if value is not None}
        if fills_root and "command" in config:
            words = [word.replace("${PLUGIN_ROOT}", str(folder.root)) for word in config.get("args", [])]
            config = {"cwd": ".", **config, "args": words}
        for code, severity, problem in () if fills_root else _faults(folder, config, scope):
            folder.warn(code, severity, f"{subject} {problem}", place)
        prefix = f"mcp__{re.sub('[^A-Za-z0-9_]', '_', name)}__"
        servers.append(
            McpServer(name=name, config=config, registered_name=name, tool_prefix=prefix, scope=scope, place=place)
        )
    return servers


def _faults(folder: Folder, config: dict[str, Any], scope: Scope) -> Iterator[tuple[str, Severity, str]]:
    yield from list(_unexpanded(config))[:1]
    if config.get("headers"):
        yield "ignored-key", "warning", "gets no `headers` from Codex; use `http_headers` or `bearer_token_env_var`"
    if config.get("type") in ("sse", "ws"):
        yield "ignored-value", "warning", f"is of type {config['type']}, but Codex speaks only streamable HTTP to a URL"
    words = [config["command"], *config.get("args", [])] if "command" in config else []
    scripts = [word for word in words[:3] if _SCRIPT.fullmatch(word) or (word is words[0] and word.startswith("./"))]
    for script in (script for script in scripts[:1] if not os.path.isabs(script) and "$" not in config.get("cwd", "")):
        path = folder.root / config.get("cwd", ".").replace("\0", "") / script
        if scope == "plugin" and "cwd" not in config:
            if os.path.isfile(path):
                problem = f"looks for {shorten(script, 80)} in the user's project, not in the plugin"
                yield "relative-path", "error", f'{problem}; add "cwd": "."'
        elif folder.holds(path) and not os.path.exists(path):
            yield "missing-script", "error", f"runs {shorten(folder.relative(path))}, which does not exist"


def _unexpanded(config: dict[str, Any]) -> Iterator[tuple[str, Severity, str]]:
    """The variables that stay as they are written, the most harmful first."""
    is_shell = os.path.basename(config.get("command", "")) in ("sh", "bash", "zsh") and "-c" in config.get("args", [])
    for key in ("command", "args", "cwd", "url", "env", "http_headers"):
        value = config.get(key, "")
        texts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        for found in (found for text in texts for found in _VARIABLE.finditer(text)):
            is_root = found[1].endswith("PLUGIN_ROOT")
            if is_shell and key == "args" and (found[2] or not is_root):
                continue
            fixes = {"env": f"list {found[1]} in `env_vars` to pass it on", "http_headers": "use `env_http_headers`"}
            fix = _OWN_SERVERS if is_root else fixes.get(key, "write the value itself")
            is_fatal = key in ("command", "cwd") or (key == "args" and is_root)
            problem = f"has {shorten(found[0], 80)} in `{key}`, which Codex does not expand"
            ending = ", so the server silently goes missing" * is_fatal
            yield "unexpanded-variable", "error" if is_fatal else "warning", f"{problem}{ending}; {fix}"
