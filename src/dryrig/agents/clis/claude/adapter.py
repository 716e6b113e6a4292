"""The adapter for Claude Code. Each part is imported on first use, so that a hook test does not pay for the rest."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.agents.programs import find_program
from dryrig.agents.skill_use import SkillUse

if TYPE_CHECKING:
    from dryrig.agents.hooks.dialect import HookRules
    from dryrig.agents.inspection import Inspector
    from dryrig.agents.plugin import Plugin
    from dryrig.agents.spec import AgentSpec
    from dryrig.core.trace import Trace
    from dryrig.sandbox.workspace import Workspace

LIMITS = {f"event:{event}": f"Claude Code has no {event} event" for event in ("PreModelRequest", "PostModelRequest")}


class ClaudeAdapter:
    name = "claude"
    title = "Claude Code"
    tested_version = "2.1.358"
    endpoint_variable = "ANTHROPIC_BASE_URL"
    limits = LIMITS
    skill_use = SkillUse(
        folder=".claude/skills",
        asks_for=lambda tool, given, skill: tool == "Skill" and str(given.get("skill", "")).lstrip("/") == skill,
        allowed_tools=("Skill",),
    )

    @functools.cached_property
    def hooks(self) -> HookRules:
        from dryrig.agents.clis.claude.hooks import ClaudeHooks

        return ClaudeHooks()

    @functools.cached_property
    def inspector(self) -> Inspector:
        from dryrig.agents.clis.claude.inspection import ClaudeInspector

        return ClaudeInspector()

    def load(self, root: Path) -> Plugin:
        from dryrig.agents.clis.claude.loader import load

        return load(root)

    def find_program(self) -> Path:
        return find_program(self.name, self.title, bundled=("claude_agent_sdk", "_bundled/claude"))

    def run(self, spec: AgentSpec, workspace: Workspace) -> Trace:
        from dryrig.agents.clis.claude.driver.run import run

        return run(self.find_program(), spec, workspace)


ADAPTER = ClaudeAdapter()
