"""The audit of everything but hooks: skills, commands, agents, MCP servers and marketplaces."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dryrig.agents import inspection
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import InvalidManifest, LoadWarning, Plugin
from dryrig.agents.registry import DEFAULT_CLI, adapter_for
from dryrig.audit.observations import AuditPart, CaseDraft, ComponentResult, incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.rules import all_rules, notes

_ADVICE = re.compile(r"; ((?:move|use|write|rename|save|copy|list|wrap|add|put|remove|ask|`chmod) [^;]*)$")


@dataclass(frozen=True)
class MarketplaceEntry:
    name: str
    source: Path | str | None
    place: Place
    reason: str = ""
    declared: dict[str, Any] = field(default_factory=dict)
    diagnostic: Diagnostic | None = None


@dataclass(frozen=True)
class Marketplace:
    name: str
    entries: list[MarketplaceEntry]
    diagnostics: list[Diagnostic]


def _from_warning(old: LoadWarning) -> Diagnostic:
    found = _ADVICE.search(old.message)
    message, fix = (old.message[: found.start()], found[1]) if found else (old.message, "")
    return all_rules()[old.code].report(message, old.place, severity=old.severity, fix=fix)


def _from_problem(old: inspection.Problem) -> Diagnostic:
    rule = all_rules()[old.code]
    return rule.report(old.message, old.place, severity=old.severity, fix=old.fix, evidence=old.evidence)


def _from_visit(old: inspection.Visit) -> ComponentResult:
    status: Any = "working" if old.worked else "not-exercised"
    if old.problems:
        status = "broken" if any(problem.severity == "error" for problem in old.problems) else "suspect"
    exercised = old.worked or bool(old.problems)
    return ComponentResult.at(old.place, old.kind, old.name, old.detail, status=status, exercised=exercised)


def load_for_audit(root: Path, cli: str) -> Plugin:
    try:
        return load_plugin(root, cli=cli)
    except InvalidManifest as error:
        warning = LoadWarning("plugin-rejected", "error", error.cause, error.place)
        return Plugin(name=root.name, root=root, kind="plugin", rejected=True, warnings=[warning], cli=cli)


def review(plugin: Plugin) -> list[Diagnostic]:
    return list(map(_from_warning, [*plugin.warnings, *adapter_for(plugin.cli).inspector.review(plugin)]))


def unloaded_components(plugin: Plugin, diagnostics: Sequence[Diagnostic]) -> list[ComponentResult]:
    warnings = list(map(LoadWarning.of, diagnostics))
    return list(map(_from_visit, adapter_for(plugin.cli).inspector.unloaded(plugin.root, warnings)))


def confirm_rejection(plugin: Plugin, run: Callable[..., Trace]) -> str | None:
    return adapter_for(plugin.cli).inspector.refusal(plugin.root, run)


def survey(plugin: Plugin, run: Callable[..., Trace]) -> AuditPart:
    old = adapter_for(plugin.cli).inspector.survey(plugin, run)
    part = AuditPart(components=list(map(_from_visit, old.visits)))
    for visit in old.visits:
        for problem in visit.problems:
            finding = _from_problem(problem)
            part.findings.append(finding.replace(component=visit.name, place=finding.place or visit.place))
        if visit.checks and (visit.worked or visit.problems):
            part.drafts.append(
                CaseDraft(
                    id=f"{visit.kind}-{visit.name}",
                    target="agent",
                    arguments=visit.arguments,
                    checks=list(visit.checks),
                    source_key="plugin_dir" if visit.scope == "plugin" else "plugin",
                    shows_error=any(problem.severity == "error" for problem in visit.problems),
                )
            )
    part.findings += map(_from_problem, old.problems)
    if total := sum(old.context.values()):
        message = f"apart from hooks, it adds {total:,} characters (about {-(-total // 4):,} tokens) to every request"
        sizes = ", ".join(f"{what} {size:,}" for what, size in old.context.items())
        part.findings.append(notes.CONTEXT_SIZE.report(message, evidence=sizes))
    for verb, names in (("try to reach", old.hosts), ("write", old.files)):
        if names:
            message = f"its MCP servers or inline commands {verb} {shorten(', '.join(sorted(names)), 300)}"
            part.findings.append(notes.STARTUP_FOOTPRINT.report(message, evidence="in a run with hooks disabled"))
    part.findings += map(incomplete, dict.fromkeys(old.gaps))
    return part


def read_marketplace(root: Path, cli: str) -> Marketplace | None:
    old = adapter_for(cli).inspector.marketplace(root)
    if old is None:
        return None
    entries = []
    for item in old.listings:
        entry = MarketplaceEntry(item.name, item.source, item.place, item.reason, item.declared)
        entries.append(replace(entry, diagnostic=_from_warning(item.fault)) if item.fault else entry)
    return Marketplace(old.name, entries, list(map(_from_warning, old.warnings)))


def copy_with_entry(entry: MarketplaceEntry, root: Path, copy: Path) -> Path:
    listing = inspection.Listing(entry.name, entry.source, entry.place, declared=entry.declared)
    return adapter_for(DEFAULT_CLI).inspector.stage(listing, root, copy)
