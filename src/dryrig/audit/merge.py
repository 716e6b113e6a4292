"""One finding for each cause, and each component's status from the findings about it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from dryrig.agents.plugin import SEVERITIES
from dryrig.audit.findings import Component, Finding

_CANNOT_START = ("hook-never-started", "hook-crashed", "hook-blocks-everything", "mcp-failed")
# For each cause that reading finds, the symptoms that running then shows in the same component.
_SYMPTOMS = {
    **dict.fromkeys(("missing-script", "not-executable", "crlf-script", "relative-path"), _CANNOT_START),
    **dict.fromkeys(("single-quoted-root", "no-plugin-root", "path-outside", "unknown-option"), _CANNOT_START),
    "hook-never-started": _CANNOT_START,
    "unquoted-root": ("hook-path-space",),
    **dict.fromkeys(("hook-unknown-field", "hook-unknown-variable", "hook-input-unread"), ("hook-misreads-input",)),
    "unset-variable": (*_CANNOT_START, "hook-unknown-variable"),
    "unexpanded-variable": _CANNOT_START,
    "hook-block-ignored": ("hook-block-ignored",),
    "unknown-tool": ("call-failed", "setting-skipped"),
    "unknown-agent": ("unknown-agent", "call-failed"),
    "missing-file": ("inline-command-failed",),
}
# The CLI's own complaint about a whole plugin or file adds nothing to a finding that has its line.
_RESTATED = {
    "load-error": ("missing-path", "path-outside", "hooks-file-void", "mcp-file-void", "mcp-server-dropped"),
    "settings-void": ("settings-void",),
}
_LEAVE_IT_EMPTY = (
    *("misplaced", "missing-path", "path-outside", "link-skipped", "not-listed", "agent-dropped", "settings-void"),
    *("unknown-event", "hook-dropped", "hooks-not-wrapped", "hooks-file-void", "mcp-file-void"),
    *("skill-dropped", "command-dropped", "unsupported"),
)
_HIDE_THE_HEADER = ("bad-front-matter", "wrong-encoding", "shadowed")
_FOR_WANT_OF_A_HEADER = ("no-description", "agent-dropped")


def merged(read: Sequence[Finding], seen: Sequence[Finding], components: Sequence[Component]) -> list[Finding]:
    """A finding from reading keeps its words, and takes the evidence and severity of the symptom that was seen."""
    causes = [_attributed(finding, components) for finding in _without_consequences(read)]
    others = []
    for symptom in seen:
        matches = [index for index, cause in enumerate(causes) if _explains(cause, symptom)]
        for index in matches:
            cause = causes[index]
            severity = min(cause.severity, symptom.severity, key=SEVERITIES.index)
            message = cause.message + ", so it blocks everything" * (symptom.code == "hook-blocks-everything")
            evidence = symptom.evidence or symptom.message
            causes[index] = replace(cause, severity=severity, message=message, evidence=evidence)
        restated = symptom.line is None and any(one.code in _RESTATED.get(symptom.code, ()) for one in causes)
        if not matches and not restated:
            others.append(symptom)
    return [*causes, *others]


def without_repeats(findings: Sequence[Finding]) -> list[Finding]:
    """Hooks that share a script get the same finding on the same line of it, each for its own event."""
    distinct: dict[object, Finding] = {}
    for finding in findings:
        cause = re.sub(r" (for a|its) [A-Z]\w+ (hook|events)", "", finding.message)
        distinct.setdefault((finding.code, finding.severity, finding.file, finding.line, cause), finding)
    return list(distinct.values())


def with_status(component: Component, findings: Sequence[Finding]) -> Component:
    about = [one for one in findings if one.severity != "note" and _is_about(one, component)]
    if not about:
        return component
    worst = min(about, key=lambda finding: SEVERITIES.index(finding.severity))
    if worst.severity == "error":
        return replace(component, status="broken", detail=worst.message)
    # A warning shows nothing about one that was not run.
    return replace(component, status="suspect", detail=worst.message) if component.status == "working" else component


def _without_consequences(read: Sequence[Finding]) -> list[Finding]:
    unread = {finding.file for finding in read if finding.code in _HIDE_THE_HEADER}
    kept = [finding for finding in read if finding.code not in _FOR_WANT_OF_A_HEADER or finding.file not in unread]
    codes = {finding.code for finding in kept}
    if "empty" not in codes or codes.isdisjoint(_LEAVE_IT_EMPTY):
        return kept
    # Where nothing else loads, a file in the wrong place cannot be meant.
    kept = [replace(one, severity="error") if one.code in _LEAVE_IT_EMPTY else one for one in kept]
    return [finding for finding in kept if finding.code != "empty"]


def _explains(cause: Finding, symptom: Finding) -> bool:
    follows = symptom.code in _SYMPTOMS.get(cause.code, ()) and cause.severity != "note"
    if follows and cause.component:
        return cause.component == symptom.component
    return (
        (follows or cause.code == symptom.code) and cause.line == symptom.line and _same_file(cause.file, symptom.file)
    )


def _attributed(finding: Finding, components: Sequence[Component]) -> Finding:
    owner = next((component for component in components if _is_about(finding, component)), None)
    return replace(finding, component=finding.component or owner.name) if owner else finding


def _is_about(finding: Finding, component: Component) -> bool:
    if finding.component and component.kind == "hook":
        return finding.component == component.name
    return _same_file(finding.file, component.file) and component.line in (None, finding.line)


def _same_file(one: str, other: str) -> bool:
    return bool(one) and bool(other) and (one == other or os.path.abspath(one) == os.path.abspath(other))
