"""`Diagnostic`, the one type for a problem that dryrig reports, and `Rule`, which defines each kind of problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, get_args

import msgspec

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

    Attributes:
        code: The stable code of its rule.
        severity: How serious this instance is.
        message: What is wrong and why.
        fix: What to do about it.
        place: The file and line that it points to.
        evidence: What was observed.
        data: The facts in the message that other code needs, such as the name of an ignored key.
        component: The name of the hook, skill, command, agent or MCP server that it is about, if any.
        plugin: The plugin that it belongs to. The audit fills this in.
        cli: The CLI under which the problem occurs. The audit fills this in.
        works_in: In an audit for several CLIs, a CLI under which the component does not have the problem.
    """

    code: str
    severity: Severity
    message: str
    fix: str = ""
    place: Place | None = None
    evidence: str = ""
    data: dict[str, str] = {}
    component: str = ""
    plugin: str = ""
    cli: str = ""
    works_in: str = ""

    @property
    def file(self) -> str:
        """The file of `place`, or an empty string."""
        return self.place.file if self.place else ""

    @property
    def line(self) -> int | None:
        """The line of `place`, if it has one."""
        return self.place.line if self.place else None

    @property
    def rank(self) -> int:
        """A sort key that puts the most severe first."""
        return SEVERITIES.index(self.severity)

    def replace(self, **changes: Any) -> Diagnostic:
        """Return a copy with the given fields changed."""
        return msgspec.structs.replace(self, **changes)


@dataclass(frozen=True)
class Rule:
    """One kind of problem. The rules are defined in `dryrig.rules`, and their reference page is generated from them.

    Attributes:
        code: A stable name. Users ignore findings by it.
        severity: The default severity.
        summary: What the problem is, as the reference page describes it.
        fix: The default advice.
        drops: What the CLI fails to load because of the problem: one component, all those of a file, or the plugin.
        unloads: The kind of component that the problem keeps from loading, or "by-path" if the file's path shows the
            kind. The audit lists such a component as not loaded.
        hook_loss: How the problem affects a hook test: "fatal" if a whole file of hooks fails to load, and "partial" if
            a hook may be missing, so that its silence proves nothing.
        explains: The codes of the symptoms that a run shows when this problem is their cause. The audit reports a
            cause and its symptom as one finding.
        supersedes: The codes that are not worth reporting for a file that has this problem.
        cli_specific: Whether a warning means that the CLI lacks a feature, so that it counts as a difference between
            CLIs. Other warnings about a skill, command or agent are only advice.
        loses: For a part of a hook's output that the CLI ignores, what the hook may have meant by it. The audit
            chooses its finding by this.
        quiet: Whether the audit prints a note of this rule only with `--verbose`.
    """

    code: str
    severity: Severity
    summary: str
    fix: str = ""
    drops: Literal["component", "file", "plugin"] | None = None
    unloads: str = ""
    hook_loss: Literal["fatal", "partial"] | None = None
    explains: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    cli_specific: bool = False
    loses: tuple[LostOutput, ...] = ()
    quiet: bool = False

    def report(
        self,
        message: str,
        place: Place | None = None,
        *,
        severity: Severity | None = None,
        fix: str = "",
        evidence: str = "",
        component: str = "",
        **data: str,
    ) -> Diagnostic:
        """Create a diagnostic for one instance of the problem.

        Args:
            message: What is wrong and why, without the fix.
            place: The file and line to point to.
            severity: Overrides the rule's severity.
            fix: Overrides the rule's fix with a more exact one.
            evidence: What was observed.
            component: The name of the component that has the problem.
            **data: Facts that other code needs, so that it never has to parse `message`.

        Returns:
            The diagnostic.
        """
        return Diagnostic(
            code=self.code,
            severity=severity or self.severity,
            message=message,
            fix=fix or self.fix,
            place=place,
            evidence=evidence,
            data=data,
            component=component,
        )
