"""How Claude Code reads a project. One value of the wrong type makes it drop a whole settings file."""

import contextlib
import json
import os
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.layout.components import read_project_components
from dryrig.agents.clis.claude.layout.hook_tables import ClaudeHookReader
from dryrig.agents.clis.claude.layout.mcp import ClaudeServerReader
from dryrig.agents.clis.claude.layout.mods import read_project_mods
from dryrig.agents.clis.claude.layout.output_styles import read_project_styles
from dryrig.agents.clis.claude.layout.status_lines import read_project_status_lines
from dryrig.agents.hooks.portable import PermissionMode
from dryrig.agents.loader.common_format import SERVERS_FILE
from dryrig.agents.loader.components import markdown_files
from dryrig.agents.loader.fields import as_list, check_fields, likely_typo_of, located_in
from dryrig.agents.loader.folder import MAX_DIAGNOSTICS, Decoding, IgnoredKey
from dryrig.agents.loader.instructions import add_instructions
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Hook, Instructions
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.files.documents import Document
from dryrig.files.validation import inside
from dryrig.rules import layout, plugins, startup


def _each(type: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), type)


_PERMISSIONS = {
    **_each(list, "allow deny ask"),
    "additionalDirectories": list[str],
    "defaultMode": PermissionMode,
    **_each(Literal["disable"], "disableBypassPermissionsMode disableAutoMode"),
}
_COMMAND = {"type": Literal["command"], "command": str}
SETTING_TYPES: dict[str, Any] = {
    **_each(
        str,
        """$schema advisorModel agent apiKeyHelper autoMemoryDirectory awsAuthRefresh awsCredentialExport
        gcpAuthRefresh language minimumVersion model otelHeadersHelper outputStyle plansDirectory pluginTrustMessage
        prUrlTemplate""",
    ),
    **_each(
        bool,
        """allowManagedHooksOnly allowManagedMcpServersOnly allowManagedPermissionRulesOnly alwaysThinkingEnabled
        autoCompactEnabled autoDreamEnabled autoMemoryEnabled awaySummaryEnabled channelsEnabled disableAllHooks
        disableBundledSkills disableSkillShellExecution disableWorkflows enableAllProjectMcpServers fastMode
        fastModePerSessionOptIn fileCheckpointingEnabled includeCoAuthoredBy includeGitInstructions
        prefersReducedMotion promptSuggestionEnabled respectGitignore showClearContextOnPlanAccept
        showThinkingSummaries showTurnDuration skipDangerousModePermissionPrompt skipWebFetchPreflight
        spinnerTipsEnabled syntaxHighlightingDisabled terminalProgressBarEnabled terminalTitleFromRename
        todoFeatureEnabled verbose voiceEnabled""",
    ),
    **_each(float, "feedbackSurveyRate skillListingBudgetFraction skillListingMaxDescChars"),
    **_each(dict, "autoMode env modelOverrides pluginConfigs remote skillOverrides spinnerVerbs voice worktree"),
    **_each(
        list[str],
        """allowedHttpHookUrls availableModels claudeMdExcludes companyAnnouncements fallbackModel
        httpHookAllowedEnvVars""",
    ),
    **_each(list[str] | str, "disabledMcpjsonServers enabledMcpjsonServers forceLoginOrgUUID"),
    **_each(list[dict[str, Any]], "blockedMarketplaces sshConfigs strictKnownMarketplaces"),
    **_each(
        Any,
        """allowedMcpServers autoCompactWindow deniedMcpServers editorMode effortLevel extraKnownMarketplaces
        forceLoginMethod hooks preferredNotifChannel spinnerTipsOverride subagentStatusLine teammateMode theme
        viewMode""",
    ),
    "fileSuggestion": _COMMAND,
    "statusLine": {**_COMMAND, "padding": float, "hideVimModeIndicator": bool},
    "attribution": bool | dict[str, Any],
    "autoUpdatesChannel": Literal["latest", "stable", "rc"],
    "cleanupPeriodDays": Annotated[float, Meta(gt=0)],
    "defaultShell": Literal["bash", "powershell"],
    "disableAutoMode": Literal["disable"],
    "enabledPlugins": dict[str, bool | list[str]],
    "permissions": _PERMISSIONS,
    "sandbox": {
        **_each(bool, "enabled autoAllowBashIfSandboxed"),
        **_each(dict, "network filesystem"),
        "excludedCommands": list[str],
    },
    "tui": Literal["default", "fullscreen"],
}
_SERVERS_DECODING = Decoding(bom=True, invalid_bytes=True)
MISPLACED_KEYS = {
    "mcpServers": IgnoredKey(" here: a project's MCP servers belong in .mcp.json"),
    "allowedTools": IgnoredKey(" here; did you mean `permissions.allow`?"),
    "disallowedTools": IgnoredKey(" here; did you mean `permissions.deny`?"),
    **dict.fromkeys(
        ("allow", "deny", "ask", "defaultMode", "additionalDirectories"),
        IgnoredKey(" here: it belongs inside `permissions`"),
    ),
    "ignorePatterns": IgnoredKey(", so it hides no file", "write deny rules such as Read(.env)"),
    **dict.fromkeys(
        ("systemPrompt", "appendSystemPrompt", "customInstructions", "instructions"),
        IgnoredKey(", so its text never reaches the model", "move the text to CLAUDE.md"),
    ),
}
# Claude Code takes none of these from a project, in any letter case, and keeps telemetry settings from its hooks.
_WITHHELD_VARIABLES = lazy_pattern(
    r"HOME(DRIVE|PATH)?|TMP(DIR)?|TEMP|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|COMSPEC|SYSTEMROOT"
    r"|XDG_(CONFIG_HOME|DATA_HOME|CACHE_HOME|STATE_HOME|RUNTIME_DIR)|CLAUDE_(CONFIG_DIR|CODE_TMPDIR)|OTEL_.*",
    re.IGNORECASE,
)


def read_project(loader: Loader) -> None:
    """Add the project's settings, hooks, components, servers and instructions."""
    for path in loader.existing(*loader.layout.settings_files):
        try:
            if loader.read_bytes(path).strip():
                _read_settings(loader, loader.read_object(path, loader.layout.settings_decoding))
        except InvalidInput as error:
            effect = "Claude Code silently drops this whole settings file, hooks and deny rules too"
            loader.report_error(plugins.SETTINGS_VOID, effect, error, path)
    loader.add(read_project_components(loader))
    if loader.plugin.kind == "project" and loader.has(loader.root / SERVERS_FILE):
        _read_servers(loader)
    if loader.plugin.kind == "project":
        read_project_mods(loader)
    _read_instructions(loader)
    read_project_styles(loader)

    plugin = loader.plugin
    env = _hook_environment(plugin.settings.get("env", {}))
    # Identical hooks run only once.
    hooks: dict[tuple[object, ...], Hook] = {}
    for hook in plugin.hooks:
        if hook.plugin_root == plugin.root or not plugin.settings.get("disableAllHooks"):
            identity = (hook.event, hook.matcher, hook.owner, hook.plugin_root, json.dumps(hook.entry, sort_keys=True))
            hooks.setdefault(identity, replace(hook, project_env=env) if env else hook)
    plugin.hooks[:] = hooks.values()
    shown = () if plugin.settings.get("disableAllHooks") else plugin.status_lines
    plugin.status_lines[:] = [replace(line, project_env=env) for line in shown]


def _read_settings(loader: Loader, document: Document) -> None:
    data, types = document.data, loader.layout.setting_types
    with located_in(document):
        check_fields(data, types)
        for key in data:
            if key in ("fileSuggestion", "statusLine"):
                with inside(key):
                    check_fields(data[key], _COMMAND, required=_COMMAND)
        if isinstance(data.get("attribution"), dict):
            check_fields(data, {"attribution": _each(str, "commit pr")})
    reader = ClaudeHookReader(loader, document, None)
    reader.check_outside_table(data, types)
    loader.plugin.hooks.extend(reader.read_table(data.get("hooks") or {}))
    read_project_status_lines(loader, document)
    loader.plugin.settings.update(_merge(loader.plugin.settings, data))

    # Claude Code knows more keys than are listed here, so only likely mistakes are reported.
    unlisted = [key for key in data if key not in types and key not in reader.events][:MAX_DIAGNOSTICS]
    mistakes = [key for key in unlisted if key in MISPLACED_KEYS or likely_typo_of(key, types)]
    known = MISPLACED_KEYS
    if servers := data.get("mcpServers"):
        known = known | {"mcpServers": known["mcpServers"]._replace(severity=_loss_of(loader, servers))}
    loader.report_unknown_keys(document, (), mistakes, types, known)
    loader.report_unknown_keys(document, ("permissions",), data.get("permissions", {}), types["permissions"])
    if (mode := data.get("permissions", {}).get("defaultMode")) in ("auto", "bypassPermissions"):
        message, fix = f"a project's settings cannot choose the mode {mode}", "set it in ~/.claude/settings.json"
        loader.report(layout.IGNORED_VALUE, message, document.place(("permissions", "defaultMode")), fix=fix)
    if data.get("disableAllHooks"):
        message = "disableAllHooks is set, so no hook runs in this project"
        loader.report(startup.HOOKS_DISABLED, message, document.place(("disableAllHooks",)))


def _loss_of(loader: Loader, servers: Any) -> Severity:
    """Return how much it matters that the servers in a settings file are ignored."""
    if not loader.has(loader.root / SERVERS_FILE):
        return "error"
    with contextlib.suppress(InvalidInput):
        loaded = loader.read_object(loader.root / SERVERS_FILE, _SERVERS_DECODING).data.get("mcpServers")
        if isinstance(servers, dict) and isinstance(loaded, dict) and servers.keys() <= loaded.keys():
            return "note"
    return "warning"


def _merge(earlier: Any, later: Any) -> Any:
    """Merge mappings, and join lists without repeats. For any other value, the later file wins."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return list({json.dumps(item, sort_keys=True): item for item in earlier + later}.values())
    return later


def _read_servers(loader: Loader) -> None:
    ClaudeServerReader(loader, "project").read_path(loader.root / SERVERS_FILE, _SERVERS_DECODING)
    disabled = as_list(loader.plugin.settings.get("disabledMcpjsonServers", []))
    for server in [server for server in loader.plugin.mcp_servers if server.name in disabled]:
        message = f"the MCP server {server.name!r} is switched off by disabledMcpjsonServers"
        loader.report(startup.MCP_SERVER_DROPPED, message, server.place, severity="note")
        loader.plugin.mcp_servers.remove(server)


def _read_instructions(loader: Loader) -> None:
    found: dict[str, Instructions] = {}
    excludes = loader.plugin.settings.get("claudeMdExcludes", [])
    for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"):
        add_instructions(loader, found, loader.root / name, excludes)
    has_own_files = bool(found)
    for path in (loader.root / "AGENTS.md", loader.root / ".claude/AGENTS.md"):
        if not has_own_files:
            add_instructions(loader, found, path, excludes)
        elif os.path.isfile(path) and os.path.realpath(path) not in found:
            message = "this file is not read, since there is a CLAUDE.md"
            fix = "to load both, write @AGENTS.md in CLAUDE.md"
            loader.report(layout.SHADOWED, message, path, severity="note", fix=fix)
    for path in markdown_files(loader, loader.root / ".claude/rules", "project"):
        add_instructions(loader, found, path, excludes)
    loader.plugin.instructions.extend(found.values())


def _hook_environment(declared: dict[str, Any]) -> dict[str, str]:
    """Return the variables that hooks get from the setting `env`. No variable in a value is expanded."""
    env = {}
    for name, value in declared.items():
        text = _javascript_string(value)
        if name and "=" not in name and "\0" not in name + text and not _WITHHELD_VARIABLES.fullmatch(name):
            # JSON can hold half a surrogate pair, but an environment cannot.
            env[name.encode(errors="replace").decode()] = text.encode(errors="replace").decode()
    return env


def _javascript_string(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, list):
        return ",".join("" if item is None else _javascript_string(item) for item in value)
    if isinstance(value, dict):
        return "[object Object]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
