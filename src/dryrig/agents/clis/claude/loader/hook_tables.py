"""Tables of hooks, wherever they stand. A bad entry is dropped, unless it may be a guard: then all is refused."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.loader.folder import check_fields
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput, nearest, unknown
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath

GUARD_EVENTS = ("PreToolUse", "PermissionRequest", "PreSkillShellCommand")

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
# For each type of hook: its required keys, and the type of each key.
HOOK_TYPES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "command": (("command",), _COMMON | _COMMAND),
    "http": (("url",), _COMMON | _HTTP),
    "mcp_tool": (("server", "tool"), _COMMON | {"server": str, "tool": str, "input": dict, "onFailure": Any}),
    "prompt": (("prompt",), _COMMON | {"prompt": str, "model": str, "continueOnBlock": bool}),
    "agent": (("prompt",), _COMMON | {"prompt": str, "model": str}),
}
# Keys that work one level up or down, and so are surely meant to work here.
_BELONGS_IN_GROUP = ("matcher",)
_BELONGS_IN_ENTRY = ("if", "timeout", "async", "once")
# Keys that other tools' hooks have, with what does their work here.
_FROM_ELSEWHERE = {
    **dict.fromkeys(
        ("when", "condition", "conditions", "filter", "pattern", "paths"), "write a permission rule in `if`"
    ),
    **dict.fromkeys(("tool", "tools", "toolName", "tool_name"), "write the tool's name in the group's `matcher`"),
    **dict.fromkeys(("env", "environment"), "put NAME=VALUE in front of the command"),
    **dict.fromkeys(("cwd", "workingDirectory"), "put cd in front of the command"),
    **dict.fromkeys(("timeoutMs", "timeout_ms", "timeoutSec"), "write `timeout`, in seconds"),
    "background": "write `async`",
}


class BrokenGuard(InvalidInput):
    """A hook that may be a guard cannot be loaded, so the CLI applies nothing that it stands in."""


@dataclass
class HookReader:
    folder: Folder
    document: Document
    plugin_root: Path | None = None
    owner: str | None = None

    def table(self, table: Any, at: KeyPath) -> list[Hook]:
        """The hooks in a mapping from event to groups."""
        if not isinstance(table, dict):
            self._drop("`hooks` must be a mapping from event names to lists", at, guard=holds_guards(table))
            return []
        hooks = []
        for event, groups in table.items():
            here = (*at, event)
            if event == "hooks":
                cause = "the events go directly in this mapping, without a second `hooks` around them"
                self._drop(cause, here, guard=holds_guards(groups, listed=False))
            elif event not in EVENTS:
                guard = isinstance(groups, dict) and holds_guards(groups, listed=False)
                self._drop(unknown("hook event", event, EVENTS), here, guard=guard, code="unknown-event")
            elif isinstance(groups, list):
                for index, group in enumerate(groups):
                    hooks += self._group(event, group, (*here, index))
            elif groups is not None:
                cause = f'{event} must be a list: [{{"matcher": ..., "hooks": [...]}}]'
                self._drop(cause, here, guard=event in GUARD_EVENTS or holds_guards(groups, listed=False))
        return hooks

    def refuse_guards_outside(self, mapping: dict[str, Any], free_keys: Any = ()) -> None:
        """Look at what stands beside `hooks` in a file."""
        for key, value in mapping.items():
            if key in EVENTS and value:
                cause = f'{key} stands outside the "hooks" object; wrap the events in {{"hooks": {{...}}}}'
                self._drop(cause, (key,), guard=key in GUARD_EVENTS, code="hooks-not-wrapped")
            elif key != "hooks" and key not in free_keys and holds_guards(value):
                advice = "; did you mean 'hooks'?" if nearest(key, ["hooks"]) else ""
                self._drop(f'{shorten(key, 80)!r} holds hooks outside the "hooks" object{advice}', (key,), guard=True)

    def _group(self, event: str, group: Any, at: KeyPath) -> list[Hook]:
        guard = event in GUARD_EVENTS
        try:
            if isinstance(group, dict) and "hooks" not in group and ("type" in group or "command" in group):
                raise InvalidInput('a hook must stand in a group: {"matcher": ..., "hooks": [HOOK]}')
            check_fields(group, {"matcher": str, "hooks": list}, required=["hooks"])
        except InvalidInput as error:
            guard = guard or holds_guards(group, listed=False)
            self._drop(f"{event}: {error.cause}", at + error.path, guard=guard)
            return []
        self._check_keys(group, ("matcher", "hooks"), _BELONGS_IN_ENTRY, "in the hook's own entry", at)
        hooks = []
        for index, entry in enumerate(group["hooks"]):
            here = (*at, "hooks", index)
            try:
                hooks.append(self._entry(event, group.get("matcher"), entry, here))
            except InvalidInput as error:
                self._drop(f"{event} hook: {error.cause}", here + error.path, guard=guard)
        return hooks

    def _entry(self, event: str, matcher: str | None, entry: Any, at: KeyPath) -> Hook:
        check_fields(entry, {"type": str}, required=["type"])
        kind = entry["type"]
        if kind not in HOOK_TYPES:
            raise InvalidInput(unknown("hook type", kind, HOOK_TYPES), path=("type",))
        required, kinds = HOOK_TYPES[kind]
        check_fields(entry, kinds, required)
        if kind == "http" and not is_url(entry["url"]):
            raise InvalidInput(f"url: {shorten(entry['url'], 80)!r} is not a URL", path=("url",))
        self._check_keys(entry, kinds, _BELONGS_IN_GROUP, 'beside the list "hooks" that holds this entry', at)
        is_command = kind == "command"
        return Hook(
            event=event,
            kind=kind,
            command="/".join(entry[key] for key in required),
            args=tuple(entry["args"]) if is_command and "args" in entry else None,
            matcher=matcher,
            condition=entry.get("if"),
            timeout=entry.get("timeout"),
            is_async=is_command and (entry.get("async", False) or entry.get("asyncRewake", False)),
            plugin_root=self.plugin_root,
            origin=self.folder.root,
            owner=self.owner,
            place=self.document.place((*at, required[0])),
            entry=entry,
        )

    def _check_keys(self, mapping: dict[str, Any], valid: Any, misplaced: Any, home: str, at: KeyPath) -> None:
        for key in misplaced:
            if key in mapping:
                message = f"Claude Code ignores the key {key!r} here; it belongs {home}"
                self.folder.warn("ignored-key", "warning", message, self.document.place((*at, key)))
        others = [key for key in mapping if key not in misplaced and key not in valid]
        for key in (key for key in others if key in _FROM_ELSEWHERE):
            message = f"Claude Code ignores the key {key!r} of a hook; {_FROM_ELSEWHERE[key]}"
            self.folder.warn("ignored-key", "warning", message, self.document.place((*at, key)))
        self.folder.warn_unknown_keys(self.document, at, [key for key in others if key not in _FROM_ELSEWHERE], valid)

    def _drop(self, cause: str, at: KeyPath, *, guard: bool, code: str = "hook-dropped") -> None:
        place = self.document.place(at)
        if guard:
            raise BrokenGuard(cause, place)
        self.folder.warn(code, "error", f"this never runs: {cause}", place)


def read_hooks_file(folder: Folder, path: Path) -> list[Hook]:
    """A plugin's hooks.json."""
    try:
        document = folder.read_json(path)
    except InvalidInput as error:
        folder.warn("hooks-file-void", "error", f"no hook in this file loads: {error.cause}", error.place or path)
        return []
    data, reader = document.data, HookReader(folder, document, folder.root)
    reader.refuse_guards_outside(data)
    table = data.get("hooks")
    if table is not None and not isinstance(table, dict):
        raise BrokenGuard("`hooks` must be a mapping from event names to lists", document.place(("hooks",)))
    hooks = reader.table(table or {}, ("hooks",))
    kinds = {"hooks": dict, "description": str, "modules": Any, "$schema": Any}
    try:
        check_fields(data, kinds, required=[] if "modules" in data else ["hooks"])
    except InvalidInput as error:
        folder.warn(
            "hooks-file-void", "error", f"no hook in this file loads: {error.cause}", document.place(error.path)
        )
        return []
    folder.warn_unknown_keys(document, (), [key for key in data if key not in EVENTS], kinds)
    if data.get("modules"):
        message = "hooks in `modules` are code that only Claude Code can load, so they are not listed"
        folder.warn("not-inspected", "note", message, document.place(("modules",)))
    return hooks


def holds_guards(value: Any, *, listed: bool = True) -> bool:
    """Whether a guard's event is named inside `value`. With `listed`, a hook of no known event counts too."""
    if isinstance(value, list):
        return any(holds_guards(item, listed=listed) for item in value)
    if not isinstance(value, dict):
        return False
    if listed and isinstance(value.get("hooks"), list) and value["hooks"]:
        return True
    return any(
        bool(inner) if key in GUARD_EVENTS else holds_guards(inner, listed=listed and key not in EVENTS)
        for key, inner in value.items()
    )


def is_url(text: str) -> bool:
    found = re.match(r"\s*([A-Za-z][A-Za-z0-9+.-]*):/*(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)(?::([^/?#]*))?", text)
    if not found or found[1].lower() not in ("http", "https"):
        return bool(found)
    return bool(found[2]) and " " not in found[2].strip() and bool(re.fullmatch(r"\d{0,5}\s*", found[3] or ""))
