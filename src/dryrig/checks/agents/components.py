"""Checks on skills, commands and MCP servers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY

from dryrig.checks.agents.requests import own_requests
from dryrig.checks.evidence.causes import describe_call, listed, names, unsent_prompts
from dryrig.checks.framework.base import Assessment, Check, Name, Text, pattern_of, show
from dryrig.core.events import Session, SkillLoad
from dryrig.core.text import quote
from dryrig.core.trace import Trace
from dryrig.core.typos import nearest

_INFERRED = "inferred from a read of the skill's file: the CLI does not report that a skill was used"


class SkillOffered(Check, key="skill_offered"):
    """Passes when the skill is in the list that the model chooses from.

    Args:
        name: The skill's name. A plugin's skill is named `PLUGIN:NAME`.
        description: Text that the description which the model sees must contain.
    """

    name: Name
    _: KW_ONLY
    description: Text | None = None

    def expectation(self) -> str:
        described = f", described as {show(self.description)}" if self.description else ""
        return f"the skill {self.name} to be offered to the model{described}"

    def examine(self, trace: Trace) -> Assessment:
        requests = own_requests(trace)
        offered = {name: text for request in requests for name, text in request.skills.items()}
        description = offered.get(_listed_name(self.name, trace))
        if description is None:
            guess = _with_plugin_prefix(self.name, offered) or nearest(self.name, offered)
            cause = f"did you mean {guess}?" if guess else "is it in skills/NAME/SKILL.md, with valid front matter?"
            return Assessment(False, f"offered: {names(offered)}" if requests else "no request was sent", cause)
        met = self.description is None or bool(pattern_of(self.description).search(description))
        note = "" if description else "only the skill's name is listed, with no description"
        return Assessment(met, f"the skill is offered as {quote(description)}", note=note)


class SkillResolved(Check, key="skill_resolved"):
    """Passes when the CLI loaded the body of the skill or command, for a Skill call or a slash command.

    That does not prove that the skill is offered to the model. A note says if the load is only inferred from a read of
    the skill's file.

    Args:
        name: The name of the skill or command. A plugin's is named `PLUGIN:NAME`.
    """

    name: Name

    def expectation(self) -> str:
        return f"the skill or command {self.name} to be loaded"

    def examine(self, trace: Trace) -> Assessment:
        calls = [call for call in trace.tool_calls if call.name == "Skill"]
        loaded = [load.name for load in trace.of_type(SkillLoad)]
        loads = [load for load in trace.of_type(SkillLoad) if load.name == _listed_name(self.name.lstrip("/"), trace)]
        # A load has the name that the CLI lists, but the call may have used another of the skill's names.
        met = bool(loads) or any(call.status == "ok" and call.input.get("skill") == self.name for call in calls)
        guess = _with_plugin_prefix(self.name, loaded)
        advice = f"did you mean {guess}?" if guess else "script a Skill call, or send /NAME as the prompt"
        cause = listed([*(describe_call(call) for call in calls if call.status != "ok"), *unsent_prompts(trace)])
        note = _INFERRED if loads and all(load.inferred for load in loads) else ""
        return Assessment(met, f"loaded: {names(loaded)}", cause or advice, note)


class McpConnected(Check, key="mcp_connected"):
    """Passes when the MCP server connected.

    Args:
        name: The server's key in the configuration, or the name that the CLI lists.
    """

    name: Name

    def expectation(self) -> str:
        return f"the MCP server {self.name} to connect"

    def examine(self, trace: Trace) -> Assessment:
        servers = trace.session.mcp_servers
        statuses = {status for name, status in servers.items() if self.name in (name, name.rpartition(":")[2])}
        observed = f"servers: {names(f'{name} ({status})' for name, status in servers.items())}"
        advice = "the server was still starting; call one of its tools and use tool_used"
        return Assessment(statuses == {"connected"}, observed, advice if "pending" in statuses else "")


def _listed_name(name: str, trace: Trace) -> str:
    """Return the name under which the CLI of this trace lists a skill or command."""
    aliases = (session.skill_aliases for session in trace.of_type(Session))
    return next((table[name] for table in aliases if name in table), name)


def _with_plugin_prefix(name: str, known: Iterable[str]) -> str | None:
    return next((other for other in known if other.endswith(f":{name}")), None)
