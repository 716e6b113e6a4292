"""How a model invokes a skill under Codex."""

from collections.abc import Mapping
from typing import Any

from dryrig.agents.profile import SkillUse

# The key, in the input of a Bash call, that lists the skills whose file its command prints.
SKILLS_READ = "skills_read"


def _reads_skill(tool: str, tool_input: Mapping[str, Any], skill: str) -> bool:
    return tool == "Bash" and skill in tool_input.get(SKILLS_READ, ())


SKILL_USE = SkillUse(
    folder=".agents/skills",
    asks_for=_reads_skill,
    caveat="Codex has no skill tool, so a skill counts as fired when the model reads its SKILL.md",
)
