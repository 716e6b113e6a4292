"""How Codex reads hooks. One entry of the wrong shape voids its whole file."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta

from dryrig.agents.clis.codex.hooks import HOOKS
from dryrig.agents.hooks.matching import diagnose_hook, missing_tool, missing_tools
from dryrig.agents.loader.common_format import HOOKS_FILE, PLUGIN_ROOT
from dryrig.agents.loader.fields import LoadError, did_you_mean, likely_typo_of
from dryrig.agents.loader.folder import Decoding, Folder
from dryrig.agents.loader.hook_tables import HookFormat, HookReader, IgnoredKey
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.manifest import Location, Manifest
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import Hook, Plugin
from dryrig.core.text import shorten
from dryrig.files.documents import KeyPath
from dryrig.rules import layout, portability, startup

_COUNT = Annotated[int, Meta(ge=0)] | None
_COMMON: dict[str, Any] = {"type": str, "timeout": _COUNT, "statusMessage": str | None}
_COMMAND = {"command": str, "commandWindows": str | None, "async": bool, "additionalContextLimit": _COUNT}
HOOK_TYPES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "command": (("command",), _COMMON | _COMMAND),
    "mcp_tool": (("server", "tool"), _COMMON | {"server": str, "tool": str, "input": dict}),
    "prompt": ((), {}),
    "agent": ((), {}),
}
# Codex accepts these types, but never runs them.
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
_PROJECT_PATH = re.compile(r"""\$(?:\{CLAUDE_PROJECT_DIR\}|CLAUDE_PROJECT_DIR\b)"?/""")
_HANDLES_UNSET_PROJECT = re.compile(r"CLAUDE_PROJECT_DIR(=|:-)|-[nz] \W*CLAUDE_PROJ")
_ROOT = re.compile(r"\$(?:\{(?:CLAUDE_)?PLUGIN_ROOT\}|(?:CLAUDE_)?PLUGIN_ROOT\b)")


def _check_entry(entry: dict[str, Any]) -> None:
    if entry["type"] == "http":
        raise LoadError("Codex has no http hooks", path=("type",), fix="use a command hook that calls the URL")
    if entry["type"] not in _NOT_RUN and isinstance(entry.get("timeout"), float):
        raise LoadError("Codex takes a timeout only in whole seconds", path=("timeout",), fix="remove the decimals")


def _finish(reader: HookReader, hook: Hook, at: KeyPath) -> Hook | None:
    folder, (required, valid) = reader.folder, reader.format.types[hook.kind]
    if hook.kind in _NOT_RUN:
        message = f"this hook never runs: Codex runs no {hook.kind} hook"
        folder.report(startup.HOOK_DROPPED, message, hook.place, fix="use a command hook")
        return None
    if not all(hook.entry[key].strip() for key in required):
        folder.report(startup.HOOK_DROPPED, f"this hook never runs: its {required[0]} is empty", hook.place)
        return None
    for key, value in hook.entry.items():
        if key not in valid and value not in _DEFAULT_VALUES:
            guess = likely_typo_of(key, valid)
            unlisted = IgnoredKey(did_you_mean(guess), severity="warning" if guess else "note")
            effect, fix, severity = _IGNORED_KEYS.get(key, unlisted)
            message = f"Codex ignores the key {shorten(key, 80)!r}{effect}"
            folder.report(layout.IGNORED_KEY, message, hook.place, severity=severity, fix=fix)
    limit = reader.format.dialect.events[hook.event].max_timeout
    if limit and (hook.timeout or 0) > limit:
        message = f"Codex gives a {hook.event} hook at most {limit:g} s, whatever its timeout"
        folder.report(layout.IGNORED_VALUE, message, hook.place, severity="note")
    return replace(hook, is_async=False) if hook.event == "SessionEnd" else hook


HOOK_FORMAT = HookFormat(
    dialect=HOOKS,
    plugin_hooks=Location((HOOKS_FILE,), "hooks", "replaces-if-usable"),
    project_files=(".codex/hooks.json",),
    decoding=Decoding(),
    file_keys={"hooks": dict, "description": str | None},
    group_keys={"matcher": str | None, "hooks": list},
    types=HOOK_TYPES,
    strict=True,
    state_keys=("state",),
    ignored_group_keys=dict.fromkeys(("if", "timeout", "async"), IgnoredKey(" here")),
    check_entry=_check_entry,
    finish=_finish,
)


def lint_hooks(cli: Layout, manifest: Manifest, plugin: Plugin) -> None:
    """Report matchers that name missing tools, and command lines that cannot work."""
    dialect = cli.hooks.dialect
    for hook in plugin.hooks:
        if (missing := missing_tools(dialect, hook)) and not diagnose_hook(dialect, hook):
            cause = missing_tool(dialect, missing[0])
            message = f"part of the matcher has no effect: {cause.message}"
            manifest.folder.report(portability.UNSUPPORTED, message, hook.place, severity="note", fix=cause.fix)
        _lint_command(manifest.folder, hook)


def _lint_command(folder: Folder, hook: Hook) -> None:
    command, subject = hook.command, f"the {hook.event} hook"
    if _PROJECT_PATH.search(command) and not _HANDLES_UNSET_PROJECT.search(command):
        message = f"{subject} starts a path with $CLAUDE_PROJECT_DIR, which Codex does not set"
        folder.report(portability.UNSET_VARIABLE, message, hook.place, fix="write ${CLAUDE_PROJECT_DIR:-$PWD}")
    elif hook.plugin_root is None and _ROOT.search(command):
        message = f"{subject} fails: only a plugin has a root"
        folder.report(startup.NO_PLUGIN_ROOT, message, hook.place, fix="use a path relative to the project")
    elif "${user_config." in command:
        message = f"{subject} fails: Codex has no plugin options"
        folder.report(portability.UNSET_VARIABLE, message, hook.place, fix="use an environment variable")
    else:
        # Codex puts the root into the text itself, so single quotes do no harm.
        command = re.sub(r"'(\$\{(?:CLAUDE_)?PLUGIN_ROOT\}[^'\"$`]*)'", r'"\1"', command)
        check_hook_command(folder, replace(hook, command=_ROOT.sub(PLUGIN_ROOT, command)))
