"""A project's settings files. One value of the wrong type makes the CLI drop a whole file without a word."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.hook_tables import HookReader
from dryrig.agents.loader.folder import MAX_WARNINGS, check_fields, near_miss
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document
from dryrig.files.validation import inside

FILES = (".claude/settings.json", ".claude/settings.local.json")


def _each(kind: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), kind)


_PERMISSIONS = {
    **_each(list, "allow deny ask"),
    "additionalDirectories": list[str],
    "defaultMode": Literal["acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"],
    **_each(Literal["disable"], "disableBypassPermissionsMode disableAutoMode"),
}
_COMMAND = {"type": Literal["command"], "command": str}
_KINDS: dict[str, Any] = {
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
_BELONGS = {
    "mcpServers": "a project's MCP servers belong in .mcp.json",
    "allowedTools": "did you mean `permissions.allow`?",
    "disallowedTools": "did you mean `permissions.deny`?",
    **dict.fromkeys(("allow", "deny", "ask", "defaultMode"), "it belongs inside `permissions`"),
}


def read_settings(folder: Folder) -> tuple[dict[str, Any], list[Hook]]:
    """The merged settings of the files that the CLI accepts, and their hooks."""
    merged: dict[str, Any] = {}
    hooks: list[Hook] = []
    for path in [folder.root / name for name in FILES if folder.has(folder.root / name)]:
        try:
            data, more = _read_file(folder, path)
        except InvalidInput as error:
            message = f"Claude Code silently drops this whole settings file, hooks and deny rules too: {error.cause}"
            folder.warn("settings-void", "error", message, error.place or path)
        else:
            merged, hooks = _merge(merged, data), hooks + more
    return merged, hooks


def _read_file(folder: Folder, path: Path) -> tuple[dict[str, Any], list[Hook]]:
    if not folder.read(path).strip():
        return {}, []
    document = folder.read_json(path, bom=True, utf16=True)
    data, reader = document.data, HookReader(folder, document)
    with document.blame():
        check_fields(data, _KINDS)
        for key in [key for key in data if _KINDS.get(key) is _COMMAND]:
            with inside(key):
                check_fields(data[key], _COMMAND, required=_COMMAND)
        if isinstance(data.get("attribution"), dict):
            check_fields(data, {"attribution": _each(str, "commit pr")})
    reader.refuse_guards_outside(data, free_keys=_KINDS)
    hooks = reader.table(data["hooks"], ("hooks",)) if data.get("hooks") else []
    _warn_about_keys(folder, document)
    return data, hooks


def _warn_about_keys(folder: Folder, document: Document) -> None:
    data = document.data
    for key in [key for key in data if key in _BELONGS]:
        folder.warn(
            "ignored-key",
            "warning",
            f"Claude Code ignores the key {key!r} here; {_BELONGS[key]}",
            document.place((key,)),
        )
    # The CLI knows more keys than are listed here, so only a likely slip is reported.
    strangers = [key for key in data if key not in _KINDS and key not in _BELONGS and key not in EVENTS]
    slips = [key for key in strangers[:MAX_WARNINGS] if near_miss(key, _KINDS)]
    folder.warn_unknown_keys(document, (), slips, _KINDS)
    folder.warn_unknown_keys(document, ("permissions",), data.get("permissions", {}), _PERMISSIONS)
    if data.get("disableAllHooks"):
        folder.warn(
            "hooks-disabled",
            "warning",
            "disableAllHooks is set, so no hook runs in this project",
            document.place(("disableAllHooks",)),
        )


def _merge(earlier: Any, later: Any) -> Any:
    """Mappings merge, lists add up without repeats, and otherwise the later file wins."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merge(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return list({json.dumps(item, sort_keys=True): item for item in earlier + later}.values())
    return later
