"""How Claude Code reads hooks. It drops a malformed hook alone, unless the hook may be a guard."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.loader.common_format import HOOKS_FILE
from dryrig.agents.loader.fields import is_url
from dryrig.agents.loader.folder import Decoding
from dryrig.agents.loader.hook_tables import HookFormat, HookReader, IgnoredKey
from dryrig.agents.loader.manifest import Location
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import KeyPath

_COMMON: dict[str, Any] = {
    "type": str,
    "if": str,
    "timeout": Annotated[float, Meta(gt=0)],
    "statusMessage": str,
    "once": bool,
}
_ON_FAILURE = Literal["continue", "block"]
_TEXT = Annotated[str, Meta(min_length=1)]
_COMMAND: dict[str, Any] = {
    "command": str,
    "args": list[str],
    "shell": Literal["bash", "powershell"],
    "async": bool,
    "asyncRewake": bool,
    "rewakeMessage": _TEXT,
    "rewakeSummary": _TEXT,
    "onFailure": _ON_FAILURE,
}
_HTTP: dict[str, Any] = {"url": str, "headers": dict[str, str], "allowedEnvVars": list[str], "onFailure": _ON_FAILURE}
HOOK_TYPES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "command": (("command",), _COMMON | _COMMAND),
    "http": (("url",), _COMMON | _HTTP),
    "mcp_tool": (("server", "tool"), _COMMON | {"server": str, "tool": str, "input": dict, "onFailure": Any}),
    "prompt": (("prompt",), _COMMON | {"prompt": str, "model": str, "continueOnBlock": bool}),
    "agent": (("prompt",), _COMMON | {"prompt": str, "model": str}),
}

# Keys of other tools' hooks, by what does their job here.
_EQUIVALENTS = {
    "write a permission rule in `if`": ("when", "condition", "conditions", "filter", "pattern", "paths"),
    "write the tool's name in the group's `matcher`": ("tool", "tools", "toolName", "tool_name"),
    "put NAME=VALUE in front of the command": ("env", "environment"),
    "put cd in front of the command": ("cwd", "workingDirectory"),
    "write `timeout`, in seconds": ("timeoutMs", "timeout_ms", "timeoutSec"),
    "write `async`": ("background",),
}
_FOREIGN_KEYS = {key: IgnoredKey(" of a hook", fix) for fix, keys in _EQUIVALENTS.items() for key in keys}
_BELONGS_IN_GROUP = IgnoredKey(' here: it belongs beside the list "hooks" that holds this entry')
_BELONGS_IN_ENTRY = IgnoredKey(" here: it belongs in the hook's own entry")


def _check_entry(entry: dict[str, Any]) -> None:
    url = entry.get("url")
    if entry["type"] == "http" and isinstance(url, str) and not is_url(url):
        raise InvalidInput(f"url: {shorten(url, 80)!r} is not a URL", path=("url",))


def _finish(reader: HookReader, hook: Hook, at: KeyPath) -> Hook:
    _, valid = reader.format.types[hook.kind]
    reader.report_keys(hook.entry, at, valid, _FOREIGN_KEYS | {"matcher": _BELONGS_IN_GROUP})
    return replace(hook, is_async=True) if hook.kind == "command" and hook.entry.get("asyncRewake") else hook


HOOK_FORMAT = HookFormat(
    dialect=HOOKS,
    plugin_hooks=Location((HOOKS_FILE,), "hooks"),
    decoding=Decoding(invalid_bytes=True),
    file_keys={"hooks": dict, "description": str, "modules": Any, "$schema": Any},
    group_keys={"matcher": str, "hooks": list},
    types=HOOK_TYPES,
    guard_events=("PreToolUse", "PermissionRequest", "PreSkillShellCommand"),
    code_key="modules",
    ignored_group_keys=_FOREIGN_KEYS | dict.fromkeys(("if", "timeout", "async", "once"), _BELONGS_IN_ENTRY),
    check_entry=_check_entry,
    finish=_finish,
)
