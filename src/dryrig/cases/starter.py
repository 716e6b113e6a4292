"""Generates starter cases: one for each hook, skill, command, agent and MCP server that a folder declares."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from dryrig.agents.generated_cases import body_checks, with_repository
from dryrig.agents.hooks.matching import sample_event
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Component, Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.checks.framework.base import map_leaves
from dryrig.core.errors import InvalidInput

_HEADER = """\
# Starter cases. They show that each part loads and runs, and pin the text of skills, commands and agents. Add what
# each hook is for: for a guard, an event that it must refuse, with `blocked`; for context, `request_contains`.
"""
_EXAMPLE = {
    "id": "example-guard-blocks",
    "hook": {
        "command": "if grep -q 'push -f'; then echo 'no force pushes' >&2; exit 2; fi",
        "event": {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push -f"}},
    },
    "checks": ["blocked", {"request_contains": "no force pushes"}],
}


def starter_cases(folder: Path, warn: Callable[[str], None], cli: str = DEFAULT_CLI) -> list[dict[str, Any]]:
    """Return the starter cases for a plugin or project, with paths that suit a file in its `tests/` folder."""
    plugin = load_plugin(folder, cli=cli)
    if plugin.rejected:
        raise InvalidInput("\n".join(["the plugin does not load, so there is nothing to test yet:", *plugin.faults]))
    for fault in plugin.faults:
        warn(fault)
    cases = {case["id"]: case for case in (*_hook_cases(plugin, cli, warn), *_agent_cases(plugin))}
    return list(cases.values()) or [_EXAMPLE]


def starter_text(cases: list[dict[str, Any]], header: str = _HEADER) -> str:
    """Return the cases as a YAML file."""
    yaml = YAML()
    yaml.width = 4096
    pieces = [header]
    for case in cases:
        text = io.StringIO()
        # The JSON round trip copies shared values, which YAML would otherwise write as aliases.
        yaml.dump(map_leaves(_as_block, json.loads(json.dumps([case]))), text)
        pieces.append(text.getvalue())
    return "\n".join(pieces)


def _as_block(value: Any) -> Any:
    """Mark a text of several lines to be written as a literal block, or with escapes if a block would change it."""
    if not isinstance(value, str) or value.isprintable():
        return value
    is_plain = (
        value.removesuffix("\n") == value.strip() != "" and value.replace("\n", "").replace("\t", "").isprintable()
    )
    return LiteralScalarString(value) if is_plain and "\n" in value else DoubleQuotedScalarString(value)


def _hook_cases(plugin: Plugin, cli: str, warn: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    dialect = profile_for(cli).load_hooks()
    events = []
    for hook in plugin.hooks:
        event = sample_event(dialect, hook) if hook.kind == "command" and not hook.owner else None
        if event is None:
            warn(f"{hook.place}: no starter case for this {hook.event} hook; write one by hand")
        elif event not in events:
            events.append(event)
            number = sum(other["hook_event_name"] == hook.event for other in events)
            yield {
                "id": f"hook-{hook.event}-{number}" if number > 1 else f"hook-{hook.event}",
                "tags": ["hook"],
                "hook": {"plugin": "..", "event": event},
                "checks": [{"understood": hook.event}],
            }


def _agent_cases(plugin: Plugin) -> Iterator[dict[str, Any]]:
    def case(kind: str, part: Any, checks: list[Any], prompt: str = "hello", **call: Any) -> dict[str, Any]:
        agent: dict[str, Any] = {"prompt": prompt, "plugin_dir" if part.scope == "plugin" else "plugin": ".."}
        if call:
            agent |= {"allowed_tools": [call["tool"]], "script": [call]}
        if isinstance(part, Component):
            agent, checks = with_repository(agent, part), [*checks, *body_checks(part)]
        # Without `strict`, a hook that asks for a further turn does not fail a case that is about something else.
        return {"id": f"{kind}-{part.name}", "tags": [kind], "agent": {**agent, "strict": False}, "checks": checks}

    for skill in plugin.skills:
        resolved = {"skill_resolved": skill.name}
        if skill.offered:
            checks = [{"skill_offered": skill.name}, resolved]
            yield case("skill", skill, checks, tool="Skill", input={"skill": skill.name})
        elif skill.user_invocable:
            yield case("skill", skill, [resolved], prompt=f"/{skill.name}")
    for command in plugin.commands:
        if command.user_invocable:
            yield case("command", command, [{"skill_resolved": command.name}], prompt=f"/{command.name}")
    for agent in plugin.agents:
        task = {"subagent_type": agent.name, "description": "start", "prompt": "Say hello."}
        yield case("agent", agent, [{"subagent": agent.name}], tool="Agent", input=task)
    for server in plugin.mcp_servers:
        yield case("mcp", server, [{"mcp_connected": server.name}])
