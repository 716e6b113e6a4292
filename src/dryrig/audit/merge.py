"""Merging a plugin's findings into one for each cause, and setting each component's status from them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from dryrig.audit.observations import ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import components as component_rules
from dryrig.rules import hooks, layout, plugins, rule_of

# A file with one of these problems also seems to lack front matter, which is not worth a finding of its own.
_HIDES_FRONT_MATTER = (layout.SHADOWED.code, layout.WRONG_ENCODING.code, layout.BAD_FRONT_MATTER.code)
_NEEDS_FRONT_MATTER = (component_rules.NO_DESCRIPTION.code, component_rules.AGENT_DROPPED.code)


def merge_findings(
    static: Sequence[Diagnostic], observed: Sequence[Diagnostic], components: Sequence[ComponentResult]
) -> list[Diagnostic]:
    """Join each cause that reading found with the symptoms that running showed.

    The cause keeps its message, and takes the evidence of its symptom and the higher of their severities.
    """
    causes = []
    for finding in _without_consequences(static):
        owners = (component.name for component in components if _is_about(finding, component))
        causes.append(finding.replace(component=finding.component or next(owners, "")))
    unexplained = []
    for symptom in observed:
        is_explained = symptom.line is None and any(_restates(symptom, cause) for cause in causes)
        for index, cause in enumerate(causes):
            if _explains(cause, symptom):
                is_explained = True
                blocks_everything = symptom.code == hooks.HOOK_BLOCKS_EVERYTHING.code
                causes[index] = cause.replace(
                    severity=symptom.severity if symptom.rank < cause.rank else cause.severity,
                    message=f"{cause.message}, so it blocks everything" if blocks_everything else cause.message,
                    evidence=symptom.evidence or symptom.message,
                    data={**symptom.data, **cause.data},
                )
        if not is_explained:
            unexplained.append(symptom)
    return [*causes, *unexplained]


def without_duplicates(findings: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Keep one of the findings that hooks with a shared script get on the same line, each for its own event."""
    distinct: dict[object, Diagnostic] = {}
    for finding in findings:
        subject = finding.data["name"] if "intended" in finding.data else finding.message
        distinct.setdefault((finding.code, finding.severity, finding.place, subject), finding)
    return list(distinct.values())


def with_status(component: ComponentResult, findings: Sequence[Diagnostic]) -> ComponentResult:
    """Mark a component as broken or suspect if a finding about it says so."""
    faults = [finding for finding in findings if finding.severity != "note" and _is_about(finding, component)]
    return with_fault(component, min(faults, key=lambda finding: finding.rank)) if faults else component


def with_fault(component: ComponentResult, fault: Diagnostic) -> ComponentResult:
    """Return a component with the status that an error or warning about it gives it."""
    if fault.severity == "error":
        return replace(component, status="broken", detail=fault.message)
    # A warning does not show anything about a component that was not run.
    return replace(component, status="suspect", detail=fault.message) if component.status == "working" else component


def _without_consequences(static: Sequence[Diagnostic]) -> list[Diagnostic]:
    unread = {finding.file for finding in static if finding.code in _HIDES_FRONT_MATTER}
    kept = [finding for finding in static if finding.file not in unread or finding.code not in _NEEDS_FRONT_MATTER]
    dropping = [finding for finding in kept if rule_of(finding).drops in ("component", "file")]
    if not dropping or not any(finding.code == plugins.EMPTY.code for finding in kept):
        return kept
    # These explain why nothing loads, so they cannot be intended.
    kept = [finding.replace(severity="error") if finding in dropping else finding for finding in kept]
    return [finding for finding in kept if finding.code != plugins.EMPTY.code]


def _restates(symptom: Diagnostic, cause: Diagnostic) -> bool:
    """Return whether `symptom` is the CLI's own complaint about a whole plugin or file, which `cause` has located."""
    if symptom.code == plugins.LOAD_ERROR.code:
        return symptom.code in rule_of(cause).explains
    return symptom.code == cause.code == plugins.SETTINGS_VOID.code


def _explains(cause: Diagnostic, symptom: Diagnostic) -> bool:
    is_consequence = cause.severity != "note" and symptom.code in rule_of(cause).explains
    if is_consequence and cause.component:
        return cause.component == symptom.component
    is_same_place = cause.line == symptom.line and _is_same_file(cause.file, symptom.file)
    return is_same_place and (is_consequence or cause.code == symptom.code)


def _is_about(finding: Diagnostic, component: ComponentResult) -> bool:
    if finding.component and component.kind == "hook":
        return finding.component == component.name
    return component.line in (None, finding.line) and _is_same_file(finding.file, component.file)


def _is_same_file(first: str, second: str) -> bool:
    return bool(first and second) and (first == second or os.path.abspath(first) == os.path.abspath(second))
