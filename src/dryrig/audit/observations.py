"""What each part of the audit returns: findings, the status of each component, and drafts of test cases."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.pins.drafts import CaseDraft
from dryrig.rules import notes

ComponentKind = Literal[
    "hook", "skill", "agent", "command", "mcp", "permission", "instructions", "mod", "statusline", "output-style"
]
KIND_NOUNS = {
    "hook": "hook",
    "skill": "skill",
    "command": "command",
    "agent": "agent",
    "mcp": "MCP server",
    "permission": "permission rule",
    "instructions": "instruction file",
    "mod": "mod",
    "statusline": "status line",
    "output-style": "output style",
}
# working: seen to work. suspect: has a warning. broken: has an error. not-exercised: no evidence either way.
ComponentStatus = Literal["working", "suspect", "broken", "not-exercised"]


@dataclass(frozen=True)
class Lines:
    """How many lines of a component's code its runs reached."""

    reached: int
    total: int


@dataclass(frozen=True, kw_only=True)
class ComponentResult:
    """The result for one component, such as a hook, a skill or a permission rule. Its fields are the keys in `--json`.

    Whoever creates one only has to tell `working` from `not-exercised`. The audit then marks it `broken` or `suspect`
    from the findings that name it or point to its place.
    """

    kind: ComponentKind
    name: str
    status: ComponentStatus = "not-exercised"
    detail: str = ""  # What was observed, or why nothing was.
    file: str = ""
    line: int | None = None
    plugin: str = ""
    cli: str = ""
    loaded: bool = True
    shipped: bool = True  # False if it is in a plugin's folder but is not installed with the plugin.
    row: int | None = None  # In an audit for several CLIs, the same component has the same number under each.
    exercised: bool = False  # It was seen to do its job, or to fail at it.
    cannot_start: bool = False  # It is a guard that could not reach a decision on this machine.
    lines: Lines | None = None  # None if its code could not be instrumented.

    @classmethod
    def at(cls, place: Place | None, kind: ComponentKind, name: str, detail: str, **fields: Any) -> ComponentResult:
        """Create the result for a component that is declared at `place`."""
        place = place or Place("")
        return cls(kind=kind, name=name, detail=detail, file=place.file, line=place.line, **fields)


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
