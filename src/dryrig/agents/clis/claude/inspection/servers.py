"""Whether an MCP server works, is broken, or needs something that an audit does not give it."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping

from dryrig.agents.clis.claude.inspection.stops import OPENING
from dryrig.agents.inspection import Problem, Visit
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress, Session
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_bytes
from dryrig.sandbox.trees import read_regular_file

CONNECT_SECONDS = 15
_SMALL_SERVER = 50_000

_DOWNLOADER = re.compile(r"(?<![\w.-])(npx|uvx|bunx|pnpx|pipx|dlx|docker|podman|jbang|dnx)(?![\w.-])")
_UNSET = re.compile(r"\$\{(?!CLAUDE_(?:PLUGIN_ROOT|PROJECT_DIR)\}|(?:HOME|PATH|USER|TMPDIR|PWD)\})([\w.]+)\}")
_NETWORK = re.compile(
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|getaddrinfo|name resolution|resolve host|dns error|fetch failed"
    r"|DNS|[Nn]etwork (connectivity|was) .{0,9}disabled|ENOTCACHED"
    r"|Connection refused|Name or service not known|Network is unreachable|Failed to (download|fetch `)"
)
_SECRET = re.compile(
    r"(?i:api[ _-]?key|credential|environment variable|env var|log ?in\b|sign ?in\b|authenticat|password|secret"
    r"|(access|auth|bot|api|missing|no) token|token (is )?(required|missing|not))"
    r"|\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b.{0,20}(not set|required|missing|unset|unbound|must be)"
    r"|KeyError: '[A-Z][A-Z0-9_]+'|(?i:missing|set) [A-Z][A-Z0-9]*_[A-Z0-9_]+"
)
MISSING_PACKAGE = re.compile(r"No module named '?([\w-]+)|Cannot find (?:package|module) ['\"]([^./'\"][^'\"]*)['\"]")
_PROGRAM = re.compile(r"([\w.+-]+)['’]?: (?:command )?not found|env: ['‘]?([\w.+-]+)['’]?: No such file")  # noqa: RUF001
_TELLING = re.compile(r"Error\b|error:|No such file|not found|denied|can't open|Failed to")
_DEPENDENCY_FILES = ("package.json", "pyproject.toml", "requirements.txt", "README.md")


def visit_server(plugin: Plugin, server: McpServer, trace: Trace, env: Mapping[str, str]) -> Visit:
    session = trace.of_type(Session)[-1]
    status, said = session.mcp_servers.get(server.registered_name), session.mcp_errors.get(server.registered_name, "")
    subject = f"the MCP server {server.name!r}"

    def visit(detail: str, *problems: Problem, worked: bool = False) -> Visit:
        arguments, checks = {"prompt": OPENING, "env": dict(env)}, ({"mcp_connected": server.name},)
        return Visit("mcp", server.name, server.place, detail, worked, problems, arguments, checks, server.scope)

    if status == "connected" and "Failed to fetch tools" not in said:
        tools = [tool.removeprefix(server.tool_prefix) for tool in session.tools if tool.startswith(server.tool_prefix)]
        if not tools and _has_tools(plugin, server):
            message = f"{subject} connects, but none of its tools is offered"
            evidence, fix = "Claude Code lists no tool of it", "add `tools` to its capabilities"
            return visit(message, Problem("mcp-failed", "warning", message, evidence, fix=fix))
        return visit(
            f"connects, with {count(len(tools), 'tool')}: {shorten(', '.join(tools))}".rstrip(": "), worked=True
        )
    if need := need_of(plugin, server, said, trace):
        return visit(f"it needs {need}")
    if status in ("disabled", "needs-auth", "pending"):
        return visit(f"Claude Code lists it as {status}")
    evidence = shorten(said, 500)
    if status is None:
        message = f"{subject} is not registered"
        return visit(message, Problem("mcp-failed", "error", message, "; ".join(session.plugin_errors)))
    if status == "connected":
        message = f"{subject} connects, but its tools do not load: {shorten(said.rpartition('fetch tools: ')[2])}"
        return visit(message, Problem("mcp-failed", "error", message, evidence))
    if "CONNECT_TIMEOUT" in said:
        message = f"{subject} does not answer within {CONNECT_SECONDS} s"
        fix = "write one JSON message a line, and flush it"
        return visit(message, Problem("mcp-failed", "warning", message, evidence, fix=fix))
    if package := _missing(MISSING_PACKAGE, said):
        message = f"{subject} imports {package}, which the {plugin.kind} neither ships nor declares"
        return visit(message, Problem("mcp-failed", "warning", message, evidence))
    cause, fix = _cause_and_fix(plugin, server, said)
    message = f"{subject} does not start: {cause}"
    return visit(message, Problem("mcp-failed", "error", message, evidence, fix=fix))


def need_of(plugin: Plugin, server: McpServer, said: str, trace: Trace) -> str | None:
    """What the server lacks here, and may well have on a user's machine."""
    config = server.config
    if config.get("type", "stdio") != "stdio":
        return "the network"
    command, words = config["command"], [config["command"], *config.get("args", [])]
    if _holds_arguments(command) or _invented_root(plugin, words):
        return None
    if unset := _UNSET.findall(json.dumps(config)):
        if "CLAUDE_PLUGIN_DATA" not in unset:
            return f"a value for {shorten(', '.join(dict.fromkeys(unset)), 100)}"
        if re.search("No such file|ENOENT|Cannot find|No module", said):
            return "files that are installed into its data folder"
    if found := _DOWNLOADER.search(" ".join(words)):
        return f"a download, through {found[1]}"
    local = [one for one in plugin.mcp_servers if one.config.get("type", "stdio") == "stdio"]
    if _NETWORK.search(said) or (trace.of_type(Egress) and local == plugin.mcp_servers == [server]):
        return "the network"
    if "/" not in command and "ENOENT" in said and "Executable not found" in said:
        return f"the program {shorten(command, 60)}"
    if (program := _missing(_PROGRAM, said)) and f"/{program}" not in said:
        return f"the program {program}"
    if (package := _missing(MISSING_PACKAGE, said)) and _is_declared(plugin, words, package):
        return f"the package {package}, which is not installed"
    outside = [
        word for word in words if os.path.isabs(word) and not word.startswith((str(plugin.root), "/usr", "/bin"))
    ]
    if trace.confined and plugin.kind == "project" and any(map(os.path.exists, outside)):
        return "files outside the project, which the sandbox hides"
    return "a secret or a setting" if _SECRET.search(telling_line(said)) else None


def _has_tools(plugin: Plugin, server: McpServer) -> bool:
    """Whether the server's own small script describes a tool. One may well offer only resources or prompts."""
    for word in (server.config.get("command", ""), *server.config.get("args", [])):
        path = os.path.realpath(plugin.root / re.sub(r"^\$\{CLAUDE_\w+\}/", "", word))
        is_own = path.startswith(os.path.realpath(plugin.root) + os.sep)
        if is_own and "inputSchema" in (read_regular_file(path, _SMALL_SERVER) or ""):
            return True
    return False


def _holds_arguments(command: str) -> bool:
    return " " in command.strip() and not os.path.exists(command) and "${" not in command.partition(" ")[0]


def _invented_root(plugin: Plugin, words: list[str]) -> str | None:
    """A variable that leads to one of the plugin's own files, and that nothing sets."""
    for found in filter(None, (re.fullmatch(r"(\$\{(?!CLAUDE_PLUGIN_DATA)\w+\})/(.+)", word) for word in words)):
        if plugin.kind == "plugin" and os.path.isfile(plugin.root / found[2]):
            return found[1]
    return None


def _cause_and_fix(plugin: Plugin, server: McpServer, said: str) -> tuple[str, str]:
    words = [server.config["command"], *server.config.get("args", [])]
    if variable := _invented_root(plugin, words):
        return f"nothing sets {variable}", "write ${CLAUDE_PLUGIN_ROOT}"
    if _holds_arguments(words[0]):
        return "no shell splits `command`, so it must be the program alone", "put its arguments in `args`"
    for word in words:
        if re.match(r"~/|\$[A-Za-z_]", word) and word.partition("/")[0] in said:
            return f"no shell expands {shorten(word, 80)}", "write a variable as ${NAME}"
    return shorten(telling_line(said)) or "it gave no reason", ""


def telling_line(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip() and not line.startswith(("  ", "Traceback"))]
    own = [line for line in lines if not line.startswith("Connection failed")]
    return next((line for line in reversed(own) if _TELLING.search(line)), " ".join(own[-3:] or lines[-1:]))


def _missing(pattern: re.Pattern[str], said: str) -> str | None:
    found = pattern.search(said)
    return shorten(found[1] or found[2], 60) if found else None


def _is_declared(plugin: Plugin, words: list[str], package: str) -> bool:
    """Whether the user is told, or a package manager is, to install something."""
    if "-m" in words[:3]:
        return True
    name = package.partition("/")[0].lower().encode()
    for folder in (plugin.root, *(path for path in plugin.root.iterdir() if path.is_dir())):
        for path in (folder / file for file in _DEPENDENCY_FILES):
            with contextlib.suppress(InvalidInput):
                # A Python package is often installed under another name than it is imported by.
                if name in read_bytes(path).lower() or path.suffix in (".toml", ".txt"):
                    return True
    return False
