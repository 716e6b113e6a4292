"""`ComponentSupport`: what the audit needs to know about one CLI's skills, commands, agents and MCP servers.

The audit itself is in `dryrig.audit.components`. A CLI says only how a component is invoked, how its effect is
recognised in a trace, and which names and variables exist.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.loader.components import MAX_BYTES
from dryrig.agents.loader.fields import as_list, did_you_mean, likely_typo_of
from dryrig.agents.loader.folder import place_in, place_of
from dryrig.agents.loader.layout import Layout, Loader
from dryrig.agents.plugin import Component, Kind, McpServer, Plugin, Scope
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import only_correction
from dryrig.rules import rule_of
from dryrig.sandbox.trees import read_regular_file

# `run_agent`, with the CLI and the sandbox already chosen.
RunAgent = Callable[..., Trace]
# The prompt of a run that needs no particular one.
GREETING = "hello"

_MAX_FOLDERS = 5000
_FENCED_CODE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)(?s:.*?)(?:^[ \t]*+\1|\Z)", re.MULTILINE)
_INLINE_CODE = re.compile(r"`[^`\n]*+`")
_RULE = re.compile(r"([^\s,()]++)(?:\((?:[^()]|\([^()]*+\))*+\)?)?")


class UnknownTool(NamedTuple):
    """Why a name matches no tool. `full_name` is set for the short name of a tool of the plugin's own server."""

    severity: Severity
    cause: str
    fix: str = ""
    full_name: str = ""


@dataclass(frozen=True, kw_only=True)
class ReviewRules:
    """What the static review may assume about one CLI. A check whose data is missing is skipped."""

    # The kinds of component that are Markdown files.
    kinds: tuple[Kind, ...] = ("skill", "command", "agent")
    # Whether the CLI expands the plugin format's variables, and `@` mentions of files.
    expands_variables: bool = False
    # Every name of a tool that does no harm, including tools that only some sessions have, and former ones.
    tools: tuple[str, ...] = ()
    # Tools that were removed, each with the one that replaced it.
    former_tools: Mapping[str, str] = field(default_factory=dict)
    # What other CLIs call the tools, in lower case and without underscores.
    foreign_tools: Mapping[str, str] = field(default_factory=dict)
    # For each kind of component, the keys of the front matter that list tools.
    tool_keys: Mapping[Kind, tuple[str, ...]] = field(default_factory=dict)
    model_aliases: tuple[str, ...] = ()
    # A pattern for the other valid values of `model`.
    model_ids: str = ""
    built_in_agents: tuple[str, ...] = ()
    component_lints: tuple[Callable[[ComponentText], None], ...] = ()
    plugin_lints: tuple[Callable[[Review], None], ...] = ()


class Review(Loader):
    """A loaded plugin under review, which collects the review's own diagnostics."""

    def __init__(self, plugin: Plugin, layout: Layout, dialect: HookDialect, rules: ReviewRules) -> None:
        super().__init__(plugin, layout, dialect)
        self.rules = rules

    def record(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Record diagnostics that a run can also make, and so are made without a review."""
        for found in diagnostics:
            more: dict[str, Any] = {"severity": found.severity, "fix": found.fix, "edits": found.edits, **found.data}
            self.report(rule_of(found), found.message, found.place, **more)

    def files_named(self, name: str) -> list[Path]:
        """Return the files of the plugin or project that have this name in lower case."""
        return self._files_by_name.get(name, [])

    @functools.cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for parent, folders, names in islice(os.walk(self.root), _MAX_FOLDERS):
            folders[:] = sorted({*folders} - {".git", "node_modules", ".venv", "__pycache__"})
            for name in names:
                found.setdefault(name.lower(), []).append(Path(parent, name))
        return found

    def guess_tool(self, name: str) -> str | None:
        """Return the tool that an unknown or former name probably means."""
        listed = self.rules.former_tools.get(name) or self.rules.foreign_tools.get(name.lower().replace("_", ""))
        return listed or likely_typo_of(name, self.rules.tools)

    def sure_tool(self, name: str) -> str | None:
        """Return the tool that an unknown name can only mean."""
        return self.rules.foreign_tools.get(name.lower().replace("_", "")) or only_correction(name, self.rules.tools)

    def diagnose_tool(self, name: str) -> UnknownTool | None:
        """Return why a name matches no tool. That is only a note if nothing shows which tool was meant."""
        if name in self.rules.tools or name.startswith("*"):
            return None
        for server in self.plugin.mcp_servers:
            short = f"mcp__{server.name}"
            if server.scope == "plugin" and (name == short or name.startswith(f"{short}__")):
                full_name = server.tool_prefix.removesuffix("__") + name.removeprefix(short)
                cause = "the tools of a plugin's own server have a longer name"
                return UnknownTool("warning", cause, f"write {shorten(full_name, 120)}", full_name)
        if name.startswith("mcp__"):
            return None
        guess = self.guess_tool(name)
        return UnknownTool("warning" if guess else "note", f"there is no such tool{did_you_mean(guess)}")


class ComponentText(NamedTuple):
    """A skill, command or agent under review, with the whole text of its file."""

    review: Review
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

    def report(self, rule: Rule, message: str, offset: int, *, severity: Severity = "warning", **more: Any) -> None:
        """Record a diagnostic on the line that has this offset. `more` is as for `Folder.report`."""
        self.review.report(rule, message, place_in(self.component.path, self.text, offset), severity=severity, **more)


class Invocation(NamedTuple):
    """How to invoke one skill, command or agent."""

    kind: Kind
    component: Component
    # The arguments of `run_agent` that invoke it alone, and the checks that then pass, for a saved case.
    arguments: dict[str, Any]
    checks: Sequence[Any]
    # The CLI's own name for the way that it is invoked, and when a run uses that way.
    route: str = ""
    order: int = 0


class Observation(NamedTuple):
    """What a run showed of one component. If it neither worked nor has a diagnostic, `detail` says why."""

    detail: str
    worked: bool = False
    diagnostics: Sequence[Diagnostic] = ()

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> Observation:
        """Return the observation of a component that fails with this diagnostic."""
        return cls(diagnostic.message, diagnostics=[diagnostic])


@dataclass(frozen=True, kw_only=True)
class ComponentSupport:
    """How the audit reviews, invokes and recognises the components of one CLI."""

    review: ReviewRules = ReviewRules()
    invocations: Callable[[Plugin, Scope], list[Invocation]]
    # The arguments of `run_agent`, apart from the source, that make these invocations with hooks disabled. The last
    # argument says whether the run must wait for MCP servers.
    run_arguments: Callable[[Plugin, Sequence[Invocation], bool], dict[str, Any]]
    # The arguments of a saved case that connects the servers.
    server_arguments: Callable[[Plugin], dict[str, Any]]
    # What a trace shows of each invocation, or None for one that the run did not finish.
    observe: Callable[[Plugin, Trace, Sequence[Invocation]], list[Observation | None]]
    # This may make further runs of the same source.
    observe_server: Callable[[Plugin, McpServer, Trace, RunAgent], Observation]
    observe_session: Callable[[Plugin, Trace], Iterable[Diagnostic]] = lambda plugin, trace: ()
    # How many characters the plugin adds to every request, by what adds them.
    context_sizes: Callable[[Plugin, Trace], dict[str, int]]
    # If a run hangs, the invocations that it did not reach get another. None means one run, which must finish.
    calls_per_run: int | None = None
    runs_when_empty: bool = False
    needs_repository: bool = False
    # The folders of the project that the CLI itself writes to.
    own_paths: tuple[str, ...] = ()
    # Takes a manifest, and returns the plugins without which the CLI does not load the plugin.
    dependencies: Callable[[dict[str, Any]], list[str]] = lambda manifest: []
    # Whether a complaint of the CLI about a plugin is caused by the audit's own set-up.
    is_harmless: Callable[[str], bool] = lambda complaint: False


def agent_call(agent: Component) -> dict[str, Any]:
    """Return the scripted tool call that starts an agent."""
    return {"tool": "Agent", "input": {"subagent_type": agent.name, "description": "start", "prompt": "Say hello."}}


def rule_names(value: Any) -> list[str]:
    """Return the tool of each permission rule in a list, or in text with commas or spaces between the rules."""
    names = (rule.partition("(")[0].strip("[]'\"") for rule in rules_in(value))
    return list(dict.fromkeys(filter(None, names)))


def rules_in(value: Any) -> list[str]:
    """Return each permission rule in a list, or in text with commas or spaces between the rules."""
    texts = [item for item in as_list(value) if isinstance(item, str)]
    return [found[0].lstrip("['\"") for text in texts for found in _RULE.finditer(text)]


def place_in_body(component: Component, offset: int) -> Place:
    """Return the place of an offset in a component's body, which is the end of its file."""
    text = read_regular_file(os.path.realpath(component.path), MAX_BYTES) or ""
    line = text.count("\n") + 1 - component.body.count("\n", offset)
    return place_of(component.path, line if line > 0 and component.path.suffix != ".json" else None)


def line_at(text: str, start: int, end: int) -> str:
    """Return the line that has the offset `start`, up to 200 characters past `end`."""
    return text[text.rfind("\n", 0, start) + 1 : end + 200].partition("\n")[0]


def code_blocks(text: str) -> Iterator[re.Match[str]]:
    """Yield the fenced code blocks of Markdown."""
    return _FENCED_CODE.finditer(text)


def without_code(text: str, *, inline: bool = False) -> str:
    """Return Markdown with spaces in place of its code blocks, and of `inline` code, so that offsets stay the same."""

    def blank(found: re.Match[str]) -> str:
        return "\n".join(" " * len(line) for line in found[0].split("\n"))

    text = _FENCED_CODE.sub(blank, text)
    return _INLINE_CODE.sub(blank, text) if inline else text
