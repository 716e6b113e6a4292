"""The adapter for Codex. Each part is imported on first use, so that a hook test does not pay for the rest."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.agents.clis.codex.limits import STORED_LIMITS as LIMITS
from dryrig.agents.clis.codex.skills import SKILL_USE
from dryrig.agents.programs import find_program

if TYPE_CHECKING:
    from dryrig.agents.hooks.dialect import HookRules
    from dryrig.agents.inspection import Inspector
    from dryrig.agents.plugin import Plugin
    from dryrig.agents.spec import AgentSpec
    from dryrig.core.trace import Trace
    from dryrig.sandbox.workspace import Workspace


class CodexAdapter:
    name = "codex"
    title = "Codex"
    tested_version = "0.169.0"
    endpoint_variable = "OPENAI_BASE_URL"
    limits = LIMITS
    skill_use = SKILL_USE

    @functools.cached_property
    def hooks(self) -> HookRules:
        from dryrig.agents.clis.codex.hooks import CodexHooks

        return CodexHooks()

    @functools.cached_property
    def inspector(self) -> Inspector:
        from dryrig.agents.clis.codex.inspection import CodexInspector

        return CodexInspector()

    def load(self, root: Path) -> Plugin:
        from dryrig.agents.clis.codex.loader import load

        return load(root)

    def find_program(self) -> Path:
        return find_program(self.name, self.title, bundled=("codex_cli_bin", "bin/codex"))

    def run(self, spec: AgentSpec, workspace: Workspace) -> Trace:
        from dryrig.agents.clis.codex.driver.run import run

        return run(self.find_program(), spec, workspace)


ADAPTER = CodexAdapter()
