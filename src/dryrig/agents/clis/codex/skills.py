"""How a model comes to use a skill under Codex."""

from __future__ import annotations

from dryrig.agents.profile import SkillUse

# In the input of a Bash call, the skills whose file its command prints.
SKILLS_READ = "skills_read"

SKILL_USE = SkillUse(
    folder=".agents/skills",
    asks_for=lambda tool, given, skill: tool == "Bash" and skill in given.get(SKILLS_READ, ()),
    caveat="Codex has no skill tool, so a skill counts as fired when the model reads its SKILL.md",
)
