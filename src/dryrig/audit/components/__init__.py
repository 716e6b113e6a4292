"""The audit of everything but hooks: skills, commands, agents, MCP servers and marketplaces."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dryrig.agents import inspection
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import InvalidManifest, LoadWarning, Plugin, Scope
from dryrig.agents.registry import adapter_for
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.trace import Trace
from dryrig.rules import all_rules

_ADVICE = re.compile(r"; ((?:move|use|write|rename|save|copy|list|wrap|add|put|remove|ask|`chmod) [^;]*)$")


@dataclass(frozen=True)
class ComponentResult:
    kind: inspection.Kind
    name: str
    place: Place | None
    detail: str
    worked: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()
    arguments: dict[str, Any] = field(default_factory=dict)
    checks: tuple[Any, ...] = ()
    scope: Scope = "plugin"


@dataclass
class Survey:
    components: list[ComponentResult] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    context: dict[str, int] = field(default_factory=dict)
    hosts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)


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
    problems = tuple(map(_from_problem, old.problems))
    return ComponentResult(
        old.kind, old.name, old.place, old.detail, old.worked, problems, old.arguments, old.checks, old.scope
    )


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


def survey(plugin: Plugin, run: Callable[..., Trace]) -> Survey:
    old = adapter_for(plugin.cli).inspector.survey(plugin, run)
    problems = list(map(_from_problem, old.problems))
    return Survey(list(map(_from_visit, old.visits)), problems, old.context, old.hosts, old.files, old.gaps)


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
    return adapter_for("claude").inspector.stage(listing, root, copy)
