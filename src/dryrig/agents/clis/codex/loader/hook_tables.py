"""Tables of hooks. One entry of the wrong shape voids the whole file that it stands in."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from dryrig.agents.clis.codex.hooks import events
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.matching import RUNNABLE, why_never
from dryrig.agents.clis.codex.loader.files import read_object
from dryrig.agents.loader.folder import Folder, check_fields, near_miss
from dryrig.agents.plugin import Hook, Severity
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.text import shorten
from dryrig.files.documents import Document, KeyPath

_COUNT = Annotated[int, Meta(ge=0)] | None
_COMMON: dict[str, Any] = {"type": str, "timeout": _COUNT, "statusMessage": str | None}
_COMMAND = {"command": str, "commandWindows": str | None, "async": bool, "additionalContextLimit": _COUNT}
# For each type of hook: its required keys, and the type of each key.
HOOK_TYPES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "command": (("command",), _COMMON | _COMMAND),
    "mcp_tool": (("server", "tool"), _COMMON | {"server": str, "tool": str, "input": dict}),
    "prompt": ((), {}),
    "agent": ((), {}),
}
# Claude Code's keys, and what comes of ignoring each.
_IGNORED: dict[str, tuple[Severity, str]] = {
    "if": ("warning", "the hook starts for whatever its matcher matches; put the test into the hook itself"),
    "args": ("error", "the command runs without them; put them into `command`"),
    "asyncRewake": ("warning", 'the session waits for the hook; add "async": true'),
    "onFailure": ("warning", "a hook that fails lets the action go on; write the hook to exit 2 with a reason"),
    "matcher": ("warning", 'the hook starts for everything; move it beside the list "hooks"'),
}


@dataclass
class HookReader:
    folder: Folder
    document: Document
    plugin_root: Path | None = None

    def file(self, data: Any, at: KeyPath = ()) -> list[Hook]:
        """The hooks in `{"hooks": ...}`. Raises InvalidInput if Codex would take none of them."""
        with self.document.blame(at):
            check_fields(data, {"hooks": dict, "description": str | None})
            for key in (key for key in data if key not in ("hooks", "description")):
                is_event = key in EVENTS or key in events.ABSENT
                fix = 'wrap the events in {"hooks": {...}}' if is_event else "remove it"
                cause = f"Codex takes no key {shorten(key, 80)!r} beside `hooks` and `description`; {fix}"
                raise InvalidInput(cause, path=(key,))
        return self.table(data.get("hooks", {}), (*at, "hooks"))

    def table(self, table: dict[str, Any], at: KeyPath) -> list[Hook]:
        for event in table.keys() & EVENTS.keys():
            self._check(table, event, at)
        hooks = []
        for event, groups in table.items():
            if event in EVENTS:
                for index, group in enumerate(groups):
                    hooks += self._group(event, group, (*at, event, index))
            elif event in events.ABSENT and groups:
                self._warn("unsupported", "warning", f"this never runs: {events.why_absent(event)}", (*at, event))
            elif groups and event != "state":
                cause = unknown("hook event", event, EVENTS)
                self._warn("unknown-event", "error", f"this never runs: {cause}", (*at, event))
        return hooks

    def _check(self, table: dict[str, Any], event: str, at: KeyPath) -> None:
        with self.document.blame(at):
            check_fields(table, {event: list[dict[str, Any]]})
        for index, group in enumerate(table[event]):
            with self.document.blame((*at, event, index)):
                check_fields(group, {"matcher": str | None, "hooks": list})
            for number, entry in enumerate(group.get("hooks", [])):
                with self.document.blame((*at, event, index, "hooks", number)):
                    _check_entry(entry)

    def _group(self, event: str, group: dict[str, Any], at: KeyPath) -> list[Hook]:
        if "hooks" not in group:
            cause = 'a hook must stand in a group: {"matcher": ..., "hooks": [HOOK]}'
            self._warn("hook-dropped", "error", f"this never runs: {cause}", at)
        for key in (key for key in group if key not in ("matcher", "hooks") and "hooks" in group):
            is_meant = near_miss(key, ["matcher"]) or key in ("if", "timeout", "async")
            self._warn("ignored-key", "warning" if is_meant else "note", _ignores(key, " here"), (*at, key))
        entries = enumerate(group.get("hooks", []))
        hooks = (self._entry(event, group.get("matcher"), entry, (*at, "hooks", index)) for index, entry in entries)
        return [hook for hook in hooks if hook]

    def _entry(self, event: str, matcher: str | None, entry: dict[str, Any], at: KeyPath) -> Hook | None:
        kind, rules = entry["type"], EVENTS[event]
        required, kinds = HOOK_TYPES[kind]
        place = self.document.place((*at, required[0] if required else "prompt"))
        hook = Hook(
            event=event,
            kind=kind,
            command="/".join(entry[key] for key in required),
            matcher=matcher,
            timeout=entry.get("timeout"),
            is_async=kind == "command" and entry.get("async", False) and event != "SessionEnd",
            plugin_root=self.plugin_root,
            origin=self.folder.root,
            place=place,
            entry=entry,
        )
        if kind not in RUNNABLE or not all(entry[key].strip() for key in required):
            cause = why_never(hook) if kind not in RUNNABLE else f"its {required[0]} is empty"
            self.folder.warn("hook-dropped", "error", f"this never runs: {cause}", place)
            return None
        for key in (key for key in entry if key not in kinds and entry[key] not in (None, False, [], "continue")):
            guess = near_miss(key, kinds)
            severity, outcome = _IGNORED.get(key, ("warning", "") if guess else ("note", ""))
            ending = f", so {outcome}" if outcome else f"; did you mean {guess!r}?" if guess else ""
            self.folder.warn("ignored-key", severity, _ignores(key, ending), place)
        if rules.max_timeout and (hook.timeout or 0) > rules.max_timeout:
            message = f"Codex gives a {event} hook at most {rules.max_timeout:g} s, whatever its timeout"
            self.folder.warn("ignored-value", "note", message, place)
        return hook

    def _warn(self, code: str, severity: Severity, message: str, at: KeyPath) -> None:
        self.folder.warn(code, severity, message, self.document.place(at))


def _ignores(key: str, ending: str) -> str:
    return f"Codex ignores the key {shorten(key, 80)!r}{ending}"


def _check_entry(entry: Any) -> None:
    check_fields(entry, {"type": str}, required=["type"])
    kind = entry["type"]
    if kind == "http":
        raise InvalidInput("Codex knows no http hook; use a command hook that calls the URL", path=("type",))
    if kind not in HOOK_TYPES:
        raise InvalidInput(unknown("hook type", kind, HOOK_TYPES), path=("type",))
    if kind in RUNNABLE and isinstance(entry.get("timeout"), float):
        raise InvalidInput("Codex takes a timeout only in whole seconds; remove the decimals", path=("timeout",))
    required, kinds = HOOK_TYPES[kind]
    check_fields(entry, kinds, required)


def read_hooks_file(folder: Folder, path: Path, plugin_root: Path | None) -> list[Hook]:
    try:
        document = read_object(folder, path)
        return HookReader(folder, document, plugin_root).file(document.data)
    except InvalidInput as error:
        folder.warn("hooks-file-void", "error", f"no hook in this file loads: {error.cause}", error.place or path)
        return []
