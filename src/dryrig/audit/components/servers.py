"""Decides whether an MCP server works, is broken, or needs something that an audit does not give it."""

from __future__ import annotations

import contextlib
import json
import os
import re

from dryrig.agents.inspection import Observation, ServerStatus
from dryrig.agents.loader.common_format import PLUGIN_ROOT, VARIABLE_PREFIX
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten
from dryrig.files.documents import read_bytes
from dryrig.rules import startup
from dryrig.sandbox.trees import read_regular_file

_SMALL_SCRIPT = 50_000
_DOWNLOADER = re.compile(r"(?<![\w.-])(npx|uvx|bunx|pnpx|pipx|dlx|docker|podman|jbang|dnx)(?![\w.-])")
_VARIABLE = re.compile(r"\$\{([\w.]+)\}")
_SET_VARIABLES = (
    f"{VARIABLE_PREFIX}PLUGIN_ROOT",
    f"{VARIABLE_PREFIX}PROJECT_DIR",
    "HOME",
    "PATH",
    "USER",
    "TMPDIR",
    "PWD",
)
_DATA_VARIABLE = f"{VARIABLE_PREFIX}PLUGIN_DATA"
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
_MISSING_PACKAGE = re.compile(r"No module named '?([\w-]+)|Cannot find (?:package|module) ['\"]([^./'\"][^'\"]*)['\"]")
_MISSING_PROGRAM = re.compile(r"([\w.+-]+)['’]?: (?:command )?not found|env: ['‘]?([\w.+-]+)['’]?: No such file")  # noqa: RUF001
_ERROR_LINE = re.compile(r"Error\b|error:|No such file|not found|denied|can't open|Failed to")
_DEPENDENCY_FILES = ("package.json", "pyproject.toml", "requirements.txt", "README.md")


def observe_server(
    plugin: Plugin, server: McpServer, status: ServerStatus, *, sandboxed: bool, expands_variables: bool
) -> Observation:
    """Return the verdict on a server, from what the CLI reports about it."""

    def failure(problem: str, severity: Severity, fix: str = "") -> Observation:
        message = f"the MCP server {server.name!r} {problem}"
        return Observation.of(startup.MCP_FAILED.report(message, severity=severity, fix=fix, evidence=status.evidence))

    if status.tools == [] and status.must_list_tools and _describes_a_tool(plugin, server):
        return failure("connects, but none of its tools is offered", "warning", "add `tools` to its capabilities")
    if status.tools is not None:
        names = f": {shorten(', '.join(status.tools))}" if status.tools else ""
        return Observation(f"connects, with {count(len(status.tools), 'tool')}{names}", worked=True)
    if not status.misconfigured and (need := status.need or _need(plugin, server, status, sandboxed)):
        return Observation(f"it needs {need}")
    if status.failure:
        return status.failure
    if package := _missing(_MISSING_PACKAGE, status.output):
        return failure(f"imports {package}, which the {plugin.kind} neither ships nor declares", "warning")
    cause, fix = _command_mistake(plugin, server, status.output) if expands_variables else ("", "")
    return failure(
        f"does not start: {cause or shorten(_error_line(status.output)) or 'it gave no reason'}", "error", fix
    )


def _words(server: McpServer) -> list[str]:
    return [server.config.get("command", ""), *server.config.get("args", [])]


def _need(plugin: Plugin, server: McpServer, status: ServerStatus, sandboxed: bool) -> str | None:
    """Return what a local server lacks here, and may well have on a user's machine."""
    words, output = _words(server), status.output
    if _has_arguments(words[0]) or _invented_root(plugin, words):
        return None
    if unset := [name for name in _VARIABLE.findall(json.dumps(server.config)) if name not in _SET_VARIABLES]:
        if _DATA_VARIABLE not in unset:
            return f"a value for {shorten(', '.join(dict.fromkeys(unset)), 100)}"
        if re.search("No such file|ENOENT|Cannot find|No module", output):
            return "files that are installed into its data folder"
    if found := _DOWNLOADER.search(" ".join(words)):
        return f"a download, through {found[1]}"
    if status.used_network or _NETWORK.search(output):
        return "the network"
    if "/" not in words[0] and "ENOENT" in output and "Executable not found" in output:
        return f"the program {shorten(words[0], 60)}"
    if (program := _missing(_MISSING_PROGRAM, output)) and f"/{program}" not in output:
        return f"the program {program}"
    if (package := _missing(_MISSING_PACKAGE, output)) and _is_declared(plugin, words, package):
        return f"the package {package}, which is not installed"
    visible = (str(plugin.root), "/usr", "/bin")
    outside = [word for word in words if os.path.isabs(word) and not word.startswith(visible)]
    if sandboxed and plugin.kind == "project" and any(map(os.path.exists, outside)):
        return "files outside the project, which the sandbox hides"
    return "a secret or a setting" if _SECRET.search(_error_line(output)) else None


def _describes_a_tool(plugin: Plugin, server: McpServer) -> bool:
    """Return whether the server's own script describes a tool. A server may offer only resources or prompts."""
    for word in _words(server):
        path = os.path.realpath(plugin.root / re.sub(rf"^\$\{{{VARIABLE_PREFIX}\w+\}}/", "", word))
        is_own = path.startswith(os.path.realpath(plugin.root) + os.sep)
        if is_own and "inputSchema" in (read_regular_file(path, _SMALL_SCRIPT) or ""):
            return True
    return False


def _has_arguments(command: str) -> bool:
    return " " in command.strip() and not os.path.exists(command) and "${" not in command.partition(" ")[0]


def _invented_root(plugin: Plugin, words: list[str]) -> str | None:
    """Return a variable that nothing sets, and that starts the path of one of the plugin's own files."""
    for word in words:
        found = re.fullmatch(rf"(\$\{{(?!{_DATA_VARIABLE})\w+\}})/(.+)", word)
        if found and plugin.kind == "plugin" and os.path.isfile(plugin.root / found[2]):
            return found[1]
    return None


def _command_mistake(plugin: Plugin, server: McpServer, output: str) -> tuple[str, str]:
    """Return the cause and the fix of a common mistake in the server's command, or two empty strings."""
    words = _words(server)
    if variable := _invented_root(plugin, words):
        return f"nothing sets {variable}", f"write {PLUGIN_ROOT}"
    if _has_arguments(words[0]):
        return "no shell splits `command`, so it must be the program alone", "put its arguments in `args`"
    for word in words:
        if re.match(r"~/|\$[A-Za-z_]", word) and word.partition("/")[0] in output:
            return f"no shell expands {shorten(word, 80)}", "write a variable as ${NAME}"
    return "", ""


def _error_line(output: str) -> str:
    """Return the part of a server's output that best explains its failure."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith(("  ", "Traceback"))]
    own = [line for line in lines if not line.startswith("Connection failed")]
    return next((line for line in reversed(own) if _ERROR_LINE.search(line)), " ".join(own[-3:] or lines[-1:]))


def _missing(pattern: re.Pattern[str], output: str) -> str | None:
    found = pattern.search(output)
    return shorten(found[1] or found[2], 60) if found else None


def _is_declared(plugin: Plugin, words: list[str], package: str) -> bool:
    """Return whether the user or a package manager is told to install a package."""
    if "-m" in words[:3]:
        return True
    name = package.partition("/")[0].lower().encode()
    for folder in (plugin.root, *(path for path in plugin.root.iterdir() if path.is_dir())):
        for path in (folder / file for file in _DEPENDENCY_FILES):
            with contextlib.suppress(InvalidInput):
                # A Python package is often installed under a name that differs from its import name.
                if name in read_bytes(path).lower() or path.suffix in (".toml", ".txt"):
                    return True
    return False
