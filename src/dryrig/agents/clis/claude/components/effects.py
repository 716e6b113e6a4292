"""`EFFECTS`: the front matter, settings and keys of a manifest that have an effect under Claude Code."""

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

from dryrig.agents.clis.claude.components import instructions, invocations, rule_calls
from dryrig.agents.clis.claude.components.permission_rules import MAX_RULES
from dryrig.agents.clis.claude.layout.components import AGENT_KEYS, IGNORED_IN_PLUGIN_AGENTS, SKILL_KEYS
from dryrig.agents.clis.claude.layout.project import MISPLACED_KEYS
from dryrig.agents.components import rules_in
from dryrig.agents.declarations import Arguments, Project
from dryrig.agents.effects import DefinitionKind, Effects, Offer, forbids, grants, items_of, only, scale
from dryrig.agents.loader.common_format import MANIFEST, MANIFEST_DECODING
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.front_matter import as_text, is_true
from dryrig.agents.plugin import Component, McpServer, Plugin
from dryrig.core.errors import InvalidInput
from dryrig.core.trace import Trace

_COMPARED_ELSEWHERE = ("name", "description", "hooks", "disable-model-invocation", "user-invocable")
_NO_EFFECT = ("version", "license", "compatibility", "metadata")
_FLAGS = ("background", "omitClaudeMd", "keep-coding-instructions", "force-for-plugin")
_RULE_LISTS = ("tools", "allowed-tools", "disallowed-tools", "disallowedTools")
_DEFAULTS = {"model": "inherit", "permissionMode": "default", "shell": "bash", "context": "inline", "tools": ["*"]}
_OWN_PARTS = ("hooks", "statusLine", "subagentStatusLine")
_MANIFEST_KEYS = ("defaultEnabled", "dependencies", "channels", "lspServers", "monitors", "workflows", "themes")
_PLUGIN_FILES = {".lsp.json": "lspServers", "settings.json": "settings"}
# A project's settings cannot choose the modes that are missing here.
_MODES = ("dontAsk", "plan", None, "acceptEdits")
_SERVER_INSTRUCTIONS = r"(?ms)^# MCP Server Instructions$.*?^## {}\n(.*?)(?:\n\n(?:## (?:{})\n|{})|\Z)"
_AFTER_INSTRUCTIONS = r"The following skills are available|Today's date is|[^\n]* output style is active"


def _fields(kind: DefinitionKind, component: Component) -> dict[str, Any]:
    keys = _FLAGS[2:] if kind == "output-style" else AGENT_KEYS if kind == "agent" else SKILL_KEYS
    ignored = [*_COMPARED_ELSEWHERE, *_NO_EFFECT]
    if kind == "agent":
        ignored += ["when_to_use", "when-to-use", *(IGNORED_IN_PLUGIN_AGENTS if component.scope == "plugin" else ())]
    fields: dict[str, Any] = {}
    # The listing gives a second name beside the file's, except for a project's command.
    name = as_text(component.front_matter.get("name"))
    is_listed = kind == "skill" or (kind, component.scope) == ("command", "plugin")
    if is_listed and name and not f":{component.name}".endswith(f":{name}"):
        fields["name"] = name
    for key in (key for key in keys if key not in ignored and component.front_matter.get(key) is not None):
        value = component.front_matter[key]
        if key in _FLAGS:
            value = is_true(value)
        elif key in _RULE_LISTS:
            value = sorted({rule_calls.respelt(rule.rstrip("]'\"")) for rule in rules_in(value)} - {""})
        elif key in ("paths", "skills"):
            value = sorted({name.strip() for item in as_list(value) for name in re.split(r",(?![^{]*\})", str(item))})
        elif key == "argument-hint" and isinstance(value, list):
            value = f"[{', '.join(map(str, value))}]"
        elif not isinstance(value, list | dict):
            value = str(value).strip()
        # An agent with an empty list has no tools, and one without the key has them all.
        if (value or key == "tools") and value != _DEFAULTS.get(key):
            fields["disallowed-tools" if key == "disallowedTools" and kind != "agent" else key] = value
    return fields


def _settings(project: Project) -> dict[str, Any]:
    written = project.plugin.settings
    # A key such as `$schema`, `_comment` or `//` is no setting.
    settings = {key: written[key] for key in written if key[:1].isalpha() and key not in (*_OWN_PARTS, *MISPLACED_KEYS)}
    permissions = {key: value for key, value in written.get("permissions", {}).items() if key[:1].isalpha()}
    no_effect = ("allow", "ask", "deny", *(() if permissions.get("defaultMode") in _MODES else ("defaultMode",)))
    settings["permissions"] = {key: value for key, value in permissions.items() if key not in no_effect}
    # Rules past this limit are not tried, so they are compared as text.
    settings["permissions"] |= {key: permissions.get(key, [])[MAX_RULES:] for key in ("allow", "ask", "deny")}
    settings["env"] = {name: str(value) for name, value in written.get("env", {}).items()}
    return settings | {"disableAllHooks": written.get("disableAllHooks") or None}


def _manifest(project: Project) -> dict[str, dict[str, Any]]:
    if project.plugin.kind != "plugin":
        return {}
    data = project.plugin.manifest
    experimental = data["experimental"] if isinstance(data.get("experimental"), dict) else {}
    parts = {key: data.get(key, experimental.get(key)) for key in (*_MANIFEST_KEYS, "userConfig", "settings")}
    parts["defaultEnabled"] = parts["defaultEnabled"] is not False and None
    parts["mcpServers"] = [name for name in items_of(data.get("mcpServers")) if str(name).endswith((".mcpb", ".dxt"))]
    if isinstance(commands := data.get("commands"), dict):
        keys = ("argumentHint", "model", "allowedTools")
        parts["commands"] = {name: {key: entry.get(key) for key in keys} for name, entry in commands.items()}
    files = {MANIFEST: parts}
    for name, key in _PLUGIN_FILES.items():
        with contextlib.suppress(InvalidInput):
            exists = os.path.lexists(project.root / name)
            files[name] = {key: project.read_object(project.root / name, MANIFEST_DECODING).data if exists else None}
    for found in files.values():
        # This and the status line are the only settings that a plugin can have.
        found["settings"] = {"agent": (found.get("settings") or {}).get("agent")}
    return files


def _offering_run(plugin: Plugin, servers: Sequence[McpServer]) -> Arguments:
    arguments = invocations.run_arguments(plugin, [], True)
    arguments["settings"]["disabledMcpjsonServers"] = [
        one.name for one in plugin.mcp_servers if one not in servers and one.scope == "project"
    ]
    # Otherwise the request has only the tools' names.
    arguments["env"]["ENABLE_TOOL_SEARCH"] = "false"
    return arguments


def _offer_of(server: McpServer, trace: Trace) -> Offer:
    parts = trace.model_requests[0].parts
    definitions = (part.text.partition(": ") for part in parts if part.role == "tool_definition")
    tools = {name: text for name, _, text in definitions if name.startswith(server.tool_prefix)}
    others = "|".join(map(re.escape, trace.session.mcp_servers))
    pattern = _SERVER_INSTRUCTIONS.format(re.escape(server.registered_name), others, _AFTER_INSTRUCTIONS)
    return Offer(tools, "".join(found[1] for part in parts if (found := re.search(pattern, part.text))))


def _grants_rules(old: Any, new: Any) -> bool:
    return any(not any(rule_calls.text_subsumes(had, rule) for had in items_of(old)) for rule in items_of(new))


def _switched_on(old: Any, new: Any) -> bool:
    return bool(new) and not old


def _switched_off(old: Any, new: Any) -> bool:
    return _switched_on(new, old)


def _each(loosens: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), loosens)


EFFECTS = Effects(
    fields=_fields,
    describing_keys=("name", "when_to_use", "argument-hint"),
    settings=_settings,
    manifest=_manifest,
    unread_files={
        "plugin": ("monitors/monitors.json", "workflows/*", "themes/*.json", "*.mcpb", "*.dxt"),
        "project": (".claude/workflows/*", ".claude/agent-memory/*/MEMORY.md", "[!.]*/.claude/skills/*"),
    },
    program_folder="bin",
    loosens={
        **_each(_grants_rules, "allowed-tools commands.*.allowedTools"),
        **_each(lambda old, new: _grants_rules(new, old), "disallowed-tools disallowedTools"),
        "tools": only(_grants_rules),
        "permissionMode": scale(*_MODES, "auto", "bypassPermissions"),
        "permissions.defaultMode": scale(*_MODES),
        **_each(only(), "allowedHttpHookUrls httpHookAllowedEnvVars allowedMcpServers strictKnownMarketplaces"),
        **_each(scale(False, None, True), "sandbox.allowUnsandboxedCommands sandbox.autoAllowBashIfSandboxed"),
        **_each(
            _switched_on,
            """disableAllHooks enableAllProjectMcpServers enabledPlugins.* skipDangerousModePermissionPrompt
            skipWebFetchPreflight sandbox.enableWeaker* sandbox.network.allowAll* sandbox.network.allowLocalBinding""",
        ),
        **_each(
            _switched_off,
            "sandbox.enabled sandbox.failIfUnavailable permissions.disable* disableAutoMode disableSkillShellExecution",
        ),
        **_each(
            grants,
            """permissions.additionalDirectories sandbox.excludedCommands sandbox.*.allow* enabledMcpjsonServers
            apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper headersHelper
            allowedEnvVars permissions.allow""",
        ),
        **_each(
            forbids,
            """permissions.deny permissions.ask
            sandbox.*.den* disabledMcpjsonServers deniedMcpServers blockedMarketplaces""",
        ),
    },
    silent_settings=(
        *("permissions.*", "disableAllHooks", "*Mcp*", "userConfig.*", "extraKnownMarketplaces.*", "spinner*"),
        *("enabledPlugins.*", "dependencies", "cleanupPeriodDays"),
    ),
    calls_for=rule_calls.calls_for,
    subsumes=rule_calls.subsumes,
    run_for_calls=rule_calls.run_for_calls,
    instructions_in=instructions.instructions_in,
    without_servers={"cli_args": ["--strict-mcp-config"]},
    offering_run=_offering_run,
    offer_of=_offer_of,
)
