"""A sketch of the profile of Copilot CLI. It has no driver and no wire, and was never run against the real program."""

from dryrig.adapters import Limits, Profile, SkillUse


def _invokes_skill(tool, tool_input, skill):
    # Copilot's names for skills have no plugin prefix.
    return tool == "Skill" and tool_input.get("skill") == skill.rpartition(":")[2]


COPILOT_1_0 = Profile(
    name="copilot",
    title="Copilot CLI",
    tested_version="1.0.102",
    hooks="support.sketches.copilot_hooks:HOOKS",
    layout="support.sketches.copilot_layout:LAYOUT",
    limits=Limits(
        events={"PostToolBatch": "Copilot CLI ignores hooks for PostToolBatch; use PostToolUse"},
        arguments={"verdict": "Copilot CLI runs no prompt or agent hook on Stop, so nothing would ask for a verdict"},
        features={
            "prompt-hooks": "a prompt or agent hook on Stop makes Copilot CLI drop all the hooks of its plugin",
            "hook-output": "Copilot CLI reports one merged output for each event, and not one for each hook",
        },
    ),
    skill_use=SkillUse(folder=".github/skills", asks_for=_invokes_skill),
    endpoint_variable="COPILOT_PROVIDER_BASE_URL",
)

PROFILES = (COPILOT_1_0,)
