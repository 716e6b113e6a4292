"""`ComponentDialect`: what the audit needs to know about one CLI's skills, commands, agents and MCP servers.

The audit itself is in `dryrig.audit.components`. A CLI says only how a component is invoked, how its effect is
recognised in a trace, and which names and variables exist.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dryrig.agents.loader.folder import Folder, place_in
from dryrig.agents.loader.layout import Layout
from dryrig.agents.loader.tool_names import ToolNames
from dryrig.agents.plugin import Component, Kind, McpServer, Plugin, Scope
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.trace import Trace

# `run_agent`, with the CLI and the sandbox already chosen.
RunAgent = Callable[..., Trace]
# The prompt of a run that needs no particular one.
GREETING = "hello"
# A download cannot succeed in an audit, so these make it fail at once.
OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1", "PIP_RETRIES": "0"}

_FENCED_CODE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)(?s:.*?)(?:^[ \t]*+\1|\Z)", re.MULTILINE)
_INLINE_CODE = re.compile(r"`[^`\n]*+`")


@dataclass(frozen=True)
class ComponentText:
    """A skill, command or agent under review, with the whole text of its file."""

    folder: Folder
    plugin: Plugin
    kind: Kind
    component: Component
    text: str

    @property
    def subject(self) -> str:
        """What messages call the component."""
        return f"the {self.kind} {self.component.name}"

    def offset_of(self, key: str) -> int:
        """Return where a key of the front matter is in the text, or 0."""
        found = re.search(rf"^['\"]?{re.escape(key)}['\"]?\s*:", self.text, re.MULTILINE)
        return found.start() if found else 0

    def report(self, rule: Rule, message: str, offset: int, *, severity: Severity = "warning", fix: str = "") -> None:
        """Record a diagnostic on the line that has this offset."""
        self.folder.report(rule, message, place_in(self.component.path, self.text, offset), severity=severity, fix=fix)


@dataclass(frozen=True)
class Invocation:
    """How to invoke one skill, command or agent.

    Attributes:
        arguments: The arguments of `run_agent` that invoke it alone, for a saved case.
        checks: The checks that then pass if it works.
        route: The CLI's own name for the way that it is invoked.
        order: Its position among the invocations of one run. Those with the same number happen together.
    """

    kind: Kind
    component: Component
    arguments: dict[str, Any]
    checks: tuple[Any, ...]
    route: str = ""
    order: int = 0


@dataclass(frozen=True)
class Observation:
    """What a run showed of one component. If it neither worked nor has a diagnostic, `detail` says why."""

    detail: str
    worked: bool = False
    diagnostics: Sequence[Diagnostic] = ()

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> Observation:
        """Return the observation of a component that fails with this diagnostic."""
        return cls(diagnostic.message, diagnostics=[diagnostic])


@dataclass(frozen=True, kw_only=True)
class ServerStatus:
    """What a CLI reports about one MCP server.

    Attributes:
        arguments: The arguments of `run_agent` that connect it, for a saved case.
        tools: Its tools, without their prefix. None if it did not connect.
        must_list_tools: Whether an empty list of tools proves that the CLI offers none.
        output: What the server and the CLI printed about its failure.
        evidence: The evidence for a finding about that failure.
        need: Something that its settings need and an audit cannot give, such as "the network".
        used_network: Whether the server is known to have tried the network.
        misconfigured: Whether its settings have an error, so that nothing it may lack excuses the failure.
        failure: The failure, if the CLI names its kind. It applies unless the server only lacks something.
    """

    arguments: dict[str, Any]
    tools: list[str] | None = None
    must_list_tools: bool = False
    output: str = ""
    evidence: str = ""
    need: str = ""
    used_network: bool = False
    misconfigured: bool = False
    failure: Observation | None = None


@dataclass(frozen=True, kw_only=True)
class ReviewRules:
    """What the static review may assume about one CLI. A check whose data is missing is skipped.

    Args:
        kinds: The kinds of component that are Markdown files.
        expands_variables: Whether the CLI expands the plugin format's variables, and `@` mentions of files.
        tools: The names of its tools.
        tool_keys: For each kind of component, the keys of the front matter that list tools.
        model_aliases: The short names of models.
        model_ids: A pattern for the other valid values of `model`.
        built_in_agents: The agents that exist without any plugin.
        component_lints: Further checks of each component.
        plugin_lints: Further checks of the whole plugin or project.
    """

    kinds: tuple[Kind, ...] = ("skill", "command", "agent")
    expands_variables: bool = False
    tools: ToolNames | None = None
    tool_keys: Mapping[Kind, tuple[str, ...]] = field(default_factory=dict)
    model_aliases: tuple[str, ...] = ()
    model_ids: str = ""
    built_in_agents: tuple[str, ...] = ()
    component_lints: tuple[Callable[[ComponentText], None], ...] = ()
    plugin_lints: tuple[Callable[[Layout, Folder, Plugin], None], ...] = ()


@dataclass(frozen=True, kw_only=True)
class ComponentDialect:
    """How the audit reviews, invokes and recognises the components of one CLI.

    Args:
        review: The data for the static review.
        invocations: Returns how to invoke each component of one scope.
        run_arguments: Returns the arguments of `run_agent`, apart from the source, for a run that makes these
            invocations with hooks disabled. The last argument says whether it must wait for MCP servers.
        observe: Returns what a trace shows of each invocation, or None for one that the run did not finish.
        observe_session: Returns what the first trace shows of the plugin as a whole.
        context_sizes: Returns how many characters the plugin adds to every request, by what adds them.
        server_status: Returns what a trace shows of a server. It may make further runs of the same source.
        calls_per_run: How many invocations share a run. If a run hangs, those that it did not reach get another.
            None means one run for all, which shows nothing unless it finishes.
        runs_when_empty: Whether a run is worth making for a plugin that has nothing to invoke.
        needs_repository: Whether the project must be a git repository.
        own_paths: The folders of the project that the CLI itself writes to.
        dependencies: Takes a manifest, and returns the plugins without which the CLI does not load the plugin.
        is_harmless: Returns whether a complaint of the CLI about a plugin is caused by the audit's own set-up.
    """

    review: ReviewRules = ReviewRules()
    invocations: Callable[[Plugin, Scope], list[Invocation]]
    run_arguments: Callable[[Plugin, Sequence[Invocation], bool], dict[str, Any]]
    observe: Callable[[Plugin, Trace, Sequence[Invocation]], list[Observation | None]]
    observe_session: Callable[[Plugin, Trace], list[Diagnostic]] = lambda plugin, trace: []
    context_sizes: Callable[[Plugin, Trace], dict[str, int]]
    server_status: Callable[[Plugin, McpServer, Trace, RunAgent], ServerStatus]
    calls_per_run: int | None = None
    runs_when_empty: bool = False
    needs_repository: bool = False
    own_paths: tuple[str, ...] = ()
    dependencies: Callable[[dict[str, Any]], list[str]] = lambda manifest: []
    is_harmless: Callable[[str], bool] = lambda complaint: False


def agent_call(agent: Component) -> dict[str, Any]:
    """Return the scripted tool call that starts an agent."""
    return {"tool": "Agent", "input": {"subagent_type": agent.name, "description": "start", "prompt": "Say hello."}}


def without_code(text: str, *, inline: bool = False) -> str:
    """Return Markdown with spaces in place of its code blocks, and of `inline` code, so that offsets stay the same."""

    def blank(found: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", found[0])

    text = _FENCED_CODE.sub(blank, text)
    return _INLINE_CODE.sub(blank, text) if inline else text
