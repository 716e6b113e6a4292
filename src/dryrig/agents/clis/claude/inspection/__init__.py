"""Comparing what a plugin declares with what Claude Code makes of it."""

from __future__ import annotations

from dryrig.agents.clis.claude.inspection.left_out import unloaded
from dryrig.agents.clis.claude.inspection.listings import read_marketplace, stage
from dryrig.agents.clis.claude.inspection.reviewing import review
from dryrig.agents.clis.claude.inspection.surveying import refusal, survey


class ClaudeInspector:
    marketplace = staticmethod(read_marketplace)
    stage = staticmethod(stage)
    review = staticmethod(review)
    unloaded = staticmethod(unloaded)
    refusal = staticmethod(refusal)
    survey = staticmethod(survey)
