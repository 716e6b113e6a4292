"""The profiles of Claude Code, oldest first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.profile import Limits, Profile, SkillUse

_MISSING_EVENTS = ("PreModelRequest", "PostModelRequest")


def _invokes_skill(tool: str, tool_input: Mapping[str, Any], skill: str) -> bool:
    return tool == "Skill" and str(tool_input.get("skill", "")).lstrip("/") == skill


CLAUDE_2_1 = Profile(
    name="claude",
    title="Claude Code",
    tested_version="2.1.358",
    bundled=("claude_agent_sdk", "_bundled/claude"),
    driver="dryrig.agents.clis.claude.driver.driver:ClaudeDriver",
    dry_run_driver="dryrig.agents.clis.claude.driver.dry_run:ClaudeDryRun",
    wire="dryrig.llm.wires.messages:MESSAGES",
    hooks="dryrig.agents.clis.claude.hooks:HOOKS",
    layout="dryrig.agents.clis.claude.layout:LAYOUT",
    components="dryrig.agents.clis.claude.components:COMPONENTS",
    declarations="dryrig.agents.clis.claude.components.declarations:DECLARATIONS",
    effects="dryrig.agents.clis.claude.components.effects:EFFECTS",
    installer="dryrig.agents.clis.claude.installer:INSTALLER",
    sessions="dryrig.agents.clis.claude.sessions:SESSIONS",
    limits=Limits(events={event: f"Claude Code has no {event} event" for event in _MISSING_EVENTS}),
    skill_use=SkillUse(folder=".claude/skills", asks_for=_invokes_skill, allowed_tools=("Skill",)),
    endpoint_variable="ANTHROPIC_BASE_URL",
)

PROFILES = (CLAUDE_2_1,)
