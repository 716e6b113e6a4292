"""The audit of one plugin or project under one CLI."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.plugin import Plugin
from dryrig.audit.components import confirm_rejection, load_for_audit, review, survey, unloaded_components
from dryrig.audit.components.declared import Group, read_declarations
from dryrig.audit.hooks.detectors.static import read_hooks
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.static_analysis.scripts import read_line
from dryrig.audit.merge import merge
from dryrig.audit.observations import AuditPart, ComponentResult, incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, Place
from dryrig.core.text import shorten
from dryrig.rules import notes, plugins
from dryrig.sandbox.policy import SandboxMode

# The audit satisfies these conditions itself, so they hide nothing.
_SATISFIED = (notes.NEEDS_PLUGINS.code, notes.DISABLED_BY_DEFAULT.code)


class AuditOptions(NamedTuple):
    """How to audit a plugin."""

    cli: str
    others: list[str]  # The CLIs whose hooks also get the events on which this CLI's hooks act.
    static: bool
    for_cases: bool
    pool: Executor  # Takes each task that starts a process. None of those tasks waits for another.
    sandboxed: bool = True
    budget: float = 1  # A factor on the default number of runs in which hooks are explored.
    seed: int = 0
    # Shows components, with their findings, as soon as they are done. Any thread may call it. Only what a part of the
    # audit returns is in the result, so it must return these too.
    report: Callable[[AuditPart], None] = lambda part: None

    @property
    def sandbox(self) -> SandboxMode:
        return "strict" if self.sandboxed else False


class PluginReview(NamedTuple):
    """What the files of a plugin show, before anything is run."""

    plugin: Plugin
    records: list[HookRecord]  # Each holds its own static findings, which its runs revise.
    findings: list[Diagnostic]
    declared: list[ComponentResult]  # All that the audit would run, as not exercised.
    unloaded: list[ComponentResult]
    # Permission rules, instructions and the like. Their findings are not in `findings`, since a run may refute one.
    groups: list[Group]

    @property
    def kinds(self) -> set[str]:
        return {group.kind for group in self.groups}

    def pending(self, reason: str) -> list[ComponentResult]:
        """Return the declared components, with the reason why they were not exercised."""
        return [replace(component, detail=reason) for component in self.declared]


def review_plugin(root: Path, options: AuditOptions) -> PluginReview:
    """Load a plugin, and find all that needs no run."""
    plugin = load_for_audit(root, options.cli)
    reviewed, records = review(plugin), read_hooks(plugin, sandboxed=options.sandboxed)
    # Each declaration has a place of its own, which tells apart those that share a line.
    owners = {id(record.hook.place): record.name for record in records if record.hook.place}
    owners |= {id(server.place): server.name for server in plugin.mcp_servers if server.place}
    static = [item.replace(component=item.component or owners.get(id(item.place), "")) for item in reviewed]
    static = [with_quoted_line(item, root) for item in static]
    static = [item.replace(severity="note") if item.code in _SATISFIED else item for item in static]
    declared = list(_declared_components(plugin, records, ""))
    groups, dropped = read_declarations(plugin)
    declared += [component for group in groups for component in group.read.components]
    if groups and plugin.kind == "project":
        static = [finding for finding in static if finding.code != plugins.EMPTY.code]
    return PluginReview(plugin, records, static, declared, [*unloaded_components(plugin, reviewed), *dropped], groups)


def run_plugin(reviewed: PluginReview, options: AuditOptions) -> AuditPart:
    """Return what running a plugin's components shows."""
    plugin, records, pool = reviewed.plugin, reviewed.records, options.pool
    if options.static:
        read = AuditPart.join(group.read for group in reviewed.groups)
        pending = [
            component for component in reviewed.pending("nothing was run") if component.kind not in reviewed.kinds
        ]
        return AuditPart([with_quoted_line(item, plugin.root) for item in read.findings], [*pending, *read.components])
    # A static audit does without the CLI's driver and the detectors that need runs.
    from dryrig.agents.api import run_agent
    from dryrig.audit.hooks.api import audit_hooks

    run = functools.partial(run_agent, cli=options.cli, sandbox=options.sandbox)
    if plugin.rejected:
        rejected = pool.submit(confirm_rejection, plugin, run)
        return _catch_failure(lambda: _rejection(reviewed.findings, rejected.result()))

    def start(audit_part: Callable[..., AuditPart], *arguments: object) -> Future[AuditPart]:
        """Run a part of the audit in the pool, and show its components when it ends."""

        def reported() -> AuditPart:
            part = _catch_failure(lambda: audit_part(*arguments))
            options.report(part)
            return part

        return pool.submit(reported)

    started = [start(survey, plugin, run)]
    started += [start(group.run, options.sandbox) for group in reviewed.groups]
    others = [load_for_audit(plugin.root, cli) for cli in options.others]
    hooks = _catch_failure(
        lambda: audit_hooks(
            records,
            pool,
            others,
            for_cases=options.for_cases,
            budget=options.budget,
            seed=options.seed,
            report=options.report,
        )
    )
    observed = AuditPart.join([hooks, *(future.result() for future in started)])
    finished_kinds = {component.kind for component in observed.components}
    unfinished = reviewed.pending("the audit could not finish")
    observed.components += [component for component in unfinished if component.kind not in finished_kinds]
    if options.for_cases:
        from dryrig.pins.api import other_drafts  # The case parser and the checks are slow to import.

        broken = {(item.kind, item.name) for item in observed.components if item.status == "broken"}
        observed.drafts += other_drafts(plugin, broken, observed.drafts, options.sandboxed, pool.map)
    return observed


def conclude(reviewed: PluginReview, observed: AuditPart, is_ignored: Callable[[Diagnostic], bool]) -> AuditPart:
    """Join what reading and running showed into one finding for each cause, and a status for each component."""
    own = [finding for finding in observed.findings if not finding.works_in]
    static = [*reviewed.findings, *(finding for record in reviewed.records for finding in record.static_findings)]
    merged = merge(static, own, [*observed.components, *reviewed.unloaded], is_ignored)
    differences = [finding for finding in observed.findings if finding.works_in]
    unshipped = _unshipped_files(reviewed.plugin) if reviewed.plugin.kind == "plugin" else set()
    components = [
        replace(one, shipped=False) if os.path.abspath(one.file) in unshipped else one for one in merged.components
    ]
    return AuditPart([*merged.findings, *differences], components, observed.drafts)


def with_quoted_line(diagnostic: Diagnostic, root: Path) -> Diagnostic:
    """Give a static finding its line as evidence."""
    number = diagnostic.line
    line = read_line(root, diagnostic.file, number).strip("\ufeff-{[ \t") if number else ""
    evidence = f"line {number} reads: {shorten(line, 160)}" if line else "in the files, without running them"
    return diagnostic.replace(evidence=diagnostic.evidence or evidence)


def _rejection(static: list[Diagnostic], reason: str | None) -> AuditPart:
    """Return the findings for a plugin that should be rejected, given the real CLI's reason for doing so."""
    if reason is None:
        gap = "the installed CLI loads a plugin that the tested version rejects, so its parts were not tried"
        return AuditPart([incomplete(gap)])
    rejections = [finding for finding in static if finding.code == plugins.PLUGIN_REJECTED.code]
    return AuditPart([finding.replace(evidence=f"the CLI did not load it: {reason}") for finding in rejections])


def _catch_failure(audit_part: Callable[[], AuditPart]) -> AuditPart:
    try:
        return audit_part()
    except DryrigError as error:
        return AuditPart([incomplete(str(error))])


def _unshipped_files(plugin: Plugin) -> set[str]:
    """Return the files of the project that a plugin's folder also is."""
    files = [hook.place.file for hook in plugin.hooks if hook.place and hook.plugin_root is None]
    files += [server.place.file for server in plugin.mcp_servers if server.place and server.scope == "project"]
    files += [str(part.path) for part in (*plugin.skills, *plugin.commands, *plugin.agents) if part.scope == "project"]
    return set(map(os.path.abspath, files))


def _declared_components(plugin: Plugin, records: list[HookRecord], reason: str) -> Iterator[ComponentResult]:
    """Yield every component as not exercised."""
    yield from (ComponentResult.at(record.hook.place, "hook", record.name, reason) for record in records)
    yield from (ComponentResult.at(Place(str(part.path)), "skill", part.name, reason) for part in plugin.skills)
    yield from (ComponentResult.at(Place(str(part.path)), "command", part.name, reason) for part in plugin.commands)
    yield from (ComponentResult.at(Place(str(part.path)), "agent", part.name, reason) for part in plugin.agents)
    yield from (ComponentResult.at(server.place, "mcp", server.name, reason) for server in plugin.mcp_servers)
