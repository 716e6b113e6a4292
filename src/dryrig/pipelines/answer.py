"""What a pipeline answered, in one shape for every dialect. All values are plain JSON data."""

from __future__ import annotations

from typing import Any

import msgspec


class Card(msgspec.Struct, frozen=True):
    """One structured result: a Crayon template, a tool call or result, a data part or a custom event."""

    template: str
    props: dict[str, Any]


class AnswerEvent(msgspec.Struct, frozen=True):
    """One event of the response. `at_ms` is when its last byte arrived, counted from the request."""

    name: str
    data: Any
    at_ms: float


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """A response, read. With an `error` it proves nothing, and the rest shows only what had arrived."""

    dialect: str
    text: str = ""
    cards: list[Card] = []
    # What the dotted keys of a fixture address.
    fields: dict[str, Any] = {}
    events: list[AnswerEvent] = []
    # When the first text or card arrived. Comments, pings and metadata do not count.
    first_content_ms: float | None = None
    error: str | None = None
    # The HTTP status that an error inside the body names, such as 429.
    error_status: int | None = None
    notes: list[str] = []
