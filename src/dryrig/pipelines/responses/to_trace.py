"""The conversion of a pipeline's answer into a `Trace`, including the remapping of `[pipeline.fields]`."""

from __future__ import annotations

from typing import Any

import msgspec

from dryrig.checks.evidence.response.tree import metadata_limits, source_limit
from dryrig.checks.pipelines.fields import CARDS_PATH, locate
from dryrig.core.events import Card, Exchange, StreamEvent
from dryrig.core.reported_costs import amount, reported_cost
from dryrig.core.trace import Trace, Usage
from dryrig.core.value_paths import MISSING, find
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.settings import Pipeline


class ReceivedResponse(msgspec.Struct):
    """The raw response to one request. `fault` says why it is incomplete, if it is."""

    sent: bool = False
    status: int | None = None
    headers: dict[str, str] = {}
    # Each piece of the body, after the milliseconds at which it arrived.
    chunks: list[tuple[float, bytes]] = []
    size: int = 0
    elapsed_ms: float = 0.0
    fault: str | None = None

    @property
    def may_have_cost(self) -> bool:
        return self.sent and self.status not in (401, 402, 429)


def build_trace(pipeline: Pipeline, body: Any, response: ReceivedResponse, answer: Answer, notes: list[str]) -> Trace:
    """Build the trace of one call, whose request had this `body`."""
    price = pipeline.settings.price_per_call if response.may_have_cost else 0.0
    exchange = Exchange(
        method=pipeline.settings.method,
        body=body,
        status=response.status,
        dialect=answer.dialect,
        fields=answer.fields,
        first_content_ms=answer.first_content_ms,
    )
    trace = Trace(
        target="pipeline",
        observed=("response", "output"),
        events=(exchange, *answer.events, *answer.cards),
        final_text=answer.text,
        usage=_usage(answer.fields.get("usage"), price),
        duration_ms=response.elapsed_ms,
        notes=(*notes, *answer.notes),
        limits=metadata_limits(pipeline.settings.metadata),
    )
    if not pipeline.remaps:
        return trace
    trace = _remapped(trace, pipeline.remaps)
    return msgspec.structs.replace(trace, usage=_usage(trace.fields.get("usage"), price))


def _usage(reported: Any, price: float | None) -> Usage:
    if not isinstance(reported, dict):
        return Usage(cost_usd=price)
    cost = reported_cost(reported)
    sent = amount(reported.get("input_tokens")) or amount(reported.get("prompt_tokens")) or 0
    received = amount(reported.get("output_tokens")) or amount(reported.get("completion_tokens")) or 0
    return Usage(int(sent), int(received), cost_usd=price if cost is None else cost)


def _remapped(trace: Trace, remaps: dict[str, str]) -> Trace:
    """Move each value to where fixtures look for it, so that a saved trace can be scored without the settings."""
    fields, cards, text, limits = trace.fields, trace.cards, trace.final_text, trace.limits
    for key, source in remaps.items():
        values = [value for _, value in locate(trace, source) if value is not MISSING]
        if key.startswith(f"{CARDS_PATH}."):
            template = key.removeprefix(f"{CARDS_PATH}.")
            rows = [row for value in values for row in (value if isinstance(value, list) else [value])]
            moved = {id(row) for row in rows}
            # A row that is already a card must not count twice.
            cards = [
                card
                for card in cards
                if card.template != template and not (id(card.props) in moved or card.props in rows)
            ]
            cards += [Card(template=template, props=row) for row in rows if isinstance(row, dict)]
            # A path with a typo, or one that does not lead to objects, is no proof that there are no such cards.
            if values and all(isinstance(row, dict) for row in rows) and (rows or not source.startswith("events.")):
                limits = limits | source_limit(template, source)
        elif key == "text":
            pieces = max(values, _in_every_event(trace, source), key=len)
            text = "".join(piece for piece in pieces if isinstance(piece, str))
        else:
            fields = _with_value(fields, key.split("."), values[-1] if values else MISSING)
    stream = trace.of_type(StreamEvent)
    events = (msgspec.structs.replace(trace.response, fields=fields), *stream, *cards)
    return msgspec.structs.replace(trace, events=events, final_text=text, limits=limits)


def _in_every_event(trace: Trace, source: str) -> list[Any]:
    """Return the value at `source` in each event. A field keeps only the last, but streamed text needs them all."""
    pieces = []
    for event in trace.of_type(StreamEvent):
        for view in (event.data, {event.name: event.data}):
            matches = find(view, source) if isinstance(view, dict) else []
            if found := [value for _, value in matches if value is not MISSING]:
                pieces += found
                break
    return pieces


def _with_value(mapping: Any, steps: list[str], value: Any) -> dict[str, Any]:
    """Return a copy of `mapping` with `value` at the path `steps`, or without that key if `value` is MISSING."""
    copy = dict(mapping) if isinstance(mapping, dict) else {}
    if len(steps) > 1:
        copy[steps[0]] = _with_value(copy.get(steps[0]), steps[1:], value)
    elif value is MISSING:
        copy.pop(steps[0], None)
    else:
        copy[steps[0]] = value
    return copy
