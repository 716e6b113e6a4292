"""How Claude Code reads hooks. It drops a malformed hook alone, unless the hook may be a guard."""

import os
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryrig.agents.clis.claude.layout.mods import read_mod
from dryrig.agents.loader.common_format import HOOKS_FILE
from dryrig.agents.loader.fields import check_fields, corrected, did_you_mean, is_url, located_in
from dryrig.agents.loader.folder import IgnoredKey
from dryrig.agents.loader.hook_tables import NOT_A_TABLE, WRAP_EVENTS, HookReader, MalformedGuard
from dryrig.agents.loader.layout import KeyTypes, Loader
from dryrig.agents.plugin import Hook
from dryrig.core.edits import Repair
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.typos import nearest
from dryrig.files.documents import KeyPath
from dryrig.rules import plugins, startup

_FILE_KEYS = {"hooks": dict, "description": str, "modules": Any, "$schema": Any}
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


class ClaudeHookReader(HookReader):
    """Also looks for hooks outside the table, since a guard there is rejected too."""

    IGNORED_GROUP_KEYS = _FOREIGN_KEYS | dict.fromkeys(("if", "timeout", "async", "once"), _BELONGS_IN_ENTRY)

    def read_file(self, data: dict[str, Any]) -> list[Hook]:
        self.check_outside_table(data, {})
        table = data.get("hooks")
        if table is not None and not isinstance(table, dict) and self.loader.layout.guard_events:
            raise MalformedGuard(NOT_A_TABLE, self.document.place(("hooks",)))
        hooks = self.read_table(table or {})
        with located_in(self.document):
            check_fields(data, _FILE_KEYS, required=[] if "modules" in data else ["hooks"])
        self.loader.report_unknown_keys(self.document, (), [key for key in data if key not in self.events], _FILE_KEYS)
        read_mod(self.loader, self.document, self.path, self.loader.plugin.name)
        return hooks

    def check_outside_table(self, data: dict[str, Any], other_keys: KeyTypes) -> None:
        """Report the hooks that are beside the key `hooks` of a file, except under one of `other_keys`."""
        for key, value in data.items():
            if key in self.events and value:
                cause = f'{key} is outside the "hooks" object'
                edits = [] if "hooks" in data else [Repair(self.document.file, "wrap-hooks")]
                self.drop(cause, (key,), key, rule=startup.HOOKS_NOT_WRAPPED, fix=WRAP_EVENTS, edits=edits)
            elif key != "hooks" and key not in other_keys and self.has_guards(value):
                cause = f'{shorten(key, 80)!r} holds hooks outside the "hooks" object'
                cause += did_you_mean(nearest(key, ["hooks"]))
                self.drop(cause, (key,), value=value, edits=corrected(key, ["hooks"]))

    def report_unknown_event(self, event: str, groups: Any, at: KeyPath) -> None:
        if event == "hooks":
            self.drop("the events go directly in this mapping, without a second `hooks` around them", at, event, groups)
        else:
            super().report_unknown_event(event, groups, at)

    def check_entry(self, entry: Any) -> None:
        super().check_entry(entry)
        if entry["type"] == "http" and not is_url(entry["url"]):
            raise InvalidInput(f"url: {shorten(entry['url'], 80)!r} is not a URL", path=("url",))

    def finish(self, hook: Hook, at: KeyPath) -> Hook:
        _, valid = self.loader.layout.hook_types[hook.kind]
        known = _FOREIGN_KEYS | {"matcher": _BELONGS_IN_GROUP}
        self.loader.report_unknown_keys(self.document, at, hook.entry, valid, known)
        return replace(hook, is_async=True) if hook.kind == "command" and hook.entry.get("asyncRewake") else hook


def read_plugin_hooks(loader: Loader) -> None:
    """Add the hooks of the plugin's files and manifest. A malformed guard makes Claude Code reject the plugin."""
    hooks, root = [], loader.root
    # The manifest may name the default file again.
    files = {os.path.realpath(path): path for path in [*loader.existing(HOOKS_FILE), *loader.declared_paths("hooks")]}
    for path in files.values():
        try:
            hooks += ClaudeHookReader.read_path(loader, path, root)
        except MalformedGuard as error:
            loader.report_error(plugins.PLUGIN_REJECTED, "Claude Code rejects the whole plugin", error, path)
            loader.plugin = replace(loader.plugin, rejected=True, mcp_servers=[], mods=[])
    for at, table in loader.declared("hooks"):
        try:
            if isinstance(table, dict):
                hooks += ClaudeHookReader(loader, loader.manifest, root).read_table(table, at)
        except MalformedGuard as error:
            raise loader.rejection(error, root) from None
    if not loader.plugin.rejected:
        loader.plugin.hooks.extend(hooks)
