"""What the start of a Claude Code session shows of a plugin as a whole, and of its MCP servers."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dryrig.agents.clis.claude.inspection.invocations import CONNECT_SECONDS, WAIT_FOR_SERVERS, case_arguments
from dryrig.agents.clis.claude.loader.mcp import is_local
from dryrig.agents.inspection import GREETING, Observation, RunAgent, ServerStatus
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import McpServer, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import Egress, Session
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import nearest
from dryrig.files.documents import read_text
from dryrig.rules import components, plugins, startup

_HARMLESS = re.compile(r"Missing environment variables|Plugin option .* isn't set|Duplicate hooks file|[Dd]ependenc")


def is_harmless(complaint: str) -> bool:
    """Return whether an error that Claude Code reports shows no fault of the plugin."""
    return bool(_HARMLESS.search(complaint))


def context_sizes(plugin: Plugin, trace: Trace) -> dict[str, int]:
    """Return the characters that the plugin adds to the first request, and so to every request."""
    session, listing = trace.of_type(Session)[-1], trace.model_requests[0].skills
    callables = {component.name for kind, component in plugin.components(plugin.kind) if kind != "agent"}
    agents = [agent for agent in plugin.agents if agent.scope == plugin.kind and agent.name in session.agents]
    prefixes = tuple(server.tool_prefix for server in plugin.mcp_servers)
    return {
        "skills and commands": sum(len(name) + len(text) for name, text in listing.items() if name in callables),
        "agents": sum(len(agent.name) + len(agent.description) for agent in agents),
        "MCP tool names": sum(len(tool) for tool in session.tools if tool.startswith(prefixes)),
        "instructions": sum(
            len(file.text) for file in plugin.instructions if plugin.kind == "project" and not file.paths
        ),
    }


def observe_session(plugin: Plugin, trace: Trace) -> list[Diagnostic]:
    """Return the problems that belong to no single skill, command, agent or server."""
    session = trace.of_type(Session)[-1]
    found = list(_full_listing(plugin, trace.model_requests[0].skills))
    for hook in plugin.hooks:
        if hook.matcher and re.fullmatch(r"[\w|, -]+", hook.matcher):
            names = re.findall(r"[\w-]+", hook.matcher)
            found += unknown_server_tools(plugin, session, f"the {hook.event} hook", names, hook.place)
    for complaint in session.plugin_errors:
        if not is_harmless(complaint):
            message = f"Claude Code reports an error in the plugin: {shorten(complaint, 400)}"
            found.append(plugins.LOAD_ERROR.report(message, evidence=complaint))
    for complaint in session.skipped_settings:
        stem, _, cause = complaint.partition(".json: ")
        # The loader has already reported each hook that is left out, with its line.
        if not (cause.startswith("hooks") and plugin.hooks_left_out):
            message = f"Claude Code skips a setting: {shorten(cause, 400)}"
            found.append(
                plugins.SETTING_SKIPPED.report(message, _place_quoted(f"{stem}.json", cause), evidence=complaint)
            )
    return found


def _full_listing(plugin: Plugin, listing: dict[str, str]) -> Iterator[Diagnostic]:
    """Yield a warning if the list of skills is over its size limit, so that descriptions are left out."""
    callables = (*plugin.skills, *plugin.commands)
    if bare := [
        component.name for component in callables if component.description and listing.get(component.name) == ""
    ]:
        yield components.DESCRIPTION_CUT.report(
            f"the list of skills is over its size limit, so the model is told only the names of {len(bare):,} of "
            f"{len(callables):,}",
            evidence=f"without a description: {listed(bare, 5)}",
            fix=f"write shorter descriptions, or split the {plugin.kind}",
        )


def _place_quoted(file: str, complaint: str) -> Place:
    """Return the line of the value that a complaint quotes."""
    if quoted := re.search(r'"[^"]+"', complaint):
        with contextlib.suppress(InvalidInput, ValueError):
            text = read_text(Path(file))
            return Place(file, text.count("\n", 0, text.index(quoted[0])) + 1)
    return Place(file)


def unknown_server_tools(
    plugin: Plugin, session: Session, subject: str, names: list[str], place: Place | None = None
) -> Iterator[Diagnostic]:
    """Yield a warning for each name that has the prefix of a connected server, but is none of its tools."""
    for server in plugin.mcp_servers:
        offered = _without_prefix(server, session.tools)
        for name in _without_prefix(server, tuple(names)):
            if offered and "*" not in name and name not in offered:
                message = f"{subject} names the tool {name!r}, which the server {server.name!r} does not have"
                message += did_you_mean(nearest(name, offered))
                yield components.UNKNOWN_TOOL.report(message, place, evidence=f"the server lists {listed(offered)}")


def _without_prefix(server: McpServer, tools: tuple[str, ...]) -> list[str]:
    return [tool.removeprefix(server.tool_prefix) for tool in tools if tool.startswith(server.tool_prefix)]


def server_status(plugin: Plugin, server: McpServer, trace: Trace, run: RunAgent) -> ServerStatus:
    """Return what Claude Code reports about a server."""
    session = trace.of_type(Session)[-1]
    state = session.mcp_servers.get(server.registered_name)
    output = session.mcp_errors.get(server.registered_name, "")
    status = ServerStatus(arguments={"prompt": GREETING, "env": dict(WAIT_FOR_SERVERS), **case_arguments(plugin)})
    if state == "connected" and "Failed to fetch tools" not in output:
        tools = _without_prefix(server, session.tools)
        return replace(status, tools=tools, must_list_tools=True, evidence="Claude Code lists none of its tools")
    return replace(
        status,
        output=output,
        evidence=shorten(output, 500),
        need="" if is_local(server) else "the network",
        used_network=bool(trace.of_type(Egress)) and plugin.mcp_servers == [server],
        failure=_known_failure(server, session, state, output),
    )


def _known_failure(server: McpServer, session: Session, state: str | None, output: str) -> Observation | None:
    subject, report, evidence = f"the MCP server {server.name!r}", startup.MCP_FAILED.report, shorten(output, 500)
    if state in ("disabled", "needs-auth", "pending"):
        return Observation(f"Claude Code lists it as {state}")
    if state is None:
        return Observation.of(report(f"{subject} is not registered", evidence="; ".join(session.plugin_errors)))
    if state == "connected":
        cause = shorten(output.rpartition("fetch tools: ")[2])
        return Observation.of(report(f"{subject} connects, but its tools do not load: {cause}", evidence=evidence))
    if "CONNECT_TIMEOUT" in output:
        message, fix = (
            f"{subject} does not answer within {CONNECT_SECONDS} s",
            "write one JSON message a line, and flush it",
        )
        return Observation.of(report(message, severity="warning", evidence=evidence, fix=fix))
    return None
