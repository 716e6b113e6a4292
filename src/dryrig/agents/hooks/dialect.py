"""`HookDialect`, the description of one CLI's hooks that drives the engine, and its parts.

To describe another version of a CLI, use `dataclasses.replace` on its dialect. The functions that a dialect holds are
given the dialect, or its parts, so they see the replaced values.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.agents.hooks import js_regex, portable
from dryrig.agents.hooks.events import EventKind, EventSpec
from dryrig.agents.hooks.interpretation import OutputRules
from dryrig.agents.hooks.tools import ToolMap
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic
from dryrig.sandbox.home import ConfigFolder
from dryrig.sandbox.workspace import Workspace

Payload = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class HookSite:
    """Where a hook runs. The paths are those that the hook sees.

    Attributes:
        workspace: The workspace that it runs in.
        project_root: The root of the project.
        plugin_root: The root of the hook's plugin, or None for a hook in settings.
        plugin_name: The name of that plugin.
        env: The caller's own variables, which override all others.
        plugin_is_project: Whether the plugin's folder is also the project, so that its settings apply to the hook.
    """

    workspace: Workspace
    project_root: str
    plugin_root: str | None
    plugin_name: str
    env: Mapping[str, str]
    plugin_is_project: bool = False


@dataclass(frozen=True, kw_only=True)
class PayloadRules:
    """What one CLI sends to a hook, besides the fields of each `EventSpec`.

    Attributes:
        header: The fields that start every payload, in order: `session_id`, `transcript_path`, `cwd` and the
            `turn_field`.
        turn_field: The field that holds the id of the turn, if any.
        optional_fields: Further fields that the CLI may send with any event.
        path_fields: The fields that hold a path, which the CLI makes absolute.
        transcript_path: The transcript's path in the CLI's folder. `{session}` and `{project}` are filled in.
        subagent_transcript_path: The same for a subagent's transcript. `{agent}` is also filled in.
        transcript: Returns the JSON lines of the shortest conversation that leads to a payload.
        accepts_other_events_fields: Whether a field of another event only gets a note, even if it resembles one of
            this event.
        check: Makes the CLI's own checks on an event that a test wrote. Raises InvalidInput, or returns notes.
        complete: Changes a payload in place, given the event that the test wrote.
    """

    header: tuple[str, ...] = ("session_id", "transcript_path", "cwd")
    turn_field: str = ""
    optional_fields: Collection[str] = ()
    path_fields: tuple[str, ...] = ("transcript_path",)
    transcript_path: str = "{session}.jsonl"
    subagent_transcript_path: str = "{session}-{agent}.jsonl"
    transcript: Callable[[Payload], list[Any]] = lambda payload: []
    accepts_other_events_fields: bool = False
    check: Callable[[HookDialect, Payload], list[str]] = lambda dialect, event: []
    complete: Callable[[dict[str, Any], Payload], None] = lambda payload, event: None


@dataclass(frozen=True, kw_only=True)
class ConditionRules:
    """How one CLI evaluates the `if` of a hook on a tool call.

    Attributes:
        matches: Returns whether a condition holds for a payload, given the project and home folders.
        diagnose: Returns why a hook's condition holds for no event at all, or None.
        sample_input: Returns an input for a tool that a condition is likely to match, or None to use the default.
    """

    matches: Callable[[HookDialect, str, Payload, str, str], bool]
    diagnose: Callable[[HookDialect, Hook], Diagnostic | None]
    sample_input: Callable[[HookDialect, str, str], dict[str, str] | None]


@dataclass(frozen=True, kw_only=True)
class MatcherRules:
    """How one CLI chooses the hooks to start.

    Attributes:
        name_list: A regular expression for the matchers that are lists of names, separated by `|` or `,`. Any other
            matcher is a regular expression.
        search: Returns whether a regular expression matches a name. Raises InvalidRegex or UnsupportedRegex.
        regex_syntax: What messages call the syntax of those expressions.
        diagnose: Returns why a hook's matcher matches nothing, for mistakes that are typical of this CLI.
        conditions: How the CLI evaluates `if`, or None if it ignores that key.
        reads_front_matter: Whether the CLI runs hooks from the front matter of skills and agents.
        starts_duplicates: Whether the CLI starts each of several identical hooks.
    """

    name_list: str = r"[A-Za-z0-9_|]+"
    search: Callable[[str, str], bool] = js_regex.search
    regex_syntax: str = "JavaScript"
    diagnose: Callable[[HookDialect, Hook], Diagnostic | None] = lambda dialect, hook: None
    conditions: ConditionRules | None = None
    reads_front_matter: bool = False
    starts_duplicates: bool = False


@dataclass(frozen=True, kw_only=True)
class LaunchRules:
    """How one CLI starts a command hook.

    Attributes:
        command_line: Returns the program and arguments for a hook, given its environment. Raises CannotStart if the
            CLI would not start it.
        variables: The variables that every hook gets. In their values, `{project}`, `{state}` (the CLI's own folder)
            and `{session}` are filled in.
        plugin_variables: The further variables of a plugin's hooks, which may use `{plugin_root}` and `{plugin_data}`.
        plugin_data: The plugin's data folder inside the CLI's folder. `{plugin}` is filled in.
        option_prefix: What the variables that hold a plugin's options start with, if the CLI sets any.
        passes_project_env: Whether hooks get the variables from the project's settings.
        stdin_ending: The bytes that follow the JSON on stdin.
        uses_sockets: Whether the standard streams are sockets, which cannot be opened as /dev/stdin and so on.
    """

    command_line: Callable[[HookDialect, Hook, Mapping[str, str], HookSite], list[str]]
    variables: Mapping[str, str] = field(default_factory=dict)
    plugin_variables: Mapping[str, str] = field(default_factory=dict)
    plugin_data: str = "plugins/data/{plugin}"
    option_prefix: str = ""
    passes_project_env: bool = False
    stdin_ending: bytes = b""
    uses_sockets: bool = False


@dataclass(frozen=True, kw_only=True)
class Precedence:
    """How one CLI combines the answers of several hooks. In every CLI a block beats an ask, and both beat an approval.

    Attributes:
        first_answer_decides: The kinds of event on which the first hook to block or approve decides alone.
        reason_from: Whose reason the model gets when several of the strictest hooks stop a tool call.
        last_rewrite_wins: Whether only the last rewrite to finish is applied, and checked.
        halt_withholds_text: Whether a hook that ends the turn keeps the other hooks' text from the model.
    """

    first_answer_decides: tuple[EventKind, ...] = ()
    reason_from: Literal["first_declared", "last_finished"] = "first_declared"
    last_rewrite_wins: bool = False
    halt_withholds_text: bool = False


@dataclass(frozen=True, kw_only=True)
class HookDialect:
    """Everything that the hook engine knows about one CLI.

    Attributes:
        title: What messages call the CLI.
        events: The CLI's events, by portable name.
        missing_events: The portable events that the CLI lacks, each with advice or "".
        tools: The CLI's tools, as its hooks see them.
        config_folder: The CLI's folder in the user's home.
        payload: What the CLI sends to a hook.
        matchers: How it chooses the hooks to start.
        launch: How it starts them.
        output: How it reads their output.
        precedence: How it combines the answers of several hooks.
        timeout_unit: The seconds in one unit of an entry's `timeout`. `Hook.timeout` is always in seconds.
        zero_timeout: The seconds that a timeout of 0 means, or None if it means the event's default.
        async_times_out: Whether the timeout also applies to a hook in the background.
        limits_stop_loops: Whether the CLI ends the turn in the end when a hook keeps blocking the stop.
    """

    title: str
    events: Mapping[str, EventSpec]
    missing_events: Mapping[str, str] = field(default_factory=dict)
    tools: ToolMap
    config_folder: ConfigFolder
    payload: PayloadRules = PayloadRules()
    matchers: MatcherRules = MatcherRules()
    launch: LaunchRules
    output: OutputRules
    precedence: Precedence = Precedence()
    timeout_unit: float = 1.0
    zero_timeout: float | None = None
    async_times_out: bool = True
    limits_stop_loops: bool = False

    def possible_fields(self, event: str) -> set[str]:
        """Return every field that the CLI may send with `event`."""
        rules = self.payload
        return {*self.events[event].fields, *portable.SESSION_FIELDS, *rules.header, *rules.optional_fields}

    def own_fields(self, event: str) -> set[str]:
        """Return the fields of `event` that say what happened, as opposed to those that describe the session."""
        return self.events[event].fields.keys() - portable.OPTIONAL_FIELDS - {"tool_use_id"}

    def timeout_of(self, hook: Hook, event: str) -> float:
        """Return the seconds after which the CLI gives up on `hook`, if it waits for it."""
        spec = self.events[event]
        seconds = self.zero_timeout if hook.timeout == 0 else hook.timeout
        seconds = seconds or spec.default_timeout
        return min(seconds, spec.max_timeout or seconds)

    def time_limit(self, hook: Hook) -> float | None:
        """Return the seconds after which the CLI stops `hook`, or None if it never does."""
        return None if hook.is_async and not self.async_times_out else self.timeout_of(hook, hook.event)
