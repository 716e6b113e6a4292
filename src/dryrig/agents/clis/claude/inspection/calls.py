"""Agents, tools and placeholders that the text of a skill or command relies on, and that Claude Code does not know."""

from __future__ import annotations

import re
from itertools import islice

from dryrig.agents.clis.claude.inspection.references import FENCED, blanked
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Component, Plugin
from dryrig.core.errors import nearest

BUILT_IN_AGENTS = ("claude", "Explore", "general-purpose", "Plan", "statusline-setup", "claude-code-guide")

_MOST_CALLS = 200
_AGENT = re.compile(r"""\bsubagent_type["'`]?\s?[:=]\s?["'`]?([\w-]{1,80}(?::[\w-]{1,80}){0,4})(?![\w:<{$\[*-])""")
_ADVISES_AGAINST = re.compile(r"(?i)\b(?:not|never|don't|wrong|bad|fails?)\b|❌")
_PLACEHOLDER = re.compile(r"\{\{ ?(?i:args|arguments) ?\}\}|\$\{ARGUMENTS\}|\$(?:ARGS|ARGUMENT|arguments)\b")


def check_calls(folder: Folder, plugin: Plugin, kind: str, component: Component, text: str) -> None:
    subject = f"the {kind} {component.name}"

    def warn(code: str, message: str, offset: int) -> None:
        folder.warn(code, "warning", message, place_of(component.path, text.count("\n", 0, offset) + 1))

    own = [agent.name for agent in plugin.agents if agent.scope == "plugin"]
    known = {*BUILT_IN_AGENTS, *(agent.name for agent in plugin.agents)}
    for found in islice(_AGENT.finditer(text), _MOST_CALLS) if component.scope == "plugin" else ():
        name, full = found[1], f"{plugin.name}:{found[1]}"
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.end() + 200].partition("\n")[0]
        if _ADVISES_AGAINST.search(line) or name.capitalize() in BUILT_IN_AGENTS:
            continue
        # Any other name may be that of another plugin's agent, or the user's own.
        if name not in known and (full in own or name.startswith(f"{plugin.name}:")):
            guess = full if full in own else nearest(name, own)
            message = f"{subject} tells the model to start the agent {name!r}, which is not loaded under that name"
            warn("unknown-agent", message + (f"; did you mean {guess!r}?" if guess else ""), found.start())
            break
    for server in (server for server in plugin.mcp_servers if server.scope == component.scope == "plugin"):
        short = re.search(rf"\bmcp__{re.escape(server.name)}__\w+", component.body)
        if short and server.tool_prefix not in component.body:
            message = f"{subject} tells the model to call {short[0][:100]}, but a plugin's own tools have longer names"
            warn("unknown-tool", f"{message}; write {server.tool_prefix}TOOL", text.find(short[0]))
    takes_arguments = kind == "command" or "argument-hint" in component.front_matter
    places_them = re.search(r"\$ARGUMENTS|\$\d", text) or "arguments" in component.front_matter
    if takes_arguments and not places_them and (placeholder := _PLACEHOLDER.search(blanked(FENCED, text))):
        message = f"{subject} has {placeholder[0]}, which reaches the model as it stands; write $ARGUMENTS"
        warn("unexpanded-variable", message, placeholder.start())
