"""What each part of the audit returns: findings, the status of each component, and drafts of test cases."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.rules import notes

ComponentKind = Literal["hook", "skill", "agent", "command", "mcp"]
KIND_NOUNS = {"hook": "hook", "skill": "skill", "command": "command", "agent": "agent", "mcp": "MCP server"}
# working: seen to work. suspect: has a warning. broken: has an error. not-exercised: no evidence either way.
ComponentStatus = Literal["working", "suspect", "broken", "not-exercised"]


@dataclass(frozen=True, kw_only=True)
class ComponentResult:
    """The audit's result for one hook, skill, command, agent or MCP server.

    Whoever creates one only has to tell `working` from `not-exercised`. The audit then marks it `broken` or `suspect`
    from the findings that name it or point to its place.

    Attributes:
        detail: What was observed, or why nothing was.
        file: The file that declares it.
        line: The line that declares it.
        loaded: False if the CLI does not load it.
        shipped: False if it is in a plugin's folder but is not installed with the plugin.
        row: In an audit for several CLIs, a number that the same component has under each of them.
        exercised: Whether it was seen to do its job, or to fail at it.
        cannot_start: Whether it is a guard that could not reach a decision on this machine.
    """

    kind: ComponentKind
    name: str
    status: ComponentStatus = "not-exercised"
    detail: str = ""
    file: str = ""
    line: int | None = None
    plugin: str = ""
    cli: str = ""
    loaded: bool = True
    shipped: bool = True
    row: int | None = None
    exercised: bool = False
    cannot_start: bool = False

    @classmethod
    def at(cls, place: Place | None, kind: ComponentKind, name: str, detail: str, **fields: Any) -> ComponentResult:
        """Create the result for a component that is declared at `place`."""
        place = place or Place("")
        return cls(kind=kind, name=name, detail=detail, file=place.file, line=place.line, **fields)


@dataclass(frozen=True, kw_only=True)
class CaseDraft:
    """A test case as plain data, for `--write-cases`. Its checks pass when the component works.

    Attributes:
        arguments: The case's `hook:` or `agent:` section, without the source.
        source_key: The key of that section under which the source is written.
        cli: Set only in an audit for several CLIs.
        pins: Optional checks of what the audit observed. Each is kept if it passes in all `tries` runs of the case.
        shows_error: Whether the case fails until a reported error is fixed.
        failure: Why the case does not pass, and so is not saved.
    """

    id: str
    target: Literal["hook", "agent"]
    arguments: dict[str, Any]
    checks: list[Any]
    description: str = ""
    source_key: Literal["plugin", "plugin_dir"] = "plugin"
    cli: str = ""
    pins: list[Any] = field(default_factory=list)
    tries: int = 1
    shows_error: bool = False
    failure: str = ""


@dataclass
class AuditPart:
    """The results of one part of a plugin's audit, such as one hook or all the skills."""

    findings: list[Diagnostic] = field(default_factory=list)
    components: list[ComponentResult] = field(default_factory=list)
    drafts: list[CaseDraft] = field(default_factory=list)

    @classmethod
    def join(cls, parts: Iterable[AuditPart]) -> AuditPart:
        """Concatenate the results of several parts."""
        whole = cls()
        for part in parts:
            whole.findings += part.findings
            whole.components += part.components
            whole.drafts += part.drafts
        return whole


def incomplete(reason: str, place: Place | None = None) -> Diagnostic:
    """Return the finding for a part of the audit that could not finish."""
    return notes.AUDIT_INCOMPLETE.report(f"the audit could not finish: {shorten(reason, 500)}", place)
