"""Joining the audits of one source under several CLIs, to show what works in one and is lost in another."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

from dryrig.agents.registry import profile_for
from dryrig.audit.merge import with_fault
from dryrig.audit.observations import KIND_NOUNS, ComponentResult
from dryrig.audit.result import PluginAudit
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.rules import components as component_rules
from dryrig.rules import hooks, layout, rule_of, startup
from dryrig.rules.portability import NOT_PORTABLE, UNSUPPORTED

# One component as each CLI has it.
_Row = dict[str, ComponentResult]
# Every CLI has these, so that it is an error if one does not load.
_ESSENTIAL_KINDS = ("skill", "mcp")
# Each CLI has its own files for these, or lacks them, so that a difference is no surprise.
_OWN_TO_EACH_CLI = ("permission", "instructions", "mod", "statusline", "output-style")
# These warnings mean that a CLI lacks a feature. Any other about a skill, command or agent is only advice.
_MISSING_FEATURES = (
    UNSUPPORTED,
    startup.HOOK_DROPPED,
    component_rules.DESCRIPTION_CUT,
    component_rules.UNEXPANDED_VARIABLE,
)
# Keys by which a component is paired with its counterpart under another CLI, the most reliable first.
_PAIRING_KEYS: tuple[Callable[[ComponentResult], object], ...] = (
    lambda item: (item.kind, item.file, item.line, item.name),
    lambda item: item.name if item.kind == "mcp" else (item.kind, item.file, item.line),
    # A CLI may load a command as a skill, and may leave out the plugin's name.
    lambda item: ("skill" if item.kind == "command" else item.kind, item.name.rpartition(":")[2]),
    # A hook's event and script, and then its event alone.
    lambda item: re.sub(r"\(.*\)| #\d+$", "", item.name) if item.kind == "hook" else item,
    lambda item: re.split(r"\W", item.name)[0] if item.kind == "hook" and item.loaded else item,
)


def join_clis(audits: dict[str, list[PluginAudit]]) -> list[PluginAudit]:
    """Return one audit for each plugin, given the audits of the plugins under each CLI."""
    by_plugin: dict[str, dict[str, PluginAudit]] = {}
    is_single = all(len(plugins) == 1 for plugins in audits.values())
    for cli, plugins in audits.items():
        for plugin in plugins:
            by_plugin.setdefault("" if is_single else plugin.name, {})[cli] = plugin
    return [_PluginComparison(list(audits), by_cli).join() for by_cli in by_plugin.values()]


class _PluginComparison:
    """Pairs the components of one plugin across CLIs, and matches each difference with the finding that causes it."""

    def __init__(self, clis: list[str], audits: dict[str, PluginAudit]) -> None:
        self.clis, self.audits = clis, audits
        complete = [audit for audit in audits.values() if not audit.skipped and audit.components]
        self.main = (complete or list(audits.values()))[0]
        found = [finding for audit in audits.values() for finding in audit.findings]
        # What each CLI's own audit found. It stays unchanged, while `findings` is edited.
        self.original = [finding for finding in found if finding.code != NOT_PORTABLE.code]
        self.findings = list(self.original)
        self.differences = [finding for finding in found if finding.code == NOT_PORTABLE.code]
        self.rows: list[_Row] = []

    def join(self) -> PluginAudit:
        audited = {cli: audit for cli, audit in self.audits.items() if not audit.skipped}
        for cli, audit in audited.items():
            self._add_to_rows(cli, [component for component in audit.components if component.loaded])
        for row in self.rows:
            for works_in, cli in permutations(audited, 2):
                if works_in in row and row[works_in].loaded and _is_compared(row[works_in]):
                    self._compare(row, works_in, cli)
        # A component that one CLI does not load has a row by now, if another CLI loads it.
        for cli, audit in audited.items():
            listed = {row[cli].file for row in self.rows if cli in row and not row[cli].loaded}
            self._add_to_rows(cli, [item for item in audit.components if not item.loaded and item.file not in listed])
        works_in = next(iter(self.audits))
        for cli in self.clis:
            if cli not in self.audits:
                message = f"{_title(works_in)} finds the plugin {self.main.name}, but {_title(cli)} does not"
                fix = "list the plugin in a marketplace that both read"
                finding = NOT_PORTABLE.report(message, Place("."), severity="warning", fix=fix)
                self.differences.append(finding.replace(cli=cli, works_in=works_in))
        return replace(
            self.main,
            findings=[finding.replace(plugin=self.main.name) for finding in (*self.findings, *self.differences)],
            components=[
                replace(row[cli], plugin=self.main.name, row=number)
                for number, row in enumerate(self.rows)
                for cli in self.clis
                if cli in row
            ],
            drafts=[replace(draft, cli=cli) for cli, audit in self.audits.items() for draft in audit.drafts],
            skipped=next((audit.skipped for audit in self.audits.values() if audit.skipped), ""),
            sandboxed=all(audit.sandboxed for audit in self.audits.values()),
        )

    def _add_to_rows(self, cli: str, components: list[ComponentResult]) -> None:
        """Put each component into the row of its counterpart, or else into a new row."""
        for key in _PAIRING_KEYS:
            open_rows: dict[object, list[_Row]] = {}
            for row in self.rows:
                if cli not in row:
                    open_rows.setdefault(key(next(iter(row.values()))), []).append(row)
            unpaired = []
            for component in components:
                if rows := open_rows.get(key(component)):
                    rows.pop(0)[cli] = component
                else:
                    unpaired.append(component)
            components = unpaired
        self.rows += [{cli: component} for component in components]

    def _compare(self, row: _Row, works_in: str, cli: str) -> None:
        """Report what a component has under `works_in` and lacks under `cli`."""
        good, bad = row[works_in], row.get(cli)
        names = (good.name, (bad or good).name)
        between = [item for item in self.differences if (item.works_in, item.cli) == (works_in, cli)]
        seen = [item for item in between if item.component in names]
        if good.status == "broken" and not seen:
            return
        self.differences = [item for item in self.differences if item not in seen]
        if bad and bad.loaded:
            causes = self._faults_only_under(bad, works_in)
        else:
            causes = self._why_not_loaded(good, cli)
            detail = causes[0].message if causes else f"{_title(cli)} does not load it"
            row[cli] = replace(good, cli=cli, status="broken", detail=detail, loaded=False)
            if not causes and not seen:
                self.findings.append(_unexplained_absence(good, cli))
        for difference in seen:
            self._report_difference(difference, causes, row[cli])
        for cause in causes:
            if cause in self.findings:
                self.findings[self.findings.index(cause)] = _as_difference(cause, good, row[cli])
        if faults := [item for item in seen if item.severity != "note"]:
            worst = min(faults, key=lambda item: item.rank)
            row[cli] = with_fault(row[cli], worst)

    def _report_difference(self, difference: Diagnostic, causes: list[Diagnostic], component: ComponentResult) -> None:
        """Add a difference to the findings. If one of `causes` explains it, the two merge under that one's code."""
        known_cause = difference.data.get("cause")
        fitting = causes
        if known_cause and component.loaded:
            fitting = [cause for cause in causes if known_cause == cause.data.get("cause", cause.code)]
        if not fitting and difference.severity != "note":
            fitting = [cause for cause in causes if NOT_PORTABLE.code in rule_of(cause).explains]
        if fitting:
            cause = fitting[0]
            explained = [cause]
            if cause.code == layout.IGNORED_KEY.code:  # Without its `if`, a hook may block everything.
                explained += [other for other in causes if other.code == hooks.HOOK_BLOCKS_EVERYTHING.code]
            causes[:] = [other for other in causes if other not in explained]
            self.findings = [finding for finding in self.findings if finding not in explained]
            # If the CLI's own audit gives only a note, the component was left out on purpose.
            is_intended = cause.severity == "note" and difference.severity == "error"
            difference = cause.replace(
                severity="warning" if is_intended else min(cause, difference, key=lambda item: item.rank).severity,
                message=difference.message if known_cause else f"{difference.message}: {cause.message}",
                evidence="; ".join(filter(None, (difference.evidence, cause.data.get("confirmation")))),
                fix=difference.fix or cause.fix,
                works_in=difference.works_in,
            )
        self.findings.append(difference.replace(component=component.name, fix=difference.fix or NOT_PORTABLE.fix))

    def _why_not_loaded(self, good: ComponentResult, cli: str) -> list[Diagnostic]:
        """Return the finding that drops the component's file, or is on its line or the last above it, if any."""
        own = [finding for finding in self.original if finding.cli == cli]
        in_file = [finding for finding in own if finding.file == good.file]
        unloaded = {item.line for item in self.audits[cli].components if not item.loaded and item.file == good.file}
        above = [item for item in in_file if item.line in unloaded and (item.line or 0) <= (good.line or 0)]
        return [
            *(finding for finding in in_file if rule_of(finding).drops == "file"),
            *sorted(above, key=lambda finding: -(finding.line or 0)),
            *(finding for finding in in_file if good.line is None or finding.line is None),
            *(finding for finding in own if rule_of(finding).drops == "plugin"),
        ][:1]

    def _faults_only_under(self, bad: ComponentResult, works_in: str) -> list[Diagnostic]:
        """Return the faults of a component that the audit under `works_in` does not have too, the worst first."""
        shared = {(item.code, item.place) for item in self.original if item.cli == works_in and item.severity != "note"}
        faults = []
        for finding in self.findings:
            is_own = finding.cli == bad.cli and bad.name in finding.components and not finding.works_in
            counts = finding.severity == "error" or bad.kind in ("hook", "mcp") or rule_of(finding) in _MISSING_FEATURES
            if is_own and counts and finding.severity != "note" and (finding.code, finding.place) not in shared:
                faults.append(finding)
        return sorted(faults, key=lambda finding: finding.rank)


def _is_compared(component: ComponentResult) -> bool:
    return component.shipped and component.kind not in _OWN_TO_EACH_CLI


def _as_difference(cause: Diagnostic, good: ComponentResult, bad: ComponentResult) -> Diagnostic:
    """Reword a finding of one CLI to say that the component is fine under another."""
    subject = f"the hook {good.name}" if good.kind == "hook" else f"this {KIND_NOUNS[good.kind]}"
    if (dropped := rule_of(cause).drops) in ("file", "plugin"):
        subject = f"this {dropped}"
    outcome = "differs" if bad.loaded and cause.severity != "error" else "is lost"
    severity = "warning" if cause.severity == "note" else cause.severity
    if not bad.loaded and good.kind in _ESSENTIAL_KINDS:
        severity = "error"
    message = f"{subject} {_contrast(good, cause.cli, outcome)}: {cause.message}"
    return cause.replace(severity=severity, message=message, works_in=good.cli)


def _unexplained_absence(good: ComponentResult, cli: str) -> Diagnostic:
    return NOT_PORTABLE.report(
        f"the {KIND_NOUNS[good.kind]} {good.name} {_contrast(good, cli, 'is lost')}",
        Place(good.file, good.line),
        severity="error" if good.kind in _ESSENTIAL_KINDS else "warning",
        evidence=f"{_title(cli)} loads nothing like it",
        fix=f"also declare it where {_title(cli)} looks",
        component=good.name,
    ).replace(cli=cli, works_in=good.cli)


def _contrast(good: ComponentResult, cli: str, outcome: str) -> str:
    verb = "loads" if good.status == "not-exercised" else "works"
    return f"{verb} in {_title(good.cli)}, but {outcome} in {_title(cli)}"


def _title(cli: str) -> str:
    return profile_for(cli).title
