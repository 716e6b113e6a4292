"""How Claude Code reads a project's settings, and how they change what loads."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.loader.fields import as_list, check_fields, likely_typo_of
from dryrig.agents.loader.folder import MAX_DIAGNOSTICS, Decoding, Folder
from dryrig.agents.loader.hook_tables import HookFormat
from dryrig.agents.loader.settings import SettingsFormat
from dryrig.agents.plugin import Hook, Plugin
from dryrig.files.documents import Document
from dryrig.files.validation import inside
from dryrig.rules import layout, startup


def _each(type: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), type)


_PERMISSIONS = {
    **_each(list, "allow deny ask"),
    "additionalDirectories": list[str],
    "defaultMode": Literal["acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"],
    **_each(Literal["disable"], "disableBypassPermissionsMode disableAutoMode"),
}
_COMMAND = {"type": Literal["command"], "command": str}
_TYPES: dict[str, Any] = {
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
    **_each(_COMMAND, "fileSuggestion statusLine"),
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
_MISPLACED_KEYS = {
    "mcpServers": ": a project's MCP servers belong in .mcp.json",
    "allowedTools": "; did you mean `permissions.allow`?",
    "disallowedTools": "; did you mean `permissions.deny`?",
    **dict.fromkeys(("allow", "deny", "ask", "defaultMode"), ": it belongs inside `permissions`"),
}
# Claude Code takes none of these from a project, in any letter case, and keeps telemetry settings from its hooks.
_WITHHELD_VARIABLES = re.compile(
    r"HOME(DRIVE|PATH)?|TMP(DIR)?|TEMP|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|COMSPEC|SYSTEMROOT"
    r"|XDG_(CONFIG_HOME|DATA_HOME|CACHE_HOME|STATE_HOME|RUNTIME_DIR)|CLAUDE_(CONFIG_DIR|CODE_TMPDIR)|OTEL_.*",
    re.IGNORECASE,
)


def _check(data: dict[str, Any]) -> None:
    for key in data:
        if _TYPES.get(key) is _COMMAND:
            with inside(key):
                check_fields(data[key], _COMMAND, required=_COMMAND)
    if isinstance(data.get("attribution"), dict):
        check_fields(data, {"attribution": _each(str, "commit pr")})


def _lint(format: SettingsFormat, hooks: HookFormat, folder: Folder, document: Document) -> None:
    data, known = document.data, format.types
    for key in filter(_MISPLACED_KEYS.__contains__, data):
        message = f"Claude Code ignores the key {key!r} here{_MISPLACED_KEYS[key]}"
        folder.report(layout.IGNORED_KEY, message, document.place((key,)))
    # Claude Code knows more keys than are listed here, so only likely typos are reported.
    unlisted = [key for key in data if key not in known and key not in _MISPLACED_KEYS and key not in hooks.events]
    typos = [key for key in unlisted[:MAX_DIAGNOSTICS] if likely_typo_of(key, known)]
    folder.report_unknown_keys(document, (), typos, known)
    folder.report_unknown_keys(document, ("permissions",), data.get("permissions", {}), known["permissions"])
    if data.get("disableAllHooks"):
        message = "disableAllHooks is set, so no hook runs in this project"
        folder.report(startup.HOOKS_DISABLED, message, document.place(("disableAllHooks",)))


SETTINGS_FORMAT = SettingsFormat(
    files=(".claude/settings.json", ".claude/settings.local.json"),
    decoding=Decoding(bom=True, utf16=True, invalid_bytes=True),
    types=_TYPES,
    void_effect="Claude Code silently drops this whole settings file, hooks and deny rules too",
    check=_check,
    lint=_lint,
)


def apply_settings(folder: Folder, plugin: Plugin) -> Plugin:
    """Return the plugin without disabled servers and hooks or repeated hooks, and with `env` given to its hooks."""
    settings, servers = plugin.settings, []
    for server in plugin.mcp_servers:
        if server.scope == "project" and server.name in as_list(settings.get("disabledMcpjsonServers", [])):
            message = f"the MCP server {server.name!r} is switched off by disabledMcpjsonServers"
            folder.report(startup.MCP_SERVER_DROPPED, message, server.place, severity="note")
        else:
            servers.append(server)
    env = _hook_environment(settings.get("env", {}))
    hooks: dict[tuple[object, ...], Hook] = {}
    for hook in plugin.hooks:
        if hook.plugin_root == plugin.root or not settings.get("disableAllHooks"):
            identity = (hook.event, hook.matcher, hook.owner, hook.plugin_root, json.dumps(hook.entry, sort_keys=True))
            hooks.setdefault(identity, replace(hook, project_env=env))
    return replace(plugin, hooks=list(hooks.values()), mcp_servers=servers)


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
