"""`HookReader`, which reads tables of the form `{EVENT: [{"matcher": ..., "hooks": [ENTRY]}]}` in any file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from dryrig.agents.hooks.matching import missing_event
from dryrig.agents.loader.fields import LoadError, check_fields, corrected, edits_of, fix_of
from dryrig.agents.loader.folder import IgnoredKey
from dryrig.agents.loader.layout import KeyTypes, Loader
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Rule
from dryrig.core.edits import Edit, replacing
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import only_correction, unknown
from dryrig.files.documents import Document, KeyPath
from dryrig.rules import plugins, portability
from dryrig.rules.startup import HOOK_DROPPED, UNKNOWN_EVENT

WRAP_EVENTS = 'wrap the events in {"hooks": {...}}'
NOT_A_TABLE = "`hooks` must be a mapping from event names to lists"


class MalformedGuard(LoadError):
    """Raised when a hook that may be a guard cannot be loaded, so that the CLI rejects what contains it."""


class HookReader:
    """Reads the hooks of one document, and drops each malformed hook alone. A stricter CLI overrides its methods."""

    GROUP_KEYS: ClassVar[KeyTypes] = {"matcher": str, "hooks": list}
    IGNORED_GROUP_KEYS: ClassVar[dict[str, IgnoredKey]] = {}
    # The file that `read_path` reads.
    path: Path

    def __init__(self, loader: Loader, document: Document, plugin_root: Path | None, owner: str | None = None) -> None:
        self.loader, self.document, self.plugin_root, self.owner = loader, document, plugin_root, owner
        # The portable name of each event, by the name that the CLI's files use.
        self.events = {spec.native_name or name: name for name, spec in loader.dialect.events.items()}

    @classmethod
    def read_path(cls, loader: Loader, path: Path, plugin_root: Path | None) -> list[Hook]:
        """Return the hooks in a file, or report that it is void."""
        try:
            document = loader.read_object(path, loader.layout.hooks_decoding)
            reader = cls(loader, document, plugin_root)
            reader.path = path
            return reader.read_file(document.data)
        except MalformedGuard:
            raise
        except InvalidInput as error:
            loader.report_error(plugins.HOOKS_FILE_VOID, "no hook in this file loads", error, path)
            return []

    def read_file(self, data: dict[str, Any]) -> list[Hook]:
        """Return the hooks in `{"hooks": TABLE}`. Raises InvalidInput if the CLI loads none of them."""
        return self.read_table(data.get("hooks", {}))

    def read_table(self, table: Any, at: KeyPath = ("hooks",)) -> list[Hook]:
        """Return the hooks in a mapping from events to groups. Raises InvalidInput if the CLI loads none of them."""
        if not isinstance(table, dict):
            self.drop(NOT_A_TABLE, at, value=table)
            return []
        if isinstance(table.get("command"), str) and isinstance(event := table.get("event"), str):
            self.drop(f'a hook has no key "event"; write {{"{event}": [{{"hooks": [HOOK]}}]}}', (*at, "event"))
            return []
        hooks = []
        for event, groups in table.items():
            if event not in self.events:
                self.report_unknown_event(event, groups, (*at, event))
            elif isinstance(groups, list):
                for index, group in enumerate(groups):
                    hooks += self.read_group(event, group, (*at, event, index))
            elif groups is not None:
                self.drop(f'{event} must be a list: [{{"matcher": ..., "hooks": [...]}}]', (*at, event), event, groups)
        return hooks

    def report_unknown_event(self, event: str, groups: Any, at: KeyPath) -> None:
        if event in self.loader.dialect.missing_events:
            missing, place = missing_event(self.loader.dialect, event), self.document.place(at)
            message = f"this hook never runs: {missing.message}"
            self.loader.report(portability.UNSUPPORTED, message, place, fix=missing.fix, event=event, unloads="hook")
        else:
            table = groups if isinstance(groups, dict) else None
            edits = replacing(event, only_correction(event.replace("ToolCall", "ToolUse"), self.events))
            self.drop(unknown("hook event", event, self.events), at, event, table, rule=UNKNOWN_EVENT, edits=edits)

    def read_group(self, event: str, group: Any, at: KeyPath) -> list[Hook]:
        try:
            if isinstance(group, dict) and "hooks" not in group and ("type" in group or "command" in group):
                raise InvalidInput('a hook must be inside a group: {"matcher": ..., "hooks": [HOOK]}')
            check_fields(group, self.GROUP_KEYS, required=["hooks"])
        except InvalidInput as error:
            self.drop(f"{event}: {error.cause}", at + error.path, event, group, edits=edits_of(error))
            return []
        self.loader.report_unknown_keys(self.document, at, group, self.GROUP_KEYS, self.IGNORED_GROUP_KEYS)
        hooks = []
        for index, entry in enumerate(group["hooks"]):
            here = (*at, "hooks", index)
            try:
                self.check_entry(entry)
            except InvalidInput as error:
                self.drop(
                    f"{event} hook: {error.cause}", here + error.path, event, fix=fix_of(error), edits=edits_of(error)
                )
                continue
            if hook := self.finish(self.make_hook(event, group.get("matcher"), entry, here), here):
                hooks.append(hook)
        return hooks

    def check_entry(self, entry: Any) -> None:
        """Raise InvalidInput if an entry is malformed."""
        hook_types = self.loader.layout.hook_types
        check_fields(entry, {"type": str}, required=["type"])
        if entry["type"] not in hook_types:
            cause = unknown("hook type", entry["type"], hook_types)
            raise LoadError(cause, path=("type",), edits=corrected(entry["type"], hook_types))
        required, types = hook_types[entry["type"]]
        check_fields(entry, types, required)

    def make_hook(self, event: str, matcher: str | None, entry: dict[str, Any], at: KeyPath) -> Hook:
        required, types = self.loader.layout.hook_types[entry["type"]]
        known = {key: value for key, value in entry.items() if key in types}
        timeout, unit = known.get("timeout"), self.loader.dialect.timeout_unit
        return Hook(
            event=self.events[event],
            kind=entry["type"],
            command="/".join(entry[key] for key in required),
            args=tuple(known["args"]) if "args" in known else None,
            matcher=matcher,
            condition=known.get("if"),
            timeout=timeout * unit if timeout and unit != 1 else timeout,
            is_async=known.get("async", False),
            plugin_root=self.plugin_root,
            origin=self.loader.root,
            owner=self.owner,
            place=self.document.place((*at, required[0] if required else "prompt")),
            entry=entry,
            matcher_line=self.document.place((*at[:-2], "matcher")).line,
        )

    def finish(self, hook: Hook, at: KeyPath) -> Hook | None:
        """Report the keys that the CLI ignores, and return the hook as the CLI runs it, or None if it never does."""
        self.loader.report_unknown_keys(self.document, at, hook.entry, self.loader.layout.hook_types[hook.kind][1])
        return hook

    def drop(
        self,
        cause: str,
        at: KeyPath,
        event: str = "",
        value: Any = None,
        *,
        rule: Rule = HOOK_DROPPED,
        fix: str = "",
        edits: Sequence[Edit] = (),
    ) -> None:
        """Report that the malformed `value` under `event` does not load. Raises MalformedGuard if it may be a guard."""
        if event in self.loader.layout.guard_events or self.has_guards(value, any_group=not event):
            raise MalformedGuard(cause, self.document.place(at), fix=fix, edits=edits)
        self.loader.report(rule, f"this hook never runs: {cause}", self.document.place(at), fix=fix, edits=edits)

    def has_guards(self, value: Any, *, any_group: bool = True) -> bool:
        """Return whether `value` names a guard event. With `any_group`, a group under no known event also counts."""
        guard_events = self.loader.layout.guard_events
        if isinstance(value, list):
            return any(self.has_guards(item, any_group=any_group) for item in value)
        if not isinstance(value, dict) or not guard_events:
            return False
        if any_group and isinstance(value.get("hooks"), list) and value["hooks"]:
            return True
        return any(map(value.get, guard_events)) or any(
            self.has_guards(inner, any_group=any_group and key not in self.events) for key, inner in value.items()
        )
