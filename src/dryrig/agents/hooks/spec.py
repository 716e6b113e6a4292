"""`HookSpec`, the arguments of `run_hook` after they are checked, and `hook_spec`, which checks them."""

import dataclasses
import json
import os
import shlex
import uuid
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.arguments import checked_files
from dryrig.agents.hooks.dialect import HookDialect, InstalledPaths
from dryrig.agents.hooks.payloads import check_event
from dryrig.agents.hooks.status_lines import dialect_for, status_lines_in_home
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import DEFAULT_CLI, is_sandboxed, profile_for
from dryrig.agents.transcripts import Transcript
from dryrig.agents.world.session_ids import with_session_id, world_with_session_id
from dryrig.agents.world.world import World, parse_world
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import shorten
from dryrig.files.validation import convert, inside
from dryrig.sandbox.egress.rules import EgressArgument, EgressMode, validate_egress
from dryrig.sandbox.policy import SandboxMode, needs_sandbox
from dryrig.sandbox.process import validate_environment, validate_timeout

MAX_EVENTS = 1000
MAX_EVENT_BYTES = 32 * 2**20
MAX_EVENT_NESTING = 100
# Linux refuses to start a program with a longer argument.
MAX_COMMAND_BYTES = 128 * 1024 - 1


class HookSpec(msgspec.Struct, frozen=True, kw_only=True):
    """The checked arguments of `run_hook`."""

    hooks: tuple[Hook, ...]  # Those declared for the events, whatever their matchers say.
    plugin: Plugin | None  # Set if a whole plugin or project was given.
    events: tuple[dict[str, Any], ...]
    session_id: str  # For the events that give none.
    transcript: Transcript | None
    cli: str
    dialect: HookDialect
    env: dict[str, str]
    timeout: float
    sandbox: SandboxMode
    egress: EgressMode
    cwd: Path | None
    trusted: bool | None
    world: World
    temp: dict[str, Any]
    watch_files: bool | None
    notes: tuple[str, ...]  # What is doubtful about the events.
    installed: InstalledPaths | None = None  # Set once the plugin is installed.

    @property
    def origin(self) -> Path | None:
        """The folder that the hooks were loaded from, or None if the caller wrote them."""
        return self.plugin.root if self.plugin else self.hooks[0].origin or self.hooks[0].plugin_root

    @property
    def project(self) -> Path | None:
        """The project whose settings declare the hooks and whose files they need, if they are not a plugin's."""
        # A status line from `home` has no origin, and does not make a plugin a project.
        loaded = [hook for hook in self.hooks if hook.origin or (self.plugin and self.plugin.kind == "project")]
        if self.origin and loaded and not any(hook.plugin_root for hook in self.hooks):
            return self.origin.resolve()
        return None

    def is_sandboxed(self) -> bool:
        """Return whether the hooks must run in the sandbox."""
        loaded_from = [self.origin] if self.origin and self.trusted is None else []
        return is_sandboxed(self.sandbox, loaded_from, foreign=self.trusted is False, egress=self.egress)


def hook_spec(
    command: str | os.PathLike[str] | Hook | Plugin,
    event: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]],
    *,
    cli: str | None = None,
    env: Mapping[str, Any] | None = None,
    timeout: float = 60.0,
    sandbox: SandboxMode = "auto",
    egress: EgressArgument = None,
    matcher: str | None = None,
    condition: str | None = None,
    hook_timeout: float | None = None,
    is_async: bool | None = None,
    cwd: str | os.PathLike[str] | None = None,
    trusted: bool | None = None,
    files: Mapping[str, Any] | None = None,
    git: Mapping[str, Any] | str | bool | None = None,
    home: Mapping[str, Any] | None = None,
    temp: Mapping[str, Any] | None = None,
    fake_programs: Mapping[str, Any] | None = None,
    fake_mcp: Mapping[str, Mapping[str, Any]] | None = None,
    transcript: Sequence[Mapping[str, Any]] | str | os.PathLike[str] | None = None,
    watch_files: bool | None = None,
    install: bool = False,
) -> HookSpec:
    """Check the arguments of `run_hook` without running anything. An error's `path` starts with the argument."""
    cli = chosen_cli(command, cli)
    dialect = dialect_for(profile_for(cli).load_hooks(), event)
    needs_sandbox(sandbox)
    with inside("event"):
        events, notes = _checked_events(event, dialect)
    session_id = next((one["session_id"] for one in events if "session_id" in one), None)
    session_id = str(uuid.uuid4()) if session_id is None else session_id
    options = {
        "matcher": _checked("matcher", matcher, str),
        "condition": _checked("condition", condition, str),
        "timeout": None if hook_timeout is None else validate_timeout(hook_timeout, "hook_timeout"),
        "is_async": _checked("is_async", is_async, bool),
    }
    options = {name: value for name, value in options.items() if value is not None}
    names = list(dict.fromkeys(one["hook_event_name"] for one in events))
    with inside("command"):
        if isinstance(command, Plugin | Hook):
            command = as_loaded_by(cli, command)
        if isinstance(command, Plugin) and options:
            raise InvalidInput("matcher, condition, hook_timeout and is_async are for one hook, not a whole plugin")
        hooks: tuple[Hook, ...] = ()
        if not isinstance(command, Plugin):
            hooks = tuple(_as_hook(command, name) for name in names)
            hooks = tuple(dataclasses.replace(hook, **options) for hook in hooks) if options else hooks
    if isinstance(command, Hook) and (others := [name for name in names if name != command.event]):
        raise InvalidInput(f"the hook is declared for {command.event}, but the event is {others[0]}", path=("event",))
    if install is True and not isinstance(command, Plugin) and not hooks[0].plugin_root:
        raise InvalidInput("install: there is no plugin to install; give a plugin, or a hook of one", path=("install",))
    world = {
        "files": files,
        "git": git,
        "home": home,
        "fake_programs": fake_programs,
        "fake_mcp": fake_mcp,
        "install": install,
    }
    checked_world = world_with_session_id(parse_world(world), session_id)
    if isinstance(command, Plugin):
        hooks = hooks_for(names, command, checked_world, dialect)
    return HookSpec(
        hooks=hooks,
        plugin=command if isinstance(command, Plugin) else None,
        events=tuple(events),
        session_id=session_id,
        transcript=None if transcript is None else _checked_transcript(transcript, events, dialect),
        cli=cli,
        dialect=dialect,
        env=with_session_id(validate_environment(env), session_id),
        timeout=validate_timeout(timeout),
        sandbox=sandbox,
        egress=validate_egress(egress, sandbox),
        cwd=_checked_folder(cwd),
        trusted=_checked("trusted", trusted, bool),
        world=checked_world,
        temp=with_session_id(checked_files(temp, "temp"), session_id),
        watch_files=_checked("watch_files", watch_files, bool),
        notes=tuple(notes),
    )


def hooks_for(events: Collection[str], plugin: Plugin, world: World, dialect: HookDialect) -> tuple[Hook, ...]:
    """Return what a plugin or project declares for these events. A status line that it lacks is the user's own."""
    hooks = [hook for hook in (*plugin.hooks, *plugin.status_lines) if hook.event in events]
    others = set(events) - {hook.event for hook in hooks}
    return (*hooks, *status_lines_in_home(world.home or {}, sorted(others), dialect))


def chosen_cli(command: object, cli: str | None) -> str:
    """Return `cli`, or by default the CLI that a loaded hook or plugin was loaded for."""
    if cli is not None:
        return cli
    return command.cli if isinstance(command, Plugin | Hook) and command.cli else DEFAULT_CLI


def as_loaded_by(cli: str, loaded: Hook | Plugin) -> Hook | Plugin:
    """Return a hook or plugin as `cli` loads it. Raises RunError if that CLI does not load the hook at all."""
    root = loaded.root if isinstance(loaded, Plugin) else loaded.origin
    if loaded.cli in ("", cli) or root is None:
        return loaded
    from dryrig.agents.loader.api import load_plugin  # A command line needs no loader.

    plugin = load_plugin(root, cli=cli)
    if isinstance(loaded, Plugin):
        return plugin
    for hook in (*plugin.hooks, *plugin.status_lines):
        if (hook.event, hook.matcher, hook.command) == (loaded.event, loaded.matcher, loaded.command):
            return hook
    file = loaded.place and loaded.place.file
    causes = [fault for fault in plugin.faults if fault.place and fault.place.file == file]
    raise RunError("\n".join([f"{profile_for(cli).title} does not load this {loaded.event} hook", *causes]))


def _checked(name: str, value: Any, kind: type) -> Any:
    if value is None:
        return None
    with inside(name):
        return convert(value, kind, name)


def _as_hook(command: object, event: str) -> Hook:
    if isinstance(command, Hook):
        return command
    if isinstance(command, os.PathLike):
        if not os.path.isfile(command):
            advice = "; for a plugin's hooks, pass load_plugin(folder)" if os.path.isdir(command) else ""
            raise InvalidInput(f"command: {os.fspath(command)} is not a file{advice}")
        command = shlex.quote(os.path.abspath(command))
    if not isinstance(command, str) or not command.strip():
        shown = shorten(repr(command), 80)
        raise InvalidInput(f"command must be a command line, a script's Path, a Hook or a Plugin, not {shown}")
    try:
        if "\0" not in command and len(os.fsencode(command)) <= MAX_COMMAND_BYTES:
            return Hook(event=event, command=command)
    except UnicodeError:
        pass
    raise InvalidInput(f"command must be valid text of at most {MAX_COMMAND_BYTES:,} bytes, with no NUL character")


def _as_json(value: object) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _checked_events(written: object, dialect: HookDialect) -> tuple[list[dict[str, Any]], list[str]]:
    """Return one event or several as a list, with notes on what is doubtful in them."""
    if not isinstance(written, list | tuple):
        event = _checked_event(written)
        return [event], check_event(dialect, event)
    if not 0 < len(written) <= MAX_EVENTS:
        raise InvalidInput(f"a list of events must have from 1 to {MAX_EVENTS:,} of them")
    events, notes = [], []
    for index, item in enumerate(written):
        with inside(index):
            events.append(_checked_event(item))
            notes += check_event(dialect, events[-1])
    return events, list(dict.fromkeys(notes))


def _checked_transcript(written: object, events: list[dict[str, Any]], dialect: HookDialect) -> Transcript:
    from dryrig.agents.transcript_parser import parse_transcript  # Most runs have none.

    if any("transcript_path" in event for event in events):
        raise InvalidInput("no hook would find `transcript`, as an event has a transcript_path", path=("transcript",))
    return parse_transcript(written, dialect)


def _checked_event(event: object) -> dict[str, Any]:
    """Return a copy of the event that holds only JSON's types."""
    if isinstance(event, str):
        return {"hook_event_name": event}
    if not isinstance(event, Mapping) or not isinstance(event.get("hook_event_name"), str):
        raise InvalidInput('event must be a name such as "PreToolUse", or a mapping with one as its hook_event_name')
    try:
        text = json.dumps(event, default=_as_json, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"event cannot be written as JSON: {error}") from None
    if len(text) > MAX_EVENT_BYTES:
        raise InvalidInput(f"event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
    copy: dict[str, Any] = json.loads(text)
    level: list[Any] = [copy]
    for _ in range(MAX_EVENT_NESTING):
        children = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in children for item in items if isinstance(item, dict | list)]
        if not level:
            return copy
    raise InvalidInput(f"event is nested more than {MAX_EVENT_NESTING} levels deep")


def _checked_folder(cwd: object) -> Path | None:
    if cwd is None:
        return None
    if not isinstance(cwd, str | os.PathLike) or not os.path.isdir(cwd):
        raise InvalidInput(f"cwd: {cwd} is not a folder", path=("cwd",))
    return Path(os.path.realpath(cwd))
