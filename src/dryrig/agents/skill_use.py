"""How a model invokes a skill under one CLI."""

from dryrig.agents.profile import SkillUse
from dryrig.agents.registry import skill_use

__all__ = ["SkillUse", "skill_use"]
