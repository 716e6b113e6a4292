"""The audit of one plugin or project under one CLI."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

from dryrig.agents.api import run_agent
from dryrig.agents.plugin import Plugin
from dryrig.audit.case_validation import validate_draft
from dryrig.audit.components import confirm_rejection, load_for_audit, review, survey, unloaded_components
from dryrig.audit.hooks.api import audit_hooks, hook_names, review_hooks
from dryrig.audit.merge import merge_findings, with_status, without_duplicates
from dryrig.audit.observations import AuditPart, ComponentKind, ComponentResult, incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_bytes
from dryrig.rules import notes, plugins
from dryrig.sandbox.policy import SandboxMode

# The audit satisfies these conditions itself, so they hide nothing.
_SATISFIED = (notes.NEEDS_PLUGINS.code, notes.DISABLED_BY_DEFAULT.code)


@dataclass(frozen=True, kw_only=True)
class PluginAuditor:
    """Audits plugins under one CLI.

    Attributes:
        static: Whether to only read the files.
        pool: Takes each task that starts a process. None of those tasks waits for another.
        others: The CLIs whose hooks also get the events on which this CLI's hooks act.
        for_cases: Whether to draft and validate test cases, which costs a run of each.
        battery: Whether to offer each shell guard the catalogue of destructive commands.
    """

    cli: str
    static: bool
    sandbox: SandboxMode
    pool: Executor
    others: tuple[str, ...] = ()
    for_cases: bool = False
    battery: bool = True

    def audit(self, root: Path) -> tuple[Plugin, AuditPart]:
        """Return the plugin as loaded, and what the audit found."""
        plugin = load_for_audit(root, self.cli)
        reviewed = review(plugin)
        static = [*(_as_finding(diagnostic, root) for diagnostic in reviewed), *review_hooks(plugin)]
        if self.static:
            observed = AuditPart(components=list(_declared_components(plugin, "nothing was run")))
        elif plugin.rejected:
            observed = _catch_failure(lambda: self._confirm_rejection(plugin, static))
        else:
            observed = self._exercise(plugin)
        unloaded = [replace(component, loaded=False) for component in unloaded_components(plugin, reviewed)]
        components = [*observed.components, *unloaded]
        differences = [finding for finding in observed.findings if finding.works_in]
        findings = merge_findings(
            static, [finding for finding in observed.findings if not finding.works_in], components
        )
        unshipped = _unshipped_files(plugin)
        components = [
            replace(with_status(component, findings), shipped=os.path.abspath(component.file) not in unshipped)
            for component in components
        ]
        validate = functools.partial(validate_draft, plugin=plugin, sandbox=self.sandbox)
        drafts = list(self.pool.map(validate, observed.drafts)) if self.for_cases else []
        return plugin, AuditPart([*without_duplicates(findings), *differences], components, drafts)

    @property
    def _run_agent(self) -> Callable[..., Trace]:
        return functools.partial(run_agent, cli=self.cli, sandbox=self.sandbox)

    def _exercise(self, plugin: Plugin) -> AuditPart:
        surveyed = self.pool.submit(survey, plugin, self._run_agent)
        others = [load_for_audit(plugin.root, cli) for cli in self.others]
        hooks = _catch_failure(
            lambda: audit_hooks(
                plugin,
                sandbox=self.sandbox,
                pool=self.pool,
                others=others,
                for_cases=self.for_cases,
                battery=self.battery,
            )
        )
        observed = AuditPart.join([hooks, _catch_failure(surveyed.result)])
        finished_kinds = {component.kind for component in observed.components}
        declared = _declared_components(plugin, "the audit could not finish")
        observed.components += [component for component in declared if component.kind not in finished_kinds]
        return observed

    def _confirm_rejection(self, plugin: Plugin, static: list[Diagnostic]) -> AuditPart:
        reason = self.pool.submit(confirm_rejection, plugin, self._run_agent).result()
        if reason is None:
            gap = "the installed CLI loads a plugin that the tested version rejects, so its parts were not tried"
            return AuditPart([incomplete(gap)])
        rejections = [finding for finding in static if finding.code == plugins.PLUGIN_REJECTED.code]
        return AuditPart([finding.replace(evidence=f"the CLI did not load it: {reason}") for finding in rejections])


def _as_finding(diagnostic: Diagnostic, root: Path) -> Diagnostic:
    finding = with_quoted_line(diagnostic, root)
    return finding.replace(severity="note") if finding.code in _SATISFIED else finding


def with_quoted_line(diagnostic: Diagnostic, root: Path) -> Diagnostic:
    """Give a static finding its line as evidence. A link out of `root` is not followed: its target may be private."""
    file, number, line = diagnostic.file, diagnostic.line, ""
    if number and Path(os.path.realpath(file)).is_relative_to(os.path.realpath(root)):
        with contextlib.suppress(InvalidInput, IndexError):
            raw = read_bytes(Path(file)).split(b"\n", number)[number - 1]
            line = raw.decode(errors="replace").strip("\ufeff-{[ \t\r")
    evidence = f"line {number} reads: {shorten(line, 160)}" if line else "in the files, without running them"
    return diagnostic.replace(evidence=diagnostic.evidence or evidence)


def _catch_failure(audit_part: Callable[[], AuditPart]) -> AuditPart:
    try:
        return audit_part()
    except DryrigError as error:
        return AuditPart([incomplete(str(error))])


def _unshipped_files(plugin: Plugin) -> set[str]:
    """Return the files of the project that a plugin's folder also is."""
    if plugin.kind != "plugin":
        return set()
    files = [hook.place.file for hook in plugin.hooks if hook.place and hook.plugin_root is None]
    files += [server.place.file for server in plugin.mcp_servers if server.place and server.scope == "project"]
    files += [str(part.path) for part in (*plugin.skills, *plugin.commands, *plugin.agents) if part.scope == "project"]
    return set(map(os.path.abspath, files))


def _declared_components(plugin: Plugin, reason: str) -> Iterator[ComponentResult]:
    """Yield every component as not exercised."""
    for name, hook in hook_names(plugin).items():
        yield ComponentResult.at(hook.place, "hook", name, reason)
    kinds: tuple[ComponentKind, ...] = ("skill", "command", "agent")
    for kind, parts in zip(kinds, (plugin.skills, plugin.commands, plugin.agents), strict=True):
        yield from (ComponentResult.at(Place(str(part.path)), kind, part.name, reason) for part in parts)
    yield from (ComponentResult.at(server.place, "mcp", server.name, reason) for server in plugin.mcp_servers)
