"""`Diagnostic`, the one type for a problem that dryrig reports, and `Rule`, which defines each kind of problem."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import msgspec

from dryrig.core.edits import Edit, Replace
from dryrig.core.errors import Place

# error: shown to be broken. warning: probably a mistake, but it may be intended. note: nothing is wrong.
Severity = Literal["error", "warning", "note"]
# Ordered from most to least severe.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# block: certainly a block. json: a whole JSON answer. decision: a key that may hold a decision. context: text that is
# certainly for the model. text: text that may be. reason: the reason for a block. other: any other effect.
LostOutput = Literal["block", "json", "decision", "context", "text", "reason", "other"]


class Diagnostic(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One problem, in parts. Code reads `code`, `severity` and `data`; the other text is only for people.

    Diagnostics are saved in traces, so fields are only ever added. Text from a plugin may appear in any field
    unescaped, because each output format escapes it.
    """

    code: str  # That of its rule.
    severity: Severity
    message: str  # What is wrong and why, without the fix.
    fix: str = ""
    place: Place | None = None
    evidence: str = ""  # What was observed.
    data: dict[str, str] = {}  # The facts in the message that other code needs, such as the name of an ignored key.
    component: str = ""  # The hook, skill, command, agent or MCP server that it is about, if any.
    plugin: str = ""
    cli: str = ""  # The CLI under which the problem occurs.
    works_in: str = ""  # In an audit for several CLIs, one under which the component does not have the problem.
    others: tuple[str, ...] = ()  # Further components that have the problem, from the same cause.
    edits: tuple[Edit, ...] = ()  # What `audit --fix` tries. They hold a file's text unmasked, so no trace has any.

    @property
    def file(self) -> str:
        """The file of `place`, or an empty string."""
        return self.place.file if self.place else ""

    @property
    def line(self) -> int | None:
        """The line of `place`, if it has one."""
        return self.place.line if self.place else None

    @property
    def components(self) -> tuple[str, ...]:
        """All the components that it is about."""
        return (self.component, *self.others) if self.component else self.others

    @property
    def is_fixable(self) -> bool:
        """Whether `audit --fix` tries to fix it."""
        return bool(self.edits) and self.severity != "note"

    @property
    def rank(self) -> int:
        """A sort key that puts the most severe first."""
        return SEVERITIES.index(self.severity)

    def replace(self, **changes: Any) -> Diagnostic:
        """Return a copy with the given fields changed."""
        return msgspec.structs.replace(self, **changes)

    def moved(self, new_place: Callable[[Place], Place]) -> Diagnostic:
        """Return a copy for files that are elsewhere."""
        edits = tuple(edit.moved(lambda file: new_place(Place(file)).file) for edit in self.edits)
        return self.replace(place=self.place and new_place(self.place), edits=edits)

    def fixed_by(self, old: str, new: str | None) -> Diagnostic:
        """Return a copy whose fix is to replace `old` at its own place. Without `new`, it has no such fix."""
        return self.replace(edits=(*self.edits, Replace(self.file, self.line, old, new))) if new is not None else self


class Rule(msgspec.Struct, frozen=True):
    """One kind of problem. The rules are defined in `dryrig.rules`, and their reference page is generated from them."""

    code: str  # Stable, since users ignore findings by it.
    severity: Severity
    summary: str  # The entry in the reference page.
    fix: str = ""
    # What the CLI fails to load because of the problem: one component, all those of a file, or the plugin.
    drops: Literal["component", "file", "plugin"] | None = None
    # The kind of component that the audit then lists as not loaded, or "by-path" if the file's path shows the kind.
    unloads: str = ""
    # For a hook test: "fatal" if a file of hooks fails to load, and "partial" if a hook's silence proves nothing.
    hook_loss: Literal["fatal", "partial"] | None = None
    # The codes of the symptoms that a run shows. The audit reports a cause and its symptom as one finding.
    explains: tuple[str, ...] = ()
    # For a part of a hook's output that the CLI ignores, what the hook may have meant by it.
    loses: tuple[LostOutput, ...] = ()

    def report(
        self,
        message: str,
        place: Place | None = None,
        *,
        severity: Severity | None = None,
        fix: str = "",
        evidence: str = "",
        component: str = "",
        edits: Sequence[Edit] = (),
        **data: str,
    ) -> Diagnostic:
        """Create a diagnostic for one instance of the problem. `severity` and `fix` override the rule's."""
        return Diagnostic(
            code=self.code,
            severity=severity or self.severity,
            message=message,
            fix=fix or self.fix,
            place=place,
            evidence=evidence,
            data=data,
            component=component,
            edits=tuple(edit.at(place) if place else edit for edit in edits),
        )
