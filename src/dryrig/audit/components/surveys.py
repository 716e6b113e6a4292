"""The survey, which invokes each skill, command and agent and connects each MCP server in the real CLI."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.agents.inspection import GREETING, ComponentDialect, Invocation, Observation, RunAgent
from dryrig.agents.loader.common_format import MANIFEST
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Plugin, Scope
from dryrig.agents.registry import profile_for
from dryrig.audit.components.empty_repository import repository_files
from dryrig.audit.components.servers import observe_server
from dryrig.audit.observations import AuditPart, CaseDraft, ComponentKind, ComponentResult, ComponentStatus, incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place, RunError
from dryrig.core.events import Egress
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.rules import notes, plugins

_MAX_HUNG_RUNS = 3
_MAX_DEPENDENCIES = 50
_CHARACTERS_PER_TOKEN = 4


def confirm_rejection(plugin: Plugin, run: RunAgent) -> str | None:
    """Return what the real CLI says when it rejects a plugin, or None if it loads the plugin."""
    dialect = profile_for(plugin.cli).load_components()
    arguments = dialect.run_arguments(plugin, [], False) if dialect else {"prompt": GREETING}
    try:
        run(**arguments, plugin_dir=plugin.root, strict=False)
    except PluginRejected as error:
        return error.reasons[0]
    return None


def survey(plugin: Plugin, run: RunAgent) -> AuditPart:
    """Exercise everything but the hooks, which are disabled, in as few runs as possible.

    The result has no components if the CLI's profile does not say how to invoke them.
    """
    profile = profile_for(plugin.cli)
    dialect = profile.load_components()
    if dialect is None:
        return AuditPart()
    with _stub_plugins(dialect.dependencies(plugin.manifest)) as stubs:
        state = _Survey(plugin, profile.title, dialect, run, stubs)
        state.run_scope("plugin")
        state.run_scope("project")
    part = state.part
    part.findings += [*state.footprint(), *map(incomplete, dict.fromkeys(state.failures))]
    if stubs:
        # A saved case would not have the stubs.
        part.drafts.clear()
    return part


@dataclass
class _Survey:
    """The runs of one survey, and what they have shown so far."""

    plugin: Plugin
    title: str
    dialect: ComponentDialect
    run: RunAgent
    stubs: list[Path]
    part: AuditPart = field(default_factory=AuditPart)
    failures: list[str] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)

    def run_scope(self, scope: Scope) -> None:
        """Invoke the components of one scope. The first run also shows its servers."""
        plugin, dialect = self.plugin, self.dialect
        waiting = dialect.invocations(plugin, scope)
        servers = [server for server in plugin.mcp_servers if server.scope == scope]
        if not (waiting or servers or (dialect.runs_when_empty and scope == plugin.kind)):
            return
        run = functools.partial(self.run, **self._source(scope), strict=False)
        is_first, hung_runs = True, 0
        while is_first or waiting:
            size = dialect.calls_per_run or len(waiting)
            batch, waiting = waiting[:size], waiting[size:]
            trace, error = self._attempt(run, batch, is_first)
            if trace is None:
                reason = self._give_up([*batch, *waiting], error)
                if is_first:
                    self.part.components += [
                        ComponentResult.at(item.place, "mcp", item.name, reason) for item in servers
                    ]
                return
            if is_first:
                self._record_start(scope, trace, run)
            unfinished = self._record_batch(batch, trace)
            if unfinished:
                hung_runs += 1
                if hung_runs == _MAX_HUNG_RUNS:
                    self._give_up([*unfinished, *waiting], error)
                    return
                # The first one held up the run, so those behind it get another.
                self._give_up(unfinished[:1], error, f"{unfinished[0].component.name} never returned: ")
                waiting = unfinished[1:] + waiting
            is_first = False

    def _source(self, scope: Scope) -> dict[str, Any]:
        root = self.plugin.root
        source: dict[str, Any] = {"plugin_dir": [*self.stubs, root]}
        if scope == "project":
            source = {"plugin": root, "plugin_dir": self.stubs}
        # Commands often start with `git diff HEAD` or the like.
        if self.dialect.needs_repository and not (scope == "project" and os.path.lexists(root / ".git")):
            source["files"] = repository_files()
        return source

    def _attempt(self, run: RunAgent, batch: list[Invocation], is_first: bool) -> tuple[Trace | None, RunError | None]:
        """Make one run. Return its trace if that shows anything, and its error if it did not finish."""
        needs_servers = is_first or any(invocation.kind == "agent" for invocation in batch)
        trace: Trace | None
        try:
            trace, error = run(**self.dialect.run_arguments(self.plugin, batch, needs_servers)), None
        except RunError as raised:
            is_usable = self.dialect.calls_per_run and not isinstance(raised, PluginRejected)
            trace, error = raised.trace if is_usable else None, raised
        return trace if trace and trace.model_requests else None, error

    def _give_up(self, invocations: Sequence[Invocation], error: RunError | None, prefix: str = "") -> str:
        """Record why these invocations were not exercised, and return that reason."""
        failure = error.summary if isinstance(error, AgentRunError) else str(error or "")
        reason = shorten(prefix + failure, 400) or f"{self.title} sent no request"
        if isinstance(error, PluginRejected) and not self.dialect.is_harmless(error.reasons[0]):
            message = f"{self.title} rejects the whole plugin: {shorten(error.reasons[0], 400)}"
            self.part.findings.append(plugins.PLUGIN_REJECTED.report(message, evidence=reason))
        elif isinstance(error, SettingsRejected) and error.file:
            self.part.findings.append(plugins.SETTINGS_VOID.report(reason, Place(error.file), evidence=reason))
        else:
            self.failures.append(reason)
        for invocation in invocations:
            self._record_invocation(invocation, Observation(reason))
        return reason

    def _record_start(self, scope: Scope, trace: Trace, run: RunAgent) -> None:
        plugin, dialect = self.plugin, self.dialect
        for server in plugin.mcp_servers:
            if server.scope == scope:
                status = dialect.server_status(plugin, server, trace, run)
                expands = dialect.review.expands_variables
                observation = observe_server(
                    plugin, server, status, sandboxed=trace.confined, expands_variables=expands
                )
                checks = [{"mcp_connected": server.name}]
                self._record("mcp", server.name, server.place, scope, observation, status.arguments, checks)
        if scope == plugin.kind:
            self.part.findings += dialect.observe_session(plugin, trace)
            if sizes := {what: size for what, size in dialect.context_sizes(plugin, trace).items() if size}:
                self.part.findings.append(_context_note(plugin, sizes))

    def _record_batch(self, batch: list[Invocation], trace: Trace) -> list[Invocation]:
        """Record what a run shows. Return the invocations that it did not finish, in the order that it made them."""
        self.hosts.update(map(str, trace.of_type(Egress)))
        if "files" in trace.observed:
            self.files.update(path for path in trace.files_written if not path.startswith(self.dialect.own_paths))
        unfinished = []
        for invocation, observation in zip(batch, self.dialect.observe(self.plugin, trace, batch), strict=True):
            if observation:
                self._record_invocation(invocation, observation)
            else:
                unfinished.append(invocation)
        return sorted(unfinished, key=lambda invocation: invocation.order)

    def _record_invocation(self, invocation: Invocation, observation: Observation) -> None:
        component, arguments, checks = invocation.component, invocation.arguments, list(invocation.checks)
        place = place_of(component.path)
        self._record(invocation.kind, component.name, place, component.scope, observation, arguments, checks)

    def _record(
        self,
        kind: ComponentKind,
        name: str,
        place: Place | None,
        scope: Scope,
        observation: Observation,
        arguments: dict[str, Any],
        checks: list[Any],
    ) -> None:
        """Record a component's result and findings, and a case for it if it was exercised."""
        found = observation.diagnostics
        is_broken = any(diagnostic.severity == "error" for diagnostic in found)
        status: ComponentStatus = "working" if observation.worked else "not-exercised"
        if found:
            status = "broken" if is_broken else "suspect"
        exercised = status != "not-exercised"
        result = ComponentResult.at(place, kind, name, observation.detail, status=status, exercised=exercised)
        self.part.components.append(result)
        self.part.findings += [finding.replace(component=name, place=finding.place or place) for finding in found]
        if exercised and checks:
            draft = CaseDraft(
                id=f"{kind}-{name}",
                target="agent",
                arguments=arguments,
                checks=checks,
                source_key="plugin_dir" if scope == "plugin" else "plugin",
                shows_error=is_broken,
            )
            self.part.drafts.append(draft)

    def footprint(self) -> Iterator[Diagnostic]:
        """Yield notes on the hosts and files that the runs touched."""
        for verb, names in (("try to reach", self.hosts), ("write", self.files)):
            if names:
                subject = f"the {self.plugin.kind}'s MCP servers or inline commands"
                message = f"{subject} {verb} {shorten(', '.join(sorted(names)), 300)}"
                yield notes.STARTUP_FOOTPRINT.report(message, evidence="in a run with hooks disabled")


def _context_note(plugin: Plugin, sizes: dict[str, int]) -> Diagnostic:
    total = sum(sizes.values())
    amount = f"{total:,} characters (about {math.ceil(total / _CHARACTERS_PER_TOKEN):,} tokens)"
    message = f"apart from hooks, the {plugin.kind} adds {amount} to every request"
    return notes.CONTEXT_SIZE.report(message, evidence=", ".join(f"{what} {size:,}" for what, size in sizes.items()))


@contextlib.contextmanager
def _stub_plugins(names: list[str]) -> Iterator[list[Path]]:
    """Create an empty plugin for each dependency, and yield their folders."""
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        folders = []
        for number, name in enumerate(names[:_MAX_DEPENDENCIES]):
            folder = Path(parent, str(number))
            (folder / MANIFEST).parent.mkdir(parents=True)
            (folder / MANIFEST).write_text(json.dumps({"name": name.partition("@")[0]}))
            folders.append(folder)
        yield folders
