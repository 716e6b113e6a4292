"""Merging a plugin's findings into one for each cause, and setting each component's status from them.

A finding's `data` says what its cause is. `shared` names one that is the same wherever it shows, such as a missing
program or a script without its execute bit. Otherwise the cause is at the finding's place, where `name` and `cause`,
or else the message, tell it from others. Two hooks that are declared on one line are two places. `latent` marks a
cause that does no harm under the conditions of the audit's runs, and so explains none of their symptoms.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from dryrig.audit.observations import AuditPart, ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import components as component_rules
from dryrig.rules import hooks, layout, plugins, rule_of

# A file with one of these problems also seems to lack front matter, which is not worth a finding of its own.
_HIDES_FRONT_MATTER = (layout.SHADOWED.code, layout.WRONG_ENCODING.code, layout.BAD_FRONT_MATTER.code)
_NEEDS_FRONT_MATTER = (component_rules.NO_DESCRIPTION.code, component_rules.AGENT_DROPPED.code)


def merge(
    static: Sequence[Diagnostic],
    observed: Sequence[Diagnostic],
    components: Sequence[ComponentResult],
    is_ignored: Callable[[Diagnostic], bool] = lambda finding: False,
) -> AuditPart:
    """Return one finding for each cause, and the components with the status that their own findings give them.

    A cause that reading found keeps its message, and takes the evidence of its symptom and the higher severity.
    If the user ignores a cause in some of its files, those get a finding of their own.
    """
    index = _Components(components)
    causes = [index.with_owner(finding) for finding in _without_consequences(static)]
    identities = list(map(index.identity, causes))
    unexplained = []
    for symptom in observed:
        explaining = [number for number, cause in enumerate(causes) if _explains(cause, symptom)]
        for number in explaining:
            causes[number] = _with_symptom(causes[number], symptom)
        if not explaining and not (symptom.line is None and any(_restates(symptom, cause) for cause in causes)):
            unexplained.append(symptom)

    by_cause: dict[Hashable, list[Diagnostic]] = defaultdict(list)
    results = list(components)
    for identity, finding in zip([*identities, *map(index.identity, unexplained)], causes + unexplained, strict=True):
        by_cause[identity, bool(finding.data.get("shared")) and is_ignored(finding)].append(finding)
    # The most severe come last, and of those the first, since the last one gives the detail.
    for finding in sorted(causes + unexplained, key=lambda finding: finding.rank)[::-1]:
        for number in index.about(finding) if finding.severity != "note" else ():
            results[number] = with_fault(components[number], finding)
    return AuditPart(list(map(_as_one, by_cause.values())), results)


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


class _Components:
    """Finds the components that a finding is about. Each is given by its position."""

    def __init__(self, components: Sequence[ComponentResult]) -> None:
        self._all = components
        self._named: dict[str, list[int]] = defaultdict(list)
        self._at: dict[tuple[str, int | None], list[int]] = defaultdict(list)
        for number, component in enumerate(components):
            self._named[component.name].append(number)
            self._at[_path(component.file), component.line].append(number)

    def about(self, finding: Diagnostic) -> list[int]:
        file = _path(finding.file)
        named = self._named.get(finding.component, [])
        if len(named) > 1:
            named = [number for number in named if _path(self._all[number].file) == file]
        # An import is a component of its own, and its fault is not that of the file that holds it.
        if any(self._all[number].kind == "instructions" for number in named):
            return named
        on_line = [
            number for number in self._at.get((file, finding.line), []) if self._all[number].kind != "permission"
        ]
        if not named and len(on_line) == 1:  # A line alone does not say which of several is meant.
            named = on_line
        return [*named, *(self._at.get((file, None), []) if file else [])]

    def with_owner(self, finding: Diagnostic) -> Diagnostic:
        owners = [] if finding.component else self.about(finding)
        return finding.replace(component=self._all[owners[0]].name) if owners else finding

    def identity(self, finding: Diagnostic) -> Hashable:
        """Return what is equal for all the findings of one cause."""
        data, place = finding.data, (_path(finding.file), finding.line)
        if data.get("shared"):
            return finding.code, data["shared"]
        is_declaration = any(number in self._at.get(place, ()) for number in self._named.get(finding.component, ()))
        subject = (data.get("name"), data.get("cause")) if data.get("name") or data.get("cause") else finding.message
        return finding.code, place, finding.component if is_declaration else "", subject


def _explains(cause: Diagnostic, symptom: Diagnostic) -> bool:
    if cause.component and symptom.component and cause.component != symptom.component:
        return False
    is_same_place = cause.line == symptom.line and bool(cause.file) and _path(cause.file) == _path(symptom.file)
    if cause.code == symptom.code:
        names = {finding.data.get("name") or finding.data.get("shared") for finding in (cause, symptom)} - {None, ""}
        if len(names) > 1:
            return False
        if is_same_place:
            return True
    is_consequence = cause.severity != "note" and "latent" not in cause.data and symptom.code in rule_of(cause).explains
    return is_consequence and (cause.component == symptom.component if cause.component else is_same_place)


def _with_symptom(cause: Diagnostic, symptom: Diagnostic) -> Diagnostic:
    is_new = symptom.code == hooks.HOOK_BLOCKS_EVERYTHING.code and "blocks" not in cause.data
    return cause.replace(
        severity=min(cause, symptom, key=lambda finding: finding.rank).severity,
        message=f"{cause.message}, so it blocks everything" if is_new else cause.message,
        evidence=symptom.evidence or symptom.message,
        data={**symptom.data, **cause.data, **({"blocks": "everything"} if is_new else {})},
        edits=cause.edits or (symptom.edits if symptom.code == cause.code else ()),
    )


def _as_one(findings: list[Diagnostic]) -> Diagnostic:
    """Return the most severe of the findings of one cause, naming the other components that it affects."""
    worst = min(findings, key=lambda finding: finding.rank)
    # A note is no fault of its component.
    alike = [finding for finding in findings if (finding.severity == "note") == (worst.severity == "note")]
    others = dict.fromkeys(finding.component for finding in alike if finding.component not in ("", worst.component))
    return worst.replace(
        others=tuple(others), edits=tuple(dict.fromkeys(edit for item in alike for edit in item.edits))
    )


def _path(file: str) -> str:
    return file and os.path.abspath(file)
