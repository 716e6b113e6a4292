"""How each skill, command and agent is invoked in Claude Code."""

import re
from collections.abc import Sequence
from typing import Any

from dryrig.agents.clis.claude.components import inline_commands, server_tools
from dryrig.agents.clis.claude.components.arguments import INLINE_COMMAND, marked_arguments
from dryrig.agents.clis.claude.layout.mcp import is_local
from dryrig.agents.components import GREETING, Invocation, agent_call
from dryrig.agents.dependencies.api import offline_variables
from dryrig.agents.loader.front_matter import is_true
from dryrig.agents.plugin import Component, Kind, Plugin, Scope

BASE_SECONDS = 30.0
CONNECT_SECONDS = 15
CLEAR = "/clear"
WAIT_FOR_SERVERS = {
    "MCP_TIMEOUT": str(CONNECT_SECONDS * 1000),
    # Without these, the first turn starts while servers are still connecting.
    "MCP_CONNECTION_NONBLOCKING": "0",
    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(CONNECT_SECONDS * 1000 + 2000),
}
# The tools that the model calls, a slash command, or nothing, in the order that a run uses them.
_ROUTES = ("Agent", "Skill", "slash", "")


def plan(plugin: Plugin, scope: Scope) -> list[Invocation]:
    """Return how to invoke each component of one scope, with the agents first."""
    components = sorted(plugin.components(scope), key=lambda item: item[0] != "agent")
    return [_invocation(plugin, kind, component) for kind, component in components]


def server_arguments(plugin: Plugin) -> dict[str, Any]:
    return {"prompt": GREETING, "env": dict(WAIT_FOR_SERVERS), "settings": _settings(plugin), "strict": False}


def run_arguments(plugin: Plugin, invocations: Sequence[Invocation], with_servers: bool) -> dict[str, Any]:
    """Return a run in which one turn starts every agent and one calls every skill.

    Each slash command follows in a cleared session.
    """
    script = []
    for route in ("Agent", "Skill"):
        if calls := [_tool_call(route, item.component, marked=True) for item in invocations if item.route == route]:
            # A small reported size keeps many bodies in one request from causing a compaction.
            script.append({"tools": calls, "input_tokens": 1})
    typed = [prompt for item in invocations if item.route == "slash" for prompt in slash_commands(item.component)]
    is_tapped = with_servers and any(map(is_local, plugin.mcp_servers))
    return {
        "prompt": [GREETING, *(prompt for command in typed for prompt in (CLEAR, command))],
        "script": script,
        "allowed_tools": ["Agent", "Skill"],
        "settings": _settings(plugin),
        "env": {
            "DISABLE_AUTO_COMPACT": "1",
            **offline_variables(plugin.root),
            **(WAIT_FOR_SERVERS if with_servers else {"MCP_TIMEOUT": "1"}),
            **(server_tools.TAP_ENV if is_tapped else {}),
        },
        "home": server_tools.TAP_HOME if is_tapped else None,
        "timeout": BASE_SECONDS + len(invocations) + (2 * CONNECT_SECONDS if plugin.mcp_servers else 0),
    }


def slash_commands(component: Component) -> list[str]:
    """Return how a component is typed. An inline command may fail on marked arguments, so it is also tried without."""
    marked = " ".join([f"/{component.name}", *marked_arguments(component)])
    return [marked, f"/{component.name}"] if inline_commands.takes_arguments(component) else [marked]


def _settings(plugin: Plugin) -> dict[str, Any]:
    # A guard on Skill or a Stop loop would make every other component look broken.
    settings: dict[str, Any] = {"disableAllHooks": True}
    if plugin.manifest.get("defaultEnabled") is False:
        settings["enabledPlugins"] = {f"{plugin.name}@inline": True}
    return settings


def _invocation(plugin: Plugin, kind: Kind, component: Component) -> Invocation:
    route = _route(kind, component)
    arguments: dict[str, Any] = {"prompt": f"/{component.name}"}
    if route != "slash":
        arguments = {"prompt": GREETING, "allowed_tools": [route], "script": [_tool_call(route, component)]}
    checks = [{"subagent" if kind == "agent" else "skill_resolved": component.name}]
    if kind == "skill" and not is_true(component.front_matter.get("disable-model-invocation")):
        checks.append({"skill_offered": component.name})
    arguments |= {"settings": _settings(plugin), "strict": False}
    return Invocation(kind, component, arguments, checks, route, _ROUTES.index(route))


def _route(kind: Kind, component: Component) -> str:
    fields = component.front_matter
    if kind == "agent":
        return "Agent"
    if component.scope == "project" and kind == "skill" and fields.get("paths"):
        return ""
    # What a skill allows or forbids lasts for its turn, so a skill that depends on this gets its own turn.
    needs_own_turn = INLINE_COMMAND.search(component.body) or {"disallowed-tools", "disallowedTools"} & fields.keys()
    can_be_typed = component.user_invocable and not re.search(r"\s", component.name)
    if can_be_typed and (kind == "command" or needs_own_turn or not component.offered):
        return "slash"
    return "Skill" if component.offered else ""


def _tool_call(route: str, component: Component, *, marked: bool = False) -> dict[str, Any]:
    if route == "Agent":
        return agent_call(component)
    arguments = {"args": " ".join(marked_arguments(component))} if marked else {}
    return {"tool": "Skill", "input": {"skill": component.name, **arguments}}
