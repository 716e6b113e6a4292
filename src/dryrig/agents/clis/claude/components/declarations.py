"""`DECLARATIONS`: how the audit tries permission rules, instructions, mods and output styles under Claude Code."""

import re
from collections.abc import Iterator, Sequence

from dryrig.agents.clis.claude.components import instructions, mods, permission_rules
from dryrig.agents.clis.claude.components.invocations import WAIT_FOR_SERVERS, server_arguments
from dryrig.agents.clis.claude.components.settings import loaded_settings, voided_settings
from dryrig.agents.clis.claude.layout.mods import mod_sources
from dryrig.agents.declarations import (
    SAMPLE,
    Arguments,
    DeclarationSupport,
    Dropped,
    ModSupport,
    Project,
    RuleTrial,
    StyleSupport,
)
from dryrig.agents.dependencies.api import offline_variables
from dryrig.agents.loader.front_matter import is_true
from dryrig.agents.plugin import Plugin
from dryrig.core.errors import Place
from dryrig.core.events import ModelRequest


def _quiet_run(plugin: Plugin, rules: Sequence[RuleTrial]) -> Arguments:
    # Claude Code's own sandbox would approve commands that no rule allows.
    settings = server_arguments(plugin)["settings"] | {"sandbox": {"enabled": False}}
    arguments: Arguments = {"settings": settings, "permission_mode": "default"}
    if any(rule.needs_tools for rule in rules):
        arguments["env"] = offline_variables(plugin.root) | WAIT_FOR_SERVERS
    else:
        settings["disabledMcpjsonServers"] = [server.name for server in plugin.mcp_servers]
        arguments["env"] = {"MCP_TIMEOUT": "1"}
    if any(rule.call and rule.call.tool in ("Grep", "Glob") for rule in rules):
        # These tools exist only if this argument names one of them.
        arguments["allowed_tools"] = [f"Grep(no-{SAMPLE})"]
    return arguments


def _dropped(project: Project) -> Iterator[Dropped]:
    for document, void in voided_settings(project):
        cause = void.message
        data, rules = document.data, permission_rules.rules_in(document)
        found = [Dropped("permission", f"{decision} {rule}", place, cause) for decision, rule, place in rules]
        for event in data["hooks"] if isinstance(data.get("hooks"), dict) else ():
            found.append(Dropped("hook", event, document.place(("hooks", event)), cause))
        if "statusLine" in data:
            found.append(Dropped("statusline", "statusLine", document.place(("statusLine",)), cause))
        if "outputStyle" in data:
            found.append(Dropped("output-style", str(data["outputStyle"]), document.place(("outputStyle",)), cause))
        yield from found
    for document in loaded_settings(project):
        servers = document.data.get("mcpServers")
        loaded = [server.name for server in project.plugin.mcp_servers]
        for name in servers if isinstance(servers, dict) else ():
            if name not in loaded:
                yield Dropped("mcp", name, document.place(("mcpServers", name)), "a server in the settings is ignored")


def _selected_style(project: Project) -> tuple[str, Place] | None:
    documents = [document for document in loaded_settings(project) if document.data.get("outputStyle")]
    return (documents[-1].data["outputStyle"], documents[-1].place(("outputStyle",))) if documents else None


def _style_in(request: ModelRequest) -> str:
    """A session keeps the text of each style that it had, and the last one applies."""
    return next(reversed(re.findall(r"(?m)^# Output Style: (.+)", request.text)), "")


DECLARATIONS = DeclarationSupport(
    rules=permission_rules.rule_trials,
    rule_files=permission_rules.rule_files,
    quiet_run=_quiet_run,
    instructions=instructions.instruction_trials,
    carried_by=instructions.carried_by,
    dropped=_dropped,
    styles=StyleSupport(
        built_in=("default", "Proactive", "Concise", "Explanatory", "Learning"),
        selected=_selected_style,
        command="/output-style {}".format,
        style_in=_style_in,
        is_forced=lambda style: style.scope == "plugin" and is_true(style.front_matter.get("force-for-plugin")),
    ),
    mods=ModSupport(sources=mod_sources, inputs=mods.inputs, harmless_run=mods.harmless_run),
)
