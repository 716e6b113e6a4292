"""`Answer`, which is a pipeline's response in the same form for every dialect."""

from __future__ import annotations

from typing import Any

import msgspec

from dryrig.core.events import Card, StreamEvent


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """A parsed response. All its values are plain JSON data.

    Attributes:
        dialect: The name of the format that it came in.
        text: The text that a client would show.
        cards: The structured results: Crayon templates, tool calls and their output, data parts and custom events.
        fields: The values that the dotted keys of a fixture address.
        events: The events, each with the time at which its last byte arrived.
        first_content_ms: When the first text or card arrived. Comments, pings and metadata do not count.
        error: Why the response cannot be scored. The other attributes then hold only what had arrived.
        error_status: The HTTP status named by an error inside the body, such as 429.
        notes: Remarks for the report.
    """

    dialect: str
    text: str = ""
    cards: list[Card] = []
    fields: dict[str, Any] = {}
    events: list[StreamEvent] = []
    first_content_ms: float | None = None
    error: str | None = None
    error_status: int | None = None
    notes: list[str] = []
