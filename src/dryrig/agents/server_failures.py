"""Decides whether an MCP server works, is broken, or needs something that an audit does not give it."""

import contextlib
import json
import os
import re

from dryrig.agents.components import Observation
from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.hooks.launchers import FETCHED_PROGRAMS, lacks_toolchain, missing_dependency, newer_runtime
from dryrig.agents.loader.common_format import VARIABLE_PREFIX
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_bytes
from dryrig.rules import startup

_DOWNLOADER = lazy_pattern(r"(?<![\w.-])(npx|uvx|bunx|pnpx|pipx|dlx|docker|podman|jbang|dnx)(?![\w.-])")
_SET_VARIABLES = rf"(?:{VARIABLE_PREFIX}(?:PLUGIN_ROOT|PROJECT_DIR)|HOME|PATH|USER|TMPDIR|PWD)\}}"
_UNSET_VARIABLE = lazy_pattern(rf"\$\{{(?!{_SET_VARIABLES})([\w.]+)\}}")
_DATA_VARIABLE = f"{VARIABLE_PREFIX}PLUGIN_DATA"
_NETWORK = lazy_pattern(
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|getaddrinfo|name resolution|resolve host|dns error|fetch failed"
    r"|DNS|[Nn]etwork (connectivity|was) .{0,9}disabled|ENOTCACHED"
    r"|Connection refused|Name or service not known|Network is unreachable|Failed to (download|fetch `)"
)
_SECRET = lazy_pattern(
    r"(?i:api[ _-]?key|credential|environment variable|env var|log ?in\b|sign ?in\b|authenticat|password|secret"
    r"|(access|auth|bot|api|missing|no) token|token (is )?(required|missing|not))"
    r"|\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b.{0,20}(not set|required|missing|unset|unbound|must be)"
    r"|KeyError: '[A-Z][A-Z0-9_]+'|(?i:missing|set) [A-Z][A-Z0-9]*_[A-Z0-9_]+"
)
_MISSING_PACKAGE = lazy_pattern(
    r"No module named '?([\w-]+)|Cannot find (?:package|module) ['\"](?:[^'\"]*/node_modules/)?([^./'\"][^'\"]*)['\"]"
)
_MISSING_PROGRAM = lazy_pattern(r"([\w.+-]+)['’]?: (?:command )?not found|env: ['‘]?([\w.+-]+)['’]?: No such file")  # noqa: RUF001
_ERROR_LINE = lazy_pattern(r"Error\b|error:|No such file|not found|denied|can't open|Failed to")
_MACHINE_PATH = lazy_pattern(
    r"(?:--[\w-]+=)?([A-Za-z]:[\\/].*|[\w.\\-]{1,200}\\[\w-]+\.(?:exe|cmd|bat|py|js)$"
    r"|/(?:Users|home|mnt/[a-z]/Users)/(?!linuxbrew/)[^/$]+/.*)"
)
_DEPENDENCY_FILES = ("package.json", "pyproject.toml", "requirements.txt", "README.md")


def connected(tools: list[str]) -> Observation:
    names = f": {shorten(', '.join(tools))}" if tools else ""
    return Observation(f"connects, with {count(len(tools), 'tool')}{names}", worked=True)


def failed(
    server: McpServer, problem: str, evidence: str, severity: Severity = "error", fix: str = "", shared: str = ""
) -> Observation:
    message = f"the MCP server {server.name!r} {problem}"
    return Observation.of(
        startup.MCP_FAILED.report(message, severity=severity, fix=fix, evidence=evidence, shared=shared)
    )


def crashed(
    plugin: Plugin, server: McpServer, output: str, evidence: str, cause: str = "", fix: str = ""
) -> Observation:
    """Return the observation of a server that exits at once. Its output explains that, unless the cause is known."""
    if package := _missing(_MISSING_PACKAGE, output):
        problem = f"imports {package}, which the {plugin.kind} neither ships nor declares"
        return failed(server, problem, evidence, "warning", shared=package)
    cause = cause or shorten(_error_line(output)) or "it gave no reason"
    return failed(server, f"does not start: {cause}", evidence, fix=fix)


def command_words(server: McpServer) -> list[str]:
    return [server.config.get("command", ""), *server.config.get("args", [])]


def unmet_need(plugin: Plugin, server: McpServer, output: str, trace: Trace) -> str | None:
    """Return what a local server lacks here and may well have on a user's machine, with any command to fetch it."""
    if path := machine_path(plugin, server):
        return f"{shorten(path, 100)}, which is on another machine or outside the sandbox"
    if any(found.place == server.place and found.code == startup.RELATIVE_PATH.code for found in plugin.diagnostics):
        return None
    dependencies, kind = Dependencies([plugin.root]), missing_dependency(output)
    launcher = _DOWNLOADER.search(" ".join(command_words(server)))
    is_fetched = launcher is not None and launcher[1] in ("npx", *FETCHED_PROGRAMS)
    need = _unmet_need(plugin, server, output, trace, downloads=not (is_fetched and dependencies.is_cached))
    if kind == "download":
        need = need or "a package that is not in the cache"
    return (
        f"{need}; {dependencies.advice()}" if need and (kind or (is_fetched and not dependencies.is_cached)) else need
    )


def _unmet_need(plugin: Plugin, server: McpServer, output: str, trace: Trace, *, downloads: bool) -> str | None:
    words = command_words(server)
    if has_arguments(words[0]) or invented_root(plugin, words):
        return None
    if unset := _UNSET_VARIABLE.findall(json.dumps(server.config)):
        if _DATA_VARIABLE not in unset:
            return f"a value for {shorten(', '.join(dict.fromkeys(unset)), 100)}"
        if re.search("No such file|ENOENT|Cannot find|No module", output):
            return "files that are installed into its data folder"
    if downloads and (found := _DOWNLOADER.search(" ".join(words))):
        return f"a download, through {found[1]}"
    if _NETWORK.search(output) or (trace.of_type(Egress) and plugin.mcp_servers == [server]):
        return "the network"
    if runtime := newer_runtime(output):
        return runtime
    if lacks_toolchain(output):
        return "a version of its interpreter that is not installed here"
    if "/" not in words[0] and "ENOENT" in output and "Executable not found" in output:
        return f"the program {shorten(words[0], 60)}"
    if (program := _missing(_MISSING_PROGRAM, output)) and f"/{program}" not in output:
        return f"the program {program}"
    package = _missing(_MISSING_PACKAGE, output)
    if package and _is_declared(plugin, words, package, is_python="No module named" in output):
        return f"the package {package}, which is not installed"
    visible = (str(plugin.root), "/usr", "/bin")
    outside = [word for word in words if os.path.isabs(word) and not word.startswith(visible)]
    if trace.confined and plugin.kind == "project" and any(map(os.path.exists, outside)):
        return "files outside the project, which the sandbox hides"
    return "a secret or a setting" if _SECRET.search(_error_line(output)) else None


def machine_path(plugin: Plugin, server: McpServer) -> str | None:
    """Return a path in a server's command that is for Windows or in someone's home, and not in a container."""
    words = command_words(server)
    is_elsewhere = os.path.basename(words[0]) in ("docker", "podman", "ssh", "wsl")
    paths = words[:1] if is_elsewhere else [*words, *map(str, server.config.get("env", {}).values())]
    # The plugin's root has been filled in.
    is_filled_in = f"{plugin.root}/" if server.scope == "plugin" else "\0"
    found = map(_MACHINE_PATH.match, (path for path in paths if is_filled_in not in f"{path}/"))
    return next((match[1] for match in found if match), None)


def has_arguments(command: str) -> bool:
    return " " in command.strip() and not os.path.exists(command) and "${" not in command.partition(" ")[0]


def invented_root(plugin: Plugin, words: list[str]) -> str | None:
    """Return a variable that nothing sets, and that starts the path of one of the plugin's own files."""
    for word in words:
        found = re.fullmatch(rf"(\$\{{(?!{_DATA_VARIABLE}|{_SET_VARIABLES})\w+\}})/(.+)", word)
        # A project's users may be told to set a variable, but not one of an editor's.
        is_invented = found and (plugin.kind == "plugin" or found[1].startswith("${workspace"))
        if found and is_invented and os.path.isfile(plugin.root / found[2]):
            return found[1]
    return None


def _error_line(output: str) -> str:
    """Return the part of a server's output that best explains its failure."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith(("  ", "Traceback"))]
    own = [line for line in lines if not line.startswith("Connection failed")]
    return next((line for line in reversed(own) if _ERROR_LINE.search(line)), " ".join(own[-3:] or lines[-1:]))


def _missing(pattern: re.Pattern[str], output: str) -> str | None:
    found = pattern.search(output)
    return shorten(found[1] or found[2], 60) if found else None


def _is_declared(plugin: Plugin, words: list[str], package: str, *, is_python: bool) -> bool:
    """Return whether the user or a package manager is told to install a package."""
    if "-m" in words[:3]:
        return True
    name = "/".join(package.split("/")[: 1 + package.startswith("@")]).lower().encode()
    for folder in (plugin.root, *(path for path in plugin.root.iterdir() if path.is_dir())):
        for path in (folder / file for file in _DEPENDENCY_FILES):
            with contextlib.suppress(InvalidInput):
                # A Python package is often installed under a name that differs from its import name.
                if name in read_bytes(path).lower() or (is_python and path.suffix in (".toml", ".txt")):
                    return True
    return False
