"""The profiles of Codex, oldest first."""

from __future__ import annotations

from dryrig.agents.clis.codex.limits import LIMITS
from dryrig.agents.clis.codex.skills import SKILL_USE
from dryrig.agents.profile import Profile

CODEX_0_169 = Profile(
    name="codex",
    title="Codex",
    tested_version="0.169.0",
    bundled=("codex_cli_bin", "bin/codex"),
    driver="dryrig.agents.clis.codex.driver.driver:CodexDriver",
    wire="dryrig.llm.wires.responses:RESPONSES",
    hooks="dryrig.agents.clis.codex.hooks:HOOKS",
    layout="dryrig.agents.clis.codex.loader:LAYOUT",
    components="dryrig.agents.clis.codex.inspection:COMPONENTS",
    limits=LIMITS,
    skill_use=SKILL_USE,
    endpoint_variable="OPENAI_BASE_URL",
)

PROFILES = (CODEX_0_169,)
