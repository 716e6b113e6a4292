"""The audit of one plugin or project."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

from dryrig.agents.api import run_agent
from dryrig.agents.inspection import Kind, Run, Visit
from dryrig.agents.plugin import LoadWarning, Plugin
from dryrig.agents.registry import adapter_for
from dryrig.audit import reading
from dryrig.audit.case_validation import proven, with_body
from dryrig.audit.findings import Examination, Finding, Probe
from dryrig.audit.hooks import examine_hooks, hook_names, read_hooks
from dryrig.audit.merge import merged, with_status, without_repeats
from dryrig.core.errors import DryrigError, InvalidInput, Place
from dryrig.core.redaction import secrets_in
from dryrig.sandbox.policy import SandboxMode


@dataclass(frozen=True, kw_only=True)
class Examiner:
    """`pool` takes each piece of work that starts a process, and none of that work waits for another."""

    cli: str
    static: bool
    sandbox: SandboxMode
    pool: Executor
    # The CLIs whose hooks also get the events on which this one's act.
    others: tuple[str, ...] = ()
    # Whether the probes are to be saved as cases, which costs a run of each.
    for_cases: bool = False

    @property
    def _run(self) -> Run:
        return functools.partial(run_agent, cli=self.cli, sandbox=self.sandbox)

    def examine(self, root: Path) -> tuple[str, Examination]:
        """The plugin's name, and what was found."""
        adapter = adapter_for(self.cli)
        plugin = self._load(root, self.cli)
        warnings = [*plugin.warnings, *adapter.inspector.review(plugin)]
        read = [reading.from_warning(warning, root) for warning in warnings] + read_hooks(plugin, cli=self.cli)
        if self.static:
            seen = Examination(components=list(map(reading.from_visit, _unvisited(plugin))))
        elif plugin.rejected:
            seen = _guarded(lambda: self._confirm_refusal(root, read))
        else:
            survey = self.pool.submit(adapter.inspector.survey, plugin, self._run)
            others = [replace(self._load(root, cli), cli=cli) for cli in self.others]
            hooks = _guarded(
                lambda: examine_hooks(
                    plugin, cli=self.cli, sandbox=self.sandbox, pool=self.pool, others=others, for_cases=self.for_cases
                )
            )
            seen = Examination.joined([hooks, _guarded(lambda: reading.from_survey(survey.result()))])
            kinds = {component.kind for component in seen.components}
            reason = "the audit could not finish"
            seen.components += [reading.from_visit(one) for one in _unvisited(plugin, reason) if one.kind not in kinds]
        left_out = map(reading.from_visit, adapter.inspector.unloaded(root, warnings))
        components = [*seen.components, *(replace(component, loaded=False) for component in left_out)]
        findings = merged(read, [one for one in seen.findings if not one.works_in], components)
        differences = [one for one in seen.findings if one.works_in]
        apart = _not_shipped(plugin)
        components = [
            replace(with_status(one, findings), shipped=os.path.abspath(one.file) not in apart) for one in components
        ]
        probes = self._proven(seen.probes, plugin) if self.for_cases else []
        declared = [[hook.entry, hook.project_env] for hook in plugin.hooks]
        secrets = secrets_in([declared, [server.config for server in plugin.mcp_servers]])
        return plugin.name, Examination([*without_repeats(findings), *differences], components, probes, secrets)

    def _proven(self, probes: list[Probe], plugin: Plugin) -> list[Probe]:
        pinned = [with_body(probe, plugin) for probe in probes]
        runs = [self.pool.submit(proven, probe, plugin.root, self.cli, self.sandbox) for probe in pinned]
        return [run.result() for run in runs]

    def _load(self, root: Path, cli: str) -> Plugin:
        """A manifest that the CLI would refuse is a finding. Anything else that stops the reading is not."""
        try:
            return adapter_for(cli).load(root)
        except InvalidInput as error:
            if "rejects the whole plugin" not in error.cause:
                raise
            warning = LoadWarning("plugin-rejected", "error", error.cause, error.place)
            return Plugin(name=root.name, root=root, kind="plugin", rejected=True, warnings=[warning])

    def _confirm_refusal(self, root: Path, read: list[Finding]) -> Examination:
        said = self.pool.submit(adapter_for(self.cli).inspector.refusal, root, self._run).result()
        if said is None:
            reason = "the installed CLI loads a plugin that the tested version rejects, so its parts were not tried"
            return Examination([reading.incomplete(reason)])
        rejections = [finding for finding in read if finding.code == "plugin-rejected"]
        return Examination([replace(finding, evidence=f"the CLI did not load it: {said}") for finding in rejections])


def _not_shipped(plugin: Plugin) -> set[str]:
    """The files of the project that a plugin's folder is too."""
    files = [hook.place.file for hook in plugin.hooks if hook.place and hook.plugin_root is None]
    files += [server.place.file for server in plugin.mcp_servers if server.place and server.scope == "project"]
    files += [str(one.path) for one in (*plugin.skills, *plugin.commands, *plugin.agents) if one.scope == "project"]
    return set(map(os.path.abspath, files)) if plugin.kind == "plugin" else set()


def _guarded(examine: Callable[[], Examination]) -> Examination:
    try:
        return examine()
    except DryrigError as error:
        return Examination([reading.incomplete(str(error))])


def _unvisited(plugin: Plugin, reason: str = "nothing was run") -> Iterator[Visit]:
    for hook, name in zip(plugin.hooks, hook_names(plugin), strict=True):
        yield Visit("hook", name, hook.place, reason)
    kinds: tuple[Kind, ...] = ("skill", "command", "agent")
    for kind, components in zip(kinds, (plugin.skills, plugin.commands, plugin.agents), strict=True):
        yield from (Visit(kind, one.name, Place(os.fspath(one.path)), reason) for one in components)
    yield from (Visit("mcp", server.name, server.place, reason) for server in plugin.mcp_servers)
