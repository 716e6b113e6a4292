"""The survey, which invokes each skill, command and agent and connects each MCP server in the real CLI."""

import functools
import json
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dryrig.agents.components import GREETING, ComponentSupport, Invocation, Observation, RunAgent
from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.agents.loader.common_format import MANIFEST
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Component, McpServer, Plugin, Scope
from dryrig.agents.registry import profile_for
from dryrig.audit.components.empty_repository import repository_files
from dryrig.audit.observations import AuditPart, ComponentKind, ComponentResult, ComponentStatus, incomplete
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
        return _cause_of(error)
    return None


def survey(plugin: Plugin, run: RunAgent) -> AuditPart:
    """Exercise everything but the hooks, which are disabled, in as few runs as possible.

    The result has no components if the CLI's profile does not say how to invoke them.
    """
    profile = profile_for(plugin.cli)
    dialect = profile.load_components()
    if dialect is None:
        return AuditPart()
    state = _Survey(plugin, profile.title, dialect)
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        stubs = write_stub_plugins(Path(parent), dialect.dependencies(plugin.manifest))
        # Commands often start with `git diff HEAD` or the like.
        run = functools.partial(run, files=repository_files() if dialect.needs_repository else None, strict=False)
        state.run_scope("plugin", functools.partial(run, plugin_dir=[*stubs, plugin.root]))
        if os.path.lexists(plugin.root / ".git"):
            run = functools.partial(run, files=None)
        state.run_scope("project", functools.partial(run, plugin=plugin.root, plugin_dir=stubs))
    part = state.part
    part.findings += [*state.footprint(), *map(incomplete, dict.fromkeys(state.failures))]
    return part


class _Survey:
    """The runs of one survey, and what they have shown so far."""

    def __init__(self, plugin: Plugin, title: str, dialect: ComponentSupport) -> None:
        self.plugin, self.title, self.dialect = plugin, title, dialect
        self.part = AuditPart()
        self.failures: list[str] = []
        self.hosts: set[str] = set()
        self.files: set[str] = set()

    def run_scope(self, scope: Scope, run: RunAgent) -> None:
        """Invoke the components of one scope. The first run also checks its MCP servers."""
        plugin, dialect = self.plugin, self.dialect
        waiting = dialect.invocations(plugin, scope)
        servers = [server for server in plugin.mcp_servers if server.scope == scope]
        if not (waiting or servers or (dialect.runs_when_empty and scope == plugin.kind)):
            return
        is_first, hung_runs = True, 0
        while is_first or waiting:
            size = dialect.calls_per_run or len(waiting)
            batch, waiting = waiting[:size], waiting[size:]
            trace, error = self._attempt(run, batch, is_first)
            if trace is None or not trace.model_requests:
                reason = self._give_up([*batch, *waiting], error)
                if is_first:
                    for server in servers:
                        self._record("mcp", server, Observation(reason))
                return
            if is_first:
                self._record_start(scope, servers, trace, run)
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

    def _attempt(self, run: RunAgent, batch: list[Invocation], is_first: bool) -> tuple[Trace | None, RunError | None]:
        """Make one run. Return its trace if that can be used, and its error if it did not finish."""
        needs_servers = is_first or any(invocation.kind == "agent" for invocation in batch)
        try:
            trace = run(**self.dialect.run_arguments(self.plugin, batch, needs_servers))
        except RunError as error:
            is_usable = self.dialect.calls_per_run and not isinstance(error, PluginRejected)
            return (error.trace if is_usable else None), error
        return trace, None

    def _give_up(self, invocations: Sequence[Invocation], error: RunError | None, prefix: str = "") -> str:
        """Record why these invocations were not exercised, and return that reason."""
        failure = error.summary if isinstance(error, AgentRunError) else str(error or "")
        reason = shorten(prefix + failure, 400) or f"{self.title} sent no request"
        if isinstance(error, PluginRejected) and not self.dialect.is_harmless(_cause_of(error)):
            message = f"{self.title} rejects the whole plugin: {shorten(_cause_of(error), 400)}"
            self.part.findings.append(plugins.PLUGIN_REJECTED.report(message, evidence=reason))
        elif isinstance(error, SettingsRejected) and error.file:
            self.part.findings.append(plugins.SETTINGS_VOID.report(reason, Place(error.file), evidence=reason))
        else:
            self.failures.append(reason)
        for invocation in invocations:
            self._record(invocation.kind, invocation.component, Observation(reason))
        return reason

    def _record_start(self, scope: Scope, servers: list[McpServer], trace: Trace, run: RunAgent) -> None:
        plugin, dialect = self.plugin, self.dialect
        for server in servers:
            observation = dialect.observe_server(plugin, server, trace, run)
            self._record("mcp", server, observation)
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
        for call, observation in zip(batch, self.dialect.observe(self.plugin, trace, batch), strict=True):
            if observation:
                self._record(call.kind, call.component, observation)
            else:
                unfinished.append(call)
        return sorted(unfinished, key=lambda invocation: invocation.order)

    def _record(self, kind: ComponentKind, item: Component | McpServer, seen: Observation) -> None:
        name, found = item.name, seen.diagnostics
        place = item.place if isinstance(item, McpServer) else place_of(item.path)
        is_broken = any(diagnostic.severity == "error" for diagnostic in found)
        status: ComponentStatus = "working" if seen.worked else "not-exercised"
        if any(diagnostic.severity != "note" for diagnostic in found):
            status = "broken" if is_broken else "suspect"
        exercised = status != "not-exercised"
        result = ComponentResult.at(place, kind, name, seen.detail, status=status, exercised=exercised)
        self.part.components.append(result)
        self.part.findings += [finding.replace(component=name, place=finding.place or place) for finding in found]

    def footprint(self) -> Iterator[Diagnostic]:
        """Yield notes on the hosts and files that the runs touched."""
        for verb, names in (("try to reach", self.hosts), ("write", self.files)):
            if names:
                subject = f"the {self.plugin.kind}'s MCP servers or inline commands"
                message = f"{subject} {verb} {shorten(', '.join(sorted(names)), 300)}"
                yield notes.STARTUP_FOOTPRINT.report(message, evidence="in a run with hooks disabled")


def _cause_of(error: PluginRejected) -> str:
    return error.reasons[0] if error.reasons else error.summary


def _context_note(plugin: Plugin, sizes: dict[str, int]) -> Diagnostic:
    total = sum(sizes.values())
    amount = f"{total:,} characters (about {math.ceil(total / _CHARACTERS_PER_TOKEN):,} tokens)"
    message = f"apart from hooks, the {plugin.kind} adds {amount} to every request"
    return notes.CONTEXT_SIZE.report(message, evidence=", ".join(f"{what} {size:,}" for what, size in sizes.items()))


def write_stub_plugins(parent: Path, names: list[str]) -> list[Path]:
    """Create an empty plugin for each dependency, and return their folders."""
    folders = {parent / str(number): name for number, name in enumerate(names[:_MAX_DEPENDENCIES])}
    for folder, name in folders.items():
        (folder / MANIFEST).parent.mkdir(parents=True)
        (folder / MANIFEST).write_text(json.dumps({"name": name.partition("@")[0]}))
    return list(folders)
