"""How each skill, command and agent is called, and how many calls share one run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dryrig.agents.inspection import Kind, Problem, Visit
from dryrig.agents.loader.front_matter import flag
from dryrig.agents.plugin import Component, Plugin, Scope
from dryrig.core.errors import Place
from dryrig.files.documents import display_path

OPENING = "hello"
CLEAR = "/clear"
INLINE_SHELL = re.compile(r"(?<!\S)!`[^`]+`|^```!", re.MULTILINE)


@dataclass(frozen=True)
class Stop:
    """`route` is a tool that the model calls, a slash command, or None where nobody can call it at the start."""

    kind: Kind
    component: Component
    route: Literal["Skill", "Agent", "slash"] | None

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def call(self) -> dict[str, Any]:
        if self.route == "Agent":
            task = {"subagent_type": self.name, "description": "start", "prompt": "Say hello."}
            return {"tool": "Agent", "input": task}
        return {"tool": "Skill", "input": {"skill": self.name}}

    def visit(self, detail: str, *problems: Problem, worked: bool = False) -> Visit:
        arguments: dict[str, Any] = {"prompt": f"/{self.name}"}
        if self.route != "slash":
            arguments = {"prompt": OPENING, "allowed_tools": [self.route], "script": [self.call]}
        checks = [{"subagent" if self.kind == "agent" else "skill_resolved": self.name}]
        if self.kind == "skill" and not flag(self.component.front_matter.get("disable-model-invocation")):
            checks.append({"skill_offered": self.name})
        place = Place(display_path(self.component.path))
        return Visit(
            self.kind, self.name, place, detail, worked, problems, arguments, tuple(checks), self.component.scope
        )


def stops_of(plugin: Plugin, scope: Scope) -> list[Stop]:
    stops = [Stop("agent", agent, "Agent") for agent in plugin.agents]
    stops += [_callable("skill", skill) for skill in plugin.skills]
    stops += [_callable("command", command) for command in plugin.commands]
    return [stop for stop in stops if stop.component.scope == scope]


def _callable(kind: Kind, component: Component) -> Stop:
    typable = component.user_invocable and not re.search(r"\s", component.name)
    if component.scope == "project" and kind == "skill" and component.front_matter.get("paths"):
        return Stop(kind, component, None)
    # What a skill allows or forbids lasts for its turn, so one to which that matters gets a turn of its own.
    apart = INLINE_SHELL.search(component.body) or {"disallowed-tools", "disallowedTools"} & {*component.front_matter}
    if typable and (kind == "command" or apart or not component.offered):
        return Stop(kind, component, "slash")
    return Stop(kind, component, "Skill" if component.offered else None)


def conversation(stops: Sequence[Stop]) -> dict[str, Any]:
    """One turn starts every agent and one calls every skill. Each slash command follows in a cleared session."""
    turns = [[stop.call for stop in stops if stop.route == route] for route in ("Agent", "Skill")]
    typed = [prompt for stop in stops if stop.route == "slash" for prompt in (CLEAR, f"/{stop.name}")]
    return {
        "prompt": [OPENING, *typed],
        # The reported size is kept small, so that many bodies in one request cause no compaction.
        "script": [{"tools": calls, "input_tokens": 1} for calls in turns if calls],
        "allowed_tools": ["Agent", "Skill"],
    }
