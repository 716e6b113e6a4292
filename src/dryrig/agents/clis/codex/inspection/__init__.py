"""Comparing what a plugin declares with what Codex makes of it."""

from __future__ import annotations

from dryrig.agents.clis.claude.inspection.listings import stage
from dryrig.agents.clis.codex.inspection.listings import read_marketplace
from dryrig.agents.clis.codex.inspection.reviewing import review, unloaded
from dryrig.agents.clis.codex.inspection.surveying import refusal, survey


class CodexInspector:
    marketplace = staticmethod(read_marketplace)
    stage = staticmethod(stage)
    review = staticmethod(review)
    unloaded = staticmethod(unloaded)
    refusal = staticmethod(refusal)
    survey = staticmethod(survey)
