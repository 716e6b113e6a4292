"""How skills, agents and MCP servers are invoked in Codex, and recognised in its trace. One run shows them all."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.agents.components import GREETING, Invocation, Observation, RunAgent, agent_call
from dryrig.agents.dependencies.api import offline_variables
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import Component, Kind, McpServer, Plugin, Scope
from dryrig.agents.server_failures import connected, crashed, failed, unmet_need
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import RunError
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.rules import components, portability

_MAX_AGENTS = 6
_MAX_TOOLS = 2000
_MENTIONABLE = re.compile(r"[A-Za-z0-9_:-]+")
# A Stop loop would make every other component look broken.
_NO_HOOKS = {"disableAllHooks": True}
# The token limit keeps many bodies in one request from causing a compaction.
_RUN: dict[str, Any] = {
    "settings": _NO_HOOKS | {"model_auto_compact_token_limit": 10**9},
    "timeout": 90.0,
}


def plan(plugin: Plugin, scope: Scope) -> list[Invocation]:
    """Return how to invoke each component of one scope."""
    return [_invocation(kind, component) for kind, component in plugin.components(scope)]


def _invocation(kind: Kind, component: Component) -> Invocation:
    name, checks = component.name, []
    arguments: dict[str, Any] = {"prompt": f"${name}"}
    if kind == "agent":
        arguments = {"prompt": GREETING, "script": [agent_call(component)]}
        checks.append({"subagent": name})
    else:
        if _MENTIONABLE.fullmatch(name):
            checks.append({"skill_resolved": name})
        if component.offered:
            checks.append({"skill_offered": name})
    return Invocation(kind, component, arguments | {"settings": dict(_NO_HOOKS), "strict": False}, checks)


def run_arguments(plugin: Plugin, invocations: Sequence[Invocation], with_servers: bool) -> dict[str, Any]:
    """Return a run whose prompt mentions every skill, and whose script starts the agents."""
    mentions = [f"${item.component.name}" for item in invocations if item.kind != "agent"]
    script = list(map(agent_call, _started(invocations)))
    # Codex describes a server's tools only once the model has searched for them.
    script += [
        {"tool": "tool_search", "input": {"query": server.name, "limit": _MAX_TOOLS}}
        for server in plugin.mcp_servers
        if "command" in server.config
    ]
    return {"prompt": " ".join([GREETING, *mentions]), "script": script, "env": offline_variables(plugin.root), **_RUN}


def _started(invocations: Sequence[Invocation]) -> list[Component]:
    return [item.component for item in invocations if item.kind == "agent"][:_MAX_AGENTS]


def observe(plugin: Plugin, trace: Trace, invocations: Sequence[Invocation]) -> list[Observation | None]:
    """Return what a run shows of each invocation."""
    started = _started(invocations)
    return [
        _observe_agent(item.component, trace, started) if item.kind == "agent" else _observe_skill(item, trace)
        for item in invocations
    ]


def _observe_skill(invocation: Invocation, trace: Trace) -> Observation:
    skill, request = invocation.component, trace.model_requests[0]
    subject = f"the {invocation.kind} {skill.name}"
    if skill.name not in trace.session.skills:
        errors = [error for error in trace.session.plugin_errors if f"/{skill.path.parent.name}/" in error]
        evidence = "; ".join(errors) or "it is not listed"
        return Observation.of(portability.SKILL_DROPPED.report(f"Codex does not load {subject}", evidence=evidence))
    if skill.offered and skill.name not in request.skills:
        message = f"{subject} loads, but Codex leaves it out of the list that the model gets"
        evidence = f"the list has {count(len(request.skills), 'skill')}"
        return Observation.of(components.NOT_OFFERED.report(message, evidence=evidence))
    if f"<name>{skill.name}</name>" in request.text:
        return Observation(f"${skill.name} puts its body into the request", worked=True)
    if skill.offered:
        return Observation("it is listed for the model, though a prompt cannot name it", worked=True)
    message = f"{subject} is not offered, and a prompt cannot name it"
    return Observation.of(components.BODY_LOST.report(message, evidence="no request contains it"))


def _observe_agent(agent: Component, trace: Trace, started: list[Component]) -> Observation:
    if agent not in started:
        return Observation(f"Codex starts at most {_MAX_AGENTS} agents in a session")
    requests = [request for request in trace.model_requests if request.kind == "subagent"]
    call = next((call for call in trace.tool_calls if call.input.get("subagent_type") == agent.name), None)
    if call and call.status == "ok" and any(agent.body in request.text for request in requests):
        return Observation("it starts, with its own instructions", worked=True)
    # Codex's warning about a malformed agent is among the notes.
    evidence = "; ".join([call.result, *trace.notes] if call else trace.notes)
    message = f"Codex does not start the agent {agent.name} with its instructions"
    return Observation.of(components.CALL_FAILED.report(message, evidence=shorten(evidence, 400)))


def context_sizes(plugin: Plugin, trace: Trace) -> dict[str, int]:
    """Return the characters that the plugin adds to the first request, and so to every request."""
    listing = trace.model_requests[0].skills
    names = [component.name for kind, component in plugin.components(plugin.kind) if kind != "agent"]
    return {
        "skills": sum(len(name + listing[name]) for name in names if name in listing),
        "instructions": sum(len(file.text) for file in plugin.instructions if plugin.kind == "project"),
    }


def server_arguments(plugin: Plugin) -> dict[str, Any]:
    return {"prompt": GREETING, "settings": dict(_NO_HOOKS)}


def observe_server(plugin: Plugin, server: McpServer, trace: Trace, run: RunAgent) -> Observation:
    """Return the verdict on a server, from what Codex reports about it."""
    session = trace.session
    name = f"plugin:{plugin.name}:{server.name}" if server.scope == "plugin" else server.name
    output = session.mcp_errors.get(name, "")
    if session.mcp_servers.get(name) == "connected" and not output:
        own = [tool for tool in (*session.tool_aliases, *session.tools) if tool.startswith(server.tool_prefix)]
        names = list(dict.fromkeys(tool.rpartition("__")[2] for tool in own))
        return connected(names)._replace(diagnostics=list(_unoffered_tools(server, trace)))
    evidence = f"in the real CLI it does not connect: {shorten(output.rpartition('failed: ')[2] or 'it is not listed')}"
    # Nothing that a server may lack excuses an error in its settings.
    if not any(found.severity == "error" and found.place == server.place for found in plugin.diagnostics):
        if "command" not in server.config:
            return Observation("it needs the network")
        if variables := server.config.get("env_vars"):
            return Observation(f"it needs a value for {shorten(', '.join(map(str, variables)), 100)}")
        output = _stderr_of(plugin, server, run) or output
        if need := unmet_need(plugin, server, output, trace):
            return Observation(f"it needs {need}")
    if "timed out" in output:
        return failed(server, f"does not start: {shorten(output)}", evidence, "warning")
    return crashed(plugin, server, output, evidence)


def _unoffered_tools(server: McpServer, trace: Trace) -> Iterator[Diagnostic]:
    """Yield a warning for the listed tools that a search for the server does not find, if it finds any."""
    offered = {tool for request in trace.model_requests if request.kind == "main" for tool in request.tools}
    # Codex adds a hash to a name that is too long or not unique.
    renamed = tuple(found[1] for tool in offered if (found := re.fullmatch(r"(mcp__.*)_[0-9a-f]{12}", tool)))
    aliases = trace.session.tool_aliases.items()
    own = {full: alias for alias, full in aliases if alias.startswith(server.tool_prefix)}
    own |= {tool: tool for tool in trace.session.tools if tool.startswith(server.tool_prefix)}
    missing = [
        tool.rpartition("__")[2]
        for tool, alias in own.items()
        if tool not in offered and not re.sub(r"\W", "_", alias).startswith(renamed)
    ]
    if 0 < len(missing) < len(own):
        yield components.TOOL_NOT_OFFERED.report(
            f"the MCP server {server.name!r} lists {listed(missing, 20)}, which Codex does not offer to the model",
            fix="make the tool's `inputSchema` valid JSON Schema",
            evidence=f"a search for its tools finds {len(own) - len(missing):,} of {len(own):,}",
        )


def _stderr_of(plugin: Plugin, server: McpServer, run: RunAgent) -> str:
    """Start a server again from the agent's shell, since Codex does not show a server's stderr."""
    config, steps = server.config, []
    if server.scope == "plugin" and "cwd" in config:
        steps.append('cd "$CODEX_HOME"/plugins/cache/*/*/*/')
    variables = [f"{name}={value}" for name, value in config.get("env", {}).items()]
    start = shlex.join(["timeout", "5", "env", *variables, config["command"], *config.get("args", [])])
    steps += [f"cd {shlex.quote(config.get('cwd', '.'))}", f"{start} </dev/null 2>&1 >/dev/null"]
    script = [{"tool": "Bash", "input": {"command": " && ".join(steps)}}]
    try:
        trace = run(GREETING, script=script, allowed_tools=["Bash"], env=offline_variables(plugin.root), **_RUN)
    except RunError:
        return ""
    return "".join(call.result.rpartition("Output:\n")[2] for call in trace.tool_calls).strip()
