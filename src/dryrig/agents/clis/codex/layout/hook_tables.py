"""How Codex reads hooks. One entry of the wrong shape voids its whole file."""

import re
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from dryrig.agents.clis.codex.layout.manifest import is_installed, paths_under
from dryrig.agents.hooks.matching import diagnose_hook, missing_tool, missing_tools
from dryrig.agents.loader.common_format import HOOKS_FILE, PLUGIN_ROOT
from dryrig.agents.loader.fields import LoadError, check_fields, located_in
from dryrig.agents.loader.folder import IgnoredKey
from dryrig.agents.loader.hook_tables import WRAP_EVENTS, HookReader
from dryrig.agents.loader.layout import KeyTypes, Loader
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import shorten
from dryrig.files.documents import KeyPath
from dryrig.rules import layout, plugins, portability, startup

_COUNT = Annotated[int, Meta(ge=0)] | None
_COMMON: dict[str, Any] = {"type": str, "timeout": _COUNT, "statusMessage": str | None}
_COMMAND = {"command": str, "commandWindows": str | None, "async": bool, "additionalContextLimit": _COUNT}
HOOK_TYPES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "command": (("command",), _COMMON | _COMMAND),
    "mcp_tool": (("server", "tool"), _COMMON | {"server": str, "tool": str, "input": dict}),
    "prompt": ((), {}),
    "agent": ((), {}),
}
# Codex accepts these types, whatever their keys, even where it does not run them.
_NOT_RUN = ("prompt", "agent")
# Keys of other CLIs' hooks.
_IGNORED_KEYS = {
    "if": IgnoredKey(", so the hook starts for whatever its matcher matches", "put the test into the hook itself"),
    "args": IgnoredKey(", so the command runs without them", "put them into `command`", "error"),
    "asyncRewake": IgnoredKey(", so the session waits for the hook", 'add "async": true'),
    "onFailure": IgnoredKey(", so a hook that fails lets the action go on", "write the hook to exit 2 with a reason"),
    "matcher": IgnoredKey(", so the hook starts for everything", 'move it beside the list "hooks"'),
}
_DEFAULT_VALUES: tuple[Any, ...] = (None, False, [], "continue")
_PROJECT_PATH = lazy_pattern(r"""\$(?:\{CLAUDE_PROJECT_DIR\}|CLAUDE_PROJECT_DIR\b)"?/""")
_HANDLES_UNSET_PROJECT = lazy_pattern(r"CLAUDE_PROJECT_DIR(=|:-)|-[nz] \W*CLAUDE_PROJ")
_ROOT = lazy_pattern(r"\$(?:\{(?:CLAUDE_)?PLUGIN_ROOT\}|(?:CLAUDE_)?PLUGIN_ROOT\b)")


class CodexHookReader(HookReader):
    """Checks a whole table before it reads any hook."""

    GROUP_KEYS: ClassVar[KeyTypes] = {"matcher": str | None, "hooks": list}
    IGNORED_GROUP_KEYS = dict.fromkeys(("if", "timeout", "async"), IgnoredKey(" here"))

    def read_file(self, data: dict[str, Any], at: KeyPath = ()) -> list[Hook]:
        with located_in(self.document, at):
            check_fields(data, {"hooks": dict, "description": str | None})
            if "modules" in data:
                fix = "run it under Claude Code, or give Codex a hooks file of its own in .codex-plugin/plugin.json"
                raise LoadError("Codex has no mods, and takes no key 'modules'", path=("modules",), fix=fix)
            for key in data:
                if key not in ("hooks", "description"):
                    is_event = key in self.events or key in self.loader.dialect.missing_events
                    cause = f"Codex takes no key {shorten(key, 80)!r} beside `hooks` and `description`"
                    raise LoadError(cause, path=(key,), fix=WRAP_EVENTS if is_event else "remove it")
        return self.read_table(data.get("hooks", {}), (*at, "hooks"))

    def read_table(self, table: Any, at: KeyPath = ("hooks",)) -> list[Hook]:
        for event in filter(self.events.__contains__, table):
            with located_in(self.document, at):
                check_fields(table, {event: list[dict[str, Any]]})
            for index, group in enumerate(table[event]):
                with located_in(self.document, (*at, event, index)):
                    check_fields(group, self.GROUP_KEYS)
                for number, entry in enumerate(group.get("hooks", [])):
                    with located_in(self.document, (*at, event, index, "hooks", number)):
                        self.check_entry(entry)
        # Codex itself writes the key `state`.
        return super().read_table({event: groups for event, groups in table.items() if groups and event != "state"}, at)

    def check_entry(self, entry: Any) -> None:
        check_fields(entry, {"type": str}, required=["type"])
        if entry["type"] == "http" and "http" not in self.loader.layout.hook_types:
            raise LoadError("Codex has no http hooks", path=("type",), fix="use a command hook that calls the URL")
        if entry["type"] not in _NOT_RUN and isinstance(entry.get("timeout"), float):
            raise LoadError("Codex takes a timeout only in whole seconds", path=("timeout",), fix="remove the decimals")
        super().check_entry(entry)

    def finish(self, hook: Hook, at: KeyPath) -> Hook | None:
        loader, spec = self.loader, self.loader.dialect.events[hook.event]
        required, valid = loader.layout.hook_types[hook.kind]
        if hook.kind in _NOT_RUN and hook.kind not in spec.hook_types:
            self.drop(f"Codex runs no {hook.kind} hook", (*at, "prompt"), fix="use a command hook")
            return None
        if not all(hook.entry[key].strip() for key in required):
            self.drop(f"its {required[0]} is empty", (*at, required[0]))
            return None
        for key, value in hook.entry.items():
            if key not in valid and value not in _DEFAULT_VALUES:
                loader.report_ignored_key(key, _IGNORED_KEYS.get(key) or IgnoredKey.unknown(key, valid), hook.place)
        if spec.max_timeout and (hook.timeout or 0) > spec.max_timeout:
            message = f"Codex gives a {hook.event} hook at most {spec.max_timeout:g} s, whatever its timeout"
            loader.report(layout.IGNORED_VALUE, message, hook.place, severity="note")
        return replace(hook, is_async=False) if hook.event == "SessionEnd" else hook


def read_plugin_hooks(loader: Loader) -> None:
    """Add the hooks that the manifest holds or names. If Codex can use none of that, it reads the default file."""
    inline, files, root = loader.declared("hooks"), [], loader.root
    if inline and all(isinstance(table, dict) for _, table in inline):
        try:
            reader = CodexHookReader(loader, loader.manifest, root)
            loader.plugin.hooks.extend([hook for at, table in inline for hook in reader.read_file(table, at)])
            return
        except InvalidInput as error:
            loader.report_error(plugins.HOOKS_FILE_VOID, "no hook in the manifest loads", error)
    else:
        files = paths_under(loader, "hooks")
    for path in files or [root / HOOKS_FILE]:
        if is_installed(loader, path):
            loader.plugin.hooks.extend(CodexHookReader.read_path(loader, path, root))


def lint_hooks(loader: Loader) -> None:
    """Report matchers that name missing tools, and command lines that cannot work."""
    for hook in loader.plugin.hooks:
        if (missing := missing_tools(loader.dialect, hook)) and not diagnose_hook(loader.dialect, hook):
            cause = missing_tool(loader.dialect, missing[0])
            message = f"part of the matcher has no effect: {cause.message}"
            loader.report(portability.UNSUPPORTED, message, hook.place, severity="note", fix=cause.fix)
        _lint_command(loader, hook)


def _lint_command(loader: Loader, hook: Hook) -> None:
    command, subject = hook.command, f"the {hook.event} hook"
    if _PROJECT_PATH.search(command) and not _HANDLES_UNSET_PROJECT.search(command):
        message = f"{subject} starts a path with $CLAUDE_PROJECT_DIR, which Codex does not set"
        loader.report(portability.UNSET_VARIABLE, message, hook.place, fix="write ${CLAUDE_PROJECT_DIR:-$PWD}")
    elif hook.plugin_root is None and _ROOT.search(command):
        message = f"{subject} fails: only a plugin has a root"
        loader.report(startup.NO_PLUGIN_ROOT, message, hook.place, fix="use a path relative to the project")
    elif "${user_config." in command:
        message = f"{subject} fails: Codex has no plugin options"
        loader.report(portability.UNSET_VARIABLE, message, hook.place, fix="use an environment variable")
    else:
        # Codex puts the root into the text itself, so single quotes do no harm.
        command = re.sub(r"'(\$\{(?:CLAUDE_)?PLUGIN_ROOT\}[^'\"$`]*)'", r'"\1"', command)
        check_hook_command(loader, replace(hook, command=_ROOT.sub(PLUGIN_ROOT, command)))
