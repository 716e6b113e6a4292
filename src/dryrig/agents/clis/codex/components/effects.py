"""`EFFECTS`: the keys of agents, settings and manifests that have an effect under Codex, and its rules' calls."""

import ast
import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dryrig.agents.clis.codex.components import invocations
from dryrig.agents.clis.codex.components.declarations import rule_texts
from dryrig.agents.clis.codex.driver.exec_policy import parse_rules
from dryrig.agents.declarations import SAMPLE, Arguments, Project, RuleTrial
from dryrig.agents.effects import DefinitionKind, Effects, Offer, forbids, grants, only, scale
from dryrig.agents.plugin import Component, McpServer, Plugin
from dryrig.core.trace import Trace
from dryrig.llm.script import Call

_MAX_COMMANDS = 50
_INSTRUCTIONS = re.compile(r"# AGENTS\.md instructions for .*\n\n<INSTRUCTIONS>\n((?s:.*))</INSTRUCTIONS>\s*")


def _fields(kind: DefinitionKind, component: Component) -> dict[str, Any]:
    """Codex takes nothing from a skill's front matter but its name and description."""
    own = ("name", "description", "developer_instructions")
    return {key: value for key, value in component.front_matter.items() if kind == "agent" and key not in own}


def _settings(project: Project) -> dict[str, Any]:
    settings = {key: value for key, value in project.plugin.settings.items() if key not in ("hooks", "mcp_servers")}
    roles = settings.get("agents", {}).items()
    settings["agents"] = {
        name: role | {"description": None} if isinstance(role, dict) else role for name, role in roles
    }
    return settings


def _manifest(project: Project) -> dict[str, dict[str, Any]]:
    path = project.layout.find_manifest(project.root)
    return {project.relative(path): {"apps": project.plugin.manifest.get("apps")}} if path else {}


def _calls_for(project: Project, trial: RuleTrial) -> list[Call]:
    prefixes = itertools.islice(itertools.product(*trial.source), _MAX_COMMANDS) if trial.source else ()
    commands = [shlex.join([*words, *more]) for words in prefixes for more in ((), (SAMPLE,))]
    return [*filter(None, [trial.call]), *(Call("Bash", {"command": command}) for command in commands)]


def _subsumes(project: Project, wide: RuleTrial, narrow: RuleTrial) -> bool:
    if not (wide.source and narrow.source) or len(wide.source) > len(narrow.source):
        return False
    return all(set(some) <= set(every) for every, some in zip(wide.source, narrow.source, strict=False))


def _rule_files(project: Project) -> dict[str, str]:
    return {project.relative(path): _beyond_rules(text) for path, text in rule_texts(project).items()}


def _beyond_rules(text: str) -> str:
    """Return the statements that are not a rule written out in full, and the reasons that the rules give."""
    lines = {rule.line for rule in parse_rules(text, "")[0]}
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    computed = [ast.dump(one) for one in statements if not (isinstance(one, ast.Expr) and one.lineno in lines)]
    keywords = (node for one in statements for node in ast.walk(one) if isinstance(node, ast.keyword))
    return "\n".join([*computed, *sorted({ast.dump(node) for node in keywords if node.arg == "justification"})])


def _instructions_in(plugin: Plugin, trace: Trace, text: str) -> dict[str, str]:
    found = _INSTRUCTIONS.fullmatch(text)
    return {file.path.name: found[1].strip() for file in plugin.instructions} if found else {}


def _offering_run(plugin: Plugin, servers: Sequence[McpServer]) -> Arguments:
    arguments = invocations.run_arguments(replace(plugin, mcp_servers=list(servers)), [], True)
    others = [
        one.name for one in plugin.mcp_servers if one not in servers and one.scope == servers[0].scope == "project"
    ]
    disabled = {"mcp_servers": {name: {"enabled": False} for name in others}} if others else {}
    return arguments | {"settings": arguments["settings"] | disabled}


def _offer_of(server: McpServer, trace: Trace) -> Offer:
    namespace = server.tool_prefix.removesuffix("__")
    parts = [part for request in trace.model_requests if request.kind == "main" for part in request.parts]
    definitions = (part.text.partition(": ") for part in parts if part.role == "tool_definition")
    tools = {name.replace(".", "__", 1): text for name, _, text in definitions if name.startswith(f"{namespace}.")}
    listed = re.search(rf"(?m)^- {re.escape(namespace)}: (.*)", trace.model_requests[0].text)
    return Offer(tools, listed[1] if listed else "")


EFFECTS = Effects(
    fields=_fields,
    settings=_settings,
    manifest=_manifest,
    loosens={
        "*sandbox_mode": scale("read-only", None, "workspace-write", "danger-full-access"),
        "*approval_policy": scale("untrusted", None, "on-request", "on-failure", "never"),
        "*approval_mode": scale("prompt", None, "auto", "approve"),
        "*web_search": scale("disabled", None, "cached", "live"),
        "features.hooks": scale(True, None, False),
        "sandbox_workspace_write.network_access": scale(False, None, True),
        "sandbox_workspace_write.writable_roots": grants,
        "shell_environment_policy.exclude": forbids,
        "shell_environment_policy.include_only": only(),
        "enabled_tools": only(),
        "disabled_tools": forbids,
        "env_vars": grants,
    },
    silent_settings=("features.hooks", "shell_environment_policy.*", "notify", "tui.*"),
    calls_for=_calls_for,
    subsumes=_subsumes,
    rule_files=_rule_files,
    instructions_in=_instructions_in,
    offering_run=_offering_run,
    offer_of=_offer_of,
)
