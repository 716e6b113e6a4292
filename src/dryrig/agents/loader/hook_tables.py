"""Hook tables, of the form `{EVENT: [{"matcher": ..., "hooks": [ENTRY]}]}`, in any file."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.matching import missing_event
from dryrig.agents.loader.fields import LoadError, check_fields, did_you_mean, fix_of, located_in
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.manifest import InlineTable, Location, Manifest, rejection
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Rule, Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.typos import nearest, unknown
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import layout, notes, plugins, portability, startup

_NOT_IN_A_GROUP = 'a hook must be inside a group: {"matcher": ..., "hooks": [HOOK]}'
_NOT_A_TABLE = "`hooks` must be a mapping from event names to lists"
_WRAP = 'wrap the events in {"hooks": {...}}'


class IgnoredKey(NamedTuple):
    """A key that a CLI ignores although it was evidently meant to work. `effect` continues the message."""

    effect: str
    fix: str = ""
    severity: Severity = "warning"


@dataclass(frozen=True, kw_only=True)
class HookFormat:
    """How a CLI reads hook tables.

    Args:
        dialect: How it runs hooks, which includes the names of its events.
        plugin_hooks: Where a plugin declares hooks.
        project_files: The hooks files of a project, apart from its settings.
        decoding: The encodings that a hooks file may have.
        file_keys: The types of the keys at the top of a hooks file.
        group_keys: The types of the keys of a group.
        types: For each type of hook, its required keys and the types of all its keys.
        strict: Whether any value of the wrong shape, or an unknown key at the top, voids the whole file. A table in
            the manifest then has the form of a file. Otherwise a malformed hook is dropped alone.
        guard_events: The events on which a malformed hook is not dropped alone, but makes the CLI reject the whole
            plugin or settings file.
        code_key: The key of a hooks file that lists hooks written as code. Such a file needs no `hooks`.
        state_keys: Keys among the events that the CLI itself writes.
        ignored_group_keys: Keys that are often put in a group by mistake.
        check_entry: Takes an entry with a `type`. Raises InvalidInput for a fault that `types` cannot express.
        finish: Takes a new hook and the key path of its entry. Reports the keys that the CLI ignores, and returns the
            hook as the CLI runs it, or None if the CLI drops it.
    """

    dialect: HookDialect
    plugin_hooks: Location
    project_files: tuple[str, ...] = ()
    decoding: Decoding
    file_keys: Mapping[str, Any]
    group_keys: Mapping[str, Any]
    types: Mapping[str, tuple[tuple[str, ...], Mapping[str, Any]]]
    strict: bool = False
    guard_events: tuple[str, ...] = ()
    code_key: str = ""
    state_keys: tuple[str, ...] = ()
    ignored_group_keys: Mapping[str, IgnoredKey] = field(default_factory=dict)
    check_entry: Callable[[dict[str, Any]], None] = lambda entry: None
    finish: Callable[[HookReader, Hook, KeyPath], Hook | None] = lambda reader, hook, at: hook

    @functools.cached_property
    def events(self) -> dict[str, str]:
        """The portable name of each event, by the name that the CLI's files use."""
        return {spec.native_name or name: name for name, spec in self.dialect.events.items()}


class MalformedGuard(LoadError):
    """Raised when a hook that may be a guard cannot be loaded, so that the CLI rejects what contains it."""


@dataclass
class HookReader:
    """Reads the hook tables of one document. `plugin_root` and `owner` are passed on to each `Hook`."""

    folder: Folder
    format: HookFormat
    document: Document
    plugin_root: Path | None = None
    owner: str | None = None

    def read_file(self, data: dict[str, Any], at: KeyPath = ()) -> list[Hook]:
        """Return the hooks in `{"hooks": TABLE}`. Raises InvalidInput if the CLI loads none of them."""
        format = self.format
        if format.strict:
            with located_in(self.document, at):
                self._check_file_strictly(data)
            return self.read_table(data.get("hooks", {}), (*at, "hooks"))
        self.check_outside_table(data)
        table = data.get("hooks")
        if table is not None and not isinstance(table, dict):
            self._drop(_NOT_A_TABLE, ("hooks",), is_guard=True)
        hooks = self.read_table(table or {}, ("hooks",))
        with located_in(self.document):
            check_fields(data, format.file_keys, required=[] if format.code_key in data else ["hooks"])
        other_keys = [key for key in data if key not in format.events]
        self.folder.report_unknown_keys(self.document, (), other_keys, format.file_keys)
        if data.get(format.code_key):
            message = (
                f"hooks in `{format.code_key}` are code that only {self.folder.title} can load, so they are not listed"
            )
            self.folder.report(notes.NOT_INSPECTED, message, self.document.place((format.code_key,)))
        return hooks

    def read_table(self, table: Any, at: KeyPath) -> list[Hook]:
        """Return the hooks in a mapping from events to groups. Raises InvalidInput if the CLI loads none of them."""
        if not isinstance(table, dict):
            self._drop(_NOT_A_TABLE, at, is_guard=self._has_guards(table))
            return []
        if self.format.strict:
            self._check_table_strictly(table, at)
        hooks = []
        for event, groups in table.items():
            here = (*at, event)
            if event not in self.format.events:
                self._report_unknown_event(event, groups, here)
            elif isinstance(groups, list):
                for index, group in enumerate(groups):
                    hooks += self._read_group(event, group, (*here, index))
            elif groups is not None:
                cause = f'{event} must be a list: [{{"matcher": ..., "hooks": [...]}}]'
                self._drop(cause, here, is_guard=self._is_guard(event, groups))
        return hooks

    def check_outside_table(self, data: dict[str, Any], other_keys: Collection[str] = ()) -> None:
        """Report the hooks that are beside the key `hooks` of a file, except under one of `other_keys`."""
        for key, value in data.items():
            if key in self.format.events and value:
                cause = f'{key} is outside the "hooks" object'
                is_guard = key in self.format.guard_events
                self._drop(cause, (key,), is_guard=is_guard, rule=startup.HOOKS_NOT_WRAPPED, fix=_WRAP)
            elif key != "hooks" and key not in other_keys and self._has_guards(value):
                cause = f'{shorten(key, 80)!r} holds hooks outside the "hooks" object'
                self._drop(cause + did_you_mean(nearest(key, ["hooks"])), (key,), is_guard=True)

    def report_keys(
        self, mapping: dict[str, Any], at: KeyPath, valid: Collection[str], known: Mapping[str, IgnoredKey]
    ) -> None:
        """Report the keys of a group or entry that are not `valid`, each on its own line."""
        for key in mapping:
            if key in known and key not in valid:
                effect, fix, severity = known[key]
                message = f"{self.folder.title} ignores the key {key!r}{effect}"
                self.folder.report(
                    layout.IGNORED_KEY, message, self.document.place((*at, key)), severity=severity, fix=fix
                )
        self.folder.report_unknown_keys(self.document, at, [key for key in mapping if key not in known], valid)

    def _check_file_strictly(self, data: dict[str, Any]) -> None:
        format = self.format
        check_fields(data, format.file_keys)
        for key in data:
            if key not in format.file_keys:
                allowed = " and ".join(f"`{name}`" for name in format.file_keys)
                fix = _WRAP if key in format.events or key in format.dialect.missing_events else "remove it"
                cause = f"{self.folder.title} takes no key {shorten(key, 80)!r} beside {allowed}"
                raise LoadError(cause, path=(key,), fix=fix)

    def _check_table_strictly(self, table: dict[str, Any], at: KeyPath) -> None:
        for event in filter(self.format.events.__contains__, table):
            with located_in(self.document, at):
                check_fields(table, {event: list[dict[str, Any]]})
            for index, group in enumerate(table[event]):
                with located_in(self.document, (*at, event, index)):
                    check_fields(group, self.format.group_keys)
                for number, entry in enumerate(group.get("hooks", [])):
                    with located_in(self.document, (*at, event, index, "hooks", number)):
                        self._check_entry(entry)

    def _check_entry(self, entry: Any) -> None:
        check_fields(entry, {"type": str}, required=["type"])
        self.format.check_entry(entry)
        if entry["type"] not in self.format.types:
            raise InvalidInput(unknown("hook type", entry["type"], self.format.types), path=("type",))
        required, types = self.format.types[entry["type"]]
        check_fields(entry, types, required)

    def _report_unknown_event(self, event: str, groups: Any, at: KeyPath) -> None:
        format = self.format
        if format.strict and (not groups or event in format.state_keys):
            return
        if event in format.dialect.missing_events:
            missing, place = missing_event(format.dialect, event), self.document.place(at)
            message = f"this hook never runs: {missing.message}"
            self.folder.report(portability.UNSUPPORTED, message, place, fix=missing.fix, event=event, unloads="hook")
        elif event == "hooks" and not format.strict:
            cause = "the events go directly in this mapping, without a second `hooks` around them"
            self._drop(cause, at, is_guard=self._is_guard(event, groups))
        else:
            is_guard = isinstance(groups, dict) and self._is_guard(event, groups)
            self._drop(unknown("hook event", event, format.events), at, is_guard=is_guard, rule=startup.UNKNOWN_EVENT)

    def _read_group(self, event: str, group: Any, at: KeyPath) -> list[Hook]:
        format = self.format
        try:
            is_entry = isinstance(group, dict) and (format.strict or "type" in group or "command" in group)
            if is_entry and "hooks" not in group:
                raise InvalidInput(_NOT_IN_A_GROUP)
            check_fields(group, format.group_keys, required=["hooks"])
        except InvalidInput as error:
            self._drop(f"{event}: {error.cause}", at + error.path, is_guard=self._is_guard(event, group))
            return []
        self.report_keys(group, at, format.group_keys, format.ignored_group_keys)
        hooks = []
        for index, entry in enumerate(group["hooks"]):
            here = (*at, "hooks", index)
            try:
                self._check_entry(entry)
            except InvalidInput as error:
                is_guard = event in format.guard_events
                self._drop(f"{event} hook: {error.cause}", here + error.path, is_guard=is_guard, fix=fix_of(error))
                continue
            if hook := format.finish(self, self._make_hook(event, group.get("matcher"), entry, here), here):
                hooks.append(hook)
        return hooks

    def _make_hook(self, event: str, matcher: str | None, entry: dict[str, Any], at: KeyPath) -> Hook:
        required, types = self.format.types[entry["type"]]
        known = {key: value for key, value in entry.items() if key in types}
        timeout, unit = known.get("timeout"), self.format.dialect.timeout_unit
        return Hook(
            event=self.format.events[event],
            kind=entry["type"],
            command="/".join(entry[key] for key in required),
            args=tuple(known["args"]) if "args" in known else None,
            matcher=matcher,
            condition=known.get("if"),
            timeout=timeout * unit if timeout and unit != 1 else timeout,
            is_async=known.get("async", False),
            plugin_root=self.plugin_root,
            origin=self.folder.root,
            owner=self.owner,
            place=self.document.place((*at, required[0] if required else "prompt")),
            entry=entry,
        )

    def _drop(
        self, cause: str, at: KeyPath, *, is_guard: bool, rule: Rule = startup.HOOK_DROPPED, fix: str = ""
    ) -> None:
        place = self.document.place(at)
        if is_guard and self.format.guard_events:
            raise MalformedGuard(cause, place, fix=fix)
        self.folder.report(rule, f"this hook never runs: {cause}", place, fix=fix)

    def _is_guard(self, event: str, value: Any) -> bool:
        return event in self.format.guard_events or self._has_guards(value, any_group=False)

    def _has_guards(self, value: Any, *, any_group: bool = True) -> bool:
        """Return whether `value` names a guard event. With `any_group`, a group under no known event also counts."""
        if isinstance(value, list):
            return any(self._has_guards(item, any_group=any_group) for item in value)
        if not isinstance(value, dict):
            return False
        if any_group and isinstance(value.get("hooks"), list) and value["hooks"]:
            return True
        return any(
            bool(inner)
            if key in self.format.guard_events
            else self._has_guards(inner, any_group=any_group and key not in self.format.events)
            for key, inner in value.items()
        )


def read_hooks_file(folder: Folder, format: HookFormat, path: Path, plugin_root: Path | None) -> list[Hook]:
    """Return the hooks in a file, or report that it is void. Raises MalformedGuard for a malformed guard."""
    try:
        document = folder.read_object(path, format.decoding)
        return HookReader(folder, format, document, plugin_root).read_file(document.data)
    except MalformedGuard:
        raise
    except InvalidInput as error:
        folder.report_error(plugins.HOOKS_FILE_VOID, "no hook in this file loads", error, path)
        return []


def read_plugin_hooks(manifest: Manifest, format: HookFormat) -> list[Hook] | None:
    """Return the hooks of a plugin's files and manifest, or None if a file makes the CLI reject the plugin.

    Raises InvalidManifest if a table in the manifest does.
    """
    folder, location = manifest.folder, format.plugin_hooks
    sources = manifest.find(location)
    files = [source for source in sources if isinstance(source, Path)]
    if location.mode == "adds":
        # The manifest may name the default file again.
        files = list({os.path.realpath(path): path for path in files}.values())
    try:
        inline = _read_inline(manifest, format, [source for source in sources if isinstance(source, InlineTable)])
    except MalformedGuard as error:
        raise rejection(folder, error, folder.root) from None
    except InvalidInput as error:
        folder.report_error(plugins.HOOKS_FILE_VOID, "no hook in the manifest loads", error)
        inline, files = [], [folder.root / name for name in location.defaults]
    hooks, is_rejected = [], False
    for path in filter(manifest.installs, files):
        try:
            hooks += read_hooks_file(folder, format, path, folder.root)
        except MalformedGuard as error:
            folder.report_error(plugins.PLUGIN_REJECTED, f"{folder.title} rejects the whole plugin", error, path)
            is_rejected = True
    return None if is_rejected else hooks + inline


def _read_inline(manifest: Manifest, format: HookFormat, tables: list[InlineTable]) -> list[Hook]:
    reader = HookReader(manifest.folder, format, manifest.document, manifest.folder.root)
    read = reader.read_file if format.strict else reader.read_table
    return [hook for at, table in tables for hook in read(table, at)]
