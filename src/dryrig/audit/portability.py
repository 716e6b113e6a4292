"""Audits of one source for several CLIs, side by side: what works in one and is lost in another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from dryrig.agents.plugin import SEVERITIES
from dryrig.agents.registry import adapter_for
from dryrig.audit.codes import FIXES
from dryrig.audit.findings import Component, Finding
from dryrig.audit.hooks.differences import CODE
from dryrig.audit.result import PluginAudit

# One component as each CLI has it.
Row = dict[str, Component]

_NOUNS = {"mcp": "MCP server"}
# Each takes every component of a file with it, or of the whole plugin.
_OF_A_FILE = ("hooks-file-void", "mcp-file-void", "settings-void", "not-listed")
_OF_THE_WHOLE = ("plugin-rejected", "empty", "bad-listing")
# Findings of one CLI's own audit that are likely to be the very fault which a difference shows.
_SAME_CAUSE = (
    *("ignored-key", "never-fires", "unset-variable", "hook-unknown-field", "hook-unknown-variable", "hook-crashed"),
    *("hook-never-started", "hook-misreads-input", "hook-block-ignored", "hook-context-lost"),
)
# The other warnings about a text are advice that one audit happens to give.
_FEATURES_LACKING = ("unsupported", "unexpanded-variable", "hook-dropped", "description-cut")
_CONSEQUENCES = (("ignored-key", "hook-blocks-everything"),)


def side_by_side(audits: Sequence[tuple[str, Sequence[PluginAudit]]]) -> list[PluginAudit]:
    """One audit for each plugin, from those of each CLI."""
    by_plugin: dict[str, dict[str, PluginAudit]] = {}
    is_alone = all(len(plugins) == 1 for _, plugins in audits)
    for cli, plugins in audits:
        for plugin in plugins:
            by_plugin.setdefault("" if is_alone else plugin.name, {})[cli] = plugin
    clis = [cli for cli, _ in audits]
    return [_Comparison(clis, parts).joined() for parts in by_plugin.values()]


class _Comparison:
    def __init__(self, clis: list[str], parts: dict[str, PluginAudit]) -> None:
        self.clis, self.parts = clis, parts
        self.lead = next(
            (part for part in parts.values() if not part.skipped and part.components), next(iter(parts.values()))
        )
        found = [replace(one, plugin=self.lead.name) for part in parts.values() for one in part.findings]
        self.findings = [one for one in found if one.code != CODE]
        self.differences = [one for one in found if one.code == CODE]
        self.rows: list[Row] = []

    def joined(self) -> PluginAudit:
        audited = [cli for cli, part in self.parts.items() if not part.skipped]
        for cli in audited:
            self._add(cli, [one for one in self.parts[cli].components if one.loaded])
        for row in self.rows:
            for working, lost in permutations(audited, 2):
                if working in row and row[working].loaded and row[working].shipped:
                    self._compare(row, working, lost)
        # What a CLI leaves out has a row by now, if another loads it.
        for cli in audited:
            absent = [row[cli] for row in self.rows if cli in row and not row[cli].loaded]
            left_out = [one for one in self.parts[cli].components if not one.loaded]
            self._add(cli, [one for one in left_out if not any(one.file == other.file for other in absent)])
        return replace(
            self.lead,
            findings=[*self.findings, *self.differences, *self._unlisted()],
            components=[
                replace(row[cli], plugin=self.lead.name, row=number)
                for number, row in enumerate(self.rows)
                for cli in self.clis
                if cli in row
            ],
            probes=[replace(probe, cli=cli) for cli, part in self.parts.items() for probe in part.probes],
            skipped=next((part.skipped for part in self.parts.values() if part.skipped), ""),
            confined=all(part.confined for part in self.parts.values()),
        )

    def _unlisted(self) -> Iterator[Finding]:
        works_in = next(iter(self.parts))
        for cli in (cli for cli in self.clis if cli not in self.parts):
            message = f"{_title(works_in)} finds the plugin {self.lead.name}, but {_title(cli)} does not"
            fix = "list it in a marketplace that both read"
            where = {"plugin": self.lead.name, "cli": cli, "works_in": works_in}
            yield Finding(code=CODE, severity="warning", message=message, file=".", fix=fix, **where)  # type: ignore[arg-type]

    def _add(self, cli: str, components: list[Component]) -> None:
        """Each goes beside its counterpart, by the surest likeness that finds one."""
        likenesses: tuple[Callable[[Component], object], ...] = (
            lambda one: (one.kind, one.file, one.line, one.name),
            lambda one: (one.kind, one.file, one.line) if one.kind != "mcp" else one.name,
            lambda one: (one.kind in ("skill", "command") or one.kind, one.name.rpartition(":")[2]),
            lambda one: re.sub(r"\(.*\)| #\d+$", "", one.name) if one.kind == "hook" else one,
            lambda one: re.match(r"\w*", one.name)[0] if one.kind == "hook" and one.loaded else one,  # type: ignore[index]
        )
        for likeness in likenesses:
            vacant: dict[object, list[Row]] = {}
            for row in (row for row in self.rows if cli not in row):
                vacant.setdefault(likeness(next(iter(row.values()))), []).append(row)
            unplaced = []
            for component in components:
                if rows := vacant.get(likeness(component)):
                    rows.pop(0)[cli] = component
                else:
                    unplaced.append(component)
            components = unplaced
        self.rows += [{cli: component} for component in components]

    def _compare(self, row: Row, working: str, lost: str) -> None:
        good, bad = row[working], row.get(lost)
        names = {good.name, bad.name if bad else good.name}
        seen = [
            one for one in self.differences if (one.works_in, one.cli) == (working, lost) and one.component in names
        ]
        self.differences = [one for one in self.differences if one not in seen]
        is_missing = bad is None or not bad.loaded
        causes = self._why_missing(good, lost) if bad is None or not bad.loaded else self._only_under(bad, working)
        if good.status == "broken" and not seen:
            causes, is_missing = [], False
        if is_missing:
            why = causes[0].message if causes else f"{_title(lost)} does not load it"
            row[lost] = replace(good, cli=lost, status="broken", detail=why, loaded=False)
            causes = causes or ([] if seen else [self._absence(good, lost)])
        for difference in seen:
            self._report(difference, causes, row[lost])
        for cause in causes:
            self._mark(cause, good, is_missing=is_missing)
        if worst := min((one for one in seen if one.severity != "note"), key=_rank, default=None):
            status = "broken" if worst.severity == "error" or row[lost].status == "broken" else "suspect"
            row[lost] = replace(row[lost], status=status, detail=worst.message)  # type: ignore[arg-type]

    def _report(self, difference: Finding, causes: list[Finding], component: Component) -> None:
        """A difference and the finding that explains it become one, under that finding's code."""
        has_cause = bool(difference.fix) or ": " in difference.message.rpartition(", but in ")[2]
        fitting = [one for one in causes if one.fix == difference.fix or not has_cause or not component.loaded]
        fitting = fitting or [one for one in causes if one.code in _SAME_CAUSE and difference.severity != "note"]
        if fitting:
            cause = fitting[0]
            explained = [cause, *(one for one in causes if (cause.code, one.code) in _CONSEQUENCES)]
            causes[:] = [one for one in causes if one not in explained]
            self.findings = [one for one in self.findings if one not in explained]
            # What that CLI's own audit only notes was left out on purpose.
            is_chosen = cause.severity == "note" and difference.severity == "error"
            confirmation = re.findall("; given this output.*", cause.evidence)
            difference = replace(
                cause,
                severity="warning" if is_chosen else min(cause, difference, key=_rank).severity,
                message=difference.message if has_cause else f"{difference.message}: {cause.message}",
                evidence="".join([difference.evidence, *confirmation]),
                fix=difference.fix or cause.fix,
                works_in=difference.works_in,
            )
        self.findings.append(replace(difference, component=component.name, fix=difference.fix or FIXES[CODE]))

    def _mark(self, cause: Finding, good: Component, *, is_missing: bool) -> None:
        if cause not in self.findings:
            return
        verb = "loads" if good.status == "not-exercised" else "works"
        is_one_hook = good.kind == "hook" and cause.code not in (*_OF_A_FILE, *_OF_THE_WHOLE)
        subject = f"the {_noun(good)} {good.name}" if is_one_hook or cause.code == CODE else "it"
        outcome = "is lost" if is_missing or cause.severity == "error" else "differs"
        lead = f"{subject} {verb} in {_title(good.cli)}, but {outcome} in {_title(cause.cli)}"
        is_grave = is_missing and good.kind in ("skill", "mcp")
        severity = "error" if is_grave else "warning" if cause.severity == "note" else cause.severity
        message = lead if cause.code == CODE else f"{lead}: {cause.message}"
        marked = replace(cause, severity=severity, message=message, works_in=good.cli)
        self.findings[self.findings.index(cause)] = marked

    def _absence(self, good: Component, lost: str) -> Finding:
        finding = Finding(
            code=CODE,
            severity="warning",
            message="",
            file=good.file,
            line=good.line,
            evidence=f"{_title(lost)} loads nothing like it",
            fix=f"declare it where {_title(lost)} looks too",
            component=good.name,
            plugin=self.lead.name,
            cli=lost,
        )
        self.findings.append(finding)
        return finding

    def _why_missing(self, good: Component, lost: str) -> list[Finding]:
        """The finding on its line, or else the last above it, or one that takes its whole file or plugin."""
        own = [replace(one, plugin=self.lead.name) for one in self.parts[lost].findings if one.cli == lost]
        own = [one for one in own if one.code != CODE]
        left_out = {(one.file, one.line) for one in self.parts[lost].components if not one.loaded}
        in_file = [one for one in own if one.file == good.file]
        above = [one for one in in_file if (one.file, one.line) in left_out and (one.line or 0) <= (good.line or 0)]
        choices = (
            [one for one in in_file if one.code in _OF_A_FILE],
            sorted(above, key=lambda one: -(one.line or 0)),
            [one for one in in_file if good.line is None or one.line is None],
            [one for one in own if one.code in _OF_THE_WHOLE],
        )
        return next((found[:1] for found in choices if found), [])

    def _only_under(self, bad: Component, working: str) -> list[Finding]:
        """The faults of a component that the other CLI's audit does not have too, the worst first."""
        shared = {
            (one.code, one.file, one.line)
            for one in self.parts[working].findings
            if one.cli == working and one.severity != "note"
        }
        return sorted(
            (
                one
                for one in self.findings
                if one.cli == bad.cli and one.severity != "note" and not one.works_in and one.component == bad.name
                if (one.code, one.file, one.line) not in shared
                if one.severity == "error" or bad.kind in ("hook", "mcp") or one.code in _FEATURES_LACKING
            ),
            key=_rank,
        )


def _rank(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _title(cli: str) -> str:
    return adapter_for(cli).title


def _noun(component: Component) -> str:
    return _NOUNS.get(component.kind, component.kind)
