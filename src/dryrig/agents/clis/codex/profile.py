"""The profiles of Codex, oldest first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.codex.limits import LIMITS
from dryrig.agents.profile import Profile, SkillUse

# The key, in the input of a Bash call, that lists the skills whose file its command prints.
SKILLS_READ = "skills_read"


def _reads_skill(tool: str, tool_input: Mapping[str, Any], skill: str) -> bool:
    return tool == "Bash" and skill in tool_input.get(SKILLS_READ, ())


CODEX_0_169 = Profile(
    name="codex",
    title="Codex",
    tested_version="0.169.0",
    bundled=("codex_cli_bin", "bin/codex"),
    driver="dryrig.agents.clis.codex.driver.driver:CodexDriver",
    dry_run_driver="dryrig.agents.clis.codex.driver.dry_run:CodexDryRun",
    wire="dryrig.llm.wires.responses:RESPONSES",
    hooks="dryrig.agents.clis.codex.hooks:HOOKS",
    layout="dryrig.agents.clis.codex.layout:LAYOUT",
    components="dryrig.agents.clis.codex.components:COMPONENTS",
    declarations="dryrig.agents.clis.codex.components.declarations:DECLARATIONS",
    effects="dryrig.agents.clis.codex.components.effects:EFFECTS",
    installer="dryrig.agents.clis.codex.installer:INSTALLER",
    limits=LIMITS,
    skill_use=SkillUse(
        folder=".agents/skills",
        asks_for=_reads_skill,
        caveat="Codex has no skill tool, so a skill counts as fired when the model reads its SKILL.md",
    ),
    endpoint_variable="OPENAI_BASE_URL",
)

PROFILES = (CODEX_0_169,)
