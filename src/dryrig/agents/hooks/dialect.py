"""`HookDialect`, the description of one CLI's hooks that drives the engine."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from dryrig.agents.hooks import js_regex, portable
from dryrig.agents.hooks.events import EventKind, EventSpec
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.agents.hooks.tools import ToolMap
from dryrig.agents.plugin import Hook
from dryrig.agents.transcripts import TranscriptWriter
from dryrig.core.diagnostics import Diagnostic
from dryrig.sandbox.home import ConfigFolder

if TYPE_CHECKING:  # Loading a plugin needs the dialect, but none of the sandbox.
    from dryrig.sandbox.workspace import Workspace

Payload = Mapping[str, Any]


class HookNotStarted(Exception):
    """Raised when the CLI would fail to start a hook."""

    def __init__(self, message: str, missing_program: str = "") -> None:
        super().__init__(message)
        self.missing_program = missing_program


class InstalledPaths(NamedTuple):
    """The folders of an installed plugin. `root` is as a hook sees it, and `data` is inside the CLI's folder."""

    root: str
    data: str


class HookSite(msgspec.Struct, frozen=True, kw_only=True):
    """Where a hook runs. The paths are those that the hook sees."""

    workspace: Workspace
    project_root: str
    plugin_root: str | None  # None for a hook in settings.
    plugin_name: str
    env: Mapping[str, str]  # The caller's own variables, which override all others.
    plugin_data: str = ""  # An installed plugin's own folder, inside the CLI's.
    plugin_is_project: bool = False  # The settings in the plugin's folder then apply to the hook.


@dataclass(frozen=True, kw_only=True, eq=False)
class LaunchRules:
    """The environment and streams that one CLI gives a command hook.

    In the values of variables, `{project}`, `{state}` (the CLI's own folder) and `{session}` are filled in, and for a
    plugin's hooks also `{plugin_root}` and `{plugin_data}`.
    """

    variables: Mapping[str, str] = field(default_factory=dict)
    plugin_variables: Mapping[str, str] = field(default_factory=dict)
    plugin_data: str = "plugins/data/{plugin}"  # Inside the CLI's folder.
    option_prefix: str = ""  # What the variables that hold a plugin's options start with.
    option_reference: str = ""  # What a reference to such an option starts with, in a command line.
    passes_project_env: bool = False  # Hooks get the variables from the project's settings.
    stdin_ending: bytes = b""
    uses_sockets: bool = False  # The standard streams are sockets, which cannot be opened as /dev/stdin and so on.


@dataclass(frozen=True, kw_only=True, eq=False)
class HookDialect:
    """Everything that the hook engine knows about one CLI.

    A CLI's subclass overrides the methods for what is not data. For another version, use `dataclasses.replace`.
    """

    title: str
    events: Mapping[str, EventSpec]  # By portable name.
    missing_events: Mapping[str, str] = field(default_factory=dict)  # The portable ones that it lacks, with advice.
    tools: ToolMap
    config_folder: ConfigFolder
    launch: LaunchRules
    output: type[Interpretation]
    status_lines: str = ""  # The import path of the same dialect with the CLI's status lines as further events.

    # Payloads
    header: tuple[str, ...] = ("session_id", "transcript_path", "cwd")  # Any other name is the id of the turn.
    optional_fields: Collection[str] = ()  # Further fields that the CLI may send with any event.
    path_fields: tuple[str, ...] = ("transcript_path",)  # The CLI makes these absolute.
    # Inside the CLI's folder. `{session}`, `{project}` and `{agent}` are filled in.
    transcript_path: str = "{session}.jsonl"
    subagent_transcript_path: str = "{session}-{agent}.jsonl"
    transcript_writer: type[TranscriptWriter] = TranscriptWriter

    # Choosing the hooks to start
    regex_syntax: str = "JavaScript"  # What messages call the syntax of `search`.
    reads_conditions: bool = False  # The `if` of a hook.
    reads_front_matter: bool = False  # The hooks of skills and agents.
    starts_duplicates: bool = False

    # Combining several answers. In every CLI a block beats an ask, and both beat an approval.
    first_answer_decides: tuple[EventKind, ...] = ()
    last_context_wins: tuple[EventKind, ...] = ()
    last_reason_wins: bool = False  # Of equally strict hooks the last to finish gives the reason, not the first.
    last_rewrite_wins: bool = False  # Only the last rewrite to finish is applied, and checked.
    halt_withholds_text: bool = False  # A hook that ends the turn keeps the other hooks' text from the model.

    # Time
    timeout_unit: float = 1.0  # The seconds in one unit of an entry's `timeout`. `Hook.timeout` is in seconds.
    zero_timeout: float | None = None  # What a timeout of 0 means, if not the event's default.
    async_times_out: bool = True
    limits_stop_loops: bool = False  # The turn ends at last, even if a hook keeps blocking the stop.

    def possible_fields(self, event: str) -> set[str]:
        """Return every field that the CLI may send with `event`."""
        return {*self.events[event].fields, *portable.SESSION_FIELDS, *self.header, *self.optional_fields}

    def own_fields(self, event: str) -> set[str]:
        """Return the fields of `event` that say what happened, as opposed to those that describe the session."""
        return self.events[event].fields.keys() - portable.OPTIONAL_FIELDS - {"tool_use_id"}

    def timeout_of(self, hook: Hook, event: str) -> float:
        """Return the seconds after which the CLI gives up on `hook`, if it waits for it."""
        spec = self.events[event]
        seconds = (self.zero_timeout if hook.timeout == 0 else hook.timeout) or spec.default_timeout
        return min(seconds, spec.max_timeout or seconds)

    def time_limit(self, hook: Hook) -> float | None:
        """Return the seconds after which the CLI stops `hook`, or None if it never does."""
        return None if hook.is_async and not self.async_times_out else self.timeout_of(hook, hook.event)

    def check_call(self, tool: str, tool_input: Payload | None) -> list[str]:
        """Check a tool call that a test wrote. Raise InvalidInput, or return notes."""
        return []

    def complete_payload(self, payload: dict[str, Any], event: Payload, home: str) -> None:
        """Make the CLI's own changes to a payload, given the event that the test wrote."""

    def command_line(self, hook: Hook, env: Mapping[str, str], site: HookSite) -> list[str]:
        """Return the program and arguments for a hook. Raise HookNotStarted if the CLI would not start it."""
        return ["bash", "-c", hook.command]

    def listed_names(self, event: str, matcher: str) -> list[str] | None:
        """Return the names that a matcher lists, or None if it is a regular expression."""
        return list(filter(None, matcher.split("|"))) if re.fullmatch(r"[A-Za-z0-9_|]+", matcher) else None

    def search(self, pattern: str, name: str) -> bool:
        """Return whether a regular expression matches a name. Raise InvalidRegex or UnsupportedRegex."""
        return js_regex.search(pattern, name)

    def diagnose_matcher(self, hook: Hook) -> Diagnostic | None:
        """Return why a hook's matcher matches nothing, for mistakes that are typical of this CLI."""
        return None

    def diagnose_condition(self, hook: Hook) -> Diagnostic | None:
        """Return why a hook's `if` holds for no event at all."""
        return None

    def condition_holds(self, hook: Hook, payload: Payload, project: str, home: str) -> bool:
        return True

    def input_for_condition(self, condition: str, tool: str) -> dict[str, str] | None:
        """Return an input for `tool` that an `if` is likely to match, or None to use the sample."""
        return None
