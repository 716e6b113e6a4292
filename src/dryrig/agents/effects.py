"""`Effects`: which parts of a plugin have an effect under one CLI, and how to observe them. A diff compares these."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dryrig.agents.declarations import Arguments, Project, RuleTrial
from dryrig.agents.loader.fields import as_list
from dryrig.agents.plugin import Component, Kind, McpServer, Plugin, Scope
from dryrig.core.trace import Trace
from dryrig.llm.script import Call

DefinitionKind = Kind | Literal["output-style"]
# Takes a key's old and new value, each None if it is not set, and returns whether the new one lets more through.
Loosens = Callable[[Any, Any], bool]


def items_of(value: Any) -> list[Any]:
    return [] if value is None else as_list(value)


def grants(old: Any, new: Any) -> bool:
    """For a key whose items each permit something."""
    return any(item not in items_of(old) for item in items_of(new))


def forbids(old: Any, new: Any) -> bool:
    """For a key whose items each forbid something."""
    return grants(new, old)


def only(granted: Loosens = grants) -> Loosens:
    """For a key that permits only its items, and everything if it is not set."""
    return lambda old, new: old is not None and (new is None or granted(old, new))


def scale(*values: Any) -> Loosens:
    """For a key with these values, from the strictest. None has its place among them."""
    return lambda old, new: old in values and new in values and values.index(new) > values.index(old)


class Offer(NamedTuple):
    """What the model gets from one MCP server. Each tool's text is its description, and its schema on the last line."""

    tools: dict[str, str]
    instructions: str = ""


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What a diff needs to know about one CLI. Values are in one spelling, and those that are defaults are left out."""

    # The front matter that has an effect, apart from what `Component` has a field for, and from hooks.
    fields: Callable[[DefinitionKind, Component], dict[str, Any]]
    # Those of its keys that describe the component.
    describing_keys: tuple[str, ...] = ()
    # The settings that have an effect, apart from hooks, status lines, permission rules, servers and agents.
    settings: Callable[[Project], dict[str, Any]]
    # Likewise for the manifest, by file: a plugin may keep parts of it in files of their own.
    manifest: Callable[[Project], dict[str, dict[str, Any]]]
    # Globs for the files that the CLI may load, and that dryrig does not read.
    unread_files: Mapping[Scope, tuple[str, ...]] = field(default_factory=dict)
    # The folder of a plugin whose programs the model can start by name.
    program_folder: str = ""
    # By a glob for the dotted key of a setting, of front matter or of a server's configuration.
    loosens: Mapping[str, Loosens] = field(default_factory=dict)
    # Globs for the settings that no request can depend on.
    silent_settings: tuple[str, ...] = ()
    # The calls that a rule may decide.
    calls_for: Callable[[Project, RuleTrial], list[Call]]
    # Whether reading proves that the first rule matches every call that the second does.
    subsumes: Callable[[Project, RuleTrial, RuleTrial], bool]
    # For each file of rules other than the settings, a text that stands for what it has beyond its trials.
    rule_files: Callable[[Project], dict[str, str]] = lambda project: {}
    # Takes a quiet run, and returns one in which these calls can be made without the project's other files.
    run_for_calls: Callable[[Project, Arguments, Sequence[Call]], Arguments] = lambda project, run, calls: run
    # Takes a part of a request, and returns the text of each instruction file in it, by relative path.
    instructions_in: Callable[[Plugin, Trace, str], dict[str, str]]
    # What to add to a quiet run, so that a server that it does not start leaves no mark on the requests.
    without_servers: Arguments = field(default_factory=dict)
    # A run in which the model gets the tools of these servers.
    offering_run: Callable[[Plugin, Sequence[McpServer]], Arguments]
    offer_of: Callable[[McpServer, Trace], Offer]
