"""The events of a Crayon stream."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple


class CrayonEvent(NamedTuple):
    """One server-sent event."""

    name: str
    data: str

    def encode(self) -> bytes:
        lines = "".join(f"data: {line}\n" for line in re.split(r"\r\n|\r|\n", self.data))
        return f"event: {self.name}\n{lines}\n".encode()


def context(**fields: Any) -> CrayonEvent:
    return CrayonEvent("context_append", json.dumps(fields, ensure_ascii=False))


def card(template: str, props: dict[str, Any]) -> CrayonEvent:
    return CrayonEvent("tpl", json.dumps({"name": template, "templateProps": props}, ensure_ascii=False))


def words(text: str) -> list[CrayonEvent]:
    """Return an event for each word, with a leading space, like a model's tokens."""
    return [CrayonEvent("text", word) for word in re.findall(r"\s*\S+|\s+", text)]


def collapse_adjacent_cards(events: Sequence[CrayonEvent]) -> list[CrayonEvent]:
    """Keep only the last of adjacent cards, as Crayon's `crayonStream()` does by buffering one card at a time."""
    following = [*(event.name for event in events[1:]), None]
    return [event for event, after in zip(events, following, strict=True) if not event.name == after == "tpl"]
