"""What an audit needs from a CLI's adapter, hooks apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from dryrig.agents.plugin import LoadWarning, Plugin, Scope, Severity
from dryrig.core.errors import Place
from dryrig.core.trace import Trace

Kind = Literal["hook", "skill", "agent", "command", "mcp"]
# run_agent, with the CLI and the sandbox chosen.
Run = Callable[..., Trace]


@dataclass(frozen=True)
class Problem:
    """A fault that a run showed. Without a `fix`, the audit gives the usual one for the code."""

    code: str
    severity: Severity
    message: str
    evidence: str = ""
    place: Place | None = None
    fix: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Visit:
    """One component, as the real CLI showed it. Without `worked` or a problem, `detail` says why it showed nothing."""

    kind: Kind
    name: str
    place: Place | None
    detail: str
    worked: bool = False
    problems: tuple[Problem, ...] = ()
    # The arguments of run_agent that call it alone, and the checks that then hold if it works.
    arguments: dict[str, Any] = field(default_factory=dict)
    checks: tuple[Any, ...] = ()
    scope: Scope = "plugin"


@dataclass
class Survey:
    visits: list[Visit] = field(default_factory=list)
    # Those of the plugin as a whole.
    problems: list[Problem] = field(default_factory=list)
    # The characters that it adds to every request, by what adds them.
    context: dict[str, int] = field(default_factory=dict)
    hosts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    # Why a run did not finish.
    gaps: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    """One plugin of a marketplace. `source` is a folder, a pinned remote source, or None with the `reason`."""

    name: str
    source: Path | str | None
    place: Place
    reason: str = ""
    # Why nobody can install it.
    fault: LoadWarning | None = field(default=None, kw_only=True)
    # What the marketplace declares on the plugin's behalf.
    declared: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Marketplace:
    name: str
    listings: list[Listing]
    warnings: list[LoadWarning]


class Inspector(Protocol):
    def marketplace(self, root: Path) -> Marketplace | None:
        """The plugins that `root` lists or holds, or None if it is only one plugin or project."""

    def stage(self, listing: Listing, root: Path, copy: Path) -> Path:
        """Copy the plugin, with what its listing declares. Returns the file of the copy that now holds that."""

    def review(self, plugin: Plugin) -> list[LoadWarning]:
        """Faults that reading shows, beyond those that keep something from loading."""

    def unloaded(self, root: Path, warnings: Sequence[LoadWarning]) -> list[Visit]:
        """The components that `warnings` say are left out."""

    def refusal(self, root: Path, run: Run) -> str | None:
        """What the real CLI says as it refuses the plugin, or None if it loads it."""

    def survey(self, plugin: Plugin, run: Run) -> Survey:
        """Call each skill, command and agent, and connect each MCP server, with the hooks switched off."""
