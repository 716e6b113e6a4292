"""Recognises, in a trace of Claude Code, whether each MCP server and its tools work."""

import os
import re
from collections.abc import Iterable, Iterator

from dryrig.agents.clis.claude.components.invocations import CONNECT_SECONDS
from dryrig.agents.clis.claude.components.server_tools import unoffered_tools, without_tap
from dryrig.agents.clis.claude.layout.mcp import is_local
from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.components import Observation, Review, RunAgent
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.agents.server_failures import (
    command_words,
    connected,
    crashed,
    failed,
    has_arguments,
    invented_root,
    machine_path,
    unmet_need,
)
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.events import Session
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import nearest
from dryrig.rules import components, startup
from dryrig.sandbox.trees import read_regular_file

_SMALL_SCRIPT = 50_000


def observe_server(plugin: Plugin, server: McpServer, trace: Trace, run: RunAgent) -> Observation:
    """Return the verdict on a server, from what Claude Code reports about it."""
    session = trace.of_type(Session)[-1]
    state, output = session.mcp_servers.get(server.registered_name), session.mcp_errors.get(server.registered_name, "")
    if state == "connected" and "Failed to fetch tools" not in output:
        tools, left_out = _without_prefix(server, session.tools), list(unoffered_tools(plugin, server, output, trace))
        if tools or left_out or not _describes_a_tool(plugin, server):
            return connected(tools)._replace(diagnostics=left_out)
        problem, fix = "connects, but none of its tools is offered", "add `tools` to its capabilities"
        return failed(server, problem, "Claude Code lists none of its tools", "warning", fix)
    output = without_tap(output)
    if need := unmet_need(plugin, server, output, trace) if is_local(server) else "the network":
        return Observation(f"it needs {need}")
    if state in ("disabled", "needs-auth", "pending"):
        return Observation(f"Claude Code lists it as {state}")
    if state is None:
        return failed(server, "is not registered", "; ".join(session.plugin_errors))
    evidence = shorten(output, 500)
    if state == "connected":
        cause = shorten(output.rpartition("fetch tools: ")[2])
        return failed(server, f"connects, but its tools do not load: {cause}", evidence)
    if "CONNECT_TIMEOUT" in output:
        fix = "write one JSON message a line, and flush it"
        return failed(server, f"does not answer within {CONNECT_SECONDS} s", evidence, "warning", fix)
    return crashed(plugin, server, output, evidence, *_command_mistake(plugin, server, output))


def _describes_a_tool(plugin: Plugin, server: McpServer) -> bool:
    """Return whether the server's own script describes a tool. A server may offer only resources or prompts."""
    for word in command_words(server):
        path = os.path.realpath(plugin.root / re.sub(r"^\$\{CLAUDE_\w+\}/", "", word))
        is_own = path.startswith(os.path.realpath(plugin.root) + os.sep)
        if is_own and "inputSchema" in (read_regular_file(path, _SMALL_SCRIPT) or ""):
            return True
    return False


def check_commands(review: Review) -> None:
    """Report the mistakes in a server's command that need no run to be seen."""
    for server in review.plugin.mcp_servers:
        if not is_local(server) or machine_path(review.plugin, server):
            continue
        words = command_words(server)
        script = script_position(words)
        # A program may expand a `~` in its other arguments itself.
        started = " ".join([words[0], words[script] if script and SCRIPT_ENDING.search(words[script]) else ""])
        cause, fix = _command_mistake(review.plugin, server, started)
        if cause and not (words[0].startswith("/") and has_arguments(words[0])):
            message = f"the MCP server {server.name!r} does not start: {cause}"
            review.report(startup.MCP_FAILED, message, server.place, severity="warning", fix=fix)


def _command_mistake(plugin: Plugin, server: McpServer, output: str) -> tuple[str, str]:
    """Return the cause and the fix of a common mistake in the server's command, or two empty strings."""
    words = command_words(server)
    if variable := invented_root(plugin, words):
        return (
            f"nothing sets {variable}",
            f"write {PLUGIN_ROOT}" if server.scope == "plugin" else "write a relative path",
        )
    if has_arguments(words[0]):
        return "no shell splits `command`, so it must be the program alone", "put its arguments in `args`"
    for word in words:
        if re.match(r"~/|\$[A-Za-z_]", word) and word.partition("/")[0] in output:
            return f"no shell expands {shorten(word, 80)}", "write a variable as ${NAME}"
    return "", ""


def unknown_server_tools(
    plugin: Plugin, session: Session, subject: str, names: list[str], place: Place | None = None
) -> Iterator[Diagnostic]:
    """Yield a warning for each name that has the prefix of a connected server, but is none of its tools."""
    for server in plugin.mcp_servers:
        offered = _without_prefix(server, session.tools)
        for name in _without_prefix(server, names):
            if offered and "*" not in name and name not in offered:
                message = f"{subject} names the tool {name!r}, which the server {server.name!r} does not have"
                message += did_you_mean(nearest(name, offered))
                yield components.UNKNOWN_TOOL.report(message, place, evidence=f"the server lists {listed(offered)}")


def _without_prefix(server: McpServer, tools: Iterable[str]) -> list[str]:
    return [tool.removeprefix(server.tool_prefix) for tool in tools if tool.startswith(server.tool_prefix)]
