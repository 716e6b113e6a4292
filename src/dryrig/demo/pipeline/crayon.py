"""Writing a Crayon stream."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple


class Event(NamedTuple):
    name: str
    data: str

    def encode(self) -> bytes:
        lines = "".join(f"data: {line}\n" for line in re.split(r"\r\n|\r|\n", self.data))
        return f"event: {self.name}\n{lines}\n".encode()


def context(**fields: Any) -> Event:
    return Event("context_append", json.dumps(fields, ensure_ascii=False))


def card(template: str, props: dict[str, Any]) -> Event:
    return Event("tpl", json.dumps({"name": template, "templateProps": props}, ensure_ascii=False))


def words(text: str) -> list[Event]:
    """One event a word, with the space in front as a model's tokens have it."""
    return [Event("text", word) for word in re.findall(r"\s*\S+|\s+", text)]


def collapse_adjacent_cards(events: Sequence[Event]) -> list[Event]:
    """What Crayon's own `crayonStream()` does: it holds one card until text follows, and the next overwrites it."""
    following = [*(event.name for event in events[1:]), None]
    return [event for event, after in zip(events, following, strict=True) if not event.name == after == "tpl"]
