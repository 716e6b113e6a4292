"""Asserts proposed from a live answer. A clearly wrong answer gets asserts that it fails."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Any

from dryrig.cases.asserts import TONE_KEY
from dryrig.cases.suite_rules import flattened
from dryrig.checks.pipelines.cards import CardShape
from dryrig.checks.pipelines.fields import CARDS_PATH, CLASS_PATH
from dryrig.checks.pipelines.tone import PROSE_FIELDS, Tone
from dryrig.config import PipelineConfig
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.pipelines.turns import PipelineTurn

_DEFAULT_CONFIDENCE = 0.7
_CONFIDENCE_MARGIN = 0.1
_LATENCY_FACTOR = 3
_MIN_LATENCY_MS = 3000
_MAX_TEMPLATES = 20
_MAX_FIELDS = 30
# If any card has one of these fields, every card must have it.
_CORE_FIELDS = ("name", "why", "source")
# A template name that can be a segment of an assert's dotted key.
_PLAIN_TEMPLATE = re.compile(r"(?!count$)[\w-]+")


@dataclass
class Proposal:
    """Proposed asserts, checks for what an assert cannot express, and notes for whoever reviews the fixture."""

    asserts: dict[str, Any] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def propose(trace: Trace, turn: PipelineTurn, settings: PipelineConfig, *, no_cards: bool) -> Proposal:
    """Propose asserts on the class, cards, tone, memory and latency of an answer."""
    proposal = Proposal()
    _propose_class(proposal, trace)
    _propose_cards(proposal, trace, settings, no_cards)
    _propose_tone(proposal, trace)
    _propose_memory(proposal, trace, turn, settings)
    limit = math.ceil(trace.duration_ms * _LATENCY_FACTOR / 1000) * 1000
    proposal.asserts["latency_ms_p95_max"] = max(limit, _MIN_LATENCY_MS)
    # An assert with the same key would override the project's rule with whatever this answer did.
    for key, _ in flattened(settings.asserts):
        if key != CLASS_PATH:
            proposal.asserts.pop(key, None)
    return proposal


def _propose_class(proposal: Proposal, trace: Trace) -> None:
    if trace.route is None:
        return
    proposal.asserts[CLASS_PATH] = trace.route
    confidence = trace.fields["classification"].get("confidence")
    if type(confidence) not in (int, float) or not math.isfinite(confidence):
        return
    if confidence > 1:
        minimum = math.floor(confidence * (1 - _CONFIDENCE_MARGIN))
    elif confidence >= _DEFAULT_CONFIDENCE:
        minimum = _DEFAULT_CONFIDENCE
    else:
        minimum = round(confidence - _CONFIDENCE_MARGIN, 2)
        proposal.notes.append(f"the confidence is only {confidence:g}, so the class may be wrong")
    if minimum > 0:
        proposal.asserts["classification.confidence_min"] = minimum


def _propose_cards(proposal: Proposal, trace: Trace, settings: PipelineConfig, no_cards: bool) -> None:
    if no_cards:
        proposal.asserts[f"{CARDS_PATH}.count_max"] = 0
        return
    templates = list(dict.fromkeys(card.template for card in trace.cards))[:_MAX_TEMPLATES]
    if settings.result_template and settings.result_template not in templates:
        _require_cards(proposal, settings.result_template, 1, [])
    elif not templates and trace.route and trace.response.dialect == "json":
        proposal.notes.append("the answer has no cards, and none is required; if there should be some, add min_results")
    elif not templates and (trace.route or trace.response.dialect == "crayon" or not trace.final_text.strip()):
        proposal.asserts[f"{CARDS_PATH}.count_min"] = 1
    elif not templates:
        # This is a plain chat endpoint, which never returns cards.
        proposal.asserts["text"] = {"regex": r"\S"}
    for template in templates:
        cards = [card.props for card in trace.cards if card.template == template]
        names = [name for name in dict.fromkeys(name for props in cards for name in props) if name.strip()]
        required = []
        for name in names[:_MAX_FIELDS]:
            if name in _CORE_FIELDS or CardShape([name], template=template).evaluate(trace).outcome == "pass":
                required.append(name)
            else:
                total = count(len(cards), f"{shorten(template, 60)} card")
                proposal.notes.append(f"{shorten(name, 60)} is not required: some of the {total} leave it out or empty")
        _require_cards(proposal, template, len(cards), required)


def _require_cards(proposal: Proposal, template: str, minimum: int, fields: list[str]) -> None:
    if _PLAIN_TEMPLATE.fullmatch(template):
        proposal.asserts[f"{CARDS_PATH}.{template}.count_min"] = minimum
        if fields:
            proposal.asserts[f"{CARDS_PATH}.{template}.required_fields"] = fields
    else:
        proposal.checks.append({"cards": {"min": minimum, "template": template}})
        if fields:
            proposal.checks.append({"card_shape": {"required_fields": fields, "template": template}})


def _propose_tone(proposal: Proposal, trace: Trace) -> None:
    """Assert the tone, unless the cards have no prose fields at all. Blank prose keeps the assert."""
    has_prose_fields = any(name in card.props for card in trace.cards for name in PROSE_FIELDS)
    if trace.cards and not has_prose_fields and Tone().evaluate(trace).outcome == "inconclusive":
        proposal.notes.append("tone is not asserted, since the answer has no prose")
    else:
        proposal.asserts[TONE_KEY] = True


def _propose_memory(proposal: Proposal, trace: Trace, turn: PipelineTurn, settings: PipelineConfig) -> None:
    memory = trace.fields.get("memory")
    used = memory.get("context_used") if isinstance(memory, dict) else None
    if type(used) is not bool:
        return
    starts_fresh = settings.isolate and not any(type(turn.input.get(key)) is int for key in ("thread_id", "user_id"))
    if turn.seeds:
        proposal.asserts["memory.context_used"] = True
    elif starts_fresh:
        proposal.asserts["memory.context_used"] = used
        if used:
            proposal.notes.append("memory was used, although this conversation has no history; is it another user's?")
    else:
        proposal.notes.append("memory is not asserted, since this thread or user keeps its history between runs")
