"""A sketch of the profile of Gemini CLI. It has no driver and no wire, and was never run against the real program."""

from dryrig.adapters import Limits, Profile, SkillUse

_MISSING_EVENTS = ("PermissionRequest", "PostToolUseFailure", "PostToolBatch", "SubagentStart", "SubagentStop")


def _activates_skill(tool, tool_input, skill):
    # Gemini's names for skills have no plugin prefix.
    return tool == "Skill" and tool_input.get("skill") == skill.rpartition(":")[2]


GEMINI_0_72 = Profile(
    name="gemini",
    title="Gemini CLI",
    tested_version="0.72.0",
    hooks="support.sketches.gemini_hooks:HOOKS",
    layout="support.sketches.gemini_layout:LAYOUT",
    limits=Limits(
        events={event: f"Gemini CLI has no {event} event" for event in _MISSING_EVENTS},
        arguments={"verdict": "Gemini CLI skips prompt hooks, so nothing would ask for a verdict"},
        features={"prompt-hooks": "Gemini CLI skips hooks of type prompt"},
    ),
    skill_use=SkillUse(folder=".gemini/skills", asks_for=_activates_skill, allowed_tools=("Skill",)),
    endpoint_variable="GOOGLE_GEMINI_BASE_URL",
)

PROFILES = (GEMINI_0_72,)
