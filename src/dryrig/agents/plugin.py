"""A plugin or project as a CLI would assemble it. Building one runs none of its code."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import printable
from dryrig.files.documents import display_path

Severity = Literal["error", "warning", "note"]
# The worst first.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# A folder can hold both: a plugin's parts apply once it is installed, a project's when the CLI starts in it.
Scope = Literal["plugin", "project"]


class LoadWarning(str):
    """One line about a plugin, with its parts kept for programs.

    `error`: this will not load or cannot work. `warning`: likely a mistake, but it may be meant.
    `note`: nothing is wrong, but a scripted run does not show it.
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
        """Return a diagnostic as one line of text."""
        return cls(diagnostic.code, diagnostic.severity, diagnostic.message, diagnostic.place)

    @property
    def diagnostic(self) -> Diagnostic:
        data = {"event": "unknown"} if self.code == "unsupported" and "never runs" in self.message else {}
        return Diagnostic(code=self.code, severity=self.severity, message=self.message, place=self.place, data=data)


class InvalidManifest(InvalidInput):
    """Raised when a plugin's manifest makes the CLI reject the whole plugin."""


@dataclass(frozen=True, kw_only=True)
class Hook:
    """One hook entry. `command` is its command line, URL, MCP tool or prompt, as written."""

    event: str
    command: str
    kind: str = "command"
    args: tuple[str, ...] | None = None
    matcher: str | None = None
    condition: str | None = None
    timeout: float | None = None
    is_async: bool = False
    # The root of the plugin that declares it; None for a hook in settings.
    plugin_root: Path | None = None
    # The plugin or project that it was loaded from; None for a hook that the caller wrote.
    origin: Path | None = None
    # The skill or agent in whose front matter it stands, and which must be active for it to fire.
    owner: str | None = None
    place: Place | None = None
    # The whole entry as written, with keys such as `headers`, `input` and `model`.
    entry: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    # What the `env` in the settings of `origin` gives a hook. A plugin's gets it only where `origin` is the project.
    project_env: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    # The CLI that load_plugin read it for.
    cli: str = field(default="", repr=False, compare=False)

    @property
    def resolved_command(self) -> str:
        """`command` with the plugin's root filled in. It is for reading: a run gets the root as a variable."""
        if self.plugin_root is None:
            return self.command
        return self.command.replace("${CLAUDE_PLUGIN_ROOT}", str(self.plugin_root))


@dataclass(frozen=True, kw_only=True)
class Component:
    """A skill, agent or command. `name` is the one that the CLI gives it, such as `demo:notes`."""

    name: str
    description: str
    body: str = field(repr=False)
    path: Path
    front_matter: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    # Whether the model is told about it from the start, and whether a person can call it as /name.
    offered: bool = True
    user_invocable: bool = True
    scope: Scope = "plugin"


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """`name` is its key in the configuration, and `config` has the plugin's root filled in."""

    name: str
    config: dict[str, Any] = field(hash=False)
    # The name that the CLI lists it under, and what the names of its tools start with.
    registered_name: str = ""
    tool_prefix: str = ""
    scope: Scope = "plugin"
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class Instructions:
    """A file of standing instructions. With `paths`, it is loaded only once a matching file is read."""

    path: Path
    text: str = field(repr=False)
    paths: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """Only what the CLI would load is listed; `warnings` says what is left out, and why."""

    name: str
    root: Path
    kind: Scope
    # The CLI would refuse the plugin as a whole, so none of the plugin's parts is listed.
    rejected: bool = False
    manifest: dict[str, Any] = field(default_factory=dict, repr=False)
    hooks: list[Hook] = field(default_factory=list)
    skills: list[Component] = field(default_factory=list)
    agents: list[Component] = field(default_factory=list)
    commands: list[Component] = field(default_factory=list)
    mcp_servers: list[McpServer] = field(default_factory=list)
    instructions: list[Instructions] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    warnings: list[LoadWarning] = field(default_factory=list)
    # The CLI that load_plugin assembled it for.
    cli: str = ""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What is left out or suspect, most severe first."""
        return [warning.diagnostic for warning in self.warnings]

    def with_files_replaced(self, names: Collection[str]) -> Plugin:
        """Return the plugin without the diagnostics that are void once a test has overwritten these files."""
        if not names:
            return self
        replaced = {display_path(self.root / name) for name in names}
        kept = [w for w in self.warnings if w.code != "empty" and not (w.place and w.place.file in replaced)]
        return replace(self, warnings=kept)

    @property
    def faults(self) -> list[LoadWarning]:
        """The warnings that are more than notes."""
        return [warning for warning in self.warnings if warning.severity != "note"]

    @property
    def personal_left_out(self) -> list[LoadWarning]:
        """One note for each file of personal settings that was not read."""
        return [warning for warning in self.warnings if warning.code == "personal-settings"]

    @property
    def hook_load_failures(self) -> list[LoadWarning]:
        """The faults that take a whole file of hooks with them."""
        codes = ("plugin-rejected", "hooks-file-void", *(["settings-void"] if self.kind == "project" else []))
        return [warning for warning in self.warnings if warning.code in codes]

    @property
    def hooks_left_out(self) -> list[LoadWarning]:
        """The faults after which a hook's silence proves nothing."""
        codes = ("empty", "hook-dropped", "unknown-event", "hooks-not-wrapped", "hooks-disabled")
        return [warning for warning in self.warnings if warning.code in codes]
