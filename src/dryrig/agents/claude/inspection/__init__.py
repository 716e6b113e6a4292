"""Comparing what a plugin declares with what Claude Code makes of it."""

from __future__ import annotations

from dryrig.agents.claude.inspection.left_out import unloaded
from dryrig.agents.claude.inspection.listings import read_marketplace, stage
from dryrig.agents.claude.inspection.reviewing import review
from dryrig.agents.claude.inspection.surveying import refusal, survey


class ClaudeInspector:
    marketplace = staticmethod(read_marketplace)
    stage = staticmethod(stage)
    review = staticmethod(review)
    unloaded = staticmethod(unloaded)
    refusal = staticmethod(refusal)
    survey = staticmethod(survey)
