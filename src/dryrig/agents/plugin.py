"""`Plugin` and its parts: a plugin or project as a CLI would load it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.edits import Edit, Replace
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import printable
from dryrig.files.documents import display_path
from dryrig.rules import notes, plugins, rule_of

# A folder can hold both: a plugin's parts apply once it is installed, a project's when the CLI starts in it.
Scope = Literal["plugin", "project"]
Kind = Literal["skill", "command", "agent"]


class LoadWarning(str):
    """A problem found while loading a plugin, as one line of text.

    Attributes:
        code: The stable code of the problem.
        severity: `error` if something will not load or cannot work, `warning` if it is probably a mistake, and
            `note` if nothing is wrong.
        message: The text without the place.
        place: The file and line of the problem.
    """

    code: str
    severity: Severity
    message: str
    place: Place | None

    def __new__(cls, code: str, severity: Severity, message: str, place: Place | None = None) -> LoadWarning:
        warning = super().__new__(cls, printable(f"{place}: {message}" if place else message))
        warning.code, warning.severity, warning.message, warning.place = code, severity, printable(message), place
        return warning

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadWarning, (self.code, self.severity, self.message, self.place)

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> LoadWarning:
        """Return a diagnostic as one line. Its fix is included only if it says more than the rule's default."""
        message = diagnostic.message
        if diagnostic.fix != rule_of(diagnostic).fix:
            message += f"; {diagnostic.fix}"
        return cls(diagnostic.code, diagnostic.severity, message, diagnostic.place)


class InvalidManifest(InvalidInput):
    """Raised when a plugin's manifest makes the CLI reject the whole plugin."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(LoadWarning.of(diagnostic).message, diagnostic.place)
        self.diagnostic = diagnostic

    def __reduce__(self) -> tuple[Any, ...]:
        return InvalidManifest, (self.diagnostic,)


@dataclass(frozen=True, kw_only=True)
class Hook:
    """One hook entry.

    Attributes:
        event: The event that starts it.
        command: Its command line, URL, MCP tool or prompt, as written.
        kind: Its `type`, such as `command` or `http`.
        args: The arguments of a command that is started without a shell.
        matcher: The matcher of its group.
        condition: Its `if` rule.
        timeout: Its time limit in seconds, if it sets one.
        is_async: Whether the CLI carries on without waiting for it.
        plugin_root: The root of the plugin that declares it. None for a hook in settings.
        origin: The plugin or project that it was loaded from. None for a hook that the caller wrote.
        owner: The skill or agent whose front matter declares it, and which must be active for it to fire.
        place: Where it is declared.
        entry: The whole entry as written, with keys such as `headers`, `input` and `model`.
        project_env: The variables from `env` in the settings of `origin`. A plugin's hook gets them only if `origin`
            is also the project.
        cli: The CLI that `load_plugin` read it for.
        matcher_line: The line of its matcher, in the file of `place`.
    """

    event: str
    command: str
    kind: str = "command"
    args: tuple[str, ...] | None = None
    matcher: str | None = None
    condition: str | None = None
    timeout: float | None = None
    is_async: bool = False
    plugin_root: Path | None = None
    origin: Path | None = None
    owner: str | None = None
    place: Place | None = None
    entry: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    project_env: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    cli: str = field(default="", repr=False, compare=False)
    matcher_line: int | None = field(default=None, repr=False, compare=False)

    @property
    def resolved_command(self) -> str:
        """`command` with the plugin's root filled in, for display. A run gets the root as a variable."""
        if self.plugin_root is None:
            return self.command
        return self.command.replace("${CLAUDE_PLUGIN_ROOT}", str(self.plugin_root))

    @property
    def command_text(self) -> str:
        """`command` and `args`, joined by spaces and not quoted, for searching."""
        return " ".join([self.command, *(self.args or ())])

    def edits_for_matcher(self, old: str, new: str | None) -> list[Edit]:
        """Return the edit that replaces a name in the matcher."""
        if not (self.place and self.matcher and new):
            return []
        matcher = re.sub(rf"(?<!\w){re.escape(old)}", lambda _: new, self.matcher)
        return [Replace(self.place.file, self.matcher_line, self.matcher, matcher)]


@dataclass(frozen=True, kw_only=True)
class Mod:
    """A plugin's hooks that are code, which runs inside the CLI.

    Attributes:
        name: The name of its plugin.
        path: The module that registers them.
        events: The session's events that its source names, such as `tool.call`.
        hook_events: The hook events whose outcome it can change, such as `PreToolUse`.
        place: Where it is declared.
    """

    name: str
    path: Path
    events: tuple[str, ...] = ()
    hook_events: frozenset[str] = frozenset()
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class Component:
    """A skill, agent, command or output style.

    Attributes:
        name: The name that the CLI gives it, such as `demo:notes`.
        description: The description that the model gets.
        body: The text below the front matter.
        path: Its file.
        front_matter: The parsed front matter.
        offered: Whether the model is told about it at the start of a session.
        user_invocable: Whether a user can call it as `/name`.
        scope: Whether it belongs to the plugin or to the project.
    """

    name: str
    description: str
    body: str = field(repr=False)
    path: Path
    front_matter: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    offered: bool = True
    user_invocable: bool = True
    scope: Scope = "plugin"


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """An MCP server that a plugin or project declares.

    Attributes:
        name: Its key in the configuration.
        config: Its settings, with the plugin's root filled in.
        registered_name: The name that the CLI lists it under.
        tool_prefix: What the names of its tools start with.
        scope: Whether it belongs to the plugin or to the project.
        place: Where it is declared.
    """

    name: str
    config: dict[str, Any] = field(hash=False)
    registered_name: str = ""
    tool_prefix: str = ""
    scope: Scope = "plugin"
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class Instructions:
    """A file of instructions for the model, such as AGENTS.md.

    Attributes:
        path: The file.
        text: The part of its content that the CLI reads.
        paths: If given, the file is loaded only once the agent reads a file that matches one of these patterns.
    """

    path: Path
    text: str = field(repr=False)
    paths: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A plugin or project. It lists only what the CLI would load, and `warnings` says what is left out and why.

    Attributes:
        name: The name in the manifest, or else the folder's.
        root: The folder.
        kind: Whether the folder is a plugin or a project.
        rejected: Whether the CLI would reject the whole plugin. None of the plugin's parts is then listed.
        manifest: The parsed manifest.
        hooks: The hooks.
        skills: The skills.
        agents: The subagents.
        commands: The commands.
        mcp_servers: The MCP servers.
        instructions: The project's instruction files.
        settings: The project's merged settings.
        diagnostics: The problems found while loading, most severe first.
        cli: The CLI that `load_plugin` read it for.
        mods: The mods. A project has those of the plugins that it keeps among its skills.
        status_lines: The commands that draw status lines, as hooks on `StatusLine` and `SubagentStatusLine`.
        output_styles: The output styles, each under the name that selects it.
    """

    name: str
    root: Path
    kind: Scope
    rejected: bool = False
    manifest: dict[str, Any] = field(default_factory=dict, repr=False)
    hooks: list[Hook] = field(default_factory=list)
    skills: list[Component] = field(default_factory=list)
    agents: list[Component] = field(default_factory=list)
    commands: list[Component] = field(default_factory=list)
    mcp_servers: list[McpServer] = field(default_factory=list)
    instructions: list[Instructions] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    cli: str = ""
    mods: list[Mod] = field(default_factory=list)
    status_lines: list[Hook] = field(default_factory=list)
    output_styles: list[Component] = field(default_factory=list)

    @property
    def warnings(self) -> list[LoadWarning]:
        """The diagnostics as lines of text."""
        return list(dict.fromkeys(map(LoadWarning.of, self.diagnostics)))

    @property
    def faults(self) -> list[LoadWarning]:
        """The warnings that are more severe than notes."""
        return [warning for warning in self.warnings if warning.severity != "note"]

    @property
    def personal_left_out(self) -> list[LoadWarning]:
        """One note for each file of personal settings that was not read."""
        return [warning for warning in self.warnings if warning.code == notes.PERSONAL_SETTINGS.code]

    @property
    def hook_load_failures(self) -> list[LoadWarning]:
        """The faults that keep a whole file of hooks from loading. Settings are no part of an installed plugin."""
        fatal = [problem for problem in self.diagnostics if rule_of(problem).hook_loss == "fatal"]
        if self.kind == "plugin":
            fatal = [problem for problem in fatal if problem.code != plugins.SETTINGS_VOID.code]
        return list(map(LoadWarning.of, fatal))

    @property
    def hooks_left_out(self) -> list[LoadWarning]:
        """The faults that mean a hook may be missing, so that a hook's silence proves nothing."""
        return [LoadWarning.of(problem) for problem in self.diagnostics if rule_of(problem).hook_loss == "partial"]

    def components(self, scope: Scope | None = None) -> Iterator[tuple[Kind, Component]]:
        """Yield the skills, commands and agents of one scope or of both, each with its kind."""
        by_kind: dict[Kind, list[Component]] = {"skill": self.skills, "command": self.commands, "agent": self.agents}
        for kind, components in by_kind.items():
            yield from ((kind, component) for component in components if scope in (None, component.scope))

    def with_files_replaced(self, names: Collection[str]) -> Plugin:
        """Return the plugin without the diagnostics that no longer apply once a test has written these files."""
        if not names:
            return self
        replaced = {display_path(self.root / name) for name in names}
        kept = [
            problem
            for problem in self.diagnostics
            if problem.code != plugins.EMPTY.code and problem.file not in replaced
        ]
        return replace(self, diagnostics=kept)
