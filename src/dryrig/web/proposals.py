"""Asserts proposed from a live answer. A clearly wrong answer gets asserts that it fails."""

from __future__ import annotations

import math
import re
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


class Proposal:
    """Asserts on an answer's class, cards, tone, memory and latency, with notes for whoever reviews them."""

    def __init__(self, trace: Trace, turn: PipelineTurn, settings: PipelineConfig, *, no_cards: bool) -> None:
        self.asserts: dict[str, Any] = {}
        # What an assert cannot express.
        self.checks: list[dict[str, Any]] = []
        self.notes: list[str] = []
        if trace.route is not None:
            self.asserts[CLASS_PATH] = trace.route
            self._add_confidence(trace.fields["classification"].get("confidence"))
        if no_cards:
            self.asserts[f"{CARDS_PATH}.count_max"] = 0
        else:
            self._add_cards(trace, settings.result_template)
        # Blank prose keeps the assert on tone. Only cards with no prose fields at all go without.
        has_prose_fields = any(name in card.props for card in trace.cards for name in PROSE_FIELDS)
        if trace.cards and not has_prose_fields and Tone().evaluate(trace).outcome == "inconclusive":
            self.notes.append("tone is not asserted, since the answer has no prose")
        else:
            self.asserts[TONE_KEY] = True
        memory = trace.fields.get("memory")
        if isinstance(memory, dict) and isinstance(memory.get("context_used"), bool):
            self._add_memory(memory["context_used"], turn, settings.isolate)
        limit = math.ceil(trace.duration_ms * _LATENCY_FACTOR / 1000) * 1000
        self.asserts["latency_ms_p95_max"] = max(limit, _MIN_LATENCY_MS)
        # An assert with the same key would override the project's rule with whatever this answer did.
        for key, _ in flattened(settings.asserts):
            if key != CLASS_PATH:
                self.asserts.pop(key, None)

    def _add_confidence(self, confidence: Any) -> None:
        if type(confidence) not in (int, float) or not math.isfinite(confidence):
            return
        if confidence > 1:
            minimum = math.floor(confidence * (1 - _CONFIDENCE_MARGIN))
        elif confidence >= _DEFAULT_CONFIDENCE:
            minimum = _DEFAULT_CONFIDENCE
        else:
            minimum = round(confidence - _CONFIDENCE_MARGIN, 2)
            self.notes.append(f"the confidence is only {confidence:g}, so the class may be wrong")
        if minimum > 0:
            self.asserts["classification.confidence_min"] = minimum

    def _add_cards(self, trace: Trace, result_template: str | None) -> None:
        templates = list(dict.fromkeys(card.template for card in trace.cards))[:_MAX_TEMPLATES]
        if result_template and result_template not in templates:
            self._require_cards(result_template, 1, [])
        elif not templates and trace.route and trace.response.dialect == "json":
            self.notes.append("the answer has no cards, and none is required; if there should be some, add min_results")
        elif not templates and (trace.route or trace.response.dialect == "crayon" or not trace.final_text.strip()):
            self.asserts[f"{CARDS_PATH}.count_min"] = 1
        elif not templates:
            # This is a plain chat endpoint, which never returns cards.
            self.asserts["text"] = {"regex": r"\S"}
        for template in templates:
            cards = [card.props for card in trace.cards if card.template == template]
            names = [name for name in dict.fromkeys(name for props in cards for name in props) if name.strip()]
            required = []
            for name in names[:_MAX_FIELDS]:
                if name in _CORE_FIELDS or CardShape([name], template=template).evaluate(trace).outcome == "pass":
                    required.append(name)
                else:
                    total = count(len(cards), f"{shorten(template, 60)} card")
                    self.notes.append(f"{shorten(name, 60)} is not required: some of the {total} leave it out or empty")
            self._require_cards(template, len(cards), required)

    def _require_cards(self, template: str, minimum: int, fields: list[str]) -> None:
        if _PLAIN_TEMPLATE.fullmatch(template):
            self.asserts[f"{CARDS_PATH}.{template}.count_min"] = minimum
            if fields:
                self.asserts[f"{CARDS_PATH}.{template}.required_fields"] = fields
        else:
            self.checks.append({"cards": {"min": minimum, "template": template}})
            if fields:
                self.checks.append({"card_shape": {"required_fields": fields, "template": template}})

    def _add_memory(self, used: bool, turn: PipelineTurn, isolate: bool) -> None:
        starts_fresh = isolate and not any(type(turn.input.get(key)) is int for key in ("thread_id", "user_id"))
        if turn.seeds:
            self.asserts["memory.context_used"] = True
        elif starts_fresh:
            self.asserts["memory.context_used"] = used
            if used:
                self.notes.append("memory was used, although this conversation has no history; is it another user's?")
        else:
            self.notes.append("memory is not asserted, since this thread or user keeps its history between runs")
